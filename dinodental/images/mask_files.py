"""Reading a mask file as one number a pixel."""

from collections.abc import Collection
from pathlib import Path

import cv2
import numpy as np
from PIL import ImageOps

from dinodental.errors import UserError
from dinodental.images.reading import open_image

COLOUR = 1 << 24  # a pixel that is not grey reads as this plus 0xRRGGBB
FOREGROUND = "foreground"  # the name of a set's only value
NOISE = 48  # how far JPEG compression moves the inside of a black or a white region


def value_name(value: int) -> str:
    return f"#{value - COLOUR:06x}" if value >= COLOUR else f"value {value}"


def is_lossy(path: Path) -> bool:
    with open_image(path) as image:
        return image.format in ("JPEG", "MPO")


def colour_value(red: int, green: int, blue: int) -> int:
    """The value that a pixel of this colour reads as."""
    return red if red == green == blue else COLOUR + (red << 16 | green << 8 | blue)


def palette_of(path: Path) -> tuple[int, ...]:
    """The 256 colours of the file's palette, if it has one, as ``colour_value`` gives them. Transparent ones are 0."""
    with open_image(path) as image:
        if image.mode != "P":
            return ()
        swatch = image.resize((256, 1))  # which keeps the palette and its transparency
    swatch.putdata(range(256))
    return tuple(colour_value(*rgb) if alpha else 0 for *rgb, alpha in np.asarray(swatch.convert("RGBA"))[0].tolist())


def read_mask(path: Path) -> np.ndarray:
    """An (H, W) array: a palette's indices, grey levels or colours. What is fully transparent is 0."""
    with open_image(path) as stored:
        image = ImageOps.exif_transpose(stored)
        if stored.format in ("JPEG", "MPO"):
            return _threshold(np.asarray(image.convert("RGB")), path)
        if image.mode in ("P", "L") or image.mode.startswith(("I", "F")):
            values = np.asarray(image)
            if values.dtype.kind != "u" and ((values < 0) | (values != np.rint(values))).any():
                raise UserError(
                    f"{path}: has negative or fractional values. A mask holds a whole number for each class."
                )
            return values if values.dtype == np.uint8 else values.astype(np.int32)
        red, green, blue, alpha = np.moveaxis(np.asarray(image.convert("RGBA")), 2, 0)
    if not (red.any() or green.any() or blue.any() or alpha.all()):  # drawn in the alpha channel alone
        return np.ascontiguousarray(alpha)
    values, coloured = red * (alpha > 0), ((red != green) | (green != blue)) & (alpha > 0)
    if coloured.any():
        values = values.astype(np.int32)
        values[coloured] = COLOUR + (values[coloured] << 16 | green[coloured].astype(np.int32) << 8 | blue[coloured])
    return values


def _threshold(pixels: np.ndarray, path: Path) -> np.ndarray:
    """A JPEG mask as 0 and 255. Its edges are blurred, so its classes are judged by the insides of its regions."""

    def has_region(where: np.ndarray) -> bool:
        return bool(cv2.erode(where.view(np.uint8), np.ones((4, 4), np.uint8)).any())

    level, colour = pixels.max(2), (pixels > 127) @ np.array([1, 2, 4])
    faint = 0 < level.max() <= 127
    between = has_region((level > NOISE) & (level < 255 - NOISE))
    if faint or between or sum(has_region(colour == code) for code in range(1, 8)) > 1:
        raise UserError(
            f"{path}: is a JPEG mask that is not black and white, and JPEG blurs classes. Export it as PNG."
        )
    return np.where(level > 127, 255, 0).astype(np.uint8)


def values_in(mask: np.ndarray) -> list[int]:
    if mask.dtype != np.uint8:
        return np.unique(mask).tolist()
    return np.flatnonzero(cv2.calcHist([np.ascontiguousarray(mask)], [0], None, [256], [0, 256])).tolist()


def shares_of(pixels: np.ndarray, values: Collection[int]) -> dict[int, float]:
    """The share of the pixels that have each of the values."""
    return {value: np.count_nonzero(pixels == value) / pixels.size for value in values}


def looks_like_mask(path: Path) -> bool:
    """Whether a picture has a few flat values, of which one is 0; or is black and white, but for smoothed edges."""
    try:
        mask = read_mask(path)
    except UserError:
        return False
    values = values_in(mask)
    if len(values) < 2 or values[0] != 0:
        return False
    return len(values) <= 33 or float(np.isin(mask, (0, values[-1])).mean()) > 0.9


def translate(mask: np.ndarray, table: dict[int, int]) -> np.ndarray:
    """The mask as uint8, with each value replaced by its entry in ``table``, or by 0."""
    if mask.dtype == np.uint8:
        return np.array([table.get(value, 0) for value in range(256)], np.uint8)[mask]
    result = np.zeros(mask.shape, np.uint8)
    for value, new in table.items():
        result[mask == value] = new
    return result
