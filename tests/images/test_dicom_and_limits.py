import struct
import zlib

import gdcm
import numpy as np
import pydicom
import pytest
from helpers import noise, refused, train_tiny, with_orientation, write, write_dicom
from PIL import Image

from dinodental import files
from dinodental.images import reading
from dinodental.images.inputs import find_images
from dinodental.images.reading import image_size, read_pixels

RAMP = (np.random.default_rng(0).integers(0, 4096, (40, 60))).astype(np.uint16)


def compress(path, syntax):
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(path)), reader.Read()
    (
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax))),
        change.SetInput(reader.GetImage()),
    )
    assert change.Change()
    writer.SetFileName(str(path)), writer.SetFile(reader.GetFile()), writer.SetImage(change.GetOutput()), writer.Write()
    assert pydicom.dcmread(path).file_meta.TransferSyntaxUID.is_compressed
    return path


def test_one_radiograph_reads_alike_however_it_is_stored(tmp_path):
    expected = read_pixels(write(tmp_path / "a.png", RAMP))
    tags = {"RescaleSlope": 2, "RescaleIntercept": -1024, "WindowCenter": 900, "WindowWidth": 500}
    paths = [
        write_dicom(tmp_path / "plain.dcm", RAMP),
        write_dicom(tmp_path / "IM0001", 4095 - RAMP, "MONOCHROME1"),
        write_dicom(tmp_path / "1.2.840.113", RAMP, **tags),
        write_dicom(tmp_path / "BOTH.DCM", 4095 - RAMP, "MONOCHROME1", **tags),
        write_dicom(tmp_path / "signed.dcm", RAMP.astype(np.int16) - 2000),
        *(
            compress(write_dicom(tmp_path / f"{syntax}.dcm", RAMP), syntax)
            for syntax in ("RLELossless", "JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless")
        ),
    ]
    for path in paths:
        assert image_size(path) == (60, 40)
        np.testing.assert_array_equal(read_pixels(path), expected, err_msg=path.name)
    write(tmp_path / "README", "no image"), write(tmp_path / "DICOMDIR", paths[0].read_bytes())
    assert {image.path for image in find_images([tmp_path])} == {*paths, tmp_path / "a.png"}


def test_one_radiograph_gives_one_picture_in_8_bits_or_16(tmp_path):
    grey = noise()[..., 0] // 4
    paths = [
        write_dicom(tmp_path / "8.dcm", grey, WindowCenter=32, WindowWidth=64),
        write_dicom(tmp_path / "16.dcm", grey.astype(np.uint16) * 16),
        write_dicom(tmp_path / "inverse.dcm", 255 - grey, "MONOCHROME1"),
    ]
    for path in paths:
        np.testing.assert_array_equal(read_pixels(path)[..., 0], np.rint(grey / 63 * 255))


def table(entries, bits, first=0, packed=False):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [len(entries), first % 65536, bits])
    item.add_new("LUTData", "OW", entries.astype("u1" if packed else "<u2").tobytes())
    return [item]


def palette(*channels):
    tags = {}
    for colour, entries in zip(("Red", "Green", "Blue"), channels, strict=True):
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [len(entries), 0, 8 * entries.itemsize]
        tags[f"{colour}PaletteColorLookupTableData"] = entries.tobytes()
    return tags


CURVE = np.sqrt(np.linspace(0, 1, 4096))


@pytest.mark.parametrize(
    ("stored", "photometric", "tags"),
    [
        (RAMP, "MONOCHROME2", {"VOILUTSequence": table(CURVE * 4095, 12)}),
        (RAMP, "MONOCHROME2", {"VOILUTSequence": table(CURVE * 255, 8)}),
        (RAMP, "MONOCHROME2", {"VOILUTSequence": table(CURVE * 255, 8, packed=True)}),
        (4095 - RAMP, "MONOCHROME2", {"VOILUTSequence": table(CURVE[::-1] * 65535, 16)}),
        (RAMP, "MONOCHROME1", {"VOILUTSequence": table((1 - CURVE) * 4095, 12)}),
        (4095 - RAMP, "MONOCHROME2", {"ModalityLUTSequence": table(CURVE[::-1] * 4095, 12)}),
        (
            RAMP,
            "MONOCHROME2",
            {"RescaleSlope": 1, "RescaleIntercept": -1024, "VOILUTSequence": table(CURVE * 4095, 12, -1024)},
        ),
        (
            4095 - RAMP,
            "MONOCHROME2",
            {"ModalityLUTSequence": table(np.arange(4096)[::-1], 16), "VOILUTSequence": table(CURVE * 4095, 12)},
        ),
        (RAMP, "MONOCHROME2", {"PresentationLUTSequence": table(CURVE * 65535, 16)}),
        (RAMP, "PALETTE COLOR", palette(*[(CURVE * 255).astype("u1")] * 3)),
    ],
)
def test_lookup_tables_are_applied(tmp_path, stored, photometric, tags):
    curve = CURVE[RAMP]
    expected = (curve - curve.min()) / np.ptp(curve) * 255
    assert (
        np.abs(read_pixels(write_dicom(tmp_path / "a.dcm", stored, photometric, **tags))[..., 0] - expected).mean()
        < 1.5
    )


def test_a_sigmoid_window_is_a_curve_and_is_applied(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", RAMP, VOILUTFunction="SIGMOID", WindowCenter=2048, WindowWidth=1000)
    assert np.abs(read_pixels(path)[..., 0] - 255 / (1 + np.exp(-4 * (RAMP - 2048.0) / 1000))).max() < 1


def test_a_palette_gives_its_colours_from_8_bits_or_16(tmp_path):
    colours, indices = noise(256, 1)[0] // 2, noise()[..., 0]
    for entries in (colours, colours.astype("<u2") * 257):
        path = write_dicom(tmp_path / "a.dcm", indices, "PALETTE COLOR", **palette(*entries.T))
        np.testing.assert_array_equal(read_pixels(path), colours[indices])


@pytest.mark.parametrize("words", [RAMP << 4 | 5, (RAMP.astype(np.int16) - 2048) << 4, RAMP])
def test_the_high_bit_says_where_the_values_lie(tmp_path, words):
    path = write_dicom(tmp_path / "a.dcm", words, BitsStored=12, HighBit=15)
    np.testing.assert_array_equal(read_pixels(path), read_pixels(RAMP))


@pytest.mark.parametrize("syntax", ["JPEGLosslessProcess14_1", "JPEG2000Lossless", "JPEGLSLossless"])
def test_a_codec_overrides_the_planar_flag(tmp_path, syntax):
    content = pydicom.dcmread(compress(write_dicom(tmp_path / "a.dcm", noise(), "RGB"), syntax))
    content.PlanarConfiguration = 1
    content.save_as(tmp_path / "a.dcm")
    np.testing.assert_array_equal(read_pixels(tmp_path / "a.dcm"), noise())


def test_a_large_image_is_converted_in_strips_to_the_same_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "STRIP", 700)
    np.testing.assert_array_equal(read_pixels(write(tmp_path / "a.png", noise())), noise())


def test_colour_dicom_keeps_its_values(tmp_path):
    np.testing.assert_array_equal(read_pixels(write_dicom(tmp_path / "b.dcm", noise(), "RGB")), noise())


def test_a_volume_and_a_cut_file_are_refused_by_name(tmp_path):
    with refused("cbct.dcm: holds 3 frames"):
        read_pixels(write_dicom(tmp_path / "cbct.dcm", np.stack([RAMP] * 3)))
    with refused("cut.dcm: cannot be read as DICOM"):
        read_pixels(write(tmp_path / "cut.dcm", write_dicom(tmp_path / "a.dcm", RAMP).read_bytes()[:-500]))


def test_a_patients_header_shapes_the_split_and_reaches_no_output(tmp_path, command):
    data, out = tmp_path / "set", tmp_path / "out"
    for number in range(20):
        write_dicom(data / f"images/{number}.dcm", noise(seed=number)[..., 0], PatientID=f"Secret{number // 4}")
        write(data / f"labels/{number}.txt", "0 0.5 0.5 0.2 0.2")
    run = train_tiny(data, out / "run")
    held = [int(name[7:-4]) // 4 for name in files.read_json(run / "private.json")["splits"]["val"]]
    assert len(held) == 4 and len(set(held)) == 1
    photo = with_orientation(tmp_path / "photo.jpg", noise(), 6)
    printed = [
        command("inspect", data, "--out", out / "inspected"),
        command("evaluate", run, data, "--split", "all", "--keep-leaks", "--out", out / "scores"),
        command("predict", run, data, photo, "--save-labels", "labelme", "--out", out / "found"),
    ]
    assert (
        [status for status, *_ in printed] == [0] * 3
        and "of 5 patients" in printed[1][1]
        and "Secret" not in str(printed)
    )
    assert not [path for path in out.rglob("*") if path.is_file() and b"Secret" in path.read_bytes()]


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("side", [10_600, 60_000])
def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path, side):
    content = bytearray(write(tmp_path / "a.png", noise()).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    for path in (
        write(tmp_path / "a.png", bytes(content)),
        write_dicom(tmp_path / "a.dcm", RAMP, Rows=side, Columns=side),
    ):
        with refused("above the limit of 110 megapixels"):
            read_pixels(path)


@pytest.mark.filterwarnings("ignore:Image size")
def test_a_hundred_megapixels_are_within_the_limit(tmp_path):
    assert image_size(write(tmp_path / "a.png", Image.new("1", (12_000, 9_000)))) == (12_000, 9_000)


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
ENTITIES = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (files.read_yaml, ALIASES, "aliases expand past"),
        (files.read_xml, f'<!DOCTYPE a [<!ENTITY e0 "x">{ENTITIES}]><a>&e9;</a>', "XML entities"),
        *((files.read_json, "[" * n + "]" * n, "nested deeper") for n in (65, 100_000)),
        *((files.read_yaml, "a: " + "[" * n + "]" * n, "nested deeper") for n in (64, 100_000)),
        *((files.read_xml, "<a>" * n + "</a>" * n, "nested deeper") for n in (65, 100_000)),
    ],
    ids=range(8),
)
def test_bombs_are_refused(tmp_path, reader, content, message):
    with refused(f"bomb: .*{message}"):
        reader(write(tmp_path / "bomb", content))


@pytest.mark.parametrize(
    ("reader", "megabytes"), [(files.read_json, 400), (files.read_text, 64), (files.read_xml, 4), (files.read_yaml, 1)]
)
def test_a_label_file_past_its_limit_is_not_read(tmp_path, reader, megabytes):
    with (tmp_path / "big").open("wb") as file:
        file.truncate((megabytes << 20) + 1)
    with refused(f"big: is above the limit of {megabytes} MB"):
        reader(tmp_path / "big")
