"""Measuring a set's labelled objects as a network would see them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dinodental.images.class_maps import with_objects
from dinodental.runtime.placement import windows_over
from dinodental.runtime.spec import MemberSpec, WindowPlan
from dinodental.structures.outlines import SAME_BOX, bounds, box_overlaps
from dinodental.structures.records import Record

MIN_OBJECTS = 5  # of a class, for its median to count
ON_PARENTS = 0.85  # the share of the lesions that must lie on larger objects, for those to guide the windows
MEASURED_IMAGES = 200  # at most, where measuring one is slow
TIGHT_SHARE = 0.02  # of a large box, by which a side may lie off its outline's and still be tight
MOST_LOOSE = 0.1  # the share of a class's boxes that may be loose


def has_tight_boxes(records: Sequence[Record]) -> bool:
    """Whether each class's boxes are their outlines' bounds. A COCO file may have boxes that were drawn apart."""
    objects = [own for record in records[:: len(records) // MEASURED_IMAGES + 1] for own in record.annotations]
    rows = [(own.label, *own.box, *bounds(own.outline)) for own in objects if own.outline]
    labels, boxes, around = np.split(np.reshape(rows, (-1, 9)), [1, 5], 1)
    allowed = np.tile(TIGHT_SHARE * (boxes[:, 2:] - boxes[:, :2]), 2).clip(min=SAME_BOX)
    is_loose = (np.abs(boxes - around) > allowed).any(1, keepdims=True)
    return all(is_loose[labels == label].mean() <= MOST_LOOSE for label in np.unique(labels))


@dataclass(frozen=True)
class Objects:
    """The labelled objects of a set, with a row for each."""

    images: np.ndarray
    labels: np.ndarray
    boxes: np.ndarray  # (N, 4), as fractions of the image
    frames: np.ndarray  # (N, 2): the size of the image's whole view
    scales: np.ndarray  # of the whole view, to the image's own pixels

    @classmethod
    def of(cls, records: Sequence[Record], member: MemberSpec) -> Self:
        """Masks are measured by their connected regions, in a sample of the images."""
        records = records[:: sum(bool(record.mask) for record in records) // MEASURED_IMAGES + 1]
        unzoomed = member.model_copy(update={"plan": WindowPlan()})
        rows = [
            (index, a.label, *np.divide(a.box, record.size * 2), *frame, np.sqrt(np.divide(frame, record.size).prod()))
            for index, record in enumerate(map(with_objects, records))
            for frame in [unzoomed.whole_size(record.size)]
            for a in record.annotations
        ]
        table = np.reshape(rows, (-1, 9))
        return cls(table[:, 0], table[:, 1].astype(int), table[:, 2:6], table[:, 6:8], table[:, 8])

    @property
    def sizes(self) -> np.ndarray:
        """For each object, the side of a square as large as its box, in the whole view's pixels."""
        return np.sqrt(((self.boxes[:, 2:] - self.boxes[:, :2]) * self.frames).prod(1))

    def medians(self) -> dict[int, float]:
        """The median size of each class that has enough objects."""
        counts = np.bincount(self.labels)
        return {int(i): float(np.median(self.sizes[self.labels == i])) for i in np.flatnonzero(counts >= MIN_OBJECTS)}

    def lie_on_others(self, chosen: np.ndarray) -> bool:
        """Whether nearly all the chosen objects lie on one of the others, as caries does on teeth."""
        on_parent = [
            box_overlaps(self.boxes[own & chosen], self.boxes[own & ~chosen], within=True).max(1, initial=0) > 0.5
            for own in (self.images == image for image in np.unique(self.images[chosen]))
        ]
        return bool(np.concatenate(on_parent).mean() >= ON_PARENTS)

    def window_count(self, plan: WindowPlan) -> int:
        """How many of the plan's windows a typical image takes."""
        counts = []
        for image in np.unique(self.images)[:MEASURED_IMAGES] if plan.adds_windows else ():
            own = self.images == image
            width, height = np.rint(self.frames[own][0] * plan.zoom).astype(int).tolist()
            boxes = self.boxes[own] if plan.hosts else np.array([plan.region])
            counts.append(len(windows_over(boxes * (width, height, width, height), (width, height), plan.size)))
        return round(np.median(counts)) if counts else 0
