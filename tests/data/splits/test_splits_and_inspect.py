import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import config, noise, read, refused, train_tiny, write, yolo_set
from PIL import Image, ImageEnhance, ImageOps

import dinodental
from dinodental.data.drawn import draw_mouth
from dinodental.data.splits.assignment import make_splits
from dinodental.data.splits.grouping import Grouping
from dinodental.run import Run
from dinodental.structures.records import Category, Dataset, Record

ROW = "0 0.5 0.5 0.2 0.2\n"


def split(labels, groups, earlier=None, **settings):
    """The numbers of the images on each side."""
    records = [Record(Path(str(n)), str(n), (9, 9), tags=(label,)) for n, label in enumerate(labels)]
    dataset = Dataset("set", "", [Category(str(n), n) for n in range(3)], {"train": records}, ("classify",))
    cfg = config({"SPLIT": {"SEED": 0, **settings}}).SPLIT
    made = make_splits(
        dataset,
        cfg,
        {r.path: g for r, g in zip(records, groups, strict=True)},
        {Path(str(n)): s for n, s in (earlier or {}).items()},
    )
    return {side: {int(record.name) for record in own} for side, own in made.splits.items()}


@pytest.mark.parametrize("seed", range(10))
def test_a_made_split_keeps_groups_whole_and_shares_out_a_rare_class(seed):
    groups = np.sort(np.random.default_rng(seed).integers(0, 60, 150))
    labels = np.isin(groups, np.unique(groups)[:5]).astype(int)
    sides = split(labels, groups, SEED=seed, TEST_FRACTION=0.2)
    assert sum(len(set(groups[list(own)])) for own in sides.values()) == len(set(groups))
    assert all(labels[list(own)].any() for own in sides.values())
    assert [len(own) for own in sides.values()] == pytest.approx([90, 30, 30], abs=6)
    assert (
        sides
        == split(labels, groups, SEED=seed, TEST_FRACTION=0.2)
        != split(labels, groups, SEED=seed + 1, TEST_FRACTION=0.2)
    )


def test_folds_validate_each_image_once_and_share_one_test_split():
    folds = [split([0, 1] * 30, np.arange(60) // 2, FOLDS=4, FOLD=fold, TEST_FRACTION=0.2) for fold in (1, 2, 3, 4)]
    assert sorted([*folds[0]["test"], *(n for fold in folds for n in fold["val"])]) == list(range(60))
    assert all(fold["test"] == folds[0]["test"] for fold in folds)
    with refused("too few images or patients for 5 folds"):
        split([0] * 8, np.arange(8) // 2, FOLDS=5)


def test_the_papers_split_ignores_groups_and_one_patient_is_too_few():
    assert len(split([0] * 50, [0] * 50, METHOD="random")["val"]) == 10
    with refused("too few images or patients"):
        split([0] * 50, [0] * 50)


def test_a_class_with_one_image_stays_in_training():
    assert all(0 in split([1] + [0] * 9, range(10), SEED=seed)["train"] for seed in range(10))


def test_copies_are_known_however_they_were_saved_and_other_mouths_are_not(tmp_path):
    rng = np.random.default_rng(0)
    mouths = [Image.fromarray(draw_mouth(rng, True)[0]) for _ in range(30)]
    copies = {
        "small.jpg": mouths[0].reduce(2),
        "bright.jpg": ImageEnhance.Brightness(mouths[0]).enhance(1.1),
        "mirror.png": ImageOps.mirror(mouths[0]),
    }
    files = {f"{n}.png": mouth for n, mouth in enumerate(mouths)} | copies
    files |= {
        "x_jpg.rf.aa.png": noise(),
        "x_jpg.rf.bb.png": noise(seed=1),
        "black.png": noise() * 0,
        "white.png": noise() | 255,
    }
    records = [Record(write(tmp_path / name, content), name, (1, 1)) for name, content in files.items()]
    groups = {path.name: group for path, group in Grouping.of(records, None).groups.items()}
    assert {groups[name] for name in copies} == {groups["0.png"]} and groups["x_jpg.rf.aa.png"] == groups[
        "x_jpg.rf.bb.png"
    ]
    assert len(set(groups.values())) == 33
    with refused("finds no patient"):
        Grouping.of(records, r"(q\d+)")


def sides_of(run):
    return {name: split for split, names in Run(run).private()["splits"].items() for name in names}


def test_old_images_keep_their_sides_and_evaluate_knows_them(tmp_path, capsys):
    data = yolo_set(tmp_path / "set", [ROW] * 10)
    first = train_tiny(data, tmp_path / "first", task="multilabel", test_fraction=0.2)
    held = next(name for name, side in sides_of(first).items() if side == "val")
    yolo_set(data, [ROW] * 20)
    write(data / "images/train/copy.jpg", Image.open(data / held))
    second = train_tiny(data, tmp_path / "second", init=first, seed=5)
    assert sides_of(first).items() <= sides_of(second).items() and sides_of(second)["images/train/copy.jpg"] == "val"
    assert sorted(sides_of(second).values()).count("test") == 4
    about = {name: dinodental.evaluate(second, data, split=name)["about"] for name in ("val", "test", "all")}
    assert [(own["images"], own["left_out"], bool(own["optimistic"])) for own in about.values()] == [
        (5, {}, True),
        (4, {}, False),
        (9, {"trained_on": 12}, True),
    ]


def test_a_fold_replaces_the_users_val_in_training_resuming_and_scoring(tmp_path, mouths):
    run = train_tiny(mouths(), tmp_path / "run", task="multilabel", fold="2/2")
    held = list(sides_of(run).values()).count("val")
    dinodental.train(mouths(), run, resume=True, overrides={"SOLVER.MAX_ITER": 3})
    assert held in (4, 5) and dinodental.evaluate(run, mouths())["about"]["images"] == held


def test_inspect_lists_every_problem_and_exits_with_zero(tmp_path, command):
    data = yolo_set(
        tmp_path / "set",
        [ROW + "1 0.5 0.5 0.01 0.01", "0 0.5 0.5 0 0.2\n7 0.5 0.5 0.1 0.1", "0 x", ROW * 2, ""],
        "['<b>x</b>', Tooth]",
    )
    write(data / "data.yaml", (data / "data.yaml").read_text() + "val: images/val\n")
    write(data / "labels/val/leak.txt", ROW), write(data / "labels/train/stray.txt", ROW)
    shutil.copy(data / "images/train/0.png", write(data / "images/val/leak.png", b""))
    shutil.copy(data / "images/train/4.png", data / "images/train/again.png")
    write(data / "images/train/cut.png", (data / "images/train/1.png").read_bytes()[:3000])
    status, printed, _ = command("inspect", data, "--json", "--size", 200, "--out", tmp_path / "out")
    content = json.loads(printed)
    assert (status, content["format"], content["tasks"][0], content["classes"]) == (
        0,
        "yolo",
        "detect",
        ["<b>x</b>", "Tooth"],
    )
    assert content["splits"]["train"] == {"images": 7, "empty_images": 5, "instances": {"<b>x</b>": 3, "Tooth": 1}}
    assert content["object_sizes"]["Tooth"] == {"median": pytest.approx(2**0.5), "tiny_share": 1}
    for name, severity, words in (
        ("2.txt", "error", "row 1"),
        ("cut.png", "error", "cannot be read"),
        ("1.txt", "warning", "row 1: the object has no area"),
        ("1.txt", "warning", "row 2: class 7"),
        ("stray.txt", "warning", "have no image"),
        ("again.png", "warning", "no label file"),
        ("again.png", "warning", "duplicate"),
        ("leak.png", "warning", "leak: this val image is identical to images/train/0.png"),
        ("3.png", "warning", "labelled twice"),
        ("set", "warning", "val has too few examples"),
    ):
        assert any(
            p["file"].endswith(name) and p["severity"] == severity and words in p["message"]
            for p in content["problems"]
        ), name
    page = (tmp_path / "out/index.html").read_text()
    assert "<b>x" not in page and page.count("data:image/jpeg") == 7
    assert (
        "Errors, which stop training: 2" in command("inspect", data)[1]
        and command("inspect", tmp_path / "none")[0] == 2
    )


def test_a_run_knows_resaved_images_and_those_of_the_run_before_it(tmp_path, mouths, capsys):
    data = shutil.copytree(mouths(), tmp_path / "set")
    first = train_tiny(data, tmp_path / "first", task="multilabel")
    for path in data.glob("train/images/*"):
        Image.open(path).save(path, quality=85)
    assert len(dinodental.evaluate(first, data, split="train")["about"]["trained_on"]) == 6
    swapped = write(data / "data.yaml", "train: val/images\nval: train/images\nnames: [Tooth, Caries]")
    second = train_tiny(swapped, tmp_path / "second", init=first)
    assert "first was trained on 6 val or test images" in capsys.readouterr().err
    with refused("second was trained on all these images"):
        dinodental.evaluate(second, data)
    with refused("no image for a test split"):
        train_tiny(mouths(), tmp_path / "third", init=first, test_fraction=0.3)


def test_patients_come_from_a_csv_column_or_from_folders(tmp_path):
    names = [f"p{n // 2}/{n % 2}.png" for n in range(6)]
    for number, name in enumerate(names):
        write(tmp_path / name, noise(seed=number))
    write(
        tmp_path / "labels.csv",
        "file,label,Patient ID\n" + "".join(f"{name},a,{n % 3}\n" for n, name in enumerate(names)),
    )
    records = read(tmp_path).records
    assert list(Grouping.of(records, None).groups.values()) == [0, 1, 2] * 2
    assert list(Grouping.of(records, r"(p\d)/").groups.values()) == [0, 0, 1, 1, 2, 2]
