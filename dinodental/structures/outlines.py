"""Objects' outlines, as polygons or run lengths, and their checks."""

import math
from array import array
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike
from pycocotools import mask as coco_mask

from dinodental.structures.records import Annotation, Box, Polygons, Rle, Size

EDGE_TOLERANCE = 1.0  # pixels past the edge that count as rounding
SAME_BOX = 1.5  # pixels by which a box and its outline may differ through rounding
MAX_POINTS, MAX_LENGTH = 100_000, 2_000_000  # of one object's polygons; the length is in pixels
CLIPPED = "the object runs past the image's edge, and was clipped"


def with_text_counts(rle: Rle) -> Rle:
    return {"size": [int(side) for side in rle["size"]], "counts": rle["counts"].decode()}


def encode_patch(patch: np.ndarray, x: int, y: int, size: Size) -> Rle:
    """The run lengths of an image of ``size`` that is empty but for a boolean ``patch`` with its corner at x, y."""
    width, height = size
    padded = np.zeros((patch.shape[1], patch.shape[0] + 2), bool)
    padded[:, 1:-1] = patch.T
    columns, rows = np.nonzero(padded[:, 1:] != padded[:, :-1])
    # A run that ends at the foot of a column and goes on at the head of the next gives the same position twice.
    positions, times = np.unique((columns + x) * height + rows + y, return_counts=True)
    changes = positions[(times == 1) & (positions < width * height)]
    counts = np.diff(changes, prepend=0, append=width * height).tolist()
    return with_text_counts(coco_mask.frPyObjects({"size": [height, width], "counts": counts}, height, width))


def empty_mask(size: Size) -> Rle:
    return encode_patch(np.zeros((0, 0), bool), 0, 0, size)


def shape_of(annotation: Annotation) -> Polygons | Rle:
    """The object's outline, or its box as a rectangle where it has none."""
    x0, y0, x1, y1 = annotation.box
    return annotation.outline or [np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]])]


def to_rle(outline: Polygons | Rle, size: Size) -> Rle:
    if isinstance(outline, dict):
        return outline
    parts = coco_mask.frPyObjects([points.ravel().tolist() for points in outline], size[1], size[0])
    return with_text_counts(coco_mask.merge(parts))


def rasterise(outline: Polygons | Rle, size: Size, new_size: Size) -> np.ndarray:
    """A boolean (H, W) mask, for an image of ``size`` that is resized to ``new_size``."""
    if not isinstance(outline, dict):
        outline = to_rle([points * np.divide(new_size, size) for points in outline], new_size)
    mask = coco_mask.decode(outline).view(bool)
    return mask if mask.shape == new_size[::-1] else resize_labels(mask, new_size)


def area_of(annotation: Annotation, size: Size) -> int:
    return int(coco_mask.area(to_rle(shape_of(annotation), size)))


def union(annotations: Sequence[Annotation], size: Size) -> Rle:
    """The pixels of one or more shapes."""
    return with_text_counts(coco_mask.merge([to_rle(shape_of(annotation), size) for annotation in annotations]))


def shares_within(masks: Sequence[Rle], region: Rle) -> np.ndarray:
    """(N,): the share of each mask's pixels that lie in the region."""
    return np.reshape(coco_mask.iou(list(masks), [region], [1]), len(masks))


def bounds(outline: Polygons | Rle) -> Box:
    if isinstance(outline, dict):
        x, y, width, height = coco_mask.toBbox(outline).tolist()
        return x, y, x + width, y + height
    points = np.concatenate(outline)
    return (*points.min(0).tolist(), *points.max(0).tolist())


def turned_box(box: Box, degrees: float) -> Box:
    """The upright box around one that was turned about its middle."""
    if not degrees:
        return box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    corners = np.reshape(box, (2, 2))
    half = np.array([[cos, sin], [sin, cos]]) @ (corners[1] - corners[0]) / 2
    return bounds([corners.mean(0) + np.array([-half, half])])


def turned_points(points: np.ndarray, degrees: float) -> np.ndarray:
    """(N, 2) points turned about the origin, clockwise as an image is shown."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return points @ np.array([[cos, sin], [-sin, cos]])


def ellipse(centre: ArrayLike, radii: ArrayLike, degrees: float = 0) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    return np.add(centre, turned_points(np.multiply(radii, np.stack([np.cos(angles), np.sin(angles)], 1)), degrees))


def join_outlines(outlines: Sequence[Polygons | Rle], size: Size) -> Polygons | Rle:
    """The parts of one object. Raises ValueError where one is malformed."""
    if all(isinstance(outline, list) for outline in outlines):
        return [points for outline in outlines if isinstance(outline, list) for points in outline]
    for outline in outlines:
        check_reach(outline, size)
    masks = [to_rle(outline, size) for outline in outlines if isinstance(outline, dict) or len(outline[0]) > 2]
    return with_text_counts(coco_mask.merge(masks))


def parse_box(bbox: Any) -> Box:
    if not isinstance(bbox, list | array) or len(bbox) != 4:
        raise ValueError("its bbox is not the four numbers x, y, width, height")
    x, y, width, height = map(float, bbox)
    return x, y, x + width, y + height


def xywh(box: Sequence[float]) -> list[float]:
    x0, y0, x1, y1 = map(float, box)
    return [x0, y0, x1 - x0, y1 - y0]


def box_overlaps(a: np.ndarray, b: np.ndarray, within: bool = False) -> np.ndarray:
    """The IoU of each pair; or, ``within``, the share of a's box that lies in b's."""
    return np.reshape(coco_mask.iou([*map(xywh, a)], [*map(xywh, b)], [int(within)] * len(b)), (len(a), len(b)))


def _run_lengths(text: str) -> list[int]:
    """Decodes COCO's counts. pycocotools trusts them, and hangs or overruns its buffer on damaged ones."""
    counts: list[int] = []
    value = shift = 0
    for code in text.encode():
        if not 48 <= code < 112:
            raise ValueError("its run lengths are damaged")
        group = code - 48
        value += (group & 31) << shift
        shift += 5
        if not group & 32:
            value -= (1 << shift) if group & 16 else 0
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    if shift:
        raise ValueError("its run lengths are cut short")
    return counts


def parse_segmentation(segmentation: Any, size: Size) -> Polygons | Rle | None:
    """COCO's ``segmentation`` field in any of its three forms. Raises ValueError where it is malformed."""
    if segmentation is None:
        return None
    width, height = size
    if isinstance(segmentation, dict):
        if list(segmentation["size"]) != [height, width]:
            raise ValueError(f"its mask has the size {segmentation['size']}, and the image [{height}, {width}]")
        counts = segmentation["counts"]
        counts = counts.decode() if isinstance(counts, bytes) else counts
        counts = _run_lengths(counts) if isinstance(counts, str) else [int(count) for count in counts]
        if sum(counts) != width * height or min(counts) < 0:
            raise ValueError("its run lengths do not add up to the image")
        if isinstance(segmentation["counts"], str) and str(segmentation["size"]) == str([height, width]):
            return segmentation  # it is already in our form, and a copy would double the memory of many findings
        return with_text_counts(coco_mask.frPyObjects({"size": [height, width], "counts": counts}, height, width))
    if len(segmentation) and np.isscalar(segmentation[0]):
        segmentation = [segmentation]
    polygons = [np.array(points, float).ravel() for points in segmentation]
    if any(len(points) % 2 for points in polygons):
        raise ValueError("a polygon has an odd number of coordinates")
    return [points.reshape(-1, 2) for points in polygons]


def check_point_count(count: int) -> None:
    if count > MAX_POINTS:
        raise ValueError(f"its outline has more points than the limit of {MAX_POINTS:,}")


def check_reach(outline: Polygons | Rle | None, size: Size) -> None:
    """Raises ValueError for polygons so long, or so far from the image, that drawing them would take all the memory."""
    if not isinstance(outline, list):
        return
    check_point_count(sum(map(len, outline)))
    if not all((np.abs(points) <= 10 * max(size)).all() for points in outline):
        raise ValueError("a polygon has a point that is not a number, or is far outside the image")
    if sum(np.abs(np.diff(points, axis=0)).sum() for points in outline) > MAX_LENGTH:
        raise ValueError(f"its outline is longer than the limit of {MAX_LENGTH:,} pixels")


def checked_annotation(
    label: int,
    box: Box | None,
    outline: Polygons | Rle | None,
    size: Size,
    warn: Callable[[str], None],
) -> Annotation | None:
    """The object with its geometry mended, or None if nothing is left of it. Each change is told to ``warn``."""
    check_reach(outline, size)
    if isinstance(outline, list):
        whole = [points for points in outline if len(points) >= 3 and np.ptp(points, axis=0).all()]
        if len(whole) < len(outline) and (whole or box):
            warn("a polygon has no area, and was left out")
        outline = whole or None
    elif outline and not coco_mask.area(outline):
        warn("the mask is empty, and was left out")
        outline = None
    box = box or (bounds(outline) if outline else (0, 0, 0, 0))
    if not all(map(math.isfinite, box)):
        raise ValueError("its box is not made of finite numbers")
    x0, y0, x1, y1 = np.clip(box, 0, size * 2).tolist()
    if x1 <= x0 or y1 <= y0:
        warn("the object has no area within the image, and was left out")
        return None
    if np.abs(np.subtract(box, (x0, y0, x1, y1))).max() > EDGE_TOLERANCE:
        warn(CLIPPED)
    return Annotation(label, (x0, y0, x1, y1), outline)


def decode_patch(rle: Rle) -> tuple[np.ndarray, int, int]:
    """The uint8 pixels within a mask's bounds, and the x and y of their corner. Only their columns are decoded."""
    (x0, y0, x1, y1), height = map(int, bounds(rle)), rle["size"][0]
    ends = np.cumsum(_run_lengths(rle["counts"])).clip(x0 * height, x1 * height)
    columns = np.repeat((np.arange(len(ends)) % 2).astype(np.uint8), np.diff(ends, prepend=x0 * height))
    return columns.reshape(x1 - x0, height)[:, y0:y1].T, x0, y0


def trace(rle: Rle, tolerance: float = 0.5, holes: bool = False) -> Polygons:
    """The outlines of a mask's regions along its pixels' edges, simplified by up to ``tolerance`` pixels."""
    pixels, x0, y0 = decode_patch(rle)
    patch = np.zeros(np.add(pixels.shape, 1), np.uint8)
    patch[:-1, :-1] = pixels
    corners = cv2.dilate(patch, np.ones((2, 2), np.uint8))  # each corner of a pixel that is set
    contours, _ = cv2.findContours(corners, cv2.RETR_LIST if holes else cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    simplified = (cv2.approxPolyDP(contour, tolerance, closed=True)[:, 0] for contour in contours)
    return [points + np.array([x0, y0], float) for points in simplified if len(points) > 2]


def outline_points(annotation: Annotation) -> np.ndarray:
    """(N, 2) points round an object. A box counts as the ellipse within it, whose bounds do not grow as it turns."""
    parts = trace(annotation.outline) if isinstance(annotation.outline, dict) else annotation.outline
    start, end = np.reshape(annotation.box, (2, 2))
    return np.concatenate(parts) if parts else ellipse((start + end) / 2, (end - start) / 2)


def one_ring(parts: Polygons) -> np.ndarray:
    """For formats with one polygon an object: its parts, joined by lines that go out and come back."""
    first, *others = parts
    return np.concatenate([first, *(ring for part in others for ring in (first[:1], part, part[:1], first[:1]))])


def resize_labels(labels: np.ndarray, size: Size) -> np.ndarray:
    """Resizes an (H, W) map of classes without inventing a value."""
    height, width = labels.shape
    rows = ((np.arange(size[1]) + 0.5) * (height / size[1])).astype(int)
    columns = ((np.arange(size[0]) + 0.5) * (width / size[0])).astype(int)
    return labels[rows][:, columns]
