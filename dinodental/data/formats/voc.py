"""Pascal VOC: an XML file an image, and perhaps lists of splits in ``ImageSets/Main``."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from dinodental.data.formats.no_class import is_flagged
from dinodental.data.formats.per_image import PerImageFormat
from dinodental.data.formats.shapes import ImageLabels, Shape, number_in
from dinodental.data.formats.source import Source
from dinodental.files import read_text, read_xml
from dinodental.images.layout import SPLITS, folded_parts
from dinodental.structures.names import name_key
from dinodental.structures.outlines import turned_box
from dinodental.structures.records import Box, Dataset, Size


def _number(element: Element, path: str, default: str | None = None) -> float:
    return number_in((element.findtext(path) or "").strip() or default, path)


def _load(path: Path) -> ImageLabels | None:
    root = read_xml(path)
    if root.tag != "annotation":
        return None
    return ImageLabels((_number(root, "size/width", "0"), _number(root, "size/height", "0")), root.findall("object"))


def _box(entry: Element) -> Box:
    """roLabelImg gives a turned box as a ``robndbox``, in radians. CVAT adds an attribute, in degrees."""
    if entry.find("robndbox") is not None:
        x, y, width, height, angle = (_number(entry, f"robndbox/{part}") for part in ("cx", "cy", "w", "h", "angle"))
        return turned_box((x - width / 2, y - height / 2, x + width / 2, y + height / 2), math.degrees(angle))
    x0, y0, x1, y1 = (_number(entry, f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax"))
    return turned_box((x0, y0, x1, y1), _number(entry, "attributes/attribute[name='rotation']/value", "0"))


def _shape(entry: Element, frame: Size) -> Shape:
    """Coordinates are taken as they are written. Roboflow adds a ``polygon`` of x1, y1, x2 and so on."""
    corners = range(1, len(entry.findall("polygon/*")) // 2 + 1) if entry.find("polygon/x1") is not None else ()
    points = [[_number(entry, f"polygon/{axis}{number}") for axis in "xy"] for number in corners]
    box = None if points and entry.find("bndbox") is None and entry.find("robndbox") is None else _box(entry)
    attributes = [(own.findtext("name"), own.findtext("value")) for own in entry.iterfind("attributes/attribute")]
    is_ignored = is_flagged([*((child.tag, child.text) for child in entry), *attributes])
    return Shape(entry.findtext("name", ""), box, [np.array(points)] if points else None, is_ignored)


FORMAT = PerImageFormat("voc", ".xml", _load, _shape, forgives_one_side=True)


def find(top: Path, files: list[Path]) -> list[Source]:
    return FORMAT.find(top, files, read)


def _listed_splits(source: Source) -> dict[str, str]:
    """The split of each stem or name. A list that repeats another whole, as ``test.txt`` often does, is passed over."""
    root = source.root.parent if source.label_folder else source.root
    files = {path.stem.lower(): path for path in root.glob("imagesets/main/*.txt", case_sensitive=False)}
    present = {name_key(name) for image in source.images for name in (image.stem, image.name)}
    splits: dict[str, str] = {}
    for word, split in {**SPLITS, "trainval": "train"}.items():
        if path := files.get(word):
            names = {folded_parts(line)[-1] for line in read_text(path).splitlines() if line.strip(" \t./")}
            if absent := sorted(names - present):
                source.warn_of([path.with_name(name) for name in absent], f"names in {path.name} have no image")
            if (again := sorted(names & splits.keys())) and word != "trainval":
                source.warn_of([path.with_name(n) for n in again], f"names in {path.name} stay in an earlier split")
            splits = dict.fromkeys(names, split) | splits
    return splits


def read(source: Source) -> Dataset:
    splits = _listed_splits(source)
    return FORMAT.read(source, listed=lambda image: splits.get(name_key(image.stem), splits.get(name_key(image.name))))
