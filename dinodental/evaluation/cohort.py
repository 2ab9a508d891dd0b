"""Choosing the images to score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from dinodental.data.formats.opening import report_problems
from dinodental.data.splits.grouping import Grouping
from dinodental.data.splits.patients import patient_in
from dinodental.data.splits.recall import REMEMBERED, SAME_PATIENT, TRAINED_ON, splits_in_run, with_remembered_patients
from dinodental.errors import UserError
from dinodental.images.layout import SPLITS
from dinodental.run import RunInfo
from dinodental.structures.records import Dataset, Record

UNREADABLE = "unreadable"
REASONS = {
    TRAINED_ON: "a model was trained on them or on copies of them",
    SAME_PATIENT: "a model was trained on other images of their patients",
    UNREADABLE: "they were unreadable when they were predicted",
}


@dataclass(frozen=True)
class Cohort:
    """The images that are scored."""

    data: str
    split: str
    description: str
    paths: list[Path]
    grouping: Grouping
    patient: str | None  # the pattern
    left_out: Mapping[str, list[str]] = field(default_factory=dict)  # the names of images not scored, by reason

    @cached_property
    def units(self) -> np.ndarray:
        """What is resampled: a patient, or a photo with its copies."""
        return np.unique([self.grouping.groups[path] for path in self.paths], return_inverse=True)[1]

    @property
    def about(self) -> dict[str, Any]:
        unit = "patient" if any(self.grouping.patients[path] for path in self.paths) else "image"
        counts = {"images": len(self.paths), "unit": unit, "units": int(self.units.max()) + 1}
        left_out = {"left_out": {why: len(own) for why, own in self.left_out.items()}, "left_out_images": self.left_out}
        return {"data": self.data, "split": self.description, **counts, **left_out}

    def without(self, records: Sequence[Record], reason: str) -> "Cohort":
        """The cohort with these of its images left out, for one of the REASONS."""
        if not records:
            return self
        gone, names = {record.path for record in records}, [record.name for record in records]
        left_out = {**self.left_out, reason: [*self.left_out.get(reason, ()), *names]}
        return replace(self, paths=[path for path in self.paths if path not in gone], left_out=left_out)

    def without_seen(self, records: Sequence[Record], seen: Mapping[Path, str]) -> "Cohort":
        """``seen`` gives the reason for each of the records that a model has seen."""
        cohort = self
        for reason in (TRAINED_ON, SAME_PATIENT):
            cohort = cohort.without([record for record in records if seen.get(record.path) == reason], reason)
        return cohort

    def require_readable(self) -> None:
        paths = set(self.paths)
        report_problems([problem for problem in self.grouping.unreadable if problem.file in paths])

    def patients(self, records: Sequence[Record]) -> list[str]:
        """Each image's patient, as it may be written down. One from a DICOM header, or whom only the run remembers,
        gets a number. Where the patient is unknown, it is the name of the photo or of its first copy."""
        numbers: dict[str, int] = {}
        photos: dict[int, str] = {}
        names = []
        for record in records:
            patient = self.grouping.patients[record.path]
            if not patient:
                names.append(photos.setdefault(self.grouping.duplicates[record.path], record.name))
            elif self.patient or record.patient:
                names.append(patient)
            else:
                kind = "remembered" if patient.startswith(REMEMBERED) else "DICOM"
                names.append(f"{kind} patient {numbers.setdefault(patient, len(numbers) + 1)}")
        return names

    def records(self, dataset: Dataset) -> list[Record]:
        by_path = {record.path: record for record in dataset.records}
        return [by_path[path] for path in self.paths]


def choose_cohort(dataset: Dataset, split: str | None, info: RunInfo | None, patient: str | None) -> Cohort:
    """Takes ``val`` by default: the run's own if it made one, and every image of a set that has none."""
    asked, splits = SPLITS.get(split.lower(), split.lower()) if split else None, dataset.splits
    name, patient = asked or "val", known_pattern(dataset, info, patient)
    if name not in ("all", "val", "test", *splits):
        raise UserError(f"{dataset.source}: has no split named {split}. Choose from {', '.join([*splits, 'all'])}.")
    # An exported or predicted file does not say which splits its run made, so it is asked for those that the set lacks.
    made = [] if not info else info.made_splits if info.recipe else [s for s in ("val", "test") if s not in splits]
    may_be_own = bool(made) and name in ("train", *made)
    unsplit = [record for record in dataset.records if record.path in dataset.unsplit and not asked]
    candidates = dataset.records if may_be_own or name not in splits else splits[name] + unsplit
    grouping = with_remembered_patients(Grouping.of(candidates, patient, dataset.records), candidates, info)
    known = splits_in_run(grouping, dataset.records, info if may_be_own else None)
    if "train" in known.values() and 2 * len(known) > len(grouping.fingerprints):
        description, records = f"the run's own {name} split", [r for r in dataset.records if known.get(r.path) == name]
        if not records:
            raise UserError(f"{dataset.source}: the run held none of these images out for {name}. Check --split.")
    elif name in splits:
        description = f"the {name} split{', and the sets that have none' if unsplit else ''}"
        records = splits[name] + unsplit
    elif asked in ("all", None):
        name, description, records = "all", "all splits" if asked else "all, as there is no val split", dataset.records
    else:
        raise UserError(f"{dataset.source}: has no split named {split}. Choose from {', '.join([*splits, 'all'])}.")
    return cohort_of(dataset, records, name, description, grouping, patient)


def cohort_of(
    dataset: Dataset, records: Sequence[Record], split: str, description: str, grouping: Grouping, patient: str | None
) -> Cohort:
    data = ", ".join(Path(source).name for source in dataset.source.split(", "))
    return Cohort(data, split, description, [record.path for record in records], grouping, patient)


def known_pattern(dataset: Dataset, info: RunInfo | None, patient: str | None) -> str | None:
    """The user's ``--patient``, or else the run's if it fits these images."""
    if info and not patient and info.patient and all(patient_in(r.name, info.patient) for r in dataset.records):
        return info.patient
    return patient
