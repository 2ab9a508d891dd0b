import json
import re
import shutil

import numpy as np
import onnx
import pytest
import torch
from helpers import DETR, REPOSITORY, TASKS, TINY_VIT, refused, train_tiny, write
from safetensors.torch import load_file, save_file

import dinodental
from dinodental.api import exporting
from dinodental.api.predicting import predict_folder
from dinodental.data.drawn import draw_mouth
from dinodental.images.reading import resize
from dinodental.modeling import internals

FP32 = {"SOLVER.AMP.ENABLED": False}
DINOV2 = {"MODEL.ENCODER.ARGS": {**TINY_VIT, "img_size": 56}}
NORMED = {"MODEL.ROI_MASK_HEAD.NAME": "GroupNormMaskHead", "MODEL.ROI_MASK_HEAD.CONV_DIM": 12}
MODELS = {
    **{task: ({}, {"task": task}) for task in TASKS},
    "quick instance": (DINOV2, {"config": "quick"}),
    "normed instance": (DINOV2 | NORMED, {"config": "quick"}),
    "quick semantic": (DINOV2 | {"INPUT.CROP.SIZE": [64, 64]}, {"config": "quick", "task": "semantic"}),
    "quick detr": (DINOV2 | DETR, {"config": "caries-detr-quick"}),
    "resnet detr": (DETR | {"MODEL.ENCODER.ARGS": {}}, {"config": "caries-detr", "backbone": "resnet10t"}),
}


def sharpened(run):
    """Random weights attend so evenly, and adapters start so small, that wrong positions would hide."""
    weights, generator = load_file(run / "model.safetensors"), torch.Generator().manual_seed(0)
    for key, value in weights.items():
        if "qkv.base_layer.weight" in key:
            value *= 20
        elif "lora_B" in key or re.search(r"(classifier|cls_score|classes|objectness_logits)\.weight", key):
            value.normal_(0, 0.2, generator=generator)
    save_file(weights, run / "model.safetensors")
    return run


def mouth(size):
    return resize(draw_mouth(np.random.default_rng(7), True)[0], size)


@pytest.mark.parametrize("name", MODELS)
def test_the_onnx_file_gives_pytorchs_results_at_other_sizes(tmp_path, mouths, name):
    overrides, options = MODELS[name]
    run = sharpened(
        train_tiny(mouths(options.get("task")), tmp_path / "run", FP32 | overrides, size="160x96", **options)
    )
    exporting.export(run, file := tmp_path / "model.onnx")
    assert b"lora_" not in file.read_bytes() and str(REPOSITORY).encode() not in file.read_bytes()
    models = dinodental.load(run), dinodental.load(file)
    assert models[0].thresholds() == models[1].thresholds() and models[0].classes == models[1].classes
    for size in ((300, 140), (170, 230)):
        ours, theirs = (model.predict(mouth(size)) for model in models)
        if hasattr(ours, "boxes"):
            partners = np.abs(ours.boxes[:5, None] - theirs.boxes).max(2) + 99 * (
                ours.labels[:5, None] != theirs.labels
            )
            assert len(ours) > 0 and partners.min(1).max() < 1
            assert ours.masks is None or (ours.mask(0) != theirs.mask(partners[0].argmin())).mean() < 0.002
        elif hasattr(ours, "mask"):
            assert (ours.mask != theirs.mask).mean() < 0.002
        else:
            np.testing.assert_allclose(ours.probabilities, theirs.probabilities, atol=1e-4)


@pytest.mark.parametrize("name", ["instance", "normed instance", "quick detr"])
def test_an_image_with_no_findings(tmp_path, mouths, name):
    overrides, options = MODELS[name]
    run = train_tiny(mouths(), tmp_path / "run", overrides | {"MODEL.ROI_HEADS.SCORE_THRESH_TEST": 0.999}, **options)
    exporting.export(run, tmp_path / "model.onnx")
    assert predict_folder(tmp_path / "model.onnx", [mouths() / "val"], tmp_path / "out") == []
    assert json.loads((tmp_path / "out/predictions.json").read_text())["annotations"] == []


def test_a_detector_that_cannot_tell_blank_places_apart_is_exported(tmp_path, mouths):
    """With layer scales near zero, DINOv3 gives all the tokens of a blank image the same features."""
    plain = {"MODEL.ENCODER.ARGS": TINY_VIT | {"init_values": 1e-5}, "MODEL.RPN.POST_NMS_TOPK_TEST": 100}
    run = train_tiny(mouths(), tmp_path / "run", plain, config="dinodental", task="detect", size=256)
    exporting.export(run, tmp_path / "model.onnx")
    ours, theirs = (dinodental.load(own).predict(mouth((300, 140))) for own in (run, tmp_path / "model.onnx"))
    assert theirs.scores[:5] == pytest.approx(ours.scores[:5], abs=0.01)


def test_an_ensemble_is_one_file_with_the_same_findings(tmp_path, mouths):
    for seed, size in ((1, 64), (2, 96)):
        sharpened(train_tiny(mouths(), tmp_path / f"all/{seed}", FP32, seed=seed, size=size))
    exporting.export(tmp_path / "all", file := tmp_path / "model.onnx")
    assert [entry.name for entry in onnx.load(file).graph.input] == ["member1/image", "member2/image"]
    models = dinodental.load(tmp_path / "all"), dinodental.load(file), dinodental.load(tmp_path / "all/1")
    assert models[0].thresholds() == models[1].thresholds()
    ours, theirs, alone = (model.predict(mouth((300, 140))) for model in models)
    assert theirs.scores[:5] == pytest.approx(ours.scores[:5], abs=0.01) != alone.scores[:5].tolist()
    assert theirs.boxes[0] == pytest.approx(ours.boxes[0], abs=1)


def test_int8_rounds_the_encoder_alone(tmp_path, runs, command):
    file = tmp_path / "model.onnx"
    assert command("export", runs("multilabel"), "--out", file, "--int8")[0] == 0
    assert [node.op_type for node in onnx.load(file).graph.node].count("MatMulInteger") == 4 * TINY_VIT["depth"]
    ours, theirs = (dinodental.load(one).predict(mouth((96, 72))).probabilities for one in (runs("multilabel"), file))
    assert theirs == pytest.approx(ours, abs=0.02)


def test_a_file_that_is_wrong_at_another_size_is_not_written(tmp_path, runs, monkeypatch):
    rotations = internals._rotations
    monkeypatch.setattr(internals, "_rotations", lambda rope, shape: rotations(rope, shape).flip(0))
    with refused("does not give PyTorch's result"):
        exporting.export(sharpened(shutil.copytree(runs("semantic"), tmp_path / "run")), tmp_path / "model.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_run_and_its_file_hold_the_same_spec_and_foreign_files_are_refused(tmp_path, runs):
    exporting.export(runs("multilabel"), tmp_path / "model.onnx")
    graph, stored = onnx.load(tmp_path / "model.onnx"), json.loads((runs("multilabel") / "run.json").read_text())
    metadata = {entry.key: json.loads(entry.value) for entry in graph.metadata_props if entry.key != "format_version"}
    assert {"classes", "thresholds", "preprocessing", "plan", "flip", "frame", "familiarity"} <= metadata.keys()
    assert metadata.pop("seen") == [{key: stored[key] for key in ("salt", "images", "inherited")}]
    assert metadata == {key: stored[key] for key in metadata}
    del graph.metadata_props[:]
    for content, message in ((graph.SerializeToString(), "lacks the metadata"), (b"text", "not an ONNX file")):
        with refused(f"other.onnx: .*{message}"):
            dinodental.load(write(tmp_path / "other.onnx", content))
        with refused("other.onnx: would be overwritten"):
            exporting.export(runs("multilabel"), tmp_path / "other.onnx")
        assert (tmp_path / "other.onnx").read_bytes() == content
