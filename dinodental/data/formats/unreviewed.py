"""Labels that ``predict --save-labels`` wrote. Each is known as a model's until its file changes."""

import hashlib
from dataclasses import replace
from pathlib import Path

from dinodental.files import TEXT_MEGABYTES, read_bytes, read_text, write_text
from dinodental.images.layout import list_files
from dinodental.structures.names import name_key
from dinodental.structures.records import Dataset, Problem

LIST = "unreviewed.sha256"
HEADING = "# dinodental, format 1: label files as a model wrote them. Delete a line to vouch for that file as it is.\n"


def _label_files(folder: Path) -> list[Path]:
    return [file for file in list_files(folder) if file.suffix in (".txt", ".json")]


def _digest(file: Path) -> str:
    """Line ends are no correction, since Git and some editors change them unasked."""
    return hashlib.sha256(b" ".join(read_bytes(file, TEXT_MEGABYTES).split())).hexdigest()


def _written(name: str) -> str:
    """A name as it stands on a line of UTF-8 text."""
    return " ".join(name.split()).encode(errors="backslashreplace").decode()


def write_list(folder: Path) -> None:
    lines = [f"{_digest(file)}  {_written(file.relative_to(folder).as_posix())}\n" for file in _label_files(folder)]
    write_text(folder / LIST, HEADING + "".join(lines))


def _key(path: Path, folder: Path) -> tuple[str, ...]:
    """What an image and its label file have in common."""
    return tuple(
        name_key(part) for part in path.relative_to(folder).with_suffix("").parts if part not in ("images", "labels")
    )


def _unchanged(listing: Path) -> set[tuple[str, ...]]:
    """The keys of the files that are as listed. One that is gone from its place is known by its name and digest."""
    folder, rows = listing.parent, (line.split(maxsplit=1) for line in read_text(listing).splitlines())
    listed = {name_key(row[1]): row[0].lower() for row in rows if len(row) == 2}
    files = {name_key(_written(file.relative_to(folder).as_posix())): file for file in _label_files(folder)}
    moved = {(name.rpartition("/")[2], digest) for name, digest in listed.items() if name not in files}
    keys = set()
    for name, file in files.items():
        if name in listed:
            is_unchanged = listed[name] == _digest(file)
        else:
            is_unchanged = bool(moved) and (name.rpartition("/")[2], _digest(file)) in moved
        if is_unchanged:
            keys.add(_key(file, folder))
    return keys


def mark(dataset: Dataset) -> Dataset:
    """The set with ``unreviewed`` on the records whose label files are as they were written, and a warning."""
    folders = {parent for record in dataset.records for parent in record.path.parents}
    unreviewed: set[Path] = set()
    problems = []
    for folder in sorted(folder for folder in folders if (folder / LIST).is_file()):
        keys, paths = _unchanged(folder / LIST), (record.path for record in dataset.records)
        if own := tuple(path for path in paths if path.is_relative_to(folder) and _key(path, folder) in keys):
            message = "images have unreviewed predictions for labels, and are not chosen for val or test"
            problems.append(Problem(folder / LIST, "warning", message, own))
            unreviewed.update(own)
    if not unreviewed:
        return dataset
    splits = {
        split: [replace(record, unreviewed=record.path in unreviewed) for record in records]
        for split, records in dataset.splits.items()
    }
    return replace(dataset, splits=splits, problems=[*dataset.problems, *problems])
