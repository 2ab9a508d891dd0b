"""A view of a photo that is turned by any angle. Boxes are drawn anew round the outlines, so they stay tight."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from dinodental.data.loading.transforms import TransformedRecord
from dinodental.structures.outlines import area_of, outline_points
from dinodental.structures.records import Annotation, Record, Size

STRETCH = 0.15  # at most, as the logarithm of a factor along one direction; the other shrinks by as much
BOX_LIKE = 0.95  # the share of its box from which an outline is taken for a box that was saved as a polygon or mask
OUTLINED, MOST_MEASURED = 0.9, 2000  # the share of the objects that must have a shape, and how many are looked at


def warp_affine(
    pixels: np.ndarray, linear: np.ndarray, shift: np.ndarray, size: Size, flags: int, border: int = cv2.BORDER_CONSTANT
) -> np.ndarray:
    """The map is of positions, in which a pixel's middle lies at one half. OpenCV has it at zero."""
    matrix = np.column_stack([linear, shift + linear @ [0.5, 0.5] - 0.5])
    return cv2.warpAffine(pixels, matrix, size, None, flags, border)


@dataclass(frozen=True)
class TiltedRecord(TransformedRecord):
    """For a detector's targets. It is black beyond the image."""

    tilt: np.ndarray  # (2, 2), applied last, about the view's middle

    @cached_property
    def _around(self) -> TransformedRecord:
        """The upright part of the image that it shows."""
        half = np.abs(np.linalg.inv(self.tilt)) @ self.size / 2 + 2
        middle = self.corner + np.divide(self.size, 2)
        start, end = (middle - half).clip(min=0).astype(int), np.minimum(middle + half + 1, self.resized).astype(int)
        (x, y), (width, height) = start.tolist(), (end - start).tolist()
        return TransformedRecord(self.record, self.resized, (x, y), (width, height), flipped=False)

    @cached_property
    def _map(self) -> tuple[np.ndarray, np.ndarray]:
        """The linear part and the shift that take positions in that part into the view."""
        linear, half = self.tilt * (-1 if self.flipped else 1, 1), np.divide(self.size, 2)
        return linear, half - linear @ (half + self.corner - self._around.corner)

    def points(self, points: np.ndarray) -> np.ndarray:
        linear, shift = self._map
        return self._around.points(points) @ linear.T + shift

    def box(self, annotation: Annotation) -> np.ndarray:
        points = self.points(outline_points(annotation))
        return np.array([points.min(0), points.max(0)])

    def image(self, image: np.ndarray) -> np.ndarray:
        return warp_affine(self._around.image(image), *self._map, self.size, cv2.INTER_CUBIC)

    def labels(self, labels: np.ndarray) -> np.ndarray:
        upright = self._around.labels(labels).view(np.uint8)
        return warp_affine(upright, *self._map, self.size, cv2.INTER_NEAREST).view(labels.dtype)


def are_outlined(records: Sequence[Record]) -> bool:
    """Whether nearly all their objects have a shape, as a box does not tell what box a turned object has. It is decided
    for the whole set, or a tilt would give away which images are healthy."""
    objects = [(own, record.size) for record in records for own in record.annotations]
    shaped = [_has_shape(*pair) for pair in objects[:: 1 + len(objects) // MOST_MEASURED]]
    return sum(shaped) > OUTLINED * len(shaped)


def _has_shape(annotation: Annotation, size: Size) -> bool:
    x0, y0, x1, y1 = annotation.box
    return bool(annotation.outline) and area_of(annotation, size) < BOX_LIKE * (x1 - x0) * (y1 - y0)


def random_tilt(view: TransformedRecord, rng: np.random.Generator) -> TiltedRecord:
    def turn() -> np.ndarray:
        return cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1)[:, :2]

    tilt = turn() * np.exp(rng.uniform(-STRETCH, STRETCH) * np.array([1, -1])) @ turn()
    return TiltedRecord(view.record, view.resized, view.corner, view.size, view.flipped, tilt)
