"""Reading a DICOM file's pixels, and the few facts of its header that an image keeps."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.multival import MultiValue
from pydicom.pixels import get_decoder
from pydicom.pixels.utils import get_expected_length

from dinodental.errors import UserError
from dinodental.images import dicom_decoder
from dinodental.images.dicom_display import displayed
from dinodental.structures.images import DicomReference, ImageFacts, Spacing
from dinodental.structures.measurements import has_panoramic_shape

SUFFIXES = (".dcm", ".dicom")
DOUBTFUL_SUFFIXES = ("", ".dic", ".ima", ".rvg")  # files that are DICOM if they begin as it does
PREAMBLE, MAGIC = 128, b"DICM"
FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")  # a file with no preamble begins with a low element of one of these
SYNTAXES = {  # of a file that does not name its own, by whether it is implicit and little endian
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
REFERENCE_TAGS = ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID")
SPACING_TAGS = ("PixelSpacing", "ImagerPixelSpacing")  # the first is calibrated to the patient, and so is preferred
OTHER_TAGS = ("Rows", "Columns", "NumberOfFrames", "BitsStored", "PatientID", "PatientOrientation", "Modality")

warnings.filterwarnings("ignore", module="pydicom")  # its warnings quote the header's values


def is_dicom(path: Path) -> bool:
    """By its extension; or by its content where it has none, or has a UID for a name."""
    suffix = path.suffix.lower()
    if suffix in SUFFIXES:
        return True
    if not (suffix in DOUBTFUL_SUFFIXES or suffix[1:].isdecimal()) or path.name.upper() == "DICOMDIR":
        return False
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(4 * PREAMBLE)
    except OSError:
        return False
    is_bare = start[:2] in FIRST_GROUPS and start[3:4] == b"\0" and b"1.2.840.10008." in start
    return start[PREAMBLE:].startswith(MAGIC) or is_bare


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Any failure within the block becomes a message that names the file."""
    try:
        yield
    except UserError:
        raise
    except Exception:  # each decoder has its own errors, and their texts may quote the header
        raise _unreadable(path, "it is damaged, or its compression is unusual") from None


def _unreadable(path: Path, cause: str) -> UserError:
    return UserError(f"{path}: cannot be read as DICOM ({cause}). Export it again.")


def read_header(path: Path) -> ImageFacts:
    with reading(path):
        tags = [*REFERENCE_TAGS, *SPACING_TAGS, *OTHER_TAGS]
        header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=tags, force=True)
        if (frames := int(header.get("NumberOfFrames") or 1)) > 1:
            raise UserError(f"{path}: holds {frames} frames, as a CBCT volume does. Export the slices that you want.")
        if "SOPClassUID" in header and not header.get("Rows"):
            raise UserError(f"{path}: is a DICOM file with no image, such as a report, or is cut short. Remove it.")
        if not (header.get("Rows") and header.get("Columns")):
            raise _unreadable(path, "it is damaged, or its header gives no size for the image")
        directions = [str(direction).strip().upper() for direction in _values(header, "PatientOrientation")]
        return ImageFacts(
            name=path.name,
            size=(int(header.Columns), int(header.Rows)),
            bit_depth=int(header.get("BitsStored") or 8),
            spacing=_spacing(header),
            patient_orientation=(directions[0], directions[1]) if len(directions) == 2 and all(directions) else None,
            patient=str(header.get("PatientID") or "").strip() or None,
            dicom=reference_in(header),
        )


def reference_in(header: pydicom.Dataset) -> DicomReference:
    return DicomReference(*(str(header.get(tag) or "") for tag in REFERENCE_TAGS))


def _values(header: pydicom.Dataset, tag: str) -> list[Any]:
    """The values of a tag that should have several. One that is absent or malformed has none."""
    try:
        values = header.get(tag)
    except ValueError:
        return []
    return list(values) if isinstance(values, MultiValue) else []


def _spacing(header: pydicom.Dataset) -> Spacing | None:
    """DICOM gives the distance between rows first, and that between columns second.

    A Pixel Spacing that only repeats the detector's has not been calibrated (PS3.3, 10.7.1.1).
    """
    for tag in SPACING_TAGS:
        values = _values(header, tag)
        if len(values) == 2 and all(isinstance(value, float) and 0 < value < math.inf for value in values):
            y, x = map(float, values)
            panoramic = header.get("Modality") == "PX" or has_panoramic_shape((header.Columns, header.Rows), x, y)
            return Spacing(x, y, at_detector=values == _values(header, "ImagerPixelSpacing"), panoramic=panoramic)
    return None


def read_pixels(path: Path) -> tuple[np.ndarray, bytes | None]:
    """The picture as a viewer shows it, not yet stretched, and its ICC profile."""
    with reading(path):
        content = pydicom.dcmread(path, force=True)
        pixels, profile = decode(content, path), content.get("ICCProfile")
        if pixels.shape[:2] != (content.Rows, content.Columns):  # more frames than it declares
            raise ValueError(pixels.shape)
        return displayed(pixels, content), profile


def decode(content: pydicom.Dataset, path: Path) -> np.ndarray:
    """The stored values of the file at ``path``, which ``content`` was read from."""
    if not content.file_meta.get("TransferSyntaxUID"):
        implicit, little = content.original_encoding
        content.file_meta.TransferSyntaxUID = SYNTAXES[bool(implicit), bool(little)]
    syntax = content.file_meta.TransferSyntaxUID
    if not syntax.is_compressed:
        if content.BitsAllocated > 16 and not syntax.is_little_endian:
            raise _unreadable(path, "it has big-endian values of over 16 bits, whose byte order programs disagree on")
        if "PixelData" in content and len(content.PixelData) < get_expected_length(content):
            raise _unreadable(path, "its pixel data is cut short")
        return dicom_decoder.stored_values(content)
    if "pylibjpeg" not in get_decoder(syntax).available_plugins:
        if syntax == uid.JPEGExtended12Bit and content.BitsStored > 8:
            raise _needs_decoder(path, "12-bit JPEG", "pylibjpeg-libjpeg")
        if syntax in (uid.HTJ2K, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL):
            raise _needs_decoder(path, "High-Throughput JPEG 2000", "pylibjpeg-openjpeg")
    return dicom_decoder.decode(path)


def decoded_syntaxes() -> list[uid.UID]:
    """The transfer syntaxes of which every image can be decoded here, with the lossless ones first."""
    rare = [uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K, uid.JPEGExtended12Bit]
    return [
        *(uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian),
        *(uid.DeflatedExplicitVRLittleEndian, uid.RLELossless, uid.JPEGLosslessSV1, uid.JPEGLossless),
        *(uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.JPEGLSNearLossless, uid.JPEG2000, uid.JPEGBaseline8Bit),
        *(syntax for syntax in rare if "pylibjpeg" in get_decoder(syntax).available_plugins),
    ]


def _needs_decoder(path: Path, compression: str, package: str) -> UserError:
    return UserError(
        f"{path}: is compressed as {compression}, and no decoder for that is installed. "
        f"Run `pip install pylibjpeg {package}`, or export it uncompressed."
    )
