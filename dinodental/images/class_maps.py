"""A record's labels as a map of classes, and a mask's regions as objects."""

from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from dinodental.images.mask_files import read_mask, translate
from dinodental.images.orientation import turn_mask
from dinodental.images.reading import size_of
from dinodental.structures.outlines import encode_patch, rasterise, resize_labels, shape_of, to_rle
from dinodental.structures.records import IGNORED, Annotation, Record, Size

BACKGROUND = "background"
UNSCORED = 255  # in a class map: neither learnt from nor scored


def class_map(record: Record, size: Size | None = None) -> np.ndarray:
    """An (H, W) uint8 map at ``size``, by default the image's own: 0 is background, and class ``i`` is ``i + 1``.

    Objects are painted from the largest down, so that a lesion stays on top of its tooth.
    """
    size = size or record.size
    if record.mask:
        table = {value: UNSCORED if label == IGNORED else label + 1 for value, label in record.mask.labels.items()}
        return translate(resize_labels(turn_mask(read_mask(record.mask.path), record.mask.orientation), size), table)
    painted = np.zeros(size[::-1], np.uint8, order="F")  # the order in which run lengths decode
    for annotation in sorted(record.annotations, key=lambda a: -int(coco_mask.area(to_rle(shape_of(a), record.size)))):
        np.copyto(painted, annotation.label + 1, where=rasterise(shape_of(annotation), record.size, size))
    return np.ascontiguousarray(painted)


def regions_of(classes: np.ndarray, labels: Iterable[int]) -> list[Annotation]:
    """Each connected region of those classes in a class map, as an object."""
    annotations = []
    for label in labels:
        _, regions, stats, _ = cv2.connectedComponentsWithStats((classes == label + 1).view(np.uint8), connectivity=8)
        for number, (x, y, width, height, _) in enumerate(stats.tolist()[1:], 1):
            outline = encode_patch(regions[y : y + height, x : x + width] == number, x, y, size_of(classes))
            annotations.append(Annotation(label, (x, y, x + width, y + height), outline))
    return annotations


def with_objects(record: Record) -> Record:
    """The record with each connected region of its mask, if it has one, as an object."""
    if not record.mask:
        return record
    return replace(record, annotations=tuple(regions_of(class_map(record), sorted(record.labels))), mask=None)
