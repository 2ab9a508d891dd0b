"""Writing pictures, whole or not at all, and with no header."""

from pathlib import Path

import numpy as np
from PIL import Image

from dinodental.files import replacing

LOSSY_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".heic", ".heif")
THUMBNAIL = 240  # pixels on the longer side


def save_copy(pixels: np.ndarray, name: str, folder: Path, stem: str) -> Path:
    """The upright pixels of the image called ``name``, with no header: as JPEG if it was lossy, and else as PNG."""
    is_lossy = name.lower().endswith(LOSSY_SUFFIXES)
    path = folder / f"{stem}.{'jpg' if is_lossy else 'png'}"
    with replacing(path) as temporary:
        Image.fromarray(pixels).save(temporary, "JPEG" if is_lossy else "PNG", quality=95, compress_level=1)
    return path


def save_jpeg(picture: Image.Image, path: Path) -> None:
    with replacing(path) as temporary:
        picture.save(temporary, "JPEG", quality=90, subsampling=0)


def save_thumbnail(picture: Image.Image, path: Path) -> None:
    """``picture`` is reduced in place."""
    picture.thumbnail((THUMBNAIL, THUMBNAIL))
    save_jpeg(picture, path)
