"""Pictures of structure maps."""

from collections.abc import Mapping

import cv2
import numpy as np
from matplotlib import colormaps
from PIL import Image

from dinodental.images.reading import resize, size_of
from dinodental.reporting.canvas import PALETTE, Canvas, Picture

PANEL = 640  # pixels on the longer side
LEADING_ANCHORS = 30


def _coloured(structure: np.ndarray, peak: float) -> np.ndarray:
    return colormaps["magma"](structure / max(peak, 1e-6), bytes=True)[..., :3]


def _panels(image: np.ndarray, maps: list[np.ndarray], peak: float) -> list[np.ndarray]:
    width, height = (max(1, round(side * PANEL / max(size_of(image)))) for side in size_of(image))
    return [resize(pixels, (width, height)).copy() for pixels in (image, *(_coloured(one, peak) for one in maps))]


def draw_maps(image: np.ndarray, maps: Mapping[str, np.ndarray]) -> Image.Image:
    """The photo and its maps side by side, on the first map's scale of brightness."""
    first, *_ = maps.values()
    canvas = Canvas(Picture.of(np.hstack(_panels(image, list(maps.values()), first.max()))))
    return canvas.finish([(f"From the left: photo, {', '.join(maps)}", None)])


def draw_anchors(image: np.ndarray, structure: np.ndarray, points: np.ndarray) -> Image.Image:
    """``points`` are (K, 2) fractions of the image, the best first."""
    photo, heat = _panels(image, [structure], structure.max())
    for rank, point in reversed(list(enumerate(np.rint(points * size_of(photo)).astype(int).tolist()))):
        leading = rank < LEADING_ANCHORS
        cv2.circle(photo, point, 5 if leading else 2, PALETTE[0 if leading else 4], -1, cv2.LINE_AA)
    legend = [(f"Best {LEADING_ANCHORS} anchors", PALETTE[0]), ("Other anchors", PALETTE[4])]
    canvas = Canvas(Picture.of(np.hstack([photo, heat])))
    return canvas.finish([*legend, (f"Right: structure, up to {structure.max():.2f}", None)])
