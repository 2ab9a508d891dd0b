"""Label Studio's JSON, and its flat exports JSON-MIN, CSV and TSV, which have a row for each annotation."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from dinodental.console import track
from dinodental.data.formats.label_studio_regions import Value, is_region, named_regions, names_in, shape
from dinodental.data.formats.shapes import MALFORMED, Collector, ImageLabels, describe
from dinodental.data.formats.source import Source, group_label_files, split_of_file
from dinodental.data.tables.columns import (
    FLAGS,
    LABEL_COLUMNS,
    METADATA_COLUMNS,
    OTHER_COLUMNS,
    PATIENT_COLUMNS,
    SPLIT_COLUMNS,
    column_key,
)
from dinodental.data.tables.table import TABLE_SUFFIXES, Table, read_table, whole
from dinodental.errors import UserError, some
from dinodental.files import read_json
from dinodental.images.layout import SPLITS, url_path
from dinodental.images.reading import IMAGE_SUFFIXES
from dinodental.structures.names import name_key
from dinodental.structures.records import Dataset

OWN_COLUMNS = ("annotationid", "annotator", "createdat", "updatedat", "leadtime", "agreement", "history")


@dataclass
class Reading:
    """What Label Studio calls an annotation: one reader's results for one image."""

    place: str
    data: dict[str, Any]  # the task's
    reader: str
    results: list[tuple[str, Value]] = field(default_factory=list)  # each with the name of its control
    is_ground_truth: bool = False
    time: str = ""


def is_flat_export(table: Table) -> bool:
    return len(set(table.keys) & set(OWN_COLUMNS)) >= 3 or {"annotationid", "annotator"} <= set(table.keys)


def _tasks(content: Any) -> list[dict[str, Any]]:
    """An empty list for another kind of file."""
    tasks = [content] if isinstance(content, dict) else content
    if not isinstance(tasks, list) or not all(isinstance(task, dict) for task in tasks):
        return []
    is_full = any("data" in task and {"annotations", "completions"} & task.keys() for task in tasks)
    return tasks if is_full or any("annotation_id" in task and "annotator" in task for task in tasks) else []


def holds(path: Path) -> bool:
    try:
        return path.suffix.lower() == ".json" and bool(_tasks(read_json(path)))
    except UserError:
        return False


def find(top: Path, files: list[Path]) -> list[Source]:
    return group_label_files(read, filter(holds, files), top)


def _reader(completed_by: Any) -> str:
    if isinstance(completed_by, dict):
        completed_by = completed_by.get("email") or completed_by.get("id")
    return "" if completed_by is None else whole(str(completed_by))


def _full_readings(task: dict[str, Any], place: str) -> Iterator[Reading]:
    """Skipped tasks, drafts and a model's predictions are nobody's labels."""
    for annotation in task["annotations"] if "annotations" in task else task["completions"]:
        if annotation.get("was_cancelled") or annotation.get("skipped"):
            continue
        results = [result for result in annotation["result"] if result.get("type") != "relation"]
        drawn = [result for result in results if is_region(result["value"])]
        if len({(result.get("to_name"), result.get("item_index")) for result in drawn}) > 1:
            raise ValueError("it has regions on several images. Make a task of each image")
        yield Reading(
            place,
            dict(task["data"]),
            _reader(annotation.get("completed_by")),
            [(result.get("from_name", ""), _sizes(result) | result["value"]) for result in results],
            bool(annotation.get("ground_truth")),
            str(annotation.get("updated_at") or annotation.get("created_at") or ""),
        )


def _sizes(result: dict[str, Any]) -> Value:
    return {key: result[key] for key in ("original_width", "original_height") if key in result}


def _values(cell: Any) -> list[Value]:
    """The regions or the choices in a flat export's cell; none, if it is plain text."""
    if isinstance(cell, str) and cell.startswith(("[{", '{"')):
        cell = json.loads(cell)
    values = [value for value in (cell if isinstance(cell, list) else [cell]) if isinstance(value, dict)]
    return [value for value in values if is_region(value) or {"choices", "taxonomy"} & value.keys()]


def _flat_reading(row: dict[str, Any], place: str) -> Reading:
    own = {column_key(name): cell for name, cell in row.items()}
    data = {name: cell for name, cell in row.items() if column_key(name) not in OWN_COLUMNS}
    results = [(name, value) for name, cell in data.items() for value in _values(cell)]
    plain = {name: cell for name, cell in data.items() if name not in dict(results) and cell not in ("", None, "[]")}
    return Reading(place, plain, _reader(own.get("annotator")), results, time=str(own.get("updatedat") or ""))


def _is_image_name(value: Any) -> bool:
    return isinstance(value, str) and PurePosixPath(url_path(value)).suffix.lower() in (*IMAGE_SUFFIXES, ".dcm")


def _add_single_choices(source: Source, path: Path, readings: list[Reading]) -> None:
    """A flat export writes a single choice as plain text, as it does a note or the task's own data."""
    controls = {name for reading in readings for name, value in reading.results if not is_region(value)}
    drawn = {name for reading in readings for name, value in reading.results if is_region(value)}
    for reading in readings:
        for name in drawn & reading.data.keys():
            source.error(
                path, f"{reading.place}its {name} is not a list of regions, as in other rows. Export it again."
            )
    columns = dict.fromkeys(
        name
        for reading in readings
        for name, cell in reading.data.items()
        if not _is_image_name(cell) and column_key(name) not in (*OTHER_COLUMNS, *METADATA_COLUMNS)
    )
    chosen = [name for name in columns if name in controls or column_key(name) in LABEL_COLUMNS]
    if not (chosen or controls or drawn):
        if len(columns) != 1:
            raise UserError(f"{path}: does not tell which column has the choices. Name it label, or export as JSON.")
        chosen = list(columns)
    for name in columns:
        if name not in chosen:
            source.warn(path, f"the column {name} was not read as labels.")
    for reading in readings:
        reading.results += [
            (name, {"choices": whole(str(reading.data[name]))}) for name in chosen if name in reading.data
        ]


def _readings(source: Source, path: Path) -> list[Reading]:
    if path.suffix.lower() in TABLE_SUFFIXES:
        table = read_table(path)
        table.require_distinct_columns()
        entries = {f"row {line}: ": dict(zip(table.header, cells, strict=True)) for line, cells in table.rows}
    else:
        entries = {f"task {number}: ": task for number, task in enumerate(_tasks(read_json(path)), 1)}
    is_flat = not any({"annotations", "completions"} & entry.keys() and "data" in entry for entry in entries.values())
    readings: list[Reading] = []
    for place, entry in entries.items():
        try:
            if not is_flat:
                readings += _full_readings(entry, place)
            elif all(cell not in ("", None) for name, cell in entry.items() if column_key(name) == "annotationid"):
                readings.append(_flat_reading(entry, place))
        except MALFORMED as error:
            source.error(path, f"{place}{describe(error)}.")
    if is_flat and readings:
        _add_single_choices(source, path, readings)
    return readings


def _choices(reading: Reading) -> list[tuple[str, str]]:
    """Those for the whole image, each with its control. A taxonomy gives its last word."""
    return [
        (control, name)
        for control, value in reading.results
        if not is_region(value)
        for name in names_in(value.get("choices")) + names_in([path[-1] for path in value.get("taxonomy", [])])
    ]


def _labels(reading: Reading, vague: set[str], split: str | None) -> ImageLabels:
    """A choice in ``vague`` means nothing without its question, which goes before it."""
    values = [value for _, value in reading.results]
    sizes = [(float(value.get("original_width") or 0), float(value.get("original_height") or 0)) for value in values]
    tags = [f"{control}: {name}" if name in vague else name for control, name in _choices(reading)]
    data = {column_key(name): whole(name_key(str(cell))) for name, cell in reading.data.items() if cell is not None}
    return ImageLabels(
        next((size for size in sizes if min(size) > 1), (0, 0)),
        named_regions(values),
        dict.fromkeys(tags, True),
        is_relative=True,
        split=next((SPLITS[data[key]] for key in SPLIT_COLUMNS if data.get(key) in SPLITS), split),
        patient=next(filter(None, map(data.get, PATIENT_COLUMNS)), None),
    )


def _vague_choices(readings: list[Reading]) -> set[str]:
    controls: dict[str, set[str]] = {}
    for reading in readings:
        for control, name in _choices(reading):
            controls.setdefault(name, set()).add(control)
    several = len(set().union(*controls.values())) > 1
    return {name for name, own in controls.items() if len(own) > 1 or (several and name_key(name) in FLAGS)}


def _image_name(data: dict[str, Any]) -> str:
    names = {key: value for key, value in data.items() if _is_image_name(value)}
    if len({PurePosixPath(url_path(name)).name for name in names.values()}) > 1 and "image" not in names:
        raise ValueError(f"its data has several images ({some(names)}). Call the labelled one `image`")
    if not names and not isinstance(data.get("image"), str):
        raise ValueError("its data names no image file")
    return data["image"] if isinstance(data.get("image"), str) else next(iter(names.values()))


def _add_file(collector: Collector, path: Path) -> None:
    source, split = collector.source, split_of_file(path, collector.source.root)
    readings = _readings(source, path)
    if not readings:
        source.error(path, "has no finished annotation. Submit the tasks in Label Studio, and export them again.")
    by_image: dict[Path, list[tuple[Reading, ImageLabels]]] = {}
    try:
        vague = _vague_choices(readings)
    except MALFORMED as error:
        raise UserError(f"{path}: its choices are not lists of names ({describe(error)}).") from None
    for reading in sorted(readings, key=lambda reading: reading.time):
        try:
            labels = _labels(reading, vague, split)
            image = source.index.find(_image_name(reading.data), path, labels.split, uploaded=True)
            own = by_image.setdefault(image, [])
            if own and _image_name(own[0][0].data) != _image_name(reading.data):
                raise ValueError(f"another upload is also taken for {image.name}. Use the images that were exported")
            own.append((reading, labels))
        except MALFORMED as error:
            source.error(path, f"{reading.place}{describe(error)}.")
    repeated = []
    for image in track(sorted(by_image), "Reading labels"):
        own = by_image[image]
        if not source.annotators.wanted:
            own = [pair for pair in own if pair[0].is_ground_truth] or own
        latest = {reading.reader: labels for reading, labels in own}
        if len(latest) < len(own):
            repeated.append(image)
        if chosen := source.annotators.choose(image, latest):
            collector.add(image, chosen, path, next(reading.place for reading, labels in own if labels is chosen))
    source.warn_of(repeated, "images have several annotations by one reader, of which the last was read")


def read(source: Source) -> Dataset:
    collector = Collector(source, shape)
    for path in source.labels:
        _add_file(collector, path)
    collector.report_unlisted("finished annotation")
    return collector.dataset("label-studio")
