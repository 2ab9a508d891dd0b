"""The pool of unlabelled images that a training learns from: a sample of those given, without any that would leak."""

import hashlib
import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from dinodental.data.formats.metadata import NoRowFits, with_metadata
from dinodental.data.formats.source import bare_record
from dinodental.data.formats.workspace import unlabelled_in
from dinodental.data.splits.duplicates import Fingerprint
from dinodental.data.splits.grouping import Grouping
from dinodental.data.splits.patients import anonymised_records
from dinodental.errors import UserError
from dinodental.files import file_digest
from dinodental.images.layout import LABEL_FOLDERS, walk_files
from dinodental.images.reading import FORMAT_NAMES, is_image, read_pixels
from dinodental.structures.names import name_key
from dinodental.structures.records import Dataset, Record
from dinodental.workspace.format import is_workspace
from dinodental.workspace.patients import PatientCodes, codes_of, with_codes
from dinodental.workspace.pictures import ID_LENGTH, digest_of

# Why an image is left out, as run.json counts it, and in the words that the user reads.
REASONS = {
    "labelled": "are among the labelled images",
    "held_out": "copy a val or test image or share its patient",
    "unreadable": "cannot be read",
    "unfamiliar": "are blank or of another kind",
    "uncertain": "got no sure class",
}

type Candidate = tuple[Path, Path] | Record  # a file with the folder that was given, or an image of a workspace


@dataclass(frozen=True)
class Pool:
    records: list[Record] = field(default_factory=list)  # with no labels
    fingerprints: dict[Path, Fingerprint] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)  # by REASONS
    offered: int = 0  # before it was sampled


def _candidates(folder: Path) -> Iterator[Candidate]:
    """A workspace gives only its unreviewed images, as it knows their patients and which are its yardstick."""
    if not folder.is_dir():
        raise UserError(f"--unlabelled {folder}: is not a folder. Check the path.")
    if is_workspace(folder):
        yield from unlabelled_in(folder)
        return
    files = walk_files(folder, lambda inner: inner.name.lower() in LABEL_FOLDERS or is_workspace(inner))
    is_empty = True
    for file in filter(is_image, files):
        is_empty = False
        yield file, folder
    if is_empty:
        raise UserError(f"--unlabelled {folder}: holds no {FORMAT_NAMES} image.")


def _sampled(folders: Sequence[Path], dataset: Dataset, count: int, seed: int) -> tuple[list[Candidate], int]:
    """So many in a random order, and how many there were. It holds no more than those in memory."""
    offered = 0

    def rank(candidate: Candidate) -> bytes:
        nonlocal offered
        offered += 1
        name = candidate.path.name if isinstance(candidate, Record) else candidate[0].relative_to(candidate[1])
        return hashlib.sha256(f"{seed} {name}".encode(errors="backslashreplace")).digest()

    streams = (dataset.unlabelled, *map(_candidates, folders))
    return heapq.nsmallest(count, (own for stream in streams for own in stream), rank), offered


def _new_records(candidates: list[Candidate], labelled: set[str], count: int, left_out: Counter[str]) -> list[Record]:
    """The first ``count`` that can be read, and are neither ``labelled`` (by their digests) nor there twice."""
    records: dict[str, Record] = {}
    for own in candidates:
        if len(records) == count:
            break
        try:
            record = own if isinstance(own, Record) else bare_record(own[0], own[0].relative_to(own[1]).as_posix())
            digest = file_digest(record.path)
        except (UserError, OSError):
            left_out["unreadable"] += 1
            continue
        if digest in labelled:
            left_out["labelled"] += 1
        else:
            records.setdefault(digest, record)
    return list(records.values())


def _not_trained_on(dataset: Dataset) -> list[Record]:
    """The held-out images, and those that were set aside for being tied to them."""
    return [record for split, records in dataset.splits.items() if split != "train" for record in records]


def _sources_of_reserved(records: list[Record], dataset: Dataset) -> set[Path]:
    """The files from which a workspace's unsigned yardstick images were added, whose ids are their pixels' digests."""
    ids, inside = {record.path.name[:ID_LENGTH] for record in dataset.reserved}, {r.path for r in dataset.unlabelled}
    return {r.path for r in records if ids and r.path not in inside and digest_of(read_pixels(r.path)) in ids}


def _leaking(
    records: list[Record], dataset: Dataset, labelled: Grouping, own: Grouping, codes: list[PatientCodes]
) -> set[Path]:
    """``own`` groups the pool with the held-out images. ``codes`` are those of the workspaces that either is from."""

    def keys(*patients: str | None) -> set[str]:
        return {name_key(key) for patient in filter(None, patients) for key in with_codes(patient, codes)}

    held_out, anonymised = _not_trained_on(dataset), {record.path for record in anonymised_records(dataset.records)}
    patients = keys(*(labelled.patients[r.path] for r in held_out))
    patients |= keys(*(patient for r in held_out if r.path not in anonymised for patient in r.header_patients))
    patients |= keys(*(patient for r in dataset.reserved for patient in (r.patient, r.header_patient)))
    paths = {record.path for record in held_out}
    of_patients = {r.path for r in records if keys(own.patients[r.path], r.header_patient) & patients}
    groups = {own.groups[path] for path in paths | of_patients | _sources_of_reserved(records, dataset)}
    return {path for path, group in own.groups.items() if group in groups} | own.overlapping(paths)


def choose_pool(
    folders: Sequence[Path],
    dataset: Dataset,
    grouping: Grouping,
    count: int,
    seed: int,
    pattern: str | None = None,
    metadata: Path | None = None,
) -> Pool:
    """At most ``count`` images, from the folders and from the set's own unlabelled ones. The set has been split, and
    ``pattern`` and ``metadata`` are the options that tell its patients."""
    marks, left_out = grouping.fingerprints, Counter[str]()
    candidates, offered = _sampled(folders, dataset, 2 * count + len(marks), seed)
    if not (records := _new_records(candidates, {mark.digest for mark in marks.values()}, count, left_out)):
        return Pool(left_out=dict(left_out), offered=offered)
    bare = replace(dataset, splits={"train": records})
    with suppress(NoRowFits):
        bare = with_metadata(bare, metadata, pattern)[0] if metadata else bare
    own = Grouping.of([*_not_trained_on(dataset), *bare.records], pattern)
    readable = [record for record in bare.records if record.path in own.fingerprints]
    leaking = _leaking(readable, dataset, grouping, own, codes_of([*dataset.workspaces, *folders]))
    kept = [replace(r, patient=own.patients[r.path]) for r in readable if r.path not in leaking]
    left_out += {"unreadable": len(records) - len(readable), "held_out": len(readable) - len(kept)}
    return Pool(kept, {record.path: own.fingerprints[record.path] for record in kept}, dict(left_out), offered)


def left_out_text(left_out: dict[str, int]) -> str:
    counts = [f"{count} that {REASONS[reason]}" for reason, count in left_out.items() if count]
    return f" Left out are {', and '.join(counts)}." if counts else ""
