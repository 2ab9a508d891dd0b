"""Which findings lie on regions that the labels say to ignore. Unless they find an object, they are not scored."""

from collections.abc import Sequence

import numpy as np

from dinodental.structures.outlines import box_overlaps, shape_of, shares_within, to_rle, union
from dinodental.structures.predictions import Findings
from dinodental.structures.records import IGNORED, Annotation, Record

MOSTLY = 0.5  # the share of a finding's box that must be ignored, or its IoU with a region's box


def on_ignored(record: Record, regions: Sequence[Annotation], found: Findings) -> np.ndarray:
    """(N,) booleans. ``regions`` are some of the record's ignored ones. One that has a class counts for that class."""
    result = np.zeros(len(found), bool)
    for label in {region.label for region in regions}:
        own = [region for region in regions if region.label == label]
        concerned = np.flatnonzero((found.labels == label) | (label == IGNORED))
        result[concerned] |= _lie_on(found.boxes[concerned], own, record)
    return result


def _lie_on(boxes: np.ndarray, regions: list[Annotation], record: Record) -> np.ndarray:
    """A thin region fills little of the box that finds it, so its own box counts too. That does not hold for a rim
    around a labelled object, or it would excuse every duplicate of that object."""
    rectangles = [to_rle(shape_of(Annotation(IGNORED, tuple(box))), record.size) for box in boxes]
    around, objects = (np.reshape([each.box for each in shapes], (-1, 4)) for shapes in (regions, record.annotations))
    around = around[~(box_overlaps(around, objects) >= MOSTLY).any(1)]
    is_inside = shares_within(rectangles, union(regions, record.size)) >= MOSTLY
    return is_inside | (box_overlaps(boxes, around) >= MOSTLY).any(1)
