"""Where the views of an image lie: tiles, the whole image, the plan's windows, and another framing.

Each function but ``regions`` starts from a view of a whole region, or from the votes on it, and gives further views.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from dinodental.runtime.spec import MemberSpec
from dinodental.runtime.views import View, Vote, Window
from dinodental.structures.outlines import box_overlaps
from dinodental.structures.records import Size

TILE = 0.6  # of the image's side, so that the four tiles overlap by a third
CROP_OVERLAP = 1 / 3  # of a crop, at least
WINDOW_OVERLAP = 1 / 7  # of a plan's window, which is enough for the small things that it is for
MIRROR_ZOOM = 0.8  # multiplies the zoom of a mirror image's windows, since looks at two scales err less alike
HINT = 0.2  # the score from which a finding of the whole view gets a window
HINT_MARGIN = 1 / 16  # of a window
FRAMED_FROM = 0.3  # the score from which a finding counts for the framing
MAX_FRAME_ZOOM = 2
ALIKE = 0.8  # of the image's area: a framing that keeps so much is not worth another view


def regions(size: Size, tiles: bool) -> list[Window]:
    """The whole image, and with ``tiles`` four overlapping parts of it."""
    across, down = (max(1, round(side * TILE)) for side in size)
    corners = product((0, size[1] - down), (0, size[0] - across)) if tiles else ()
    return [(0, 0, *size), *((x, y, x + across, y + down) for y, x in corners)]


def largest_size(member: MemberSpec, size: Size) -> Size:
    """The largest size at which any view shows an image of ``size``. Enlarged views start from its own at most."""
    width, height = member.whole_size(size)
    if member.plan.zoom:
        return min(size, member.zoomed_size(size))
    if member.frame:
        return min(size[0], MAX_FRAME_ZOOM * width), min(size[1], MAX_FRAME_ZOOM * height)
    return width, height


def window_starts(length: int, window: int, overlap: float = CROP_OVERLAP) -> list[int]:
    """The starts of evenly spread windows that cover ``length``."""
    count = int(np.ceil(max(0, length - window) / (window * (1 - overlap)))) + 1
    return np.linspace(0, max(0, length - window), count).round().astype(int).tolist()


def crop_views(whole: View, member: MemberSpec) -> list[View]:
    """The whole view itself, or overlapping crops of it for a network that trained on crops."""
    if not member.preprocessing.window:
        return [whole]
    width, height = map(min, whole.scaled_size, member.preprocessing.window[::-1])
    corners = product(window_starts(whole.scaled_size[1], height), window_starts(whole.scaled_size[0], width))
    return [replace(whole, crop=(x, y, x + width, y + height)) for y, x in corners]


def windows_over(boxes: np.ndarray, size: Size, side: int) -> list[Window]:
    """Covers the span of the (N, 4) boxes with windows that lie within ``size``, and keeps those that meet a box."""
    if not len(boxes):
        return []
    window, low, high = np.minimum(side, size), boxes[:, :2].min(0).clip(0, size), boxes[:, 2:].max(0).clip(0, size)
    span = np.maximum(np.ceil(high - low).astype(int), window)
    first = np.rint((low + high - span) / 2).astype(int).clip(0, size - span)
    across, down = (first[i] + np.array(window_starts(span[i], window[i], WINDOW_OVERLAP)) for i in (0, 1))
    windows = np.array([(x, y, x + window[0], y + window[1]) for y, x in product(down, across)])
    return [tuple(one) for one in windows[box_overlaps(windows, boxes).any(1)].tolist()]


def _found_boxes(votes: Sequence[Vote], min_score: float, size: Size) -> np.ndarray:
    """Boxes round what the crops of one whole view found, with that view scaled to ``size``."""
    found = []
    for vote in votes:
        if "boxes" in vote.outputs:
            boxes = vote.outputs["boxes"][vote.outputs["scores"] >= min_score]
        else:
            marked = (vote.outputs["probabilities"][0] <= 1 - min_score).view(np.uint8)
            x, y, width, height = cv2.connectedComponentsWithStats(marked)[2][1:, :4].T
            boxes = np.stack([x, y, x + width, y + height], 1)
        found.append(vote.view.in_scaled(boxes))
    return np.concatenate(found) * np.tile(np.divide(size, votes[0].view.scaled_size), 2)


def window_views(whole: Sequence[Vote], member: MemberSpec, size: Size, is_mirror: bool) -> list[View]:
    """The plan's windows on a region of ``size``. They cover the plan's part, and what the whole view has found."""
    plan, zoomed = member.plan, member.zoomed_size(size, MIRROR_ZOOM if is_mirror else 1.0)
    hints = _found_boxes(whole, HINT, zoomed) + np.array([-1, -1, 1, 1]) * plan.size * HINT_MARGIN
    if plan.hosts:
        windows = windows_over(hints, zoomed, plan.size)
    else:
        x0, y0, x1, y1 = plan.region
        planned = np.multiply([(1 - x1, y0, 1 - x0, y1) if is_mirror else plan.region], zoomed * 2)
        outside = hints[box_overlaps(hints, planned, within=True)[:, 0] < 0.5]
        windows = windows_over(planned, zoomed, plan.size) + windows_over(outside, zoomed, plan.size)
    return [replace(whole[0].view, scaled_size=zoomed, crop=crop, weight=plan.zoom**2) for crop in windows]


def framed_view(whole: Sequence[Vote], member: MemberSpec, size: Size) -> View | None:
    """A crop in which a detector's findings lie where its training images had theirs, if that differs much.

    Another machine's radiograph may show more of the head, so that the teeth fill less of it.
    """
    boxes, frame = _found_boxes(whole, FRAMED_FROM, size), np.array(member.frame)
    if not len(boxes):
        return None
    low, high = boxes[:, :2].min(0), boxes[:, 2:].max(0)
    wanted = np.maximum((high - low) / (frame[2:] - frame[:2]), np.divide(size, MAX_FRAME_ZOOM))
    corner = (low + high) / 2 - wanted * (frame[:2] + frame[2:]) / 2
    part = np.append(corner, corner + wanted).clip(0, size * 2)
    extent = part[2:] - part[:2]
    if not 1 <= extent.prod() < ALIKE * np.prod(size):
        return None
    width, height = member.whole_size(tuple(extent))
    zoomed = np.rint(np.array([width, height]) / extent * size).astype(int)
    x, y = np.minimum(np.rint(part[:2] * zoomed / size), zoomed - (width, height)).astype(int).tolist()
    return replace(whole[0].view, scaled_size=tuple(zoomed.tolist()), crop=(x, y, x + width, y + height))


def surer_framing(first: list[Vote], second: list[Vote]) -> list[Vote]:
    """Keeps the look whose best findings score more. In a mouth with few teeth, that is the first one."""
    scores = [-np.sort(-np.concatenate([vote.outputs["scores"] for vote in look])) for look in (first, second)]
    count = np.count_nonzero(scores[0] >= FRAMED_FROM)
    return second if scores[1][:count].sum() > scores[0][:count].sum() else first
