"""Labels that are no class, in any format: background, which cuts holes, and regions to ignore."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from dinodental.data.tables.columns import FLAGS
from dinodental.data.tables.table import whole
from dinodental.images.class_maps import depth
from dinodental.structures.names import is_background, is_class, is_ignore, name_key
from dinodental.structures.outlines import (
    area_of,
    bounds,
    box_overlaps,
    encode_patch,
    shape_of,
    shares_within,
    to_rle,
    union,
)
from dinodental.structures.records import IGNORED, Annotation, Category, Record, Size

IGNORE_FLAGS = ("difficult", "ignore", "iscrowd")  # attributes and columns that mark one object as ignored
HIDDEN = 0.5  # the share of an object under ignored regions, above which it is ignored too
INSIDE = 0.9  # a shape is a detail of a larger one if this share of it lies inside,
SMALL = 0.2  # or if it has at most this share of the other's area


def is_flagged(attributes: Iterable[tuple[Any, Any]]) -> bool:
    """Whether an object's attributes, as (name, value) pairs, say to ignore it."""
    return any(
        name_key(str(name)) in IGNORE_FLAGS and FLAGS.get(whole(name_key(str(value)))) for name, value in attributes
    )


def _touching(shape: Annotation, others: Sequence[Annotation]) -> list[Annotation]:
    overlaps = box_overlaps(np.array([shape.box]), np.reshape([other.box for other in others], (-1, 4)))[0]
    return [other for other, overlap in zip(others, overlaps, strict=True) if overlap]


def _above(shape: Annotation, others: Sequence[Annotation], size: Size) -> list[Annotation]:
    return [other for other in _touching(shape, others) if depth(other, size) >= depth(shape, size)]


def _share_under(shape: Annotation, covers: Sequence[Annotation], size: Size) -> float:
    return float(shares_within([to_rle(shape_of(shape), size)], union(covers, size))[0]) if covers else 0.0


def _cut(shape: Annotation, holes: Sequence[Annotation], size: Size) -> Annotation | None:
    """The shape without the pixels of the background shapes above it, or None if nothing is left."""
    holes = _above(shape, holes, size)
    if not _share_under(shape, holes, size):
        return shape
    pixels = coco_mask.decode(to_rle(shape_of(shape), size)) > coco_mask.decode(union(holes, size))
    outline = encode_patch(pixels, 0, 0, size)
    return replace(shape, box=bounds(outline), outline=outline) if pixels.any() else None


def _details_on_top(objects: list[Annotation], size: Size) -> list[Annotation]:
    """Raises each object to the layer of any larger one of which it is a detail, as a lesion is of its tooth."""
    objects = list(objects)
    areas = [area_of(each, size) for each in objects]
    boxes = np.reshape([each.box for each in objects], (-1, 4))
    for small, large in sorted(np.argwhere(box_overlaps(boxes, boxes)).tolist(), key=lambda pair: -areas[pair[0]]):
        detail, cover = objects[small], objects[large]
        if cover.layer <= detail.layer or areas[large] <= areas[small]:
            continue
        if areas[small] <= SMALL * areas[large] or _share_under(detail, [cover], size) >= INSIDE:
            objects[small] = replace(detail, layer=cover.layer)
    return objects


def separate(record: Record, classes: Sequence[Category], in_drawing_order: bool) -> Record:
    """The record with its holes cut, and with its regions to ignore among ``ignored``.

    ``in_drawing_order`` says that the layers are merely the order in which the shapes were drawn. A lesion that was
    drawn before its tooth then stays on top of it.
    """
    size, names = record.size, {shape.label: classes[shape.label].name for shape in record.annotations}
    holes = [shape for shape in record.annotations if is_background(names[shape.label])]
    regions = [replace(shape, label=IGNORED) for shape in record.annotations if is_ignore(names[shape.label])]
    objects = [shape for shape in record.annotations if is_class(names[shape.label])]
    flagged = [replace(s, label=IGNORED) if is_ignore(classes[s.label].name) else s for s in record.ignored]
    if holes:
        objects, regions = ([own for s in shapes if (own := _cut(s, holes, size))] for shapes in (objects, regions))
    if regions:
        hidden = [_share_under(shape, _above(shape, regions, size), size) > HIDDEN for shape in objects]
        flagged += [shape for shape, is_hidden in zip(objects, hidden, strict=True) if is_hidden]
        objects = [shape for shape, is_hidden in zip(objects, hidden, strict=True) if not is_hidden]
    if in_drawing_order and len({shape.label for shape in objects}) > 1:
        objects = _details_on_top(objects, size)
    return replace(record, annotations=tuple(objects), ignored=(*flagged, *regions))
