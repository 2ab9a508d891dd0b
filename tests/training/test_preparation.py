"""Splits under --init, and what --resume takes for changed data."""

import json
import shutil

import numpy as np
import pytest
from helpers import mask_set, refused, train_tiny, write, yolo_set

import dinodental
from dinodental.run import Run

ONE_STEP = {"SOLVER.MAX_ITER": 1}


def names_in(run, split):
    return set(Run(run).private()["splits"].get(split, ()))


def test_folds_from_one_run_differ_and_say_that_it_has_seen_them(tmp_path, capsys):
    data = yolo_set(tmp_path / "set", ["0 .5 .5 .2 .2"] * 12)
    first = train_tiny(data, tmp_path / "run", ONE_STEP, task="multilabel", test_fraction=0.2)
    folds = [dinodental.train(data, tmp_path / str(n), init=first, fold=f"{n}/2") for n in (1, 2)]
    one, two = (names_in(fold, "val") for fold in folds)
    assert not one & two and one | two == names_in(first, "train") | names_in(first, "val")
    assert names_in(folds[0], "test") == names_in(first, "test")
    assert capsys.readouterr().err.count("val or test images or on their patients") == 2


@pytest.mark.parametrize("option", [{"test_fraction": 0.3}, {"fold": "1/2"}])
def test_a_runs_split_options_go_with_its_own_data_only(tmp_path, mouths, option):
    data = yolo_set(tmp_path / "set", ["0 .5 .5 .2 .2"] * 10)
    first = train_tiny(data, tmp_path / "run", ONE_STEP, task="multilabel", **option)
    other = dinodental.train(mouths(), tmp_path / "other", init=first)
    assert not names_in(other, "test") and names_in(other, "val") == {f"val/images/mouth00{n}.jpg" for n in range(3)}
    again = dinodental.train(data, tmp_path / "again", init=first)
    assert all(names_in(again, split) == names_in(first, split) for split in ("val", "test"))


def test_a_moved_point_or_a_repainted_mask_is_changed_data(tmp_path):
    outlined = yolo_set(tmp_path / "outlined", ["0 .1 .1 .9 .1 .9 .9 .5 .6 .1 .9"] * 5)
    painted = mask_set(tmp_path / "painted", [np.eye(40, dtype=np.uint8)] * 5)
    for data, file, content in (
        (outlined, "labels/train/0.txt", "0 .1 .1 .9 .1 .9 .9 .5 .3 .1 .9"),
        (painted, "masks/0.png", np.tri(40, dtype=np.uint8)),
    ):
        run = train_tiny(data, tmp_path / f"{data.name}-run", ONE_STEP)
        dinodental.train(data, run, resume=True)
        write(data / file, content)
        with refused("are not those that"):
            dinodental.train(data, run, resume=True, overrides={"SOLVER.MAX_ITER": 2})


def test_thresholds_saved_for_the_last_weights_leave_those_of_the_best(tmp_path, runs, mouths):
    run = shutil.copytree(runs("multilabel"), tmp_path / "run")
    info = json.loads((run / "run.json").read_text())
    write(run / "run.json", info | {"thresholds": (best := {"Tooth": 0.123, "Caries": 0.321})})
    scores = dinodental.evaluate(run / "last.safetensors", mouths(), save_thresholds=True)
    assert dinodental.load(run).thresholds() == best
    assert dinodental.load(run / "last.safetensors").thresholds() == scores["thresholds"] != best


@pytest.mark.parametrize("option", ["patient", "metadata"])
def test_init_and_resume_remember_the_patients(tmp_path, option):
    data = yolo_set(tmp_path / "set", ["0 .5 .5 .2 .2"] * 40)
    table = write(tmp_path / "who.csv", "file,patient\n" + "".join(f"{n}.png,p{n % 10}\n" for n in range(40)))
    later = [path.rename(tmp_path / path.name) for n in range(20, 40) for path in data.glob(f"*/train/{n}.*")]
    first = train_tiny(
        data, tmp_path / "run", ONE_STEP, task="multilabel", **{option: r"(\d)\.png" if option == "patient" else table}
    )
    dinodental.train(data, first, resume=True, overrides={"SOLVER.MAX_ITER": 2})
    for path in later:
        path.rename(data / ("images" if path.suffix == ".png" else "labels") / "train" / path.name)
    second = dinodental.train(data, tmp_path / "second", init=first)
    for run, images in ((first, 4), (second, 8)):  # two whole patients
        about = json.loads((run / "val/scores.json").read_text())["about"]
        assert (about["unit"], about["units"], about["images"]) == ("patient", 2, images)
