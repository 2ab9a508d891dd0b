"""LabelMe: a JSON file an image, with ``shapes``, or with ``flags`` for the whole image."""

import base64
from pathlib import Path
from typing import Any

import numpy as np

from dinodental.data.formats.no_class import is_flagged
from dinodental.data.formats.per_image import PerImageFormat
from dinodental.data.formats.shapes import ImageLabels, NoArea, Shape, embedded_mask, points_of
from dinodental.data.formats.source import Source
from dinodental.files import read_json
from dinodental.structures.outlines import bounds, ellipse, join_outlines
from dinodental.structures.records import Dataset, Polygons, Rle, Size

WITHOUT_AREA = ("point", "points", "line", "linestrip")


def _load(path: Path) -> ImageLabels | None:
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
        return None
    objects: dict[tuple, list[dict[str, Any]]] = {}  # shapes of one label and one group are parts of one object
    for number, shape in enumerate(content["shapes"]):
        is_part = shape.get("group_id") is not None and _kind(shape) not in (*WITHOUT_AREA, "rectangle")
        key = (shape.get("label"), shape["group_id"]) if is_part else (number,)
        objects.setdefault(key, []).append(shape | {"layer": number})
    tags = {name: bool(on) for name, on in (content.get("flags") or {}).items() if name != "_background_"}
    size = float(content.get("imageWidth") or 0), float(content.get("imageHeight") or 0)
    return ImageLabels(size, list(objects.values()), tags)


def _kind(shape: dict[str, Any]) -> str:
    return (shape.get("shape_type") or "polygon").lower()


def _outline(shape: dict[str, Any], frame: Size) -> Polygons | Rle:
    kind, points = _kind(shape), points_of(shape["points"])
    if kind in WITHOUT_AREA:
        raise NoArea(kind)
    if kind == "mask":
        return embedded_mask(base64.b64decode(shape["mask"]), points.min(0).tolist(), frame)
    if kind == "circle":
        return [ellipse(points[0], np.linalg.norm(points[1] - points[0]))]
    if kind not in ("polygon", "rectangle", "rotation", "oriented_rectangle"):
        raise ValueError(f"its shape_type, {kind}, is not known")
    return [points]


def _shape(parts: list[dict[str, Any]], frame: Size) -> Shape:
    """X-AnyLabeling has ``difficult`` beside a shape's ``flags``."""
    first, outlines = parts[0], [_outline(part, frame) for part in parts]
    is_ignored = is_flagged([("difficult", first.get("difficult")), *(first.get("flags") or {}).items()])
    shape = Shape(first["label"], is_ignored=is_ignored, layer=parts[-1]["layer"])
    if _kind(first) == "rectangle":
        return shape._replace(box=bounds(outlines[0]))
    return shape._replace(outline=join_outlines(outlines, frame))


FORMAT = PerImageFormat("labelme", ".json", _load, _shape, in_drawing_order=True, key=b'"shapes"')


def find(top: Path, files: list[Path]) -> list[Source]:
    return FORMAT.find(top, files, read)


def read(source: Source) -> Dataset:
    return FORMAT.read(source)
