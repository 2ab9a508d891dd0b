"""TIFF files: which page is the picture, and the samples deeper than 8 bits that Pillow misreads or refuses."""

from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, SAMPLEFORMAT, TiffFile, TiffPage

from dinodental.errors import UserError

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MAX_PAGES = 32  # more than any pyramid has
BUILT_IN = (COMPRESSION.NONE, COMPRESSION.PACKBITS, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE, COMPRESSION.LZMA)
COLOUR_SAMPLES = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in SIGNATURES


def _is_preview(page: TiffPage, of: TiffPage) -> bool:
    """Not every program marks its thumbnails, so a page of the same shape and at most half the size is one too."""
    scale = page.imagewidth / of.imagewidth
    return page.is_reduced or page.is_mask or (scale <= 0.5 and abs(page.imagelength - scale * of.imagelength) <= 1)


def main_page(file: TiffFile, path: Path) -> TiffPage:
    """The full-size picture, which may come after its thumbnail."""
    pages = [page.aspage() for page in file.pages[: MAX_PAGES + 1]]
    main = max(pages, key=lambda page: page.imagewidth * page.imagelength)
    others = [page for page in pages if page is not main and not _is_preview(page, main)]
    if others or len(pages) > MAX_PAGES or main.imagedepth > 1:
        raise UserError(f"{path}: holds several frames. Save the one that you want as an image of its own.")
    if main.is_reduced and main.subifds:
        raise UserError(f"{path}: is a preview with a camera's raw data behind it. Export it as a plain TIFF or JPEG.")
    return main


def is_deep(page: TiffPage) -> bool:
    """Whether ``read_deep`` is for this page. Only Pillow has Zstandard, and it reads little-endian grey in full."""
    if page.compression == COMPRESSION.ZSTD and page.samplesperpixel == 1 and page.parent.byteorder == "<":
        return False
    deep = np.max(page.bitspersample) > 8 or page.sampleformat != SAMPLEFORMAT.UINT
    return bool(deep and page.photometric in COLOUR_SAMPLES)


def read_deep(page: TiffPage, path: Path) -> np.ndarray:
    """The stored frame as (H, W, 1) or (H, W, 3), in which higher is brighter."""
    count = COLOUR_SAMPLES[PHOTOMETRIC(page.photometric)]
    if page.compression in BUILT_IN and page.predictor in (1, 2) and page.bitspersample in (8, 16, 32, 64):
        samples = page.asarray(squeeze=False, maxworkers=1)  # planes, depth, height, width, samples within a pixel
        pixels = np.concatenate(samples[:, 0], axis=2)
    else:
        planes = count if page.planarconfig == PLANARCONFIG.SEPARATE else 1
        pixels = np.dstack([_decode_plane(path, page.index, plane) for plane in range(planes)])
    pixels = pixels[..., :count]
    return -pixels.astype(np.float32) if page.photometric == PHOTOMETRIC.MINISWHITE else pixels


def _decode_plane(path: Path, index: int, plane: int) -> np.ndarray:
    """tifffile has no LZW of its own. OpenCV has, but misreads separate planes, so it is given a copy
    whose tags describe one plane alone, as it is stored."""
    copy = BytesIO(path.read_bytes())
    with TiffFile(copy) as file:
        page = file.pages[index].aspage()
        changes: dict[str, int | tuple[int, ...]] = {"Orientation": 1}
        if page.planarconfig == PLANARCONFIG.SEPARATE or page.samplesperpixel == 1:
            each = len(page.dataoffsets) // page.samplesperpixel
            own, kind = slice(plane * each, (plane + 1) * each), "Tile" if page.is_tiled else "Strip"
            changes |= {
                "SamplesPerPixel": 1,
                "BitsPerSample": page.bitspersample,
                "SampleFormat": page.sampleformat,
                "PlanarConfiguration": PLANARCONFIG.CONTIG,
                "PhotometricInterpretation": PHOTOMETRIC.MINISBLACK,
                "ExtraSamples": (),
                f"{kind}Offsets": page.dataoffsets[own],
                f"{kind}ByteCounts": page.databytecounts[own],
            }
        for name, value in changes.items():
            if name in page.tags:
                page.tags[name].overwrite(value)
    decoded, pages = cv2.imdecodemulti(
        np.frombuffer(copy.getbuffer(), np.uint8), cv2.IMREAD_UNCHANGED, range=(index, index + 1)
    )
    if not decoded or pages[0].dtype.itemsize * 8 < page.bitspersample:
        raise ValueError("it is damaged, or its compression is unusual")
    return pages[0] if pages[0].ndim == 2 else pages[0][..., 2::-1]
