"""What a release stored opens, predicts, resumes and serves --init as it did."""

import json
import runpy
import shutil

import pytest
from helpers import read
from released.make import HERE, RUNS, resumed_loss, summary

import dinodental
from dinodental.arguments.training import Recipe
from dinodental.run import Run
from dinodental.training.plan import make_plan
from dinodental.training.recipes import build_settings, unplanned_config

EXPECTED = json.loads((HERE / "expected.json").read_text())
SECOND = HERE / "172de7d"
SECOND_MAKE = runpy.run_path(str(SECOND / "make.py"))
SECOND_EXPECTED = json.loads((SECOND / "expected.json").read_text())
IMAGE = HERE / "mouths/val/images/mouth000.jpg"


@pytest.mark.parametrize("name", [*RUNS, "instance.onnx"])
def test_the_findings_are_the_same(name):
    expected = EXPECTED[name.removesuffix(".onnx")]["prediction"]
    assert summary(dinodental.load(HERE / name), IMAGE) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_to_the_same_loss_and_starts_another(tmp_path, name, capsys):
    run = shutil.copytree(HERE / name, tmp_path / "run")
    assert resumed_loss(run) == pytest.approx(EXPECTED[name]["loss"], rel=0.02)
    dinodental.train(HERE / "mouths", tmp_path / "next", init=HERE / name, overrides={"SOLVER.MAX_ITER": 1})
    assert "Starting from" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["instance", "semantic", "semantic.onnx", "ensemble", "ensemble.onnx"])
def test_plans_familiarity_and_ensembles_of_the_second_release_give_the_same(name):
    expected = SECOND_EXPECTED[name.removesuffix(".onnx")]
    assert SECOND_MAKE["summary"](dinodental.load(SECOND / name)) == pytest.approx(expected, abs=2e-3)


def test_a_planned_run_of_the_second_release_resumes_and_hands_on_its_plan(tmp_path):
    run = shutil.copytree(SECOND / "instance", tmp_path / "run")
    assert SECOND_MAKE["resumed_loss"](run) == pytest.approx(SECOND_EXPECTED["loss"], rel=0.02)
    first, dataset = Run(SECOND / "instance"), read(HERE / "mouths")
    plan = make_plan(build_settings(Recipe(init=first.folder), dataset, unplanned_config(first)), dataset, first)
    assert plan.spec.members[0].plan == first.info().spec.members[0].plan and plan.spec.members[0].plan.zoom
    assert plan.settings.cfg.MODEL.ROI_HEADS == first.config().MODEL.ROI_HEADS
