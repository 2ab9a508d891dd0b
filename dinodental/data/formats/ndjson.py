"""Ultralytics' NDJSON: a line that describes the set, and then a line an image, with YOLO's rows."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dinodental.console import track
from dinodental.data.formats.classes import parse_names
from dinodental.data.formats.shapes import MALFORMED, Collector, ImageLabels, Shape, describe
from dinodental.data.formats.source import Source, group_label_files, split_of_file
from dinodental.data.formats.yolo_layout import MOST_MISSING
from dinodental.data.formats.yolo_rows import KEYPOINTS_UNREAD, parse_row
from dinodental.errors import UserError
from dinodental.files import read_json_lines, read_start
from dinodental.images.layout import split_named
from dinodental.structures.names import name_key
from dinodental.structures.records import Dataset, Size

SUFFIXES = (".ndjson", ".jsonl")
SHAPES = ("boxes", "bboxes", "segments", "obb", "pose")


def holds(path: Path) -> bool:
    if path.suffix.lower() not in SUFFIXES:
        return False
    start = "".join(read_start(path).split())
    return '"class_names":' in start or '"type":"dataset"' in start


def find(top: Path, files: list[Path]) -> list[Source]:
    return group_label_files(read, filter(holds, files), top)


def _name(names: dict[int, str], number: Any) -> str:
    if number not in names:
        raise ValueError(f"class {number} is not among the `class_names`")
    return names[number]


def _shape(entry: tuple[dict[int, str], list[float]], frame: Size) -> Shape:
    number, box, outline = parse_row(entry[1], frame)
    return Shape(_name(entry[0], number), box, outline)


def _labels(line: dict[str, Any], names: dict[int, str], task: Any, split: str | None) -> ImageLabels:
    """An image may have its objects twice, as outlines and as boxes. Keypoints follow a box, and are not read."""
    annotations = line.get("annotations") or {}
    if unknown := annotations.keys() - {*SHAPES, "classification"}:
        raise ValueError(f"its `{min(unknown)}` annotations are not read. Export boxes, segments or classes")
    kind = max(SHAPES, key=lambda kind: (len(annotations.get(kind) or []), kind in ("segments", "obb")))
    rows = [row[:5] if "pose" in (kind, task) else row for row in annotations.get(kind) or []]
    tags = {_name(names, number): True for number in annotations.get("classification") or []}
    size = float(line.get("width") or 0), float(line.get("height") or 0)
    return ImageLabels(size, [(names, row) for row in rows], tags, is_relative=True, split=split)


def _add_file(collector: Collector, path: Path) -> dict[int, str]:
    """Returns the file's classes."""
    source, lines = collector.source, read_json_lines(path)
    head = lines.pop(min(lines, default=0), None)
    if not isinstance(head, dict) or "class_names" not in head:
        raise UserError(f"{path}: is not Ultralytics' NDJSON, whose first line has the `class_names`.")
    names, bare = parse_names(head["class_names"], path), []
    if head.get("task") == "pose":
        source.warn(path, KEYPOINTS_UNREAD)
    for row, line in track(lines.items(), "Reading labels"):
        try:
            split = split_named(line.get("split") or "") or split_of_file(path, source.root)
            image = source.index.find(line["file"], path, split)
            collector.add(image, _labels(line, names, head.get("task"), split), path, f"row {row}: ")
            bare += [image] if line.get("annotations") is None else []
        except MALFORMED as error:
            source.error(path, f"row {row}: {describe(error)}.")
    if len(bare) > MOST_MISSING * len(lines):
        cure = 'If they are healthy, give each `"annotations": {}`. If they are not labelled yet, remove their lines.'
        source.error(path, f"{len(bare)} of {len(lines)} images have no `annotations`. {cure}")
    else:
        source.warn_of(bare, "images have no `annotations`, and count as healthy")
    return names


def read(source: Source) -> Dataset:
    collector = Collector(source, _shape)
    names, *_ = [_add_file(collector, path) for path in source.labels]
    collector.report_unlisted("line")
    dataset = collector.dataset("ndjson", [names[number] for number in sorted(names)])
    ids = {name_key(name): number for number, name in names.items()}
    if all(name_key(name) in ids for name in dataset.names):
        return replace(dataset, classes=[replace(own, id=ids[name_key(own.name)]) for own in dataset.classes])
    return dataset
