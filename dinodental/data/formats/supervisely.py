"""Supervisely: ``img/a.jpg`` with ``ann/a.jpg.json``, in folders under a project's ``meta.json``."""

import base64
import zlib
from pathlib import Path
from typing import Any

from dinodental.data.formats.no_class import is_flagged
from dinodental.data.formats.per_image import PerImageFormat
from dinodental.data.formats.shapes import ImageLabels, NoArea, Shape, embedded_mask, points_of
from dinodental.data.formats.source import Source
from dinodental.errors import UserError
from dinodental.files import TEXT_MEGABYTES, read_json
from dinodental.structures.outlines import bounds, check_reach, encode_patch, rasterise
from dinodental.structures.records import Box, Dataset, Polygons, Rle, Size


def _load(path: Path) -> ImageLabels | None:
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("objects"), list) or "size" not in content:
        return None
    own = [tag for tag in content.get("tags") or [] if isinstance(tag, dict)]
    tags = {tag.get("value") or tag["name"]: True for tag in own if isinstance(tag.get("value") or "", str)}
    readers = [str(entry.get("labelerLogin") or "") if isinstance(entry, dict) else "" for entry in content["objects"]]
    size = float(content["size"]["width"]), float(content["size"]["height"])
    return ImageLabels(size, content["objects"], tags, readers)


def _shape(entry: dict[str, Any], frame: Size) -> Shape:
    """A tag that has no value is on by being there."""
    tags = [(tag.get("name"), tag.get("value")) for tag in entry.get("tags") or [] if isinstance(tag, dict)]
    is_ignored = is_flagged((name, value is None or value) for name, value in tags)
    return Shape(entry["classTitle"], *_geometry(entry, frame), is_ignored)


def _geometry(entry: dict[str, Any], frame: Size) -> tuple[Box | None, Polygons | Rle | None]:
    kind = entry.get("geometryType", "bitmap" if entry.get("bitmap") else "polygon")
    if kind in ("bitmap", "alpha_mask"):
        try:
            png = zlib.decompressobj().decompress(base64.b64decode(entry["bitmap"]["data"]), TEXT_MEGABYTES << 20)
        except zlib.error:
            raise ValueError("its mask is damaged") from None
        return None, embedded_mask(png, entry["bitmap"]["origin"], frame)
    if kind in ("point", "line", "graph"):
        raise NoArea(kind)
    if kind not in ("polygon", "rectangle"):
        raise ValueError(f"its geometryType, {kind}, is not known")
    exterior = points_of(entry["points"]["exterior"])
    if kind == "rectangle":
        x0, y0, x1, y1 = bounds([exterior])
        return (x0, y0, x1 + 1, y1 + 1), None  # its corners are the first pixel and the last
    holes = [points_of(ring) for ring in entry["points"].get("interior") or [] if len(ring) > 2]
    if not holes or len(exterior) < 3:
        return None, [exterior]
    check_reach([exterior, *holes], frame)
    return None, encode_patch(rasterise([exterior], frame, frame) & ~rasterise(holes, frame, frame), 0, 0, frame)


FORMAT = PerImageFormat("supervisely", ".json", _load, _shape, key=b'"objects"')


def find(top: Path, files: list[Path]) -> list[Source]:
    """The folders of one project are one set."""
    projects = {path.parent for path in files if path.name.lower() == "meta.json"}
    roots = [source.root for source in FORMAT.find(top, files, read)]
    return [Source(read, r) for r in sorted({next((p for p in (r, *r.parents) if p in projects), r) for r in roots})]


def class_titles(root: Path) -> list[str]:
    if not (path := root / "meta.json").is_file():
        return []
    try:
        return [entry["title"].strip() for entry in read_json(path)["classes"]]
    except (KeyError, TypeError, AttributeError):
        raise UserError(f"{path}: should list `classes`, each with a `title`.") from None


def read(source: Source) -> Dataset:
    return FORMAT.read(source, class_titles(source.root))
