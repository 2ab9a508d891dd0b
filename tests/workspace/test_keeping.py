"""What a workspace keeps of pixels, patients and readings."""

import io
import json
import shutil

import cv2
import numpy as np
import pytest
from helpers import REPOSITORY, noise, read, refused, with_orientation, write_dicom
from PIL import Image, ImageCms

from dinodental.data.splits.patients import patients_of
from dinodental.images.exact import read_exact
from dinodental.images.reading import read_pixels
from dinodental.structures.reviews import Review
from dinodental.workspace.classes import Description
from dinodental.workspace.format import read_description
from dinodental.workspace.proposals import Proposals
from dinodental.workspace.storage import Workspace
from dinodental.workspace.stored import Viewer

RELEASED = REPOSITORY / "tests/released/172de7d"
DESCRIPTION = Description(task="detect", classes=[{"name": "Caries", "id": 1}])
DEEP = np.random.default_rng(0).integers(0, 4096, (40, 60), np.uint16)
PROPOSED = {"class": "Caries", "box": [1, 1, 9, 9], "score": 0.8}


def propose(image):
    return Proposals("run", "", 0, Review(findings=[PROPOSED]))


@pytest.fixture
def own(tmp_path):
    with Workspace.opened(tmp_path / "own", DESCRIPTION) as workspace:
        yield workspace


def add(workspace, path):
    return workspace.add(read_exact(path), propose)[0]


def edit(workspace, key, reader, is_signed=False, box=None, **more):
    review = workspace.stored(key).review.model_dump() | more
    if box:
        review["findings"][0] |= {"box": box, "state": "accepted", "origin": "corrected", "by": reader}
    review["reviewed"] = {"by": reader, "at": "2026-01-02T03:04:05Z"} if is_signed else None
    workspace.save(key, Review.model_validate(review), Viewer(reader))


def kept_copy(workspace, source):
    """Adds the image, and checks what holds for every copy."""
    entry = add(workspace, source)
    copy = workspace.folder / "images" / entry["file"]
    assert np.array_equal(read_pixels(copy), read_pixels(source)) and b"Secret" not in copy.read_bytes()
    assert np.array_equal(read_pixels(shown := workspace.picture(entry["id"])), read_pixels(source))
    assert Image.open(shown).mode in ("L", "RGB", "CMYK") and shown.suffix != ".tif"
    assert workspace.add(read_exact(copy), propose) == (entry, False)
    return copy


@pytest.mark.parametrize(
    "mode, options", [("RGB", {}), ("RGB", {"progressive": True}), ("L", {"restart_marker_rows": 1}), ("CMYK", {})]
)
def test_a_jpeg_keeps_its_compressed_data_and_loses_its_header(own, tmp_path, mode, options):
    picture, plain, exif = Image.fromarray(noise()).convert(mode), io.BytesIO(), Image.Exif()
    exif[0x0112], exif[0x010E] = 6, "Secret Jane"
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    picture.save(plain, "JPEG", **options)
    picture.save(
        source := tmp_path / "a.jpg", exif=exif, comment="Secret", xmp=b"Secret", icc_profile=profile, **options
    )
    source.write_bytes(source.read_bytes() + b"\xff\xd8Secret, as a phone appends a video")
    copy = kept_copy(own, source).read_bytes()
    assert copy.endswith(plain.getvalue()[plain.getvalue().index(b"\xff\xdb") :]) and b"ICC" not in copy


@pytest.mark.parametrize(
    "stored, tags, expected",
    [
        (DEEP, {}, DEEP),
        (DEEP, {"photometric": "MONOCHROME1", "BitsStored": 12, "HighBit": 11}, 4095 - DEEP),
        ((DEEP >> 5).astype(np.uint8), {}, DEEP >> 5),
        (DEEP.astype(np.int16) - 1000, {}, DEEP - 1000.0),
        (DEEP, {"PixelPaddingValue": int(DEEP[0, 0])}, np.where(DEEP[0, 0] == DEEP, np.nan, DEEP)),
    ],
)
def test_a_dicom_keeps_its_values(own, tmp_path, stored, tags, expected):
    copy = kept_copy(own, write_dicom(tmp_path / "a.dcm", stored, **tags))
    assert np.array_equal(cv2.imread(str(copy), cv2.IMREAD_UNCHANGED), expected, equal_nan=True)


@pytest.mark.parametrize(
    "name, values",
    [
        ("a.png", DEEP),
        ("a.png", np.dstack([DEEP, DEEP // 2, DEEP * 9])),
        ("a.tif", DEEP / np.float32(7)),
        ("a.bmp", noise()),
    ],
)
def test_other_files_keep_their_values_also_when_turned(own, tmp_path, name, values):
    cv2.imwrite(str(tmp_path / name), values)
    copy = kept_copy(own, tmp_path / name)
    own.turn(copy.stem, Review(turn=1), propose)
    turned = copy.with_name(own.stored(copy.stem).file)
    for path, expected in ((copy, values), (turned, np.rot90(values, -1))):
        assert np.array_equal(cv2.imread(str(path), cv2.IMREAD_UNCHANGED), expected)
    assert add(own, turned)["id"] == copy.stem


def test_a_turned_jpeg_is_not_compressed_again(own, tmp_path):
    key = add(own, source := with_orientation(tmp_path / "a.jpg", noise(), 6))["id"]
    for revision, (turn, change) in enumerate([(4, np.fliplr), (0, np.asarray)]):
        own.turn(key, Review(turn=turn, revision=revision), propose)
        assert np.array_equal(read_pixels(own.picture(key)), change(read_pixels(source)))
    assert not own.stored(key).readings


def test_a_dicoms_patient_is_a_code_of_this_workspace_alone(own, tmp_path):
    tags = {"PixelSpacing": [0.2, 0.1], "PatientOrientation": ["L", "F"]}
    files = [
        write_dicom(tmp_path / f"{n}.dcm", np.roll(DEEP, n), PatientID=f"Secret-{n // 2}", **tags) for n in range(4)
    ]
    entries = [add(own, file) for file in files]
    assert [entry["header_code"] == own.codes.of(" secret-0") for entry in entries] == [True, True, False, False]
    assert (entries[0]["spacing"]["x"], entries[0]["spacing"]["y"]) == (0.1, 0.2)
    own.turn(entries[0]["id"], Review(turn=4), propose)
    for entry in entries:
        edit(own, entry["id"], "Ana", is_signed=True)
    records = sorted(read(own.folder).records, key=lambda record: record.name)
    a, b, c, d = patients_of(records, None)
    assert a == b != c == d and [record.patient_orientation for record in records[:2]] == [("R", "F"), ("L", "F")]
    assert not any(b"ecret" in path.read_bytes() for path in own.folder.rglob("*") if path.is_file())
    with Workspace.opened(tmp_path / "other", DESCRIPTION) as other:
        assert other.codes.of("Secret-0") != a
    assert Workspace(own.folder, DESCRIPTION).codes.of("Secret-0") == a
    (own.folder / "patients.key").unlink()
    with refused("patients.key: is missing"):
        Workspace(own.folder, DESCRIPTION)


def test_an_edit_changes_no_proposal_no_other_reading_and_no_history(own):
    key = add(own, noise())["id"]
    proposals = own.stored(key).proposals
    edit(own, key, "", patient="p1")
    assert not own.stored(key).readings
    edit(own, key, "Ana", is_signed=True, box=[2, 2, 9, 9])
    edit(own, key, "Ana", is_signed=True, patient="p2")
    edit(own, key, "ana", is_signed=False, box=[3, 3, 9, 9])
    edit(own, key, "ANA", is_signed=True)
    edit(own, key, "Ben", box=[4, 4, 9, 9])
    with refused("has no reviewed image"):
        read(own.folder)
    edit(own, key, "Ben", is_signed=True)
    stored = own.stored(key)
    assert stored.proposals == proposals and proposals.findings[0].box == (1, 1, 9, 9)
    assert {name: reading.findings[0].box[0] for name, reading in stored.readings.items()} == {"Ana": 3, "Ben": 4}
    assert [(old.reviewed.by, old.findings[0].box[0]) for old in stored.history] == [("Ana", 2), ("ANA", 3), ("Ben", 4)]
    assert read(own.folder).records[0].annotations[0].box == (4, 4, 9, 9)
    assert read(own.folder, reader="Ana").records[0].annotations[0].box == (3, 3, 9, 9)
    assert "not blind" in read(own.folder, reader="Ben").problems[0].message  # he went on from her marks


def test_the_released_workspace_opens_whole(tmp_path):
    folder = shutil.copytree(RELEASED / "workspace", tmp_path / "own")
    old = {path.stem: json.loads(path.read_text()) for path in folder.glob("reviews/*")}
    labels = [(r.name, r.patient, [a.box for a in r.annotations], r.proposals) for r in read(folder).records]
    assert sorted((patient, len(boxes), len(own)) for _, patient, boxes, own in labels) == [
        ("of ana", 2, 1),
        ("of ben", 2, 1),
    ]
    for _ in range(2):
        with Workspace.opened(folder, read_description(folder)) as workspace:
            for key, before in old.items():
                stored = workspace.stored(key)
                assert stored.review == Review.model_validate(before["review"]) and len(stored.proposals.findings) == 2
                assert [stored.name, stored.model, stored.doubt] == [
                    before[part] for part in ("name", "model", "doubt")
                ]
                assert [own.reviewed for own in stored.history] == [stored.review.reviewed] * bool(
                    before["review"]["reviewed"]
                )
                original = RELEASED / "mouths/train/images" / stored.name.replace(".png", ".jpg")
                assert add(workspace, original)["id"] == add(workspace, folder / "images" / stored.file)["id"] == key
            assert sorted(name for key in old for name in workspace.stored(key).readings) == ["Ana", "Ben", "Cy"]
    assert read_description(folder).format_version == 2
    assert [(r.name, r.patient, [a.box for a in r.annotations], r.proposals) for r in read(folder).records] == labels
