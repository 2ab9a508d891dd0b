"""Sizes in millimetres. They exist only where a header or the user gave the image's spacing."""

from collections.abc import Sequence
from typing import NamedTuple

from pycocotools import mask as coco_mask

from dinodental.structures.images import Spacing
from dinodental.structures.records import Rle, Size

PANORAMIC_LENGTH, PANORAMIC_RATIO = 150, 1.5  # no other dental image is so many millimetres long, and so narrow
DECIMALS = 3


class Measurement(NamedTuple):
    """A finding's width and height along the image's axes, in millimetres, and its area in square millimetres."""

    width: float
    height: float
    area: float

    def __str__(self) -> str:
        return f"{self.width:.1f} × {self.height:.1f} mm"


def measure(box: Sequence[float], mask: Rle | None, spacing: Spacing) -> Measurement:
    """The area is the mask's, or the box's where there is no mask or an empty one."""
    x0, y0, x1, y1 = map(float, box)
    pixels = (int(coco_mask.area(mask)) if mask else 0) or (x1 - x0) * (y1 - y0)
    values = (x1 - x0) * spacing.x, (y1 - y0) * spacing.y, pixels * spacing.x * spacing.y
    return Measurement(*(round(value, DECIMALS) for value in values))


def has_panoramic_shape(size: Size, x: float, y: float) -> bool:
    """Whether an image with that spacing is a panoramic by its shape. Many are not labelled as one."""
    shorter, longer = sorted((size[0] * x, size[1] * y))
    return longer >= max(PANORAMIC_LENGTH, PANORAMIC_RATIO * shorter)


def caveat(spacing: Spacing | None) -> str:
    """What a reader of sizes at this spacing must know, if anything."""
    if spacing is None:
        return ""
    sentences = {
        "Sizes are at the detector, so the anatomy is smaller.": spacing.at_detector,
        "A panoramic's magnification varies, so sizes are approximate.": spacing.panoramic,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def spacing_for_page(spacing: Spacing | None) -> dict[str, float | str] | None:
    return {"x": spacing.x, "y": spacing.y, "note": caveat(spacing)} if spacing else None
