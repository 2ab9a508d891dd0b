"""The shapes of Label Studio's results. Coordinates are percentages of the image as a browser shows it."""

import base64
from typing import Any

import numpy as np

from dinodental.data.formats.shapes import NoArea, Shape, embedded_pixels, points_of
from dinodental.images.reading import size_of
from dinodental.structures.names import clean_name
from dinodental.structures.outlines import bounds, ellipse, encode_patch, turned_points
from dinodental.structures.records import Rle, Size

GEOMETRY = ("x", "y", "width", "height", "rotation", "radiusX", "radiusY", "points", "vertices", "rle", "imageDataURL")

type Value = dict[str, Any]  # a result's `value`, with the result's `original_width` and `original_height`


def is_region(value: Value) -> bool:
    return any(key in value for key in GEOMETRY)


def named_regions(values: list[Value]) -> list[tuple[str | None, Value]]:
    """Each region once for each of its labels. Every control that speaks of a region repeats its geometry."""
    regions: dict[str, list[Value]] = {}
    for value in filter(is_region, values):
        regions.setdefault(repr([value.get(key) for key in GEOMETRY]), []).append(value)
    named: list[tuple[str | None, Value]] = []
    for own in regions.values():
        labels = [name for value in own for key in value if key.endswith("labels") for name in names_in(value[key])]
        choices = [name for value in own for name in names_in(value.get("choices"))]
        named += [(name, own[0]) for name in labels or choices] or [(None, own[0])]
    return named


def names_in(names: Any) -> list[str]:
    return [clean_name(str(name)) for name in ([names] if isinstance(names, str) else names or [])]


class _Bits:
    def __init__(self, content: bytes) -> None:
        self.content, self.position = content, 0

    def take(self, count: int) -> int:
        end = self.position + count
        if end > 8 * len(self.content):
            raise ValueError("its brush mask is cut short")
        covering = int.from_bytes(self.content[self.position // 8 : (end + 7) // 8])
        self.position = end
        return (covering >> (-end % 8)) & ((1 << count) - 1)


def _brush(content: list[int], frame: Size) -> Rle:
    """A brush stroke is an RGBA picture, in the bit stream of the JavaScript package ``rle-pack``."""
    bits = _Bits(bytes(content))
    total, word = bits.take(32), bits.take(5) + 1
    count_widths = [bits.take(4) + 1 for _ in range(4)]
    if total != 4 * frame[0] * frame[1]:
        raise ValueError("its brush mask has another size than the image")
    values: list[int] = []
    lengths: list[int] = []
    done = 0
    while done < total:
        is_run = bits.take(1)
        count = bits.take(count_widths[bits.take(2)]) + 1
        values += [bits.take(word) for _ in range(1 if is_run else count)]
        lengths += [count] if is_run else [1] * count
        done += count
    alpha = np.repeat(np.array(values, np.uint8), lengths)[3:total:4].reshape(frame[::-1])
    return encode_patch(alpha > alpha.max() // 2, 0, 0, frame)  # a stroke is translucent, and has soft edges


def _bitmask(url: str, frame: Size) -> Rle:
    """A PNG of the whole image in a data URL, with black pixels on a transparent ground."""
    pixels = embedded_pixels(base64.b64decode(url.rpartition(",")[2]), frame)
    if size_of(pixels) != frame:
        raise ValueError("its bitmask has another size than the image")
    return encode_patch(pixels, 0, 0, frame)


def shape(region: tuple[Any, Value], frame: Size) -> Shape:
    name, value = region
    scale = np.divide(frame, 100)
    if "rle" in value:
        return Shape(name, outline=_brush(value["rle"], frame))
    if "imageDataURL" in value:
        return Shape(name, outline=_bitmask(value["imageDataURL"], frame))
    if "points" in value:
        return Shape(name, outline=[points_of(value["points"]) * scale])
    if "vertices" in value:
        raise ValueError("its kind of region is not read. Draw it as a rectangle, a polygon or with the brush")
    anchor, degrees = points_of([[value["x"], value["y"]]])[0] * scale, float(value.get("rotation") or 0)
    if "radiusX" in value:
        radii = points_of([[value["radiusX"], value["radiusY"]]])[0] * scale
        return Shape(name, outline=[ellipse(anchor, radii, degrees)])
    if "height" not in value and "rectanglelabels" not in value:
        raise NoArea("point")
    sides = points_of([[value["width"], value["height"]]]) * scale
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * sides  # it turns about its first corner, not its middle
    return Shape(name, bounds([anchor + turned_points(corners, degrees)]))
