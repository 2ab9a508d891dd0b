"""The typed records that every format is read into. Coordinates are pixels of the upright, full-size image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from dinodental.structures.problems import Problem
from dinodental.structures.task_names import DETECT, INSTANCE

type Box = tuple[float, float, float, float]  # x0, y0, x1, y1
type Size = tuple[int, int]  # width, height
type Polygons = list[np.ndarray]  # each (N, 2): x, y
type Rle = dict[str, Any]  # COCO's compressed run lengths: size (height, width) and counts (text)

IGNORED = -1


@dataclass(frozen=True)
class Category:
    name: str
    id: int  # the user's own number for the class, which outputs carry


@dataclass(frozen=True)
class Annotation:
    """One labelled object, or a region to ignore."""

    label: int  # an index into the set's classes; IGNORED for a region that is ignored for every class
    box: Box
    outline: Polygons | Rle | None = None
    layer: int = 0  # in a class map, a higher layer covers a lower one; within a layer, the smaller shape is on top
    certainty: float = 1.0  # under 1 for a soft label, which a model made and was unsure of


@dataclass(frozen=True)
class Proposal:
    """A label that a model proposed, and a person accepted without changing it."""

    model: str  # its name, if that is known
    label: int
    box: Box | None = None  # None for a class of the whole image
    score: float | None = None


@dataclass(frozen=True)
class MaskFile:
    path: Path
    labels: Mapping[int, int]  # the class, or IGNORED, of each value that the file has; other values are background
    orientation: int = 1  # the image's, where the mask is in its stored frame


@dataclass(frozen=True)
class Record:
    """One image with its labels. A healthy image has none."""

    path: Path
    name: str  # the path within its set, with forward slashes
    size: Size
    annotations: tuple[Annotation, ...] = ()
    mask: MaskFile | None = None
    tags: tuple[int, ...] = ()  # classes of the whole image
    image_id: int | str | None = None  # as in a COCO file
    orientation: int = 1  # EXIF's
    patient: str | None = field(default=None, repr=False)  # as its labels or its set tell
    header_patient: str | None = field(default=None, repr=False)  # DICOM's id, which no output may hold
    uncoded_patient: str | None = field(default=None, repr=False)  # that id, where a workspace's code took its place
    unknown: frozenset[int] = frozenset()  # classes that its set does not label, which are neither present nor absent
    metadata: Mapping[str, str] = field(default_factory=dict, repr=False)  # its row of --metadata, without blank cells
    unreviewed: bool = False  # its labels are a model's, as `predict --save-labels` wrote them, so it is never held out
    proposals: tuple[Proposal, ...] = ()  # those of its labels that began as a model's
    patient_orientation: tuple[str, str] | None = None  # DICOM's, as in ImageFacts
    ignored: tuple[Annotation, ...] = ()  # regions that are neither learnt nor scored, such as COCO's crowds

    @property
    def labels(self) -> set[int]:
        """The classes that the image shows, even if only in an ignored region."""
        masked = self.mask.labels.values() if self.mask else ()
        return {*self.tags, *masked, *(shape.label for shape in (*self.annotations, *self.ignored))} - {IGNORED}

    @property
    def header_patients(self) -> list[str]:
        """Each form in which the patient of its header is known."""
        return [own for own in (self.header_patient, self.uncoded_patient) if own]

    @property
    def only_ignored(self) -> set[int]:
        """The classes that show in ignored regions alone. For them, the image is not scored as sick or as healthy."""
        return {region.label for region in self.ignored} - {IGNORED, *(each.label for each in self.annotations)}

    def relabel(self, new: Mapping[int, int]) -> "Record":
        """The record with class ``i`` as ``new[i]``, and without the classes that ``new`` lacks."""
        new = {**new, IGNORED: IGNORED}

        def kept[T: (Annotation, Proposal)](items: tuple[T, ...]) -> tuple[T, ...]:
            return tuple(replace(item, label=new[item.label]) for item in items if item.label in new)

        return replace(
            self,
            annotations=kept(self.annotations),
            ignored=kept(self.ignored),
            proposals=kept(self.proposals),
            mask=self.mask and replace(self.mask, labels={v: new[i] for v, i in self.mask.labels.items() if i in new}),
            tags=tuple(sorted({new[tag] for tag in self.tags if tag in new})),
            unknown=frozenset(new.get(label, label) for label in self.unknown),
        )


@dataclass(frozen=True)
class Dataset:
    source: str
    format: str
    classes: list[Category]
    splits: dict[str, list[Record]]  # train, val and test, as far as they exist; an unsplit set is all train
    tasks: tuple[str, ...]  # those that the labels can serve, the default first
    problems: list[Problem] = field(default_factory=list)
    numbering: dict[str, list[Category]] = field(default_factory=dict)  # each split's own ids, where they may differ
    class_rules: dict[str, Any] | None = None  # the --classes rules that it went through, as a run saves them
    title: str | None = None  # of the public set whose layout it has
    legend: str = ""  # for masks, the sentence that tells the user what their values were taken to mean
    unsplit: frozenset[Path] = frozenset()  # among joined sets, the training images of those that have no val
    workspaces: tuple[Path, ...] = ()  # the folders of those that it was read from
    unlabelled: tuple[Record, ...] = ()  # their images that nobody has reviewed, and that may be trained on
    reserved: tuple[Record, ...] = ()  # and those that may not, as they wait to be signed for the yardstick

    @property
    def names(self) -> list[str]:
        return [category.name for category in self.classes]

    def suits(self, task: str) -> bool:
        """Whether the labels serve the task as they are. Boxes stand in for masks only when the user asks."""
        return task in self.tasks and not (task == INSTANCE and self.tasks[0] == DETECT)

    @property
    def records(self) -> list[Record]:
        return [record for records in self.splits.values() for record in records]

    def relabel(self, classes: Sequence[Category], new: Mapping[int, int]) -> "Dataset":
        splits = {split: [record.relabel(new) for record in records] for split, records in self.splits.items()}
        return replace(self, classes=list(classes), splits=splits)
