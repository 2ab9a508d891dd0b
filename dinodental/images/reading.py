"""The one image reader: any supported file, Pillow image or array becomes upright 8-bit RGB, with its facts."""

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from stat import S_ISREG

import cv2
import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageFile, ImageOps
from tifffile import TiffFile

from dinodental.errors import UserError
from dinodental.images import dicom, tiff
from dinodental.images.profiles import in_srgb, transform_to_srgb
from dinodental.images.ranges import to_eight_bits
from dinodental.structures.images import DentalImage, ImageFacts
from dinodental.structures.records import Problem, Size

type ImageSource = str | Path | Image.Image | np.ndarray
type Samples = tuple[np.ndarray, bytes | None]

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".heic", ".heif", ".hif"}
)
OTHER_PICTURE_SUFFIXES = frozenset(
    {".gif", ".avif", ".jxl", ".jxr", ".jp2", ".j2k", ".jpf", ".jpx", ".jls", ".mpo", ".apng", ".dib", ".psd", ".xcf"}
    | {".tga", ".pcx", ".ppm", ".pgm", ".pbm", ".pnm", ".exr", ".hdr", ".svg", ".nii", ".nrrd", ".mha", ".dex"}
    | {".raw", ".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".orf", ".raf", ".rw2", ".pef", ".srw"}
)
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "HEIF")  # Pillow's other decoders include some that start programs
FORMAT_NAMES = "JPEG, PNG, TIFF, BMP, WebP, HEIC or DICOM"
WITH_SIDE_PICTURES = ("MPO", "HEIF", "TIFF")  # a preview or a depth map is no second frame
MAX_MEGAPIXELS = 110  # a phone's 108 are within it
STRIP = 1 << 22  # pixels that are converted at once

pi_heif.register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # we have a limit of our own
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.\w+ImagePlugin")  # of flaws in headers
logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # which may quote a header


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES or dicom.is_dicom(path)


def passed_over(folder: Path, files: Iterable[Path]) -> list[Problem]:
    """A warning of those files that are pictures in a format that is not read, if there are any."""
    pictures = tuple(file for file in files if file.suffix.lower() in OTHER_PICTURE_SUFFIXES)
    kinds = ", ".join(sorted({file.suffix.lower() for file in pictures}))
    message = f"pictures are passed over, as their format ({kinds}) is not read; save them as PNG or JPEG"
    return [Problem(folder, "warning", message, pictures)] if pictures else []


def _too_large(path: Path) -> UserError:
    return UserError(f"{path}: is above the limit of {MAX_MEGAPIXELS} megapixels. Save it at a smaller size.")


def _within_limit(size: Size, path: Path) -> Size:
    if size[0] * size[1] > MAX_MEGAPIXELS * 10**6:
        raise _too_large(path)
    return size


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Any failure within the block becomes a message that names the file."""
    try:
        if not S_ISREG(path.stat().st_mode):  # reading a pipe would never end
            raise ValueError("it is not a file")
        yield
    except UserError:
        raise
    except FileNotFoundError:
        raise UserError(f"{path}: there is no such file.") from None
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except Exception as error:  # on a damaged file, decoders raise errors of every kind
        raise UserError(f"{path}: cannot be read as an image ({_cause(error)}). Replace or remove it.") from None


def _cause(error: Exception) -> str:
    if isinstance(error, Image.UnidentifiedImageError):
        return f"empty, or not {FORMAT_NAMES}"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return " ".join(str(error).split()) if isinstance(error, OSError | SyntaxError | ValueError) else "it is damaged"


@contextmanager
def open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    """Opens a file lazily; a failure to open or decode it within the block becomes a message that names it."""
    with _reading(path), Image.open(path, formats=FORMATS) as image:
        if image.format == "TIFF":
            with TiffFile(path) as file:
                image.seek(tiff.main_page(file, path).index)
        if image.format not in WITH_SIDE_PICTURES and getattr(image, "is_animated", False):
            raise UserError(f"{path}: holds several frames. Save the one that you want as an image of its own.")
        _within_limit(image.size, path)
        yield image


def _valid(orientation: object) -> int:
    return int(orientation) if isinstance(orientation, int) and 1 <= orientation <= 8 else 1


def _orientation(image: Image.Image) -> int:
    # Image.getexif, since PNG's own would decode all the pixels to look for a late header.
    return _valid(Image.Image.getexif(image).get(ExifTags.Base.Orientation))


def _upright_size(stored: Size, orientation: int) -> Size:
    return (stored[1], stored[0]) if orientation > 4 else stored


def _upright(stored: np.ndarray, orientation: int) -> np.ndarray:
    """EXIF's orientations 5 to 8 transpose, and then each reverses x, y, both or neither."""
    pixels = stored.swapaxes(0, 1) if orientation > 4 else stored
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def _has_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Whether it is a 16-bit colour PNG, of which Pillow would keep only the high byte."""
    return image.format == "PNG" and image.mode in ("RGB", "RGBA") and ";16" in str(image.tile[0].args)


def _bit_depth(image: Image.Image) -> int:
    return 16 if image.mode.startswith("I;16") else 32 if image.mode in ("I", "F") else 8


def read_header(path: Path) -> ImageFacts:
    """The facts of an image file, without decoding its pixels."""
    with _reading(path):
        if dicom.is_dicom(path):
            facts = dicom.read_header(path)
            _within_limit(facts.size, path)
            return facts
        if tiff.is_tiff(path):
            with TiffFile(path) as file:
                page = tiff.main_page(file, path)
                size, orientation = (page.imagewidth, page.imagelength), _valid(page.tags.valueof("Orientation"))
                depth = int(np.max(page.bitspersample))
        else:
            with open_image(path) as image:
                size, orientation = image.size, _orientation(image)
                depth = 16 if _has_deep_colour(image) else _bit_depth(image)
        return ImageFacts(path.name, _upright_size(_within_limit(size, path), orientation), depth, orientation)


def image_size(path: Path) -> Size:
    return read_header(path).size


def read_image(
    source: ImageSource | DentalImage, name: str | None = None, needed: Callable[[Size], Size] | None = None
) -> DentalImage:
    """The pixels with the facts of their source. Outputs call the image ``name``, by default its file's name.

    A JPEG file is decoded at a half, a quarter or an eighth of its size, if that leaves what is ``needed`` of that
    size. The facts keep the original's.
    """
    if isinstance(source, DentalImage):
        return source
    header = read_header(Path(source)) if needed and isinstance(source, str | Path) else None
    pixels = read_pixels(source, needed(header.size) if needed and header else None)
    return DentalImage(pixels, facts_of(source, pixels, name, header))


def facts_of(
    source: ImageSource, pixels: np.ndarray, name: str | None = None, header: ImageFacts | None = None
) -> ImageFacts:
    """``pixels`` are those that were read from the source, and ``header`` is its file's, if that has been read."""
    if isinstance(source, np.ndarray):
        facts = ImageFacts("", size_of(pixels), 8 * source.itemsize)
    elif isinstance(source, Image.Image):
        facts = ImageFacts("", size_of(pixels), _bit_depth(source), _orientation(source))
    else:
        facts = header or read_header(Path(source))
        if max(size_of(pixels)) >= max(facts.size):  # not reduced, and perhaps turned by a header that follows them
            facts = replace(facts, size=size_of(pixels))
    return replace(facts, name=name) if name else facts


def read_pixels(source: ImageSource, at_least: Size | None = None) -> np.ndarray:
    """An (H, W, 3) uint8 RGB array. With ``at_least``, a JPEG may be decoded at any size down to that one."""
    if isinstance(source, np.ndarray | Image.Image):
        return to_rgb(*read_samples(source))
    with _reading(Path(source)):
        return to_rgb(*read_samples(source, at_least))


def read_samples(source: ImageSource, at_least: Size | None = None) -> Samples:
    """The upright values in their own depth, with the ICC profile that is still to be applied to them."""
    if isinstance(source, np.ndarray):
        return source, None
    if isinstance(source, Image.Image):
        return _decode(ImageOps.exif_transpose(source)), None
    path = Path(source)
    with _reading(path):
        if dicom.is_dicom(path):
            read_header(path)
            return dicom.read_pixels(path)
        if tiff.is_tiff(path):
            orientation = read_header(path).exif_orientation
            with TiffFile(path) as file:
                page = tiff.main_page(file, path)
                if tiff.is_deep(page):
                    return _upright(tiff.read_deep(page, path), orientation), page.iccprofile
        return _read_with_pillow(path, at_least)


def _read_with_pillow(path: Path, at_least: Size | None) -> Samples:
    with open_image(path) as image:
        if _has_deep_colour(image):  # OpenCV decodes it, and Pillow can say what is wrong with the file
            profile = image.info.get("icc_profile")
            image.verify()
            pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
            if pixels is None:
                raise ValueError("it is damaged")
            return pixels[..., ::-1], profile
        if at_least:
            image.draft(None, _upright_size(at_least, _orientation(image)))
        ImageOps.exif_transpose(image, in_place=True)
        return _decode(image), None


def _decode(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    profile, (width, height) = image.info.get("icc_profile"), image.size
    rows = max(1, STRIP // width)
    if height <= rows:
        return np.asarray(in_srgb(image, profile))
    pixels = np.empty((height, width, 3), np.uint8)  # Pillow copies what it converts several times over
    for top in range(0, height, rows):
        strip = image.crop((0, top, width, min(top + rows, height)))
        pixels[top : top + rows] = np.asarray(in_srgb(strip, profile))
    return pixels


def to_rgb(array: np.ndarray, profile: bytes | None = None) -> np.ndarray:
    """Anything deeper than 8 bits is stretched, unless a colour profile says what its values mean."""
    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise UserError(f"An image array must have the shape (H, W) or (H, W, 3), and this one has {array.shape}.")
    pixels = pixels[..., :3]
    profiled = pixels.shape[2] == 3 and transform_to_srgb(profile) is not None
    if profiled and pixels.dtype == np.uint16:
        pixels = np.rint(pixels / np.float32(257)).astype(np.uint8)
    elif pixels.dtype != np.uint8:
        pixels = to_eight_bits(pixels)
    pixels = np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))
    return np.asarray(in_srgb(Image.fromarray(pixels), profile)) if profiled else pixels


def size_of(array: np.ndarray) -> Size:
    return array.shape[1], array.shape[0]


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    if size_of(image) == size:
        return image
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR, reducing_gap=3))
