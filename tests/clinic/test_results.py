"""Millimetres and ``predict --dicom``, checked with dicom3tools and DCMTK."""

import csv
import json
import re
import subprocess
from dataclasses import replace

import cv2
import numpy as np
import pydicom
import pytest
import torch
from helpers import Scripted, config, model_of, noise, refused, write
from partners import radiograph
from PIL import Image
from pycocotools import mask as coco_mask
from pydicom.sr.codedict import codes
from serving import CLASSES, LESIONS, MARKUP, TEETH

from dinodental.api import predicting
from dinodental.api.predicting import predict_folder
from dinodental.outputs.dicom.codes import tooth_code
from dinodental.structures.orientation import Orientation
from dinodental.teeth.numbers import ARCHES

KINDS = ("capture", "state", "report")
SIZES = config({"INPUT": {"MIN_SIZE_TEST": 288, "MAX_SIZE_TEST": 384}})


def bright_region(image):
    """A network that outlines whatever is bright."""
    bright = image[0] > 200
    if not bright.any():
        return {
            "boxes": np.zeros((0, 4)),
            "labels": np.zeros(0, int),
            "scores": np.zeros(0),
            "masks": np.zeros((0, 1, 1)),
        }
    x, y, width, height = cv2.boundingRect(bright.numpy().astype(np.uint8))
    mask = cv2.resize(
        bright[y : y + height, x : x + width].float().numpy(), (200, 200), interpolation=cv2.INTER_NEAREST
    )
    return {"boxes": [[x, y, x + width, y + height + 0.0]], "labels": [0], "scores": [0.875], "masks": mask[None]}


@pytest.fixture
def predict(tmp_path, monkeypatch):
    """Predicts the folder ``in`` into a new folder, by default with the model of bright regions."""
    run, outs = write(tmp_path / "model.onnx", "weights"), iter(range(99))

    def call(model=None, out=None, **options):
        model = model or model_of(bright_region, "instance", SIZES, ["Caries"])
        monkeypatch.setattr(predicting, "load_model", lambda *_: model)
        out = out or tmp_path / f"out{next(outs)}"
        assert not predict_folder(run, [tmp_path / "in"], out, **{"dicom": True} | options)
        return out

    return call


@pytest.fixture
def with_teeth(monkeypatch):
    return Scripted(monkeypatch, "run", CLASSES, TEETH + LESIONS).model


def scene(region):
    """A grey slope with a bright region."""
    return np.where(region, np.linspace(2600, 2700, 384), np.linspace(500, 2000, 384)).astype(np.uint16)


def rectangle(x, y, width, height):
    region = np.zeros((288, 384), bool)
    region[y : y + height, x : x + width] = True
    return region


def results(out, stem="a"):
    return {path.stem: pydicom.dcmread(path) for path in (out / "dicom" / stem).iterdir()}


def items(dataset, meaning):
    found = (item for element in dataset.iterall() if element.keyword == "ContentSequence" for item in element.value)
    return [item for item in found if item.ConceptNameCodeSequence[0].CodeMeaning == meaning]


def numbers(report, meaning):
    return [float(item.MeasuredValueSequence[0].NumericValue) for item in items(report, meaning)]


def coded(report, meaning):
    found = (item.ConceptCodeSequence[0] for item in items(report, meaning))
    return [(code.CodeValue, code.CodingSchemeDesignator, code.CodeMeaning) for code in found]


def words(dataset):
    return " ".join(str(element.value) for element in dataset.iterall() if element.VR in ("LO", "ST", "LT", "UT"))


def validate(folder, source):
    """Returns the source as DCMTK shows it through the presentation state."""
    for path in folder.iterdir():
        said = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace").stderr
        assert re.search("SCImage|PresentationState|ComprehensiveSR", said) and "Error" not in said, said
    dump = subprocess.run(["dsrdump", folder / "report.dcm"], capture_output=True, text=True, check=True)
    assert "UNVERIFIED" in dump.stdout and not re.search("^[EF]:", dump.stderr, re.MULTILINE)
    if (folder / "state.dcm").exists():
        subprocess.run(["dcmp2pgm", "-p", folder / "state.dcm", source, folder.parent / "shown.pgm"], check=True)
        return np.array(Image.open(folder.parent / "shown.pgm"))


@pytest.mark.parametrize(
    "change, tags",
    [
        (Orientation(), {"WindowCenter": [2048, 100], "WindowWidth": [4096, 50]}),
        (Orientation(mirrored=True), {"PatientOrientation": ["R", "F"], "RescaleSlope": 2, "RescaleIntercept": -9}),
        (Orientation(1), {"PatientOrientation": ["F", "R"]}),
        (Orientation(), {"PhotometricInterpretation": "MONOCHROME1"}),
    ],
    ids=["plain", "mirrored", "turned", "MONOCHROME1"],
)
def test_the_objects_are_valid_and_their_regions_lie_on_the_finding(predict, needs, tmp_path, change, tags):
    needs("dciodvfy", "dsrdump", "dcmp2pgm")
    upright = rectangle(40, 30, 20, 100) | rectangle(40, 110, 50, 20)  # an L, which shows any mirroring or turn
    region, pixels = change.pixels(upright), np.ascontiguousarray(change.pixels(scene(upright)))
    source = radiograph(
        tmp_path / "in/a.dcm", 1, 4095 - pixels if "PhotometricInterpretation" in tags else pixels, **tags
    )
    seen = []
    out = predict(model_of(lambda image: seen.append(image) or bright_region(image), "instance", SIZES, ["Caries"]))
    assert ((seen[0][0] > 200).numpy() == upright).all()  # so the image was turned for the model
    shown = validate(out / "dicom/a", source)
    assert shown[region].min() > shown[~region].max() + 30

    _, state, report = map(results(out).get, KINDS)
    (layer,) = (own for own in state.GraphicAnnotationSequence if own.GraphicLayer == "FINDINGS")
    for (shape,) in (layer.GraphicObjectSequence, items(report, "Image Region")):
        drawn = coco_mask.decode(coco_mask.frPyObjects([list(shape.GraphicData)], *region.shape))[..., 0]
        near = [morph(region.astype(np.uint8), np.ones((3, 3), np.uint8)) for morph in (cv2.erode, cv2.dilate)]
        assert (near[0] <= drawn).all() and (drawn <= near[1]).all() and (drawn != region).sum() < 10


def test_results_join_their_study_and_alone_name_the_patient(predict, with_teeth, needs, tmp_path):
    needs("dciodvfy", "dsrdump", "dcmp2pgm")
    name = {"SpecificCharacterSet": "ISO_IR 144", "PatientName": "Secret^Люда", "IssuerOfPatientID": "Клиника"}
    source = radiograph(tmp_path / "in/a.dcm", **name)
    write(tmp_path / "in/photo.png", noise(384, 288))
    out = predict(with_teeth)
    validate(out / "dicom/a", source)
    made = results(out)
    for result in made.values():
        assert (result.PatientName, result.IssuerOfPatientID) == ("Secret^Люда", "Клиника")
        assert (result.PatientID, result.StudyInstanceUID, result.StudyDate) == ("MRN-1", "2.25.11", "20260102")
        assert {own.value for own in result.iterall() if own.keyword == "ReferencedSOPInstanceUID"} == {"2.25.13"}
        assert "Research use only" in words(result) and "research only" in result.SeriesDescription
    assert len({"2.25.12", *(result.SeriesInstanceUID for result in made.values())}) == 4
    naming = {path.name for path in out.rglob("*.*") if re.search(rb"Secret|MRN-1|2\.25\.11\b", path.read_bytes())}
    assert naming == {f"{kind}.dcm" for kind in KINDS} and not (out / "dicom/photo").exists()

    report = made["report"]
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    caries, own = coded(report, "Finding")
    assert caries == ("80967001", "SCT", "Dental caries") and own[1:] == ("99DINODENTAL", MARKUP)
    assert [site[0] for site in coded(report, "Finding Site")] == ["866006002", "863898000"]  # of 36 and 37
    assert numbers(report, "Certainty of Finding") == [90, 60] and numbers(report, "Width") == [2, 2]
    assert items(report, "Algorithm Name")[0].TextValue == "model.onnx"
    overlay, capture = np.array(Image.open(out / "overlays/a.jpg")), made["capture"].pixel_array
    assert np.abs(capture[: len(overlay)] - overlay.astype(int)).mean() < 8 and len(capture) > len(overlay)


def test_the_same_image_and_model_give_the_same_uids_and_no_others_do(predict, tmp_path):
    def uids(**options):
        return {result.SOPInstanceUID for result in results(predict(**options)).values()}

    radiograph(tmp_path / "in/a.dcm", 1, scene(rectangle(9, 9, 9, 9)))
    first = uids()
    image = pydicom.dcmread(tmp_path / "in/a.dcm")
    image.compress(pydicom.uid.RLELossless, generate_instance_uid=False)
    image.save_as(tmp_path / "in/a.dcm")
    assert uids() == first
    others = [uids(threshold=0.3)]
    radiograph(tmp_path / "in/a.dcm", 1, scene(rectangle(50, 9, 9, 9)))  # from a device that uses a UID twice
    others.append(uids())
    write(tmp_path / "model.onnx", "retrained")
    assert len(first.union(*others, uids())) == 12


def test_an_image_that_was_not_assessed_never_has_no_findings(predict, needs, tmp_path):
    needs("dciodvfy", "dsrdump", "dcmp2pgm")
    blank = radiograph(tmp_path / "in/blank.dcm", 1, np.full((288, 384), 7, np.uint16))
    radiograph(tmp_path / "in/sound.dcm", 2)
    out = predict(model_of(lambda image: bright_region(0 * image), "instance", SIZES, ["Caries"]))
    validate(out / "dicom/blank", blank)
    for kind in KINDS:
        said = words(results(out, "blank")[kind])
        assert "Not assessed" in said and not re.search("(no|without) findings", said, re.IGNORECASE)
        assert "No findings" in words(results(out, "sound")[kind])


def test_a_model_for_teeth_reports_teeth_and_claims_no_health(predict, monkeypatch, tmp_path):
    radiograph(tmp_path / "in/a.dcm")
    teeth = [(box, label - 2, score) for box, label, score in TEETH]
    report = results(predict(Scripted(monkeypatch, "run", CLASSES[2:], teeth).model))["report"]
    assert len(coded(report, "Finding Site")) == 2 and "looks for nothing else" in words(report)
    assert not re.search("(no|without) findings", words(report), re.IGNORECASE)


def test_a_colour_photo_and_a_whole_image_class_get_two_objects(predict, needs, tmp_path):
    needs("dciodvfy", "dsrdump")
    tags = {"PhotometricInterpretation": "RGB", "SOPClassUID": pydicom.uid.VLPhotographicImageStorage}
    source = radiograph(tmp_path / "in/a.dcm", 1, noise(384, 288), ImagerPixelSpacing=None, **tags)
    name = "Çok\\uzun " * 9
    out = predict(model_of(lambda _: {"probabilities": torch.tensor([0.2, 0.8])}, "classify", SIZES, ["Sound", name]))
    validate(out / "dicom/a", source)
    made = results(out)
    assert set(made) == {"capture", "report"} and coded(made["report"], "Finding")[0][2].startswith("Çok/uzun")
    assert numbers(made["report"], "Certainty of Finding") == [80]


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_a_flawed_header_gets_results_and_one_with_no_study_gets_a_message(predict, tmp_path, capsys):
    flaws = {"PatientBirthDate": "1990-01-02", "PatientSex": "U", "PatientName": None, "InstanceNumber": ""}
    path = radiograph(tmp_path / "in/a.dcm", SOPClassUID="1.2.3.4.5", WindowCenter="7777", WindowWidth=9, **flaws)
    path.write_bytes(path.read_bytes().replace(b"7777", b"77,7"))
    radiograph(tmp_path / "in/b.dcm", StudyInstanceUID=None)
    out = predict()
    assert {(own.PatientBirthDate, own.PatientSex) for own in results(out).values()} == {("1990-01-02", "U")}
    classes = {e.value for own in results(out).values() for e in own.iterall() if e.keyword == "ReferencedSOPClassUID"}
    assert classes == {"1.2.3.4.5"}
    assert not (out / "dicom/b").exists() and "b.dcm: has no StudyInstanceUID" in capsys.readouterr().err
    for path in (tmp_path / "in").iterdir():
        path.unlink()
    write(tmp_path / "in/a.png", noise())
    with refused("--dicom: none of"):
        predict()


def test_each_fdi_number_has_its_own_code():
    found = {number: tooth_code(str(number)) for arch in ARCHES for number in arch}
    assert {code.value for code in found.values()} == {
        code.value for group in (codes.CID4018, codes.CID4019) for code in group.concepts.values()
    }
    assert found[18] == codes.SCT.PermanentMaxillaryRightThirdMolarTooth
    assert found[24] == codes.SCT.PermanentMaxillaryLeftFirstPremolarTooth
    assert found[42] == codes.SCT.MandibularRightLateralIncisorTooth
    assert found[74] == codes.SCT.DeciduousMandibularLeftFirstMolarTooth


@pytest.mark.parametrize(
    "tags, note",
    [
        ({"PixelSpacing": [0.1, 0.25], "ImagerPixelSpacing": [0.3, 0.3]}, ""),
        ({"ImagerPixelSpacing": [0.1, 0.25], "PatientOrientation": ["R", "F"]}, "at the detector"),
        ({"PixelSpacing": [0.1, 0.25], "Modality": "PX"}, "magnification varies"),
    ],
)
def test_a_square_of_ten_millimetres_measures_ten(predict, tmp_path, tags, note):
    radiograph(tmp_path / "in/a.dcm", 1, scene(rectangle(50, 60, 40, 100)), **tags)
    out = predict()
    content, (_, state, report) = json.loads((out / "predictions.json").read_text()), map(results(out).get, KINDS)
    (image,), (finding,) = content["images"], content["annotations"]
    assert (finding["size_mm"], finding["area_mm2"], image["spacing_mm"]) == ([10, 10], 100, [0.25, 0.1])
    assert [numbers(report, name) for name in ("Width", "Height", "Area")] == [[10], [10], [100]]
    assert note in image["size_note"] and bool(note) == bool(image["size_note"]) and note in words(report)
    assert "10.0 x 10.0 mm" in words(state)
    assert state.DisplayedAreaSelectionSequence[0].PresentationPixelAspectRatio == [2, 5]


def test_a_table_gives_other_files_their_spacing_and_none_is_invented(predict, with_teeth, tmp_path):
    def sizes(table, out=None):
        out = predict(with_teeth, out, dicom=False, universal=True, metadata=write(tmp_path / "table.csv", table))
        rows = csv.DictReader((out / "teeth.csv").read_text("utf-8-sig").splitlines())
        columns = ("universal", "width_mm", "height_mm", "area_mm2")
        return out, {row["file"]: [row[column] for column in columns] for row in rows if row["finding"] == "Caries"}

    radiograph(tmp_path / "in/header.dcm")
    for name in ("a", "blank"):
        Image.fromarray(noise(384, 288)).save(write(tmp_path / f"in/{name}.png", b""), dpi=(300, 300))
    out, found = sizes("file;Spacing\na.png;0,5 x 0,25\nblank.png;\nheader.dcm;1\n")
    assert found == {
        "a.png": ["19", "10.0", "5.0", "50.0"],
        "blank.png": ["19", "", "", ""],
        "header.dcm": ["19", "2.0", "2.0", "4.0"],
    }
    assert sizes("file,spacing\na.png,0.1 mm\n", out)[1]["a.png"] == ["19", "2.0", "2.0", "4.0"]
    for cell in ("300", "0", "0.1\\0.2", "-0.1"):
        with refused("table.csv: the spacing of a.png"):
            sizes(f"file,spacing\na.png,{cell}\n")
    with refused("spacing"):
        sizes("file,site\na.png,north\n")


def test_a_prediction_has_its_sizes_in_python_too(with_teeth, tmp_path):
    found = with_teeth.predict(radiograph(tmp_path / "a.dcm"))
    assert found.rows()[0]["size_mm"] == [10, 10] and "size_mm" not in replace(found, spacing=None).rows()[0]
