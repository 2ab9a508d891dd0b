"""The groups that no split may cut: a photo with its duplicates, and a patient's images."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dinodental.data.splits.duplicates import (
    Fingerprints,
    duplicate_groups,
    fingerprint_images,
    require_unchanged,
    with_pairs,
    with_patients,
    with_small_chains,
)
from dinodental.data.splits.overlaps import find_overlaps
from dinodental.data.splits.patients import patients_of
from dinodental.structures.records import Problem, Record

WHOLE = 0.5  # two images that each show this share of the other are copies of one photo


@dataclass(frozen=True)
class Grouping:
    """What is known of a set's readable images once each has been decoded."""

    fingerprints: Fingerprints
    duplicates: dict[Path, int]  # copies of a photo share a number
    groups: dict[Path, int]  # and so do a patient's images
    patients: dict[Path, str | None]
    unreadable: list[Problem]
    overlaps: list[tuple[Path, Path]]  # pairs that share a smaller part: a crop, a padded copy, a mosaic's tile
    split_groups: dict[Path, int]  # the groups, joined by those as far as splits can still be made

    @classmethod
    def of(cls, records: Sequence[Record], patient: str | None, others: Sequence[Record] = ()) -> "Grouping":
        """Of the ``others``, which are the rest of the set, it takes in only the images of the same patients."""
        by_path = {record.path: record for record in records}
        whole = [*records, *(record for record in others if record.path not in by_path)]
        patients = dict(zip((r.path for r in whole), patients_of(whole, patient), strict=True))
        own = {patients[path] for path in by_path} - {None}
        by_path |= {record.path: record for record in whole if patients[record.path] in own}
        patients = {path: patients[path] for path in by_path}
        fingerprints, views, unreadable = fingerprint_images(list(by_path.values()))
        paths = list(fingerprints)
        duplicates = duplicate_groups([by_path[path] for path in paths], fingerprints)
        overlaps = find_overlaps(views, duplicates)
        duplicates = with_pairs(duplicates, [(a, b) for a, b, share in overlaps if share >= WHOLE])
        parts = [(a, b) for a, b, _ in overlaps if duplicates[a] != duplicates[b]]
        groups = with_patients(duplicates, [patients[path] for path in paths])

        def numbered(numbers: np.ndarray) -> dict[Path, int]:
            return dict(zip(paths, numbers.tolist(), strict=True))

        return cls(
            fingerprints,
            numbered(duplicates),
            numbered(groups),
            patients,
            unreadable,
            overlaps=[(paths[a], paths[b]) for a, b in parts],
            split_groups=numbered(with_small_chains(groups, parts)),
        )

    def require_unchanged(self, path: Path) -> None:
        require_unchanged(path, self.fingerprints[path])

    def overlapping(self, paths: Collection[Path]) -> set[Path]:
        """The images that share a part of their picture with any of these."""
        return {other for pair in self.overlaps for own, other in (pair, pair[::-1]) if own in paths}
