import json
from pathlib import Path

import numpy as np
import pytest
from helpers import DETR, config, refused, train_tiny, write, yolo_set
from safetensors.torch import load_file

import dinodental
from dinodental.api.exporting import export
from dinodental.arguments.training import Recipe
from dinodental.run import Run
from dinodental.structures.records import Annotation, Category, Dataset, Record
from dinodental.training.plan import MAX_WINDOWS, make_plan
from dinodental.training.recipes import build_settings


def planned(image_size, boxes, names=("Caries", "Tooth", "Cavity"), task="detect", **options):
    """For ten images that each have a box of each class."""
    objects = tuple(Annotation(label, box) for label, box in enumerate(boxes))
    records = [Record(Path(str(n)), str(n), image_size, objects) for n in range(10)]
    classes = [Category(name, number) for number, name in enumerate(names[: len(boxes)])]
    dataset, recipe = (
        Dataset("", "", classes, {"train": records}, (task,)),
        Recipe(**{"config": "quick", **options}),
    )
    plan = make_plan(build_settings(recipe, dataset), dataset)
    return plan.settings.cfg, plan.summary


def test_large_classes_keep_the_recipe():
    cfg, plan = planned((896, 896), [(100, 100, 160, 160)])
    assert plan["window"]["size"] is None and not cfg.INPUT.WINDOWS.ZOOM and cfg.SOLVER.MAX_ITER == 1600


@pytest.mark.parametrize(
    ("lesion_box", "margin"), [((100, 100, 120, 120), 0.06), ((99, 99, 121, 121), 0.06), ((96, 96, 124, 124), 0)]
)
def test_boxes_move_to_their_masks_unless_a_class_is_labelled_with_looser_ones(lesion_box, margin):
    def diamond(low, high):
        middle = (low + high) / 2
        return [np.array([(low, middle), (middle, low), (high, middle), (middle, high)])]

    objects = (
        Annotation(0, lesion_box, diamond(100, 120)),
        *[Annotation(1, (46, 46, 400, 400), diamond(50, 400))] * 20,
    )
    records = [Record(Path(str(n)), str(n), (640, 640), objects) for n in range(10)]
    dataset = Dataset("", "", [Category("Caries", 0), Category("Tooth", 1)], {"train": records}, ("instance",))
    cfg = make_plan(build_settings(Recipe(config="quick"), dataset), dataset).settings.cfg
    assert margin == cfg.MODEL.ROI_MASK_HEAD.MARGIN


def test_lesions_with_no_large_class_get_more_zoom_and_a_looser_match():
    def zoom_and_match(*others, **overrides):
        cfg, _ = planned((3200, 1600), [(1600, 800, 1630, 830), *others], overrides=overrides)
        return cfg.INPUT.WINDOWS.ZOOM, *cfg.MODEL.ROI_HEADS.IOU_THRESHOLDS

    (zoom, match), (usual_zoom, usual_match) = zoom_and_match(), zoom_and_match((1500, 600, 1800, 1000))
    assert zoom > usual_zoom > 1 and match < usual_match
    assert zoom_and_match(MODEL={"ROI_HEADS.IOU_THRESHOLDS": [0.4]}) == (zoom, 0.4)
    assert zoom_and_match(MODEL={"ROI_HEADS.IOU_AWARE": False}) == (zoom, usual_match)
    assert zoom_and_match(INPUT={"SET_IF_ALL_SMALL": ("MODEL.ROI_HEADS.JITTERED_BOXES=0",)}) == (zoom, usual_match)


def test_a_recipes_settings_for_small_classes_alone_give_way_to_a_large_class_and_to_the_user():
    def settings(*others, **overrides):
        cfg, _ = planned((3200, 1600), [(1600, 800, 1630, 830), *others], task="semantic", overrides=overrides)
        return cfg.INPUT.WINDOWS.SIZE, cfg.MODEL.ENCODER.SCALE, cfg.SOLVER.MAX_ITER, cfg.INPUT.WARP

    assert settings() == (352, 0.78, 4800, True)
    assert settings((1500, 600, 1800, 1000)) == (448, 0.6, 2400, False)
    assert settings(INPUT={"CROP.SIZE": (256, 256), "WARP": False}) == (256, 0.78, 4800, False)
    assert settings(INPUT={"WINDOWS.ZOOM": 0})[1:] == (0.6, 720, False)


def test_the_detector_has_larger_adapters_only_beside_a_large_class():
    def settings(*others):
        cfg, _ = planned((3200, 1600), [(1600, 800, 1630, 830), *others])
        return cfg.MODEL.ENCODER.LORA_RANK, cfg.MODEL.ENCODER.LORA_ALPHA, cfg.SOLVER.LORA_MUON, cfg.SOLVER.BASE_LR

    assert settings() == (8, 16, False, 0.002)
    assert settings((1500, 600, 1800, 1000)) == (32, 32, True, 0.0014)


def test_smaller_windows_take_less_zoom_so_that_there_are_no_more_of_them():
    boxes = [(600, 450, 620, 470), (2300, 1000, 2320, 1020)]
    _, small = planned((2943, 1435), boxes, task="semantic")
    _, large = planned((2943, 1435), boxes, task="semantic", overrides={"INPUT.SET_IF_ALL_SMALL": ()})
    assert small["scale"]["zoom"] < large["scale"]["zoom"] and small["cost"]["windows"] <= MAX_WINDOWS


def test_a_plan_that_changed_the_crop_and_the_encoder_is_resumed_inherited_and_undone(tmp_path, capsys):
    def settings(run):
        cfg = Run(run).config()
        return cfg.INPUT.CROP.SIZE, cfg.MODEL.ENCODER.SCALE, cfg.INPUT.WINDOWS.ZOOM > 1

    sizes = {"MIN_SIZE_TRAIN": [32], "MAX_SIZE_TRAIN": 64, "MIN_SIZE_TEST": 32, "MAX_SIZE_TEST": 64}
    overrides = {"INPUT": sizes | {"SET_IF_ALL_SMALL": ("INPUT.CROP.SIZE=64,64", "MODEL.ENCODER.SCALE=0.9")}}
    many, few = (yolo_set(tmp_path / str(n), ["0 .5 .5 .56 .5 .56 .62 .5 .62"] * n) for n in (8, 4))
    first = train_tiny(many, tmp_path / "first", overrides, task="semantic", config="quick", size=None)
    dinodental.train(many, first, resume=True, overrides={"SOLVER.MAX_ITER": 3})
    second = dinodental.train(few, tmp_path / "second", init=first)
    assert settings(first) == settings(second) == ((64, 64), 0.9, True)
    assert "It is inherited" in capsys.readouterr().out
    assert settings(dinodental.train(few, tmp_path / "anew", init=second, replan=True)) == ((448, 448), 0.6, False)


def test_small_lesions_are_enlarged_to_about_a_token_within_their_region():
    cfg, plan = planned((3200, 1600), [(1600, 800, 1630, 830)])  # 6 pixels at 640, and a token stands for 26.7
    x0, y0, x1, y1 = np.multiply(plan["region"]["box"], (3200, 1600) * 2)
    assert (
        0.75 < 6 * plan["scale"]["zoom"] / 26.7 < 1.5 and 1200 < x0 < 1600 < 1630 < x1 < 2000 and 600 < y0 < y1 < 1000
    )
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
    assert (steps, jittered) == (cfg.SOLVER.MAX_ITER, cfg.MODEL.ROI_HEADS.JITTERED_BOXES)


@pytest.mark.parametrize(("smallest", "side"), [(10, 10), (25, 15)])
def test_a_small_component_is_under_the_tenth_percentile_or_half_the_medians_side(smallest, side):
    sides = [smallest] * 2 + [30] * 8
    records = [Record(Path("a"), "a", (3200, 1600), (Annotation(0, (0, 0, own, own)),)) for own in sides]
    dataset = Dataset("", "", [Category("Caries", 0)], {"train": records}, ("detect",))
    windows = make_plan(build_settings(Recipe(config="quick"), dataset), dataset).spec.members[0].plan
    assert windows.min_area == pytest.approx((side * 640 / 3200 * windows.zoom) ** 2, abs=1)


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
    assert Run(run).info().steps == 3 and Run(run).config().MODEL.ROI_HEADS.JITTERED_BOXES
    write(mine, mine.read_text() + "\nMODEL: {ROI_HEADS: {IOU_THRESHOLDS: [0.6]}}")
    with refused("IOU_THRESHOLDS = .*resuming cannot change it to .0.6"):
        train_tiny(data, run, config=mine, size=None, resume=True)


def test_a_run_resumes_with_the_users_file_after_its_shipped_base_has_changed(tmp_path, capsys):
    data = yolo_set(tmp_path / "set", ["0 .5 .5 .06 .12"] * 8)
    mine = write(tmp_path / "mine.yaml", "_BASE_: quick/detect.yaml\nSEED: 3")
    run = Run(train_tiny(data, tmp_path / "run", config=mine))
    earlier = run.config()
    earlier.DATALOADER.REPEAT_THRESHOLD = 0.123
    run.save_config(earlier)
    train_tiny(data, run.folder, {"SOLVER.MAX_ITER": 3}, config=mine, resume=True)
    assert run.info().steps == 3 and run.config().DATALOADER.REPEAT_THRESHOLD == 0.123
    assert "keeps its own DATALOADER.REPEAT_THRESHOLD" in capsys.readouterr().err
    with refused("REPEAT_THRESHOLD = 0.123"):
        train_tiny(data, run.folder, config=write(tmp_path / "other.yaml", mine.read_text()), resume=True)


def test_init_inherits_the_whole_plan_and_plans_anew_only_when_asked(tmp_path, capsys):
    def plan_in(run):
        cfg = Run(run).config()
        return cfg.INPUT.WINDOWS, cfg.MODEL.ROI_HEADS.IOU_THRESHOLDS, cfg.MODEL.ROI_HEADS.JITTERED_BOXES, cfg.TEST.FLIP

    sizes = {"INPUT": {"MIN_SIZE_TRAIN": [32], "MAX_SIZE_TRAIN": 64, "MIN_SIZE_TEST": 32, "MAX_SIZE_TEST": 64}}
    many, few = (yolo_set(tmp_path / str(count), ["0 .5 .5 .06 .12"] * count) for count in (8, 4))
    first = train_tiny(many, tmp_path / "first", sizes, config="quick", size=None)
    assert plan_in(first)[0].ZOOM > 1 and plan_in(first)[1] != config({}).MODEL.ROI_HEADS.IOU_THRESHOLDS
    assert plan_in(dinodental.train(few, tmp_path / "second", init=first)) == plan_in(first)
    assert f"It is inherited from {first}" in capsys.readouterr().out
    anew = dinodental.train(few, tmp_path / "anew", init=tmp_path / "second", replan=True)  # too few objects to measure
    assert plan_in(anew) == (config({}).INPUT.WINDOWS, config({}).MODEL.ROI_HEADS.IOU_THRESHOLDS, 0, False)
    assert "It is made anew" in capsys.readouterr().out


def test_init_keeps_the_adapters_and_the_mask_head_of_its_run_under_another_plan(tmp_path):
    def trained(name, **options):
        overrides = {"INPUT": sizes, "SOLVER.BASE_LR": 0 if "init" in options else 0.01}
        run = train_tiny(data, tmp_path / name, overrides, config="quick", **options)
        return Run(run).config(), load_file(run / "last.safetensors")

    sizes = {"MIN_SIZE_TRAIN": [32], "MAX_SIZE_TRAIN": 64, "MIN_SIZE_TEST": 32, "MAX_SIZE_TEST": 64}
    data, ranks = yolo_set(tmp_path / "set", ["0 .5 .5 .56 .5 .56 .62 .5 .62\n1 .3 .1 .8 .1 .8 .9 .3 .9"] * 8), []
    for name, size, other_size in (("plain", 64, None), ("windows", None, 64)):
        first, weights = trained(name, size=size)
        second, kept = trained(f"from-{name}", size=other_size, init=tmp_path / name)
        assert bool(first.INPUT.WINDOWS.ZOOM) != bool(second.INPUT.WINDOWS.ZOOM)
        assert second.MODEL.ENCODER.LORA_ALPHA == first.MODEL.ENCODER.LORA_ALPHA
        assert kept.keys() == weights.keys() and all(kept[key].equal(weights[key]) for key in kept)
        ranks.append(second.MODEL.ENCODER.LORA_RANK)
    assert ranks == [8, 32]


def test_lesions_on_teeth_follow_the_teeth_and_no_image_is_blown_up():
    _, plan = planned((448, 448), [(50, 50, 58, 58), (40, 40, 140, 140)])
    assert plan["scale"]["zoom"] == 1.5 and plan["region"]["hosts"] == ["Tooth"]


@pytest.mark.parametrize("options", [{"size": 640}, {"overrides": {"INPUT.WINDOWS.ZOOM": 1.1}}])
def test_options_override_the_plan_and_are_warned_of_what_vanishes(options):
    _, plan = planned((3200, 1600), [(1600, 800, 1630, 830)], **options)
    assert plan["scale"]["zoom"] < 1.2 and "Caries" in plan["warnings"][0]


@pytest.mark.parametrize(("task", "recipe"), [("instance", None), ("semantic", None), ("detect", "caries-detr-quick")])
def test_a_planned_run_trains_resumes_and_predicts_alike_as_onnx(tmp_path, capsys, task, recipe):
    data = yolo_set(tmp_path / "set", ["0 .5 .5 .56 .5 .56 .62 .5 .62\n1 .3 .1 .8 .1 .8 .9 .3 .9"] * 8)
    sizes = {"MIN_SIZE_TRAIN": [32], "MAX_SIZE_TRAIN": 64, "MIN_SIZE_TEST": 32, "MAX_SIZE_TEST": 64, "PLAN": True}
    settings = {"INPUT": sizes | {"CROP.ENABLED": False}, "SOLVER.AMP.ENABLED": False, **(DETR if recipe else {})}
    run = train_tiny(data, tmp_path / "run", settings | {"TEST.FLIP": True}, task=task, config=recipe, size=None)
    assert "Windows of 64 px" in capsys.readouterr().out
    assert json.loads((run / "run.json").read_text())["plan"]["zoom"] == 2.3
    dinodental.train(data, run, config=recipe, resume=True, overrides={"SOLVER.MAX_ITER": 4})
    model, image = dinodental.load(run), data / "images/train/0.png"
    assert model.spec.members[0].plan.zoom == 2.3 and model.info.steps == 4
    if task == "semantic":
        export(run, tmp_path / "model.onnx")
        exported = dinodental.load(tmp_path / "model.onnx")
        assert (model.predict(image).mask != exported.predict(image).mask).mean() < 0.01
        assert exported.spec == model.spec and exported.spec.flip


@pytest.mark.parametrize("name", ["mine.yaml", "child.yaml"])
def test_a_users_file_is_obeyed_also_as_anothers_base(tmp_path, name):
    text = "_BASE_: quick/detect.yaml\nINPUT: {WINDOWS: {ZOOM: 2, SIZE: 256}}\nSOLVER: {MAX_ITER: 100}"
    write(tmp_path / "mine.yaml", text), write(tmp_path / "child.yaml", "_BASE_: mine.yaml")
    cfg, _ = planned((3200, 1600), [(1600, 800, 1630, 830)], config=tmp_path / name)
    windows = cfg.INPUT.WINDOWS
    assert (windows.ZOOM, windows.SIZE, windows.MIN_AREA, cfg.SOLVER.MAX_ITER) == (2, 256, 6 * 6, 100)
