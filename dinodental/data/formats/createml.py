"""Create ML's JSON: a list of images, each with boxes that are given by their centre and size, in pixels."""

from pathlib import Path
from typing import Any

from dinodental.data.formats.shapes import MALFORMED, Collector, ImageLabels, Shape, describe
from dinodental.data.formats.source import Source, group_label_files, split_of_file
from dinodental.files import read_json, read_start
from dinodental.images.layout import set_root
from dinodental.structures.records import Dataset, Size

NAME_KEYS = ("image", "imagefilename", "imageFilename")


def _objects(entry: dict[str, Any]) -> list[Any]:
    return entry["annotation"] if "annotation" in entry else entry["annotations"]


def holds(path: Path) -> bool:
    """By its start, so that a damaged file is found too, and then reported."""
    start = "".join(read_start(path).split()) if path.suffix.lower() == ".json" else ""
    is_listed = start.lstrip("\ufeff").startswith("[{") and any(f'"{key}":"' in start for key in NAME_KEYS)
    is_other = '"result":' in start or '"data":' in start or '"annotation_id":' in start  # Label Studio's
    return is_listed and not is_other and any(key in start for key in ('"coordinates":{', '"annotations":[]'))


def find(top: Path, files: list[Path]) -> list[Source]:
    """labelImg writes a file for each image, and those of one set are read together."""
    paths = list(filter(holds, files))
    stems = {path.stem for path in files if path.suffix.lower() != ".json"}
    by_root: dict[Path, list[Path]] = {}
    for path in (path for path in paths if path.stem in stems):
        by_root.setdefault(set_root(path.parent, top), []).append(path)
    whole = group_label_files(read, [path for path in paths if path.stem not in stems], top)
    return [*(Source(read, root, own) for root, own in by_root.items()), *whole]


def _shape(entry: dict[str, Any], frame: Size) -> Shape:
    x, y, width, height = (float(entry["coordinates"][key]) for key in ("x", "y", "width", "height"))
    return Shape(entry["label"], (x - width / 2, y - height / 2, x + width / 2, y + height / 2))


def read(source: Source) -> Dataset:
    collector = Collector(source, _shape)
    for path in source.labels:
        split = split_of_file(path, source.root)
        for number, entry in enumerate(read_json(path), 1):
            try:
                name = entry[next((key for key in NAME_KEYS if key in entry), "image")]
                image = source.index.find(name, path, split)
                collector.add(image, ImageLabels((0, 0), _objects(entry), split=split), path, f"image {number}: ")
            except MALFORMED as error:
                source.error(path, f"image {number}: {describe(error)}.")
    collector.report_unlisted("entry in Create ML's file")
    return collector.dataset("createml")
