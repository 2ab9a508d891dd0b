import base64
import os
import struct

import cv2
import numpy as np
import pydicom
import pytest
import tifffile
from helpers import noise, refused, write, write_dicom
from PIL import Image, ImageCms, ImageOps

from dinodental.errors import UserError
from dinodental.images.mask_files import read_mask
from dinodental.images.reading import image_size, is_image, passed_over, read_pixels

DEEP = np.random.default_rng(0).integers(0, 4096, (40, 56, 3)).astype(np.uint16)
# pi-heif cannot write. pillow-heif made this of 48 x 32 black pixels with a red top left corner, and orientation 6.
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAchtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAADRpbG9jAAAA"
    "AERAAAIAAQAAAAAB7AABAAAAAAAAAC4AAgAAAAACGgABAAAAAAAAACQAAAA4aWluZgAAAAAAAgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZl"
    "AgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAABB2lwcnAAAADmaXBjbwAAAHZodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH/"
    "/wNwAAADAJAAAAMAAAMAHroCQGEAAQAqQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbq5Ka5uAhoMCAAAAMDIAAAAwAhYgABAAZEAcFzwIkAAAATY29s"
    "cm5jbHgAAQANAAaAAAAAFGlzcGUAAAAAAAAAQAAAAEAAAAAoY2xhcAAAADAAAAABAAAAIAAAAAH////wAAAAAv///+AAAAACAAAAEHBpeGkAAAAA"
    "AwgICAAAAAlpcm90AwAAABlpcG1hAAAAAAAAAAEAAQaBAgMFhIYAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAAFptZGF0AAAAKigBrxmA94SF"
    "N//ioz/l6V/rIn7/64Q66qm/2Dq1/3q84wAC/I57stAkrgAAAAZFeGlmAABNTQAqAAAACAABARIAAwAAAAEABgAAAAAAAA=="
)


@pytest.mark.parametrize("name", ["IMG_0.HEIC", "upload"])
def test_heic_is_read_and_turned_once(tmp_path, name):
    path = write(tmp_path / name, HEIC)
    expected = np.zeros((48, 32), bool)
    expected[:16, 16:] = True
    assert image_size(path) == (32, 48) and is_image(tmp_path / "IMG_0.HEIC")
    np.testing.assert_array_equal(read_pixels(path)[..., 0] > 127, expected)


def test_other_formats_are_counted_and_named(tmp_path):
    (problem,) = passed_over(tmp_path, [tmp_path / name for name in ("a.GIF", "b.cr2", "c.jpg", "d.txt")])
    assert "2 pictures" in str(problem) and "a.GIF, b.cr2" in str(problem)
    assert passed_over(tmp_path, [tmp_path / "c.jpg"]) == []


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "<i2", "<u4", "<f4", ">f8"])
@pytest.mark.parametrize("options", [{}, {"compression": "zlib", "tile": (16, 16)}, {"bigtiff": True}])
def test_a_deep_tiff_reads_alike_however_it_is_laid_out(tmp_path, dtype, options):
    path, stored = tmp_path / "a.tif", DEEP.astype(dtype)
    for pixels, layout, expected in (
        (stored, {"photometric": "rgb"}, DEEP),
        (stored.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, DEEP),
        (stored[..., :2], {"photometric": "minisblack", "extrasamples": ["unassalpha"]}, DEEP[..., 0]),
        ((4095 - DEEP[..., 0]).astype(dtype), {"photometric": "miniswhite"}, DEEP[..., 0]),
    ):
        tifffile.imwrite(path, pixels, **layout, **options)
        np.testing.assert_array_equal(read_pixels(path), read_pixels(expected))


def test_lzw_is_read_in_separate_planes_too(tmp_path):
    lzw = [cv2.IMWRITE_TIFF_COMPRESSION, 5, cv2.IMWRITE_TIFF_ROWSPERSTRIP, 40]
    cv2.imwrite(str(path := tmp_path / "a.tif"), DEEP[..., ::-1], lzw)
    np.testing.assert_array_equal(read_pixels(path), read_pixels(DEEP))
    # Three planes, one below the other with a strip each, are a planar file but for the tags.
    tifffile.imwrite(path, DEEP.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    stacked = write(tmp_path / "b.tif", b"")
    Image.fromarray(np.vstack(DEEP.transpose(2, 0, 1))).save(stacked, compression="tiff_lzw", strip_size=40 * 56 * 2)
    shift = path.stat().st_size
    write(path, path.read_bytes() + stacked.read_bytes())
    with tifffile.TiffFile(stacked) as source, tifffile.TiffFile(path, mode="r+b") as file:
        tags = file.pages[0].tags
        tags["StripOffsets"].overwrite([offset + shift for offset in source.pages[0].dataoffsets])
        tags["StripByteCounts"].overwrite(source.pages[0].databytecounts)
        tags["Compression"].overwrite(5)
    np.testing.assert_array_equal(read_pixels(path), read_pixels(DEEP))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_is_turned_as_pillow_turns_a_photo(tmp_path, orientation):
    tifffile.imwrite(plain := tmp_path / "a.tif", DEEP[..., 0], extratags=[(274, "H", 1, orientation)])
    Image.fromarray(DEEP[..., 0]).save(lzw := tmp_path / "b.tif", compression="tiff_lzw", tiffinfo={274: orientation})
    photo = Image.fromarray(read_pixels(DEEP[..., 0]))
    photo.getexif()[274] = orientation
    expected = ImageOps.exif_transpose(photo)
    for path in (plain, lzw):
        assert image_size(path) == expected.size
        np.testing.assert_array_equal(read_pixels(path), expected)


@pytest.mark.parametrize("pixels", [DEEP[..., 0], noise(56, 40)[..., 0]], ids=["deep", "8-bit"])
@pytest.mark.parametrize(("first", "marked"), [(False, 1), (True, 1), (False, 0)])
def test_a_tiffs_thumbnail_is_passed_over(tmp_path, pixels, first, marked):
    pages = [(pixels, 0), (pixels[::8, ::8], marked)]
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        for page, kind in reversed(pages) if first else pages:
            file.write(page, subfiletype=kind)
    assert image_size(path) == (56, 40)
    np.testing.assert_array_equal(read_pixels(path), read_pixels(pixels))
    np.testing.assert_array_equal(read_mask(path), pixels)


def icc_profile(space, gamma, primaries=()):
    """A version 2 profile: a gamma, and for RGB the primaries' XYZ."""

    def xyz(values):
        return b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(65536 * value) for value in values))

    curve, white = b"curv\0\0\0\0" + struct.pack(">IH2x", 1, round(256 * gamma)), xyz((0.9642, 1, 0.8249))
    tags = {b"wtpt": white} if primaries else {b"wtpt": white, b"kTRC": curve}
    for letter, primary in zip((b"r", b"g", b"b"), primaries, strict=False):
        tags |= {letter + b"XYZ": xyz(primary), letter + b"TRC": curve}
    table, body, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for name, content in tags.items():
        table, body = table + name + struct.pack(">II", start + len(body), len(content)), body + content
    header = struct.pack(">I4xI4s4s4s12x4s28x", start + len(body), 2 << 24, b"mntr", space, b"XYZ ", b"acsp")
    return (header + white[8:]).ljust(128, b"\0") + table + body


def srgb_levels(linear):
    linear = np.clip(linear, 0, 1)
    return 255 * np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def test_a_profiles_colours_become_srgb(tmp_path):
    prophoto = [(0.7977, 0.2880, 0), (0.1352, 0.7119, 0), (0.0313, 0.0001, 0.8249)]
    srgb = [(0.4361, 0.2225, 0.0139), (0.3851, 0.7169, 0.0971), (0.1431, 0.0606, 0.7141)]
    profile, stored = icc_profile(b"RGB ", 1.8, prophoto), noise() // 8 + 120
    expected = srgb_levels((stored / 255) ** 1.8 @ prophoto @ np.linalg.inv(srgb))
    for suffix in ("png", "tif", "webp"):
        Image.fromarray(stored).save(path := tmp_path / f"a.{suffix}", icc_profile=profile, lossless=True)
        for source in (path, Image.open(path)):
            np.testing.assert_allclose(read_pixels(source), expected, atol=1.5)
    tifffile.imwrite(deep := tmp_path / "b.tif", stored.astype(np.uint16) * 257, photometric="rgb", iccprofile=profile)
    for path in (deep, write_dicom(tmp_path / "a.dcm", stored, "RGB", ICCProfile=profile)):
        np.testing.assert_allclose(read_pixels(path), expected, atol=1.5)
    Image.fromarray(stored[..., 0]).save(path := tmp_path / "grey.png", icc_profile=icc_profile(b"GRAY", 1.0))
    np.testing.assert_allclose(read_pixels(path)[..., 1], srgb_levels(stored[..., 0] / 255), atol=1.5)


def test_an_srgb_a_damaged_or_an_unfitting_profile_changes_nothing(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for profile in (srgb, srgb[:200], b"nonsense", icc_profile(b"GRAY", 1.0)):
        Image.fromarray(noise()).save(path := tmp_path / "a.png", icc_profile=profile)
        np.testing.assert_array_equal(read_pixels(path), noise())


@pytest.mark.parametrize("name", ["a.dcm", "IM0001"])
@pytest.mark.parametrize("implicit", [True, False])
def test_dicom_needs_no_preamble(tmp_path, name, implicit):
    content = pydicom.Dataset(pydicom.dcmread(write_dicom(tmp_path / "whole.dcm", DEEP[..., 0])))
    content.save_as(path := tmp_path / name, implicit_vr=implicit, little_endian=True)
    assert b"DICM" not in path.read_bytes() and is_image(path) and image_size(path) == (56, 40)
    np.testing.assert_array_equal(read_pixels(path), read_pixels(DEEP[..., 0]))


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_an_inverse_presentation_is_inverted_once(tmp_path, photometric):
    path = write_dicom(tmp_path / "a.dcm", 4095 - DEEP[..., 0], photometric, PresentationLUTShape="INVERSE")
    np.testing.assert_array_equal(read_pixels(path), read_pixels(DEEP[..., 0]))


def encapsulated(path, stream, syntax, **tags):
    content = pydicom.dcmread(write_dicom(path, DEEP[..., 0], **tags))
    content.PixelData, content.file_meta.TransferSyntaxUID = pydicom.encaps.encapsulate([stream]), syntax
    content["PixelData"].VR = "OB"
    content.save_as(path)
    return path


def test_twelve_bit_jpeg_names_its_decoder(tmp_path):
    if "pylibjpeg" in pydicom.pixels.get_decoder(pydicom.uid.JPEGExtended12Bit).available_plugins:
        pytest.skip("the decoder is installed")
    with refused("a.dcm: .*12-bit JPEG.*pip install pylibjpeg pylibjpeg-libjpeg"):
        read_pixels(encapsulated(tmp_path / "a.dcm", b"\xff\xd8", pydicom.uid.JPEGExtended12Bit, BitsStored=12))


def test_a_file_that_aborts_the_decoder_gets_a_message_and_the_next_is_read(tmp_path):
    # Lossless JPEG with 99 bits a sample and stray bytes between its markers.
    stream = bytes.fromhex("ffd8 0000 ffc3 000b 63 0028 0038 01 011100 ffda 0008 01 0100 010000") + bytes(50)
    with refused("bad.dcm: cannot be read as DICOM"):
        read_pixels(encapsulated(tmp_path / "bad.dcm", stream, pydicom.uid.JPEGLosslessSV1))
    content = pydicom.dcmread(write_dicom(path := tmp_path / "good.dcm", DEEP[..., 0]))
    content.compress(pydicom.uid.RLELossless, encoding_plugin="pydicom")
    content.save_as(path)
    np.testing.assert_array_equal(read_pixels(path), read_pixels(DEEP[..., 0]))


def test_a_damaged_file_of_any_format_gives_a_picture_or_a_message(tmp_path):
    rng = np.random.default_rng(0)
    paths = [write(tmp_path / f"a.{suffix}", noise(24, 16)) for suffix in ("jpg", "png", "tif", "bmp", "webp")]
    paths += [write(tmp_path / "a.heic", HEIC), write_dicom(tmp_path / "a.dcm", DEEP[..., 0])]
    for name in ("deep.png", "deep.tif"):
        cv2.imwrite(str(tmp_path / name), DEEP)
        paths.append(tmp_path / name)
    for path in paths:
        whole = path.read_bytes()
        with refused(path.name):
            read_pixels(write(path, whole[: len(whole) * 2 // 3]))
        for _ in range(20):
            content = bytearray(whole)
            content[rng.integers(-150, 400)] = rng.integers(256)
            try:
                assert read_pixels(write(path, bytes(content))).shape[2] == 3
            except UserError as error:
                assert str(error).startswith(str(path)) and "\n" not in str(error)


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.jpg")
    with refused("a.jpg: .*not a file"):
        read_pixels(tmp_path / "a.jpg")
