"""Large images, decoded once and kept at the size that is used."""

import mmap
import zlib
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

import numpy as np

from dinodental.images.class_maps import class_map
from dinodental.structures.records import MaskFile, Record, Size

LARGE = 2_500_000  # pixels, below which decoding costs too little to matter
MASKS_KEPT = 4096
BAND = 64  # rows of a mask that are deflated together, so that a window inflates only its own


def is_large(record: Record) -> bool:
    return record.size[0] * record.size[1] > LARGE


class ImageCache:
    """Has a place for each image in ``sizes`` that fits the budget, in their order. A place takes memory once it is
    filled, and forked workers share it."""

    def __init__(self, sizes: Mapping[Path, Size], megabytes: int) -> None:
        self.sizes = sizes
        lengths = {path: 3 * width * height + 1 for path, (width, height) in sizes.items()}
        ends = {
            path: end for path, end in zip(lengths, accumulate(lengths.values()), strict=True) if end <= megabytes << 20
        }
        memory = np.frombuffer(mmap.mmap(-1, max(ends.values(), default=1)), np.uint8)
        # Each is the pixels, and then a byte that says whether they are there.
        self.places = {path: memory[end - lengths[path] : end] for path, end in ends.items()}

    def read(self, path: Path, decode: Callable[[], np.ndarray]) -> np.ndarray:
        """``decode`` gives the image at its size in ``sizes``."""
        if (place := self.places.get(path)) is None:
            return decode()
        if not place[-1]:
            place[:-1], place[-1] = decode().ravel(), 1
        return place[:-1].reshape(*self.sizes[path][::-1], 3)


@lru_cache(maxsize=MASKS_KEPT)
def _packed(
    path: Path, modified: int, labels: tuple[tuple[int, int], ...], orientation: int, size: Size
) -> list[bytes]:
    classes = class_map(Record(path, "", size, mask=MaskFile(path, dict(labels), orientation)))
    return [zlib.compress(classes[top : top + BAND].tobytes(), 1) for top in range(0, len(classes), BAND)]


def cached_class_map(record: Record, top: int, bottom: int) -> np.ndarray:
    """Of a record with a mask file; only the rows from ``top`` to ``bottom`` are sure to be filled in. Deflated, it
    takes a few kilobytes, and far less time than the file."""
    mask = record.mask
    if not mask or not mask.path.exists() or not is_large(record):
        return class_map(record)
    bands = _packed(mask.path, mask.path.stat().st_mtime_ns, tuple(mask.labels.items()), mask.orientation, record.size)
    classes, first = np.zeros(record.size[::-1], np.uint8), top // BAND
    rows = np.frombuffer(b"".join(map(zlib.decompress, bands[first : bottom // BAND + 1])), np.uint8)
    classes[first * BAND :].ravel()[: len(rows)] = rows
    return classes
