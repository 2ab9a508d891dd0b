"""Turned and mirrored images, and images that the model for teeth does not know."""

import csv
from itertools import product

import numpy as np
import pytest
import torch
from helpers import REPOSITORY, Scripted, config, model_of, noise, write, write_dicom
from PIL import Image

import dinodental
from dinodental.api.predicting import predict_folder
from dinodental.data.loading.transforms import random_transform
from dinodental.images.reading import read_image
from dinodental.inference.charting import Charting
from dinodental.runtime.familiarity import Familiarity
from dinodental.structures.orientation import Orientation
from dinodental.structures.records import Annotation, Record
from dinodental.teeth.odontogram import find_teeth

CFG = config({"INPUT": {"MIN_SIZE_TEST": 60, "MAX_SIZE_TEST": 90}})
ALL = [Orientation(turns, mirrored) for turns, mirrored in product(range(4), (False, True))]
# How an upright picture is stored, by the Patient Orientation that says so; and the edge of the patient's right.
STORED = {
    "LF": (lambda picture: picture, "left"),
    "RF": (np.fliplr, "right"),
    "LH": (np.flipud, "left"),
    "RH": (lambda picture: picture[::-1, ::-1], "right"),
    "FL": (np.transpose, "top"),
    "FR": (np.rot90, "bottom"),
    "HL": (lambda picture: np.rot90(picture, -1), "top"),
    "HR": (lambda picture: picture.T[::-1, ::-1], "bottom"),
}


def box_of(marked):
    rows, columns = np.nonzero(marked)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize("orientation", ALL, ids=str)
def test_boxes_follow_their_pixels_and_the_inverse_brings_both_back(orientation):
    picture, rng = np.zeros((30, 50), bool), np.random.default_rng(orientation.turns)
    x, y = rng.integers(0, 20, 2)
    picture[y : y + 4, x : x + 9] = True
    changed = orientation.pixels(picture)
    assert orientation.size((50, 30)) == changed.shape[::-1]
    assert orientation.boxes(np.array([box_of(picture)]), (50, 30)).tolist() == [box_of(changed)]
    assert (orientation.inverse().pixels(changed) == picture).all()


def upright_mouth():
    """Tooth 11 is the brighter one. It lies on the picture's left, and lacks a corner."""
    picture = np.zeros((60, 90), np.uint8)
    picture[10:38, 10:38], picture[10:38, 50:78], picture[10:24, 10:24] = 255, 128, 0
    return picture


def numbers_by_place(image):
    """As a real model does, it calls the tooth on the left 11, whichever that is."""
    halves = [(image[0] > 0) & ((torch.arange(image.shape[2]) < 45) == is_left) for is_left in (True, False)]
    boxes = [box_of(half.numpy()) for half in halves]
    masks = np.stack([half[y0:y1, x0:x1] for half, (x0, y0, x1, y1) in zip(halves, boxes, strict=True)])
    return {"boxes": np.array(boxes, float), "scores": [0.9, 0.8], "labels": [0, 1], "masks": masks.astype(np.float32)}


@pytest.mark.parametrize("header", STORED)
def test_the_header_decides_the_sides_and_findings_are_in_the_files_own_pixels(tmp_path, header):
    store, right = STORED[header]
    stored = np.ascontiguousarray(store(upright_mouth()))
    image = read_image(write_dicom(tmp_path / "a.dcm", stored, PatientOrientation=list(header)))
    model = model_of(numbers_by_place, "instance", CFG, ["11", "21"])
    found, charting = model.predict(image, flip=True), Charting(model, model)
    assert (found.mask(found.names.index("11")) == (stored == 255)).all()
    chart = charting.shown(*charting.predict(image), image.facts.size)
    assert chart.teeth == ["11", "21"] and (chart.sides.right, chart.sides.assumed) == (right, False)

    def left_half(pixels):
        marked = (pixels[0] > 0) & (torch.arange(pixels.shape[2]) < 45)
        return {"probabilities": torch.stack([~marked, marked]).float()}

    assert (model_of(left_half, "semantic", CFG, ["Caries"]).predict(image).mask == (stored == 255)).all()


@pytest.mark.parametrize("header", [None, ["A", "F"], ["L", "R"]])
def test_without_a_frontal_header_the_sides_are_assumed(tmp_path, header):
    image = read_image(write_dicom(tmp_path / "a.dcm", upright_mouth(), PatientOrientation=header))
    model = model_of(numbers_by_place, "instance", CFG, ["11", "21"])
    sides = Charting(model, model).shown(*Charting(model, model).predict(image), (90, 60)).sides
    assert (sides.right, sides.left, sides.assumed) == ("left", "right", True)


@pytest.mark.parametrize(("header", "box"), [(("L", "F"), (10, 10, 38, 38)), (("R", "F"), (52, 10, 80, 38))])
def test_training_always_shows_tooth_11_on_the_left(header, box):
    record = Record(REPOSITORY, "a", (90, 60), (Annotation(0, box),), patient_orientation=header)
    sizes = config({"INPUT": {"MIN_SIZE_TRAIN": [60], "MAX_SIZE_TRAIN": 90}}).INPUT
    shown = [random_transform(record, sizes, {0: 1, 1: 0}, np.random.default_rng(seed)) for seed in range(10)]
    assert {(a.label, own.box(a)[0, 0]) for own in shown for a in own.record.annotations} == {(0, 10), (1, 52)}


def test_panoramic_recognises_a_turned_radiograph():
    if not (folder := REPOSITORY.parent / "shared/data/ufba-teeth/val").exists():
        pytest.skip("the real images are not here")
    model, image = dinodental.load("panoramic", device="cpu"), np.array(Image.open(min(folder.iterdir())))
    upright, names = find_teeth(model.predict(image), {})
    for turns in (1, 2):
        teeth, own = find_teeth(model.predict(np.rot90(image, turns)), {})
        assert own == names and len(names) > 20
        np.testing.assert_allclose(teeth.boxes, Orientation(turns).boxes(upright.boxes, (512, 512)), atol=0.1)


def test_an_image_that_the_model_for_teeth_does_not_know_keeps_its_findings_and_gets_no_numbers(tmp_path, monkeypatch):
    Scripted(monkeypatch, "lesions", ["Caries"], [((20, 20, 40, 40), 0, 0.8)])
    teeth = Scripted(monkeypatch, "teeth", ["11", "21"], [((10, 10, 100, 100), 0, 0.9)])
    summary = Familiarity(mean=[0, 0], deviation=[1, 1], axes=[], limit=1)
    teeth.model = teeth.model.with_spec(teeth.model.spec.with_familiarity(summary))
    image = write(tmp_path / "a.png", noise(384, 288))

    def results(run, features, **options):
        teeth.outputs["features"], out = torch.full((2,), features), tmp_path / f"{run}{features}"
        predict_folder(run, [image], out, **options)
        tables = (csv.DictReader((out / name).read_text().splitlines()) for name in ("images.csv", "teeth.csv"))
        (status,), rows = tables
        return status["status"], bool(status["message"]), [(row["tooth"], row["finding"]) for row in rows]

    assert results("lesions", 0.5, teeth="teeth") == ("ok", False, [("11", "Caries")])
    assert results("lesions", 2.0, teeth="teeth") == ("ok", True, [("", "Caries")])
    assert results("teeth", 2.0) == ("unfamiliar", True, [("", "unfamiliar")])


def test_what_reaches_the_thresholds_has_each_tooth_number_once(monkeypatch):
    boxes = [((10, 10, 60, 100), 0, 0.9), ((70, 10, 120, 100), 0, 0.8), ((70, 10, 120, 100), 1, 0.3)]
    model = Scripted(monkeypatch, "run", ["12", "11", "Caries"], [*boxes, ((20, 20, 30, 30), 2, 0.7)]).model
    found = model.predict(noise(384, 288), threshold=0.5)
    assert dict(zip(found.names, found.boxes[:, 0], strict=True)) == {"12": 10, "11": 70, "Caries": 20}
    assert len(found) == 3 and len(model.predict(noise(384, 288))) == 4
