#!/usr/bin/env python
"""Holds our pictures of DICOM files against DCMTK's: ``tools/check_dicom.py [FILE...]``. It needs DCMTK.

Without files, it takes the images that come with pydicom.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image

from dinodental.errors import UserError
from dinodental.images.ranges import to_eight_bits
from dinodental.images.reading import read_pixels

TOLERANCE = 3  # levels of 255, by which two JPEG decoders differ


def single_frames() -> list[Path]:
    paths = sorted((Path(pydicom.__file__).parent / "data/test_files").glob("*.dcm"))
    contents = {path: pydicom.dcmread(path, force=True) for path in paths}
    return [path for path, own in contents.items() if "PixelData" in own and own.get("NumberOfFrames") in (None, 1)]


def rendered(path: Path) -> np.ndarray | None:
    """DCMTK's picture with no overlay and no window, and stretched if it is grey. None if DCMTK cannot read it."""
    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    is_grey = header.PhotometricInterpretation.startswith("MONOCHROME")
    table = ["+Wl", "1"] if header.get("VOILUTSequence") else ["+Wm"]  # the latter keeps all of the values' range
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "picture.png")
        options = [*table, "+on2"] if is_grey else ["+on"]
        is_jpeg_ls = header.file_meta.get("TransferSyntaxUID") in pydicom.uid.JPEGLSTransferSyntaxes
        if subprocess.run(
            ["dcml2pnm" if is_jpeg_ls else "dcmj2pnm", "-O", *options, path, out], capture_output=True
        ).returncode:
            return None
        pixels = np.asarray(Image.open(out))
    return to_eight_bits(pixels)[..., None] if is_grey else pixels


def verdict(path: Path) -> tuple[str, str]:
    try:
        ours = read_pixels(path)
    except UserError as error:
        return "refused", str(error).removeprefix(f"{path}: ")
    if (theirs := rendered(path)) is None:
        return "read, and DCMTK cannot", ""
    difference = np.abs(ours.astype(int) - theirs)
    return (
        "same" if difference.max() <= TOLERANCE else "different",
        f"{difference.max()} at most, mean {difference.mean():.2f}",
    )


if __name__ == "__main__":
    verdicts = {path: verdict(path) for path in [*map(Path, sys.argv[1:])] or single_frames()}
    for path, (word, detail) in verdicts.items():
        print(f"{path.name}: {word}. {detail}")
    print(dict(Counter(word for word, _ in verdicts.values())))
