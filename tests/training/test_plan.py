import json
from pathlib import Path

import pytest
from helpers import DETR, refused, train_tiny, write, yolo_set

import dinodental
from dinodental.api.exporting import export
from dinodental.arguments.training import Recipe
from dinodental.structures.records import Annotation, Category, Dataset, Record
from dinodental.training.plan import make_plan
from dinodental.training.recipes import build_config, own_keys


def planned(image_size, boxes, names=("Caries", "Tooth", "Cavity"), **options):
    """For ten images that each have a box of each class."""
    objects = tuple(Annotation(label, box) for label, box in enumerate(boxes))
    records = [Record(Path(str(n)), str(n), image_size, objects) for n in range(10)]
    classes = [Category(name, number) for number, name in enumerate(names[: len(boxes)])]
    dataset, recipe = (
        Dataset("", "", classes, {"train": records}, ("detect",)),
        Recipe(**{"config": "quick", **options}),
    )
    cfg = build_config(recipe, dataset, None)
    return cfg, make_plan(cfg, dataset, own_keys(recipe))


def test_large_classes_keep_the_recipe():
    cfg, plan = planned((896, 896), [(100, 100, 160, 160)])
    assert plan["window"]["size"] is None and not cfg.INPUT.WINDOWS.ZOOM and cfg.SOLVER.MAX_ITER == 1600


@pytest.mark.parametrize(
    ("others", "overrides", "zoom", "iou"),
    [
        ([], {}, 5.3, 0.3),
        ([(1500, 600, 1800, 1000)], {}, 4, 0.5),
        ([], {"MODEL.ROI_HEADS.IOU_THRESHOLDS": [0.4]}, 5.3, 0.4),
        ([], {"MODEL.ROI_HEADS.IOU_AWARE": False}, 5.3, 0.5),
    ],
)
def test_lesions_with_no_large_class_get_more_zoom_and_a_looser_match(others, overrides, zoom, iou):
    cfg, _ = planned((3200, 1600), [(1600, 800, 1630, 830), *others], overrides=overrides)
    assert (zoom, iou) == (cfg.INPUT.WINDOWS.ZOOM, *cfg.MODEL.ROI_HEADS.IOU_THRESHOLDS)


def test_small_lesions_are_enlarged_to_a_token_within_their_region():
    cfg, plan = planned((3200, 1600), [(1600, 800, 1630, 830)])  # 6 pixels at 640, and a token stands for 26.7
    assert plan["scale"]["zoom"] == 5.3 and plan["region"]["box"] == [0.46, 0.46, 0.55, 0.56]
    assert plan["cost"]["windows"] == 1 and not plan["warnings"] and cfg.SOLVER.MAX_ITER > 1600


@pytest.mark.parametrize(
    ("options", "steps", "jittered"),
    [
        ({}, 3600, 12),
        ({"epochs": 3}, 0, 12),
        ({"overrides": {"SOLVER.MAX_ITER": 7, "MODEL.ROI_HEADS.JITTERED_BOXES": 0}}, 7, 0),
        ({"size": 640}, 1600, 0),
    ],
)
def test_a_recipes_settings_for_windows_give_way_to_the_users(options, steps, jittered):
    cfg, _ = planned((3200, 1600), [(1600, 800, 1630, 830)], **options)
    assert (steps, jittered, ()) == (
        cfg.SOLVER.MAX_ITER,
        cfg.MODEL.ROI_HEADS.JITTERED_BOXES,
        cfg.INPUT.SET_WITH_WINDOWS,
    )


@pytest.mark.parametrize(("smallest", "area"), [(10, 112), (25, 253)])
def test_a_speck_is_under_the_tenth_percentile_or_half_the_medians_side(smallest, area):
    """At a zoom of 5.3, a window has 1.06 pixels for each of the image's: sides of 10.6 and 15.9."""
    sides = [smallest] * 2 + [30] * 8
    records = [Record(Path("a"), "a", (3200, 1600), (Annotation(0, (0, 0, side, side)),)) for side in sides]
    dataset = Dataset("", "", [Category("Caries", 0)], {"train": records}, ("detect",))
    cfg = build_config(Recipe(config="quick"), dataset, None)
    make_plan(cfg, dataset, {})
    assert (5.3, area) == (cfg.INPUT.WINDOWS.ZOOM, cfg.INPUT.WINDOWS.MIN_AREA)


@pytest.mark.parametrize(
    ("options", "flips"),
    [({}, True), ({"names": ["Caries left"]}, False), ({"overrides": {"INPUT.RANDOM_FLIP": "none"}}, False)],
)
def test_a_plan_mirrors_only_what_training_does(options, flips):
    cfg, plan = planned((3200, 1600), [(1600, 800, 1630, 830)], **options)
    assert (cfg.TEST.FLIP, "mirrored" in plan["cost"]["reason"]) == (flips, flips)


def test_a_mirror_that_the_classes_lack_is_refused_before_training(tmp_path):
    data = yolo_set(tmp_path / "set", ["0 .5 .5 .2 .2"] * 8, "[Caries left]")
    with refused("TEST.FLIP: the mirror image of Caries left"):
        train_tiny(data, tmp_path / "run", {"TEST.FLIP": True})
    assert not (tmp_path / "run/run.json").exists()


def test_a_larger_lesion_on_a_tooth_is_no_host():
    _, plan = planned((448, 448), [(50, 50, 58, 58), (40, 40, 140, 140), (45, 45, 100, 100)])
    assert plan["window"]["classes"] == ["Caries", "Cavity"] and plan["region"]["hosts"] == ["Tooth"]


def test_a_planned_run_resumes_with_the_users_file(tmp_path):
    data = yolo_set(tmp_path / "set", ["0 .5 .5 .06 .12"] * 8)
    sizes = "{MIN_SIZE_TRAIN: [32], MAX_SIZE_TRAIN: 64, MIN_SIZE_TEST: 32, MAX_SIZE_TEST: 64}"
    mine = write(tmp_path / "mine.yaml", f"_BASE_: quick/detect.yaml\nINPUT: {sizes}")
    run = train_tiny(data, tmp_path / "run", config=mine, size=None)
    train_tiny(data, run, {"SOLVER.MAX_ITER": 3}, config=mine, size=None, resume=True)
    model = dinodental.load(run)
    assert model.info.steps == 3 and model.cfg.MODEL.ROI_HEADS.JITTERED_BOXES


def test_lesions_on_teeth_follow_the_teeth_and_no_image_is_blown_up():
    _, plan = planned((448, 448), [(50, 50, 58, 58), (40, 40, 140, 140)])
    assert plan["scale"]["zoom"] == 1.5 and plan["region"]["hosts"] == ["Tooth"]


@pytest.mark.parametrize("options", [{"size": 640}, {"overrides": {"INPUT.WINDOWS.ZOOM": 1.1}}])
def test_options_override_the_plan_and_are_warned_of_what_vanishes(options):
    _, plan = planned((3200, 1600), [(1600, 800, 1630, 830)], **options)
    assert plan["scale"]["zoom"] < 1.2 and "Caries" in plan["warnings"][0]


@pytest.mark.parametrize(("task", "config"), [("instance", None), ("semantic", None), ("detect", "caries-detr-quick")])
def test_a_planned_run_trains_resumes_and_predicts_alike_as_onnx(tmp_path, capsys, task, config):
    data = yolo_set(tmp_path / "set", ["0 .5 .5 .56 .5 .56 .62 .5 .62\n1 .3 .1 .8 .1 .8 .9 .3 .9"] * 8)
    sizes = {"MIN_SIZE_TRAIN": [32], "MAX_SIZE_TRAIN": 64, "MIN_SIZE_TEST": 32, "MAX_SIZE_TEST": 64, "PLAN": True}
    settings = {"INPUT": sizes | {"CROP.ENABLED": False}, "SOLVER.AMP.ENABLED": False, **(DETR if config else {})}
    run = train_tiny(data, tmp_path / "run", settings | {"TEST.FLIP": True}, task=task, config=config, size=None)
    assert "Windows of 64 px" in capsys.readouterr().out
    assert json.loads((run / "run.json").read_text())["plan"]["scale"]["zoom"] == 2.3
    dinodental.train(data, run, config=config, resume=True, overrides={"SOLVER.MAX_ITER": 4})
    model, image = dinodental.load(run), data / "images/train/0.png"
    assert model.cfg.INPUT.WINDOWS.ZOOM == 2.3 and model.info.steps == 4
    if task == "semantic":
        export(run, tmp_path / "model.onnx")
        exported = dinodental.load(tmp_path / "model.onnx")
        assert (model.predict(image).mask != exported.predict(image).mask).mean() < 0.01
        assert exported.cfg.INPUT.WINDOWS == model.cfg.INPUT.WINDOWS and exported.cfg.TEST.FLIP


def test_a_users_file_is_obeyed_and_specks_follow_the_zoom(tmp_path):
    text = "_BASE_: quick/detect.yaml\nINPUT: {WINDOWS: {ZOOM: 2, SIZE: 256}}\nSOLVER: {MAX_ITER: 100}"
    cfg, _ = planned((3200, 1600), [(1600, 800, 1630, 830)], config=write(tmp_path / "mine.yaml", text))
    windows = cfg.INPUT.WINDOWS
    assert (windows.ZOOM, windows.SIZE, windows.MIN_AREA, cfg.SOLVER.MAX_ITER) == (2, 256, 6 * 6, 100)
