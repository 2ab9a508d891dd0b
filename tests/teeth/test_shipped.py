"""The runs and ONNX files in dinodental/pretrained, and the tool that packages a run."""

import re
import shutil
from collections import Counter

import numpy as np
import pytest
from helpers import REPOSITORY, downloaded, noise, read, train_tiny, write, yolo_set
from PIL import Image

import dinodental
from dinodental.modeling.weight_files import read_weights
from dinodental.run import SHIPPED, Run, find_model, find_run, model_digest
from dinodental.structures.outlines import box_overlaps
from dinodental.studies.scoring import rules_for
from dinodental.teeth.odontogram import find_teeth, tooth_labels

NAMES = sorted(path.parent.name for path in SHIPPED.glob("*/run.json"))
DATA = REPOSITORY.parent / "shared/data"


@pytest.mark.parametrize("name", NAMES)
def test_a_shipped_run_is_small_finds_only_teeth_and_has_its_card(name):
    run = Run(find_run(name))
    assert {path.name for path in run.folder.iterdir()} == {
        *("config.yaml", "model.safetensors", "model_card.md", "run.json")
    }
    assert sum(path.stat().st_size for path in run.folder.iterdir()) < 6e6
    assert len(tooth_labels(run.info().classes)) == len(run.info().classes)
    assert not re.search(r"[\"' ]/\w", run.config_file.read_text() + run.info_file.read_text())
    card = (run.folder / "model_card.md").read_text(encoding="utf-8")
    assert all(part in card for part in ("## Data and credit", "## Scores", "## Limits", "dinodental train"))
    assert "TODO" not in card


@pytest.mark.parametrize("name", NAMES)
def test_a_name_predicts_with_a_small_onnx_file_on_any_device_and_knows_noise_for_unfamiliar(name):
    content = find_model(name).read_bytes()
    assert len(content) <= 15e6 and not re.search(rb"/(tmp|home|work|Users)/", content)
    model = dinodental.load(name, device="mps")
    assert model.info.categories == Run(find_run(name)).info().categories
    assert model.finds_teeth and model.predict(noise(448, 448)).unfamiliar


def test_a_name_its_file_and_an_export_are_one_model(tmp_path, command):
    assert command("export", "photo", "--out", tmp_path / "teeth.onnx")[0] == 0
    assert model_digest("photo") == model_digest(tmp_path / "teeth.onnx") != model_digest("panoramic")
    for path in (find_run("photo"), find_model("photo")):
        assert "Caries" in rules_for([path], None, None).content["drop"]


def test_a_file_of_a_shipped_name_goes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(REPOSITORY / "tests/released/instance", "photo")
    assert "Caries" in dinodental.load("photo").classes


def test_a_training_starts_from_the_run_of_that_name(tmp_path):
    downloaded("facebook/dinov2-small")
    data = yolo_set(tmp_path / "set", ["0 0.3 0.3 0.6 0.3 0.6 0.7"] * 3, "[Tooth]")
    settings = {"SOLVER.MAX_ITER": 1, "SOLVER.BASE_LR": 1e-9}
    run = dinodental.train(data, tmp_path / "run", init="photo", size=64, device="cpu", overrides=settings)
    before, after = (read_weights(Run(own).best_weights) for own in (find_run("photo"), run))
    assert before.keys() == after.keys()
    assert all(np.allclose(before[key].float(), after[key], atol=1e-4) for key in before)


def test_panoramic_numbers_a_wide_radiograph_with_a_margin():
    if not DATA.exists():
        pytest.skip("the real images are not here")
    model, dataset, counts = dinodental.load("panoramic", device="cpu"), read(DATA / "ufba-teeth"), Counter()
    for record in dataset.splits["val"][9:12]:
        image = np.pad(Image.open(record.path).resize((1024, 512)), ((40, 40), (200, 200)), "edge")
        teeth, names = find_teeth(model.predict(image), {})
        labelled = np.array([annotation.box for annotation in record.annotations]) * (2, 1, 2, 1) + (200, 40, 200, 40)
        same = np.equal.outer(names, [dataset.names[annotation.label] for annotation in record.annotations])
        right = (same & (box_overlaps(teeth.boxes, labelled) >= 0.5)).sum()
        counts.update(right=right, found=len(teeth), labelled=len(labelled))
    assert counts["right"] >= 0.9 * max(counts["found"], counts["labelled"])


def test_a_packaged_run_predicts_as_its_original_and_has_no_disease(tmp_path, command):
    data = yolo_set(tmp_path / "set", ["0 0.5 0.5 0.2 0.2"] * 3, "[Tooth]")
    run = train_tiny(data, tmp_path / "run", config=write(tmp_path / "mine.yaml", "_BASE_: quick/detect.yaml"))
    assert command(run, tmp_path / "shipped", tool="package_run.py")[0] == 0
    assert not any(tmp_path.name.encode() in path.read_bytes() for path in (tmp_path / "shipped").iterdir())
    before, after = (dinodental.load(own).predict(data / "images/train/0.png") for own in (run, tmp_path / "shipped"))
    assert after.scores[0] == pytest.approx(before.scores[0], abs=0.01)
    assert Run(tmp_path / "shipped").best_weights.stat().st_size < 0.6 * Run(run).best_weights.stat().st_size
    status, _, error = command(REPOSITORY / "tests/released/instance", tmp_path / "other", tool="package_run.py")
    assert status == 2 and "Caries" in error and not (tmp_path / "other").exists()
