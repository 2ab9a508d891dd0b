"""Where the COCO files of Detectron2's users, of CVAT and of Label Studio mean something else than COCO's own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dinodental.data.formats.annotators import READER_KEYS
from dinodental.data.formats.no_class import is_flagged
from dinodental.data.tables.columns import column_key
from dinodental.structures.outlines import EDGE_TOLERANCE, SAME_BOX, bounds, box_overlaps, parse_box, turned_box
from dinodental.structures.records import Box, Polygons, Rle, Size

BOX_MODES = ("XYXY_ABS", "XYWH_ABS", "XYXY_REL", "XYWH_REL", "XYWHA_ABS")  # Detectron2's, by their numbers
CONTRADICTS = 0.6  # the IoU below which a box is not its outline's

type Entry = dict[str, Any]  # one of `annotations`


def _as_corners(bbox: Any) -> Box:
    parse_box(bbox)
    x0, y0, x1, y1 = map(float, bbox)
    return x0, y0, x1, y1


def _box_by_mode(bbox: Any, written: Any, size: Size) -> Box:
    name = str(written).upper().removeprefix("BOXMODE.")
    mode = dict(zip("01234", BOX_MODES, strict=True)).get(name.removesuffix(".0"), name)
    if mode not in BOX_MODES:
        raise ValueError(f"its bbox_mode, {written}, is not one of Detectron2's")
    if mode == "XYWHA_ABS":
        x, y, width, height, degrees = map(float, bbox)
        return turned_box((x - width / 2, y - height / 2, x + width / 2, y + height / 2), degrees)
    x0, y0, x1, y1 = _as_corners(bbox) if mode.startswith("XYXY") else parse_box(bbox)
    across, down = size if mode.endswith("REL") else (1, 1)
    return x0 * across, y0 * down, x1 * across, y1 * down


def box_of(entry: Entry, outline: Polygons | Rle | None, size: Size, warn: Callable[[str], None]) -> Box | None:
    """None where the outline is to give the box."""
    if outline and not entry.get("bbox"):
        return None
    mode = entry.get("bbox_mode")
    box = parse_box(entry["bbox"]) if mode is None else _box_by_mode(entry["bbox"], mode, size)
    if isinstance(attributes := entry.get("attributes"), dict):
        box = turned_box(box, float(attributes.get("rotation") or 0))
    if not outline or (isinstance(outline, list) and min(map(len, outline)) < 3):
        return box
    around = bounds(outline)
    if around[0] == around[2] or np.abs(np.subtract(box, around)).max() <= SAME_BOX:
        return box
    if mode is None and np.abs(np.subtract(_as_corners(entry["bbox"]), around)).max() <= SAME_BOX:
        warn("its bbox contradicts its outline, unless it gives two corners, as which it was read")
        return _as_corners(entry["bbox"])
    if box_overlaps(np.clip([box], 0, size * 2), np.clip([around], 0, size * 2))[0, 0] < CONTRADICTS:
        warn("its bbox contradicts its outline, and both were kept. A bbox is x, y, width, height")
    return box


def look_like_corners(entries: list[Entry]) -> bool:
    """Whether every box's third and fourth numbers lie beyond its first and second, as few sets' sizes would."""
    boxes = [entry["bbox"] for entry in entries if entry.get("bbox") and entry.get("bbox_mode") is None]
    return bool(boxes) and all(float(box[2]) > float(box[0]) and float(box[3]) > float(box[1]) for box in boxes)


def is_ignored(entry: Entry) -> bool:
    """By ``ignore`` or ``difficult``, which converters from VOC write, or by such an attribute of CVAT's."""
    attributes = entry["attributes"] if isinstance(entry.get("attributes"), dict) else {}
    return is_flagged([*((key, entry[key]) for key in ("ignore", "difficult") if entry.get(key)), *attributes.items()])


def reader_of(entry: Entry) -> str:
    keys = {column_key(key): value for key, value in entry.items() if value is not None}
    return next((str(keys[key]) for key in READER_KEYS if key in keys), "")


def brush_masks_are_crowds(entries: list[Any]) -> bool:
    """CVAT sets ``iscrowd`` on whatever it writes as run lengths, and gives every shape the attribute ``occluded``."""
    entries = [entry for entry in entries if isinstance(entry, dict)]
    if any(isinstance(entry.get("attributes"), dict) and "occluded" in entry["attributes"] for entry in entries):
        return True
    return all(entry.get("iscrowd") and isinstance(entry.get("segmentation"), dict) for entry in entries)


def is_label_studios(content: dict[str, Any]) -> bool:
    info = content.get("info")
    if isinstance(info, dict) and info.get("contributor") == "Label Studio":
        return True
    names = (str(entry.get("file_name")) for entry in content["images"] if isinstance(entry, dict))
    return any("/data/upload/" in name or "/data/local-files/" in name for name in names)


def are_boxes_stretched(entries: list[tuple[Entry, Size]]) -> bool:
    """Whether some box of these turned images runs past the upright picture, which no box in its pixels could."""
    try:
        corners = [(parse_box(entry["bbox"])[2:], size) for entry, size in entries if not entry.get("segmentation")]
    except (KeyError, TypeError, ValueError):  # which is reported with its row
        return False
    return any(np.subtract(corner, size).max() > EDGE_TOLERANCE for corner, size in corners)


def stretched_upright(entry: Entry, size: Size, boxes_too: bool) -> Entry:
    """Of an image with a quarter turn in its EXIF, Label Studio declares the stored size. It multiplies polygons, which
    are shares of the upright picture, by that size, and rectangles by the upright one."""
    scale = np.divide(size, size[::-1])
    if polygons := entry.get("segmentation"):
        points = [(np.reshape(np.array(polygon, float), (-1, 2)) * scale).ravel().tolist() for polygon in polygons]
        return {**entry, "segmentation": points, "bbox": None}
    return {**entry, "bbox": (np.array(entry["bbox"], float) * np.tile(scale, 2)).tolist()} if boxes_too else entry
