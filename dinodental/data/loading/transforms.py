"""How an image is shown to a model: its size, and in training a random scale, crop and flip."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from detectron2.config import CfgNode
from detectron2.data import transforms as T

from dinodental.images.class_maps import class_map
from dinodental.images.reading import resize, size_of
from dinodental.runtime.resizing import input_size, resize_part
from dinodental.structures.orientation import UNCHANGED
from dinodental.structures.records import Annotation, Record, Size
from dinodental.teeth.sides import orientation_in_header

SMALL_CROP = 3  # times its own area, from which a crop is cut before it is resized


def zoomed_size(size: Size, cfg: CfgNode, factor: float = 1.0) -> Size:
    """The size of the enlarged image that windows are cut from."""
    whole = input_size(size, cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST, cfg.INPUT.STRETCH)
    width, height = (max(1, round(side * cfg.INPUT.WINDOWS.ZOOM * factor)) for side in whole)
    return width, height


def whole_zoom(cfg: CfgNode) -> float:
    """How many times a plan of one pass enlarges the whole image. ``cfg`` is the config's INPUT node."""
    return cfg.WINDOWS.ZOOM if cfg.WINDOWS.ONE_PASS and cfg.WINDOWS.ZOOM else 1.0


@dataclass(frozen=True)
class TransformedRecord:
    """A record resized to ``resized``, then cropped to ``size`` at ``corner``, and perhaps flipped."""

    record: Record  # with its sided classes already exchanged, if it is flipped
    resized: Size
    corner: tuple[int, int]
    size: Size
    flipped: bool

    @cached_property
    def transform(self) -> T.Transform:
        crop = T.CropTransform(*self.corner, *self.size)
        return T.TransformList([crop, T.HFlipTransform(self.size[0])]) if self.flipped else crop

    def points(self, points: np.ndarray) -> np.ndarray:
        """(N, 2) points of the original image, transformed."""
        return self.transform.apply_coords(points * np.divide(self.resized, self.record.size))

    def box(self, annotation: Annotation) -> np.ndarray:
        """(2, 2): its corners, which may lie outside."""
        return np.sort(self.points(np.reshape(annotation.box, (2, 2))), axis=0)

    def image(self, image: np.ndarray) -> np.ndarray:
        """The record's image at any size, transformed. Of an enlarged one, only the crop is resized."""
        if self.resized[0] * self.resized[1] <= SMALL_CROP * self.size[0] * self.size[1]:
            return np.array(self.transform.apply_image(resize(image, self.resized)), order="C")
        box = (self.corner + np.array([(0, 0), self.size])) * np.divide(size_of(image), self.resized)
        crop = resize_part(image, box.ravel(), self.size)
        return np.array(crop[:, ::-1] if self.flipped else crop, order="C")

    def labels(self, labels: np.ndarray) -> np.ndarray:
        """An (H, W) map of the record's at any size, transformed without inventing a value."""
        columns, rows = (
            ((start + np.arange(count) + 0.5) * (side / resized)).astype(int)
            for start, count, side, resized in zip(self.corner, self.size, size_of(labels), self.resized, strict=True)
        )
        return labels[np.ix_(rows, columns[::-1] if self.flipped else columns)]


def random_transform(
    record: Record,
    cfg: CfgNode,
    mirror: dict[int, int],
    rng: np.random.Generator,
    scale_rng: np.random.Generator | None = None,
) -> TransformedRecord:
    """``cfg`` is the config's INPUT node, and ``mirror`` comes from ``flipped_classes``. ``scale_rng`` draws the
    scale, if that is not this image's own."""
    short = int(rng.choice(cfg.MIN_SIZE_TRAIN))
    factor = (scale_rng or rng).uniform(*sorted(cfg.SCALE_RANGE)) * whole_zoom(cfg)
    size = resized = input_size(record.size, short, cfg.MAX_SIZE_TRAIN, cfg.STRETCH, factor)
    x = y = 0
    if cfg.CROP.ENABLED:
        size = min(cfg.CROP.SIZE[1], resized[0]), min(cfg.CROP.SIZE[0], resized[1])
        x, y = _crop_corner(record, resized, size, rng, on_foreground=rng.random() < cfg.CROP.FOREGROUND)
    return random_flip(TransformedRecord(record, resized, (int(x), int(y)), size, False), cfg, mirror, rng)


def random_flip(
    transformed: TransformedRecord, cfg: CfgNode, mirror: dict[int, int], rng: np.random.Generator
) -> TransformedRecord:
    """A radiograph whose header says that it is mirrored is flipped back first, as it is for prediction."""
    record = transformed.record
    is_mirrored = (orientation_in_header(record.patient_orientation) or UNCHANGED).mirrored
    if cfg.RANDOM_FLIP == "horizontal" and rng.random() < 0.5 and record.labels <= mirror.keys():
        return replace(transformed, record=record.relabel(mirror), flipped=not is_mirrored)
    return replace(transformed, flipped=is_mirrored)


def _crop_corner(
    record: Record, resized: Size, size: Size, rng: np.random.Generator, on_foreground: bool
) -> np.ndarray:
    """``on_foreground`` picks one of the image's classes, however small, and keeps one of its pixels in the crop."""
    room = np.subtract(resized, size)
    if on_foreground and record.labels and room.any():
        rows, columns = np.nonzero(class_map(record, resized) == rng.choice(sorted(record.labels)) + 1)
        if len(rows):
            chosen = rng.integers(len(rows))
            return np.rint((columns[chosen], rows[chosen]) - rng.uniform(0.15, 0.85, 2) * size).clip(0, room)
    return rng.integers(0, room + 1)
