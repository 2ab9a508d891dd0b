"""Ultralytics' results as it writes them: ``predictions.json`` from ``save_json``, and label files from ``save_conf``.

Neither names the classes, so their numbers are places in the labels' own list.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dinodental.console import say, warn
from dinodental.data.formats.coco import image_key
from dinodental.data.formats.yolo import NAME_FILES
from dinodental.data.formats.yolo_rows import parse_row, row_numbers
from dinodental.errors import UserError, some
from dinodental.files import read_text
from dinodental.images.layout import list_files, name_within
from dinodental.outputs.findings_file import FindingsFile
from dinodental.outputs.matching import match_names
from dinodental.structures.outlines import bounds, to_rle
from dinodental.structures.predictions import Findings
from dinodental.structures.records import Category, Dataset, Record
from dinodental.structures.task_names import DETECT, INSTANCE, scored_as

type Labels = dict[int, int | None]  # the class in the set of each number, or None to drop it


def _numbered(labels: Labels, first: int, dataset: Dataset, source: Path) -> Labels:
    """Says what each number is taken for. YOLO labels have Ultralytics' own numbers; other labels' classes count up."""
    numbers = list(labels) if dataset.format == "yolo" else range(len(labels))
    numbered = {number + first: label for number, label in zip(numbers, labels.values(), strict=True)}
    meanings = (f"{number} is {dataset.names[label]}" for number, label in numbered.items() if label is not None)
    say(f"{source} is read as Ultralytics', where class {some(meanings, 6)}.")
    return numbered


def _stem_key(record: Record) -> int | str | None:
    """Ultralytics' id of an image: its stem, as a number if it is one."""
    return int(record.path.stem) if record.path.stem.isdecimal() else image_key(record.path.stem)


class ResultsFile(FindingsFile):
    """As its base, but a plain list whose image ids are not the labels' is Ultralytics'."""

    def _is_ultralytics(self, records: Sequence[Record]) -> bool:
        if self.images is not None:
            return False
        if any(record.image_id is None for record in records):
            return True
        keys, ids = {image_key(entry.get("image_id")) for entry in self.entries}, {r.image_id for r in records}
        by_stem = bool(keys) and keys <= set(map(_stem_key, records))
        return by_stem and (not keys <= ids or "file_name" in self.entries[0])

    def _image_ids(self, records: Sequence[Record], dataset: Dataset) -> dict[Path, int | str]:
        if not self._is_ultralytics(records):
            return super()._image_ids(records, dataset)
        keys = {image_key(entry.get("image_id")) for entry in self.entries}
        if strays := keys - set(map(_stem_key, dataset.records)):
            raise UserError(
                f"{self.path}: its image ids ({some(strays)}) are no images' names, as Ultralytics' would be. Any "
                "other results list needs COCO labels. Give a COCO file with `images` and `categories` instead."
            )
        paths: dict[int | str | None, Path] = {}
        for record in records:
            if (other := paths.setdefault(_stem_key(record), record.path)) != record.path:
                raise UserError(f"{self.path}: cannot tell {other} from {record.path}. Score one split, or rename one.")
        if keys and not keys & paths.keys():
            raise UserError(f"{self.path}: has none of the images to score, such as {records[0].name}. Check --split.")
        return {path: key for key, path in paths.items() if key is not None}

    def _first_class(self, class_count: int) -> int:
        """Ultralytics counted the classes from 0 until late 2024, and has counted from 1 since."""
        used = [entry.get("category_id") for entry in self.entries]
        if 0 in used:
            return 0
        if used and class_count not in used and "file_name" not in self.entries[0]:  # which came later still
            warn(
                f"{self.path}: does not show whether its classes count from 0 or from 1, and they are taken to count "
                "from 1. If an Ultralytics from before late 2024 wrote it, score its label files instead."
            )
        return 1

    def read(self, records: Sequence[Record], dataset: Dataset, labels: Labels) -> list[Findings]:
        if self._is_ultralytics(records):
            labels = _numbered(labels, self._first_class(len(labels)), dataset, self.path)
        return super().read(records, dataset, labels)


def label_files(folder: Path) -> list[Path]:
    return [
        path for path in list_files(folder) if path.suffix.lower() == ".txt" and path.name.lower() not in NAME_FILES
    ]


def _rows(path: Path) -> dict[tuple[float, ...], int]:
    """Each row with its line. Ultralytics adds to a file that is there, so a row may be repeated."""
    rows: dict[tuple[float, ...], int] = {}
    for line, text in enumerate(read_text(path).splitlines(), 1):
        try:
            numbers = row_numbers(text)
        except ValueError as error:
            raise UserError(f"{path}: row {line}: {error}. Correct or remove the row.") from None
        if numbers:
            rows.setdefault(tuple(numbers), line)
    return rows


def has_confidences(folder: Path) -> bool:
    """Whether its first row has them. A label's row has an odd number of values, unless a track id follows."""
    for path in label_files(folder):
        try:
            if rows := _rows(path):
                return len(next(iter(rows))) % 2 == 0 and not all(row[-1].is_integer() for row in rows)
        except UserError:  # not a label file
            continue
    return False


class LabelsFolder:
    """A text file an image, whose rows are YOLO's with a confidence at the end. An image with no finding has none."""

    classes: list[Category] | None = None  # those of the labels

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = {name_within(file.with_suffix(""), path): file for file in label_files(path)}
        self.rows = {name: _rows(file) for name, file in self.files.items()}
        outlined = any(len(row) > 6 for rows in self.rows.values() for row in rows)
        self.tasks: tuple[str, ...] = scored_as(INSTANCE if outlined else DETECT)

    def read(self, records: Sequence[Record], dataset: Dataset, labels: Labels) -> list[Findings]:
        labels = _numbered(labels, 0, dataset, self.path)
        names = match_names(self.files, records, dataset.records, self.path) if self.files else {}
        return [self._findings(names.get(record.path, ""), record, dataset.names, labels) for record in records]

    def _findings(self, name: str, record: Record, classes: list[str], labels: Labels) -> Findings:
        boxes, scores, own, masks = [], [], [], []
        for (*numbers, score), line in self.rows.get(name, {}).items():
            if len(numbers) in (1, 3) and INSTANCE in self.tasks:  # a mask with no outline
                continue
            try:
                if len(numbers) % 2 == 0 or not 0 <= score <= 1:
                    raise ValueError("it does not end with a confidence. Predict with save_txt=True save_conf=True")
                number, box, outline = parse_row(numbers, record.size)
                if number not in labels:
                    raise ValueError(f"class {number} is not among the labels' ({some(labels, 10)})")
            except ValueError as error:
                raise UserError(f"{self.files[name]}: row {line}: {error}.") from None
            if labels[number] is not None:
                x0, y0, x1, y1 = box or bounds(outline or [])
                boxes.append((x0, y0, x1, y1))
                scores.append(score)
                own.append(labels[number])
                masks.append(outline or [np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]])])
        encoded = [to_rle(outline, record.size) for outline in masks] if INSTANCE in self.tasks else None
        found = Findings(
            classes, np.array(boxes, float).reshape(-1, 4), np.array(scores, float), np.array(own, int), encoded
        )
        return found.take(np.argsort(-found.scores, kind="stable"))
