"""Which of a set's problems do the most harm, and which images they are about."""

import re
from collections.abc import Sequence
from itertools import chain, zip_longest
from pathlib import Path

from dinodental.images.layout import IMAGE_FOLDERS, LABEL_FOLDERS, folded_parts, shared_ending
from dinodental.structures.names import name_key
from dinodental.structures.problems import Problem, by_kind
from dinodental.structures.records import Record

# Warnings by the words that tell their kind. Any other warning is of labels that were changed or left out.
FLATTERING = re.compile(r"^leak|unreviewed predictions|table was not read|anonymiser")
MISLEADING = re.compile(r"as healthy|look alike|other classes|no example to learn|EXIF|two corners|labelled twice")
HARMLESS = re.compile(r"^duplicate|too few examples|passed over|fit no image|does not apply|not marked as reviewed")


def harm_rank(problem: Problem) -> int:
    """Sorts errors first; then what flatters the scores, what teaches the model wrongly, lost labels, and the rest."""
    if problem.severity == "error":
        return 0
    ranks = ((1, FLATTERING), (2, MISLEADING), (4, HARMLESS))
    return next((rank for rank, words in ranks if words.search(problem.message)), 3)


def _place(path: Path) -> tuple[str, ...]:
    """The parts of a path that an image and its label file have in common."""
    return tuple(part for part in folded_parts(path.with_suffix("")) if part not in IMAGE_FOLDERS | LABEL_FOLDERS)


def warned_images(problems: Sequence[Problem], records: Sequence[Record]) -> list[tuple[Record, str]]:
    """The records that a problem is about, with its kind: one of each kind in order of harm, and then more.

    A problem names the image, or its label file, or else names the image in its message.
    """
    by_stem: dict[str, list[Record]] = {}
    for record in records:
        by_stem.setdefault(name_key(record.path.stem), []).append(record)

    def image_of(problem: Problem) -> Record | None:
        for file in (problem.file, *map(Path, re.findall(r"[^\s,:;()]+\.\w+", problem.message))):
            if namesakes := by_stem.get(name_key(file.stem)):
                return max(namesakes, key=lambda record: shared_ending(_place(record.path), _place(file)))
        return None

    kinds = [
        [(image, problem.kind) for problem in group for own in problem.by_file() if (image := image_of(own))]
        for group in by_kind(sorted(problems, key=harm_rank))
    ]
    warned: dict[Path, tuple[Record, str]] = {}
    for record, kind in filter(None, chain.from_iterable(zip_longest(*kinds))):
        warned.setdefault(record.path, (record, kind))
    return list(warned.values())
