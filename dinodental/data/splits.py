"""Making a validation split, and knowing images again by their content."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dinodental.console import track
from dinodental.data.images import read_image
from dinodental.data.records import Dataset, Record
from dinodental.errors import UserError

VALIDATION_SHARE = 0.2
ROBOFLOW_COPY = re.compile(r"(.+)_(?:jpe?g|png|bmp)\.rf\.", re.IGNORECASE)


def digest_images(records: Sequence[Record]) -> dict[Path, str]:
    """The SHA-256 of each file. Each is also decoded, so that a damaged one is named before the long work starts."""
    digests = {}
    for record in track(records, "Checking images"):
        read_image(record.path, at_least=(64, 64))
        digests[record.path] = hashlib.sha256(record.path.read_bytes()).hexdigest()
    return digests


def patient_of(record: Record, pattern: str) -> str:
    try:
        regex = re.compile(pattern)
    except re.error as error:
        raise UserError(f"--patient {pattern}: is not a regular expression ({error}).") from None
    if not regex.groups:
        raise UserError(f"--patient {pattern}: needs a group in brackets around the patient's id, like '(p\\d+)_'.")
    match = regex.search(record.path.name)
    if not match or not match[1]:
        raise UserError(f"{record.path}: --patient {pattern} finds no patient in this file's name.")
    return match[1]


def group_records(records: Sequence[Record], digests: Mapping[Path, str], patient: str | None) -> list[list[Record]]:
    """Images that must stay on one side: one patient's, identical files, and Roboflow's copies of one photo."""
    leader = list(range(len(records)))

    def find(index: int) -> int:
        while leader[index] != index:
            leader[index] = leader[leader[index]]
            index = leader[index]
        return index

    first_with: dict[tuple[str, str], int] = {}
    for index, record in enumerate(records):
        keys = [("content", digests[record.path])]
        if patient:
            keys.append(("patient", patient_of(record, patient)))
        if copy := ROBOFLOW_COPY.match(record.path.name):
            keys.append(("photo", copy[1]))
        for key in keys:
            leader[find(index)] = find(first_with.setdefault(key, index))
    groups: dict[int, list[Record]] = {}
    for index, record in enumerate(records):
        groups.setdefault(find(index), []).append(record)
    return list(groups.values())


def leaked(dataset: Dataset, digests: Mapping[Path, str], patient: str | None) -> list[Record]:
    """The validation images that share a group with a training image."""
    train, val = ({record.path for record in dataset.splits[split]} for split in ("train", "val"))
    groups = group_records(dataset.splits["train"] + dataset.splits["val"], digests, patient)
    return [r for group in groups if any(r.path in train for r in group) for r in group if r.path in val]


def with_validation(
    dataset: Dataset, digests: Mapping[Path, str], patient: str | None, seed: int, share: float = VALIDATION_SHARE
) -> Dataset:
    """The set with about that share of its training images moved to ``val``, in whole groups."""
    records = dataset.splits["train"]
    groups = group_records(records, digests, patient)
    if len(groups) < 2:
        raise UserError(
            f"{dataset.source}: has one image or patient only, so none can be kept for validation. Add more."
        )
    wanted = share * len(records)
    held: set[Path] = set()
    for index in np.random.default_rng(seed).permutation(len(groups)):
        if len(held) + len(groups[index]) / 2 <= wanted:  # taking the group comes nearer to the share
            held.update(record.path for record in groups[index])
    held = held or {record.path for record in min(groups, key=len)}
    sides = {"train": [r for r in records if r.path not in held], "val": [r for r in records if r.path in held]}
    return replace(dataset, splits={**dataset.splits, **sides})
