"""A record's labels as a map of classes, and a mask's regions as objects."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from dinodental.images.mask_files import read_mask, translate
from dinodental.images.orientation import turn_mask
from dinodental.images.reading import size_of
from dinodental.structures.outlines import area_of, encode_patch, rasterise, resize_labels, shape_of
from dinodental.structures.records import IGNORED, Annotation, Record, Size

BACKGROUND = "background"
UNSCORED = 255  # in a class map: neither learnt from nor scored


def class_map(record: Record, size: Size | None = None) -> np.ndarray:
    """An (H, W) uint8 map at ``size``, by default the image's own: 0 is background, and class ``i`` is ``i + 1``."""
    size = size or record.size
    if record.mask:
        table = {value: UNSCORED if label == IGNORED else label + 1 for value, label in record.mask.labels.items()}
        return translate(resize_labels(turn_mask(read_mask(record.mask.path), record.mask.orientation), size), table)
    return paint(record, size, lambda shape: rasterise(shape_of(shape), record.size, size))


def paint(record: Record, size: Size, pixels_of: Callable[[Annotation], np.ndarray]) -> np.ndarray:
    """A class map of the record's shapes, in a view of ``size`` for which ``pixels_of`` gives each one's mask.

    They are painted layer by layer, and within a layer from the largest down, so a lesion stays on top of its tooth.
    """
    shapes = [*((each, each.label + 1) for each in record.annotations), *((each, UNSCORED) for each in record.ignored)]
    painted = np.zeros(size[::-1], np.uint8, order="F")  # the order in which run lengths decode
    for shape, value in sorted(shapes, key=lambda pair: depth(pair[0], record.size)):
        np.copyto(painted, value, where=pixels_of(shape))
    return np.ascontiguousarray(painted)


def depth(shape: Annotation, size: Size) -> tuple[int, int]:
    """A key that sorts shapes from the bottom to the top."""
    return shape.layer, -area_of(shape, size)


def regions_in(pixels: np.ndarray, label: int) -> list[Annotation]:
    """Each connected region of a boolean mask, as an object of that class."""
    _, regions, stats, _ = cv2.connectedComponentsWithStats(pixels.view(np.uint8), connectivity=8)
    annotations = []
    for number, (x, y, width, height, _) in enumerate(stats.tolist()[1:], 1):
        outline = encode_patch(regions[y : y + height, x : x + width] == number, x, y, size_of(pixels))
        annotations.append(Annotation(label, (x, y, x + width, y + height), outline))
    return annotations


def with_objects(record: Record) -> Record:
    """The record with each connected region of its mask, if it has one, as an object or as a region to ignore."""
    if not record.mask:
        return record
    classes = class_map(record)
    objects = [region for label in sorted(record.labels) for region in regions_in(classes == label + 1, label)]
    ignored = regions_in(classes == UNSCORED, IGNORED) if IGNORED in record.mask.labels.values() else []
    return replace(record, annotations=tuple(objects), ignored=tuple(ignored), mask=None)
