"""CVAT for images 1.1: one XML file for the set, or one a split."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from dinodental.console import track
from dinodental.data.formats.no_class import IGNORE_FLAGS, is_flagged
from dinodental.data.formats.shapes import (
    MALFORMED,
    Collector,
    ImageLabels,
    NoArea,
    Shape,
    describe,
    number_in,
    placed_mask,
    points_of,
)
from dinodental.data.formats.source import Source, group_label_files, split_of_file
from dinodental.errors import UserError, some
from dinodental.files import JSON_MEGABYTES, read_start, read_xml
from dinodental.images.layout import SPLITS, split_named
from dinodental.structures.names import clean_name, name_key
from dinodental.structures.outlines import check_point_count, ellipse, join_outlines, turned_box
from dinodental.structures.records import Dataset, Polygons, Rle, Size

WITH_OUTLINE = ("polygon", "mask", "ellipse")
WITHOUT_AREA = {"points": "point", "polyline": "line", "skeleton": "skeleton"}


def holds(path: Path) -> bool:
    """By its first element, so that a damaged file is found too, and then reported."""
    if path.suffix.lower() != ".xml":
        return False
    elements = re.findall(r"<(?:\w+:)?(\w+)", read_start(path).lower())
    return elements[:1] == ["annotations"]


def find(top: Path, files: list[Path]) -> list[Source]:
    return group_label_files(read, filter(holds, files), top)


def _numbers(element: Element, *names: str) -> list[float]:
    return [number_in(element.get(name), name) for name in names]


def _rotation(element: Element) -> float:
    return number_in(element.get("rotation") or "0", "rotation")


def _mask(element: Element, frame: Size) -> Rle:
    """Its runs go along the rows of its own box, and the first is of background."""
    left, top, width, height = map(int, _numbers(element, "left", "top", "width", "height"))
    runs = [int(run) for run in element.attrib["rle"].split(",")]
    if not (0 < width <= 2 * frame[0] and 0 < height <= 2 * frame[1]):
        raise ValueError("its mask is empty, or larger than the image")
    if min(runs) < 0 or sum(runs) != width * height:
        raise ValueError("its run lengths do not add up to its width and height")
    patch = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
    return placed_mask(patch, left, top, frame)


def _outline(element: Element, frame: Size) -> Polygons | Rle:
    if element.tag == "mask":
        return _mask(element, frame)
    if element.tag == "ellipse":
        return [ellipse(_numbers(element, "cx", "cy"), _numbers(element, "rx", "ry"), _rotation(element))]
    check_point_count(element.attrib["points"].count(";"))
    pairs = [pair.split(",") for pair in element.attrib["points"].split(";") if pair.strip()]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("its points are not written as x,y;x,y")
    return [points_of(pairs)]


def _shape(parts: list[Element], frame: Size) -> Shape:
    kind = parts[0].tag
    if kind in WITHOUT_AREA:
        raise NoArea(WITHOUT_AREA[kind])
    shape = Shape(
        parts[0].attrib["label"],
        is_ignored=is_flagged((own.get("name"), own.text) for part in parts for own in part.iterfind("attribute")),
        layer=max(int(number_in(part.get("z_order") or "0", "z_order")) for part in parts),
    )
    if kind == "box":
        x0, y0, x1, y1 = _numbers(parts[0], "xtl", "ytl", "xbr", "ybr")
        return shape._replace(box=turned_box((x0, y0, x1, y1), _rotation(parts[0])))
    if kind not in WITH_OUTLINE:
        raise ValueError(f"its shape, {kind}, is not read. Draw it as a box, a polygon or a mask")
    return shape._replace(outline=join_outlines([_outline(part, frame) for part in parts], frame))


def _labels(image: Element, split: str | None) -> ImageLabels:
    objects: dict[object, list[Element]] = {}  # outlines of one label and one group are parts of one object
    tags = {}
    for number, element in enumerate(image):
        group = element.get("group_id", "0")
        if element.tag == "tag":
            tags[clean_name(element.attrib["label"])] = True
        elif element.tag in WITH_OUTLINE and group not in ("", "0"):
            objects.setdefault((element.get("label"), group), []).append(element)
        else:
            objects[number] = [element]
    width, height = (number_in(image.get(side) or "0", side) for side in ("width", "height"))
    return ImageLabels((width, height), list(objects.values()), tags, split=split)


def _load(path: Path) -> Element:
    root = read_xml(path, JSON_MEGABYTES)
    if root.find("track") is not None:
        raise UserError(f"{path}: has the tracks of a video. Export the task as `CVAT for images 1.1`.")
    if root.tag != "annotations" or root.find("image") is None:
        raise UserError(f"{path}: lists no <image> under <annotations>. Export the task as `CVAT for images 1.1`.")
    return root


def _declared(root: Element, is_tagged: bool) -> list[str]:
    kinds = ("any", "tag") if is_tagged else ("any", "rectangle", *WITH_OUTLINE)
    labels = [label for label in root.iterfind("meta/*/labels/label") if (label.findtext("type") or "any") in kinds]
    names = [clean_name(label.findtext("name", "")) for label in labels]
    return [name for name in names if name and name_key(name) not in SPLITS]


def read(source: Source) -> Dataset:
    collector = Collector(source, _shape)
    roots = {path: _load(path) for path in source.labels}
    for path, root in roots.items():
        for image in track(root.findall("image"), "Reading labels"):
            name, subset = image.get("name", ""), image.get("subset", "")
            split, place = split_named(subset) or split_of_file(path, source.root), f"image {name!r}: "
            try:
                # A project's export has the images of each subset in a folder of its name.
                within_subset = source.index.best(f"{subset}/{name}", path, split) if subset else []
                found = within_subset[0] if len(within_subset) == 1 else source.index.find(name, path, split)
                collector.add(found, _labels(image, split), path, place)
            except MALFORMED as error:
                source.error(path, f"{place}{describe(error)}.")
        names = dict.fromkeys(element.get("name", "") for element in root.iterfind("image/*/attribute"))
        if attributes := [name for name in names if name_key(name) not in IGNORE_FLAGS]:
            source.warn(path, f"the labels' attributes are not read ({some(attributes)}).")
    collector.report_unlisted("entry in CVAT's file")
    is_tagged = not collector.names
    return collector.dataset("cvat", [name for root in roots.values() for name in _declared(root, is_tagged)])
