"""Leaks are set aside in training and left out of scores, by a memory that names nobody."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import REPOSITORY, config, noise, refused, train_tiny, write, write_dicom
from PIL import Image

import dinodental
from dinodental.api.exporting import export
from dinodental.api.predicting import predict_folder
from dinodental.data.formats.opening import DataOptions, open_dataset
from dinodental.data.splits.grouping import Grouping
from dinodental.data.splits.recall import seen_by
from dinodental.run import Run

# By file, the patient and the picture. One val image is a training patient's, and one is a training image's copy.
IMAGES = {
    **{f"train/Secret{n}.png": (f"MRN-{n}", n) for n in range(5)},
    **{"val/Secret5.png": ("MRN-0", 5), "val/Secret6.png": ("MRN-6", 1)},
    **{f"val/Secret{n}.png": (f"MRN-{n}", n) for n in (7, 8)},
}
LEFT_OUT = {"trained_on": ["images/val/Secret6.png"], "same_patient": ["images/val/Secret5.png"]}


def make_set(root, images):
    for name, (_, seed) in images.items():
        write(root / "images" / name, noise(seed=seed))
        write((root / "labels" / name).with_suffix(".txt"), f"{seed % 2} .5 .5 .2 .2")
    write(root / "classes.txt", "Caries\nCrack")
    return root, write(
        root.with_suffix(".csv"), "file,patient\n" + "".join(f"{n},{p}\n" for n, (p, _) in images.items())
    )


def train(data, out, **options):
    return train_tiny(data, out, {"SOLVER.MAX_ITER": 1}, task="multilabel", **options)


@pytest.fixture(scope="module")
def leaky(tmp_path_factory):
    """The set, its table, and a run that kept its leaks."""
    data, table = make_set(tmp_path_factory.mktemp("leaky") / "Secret clinic", IMAGES)
    return data, table, train(data, data.parent / "Secret run", metadata=table, keep_leaks=True)


def test_train_sets_leaks_aside_and_scores_val_whole(tmp_path, leaky):
    data, table, _ = leaky
    run = train(data, tmp_path / "run", metadata=shutil.copy(table, tmp_path / "table.csv"))
    assert json.loads((run / "run.json").read_text())["left_out"] == 2
    assert Run(run).private()["splits"]["left_out"] == [f"images/train/Secret{n}.png" for n in (0, 1)]
    about = json.loads((run / "val/scores.json").read_text())["about"]
    assert (about["images"], about["trained_on"]) == (4, []) and "2 training images share" in about["warnings"][0]
    assert dinodental.evaluate(run, data)["about"]["left_out"] == {}
    (tmp_path / "table.csv").unlink()
    dinodental.train(data, run, resume=True, overrides={"SOLVER.MAX_ITER": 2})
    assert "The data had 3 train, 4 val images. We set 2 more aside" in (run / "val/report.html").read_text()
    assert json.loads((run / "val/scores.json").read_text())["about"]["unit"] == "patient"
    with refused("all its training images share"):
        train(data, tmp_path / "other", patient="(S)ecret")


def test_kept_leaks_are_reported_and_evaluate_leaves_them_out(tmp_path, leaky):
    data, _, run = leaky
    assert (
        Run(run).info().left_out == 0 and "The leaks are kept: training saw 2" in (run / "val/report.html").read_text()
    )
    about = dinodental.evaluate(run, data)["about"]  # with the table given only to train
    assert (about["left_out_images"], about["images"], about["unit"]) == (LEFT_OUT, 2, "patient")
    assert len(dinodental.evaluate(run, data, keep_leaks=True)["about"]["trained_on"]) == 2
    assert dinodental.evaluate(run, data, tmp_path, split="train")["about"]["images"] == 5
    assert "<h1>Secret run on its own training images" in (tmp_path / "report.html").read_text()


def test_exported_and_predicted_files_know_what_was_seen_and_no_file_names_anyone(tmp_path, leaky):
    data, _, first = leaky
    run = train(data, tmp_path / "run", init=first, keep_leaks=True)
    export(run, onnx := tmp_path / "model.onnx")
    predict_folder(onnx, [data / "images/val"], tmp_path / "found")
    foreign = write(tmp_path / "foreign.csv", (tmp_path / "found/predictions.csv").read_text())
    for source in (onnx, tmp_path / "found"):
        scores = dinodental.evaluate(source, data)
        assert scores["about"]["left_out_images"] == LEFT_OUT and scores["thresholds"] == Run(run).info().thresholds
    assert dinodental.compare(foreign, run, data)["about"]["left_out"] == {"trained_on": 1, "same_patient": 1}

    digest = hashlib.sha256((data / "images/train/Secret2.png").read_bytes()).hexdigest()
    secrets = ["Secret", "MRN-", str(tmp_path.parent), digest[:20]]
    patients = [own for image in Run(run).info().images for own in image["patients"]]
    for name in ("run.json", "config.yaml", "model.safetensors"):
        assert not [secret for secret in secrets if secret.encode() in (run / name).read_bytes()]
    for file in (onnx, tmp_path / "found/model.json"):
        assert not [secret for secret in (*secrets, *patients) if secret.encode() in file.read_bytes()]
    assert str(first) == Run(run).config().MODEL.WEIGHTS


def test_a_copied_predictions_json_still_knows_the_training_images(tmp_path, runs, mouths):
    predict_folder(runs("detect"), [mouths()], tmp_path / "found")
    about = dinodental.evaluate(shutil.copy(tmp_path / "found/predictions.json", tmp_path), mouths(), split="all")[
        "about"
    ]
    assert (about["images"], about["left_out"]) == (3, {"trained_on": 6})


def test_a_table_given_only_to_evaluate_ties_images_to_trained_patients(tmp_path, runs, mouths):
    names = sorted(path.relative_to(mouths()).as_posix() for path in mouths().rglob("*.jpg"))
    table = write(tmp_path / "t.csv", "file,patient\n" + "".join(f"{own},p{n % 8}\n" for n, own in enumerate(names)))
    about = dinodental.evaluate(runs("multilabel"), mouths(), metadata=table)["about"]
    assert about["left_out_images"] == {"same_patient": names[-1:]}


def dicoms(folder, patients, seed):
    for n, patient in enumerate(patients):
        write_dicom(folder / f"images/{n}.dcm", noise(seed=seed + n)[..., 0], PatientID=patient)
        write(folder / f"labels/{n}.txt", "0 .5 .5 .2 .2")
    return folder


def test_patients_from_headers_and_renamed_copies_are_known_in_another_set_and_through_init(tmp_path):
    first = train(dicoms(tmp_path / "old", [f"{own}-{n}" for own in "AB" for n in range(3)], 0), tmp_path / "first")
    trained = [int(name[7]) for name in Run(first).private()["splits"]["train"]]
    second = train(dicoms(tmp_path / "next", [f"C-{n}" for n in range(4)], 10), tmp_path / "second", init=first)
    later = dicoms(tmp_path / "later", [f"{'AB'[trained[0] // 3]}-{trained[0] % 3}", "D-1", "D-2"], 20)
    write(later / "images/copy.jpg", Image.fromarray(np.fliplr(noise(seed=trained[1])[..., 0])))
    write(later / "labels/copy.txt", "")
    left_out = dinodental.evaluate(second, later)["about"]["left_out_images"]
    assert left_out == {"trained_on": ["images/copy.jpg"], "same_patient": ["images/0.dcm"]}


def test_a_workspaces_patients_are_known_by_their_ids_and_by_their_codes(tmp_path, command):
    workspace, patients = tmp_path / "own", [f"A-{n}" for n in range(6)]
    command("add", dicoms(tmp_path / "old", patients, 0), "--workspace", workspace)
    by_codes, by_ids = train(workspace, tmp_path / "codes"), train(tmp_path / "old", tmp_path / "ids")
    later = dicoms(tmp_path / "later", [*patients, "B-1"], 10)
    command("add", dicoms(tmp_path / "others", ["C-1", "C-2"], 20), "--workspace", tmp_path / "other")
    for run, sets in ((by_codes, [later]), (by_ids, [tmp_path / "other", later])):
        trained = {Path(name).name for name in Run(run).private()["splits"]["train"]}
        records = open_dataset(sets, DataOptions()).records
        seen = seen_by(Run(run).info(), records, Grouping.of(records, None))
        assert trained and seen == {later / "images" / name: "same_patient" for name in trained}
    assert str(workspace) not in (by_codes / "run.json").read_text()


def test_another_studys_patient_1_is_someone_else(tmp_path):
    data, table = make_set(tmp_path / "ours", {f"{n}.png": (n, n) for n in range(5)})
    other, other_table = make_set(tmp_path / "theirs", {f"{n}.png": (n, 10 + n) for n in range(5)})
    about = dinodental.evaluate(train(data, tmp_path / "run", metadata=table), other, metadata=other_table)["about"]
    assert about["images"] == 5 and "4 images have a patient number" in about["warnings"][0]


def test_a_released_run_keeps_what_it_knew_and_loses_its_names_when_saved(tmp_path):
    released = REPOSITORY / "tests/released"
    run = Run(shutil.copytree(released / "instance", tmp_path / "run"))
    old = json.loads(run.info_file.read_text())["images"]
    run.save_info(run.info())
    assert not [image for image in old if any(image[key] in run.info_file.read_text() for key in ("file", "digest"))]
    about = dinodental.evaluate(run.folder, released / "mouths", split="all")["about"]
    assert about["left_out_images"] == {"trained_on": [image["file"] for image in old if image["split"] == "train"]}


def test_thresholds_are_saved_for_other_views_and_for_an_ensemble(tmp_path, runs, mouths):
    for name in "ab":
        shutil.copytree(runs("multilabel"), tmp_path / "two" / name)
    before = dinodental.load(tmp_path / "two").thresholds()
    scores = dinodental.evaluate(tmp_path / "two", mouths(), flip=True, sensitivity=0.3, save_thresholds=True)
    model = dinodental.load(tmp_path / "two")
    assert model.thresholds() == before != scores["thresholds"] == model.with_views(flip=True).thresholds()
    assert "polygons" not in (tmp_path / "two/thresholds.json").read_text()
    assert dinodental.evaluate(tmp_path / "two", mouths(), flip=True)["thresholds"] == scores["thresholds"]


def test_a_configs_paths_stay_in_the_private_file(tmp_path):
    run, weights = Run(tmp_path / "run"), write(tmp_path / "Secret/base.pth", b"")
    paths = {"MODEL.ENCODER.WEIGHTS": str(weights), "MODEL.WEIGHTS": "Secret/run", "DATASETS.TRAIN": ("Secret/set",)}
    run.save_config(cfg := config(paths | {"RECIPE": str(write(weights.with_name("mine.yaml"), ""))}))
    assert "Secret" not in run.config_file.read_text() and run.config() == cfg
    run.private_file.unlink()
    assert (run.config().MODEL.ENCODER.WEIGHTS, run.config().MODEL.WEIGHTS) == ("base.pth", "")
