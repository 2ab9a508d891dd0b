"""The checks on a whole set that ``inspect`` lists and ``train`` runs first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dinodental.data.records import Dataset, Problem, Record
from dinodental.data.relatives import Fingerprints, fingerprint_images, patients_of, photo_groups, with_patients
from dinodental.errors import some
from dinodental.run import RunInfo

FEW_INSTANCES, FEW_PATIENTS = 10, 5  # below which a class's score says little


@dataclass(frozen=True)
class Survey:
    """What is known of a set's readable images once each has been decoded."""

    prints: Fingerprints
    photos: dict[Path, int]  # copies of a photo share a number
    groups: dict[Path, int]  # and so do a patient's images
    patients: dict[Path, str | None]
    unreadable: list[Problem]

    @classmethod
    def of(cls, records: Sequence[Record], patient: str | None) -> "Survey":
        patients = dict(zip((r.path for r in records), patients_of(records, patient), strict=True))
        prints, unreadable = fingerprint_images(records)
        readable = list({record.path: record for record in records if record.path in prints}.values())
        photos = photo_groups(readable, prints)
        groups = with_patients(photos, [patients[path] for path in prints])
        numbered = (dict(zip(prints, numbers.tolist(), strict=True)) for numbers in (photos, groups))
        return cls(prints, next(numbered), next(numbered), patients, unreadable)

    def sides(self, records: Sequence[Record], info: RunInfo | None, inherited: bool = False) -> dict[Path, str]:
        """The split in which a run had each of the records that it knows."""
        if not info:
            return {}
        side_of, prints = info.sides(inherited), ((r, self.prints[r.path]) for r in records if r.path in self.prints)
        return {record.path: side for record, own in prints if (side := side_of(record.name, own.digest, own.sketch))}


def instance_counts(records: Sequence[Record]) -> Counter[int]:
    """Objects by class; for masks and whole-image labels, images."""
    return Counter(
        label
        for record in records
        for label in ([annotation.label for annotation in record.annotations] or record.labels)
    )


def _relation(a: Record, b: Record, survey: Survey) -> str:
    if survey.prints[a.path].digest == survey.prints[b.path].digest:
        return "is identical to"
    if survey.photos[a.path] == survey.photos[b.path]:
        return "is a near-duplicate of"
    return "is from the same patient as"


def _relatives(dataset: Dataset, survey: Survey) -> Iterator[Problem]:
    """Each image is held against the first of its photo and of its group, and train comes first."""
    photos: dict[int, tuple[str, Record]] = {}
    groups: dict[int, tuple[str, Record]] = {}
    for split, records in dataset.splits.items():
        for record in (record for record in records if record.path in survey.prints):
            copy = photos.setdefault(survey.photos[record.path], (split, record))
            relative = groups.setdefault(survey.groups[record.path], (split, record))
            side, other = copy if copy[0] != split or relative[0] == split else relative
            if side != split:
                message = f"leak: this {split} image {_relation(record, other, survey)} {other.name} in {side}"
                yield Problem(record.path, "warning", f"{message}, which flatters the scores.")
            elif other is not record:
                differ = ", and has other classes" if other.labels != record.labels else ""
                message = f"duplicate: it {_relation(record, other, survey)} {other.name}{differ}."
                yield Problem(record.path, "warning", message)


def _rare_classes(dataset: Dataset) -> Iterator[Problem]:
    for split, records in dataset.splits.items():
        counts = instance_counts(records)
        least = 1 if split == "train" and "val" in dataset.splits else FEW_INSTANCES
        if rare := [f"{name} ({counts[i]})" for i, name in enumerate(dataset.names) if counts[i] < least]:
            fault = "no example to learn from" if least == 1 else "too few examples for a reliable score"
            yield Problem(Path(dataset.source), "warning", f"{split} has {fault} of {some(rare, 40)}.")


def _repeated_objects(dataset: Dataset) -> Iterator[Problem]:
    for record in dataset.records:
        objects = Counter((a.label, *np.round(a.box, 1)) for a in record.annotations)
        if repeated := sorted({dataset.names[label] for (label, *_), count in objects.items() if count > 1}):
            yield Problem(record.path, "warning", f"is labelled twice with the same box, for {some(repeated)}.")


def check(dataset: Dataset, survey: Survey) -> list[Problem]:
    relatives = sorted(_relatives(dataset, survey), key=lambda problem: not problem.message.startswith("leak"))
    return [*survey.unreadable, *_rare_classes(dataset), *relatives, *_repeated_objects(dataset)]
