"""A class that a set does not label is unknown in its images."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from detectron2.utils.events import EventStorage
from helpers import DETR, TINY, noise, refused, train_tiny, write, yolo_set

from dinodental.arguments.training import Recipe
from dinodental.data.formats.classes import ClassRules
from dinodental.data.formats.opening import DataOptions, open_dataset
from dinodental.data.loading.batches import Batches
from dinodental.evaluation.bootstrap import point_scores
from dinodental.run import Run
from dinodental.structures.predictions import Classification, Findings, Segmentation
from dinodental.training.building import build_network
from dinodental.training.recipes import build_settings
from dinodental.training.task import get_task

ROW = "0 0.5 0.5 0.4 0.4"


@pytest.fixture
def sets(tmp_path):
    first, second = (
        yolo_set(tmp_path / "a", [ROW] * 5, "[Tooth]"),
        yolo_set(tmp_path / "b", [ROW] * 5, "[Decay, tooth]"),
    )
    for number in range(5):
        write(second / f"images/train/{number}.png", noise(seed=50 + number))
    return [first, second]


def test_classes_are_joined_by_name_and_by_rules_that_fit_one_set_only(tmp_path, sets):
    rules = write(tmp_path / "rules.yaml", "rename: {Decay: Caries}")
    dataset = open_dataset(sets, DataOptions(ClassRules.read(rules)))
    assert dataset.names == ["Tooth", "Caries"]
    assert [(r.name, r.labels, r.unknown) for r in dataset.records[::5]] == [
        ("a/images/train/0.png", {0}, {1}),
        ("b/images/train/0.png", {1}, set()),
    ]
    with refused("no class named 'Crack'"):
        open_dataset(sets, DataOptions(ClassRules.read(write(rules, "drop: [Crack]"))))


def test_a_set_with_no_val_gets_one_beside_a_set_that_has_its_own(tmp_path, sets, mouths):
    run = train_tiny([mouths(), sets[1]], tmp_path / "run")
    info = json.loads((run / "run.json").read_text())
    assert info["task"] == "detect" and info["classes"] == ["Tooth", "Caries", "Decay"]
    assert sorted(name.split("/")[0] for name in Run(run).private()["splits"]["val"]) == [
        "b",
        *["polygons"] * 3,
    ]
    with refused("needs every set to label every class"):
        train_tiny(sets, tmp_path / "other", {"MODEL.ENCODER.NAME": "dinov3-s"}, config="caries_detr/retinanet")


@pytest.mark.parametrize(
    ("task", "config", "layer", "row"),
    [
        ("detect", None, "roi_heads.box_predictor.cls_score", 1),
        ("detect", "quick", "roi_heads.box_predictor.cls_score", 1),
        ("detect", "caries-detr-quick", "decoder.heads.0.classes", 1),
        ("semantic", None, "classifier", 2),
        ("multilabel", None, "classifier", 1),
    ],
)
def test_an_unknown_class_gets_no_gradient_where_an_absent_one_does(sets, task, config, layer, row):
    dataset = open_dataset(sets, DataOptions())
    cfg = build_settings(
        Recipe(
            task=task, config=config, size=64, overrides={**TINY, **(DETR if config == "caries-detr-quick" else {})}
        ),
        dataset,
    ).cfg
    network, batches = build_network(cfg), Batches(cfg, dataset.records, dataset.names, get_task(task).targets)
    for unknown in (frozenset({1}), frozenset()):
        with EventStorage():
            losses = network([batches.sample(replace(dataset.records[0], unknown=unknown), [0])])
        (gradient,) = torch.autograd.grad(sum(losses.values()), network.get_submodule(layer).bias)
        assert bool(gradient[row]) != bool(unknown) and gradient.isfinite().all()


@pytest.mark.parametrize(
    ("task", "group"), [("detect", "lesions"), ("semantic", "lesions"), ("multilabel", "classification")]
)
def test_a_finding_of_an_unknown_class_is_not_false(sets, task, group):
    dataset, mask = open_dataset(sets, DataOptions()), np.zeros((50, 100), np.uint8)
    mask[15:35, 30:70], names = 2, dataset.names
    decay = {
        "detect": Findings(names, np.array([[30.0, 15, 70, 35]]), np.ones(1), np.array([1])),
        "semantic": Segmentation(names, mask),
        "multilabel": Classification(names, np.array([0.0, 1.0])),
    }[task]
    for records, precision in (
        (dataset.records, 100),
        ([replace(r, unknown=frozenset()) for r in dataset.records], 50),
    ):
        evaluator = get_task(task).evaluator([get_task(task).match(record, decay, names) for record in records], names)
        assert point_scores(evaluator, np.full(2, 0.5))[group]["precision-Decay"] == precision
