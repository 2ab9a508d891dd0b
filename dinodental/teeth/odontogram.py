"""An image's findings by tooth, and ``teeth.csv``."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dinodental.structures.images import Spacing
from dinodental.structures.measurements import caveat
from dinodental.structures.outlines import empty_mask, xywh
from dinodental.structures.predictions import Findings
from dinodental.structures.records import Size
from dinodental.teeth.decoding import decode
from dinodental.teeth.numbers import UNIVERSAL, fdi_numbers, plain_teeth
from dinodental.teeth.ordering import counting_order
from dinodental.teeth.placing import place
from dinodental.teeth.sides import Sides

TOOTH = "Tooth"
NO_TEETH = "The model for teeth does not know this kind of image, so no tooth is numbered."
COLUMNS = ("file", "tooth", "x", "y", "width", "height", "finding", "score")
SIZE_COLUMNS = ("width_mm", "height_mm", "area_mm2", "size_note")  # of a finding whose image has a spacing


def tooth_labels(classes: Sequence[str]) -> list[int]:
    return [*fdi_numbers(classes), *plain_teeth(classes)]


def odontogram_classes(classes: Sequence[str]) -> list[str]:
    return [*(name for label, name in enumerate(classes) if label not in tooth_labels(classes)), TOOTH]


def find_teeth(found: Findings, thresholds: Mapping[str, float]) -> tuple[Findings, list[str]]:
    """The teeth and their names: decoded FDI numbers, or else T1, T2 and so on, arch by arch.

    An image that is unfamiliar to the model gets no FDI numbers.
    """
    numbers = fdi_numbers(found.classes)
    if numbers and found.unfamiliar:
        return found.take(np.arange(0)), []
    if numbers:
        kept, labels, support = decode(_upright_boxes(found), found.scores, found.labels, numbers)
        return replace(found.take(kept), scores=support, labels=labels), [str(numbers[label]) for label in labels]
    teeth = found.above(thresholds)
    teeth = teeth.take(np.flatnonzero(np.isin(teeth.labels, plain_teeth(found.classes))))
    return teeth.take(counting_order(_upright_boxes(teeth))), [f"T{n + 1}" for n in range(len(teeth))]


def _upright_boxes(found: Findings) -> np.ndarray:
    """The boxes as the model saw them, but for a shift, which does not matter to their order."""
    return found.orientation.boxes(found.boxes, (0, 0))


def with_decoded_teeth(found: Findings, thresholds: Mapping[str, float]) -> Findings:
    """The decoded teeth in place of all findings of FDI numbers, and the other findings that reach the thresholds."""
    teeth, others = find_teeth(found, thresholds)[0], found.above(thresholds)
    others = others.take(np.flatnonzero(~np.isin(others.labels, list(fdi_numbers(found.classes)))))
    joined = replace(
        found,
        boxes=np.vstack([teeth.boxes, others.boxes]),
        scores=np.append(teeth.scores, others.scores),
        labels=np.append(teeth.labels, others.labels),
        masks=None if found.masks is None else [*(teeth.masks or ()), *(others.masks or ())],
    )
    return joined.take(np.argsort(-joined.scores, kind="stable"))


def universal(name: str) -> str:
    return UNIVERSAL[int(name)] if name.isdecimal() else name


@dataclass(frozen=True)
class Odontogram:
    objects: Findings  # the teeth and then the other findings, in ``odontogram_classes``
    teeth: list[str]  # the names of the first objects
    on: np.ndarray  # for each object, its tooth or -1; a tooth is on itself
    sides: Sides | None = None  # where the teeth have FDI numbers
    teeth_message: str = ""  # why the model for teeth cannot judge the image, if so

    @property
    def message(self) -> str:
        """Why the model for the findings cannot judge the image, if so."""
        return self.objects.message

    @property
    def spacing(self) -> Spacing | None:
        return self.objects.spacing

    @classmethod
    def of(cls, found: Findings, teeth: Findings, names: list[str], size: Size) -> "Odontogram":
        classes = odontogram_classes(found.classes)
        found = found.take(np.flatnonzero(~np.isin(found.labels, tooth_labels(found.classes))))
        masks = [mask for side in (teeth, found) for mask in side.masks or [empty_mask(size)] * len(side)]
        labels = np.array([*[len(classes) - 1] * len(teeth), *map(classes.index, found.names)], int)
        boxes, scores = np.vstack([teeth.boxes, found.boxes]), np.append(teeth.scores, found.scores)
        on = np.append(np.arange(len(teeth)), place(found.boxes, found.masks, teeth.boxes, teeth.masks))
        sides = Sides.of(teeth.orientation, not teeth.sides_known) if names and fdi_numbers(teeth.classes) else None
        objects = Findings(classes, boxes, scores, labels, masks, message=found.message, spacing=found.spacing)
        return cls(objects, names, on, sides, NO_TEETH if teeth.unfamiliar and not names else "")

    def above(self, thresholds: Mapping[str, float]) -> "Odontogram":
        """Keeps all the teeth, and the other findings that reach the thresholds."""
        floors = [thresholds.get(name, 0) for name in self.objects.names]
        kept = np.flatnonzero((np.arange(len(self.on)) < len(self.teeth)) | ~(self.objects.scores < floors))
        return replace(self, objects=self.objects.take(kept), on=self.on[kept])

    def _cells(self, index: int) -> list[str | float]:
        objects = self.objects
        score, size = float(objects.scores[index]), objects.measurement(index)
        sizes: list[str | float] = [*size, caveat(self.spacing)] if size else []
        return [objects.classes[objects.labels[index]], "" if np.isnan(score) else round(score, 4), *sizes]

    def rows(self, file: str) -> Iterator[list[str | float]]:
        """A row a finding, and one for each sound tooth. A finding on no tooth has no tooth and no box."""
        objects = self.objects
        for tooth in (*range(len(self.teeth)), -1):
            own = [index for index in np.flatnonzero(self.on == tooth) if index != tooth]
            found = [self._cells(int(index)) for index in own]
            if tooth < 0:
                yield from ([file, *[""] * 5, *finding] for finding in found)
            else:
                box = np.round(xywh(objects.boxes[tooth]), 2).tolist()
                yield from ([file, self.teeth[tooth], *box, *finding] for finding in found or [["", ""]])
