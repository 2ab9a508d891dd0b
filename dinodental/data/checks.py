"""The checks on a whole set that ``inspect`` lists and ``train`` runs first."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_mask

from dinodental.data.splits.grouping import Grouping
from dinodental.data.splits.patients import anonymised_records
from dinodental.errors import some
from dinodental.structures.names import lookalikes
from dinodental.structures.outlines import box_overlaps, shape_of, to_rle
from dinodental.structures.records import Dataset, Problem, Record
from dinodental.structures.task_names import PRETRAIN

FEW_INSTANCES, FEW_PATIENTS = 10, 5  # below which a class's score says little
TWINS = 0.85  # the IoU above which two objects of one class are taken for one


def instance_counts(records: Sequence[Record]) -> Counter[int]:
    """Objects by class; for masks and whole-image labels, images."""
    return Counter(
        label
        for record in records
        for label in (record.labels if record.mask or record.tags else [each.label for each in record.annotations])
    )


def _relation(a: Record, b: Record, grouping: Grouping, overlapping: Mapping[Path, list[Path]]) -> str:
    if grouping.fingerprints[a.path].digest == grouping.fingerprints[b.path].digest:
        return "is identical to"
    if grouping.duplicates[a.path] == grouping.duplicates[b.path]:
        return "is a near-duplicate of"
    if b.path in overlapping.get(a.path, []):
        return "shares a part of its picture, as a crop, a padded copy or a mosaic does, with"
    return "is from the same patient as"


def _leaks_and_duplicates(dataset: Dataset, grouping: Grouping) -> Iterator[Problem]:
    """Each image is held against the first of its photo and of its group, and train comes first."""
    photos: dict[int, tuple[str, Record]] = {}
    groups: dict[int, tuple[str, Record]] = {}
    placed: dict[Path, tuple[str, Record]] = {}
    overlapping: dict[Path, list[Path]] = {}
    for a, b in grouping.overlaps:
        overlapping.setdefault(a, []).append(b)
        overlapping.setdefault(b, []).append(a)
    for split, records in sorted(dataset.splits.items(), key=lambda item: item[0] != "train"):
        for record in (record for record in records if record.path in grouping.fingerprints):
            same_group = [
                photos.setdefault(grouping.duplicates[record.path], (split, record)),
                *(placed[path] for path in overlapping.get(record.path, []) if path in placed),
                groups.setdefault(grouping.groups[record.path], (split, record)),
            ]
            placed[record.path] = split, record
            if leaks := [(other_split, other) for other_split, other in same_group if other_split != split]:
                other_split, other = leaks[0]
                relation = _relation(record, other, grouping, overlapping)
                message = f"leak: this {split} image {relation} {other.name} in {other_split}"
                yield Problem(record.path, "warning", f"{message}, which flatters the scores.")
            elif copies := [other for _, other in same_group[:-1] if other is not record]:
                is_whole = grouping.duplicates[record.path] == grouping.duplicates[copies[0].path]
                differ = ", and has other classes" if is_whole and copies[0].labels != record.labels else ""
                message = f"duplicate: it {_relation(record, copies[0], grouping, overlapping)} {copies[0].name}"
                yield Problem(record.path, "warning", f"{message}{differ}.")


def _rare_classes(dataset: Dataset) -> Iterator[Problem]:
    for split, records in dataset.splits.items():
        counts = instance_counts(records)
        min_count = 1 if split == "train" and "val" in dataset.splits else FEW_INSTANCES
        if rare := [f"{name} ({counts[i]})" for i, name in enumerate(dataset.names) if counts[i] < min_count]:
            fault = "no example to learn from" if min_count == 1 else "too few examples for a reliable score"
            yield Problem(Path(dataset.source), "warning", f"{split} has {fault} of {some(rare, 40)}.")


def _twins(record: Record) -> Iterator[tuple[int, bool]]:
    """The class of each pair of objects that cover the same place, and whether their boxes are the very same."""
    objects = record.annotations
    boxes = np.array([annotation.box for annotation in objects])
    for first, second in np.argwhere(np.triu(box_overlaps(boxes, boxes) >= TWINS, 1)):
        a, b = objects[first], objects[second]
        if a.label != b.label:
            continue
        is_exact = bool(np.abs(boxes[first] - boxes[second]).max() < 0.1)
        if a.outline and b.outline and not is_exact:
            masks = [to_rle(shape_of(annotation), record.size) for annotation in (a, b)]
            if coco_mask.iou(masks[:1], masks[1:], [0])[0, 0] < TWINS**2:
                continue
        yield a.label, is_exact


def _repeated_objects(dataset: Dataset) -> Iterator[Problem]:
    for record in dataset.records:
        if len(record.annotations) > 1 and (twins := list(_twins(record))):
            names = some(sorted({dataset.names[label] for label, _ in twins}))
            same = "the same" if all(is_exact for _, is_exact in twins) else "nearly the same"
            yield Problem(record.path, "warning", f"is labelled twice with {same} box, for {names}.")


def _misspelt_classes(dataset: Dataset) -> Iterator[Problem]:
    counts = instance_counts(dataset.records)
    for labels in lookalikes(dataset.names):
        ranked = sorted(labels, key=lambda label: (-counts[label], len(dataset.names[label])))
        names = [dataset.names[label] for label in ranked]
        listed = ", ".join(f"{name!r} ({counts[label]})" for name, label in zip(names, ranked, strict=True))
        rule = json.dumps({names[0]: names[1:]}, ensure_ascii=False)
        cure = f"If they are one, correct the labels, or give --classes a file with the line `merge: {rule}`"
        yield Problem(Path(dataset.source), "warning", f"some classes look alike: {listed}. {cure}.")


def _anonymised(dataset: Dataset, grouping: Grouping) -> Iterator[Problem]:
    if count := sum(not grouping.patients[record.path] for record in anonymised_records(dataset.records)):
        yield Problem(
            Path(dataset.source),
            "warning",
            f"{count} images have one patient id in their DICOM headers. It is taken for an anonymiser's, and they for "
            "separate patients. If they are not, name their patients with --patient.",
        )


def _nothing_labelled(dataset: Dataset) -> Iterator[Problem]:
    has_errors = any(problem.severity == "error" for problem in dataset.problems)  # which are then the cause
    if not has_errors and PRETRAIN not in dataset.tasks and not any(record.labels for record in dataset.records):
        message = f"nothing is labelled in any of its {len(dataset.records)} images. Check how it was exported."
        yield Problem(Path(dataset.source), "error", message)


def check(dataset: Dataset, grouping: Grouping) -> list[Problem]:
    leaks = sorted(_leaks_and_duplicates(dataset, grouping), key=lambda problem: not problem.message.startswith("leak"))
    return [
        *grouping.unreadable,
        *_nothing_labelled(dataset),
        *_anonymised(dataset, grouping),
        *leaks,
        *_misspelt_classes(dataset),
        *_rare_classes(dataset),
        *_repeated_objects(dataset),
    ]
