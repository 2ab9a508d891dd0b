"""From a DICOM file's stored values to the picture that a viewer shows, before our stretch (PS3.3, C.11)."""

from functools import cache

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, apply_presentation_lut, apply_windowing

from dinodental.console import warn

COLOURS = ("Red", "Green", "Blue")


def displayed(stored: np.ndarray, content: pydicom.Dataset) -> np.ndarray:
    """(H, W, 3) colours; or (H, W) float32 greys, with dense matter bright and the declared padding as NaN."""
    if content.PhotometricInterpretation == "PALETTE COLOR":
        colours = _palette_colours(stored, content)
        if np.ptp(colours, axis=2).any():
            return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
        return colours[..., 0].astype(np.float32)
    if stored.ndim == 3:
        return stored
    greys = _greys(stored, content).astype(np.float32)
    greys[_padding(stored, content)] = np.nan
    return np.negative(greys, out=greys) if is_inverted(content) else greys


def _greys(stored: np.ndarray, content: pydicom.Dataset) -> np.ndarray:
    """After the Modality, VOI and Presentation tables. A linear window is left out, as the stretch takes its place."""
    is_sigmoid = content.get("VOILUTFunction") == "SIGMOID" and content.get("WindowWidth")
    slope, values = float(content.get("RescaleSlope") or 1), stored
    if content.get("ModalityLUTSequence"):
        values = _look_up(stored, content.ModalityLUTSequence[0], "LUT", content)
    elif content.get("VOILUTSequence") or is_sigmoid:
        values = stored * np.float32(slope) + np.float32(content.get("RescaleIntercept") or 0)
    elif slope < 0:  # the stretch undoes all of a rescale but its sign
        values = -stored.astype(np.float32)
    if content.get("VOILUTSequence"):
        values = _look_up(values, content.VOILUTSequence[0], "LUT", content)
    elif is_sigmoid:
        values = apply_windowing(values, content) * np.sign(1 if content.get("ModalityLUTSequence") else slope)
    return apply_presentation_lut(values, content) if content.get("PresentationLUTSequence") else values


def _look_up(values: np.ndarray, item: pydicom.Dataset, table: str, content: pydicom.Dataset) -> np.ndarray:
    """The values through the item's table of that name.

    pydicom's own functions wrap around in a long table of 8-bit entries, and fail on one of 12 bits or of packed bytes.
    """
    count, first, _ = item[f"{table}Descriptor"].value
    count, data = count % 65536 or 65536, item[f"{table}Data"].value
    if isinstance(data, bytes):
        data = np.frombuffer(data, "<u2" if content.file_meta.TransferSyntaxUID.is_little_endian else ">u2")
    entries = np.array(data, "<u2", ndmin=1)
    if len(entries) < count:  # two entries of 8 bits in each word
        entries = entries.view(np.uint8)
    if first >= 32768 and values.min() < 0:  # written as unsigned
        first -= 65536
    return entries[np.rint(values.astype(np.float32) - first).clip(0, count - 1).astype(np.uint16)]


def _palette_colours(stored: np.ndarray, content: pydicom.Dataset) -> np.ndarray:
    if "RedPaletteColorLookupTableData" not in content:  # the tables are given in segments
        return apply_color_lut(stored, content)[..., :3]
    return np.dstack([_look_up(stored, content, f"{colour}PaletteColorLookupTable", content) for colour in COLOURS])


def _padding(stored: np.ndarray, content: pydicom.Dataset) -> np.ndarray:
    """Where the pixels have the padding value, or lie between that and its range limit."""
    ends = [content.get(tag) for tag in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if not isinstance(ends[0], int):
        return np.zeros(stored.shape, bool)
    # Writers confuse the tags' signed and unsigned forms, which have the same bits.
    values = np.array([end for end in ends if isinstance(end, int)]).astype(stored.dtype)
    return (values.min() <= stored) & (stored <= values.max())


def is_inverted(content: pydicom.Dataset) -> bool:
    """The standard pairs MONOCHROME1 with INVERSE: they say one thing twice, and either alone is taken to say it."""
    photometric, shape = content.PhotometricInterpretation, content.get("PresentationLUTShape")
    if (photometric, shape) in (("MONOCHROME1", "IDENTITY"), ("MONOCHROME2", "INVERSE")):
        _warn_once_of(photometric, shape)
    return photometric == "MONOCHROME1" or shape == "INVERSE"


@cache
def _warn_once_of(photometric: str, shape: str) -> None:
    warn(
        f"In some DICOM files, Photometric Interpretation {photometric} and Presentation LUT Shape {shape} contradict "
        "each other. They are inverted; check in the pictures that teeth are bright."
    )
