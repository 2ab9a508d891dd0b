"""Images that several sources share, as when one was corrected in the app. The later source's labels count."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from dinodental.console import say, track
from dinodental.errors import UserError
from dinodental.images.class_maps import with_objects
from dinodental.images.reading import read_pixels
from dinodental.structures.records import Dataset, Record
from dinodental.threads import ahead

THUMBNAIL = 16  # pixels on a side
THUMBNAIL_LEVELS = 2  # the root mean square of grey levels by which two thumbnails of one image may differ
PATCH, PATCH_LEVELS = 5, 10  # saving an image as JPEG again moves the mean of no 5 x 5 patch by more than 10 levels
FILE_FIELDS = ("path", "name", "image_id", "orientation", "header_patient", "uncoded_patient")  # of a record
LABEL_FIELDS = ("annotations", "ignored", "tags", "proposals")


def _grey(record: Record, side: int | None = None) -> np.ndarray:
    pixels = read_pixels(record.path, at_least=(side, side) if side else None)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)


def _thumbnail(record: Record) -> np.ndarray:
    """A damaged image resembles none. The check of the images names it later."""
    try:
        return cv2.resize(_grey(record, 16 * THUMBNAIL), (THUMBNAIL,) * 2, interpolation=cv2.INTER_AREA).ravel()
    except UserError:
        return np.full(THUMBNAIL**2, np.nan, np.float32)


def _is_same(a: Record, b: Record) -> bool:
    return a.path == b.path or np.abs(cv2.blur(_grey(a) - _grey(b), (PATCH, PATCH))).max() <= PATCH_LEVELS


def same_images(earlier: Sequence[Record], later: Sequence[Record]) -> dict[Path, Record]:
    """For each of the ``earlier`` records that has one, the ``later`` one with the same pixels, whatever its name.

    A mirrored, resized or cropped copy is another image, since the labels of the one would not fit the other.
    """
    sizes = {record.size for record in earlier} & {record.size for record in later}
    earlier, later = ([record for record in own if record.size in sizes] for own in (earlier, later))
    thumbnails = np.array(list(ahead(_thumbnail, track([*earlier, *later], "Looking for shared images"))))
    pairs = {}
    for record, own in zip(earlier, thumbnails, strict=False):
        distances = np.linalg.norm(thumbnails[len(earlier) :] - own, axis=1) / THUMBNAIL
        nearest = (later[index] for index in np.argsort(distances)[:3] if distances[index] <= THUMBNAIL_LEVELS)
        if same := next((other for other in nearest if other.size == record.size and _is_same(record, other)), None):
            pairs[record.path] = same
    return pairs


def _relabelled(old: Record, new: Record) -> Record:
    """The earlier file with the later labels. It keeps its labels of the classes that the later source lacks."""
    if new.unreviewed and not old.unreviewed:  # a model's predictions correct nobody
        return old
    if kept := new.unknown - old.unknown:
        rest, new = with_objects(old).relabel({label: label for label in kept}), with_objects(new)
        new = replace(new, **{part: getattr(rest, part) + getattr(new, part) for part in LABEL_FIELDS})
    facts = {name: getattr(old, name) for name in FILE_FIELDS}
    return replace(new, **facts, patient=old.patient or new.patient, unknown=old.unknown & new.unknown)


def with_later_labels(earlier: Dataset, later: Dataset) -> Dataset:
    """Joins two sets that have the same classes. An image of both is one, and is held out if either holds it out."""
    pairs = same_images(earlier.records, later.records)
    later_splits = {record.path: split for split, records in later.splits.items() for record in records}
    splits: dict[str, list[Record]] = {}
    patients: dict[str | None, str] = {}  # the earlier set's name for each of the later set's patients
    for split, records in earlier.splits.items():
        for record in records:
            own_split = split
            if new := pairs.get(record.path):
                patients |= {new.patient: record.patient} if new.patient and record.patient else {}
                own_split = later_splits[new.path] if split == "train" else split
            splits.setdefault(own_split, []).append(_relabelled(record, new) if new else record)
    replaced = {record.path for record in pairs.values()}
    for record in (record for record in later.records if record.path not in replaced):
        patient = patients.get(record.patient, record.patient)
        splits.setdefault(later_splits[record.path], []).append(replace(record, patient=patient))
    if pairs:
        say(f"{later.source} has {len(pairs)} images of an earlier source. Each counts once, with the later labels.")
    unsplit = (earlier.unsplit | later.unsplit - replaced) & {record.path for record in splits.get("train", ())}
    return replace(earlier, splits=splits, unsplit=unsplit)
