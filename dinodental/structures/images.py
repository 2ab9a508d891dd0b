"""An image as every reader gives it: its pixels, and what its source says about them."""

from dataclasses import dataclass, field

import numpy as np

from dinodental.structures.records import Size


@dataclass(frozen=True)
class Spacing:
    """The distance between the centres of neighbouring pixels, in millimetres."""

    x: float
    y: float
    at_detector: bool = False  # measured on the detector, so the anatomy is somewhat smaller
    panoramic: bool = False  # its magnification varies from place to place


@dataclass(frozen=True)
class DicomReference:
    """The UIDs by which a DICOM result refers to its source image. One that the file lacks is empty."""

    sop_class: str
    sop_instance: str
    series: str
    study: str


@dataclass(frozen=True)
class ImageFacts:
    """What is known of an image apart from its pixels.

    ``patient`` and ``dicom`` identify a person. They may reach no output but the DICOM results for that same study.
    """

    name: str  # the file's name, or its path within the folder that was given; empty for an array
    size: Size  # of the upright image
    bit_depth: int = 8  # of one channel in the source
    exif_orientation: int = 1  # from 1 to 8; the reader has already applied it to the pixels
    spacing: Spacing | None = None
    patient_orientation: tuple[str, str] | None = None  # DICOM's: where rightward and downward lead, such as L and F
    patient: str | None = field(default=None, repr=False)
    dicom: DicomReference | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class DentalImage:
    pixels: np.ndarray  # (H, W, 3) uint8 RGB, upright; a cache may hold them at less than the size in ``facts``
    facts: ImageFacts
