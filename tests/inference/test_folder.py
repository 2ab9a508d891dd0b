import csv
import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from helpers import REPOSITORY, Scripted, noise, read, refused, write
from PIL import Image

import dinodental
from dinodental.api.predicting import predict_folder
from dinodental.errors import DeviceMemoryError
from dinodental.inference.image_files import ImageFiles
from dinodental.outputs.results_folder import locked
from dinodental.outputs.staging import Staging

BOXES = [((10, 10, 100, 100), 0, 0.9), ((20, 20, 40, 40), 1, 0.8), ((200, 10, 300, 100), 0, 0.9)]


class Killed(BaseException):
    pass


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".predicting" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def rows(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))[1:]


def photos(folder, count):
    return [write(folder / f"{number}.png", noise(64, 48, number) // 2) for number in range(count)]


@pytest.fixture
def scripted(monkeypatch):
    Scripted(monkeypatch, "run", ["Tooth", "Caries"], BOXES)


def stop_at(monkeypatch, owner, method, call, error=Killed):
    """Returns the list of calls, which ends with the one that raises."""
    original, calls = getattr(owner, method), []

    def counted(*arguments, **options):
        calls.append(arguments)
        if len(calls) == call:
            raise error
        return original(*arguments, **options)

    monkeypatch.setattr(owner, method, counted)
    return calls


@pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGKILL")
def test_killed_twice_and_resumed_or_shared_by_two_ranks_it_writes_what_an_unbroken_one_does(tmp_path, runs):
    photos(tmp_path / "in", 8), write(tmp_path / "in/3.png", b"damaged")
    script = [sys.executable, Path(__file__).with_name("predict_processes.py"), runs("detect"), tmp_path]
    environment = {**os.environ, "PYTHONPATH": str(REPOSITORY / "tests")}
    done = subprocess.run(script, capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == {"unbroken": [2], "killed": [-9, -9, 2], "ranks": [2, 0]}
    assert done.stdout.count("Resuming: ") == 2
    unbroken = contents(tmp_path / "unbroken")
    assert len([name for name in unbroken if name.startswith("overlays/")]) == 7 and "dataset/data.yaml" in unbroken
    assert contents(tmp_path / "killed") == unbroken == contents(tmp_path / "ranks")
    shares = [len((tmp_path / f"rank{rank}.log").read_text()) for rank in (0, 1)]
    assert sum(shares) == 7 and min(shares) > 0


def test_a_kill_at_any_move_loses_neither_the_old_results_nor_the_new(tmp_path, monkeypatch, scripted):
    first, second = photos(tmp_path / "in", 2)
    predict_folder("run", [first, second], tmp_path / "old", threshold=0.85)
    predict_folder("run", [second], tmp_path / "new", save_labels="yolo")
    old, new = contents(tmp_path / "old"), contents(tmp_path / "new")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        stop_at(patch, Staging, "gather", 1)
        predict_folder("run", [second], tmp_path / "old", save_labels="yolo", overwrite=True)
    for move in itertools.count(1):
        out = shutil.copytree(tmp_path / "old", tmp_path / str(move))
        with monkeypatch.context() as patch, suppress(Killed):
            calls = stop_at(patch, Path, "replace", move)
            predict_folder("run", [second], out, save_labels="yolo", resume=True, overwrite=True)
        if len(calls) < move:
            break
        assert contents(out) == old or (out / ".predicting/whole.json").exists()
        predict_folder("run", [second], out, save_labels="yolo", resume=True, overwrite=True)
        assert contents(out) == new and not (out / ".predicting").exists()
    assert move > 20


def test_a_resume_predicts_only_what_is_new_or_changed_and_refuses_other_options(tmp_path, monkeypatch, scripted):
    paths, out = photos(tmp_path / "in", 4), tmp_path / "out"
    with monkeypatch.context() as patch, refused("cannot be written .No space"):
        stop_at(patch, ImageFiles, "write_all", 1, OSError(errno.ENOSPC, "No space left on device"))
        predict_folder("run", [tmp_path / "in"], out)
    with refused("differs in the thresholds and --flip"):
        predict_folder("run", [tmp_path / "in"], out, resume=True, flip=True, threshold=0.1)
    paths[0].unlink(), write(paths[1], noise(30, 20)), write(tmp_path / "in/00.png", noise())
    calls = stop_at(monkeypatch, ImageFiles, "predict", 0)
    predict_folder("run", [tmp_path / "in"], out, resume=True)
    images = json.loads((out / "predictions.json").read_text())["images"]
    assert [(i["file_name"], i["width"]) for i in images] == [
        ("00.png", 100),
        ("1.png", 30),
        ("2.png", 64),
        ("3.png", 64),
    ]
    assert len(calls) == 2 and sorted(path.stem for path in out.glob("overlays/*")) == ["00", "1", "2", "3"]


def test_a_second_predict_is_kept_out(tmp_path, monkeypatch, scripted):
    monkeypatch.setattr("dinodental.outputs.results_folder.LOCK_SECONDS", 0)
    with locked(tmp_path / "out"), refused("another predict is writing there"):
        predict_folder("run", photos(tmp_path, 1), tmp_path / "out")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse these names")
@pytest.mark.parametrize(("task", "labels"), [("detect", "labelme"), ("semantic", None)])
def test_no_name_and_no_shape_ends_it(tmp_path, runs, task, labels):
    names = ["x" * 251 + ".png", "x" * 251 + ".bmp", "ç" * 125 + ".png", os.fsdecode(b"caf\xe9.png"), "a\n{0}\\.png"]
    for name in (*names, "b.png", "b.jpg/c.png"):
        write(tmp_path / "in" / name, noise(32, 24))
    for width, height in ((1, 1), (3000, 1), (1, 3000)):
        write(tmp_path / f"in/{width}x{height}.png", noise(width, height))
    (tmp_path / "in/gone.png").symlink_to("nowhere")
    failures = predict_folder(runs(task), [tmp_path / "in"], out := tmp_path / "out", save_labels=labels)
    assert failures == ["gone.png: there is no such file."]
    assert len(rows(out / "images.csv")) == 11 and len([p for p in out.glob("overlays/**/*") if p.is_file()]) == 10


def test_an_image_that_the_model_fails_on_is_listed_and_leaves_no_file(tmp_path, monkeypatch, scripted):
    stop_at(monkeypatch, ImageFiles, "predict", 2, ZeroDivisionError("odd"))
    (failure,) = predict_folder("run", photos(tmp_path, 3), out := tmp_path / "out", save_labels="yolo")
    assert failure == "1.png: was read, but could not be predicted (ZeroDivisionError: odd)."
    assert sorted(path.name for path in out.glob("dataset/images/*")) == ["0.png", "2.png"]


def test_a_device_with_no_memory_left_ends_it_and_keeps_the_old_results(tmp_path, monkeypatch, scripted):
    predict_folder("run", photos(tmp_path, 1), out := tmp_path / "out")
    old = contents(out)
    stop_at(monkeypatch, ImageFiles, "predict", 2, DeviceMemoryError())
    with refused("ran out of memory"):
        predict_folder("run", photos(tmp_path, 3), out)
    assert contents(out) == old


def test_it_skips_its_own_outputs_however_they_are_given(tmp_path, scripted, capsys):
    photos(tmp_path, 2), write(tmp_path / "raw.CR2", b"")
    predict_folder("run", [tmp_path], out := tmp_path / "out", save_labels="yolo")
    assert "1 pictures are passed over" in capsys.readouterr().err
    for inputs in ([tmp_path], [*tmp_path.glob("*.png"), out], [*tmp_path.glob("**/*.*g")], [tmp_path, out / "review"]):
        predict_folder("run", inputs, out, save_labels="yolo")
        assert sorted(row[0] for row in rows(out / "images.csv")) == ["0.png", "1.png"]
    with refused("holds only what predict wrote"):
        predict_folder("run", [out / "overlays"], out)
    assert predict_folder("run", [out / "dataset"], tmp_path / "again") == []


@pytest.mark.parametrize("task", ["detect", "semantic", "classify", "multilabel"])
def test_a_blank_image_reads_as_unfamiliar_in_every_file(tmp_path, runs, task, capsys):
    blank, out = write(tmp_path / "blank.png", np.zeros((48, 64, 3), np.uint8)), tmp_path / "out"
    predict_folder(runs(task), [blank], out, threshold=1, save_labels="yolo" if task == "detect" else None)
    ((name, status, message),) = rows(out / "images.csv")
    assert (name, status) == ("blank.png", "unfamiliar") and message
    assert "not assessed: 1 of 1 (blank.png)" in capsys.readouterr().out
    if task == "detect":
        assert json.loads((out / "predictions.json").read_text())["images"][0]["status"] == "unfamiliar"
        assert not list(out.glob("dataset/*/*"))
    elif task == "semantic":
        assert Image.open(out / "masks/blank.png").text["Warning"].startswith("unfamiliar")
    else:
        assert rows(out / "predictions.csv")[0][1].split("|")[0] == "unfamiliar"


def test_no_tooth_of_an_unfamiliar_image_is_listed_as_sound(tmp_path, scripted):
    inputs = [write(tmp_path / "a.png", noise(384, 288)), write(tmp_path / "b.png", noise(384, 288) * 0)]
    predict_folder("run", inputs, out := tmp_path / "out")
    assert [(row[0], row[1], row[6]) for row in rows(out / "teeth.csv")] == [
        ("a.png", "T1", "Caries"),
        ("a.png", "T2", ""),
        ("b.png", "T1", "Caries"),
        ("b.png", "T2", "unfamiliar"),
    ]
    predict_folder("run", inputs, out, threshold=1, overwrite=True)
    assert rows(out / "teeth.csv") == [["b.png", "", "", "", "", "", "unfamiliar", ""]]


def test_evaluate_names_the_images_that_were_not_assessed(tmp_path, runs, mouths, capsys):
    data = shutil.copytree(mouths(), tmp_path / "set")
    first, second, _ = sorted(data.glob("val/images/*"))
    write(first, b""), write(second, np.zeros_like(Image.open(second)))
    predict_folder(runs("detect"), [data / "val"], tmp_path / "out")
    about = dinodental.evaluate(tmp_path / "out", mouths(), task="detect")["about"]
    assert about["left_out_images"] == {"unreadable": [f"val/images/{first.name}"]}
    assert about["unfamiliar"] == [f"val/images/{second.name}"]


def test_a_second_predict_adds_what_is_new_or_changed_and_keeps_the_rest(tmp_path, monkeypatch, scripted):
    monday, out = photos(tmp_path / "monday", 3), tmp_path / "out"
    write(tmp_path / "monday/bad.png", b"")
    assert len(predict_folder("run", [tmp_path / "monday"], out, save_labels="yolo")) == 1
    before, corrected = contents(out), write(out / "dataset/labels/1.txt", "1 .5 .5 .1 .1")
    write(monday[1], noise(30, 20)), write(tmp_path / "tuesday/0.png", noise(40, 20))
    moved, calls = shutil.copy(monday[2], tmp_path / "tuesday"), stop_at(monkeypatch, ImageFiles, "predict", 0)
    assert predict_folder("run", [tmp_path / "tuesday/0.png", moved], out, save_labels="yolo") == []
    assert predict_folder("run", [tmp_path / "tuesday/0.png", *monday[:2]], out, save_labels="yolo") == []
    images = json.loads((out / "predictions.json").read_text())["images"]
    widths = {"0.png": 64, "1.png": 30, "2.png": 64, "tuesday/0.png": 40}
    assert len(calls) == 2 and {image["file_name"]: image["width"] for image in images} == widths
    assert {row[0] for row in rows(out / "teeth.csv")} == widths.keys() and len(rows(out / "images.csv")) == 5

    # A page that is still open finds each picture as it was, or not at all.
    after, pictures = contents(out), [name for name in before if name.startswith("review/") and ".jpg" in name]
    assert sorted(after.get(name) == before[name] for name in pictures) == [False] * 2 + [True] * 4
    assert all(after.get(name) in (None, before[name]) for name in pictures)
    unreviewed = {record.name for record in read(out / "dataset").records if record.unreviewed}
    assert unreviewed == {"images/0.png", "images/2.png", "images/tuesday/0.png"}
    assert corrected.read_text() == "1 .5 .5 .1 .1"


def test_other_options_are_refused_unless_the_results_are_to_be_overwritten(tmp_path, scripted):
    (first, second), out = photos(tmp_path / "in", 2), tmp_path / "out"
    predict_folder("run", [first], out)
    mine, before = write(out / "overlays/notes.txt", "mine"), contents(out)
    with refused("differs in the thresholds. Choose another --out, or give --overwrite"):
        predict_folder("run", [second], out, threshold=0.85)
    assert contents(out) == before
    predict_folder("run", [second], out, threshold=0.85, overwrite=True)
    assert [row[0] for row in rows(out / "images.csv")] == ["1.png"]
    assert sorted(path.name for path in mine.parent.iterdir()) == ["1.jpg", "notes.txt"]
