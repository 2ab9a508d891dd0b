"""``train --folds``, and the commands of docs/study.md."""

import csv
import json
import re
import shlex
import shutil
from collections import Counter

import numpy as np
import pytest
from detectron2.utils import comm
from helpers import REPOSITORY, TINY, noise, refused, train_tiny, write

import dinodental
from dinodental.config import flatten
from dinodental.data.drawn import write_mouths
from dinodental.evaluation.evaluator import choose_threshold
from dinodental.run import member_runs
from dinodental.training import finishing, folds
from dinodental.training.devices import Devices
from dinodental.training.trainer import Trainer


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(autouse=True)
def no_report_of_each_fold(monkeypatch, runs):
    """They are ordinary runs' reports, and would take most of the time."""
    runs("multilabel")  # which other tests share, so it must have its report
    monkeypatch.setattr(finishing, "report", lambda assessment, point, out, run: write(run.report, ""))


def test_the_pages_commands_with_a_training_that_is_killed_in_its_third_fold(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    write_mouths(tmp_path / "study", {"train": 10})
    names = sorted(path.name for path in tmp_path.glob("study/train/images/*"))
    rows = "".join(f"{name},p{n // 2},{'NS'[n % 2]},{20 + n}\n" for n, name in enumerate(names))
    write(tmp_path / "patients.csv", "file,patient,site,age\n" + rows)
    for reader in ("ana", "ben"):
        shutil.copytree("study", f"readers/{reader}")
    write(tmp_path / "yolo/predictions.json", [{"image_id": "mouth000", "category_id": 2, "bbox": [9] * 4, "score": 1}])
    page = (REPOSITORY / "docs/study.md").read_text()
    inspect, train, *others = (shlex.split(line)[1:] for line in re.findall(r"^dinodental .*", page, re.MULTILINE))
    tiny = [f"--set={key}={value}" for key, value in flatten(TINY)]
    steps, run_step = [], Trainer.run_step

    def killed_at_the_sixth(trainer):
        steps.append(trainer.iter)
        if len(steps) == 6:
            raise SystemExit(137)
        run_step(trainer)

    monkeypatch.setattr(Trainer, "run_step", killed_at_the_sixth)
    assert command(*inspect)[0] == 0
    status, _, error = command(*train, "--size", 64, *tiny)
    assert status == 137, error
    status, _, error = command(*train)
    assert status == 2 and "--resume" in error
    for arguments in others:
        status, _, error = command(*arguments)
        assert status == 0, error

    runs = member_runs("runs/cv")
    assert len(runs) == 5 and len(steps) <= 12 and {run.info().best["step"] for run in runs} == {2}
    for run in runs:
        sides = {
            (names.index(n.split("/")[-1]) // 2, split) for split, own in run.private()["splits"].items() for n in own
        }
        assert len(sides) == 5 and run.best_weights.read_bytes() == run.last_weights.read_bytes()
    predicted = json.loads((tmp_path / "runs/cv/val/predictions.json").read_text())["images"]
    assert sorted(image["file_name"] for image in predicted) == names
    pooled, again = (
        json.loads((tmp_path / f"{name}/scores.json").read_text()) for name in ("runs/cv/val", "paper/tables")
    )
    assert again["bbox"] == pooled["bbox"] and list(pooled["folds"]) == [f"fold{n}" for n in range(1, 6)]
    for about in (pooled["about"], again["about"]):
        assert (about["units"], about["trained_on"], about["optimistic"]) == (5, [], [])
    for folder, name in re.findall(r"(?:(figures)/\*|`(\w+\.csv)`)", page.split("## 3")[1].split("## 4")[0]):
        assert (tmp_path / "paper/tables" / (folder or name)).exists()
    with refused("out-of-fold predictions, score runs/cv/val"):
        dinodental.evaluate("runs/cv", "study", split="all")


def test_each_fold_is_judged_at_the_other_folds_thresholds(tmp_path, mouths):
    out = train_tiny(mouths(), tmp_path / "cv", task="multilabel", folds=3, sensitivity=0.5)
    scores, cases = json.loads((out / "val/scores.json").read_text()), rows_of(out / "val/cases.csv")
    assert set(Counter(row["file"] for row in cases).values()) == {2} and len(cases) == 18
    for row in cases:
        others = [own for own in cases if own["class"] == row["class"] and own["fold"] != row["fold"]]
        given, truth = np.array([(float(own["score"]), int(own["labelled"])) for own in others]).T
        threshold = choose_threshold(given, truth > 0, truth.sum(), 0.5)
        assert scores["folds"][row["fold"]]["thresholds"][row["class"]] == pytest.approx(threshold)
        assert int(row["predicted"]) == (float(row["score"]) >= threshold)
    lowest = {name: min(run.info().thresholds[name] for run in member_runs(out)) for name in scores["thresholds"]}
    assert dinodental.load(out).thresholds() == lowest != scores["thresholds"]
    assert f"Caries {lowest['Caries']:.3g}" in (out / "model_card.md").read_text()
    kept = (out / "folds.json").read_text()
    for options, message in (({"folds": 4}, "begun with 3"), ({"seed": 5}, "cannot change")):
        with refused(message):
            dinodental.train(mouths(), out, resume=True, **options)
    assert (out / "folds.json").read_text() == kept


def test_out_of_fold_masks_give_the_pooled_scores(tmp_path, mouths):
    out = train_tiny(mouths(), tmp_path / "cv", {"TEST.MASK_THRESHOLDS": True}, task="semantic", folds=2)
    pooled = json.loads((out / "val/scores.json").read_text())
    assert pooled["thresholds"] == dinodental.load(out).thresholds()
    assert dinodental.evaluate(out / "val", mouths())["sem_seg"] == pooled["sem_seg"]


def test_two_devices_train_each_fold_once_between_them(tmp_path, mouths, monkeypatch):
    trained = [[], []]

    def launch(devices, work, *arguments):
        monkeypatch.setattr(comm, "get_world_size", lambda: devices.gpus)
        for rank, own in enumerate(trained):
            monkeypatch.setattr(comm, "get_rank", lambda rank=rank: rank)
            monkeypatch.setattr(folds, "start_training", lambda _, run, *rest, own=own: own.append(run.folder.name))
            work(*arguments)
        raise SystemExit

    monkeypatch.setattr(Devices, "check", lambda *_: None)
    monkeypatch.setattr(Devices, "launch", launch)
    with pytest.raises(SystemExit):
        train_tiny(mouths(), tmp_path / "cv", folds=5, gpus=2)
    assert sorted(map(len, trained)) == [2, 3] and sorted(trained[0] + trained[1]) == [f"fold{n}" for n in range(1, 6)]


def test_a_new_length_reaches_every_fold_though_the_disk_fills_and_the_folds_stay(tmp_path, mouths, monkeypatch):
    data = shutil.copytree(mouths(), tmp_path / "set")
    out = train_tiny(data, tmp_path / "cv", {"SOLVER.MAX_ITER": 1}, task="multilabel", folds=3, batch=6)
    dealt, run_step = (out / "splits.json").read_text(), Trainer.run_step

    def full_in_the_second_fold(trainer):
        if trainer.cfg.SPLIT.FOLD == 2:
            raise dinodental.UserError("No space left on device")
        run_step(trainer)

    with monkeypatch.context() as patch, refused("No space"):
        patch.setattr(Trainer, "run_step", full_in_the_second_fold)
        dinodental.train(data, out, folds=3, resume=True, epochs=2)
    dinodental.train(data, out, resume=True)
    assert [run.info().steps for run in member_runs(out)] == [2, 2, 2] and (out / "splits.json").read_text() == dealt
    assert Counter(entry["fold"] for entry in json.loads(dealt)) == {1: 3, 2: 3, 3: 3}
    write(next(data.glob("train/images/*")), noise(384, 288))
    with refused("are not those that the folds in .*splits.json were dealt from"):
        dinodental.train(data, out, resume=True)


def test_folds_that_cannot_be_are_refused_and_leave_nothing(tmp_path, mouths, runs):
    for options, message in (
        ({"folds": 1}, "at least 2"),
        ({"folds": 3, "fold": "1/3"}, "one of"),
        ({"folds": 12}, "too few"),
    ):
        with refused(message):
            train_tiny(mouths(), tmp_path / "cv", **options)
    assert not (tmp_path / "cv").exists()
    with refused("a single run"):
        train_tiny(mouths(), runs("multilabel"), folds=2, resume=True)
