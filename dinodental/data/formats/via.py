"""The VGG Image Annotator's JSON, in its versions 1 and 2: an export, or a saved project."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from dinodental.console import track
from dinodental.data.formats.no_class import IGNORE_FLAGS, is_flagged
from dinodental.data.formats.shapes import (
    MALFORMED,
    UNNAMED,
    Collector,
    ImageLabels,
    NoArea,
    Shape,
    describe,
    points_of,
)
from dinodental.data.formats.source import Source, group_label_files, split_of_file
from dinodental.data.tables.columns import LABEL_COLUMNS, PATIENT_COLUMNS, column_key
from dinodental.errors import UserError, some
from dinodental.files import read_json, read_start
from dinodental.structures.outlines import ellipse
from dinodental.structures.records import Dataset, Size

WITHOUT_AREA = {"point": "point", "polyline": "line"}

type Entry = dict[str, Any]  # an image's, or a region's


def holds(path: Path) -> bool:
    """By its start, so that a damaged file is found too, and then reported."""
    start = read_start(path) if path.suffix.lower() == ".json" else ""
    is_export = '"filename"' in start and ('"shape_attributes"' in start or '"file_attributes"' in start)
    return is_export or '"_via_settings"' in start or '"_via_img_metadata"' in start


def find(top: Path, files: list[Path]) -> list[Source]:
    return group_label_files(read, filter(holds, files), top)


def _listed(entries: Any) -> list[Entry]:
    """Images and, in version 1, regions are kept in a mapping."""
    return list(entries.values() if isinstance(entries, dict) else entries or [])


def _names(value: Any) -> list[str]:
    """An attribute is text, or for checkboxes a mapping from each option to whether it is ticked."""
    if isinstance(value, dict):
        return [name for name, is_ticked in value.items() if is_ticked]
    return [str(value)] if value not in (None, "") else []


def _class_attribute(source: Source, path: Path, attributes: Iterable[Entry]) -> str | None:
    """Users name the attributes themselves. It is the only one that has values, or the one called label or the like."""
    used = dict.fromkeys(key for own in attributes for key, value in own.items() if _names(value))
    keys = [key for key in used if column_key(key) not in (*IGNORE_FLAGS, *PATIENT_COLUMNS)]
    named = [key for key in keys if column_key(key) in LABEL_COLUMNS] or keys
    if len(named) > 1:
        raise UserError(f"{path}: could have its classes in the attributes {some(named)}. Rename one to label in VIA.")
    if others := [key for key in keys if key not in named]:
        source.warn(path, f"the labels' attributes are not read ({some(others)}).")
    return named[0] if named else None


def _shape(entry: tuple[Any, Entry], frame: Size) -> Shape:
    name, region = entry
    place, kind = region["shape_attributes"], region["shape_attributes"]["name"]
    shape = Shape(name, is_ignored=is_flagged((region.get("region_attributes") or {}).items()))
    if kind == "rect":
        x, y, width, height = (float(place[key]) for key in ("x", "y", "width", "height"))
        return shape._replace(box=(x, y, x + width, y + height))
    if kind in ("circle", "ellipse"):
        radii = [float(place[key]) for key in (("r", "r") if kind == "circle" else ("rx", "ry"))]
        degrees = math.degrees(float(place.get("theta") or 0))
        return shape._replace(outline=[ellipse([float(place["cx"]), float(place["cy"])], radii, degrees)])
    if kind == "polygon":
        if len(place["all_points_x"]) != len(place["all_points_y"]):
            raise ValueError("it has another number of x than of y")
        return shape._replace(outline=[points_of(np.transpose([place["all_points_x"], place["all_points_y"]]))])
    if kind in WITHOUT_AREA:
        raise NoArea(WITHOUT_AREA[kind])
    raise ValueError(f"its shape, {kind}, is not known")


def _labels(entry: Entry, key: str | None, is_tagged: bool, split: str | None) -> ImageLabels:
    """``key`` is the attribute that has the classes: the file's if the set ``is_tagged``, and else the regions'."""
    own = entry.get("file_attributes") or {}
    objects = [
        (name, region)
        for region in _listed(entry["regions"])
        for name in (_names((region.get("region_attributes") or {}).get(key)) or [""] if key else [UNNAMED])
    ]
    tags = dict.fromkeys(_names(own.get(key)), True) if is_tagged else {}
    patient = next((str(value).strip() for name, value in own.items() if column_key(name) in PATIENT_COLUMNS), "")
    return ImageLabels((0, 0), objects, tags, split=split, patient=patient or None)


def _add_file(collector: Collector, path: Path) -> None:
    source, content = collector.source, read_json(path)
    try:
        entries = _listed(content.get("_via_img_metadata", content) if isinstance(content, dict) else content)
        regions = [own.get("region_attributes") or {} for entry in entries for own in _listed(entry["regions"])]
        key = _class_attribute(source, path, regions or [entry.get("file_attributes") or {} for entry in entries])
    except MALFORMED as error:
        raise UserError(f"{path}: is not VIA's list of images with their regions ({describe(error)}).") from None
    if regions and not key:
        source.warn(path, f"its regions have no attributes, so each is an `{UNNAMED}`. --classes can rename that.")
    split = split_of_file(path, source.root)
    for number, entry in enumerate(track(entries, "Reading labels"), 1):
        try:
            image = source.index.find(entry["filename"], path, split)
            collector.add(image, _labels(entry, key, not regions, split), path, f"image {number}: ")
        except MALFORMED as error:
            source.error(path, f"image {number}: {describe(error)}.")


def read(source: Source) -> Dataset:
    collector = Collector(source, _shape)
    for path in source.labels:
        _add_file(collector, path)
    collector.report_unlisted("entry in VIA's file")
    bare = [record.path for _, record in collector.records if not record.labels]
    source.warn_of(bare, "images count as healthy, but VIA also lists those that nobody labelled")
    return collector.dataset("via")
