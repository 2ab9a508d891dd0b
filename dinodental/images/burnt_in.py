"""Whether an image's border seems to hold burnt-in text, such as the name that an X-ray unit writes on a radiograph.

It looks for a row of small, sharp marks of one height. It reads no letters, so a person must look at what it finds.
"""

import cv2
import numpy as np

SIDE = 1600  # a larger image is searched at this longer side
BORDER = 0.2  # the share of the width and of the height that is searched at each edge
STROKE = 0.012  # of the longer side: the widest stroke of a letter
CONTRASTS = (45, 110)  # grey levels by which a stroke stands out; at the higher one, blurred letters come apart
MIN_HEIGHT, MAX_HEIGHT = 5, 0.1  # of a letter: in pixels, and as a share of the longer side
MIN_LETTERS, MAX_MARKS = 4, 2000


def _marks(strokes: np.ndarray) -> np.ndarray:
    """(N, 4): x, y, width and height of the components of a boolean mask that could be letters in the border."""
    stats = cv2.connectedComponentsWithStats(strokes.view(np.uint8), connectivity=8)[2][1:]
    x, y, width, height, area = stats.T
    middles = np.column_stack([x + width / 2, y + height / 2]) / strokes.shape[::-1]
    in_border = (np.abs(middles - 0.5) > 0.5 - BORDER).any(1)
    is_sized = (height >= MIN_HEIGHT) & (height <= MAX_HEIGHT * max(strokes.shape)) & (width <= 2.5 * height)
    return stats[in_border & is_sized & (area >= 0.2 * width * height), :4][:MAX_MARKS]


def _has_row(marks: np.ndarray) -> bool:
    """Whether so many marks follow each other closely on one baseline, at much the same height."""
    x, y, width, height = marks.T
    gap, taller = x - (x + width)[:, None], np.maximum(height, height[:, None])
    follows = (
        (x > x[:, None]) & (gap >= -1) & (gap <= 0.9 * taller) & (np.minimum(height, height[:, None]) >= 0.65 * taller)
    )
    follows &= np.abs(y + height - (y + height)[:, None]) <= 0.1 * taller
    ends = np.ones(len(marks), bool)
    for _ in range(MIN_LETTERS - 1):
        ends = follows[ends].any(0)
    return bool(ends.any())


def seems_to_hold_text(pixels: np.ndarray) -> bool:
    """``pixels`` are (H, W, 3) RGB. The text may be light or dark, and may run along a side."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    if (scale := SIDE / max(grey.shape)) < 1:
        grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    kernel = np.ones((max(7, round(STROKE * max(grey.shape))),) * 2, np.uint8)
    for operation in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT):
        strokes = cv2.morphologyEx(grey, operation, kernel)
        if any(_has_row(_marks(np.ascontiguousarray(own) > c)) for own in (strokes, strokes.T) for c in CONTRASTS):
            return True
    return False
