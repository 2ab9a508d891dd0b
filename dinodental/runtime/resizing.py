"""Fitting an image, or a part of one, to a network's input. Training and prediction both resize this way."""

import numpy as np
from PIL import Image

from dinodental.structures.records import Size


def input_size(size: Size, short: int, long: int, stretch: bool, factor: float = 1.0) -> Size:
    """Scales ``size`` to fit ``long`` by ``short`` either way up, or with ``stretch`` to exactly (long, short)."""
    scale = min(min(short, long) / min(size), max(short, long) / max(size))
    width, height = (long, short) if stretch else (size[0] * scale, size[1] * scale)
    return max(1, round(width * factor)), max(1, round(height * factor))


def resize_part(image: np.ndarray, box: np.ndarray, size: Size) -> np.ndarray:
    """Resizes the part within x0, y0, x1, y1, with the result that resizing the whole image would give there."""
    margin = 2 + (box[2] - box[0]) / size[0]
    left, top = np.floor(box[:2] - margin).clip(min=0).astype(int)
    right, bottom = np.ceil(box[2:] + margin).astype(int)
    part = Image.fromarray(image[top:bottom, left:right])
    x0, y0, x1, y1 = (box - (left, top) * 2).clip(0, part.size * 2).tolist()
    return np.asarray(part.resize(size, Image.Resampling.BILINEAR, (x0, y0, x1, y1)))
