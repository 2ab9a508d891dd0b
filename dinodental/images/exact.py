"""Copies of images that lose nothing of the picture, and have nothing of the header. Each reads as its source does."""

import re
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
import tifffile
from PIL import ExifTags, Image

from dinodental.files import replacing
from dinodental.images.profiles import transform_to_srgb
from dinodental.images.reading import facts_of, read_samples, to_rgb
from dinodental.structures.images import DentalImage

SUFFIXES = (".jpg", ".png", ".tif")
START, END, SCAN, JFIF, EXIF, ICC, ADOBE, COMMENT = 0xD8, 0xD9, 0xDA, 0xE0, 0xE1, 0xE2, 0xEE, 0xFE  # JPEG's markers
MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")  # of a segment, and so not of a restart within a scan


@dataclass(frozen=True, eq=False)
class ExactImage(DentalImage):
    """An image with what an exact copy is made of. With neither ``samples`` nor ``jpeg``, that is its pixels."""

    samples: np.ndarray | None = None  # upright, where the pixels were stretched or reduced from them
    profile: bytes | None = None  # of the samples' colours
    jpeg: bytes | None = None  # the file without its header


def _segment(marker: int, content: bytes) -> bytes:
    return bytes([0xFF, marker]) + (len(content) + 2).to_bytes(2) + content


def _bare_jpeg(file: bytes, orientation: int, keeps_profile: bool) -> bytes:
    """The compressed picture and what its decoding depends on, with no text, thumbnail or appended picture."""
    parts, place = [], 2
    if orientation > 1:
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        parts.append(_segment(EXIF, exif.tobytes()))
    while (found := MARKER.search(file, place)) and (marker := found[0][1]) != END:
        place = found.end() + int.from_bytes(file[found.end() : found.end() + 2])
        content = file[found.end() + 2 : place]
        if marker == SCAN:
            place = after.start() if (after := MARKER.search(file, place)) else len(file)
        if marker == JFIF and content.startswith(b"JFIF\0"):
            parts.insert(0, _segment(JFIF, content[:12] + b"\0\0"))
        elif marker == ADOBE and content.startswith(b"Adobe"):
            parts.append(_segment(ADOBE, content[:12]))
        elif marker < JFIF or (marker == ICC and keeps_profile and content.startswith(b"ICC_PROFILE\0")):
            parts.append(file[found.start() : place])
    return bytes([0xFF, START]) + b"".join(parts) + bytes([0xFF, END])


def _checked_jpeg(path: Path, image: DentalImage) -> bytes | None:
    """None unless the file is a JPEG whose bare form gives the very same pixels."""
    with suppress(OSError, SyntaxError, ValueError), Image.open(path, formats=["JPEG"]) as file:
        keeps_profile = transform_to_srgb(file.info.get("icc_profile")) is not None
        bare = _bare_jpeg(path.read_bytes(), image.facts.exif_orientation, keeps_profile)
        if np.array_equal(read_samples(Image.open(BytesIO(bare), formats=["JPEG"]))[0], image.pixels):
            return bare
    return None


def _as_sixteen_bits(samples: np.ndarray, bit_depth: int) -> np.ndarray:
    """Greys that are whole numbers and fit, as most DICOM files' do. The readers negate those of an inverted image,
    which here count down from white instead. That does not change their stretch."""
    if samples.ndim > 2 or samples.dtype != np.float32:
        return samples
    values = samples + np.float32(2 ** min(bit_depth, 16) - 1) if samples.max() <= 0 else samples
    fits = values.min() >= 0 and values.max() < 2**16 and np.array_equal(values, np.rint(values))
    return values.astype(np.uint16) if fits and np.array_equal(samples, np.rint(samples)) else samples


def read_exact(source: Path | np.ndarray, name: str | None = None) -> ExactImage:
    """As ``read_image``."""
    samples, profile = read_samples(source)
    pixels = to_rgb(samples, profile)
    image = DentalImage(pixels, facts_of(source, pixels, name))
    if samples.dtype == np.uint8:
        return ExactImage(pixels, image.facts, jpeg=_checked_jpeg(source, image) if isinstance(source, Path) else None)
    samples = samples[..., 0] if samples.shape[2:] == (1,) else samples[..., :3] if samples.ndim == 3 else samples
    profile = profile if samples.ndim == 3 and transform_to_srgb(profile) else None
    return ExactImage(pixels, image.facts, _as_sixteen_bits(samples, image.facts.bit_depth), profile)


def save_png(pixels: np.ndarray, path: Path) -> None:
    is_grey = pixels.ndim == 3 and (pixels[..., 1:] == pixels[..., :1]).all()
    with replacing(path) as temporary:
        Image.fromarray(pixels[..., 0] if is_grey else pixels).save(temporary, "PNG", compress_level=1)


def save_exact(image: ExactImage, folder: Path, stem: str) -> Path:
    """A JPEG as it was compressed; else a PNG of 8 or 16 bits; or a TIFF for deep colours and all other numbers."""
    values = image.pixels if image.samples is None else image.samples
    if image.jpeg:
        with replacing(path := folder / f"{stem}.jpg") as temporary:
            temporary.write_bytes(image.jpeg)
    elif values.dtype == np.uint8 or (values.dtype == np.uint16 and values.ndim == 2):
        save_png(values, path := folder / f"{stem}.png")
    else:
        kind = "rgb" if values.ndim == 3 else "minisblack"
        with replacing(path := folder / f"{stem}.tif") as temporary:
            tifffile.imwrite(
                temporary, values, photometric=kind, compression="zlib", iccprofile=image.profile, metadata=None
            )
    return path
