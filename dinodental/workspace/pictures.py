"""A workspace's exact copies in ``images/``, and what is made from them for a browser in ``.thumbnails/``."""

import glob
import hashlib
import threading
from pathlib import Path

import numpy as np
from PIL import Image

from dinodental.images.exact import SUFFIXES, ExactImage, save_exact, save_png
from dinodental.images.reading import read_header, read_pixels
from dinodental.images.writing import save_thumbnail
from dinodental.workspace.format import IMAGES, THUMBNAILS

ID_LENGTH = 20  # hexadecimal digits of the pixels' digest


def digest_of(pixels: np.ndarray) -> str:
    digest = hashlib.sha256(repr(pixels.shape).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()[:ID_LENGTH]


def first_copy(folder: Path, key: str) -> Path:
    """The image as it came, before any turn. The path does not exist if that copy is lost."""
    paths = [folder / IMAGES / f"{key}{suffix}" for suffix in SUFFIXES]
    return next((path for path in paths if path.exists()), paths[0])


class Pictures:
    """What is made for a browser is made anew if it is missing, as a hidden folder is after some ways of copying."""

    def __init__(self, folder: Path) -> None:
        self.copies, self.made, self._lock = folder / IMAGES, folder / THUMBNAILS, threading.Lock()

    def save(self, image: ExactImage, stem: str) -> str:
        """Returns the file's name."""
        copy = save_exact(image, self.copies, stem)
        with self._lock:
            save_thumbnail(Image.fromarray(image.pixels), self.made / f"{stem}.jpg")
        return copy.name

    def shown(self, copy: Path) -> Path:
        """The copy itself, or for a deep one the 8 bits that a model sees."""
        if copy.suffix != ".tif" and read_header(copy).bit_depth == 8:
            return copy
        with self._lock:
            if not (path := self.made / f"{copy.stem}.png").exists():
                save_png(read_pixels(copy), path)
        return path

    def thumbnail(self, copy: Path) -> Path:
        if not (path := self.made / f"{copy.stem}.jpg").exists():
            with self._lock:
                save_thumbnail(Image.fromarray(read_pixels(copy)), path)
        return path

    def remove(self, key: str, keep: tuple[str, ...] = ()) -> None:
        """``keep`` has the stems of the files that stay."""
        for folder in (self.copies, self.made):
            for path in folder.glob(f"{glob.escape(key)}[._]*"):
                if path.stem not in keep:
                    path.unlink()
