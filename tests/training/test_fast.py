import json
import shutil
from functools import partial
from threading import Barrier

import numpy as np
import onnx
import pytest
import torch
from helpers import TINY_HEADS, config, noise, refused, with_orientation, write
from training.test_training import info_of

import dinodental
from dinodental.api.predicting import predict_folder
from dinodental.data.drawn import write_mouths
from dinodental.images.reading import image_size, read_pixels, resize
from dinodental.modeling.encoder import build_encoder
from dinodental.modeling.saved import load_weights
from dinodental.modeling.weight_files import read_weights
from dinodental.run import Run
from dinodental.threads import ahead
from dinodental.training.building import as_model, build_network
from dinodental.training.distillation import affinities
from dinodental.training.recipes import unplanned_config

# At 96 pixels the drawn caries is 6 wide, so the plan enlarges the image.
SIZES = {"MIN_SIZE_TRAIN": [96], "MIN_SIZE_TEST": 96, "MAX_SIZE_TRAIN": 96, "MAX_SIZE_TEST": 96, "LESION_SIZE": 11}
SMALL = {**TINY_HEADS, "INPUT": SIZES, "MODEL.ENCODER.WEIGHTS": "random", "SOLVER.MAX_ITER": 3}
SMALL |= {"SOLVER.AMP.ENABLED": False}  # in bf16, folded norms round otherwise
ENCODER = "test_efficientnet"  # timm has it for tests, of the same blocks as the recipe's


def train_fast(data, out, overrides=SMALL, **options):
    return dinodental.train(
        data, out, config="fast", backbone=ENCODER, batch=2, device="cpu", overrides=overrides, **options
    )


@pytest.mark.parametrize("task", ["instance", "semantic"])
def test_it_learns_from_a_teacher_and_looks_once_at_the_enlarged_image(tmp_path, mouths, runs, task):
    write_mouths(tmp_path / "bare", {"train": 2}, seed=5)
    run = train_fast(mouths(), tmp_path / "run", task=task, teacher=runs(task), unlabelled=tmp_path / "bare")
    info, last = info_of(run), json.loads((run / "metrics.json").read_text().splitlines()[-1])
    assert last["loss_teacher"] > 0 and info["unlabelled"] + sum(info["unlabelled_left_out"].values()) == 1
    assert str(runs(task)) not in (run / "config.yaml").read_text()

    model, shapes, image = dinodental.load(run), [], read_pixels(mouths() / "val/images/mouth000.jpg")
    model.backends[0].network.backbone.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape))
    model.predict(image)
    assert len(shapes) == 1
    if task == "instance":  # a threshold spares the others' masks, and changes nothing
        found = model.predict(image)
        expected, kept = (
            found.above(float(np.median(found.scores))),
            model.predict(image, threshold=float(np.median(found.scores))),
        )
        assert 0 < len(kept) < len(found) and (kept.rows(), kept.masks) == (expected.rows(), expected.masks)
    zoom = info["plan"]["zoom"]
    assert zoom > 1.5 and shapes[0][-1] == -(-round(96 * zoom) // 32) * 32

    # Loading folds the norms into the convolutions, which must change nothing.
    unfolded = build_network(cfg := Run(run).config())
    load_weights(unfolded, read_weights(run / "model.safetensors"), run)
    expected = as_model(unfolded.eval(), cfg, model.info).backends[0](image)["features"]
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in model.backends[0].network.modules())
    np.testing.assert_allclose(model.backends[0](image)["features"], expected, atol=1e-3)


@pytest.fixture(scope="module")
def semantic_run(tmp_path_factory, mouths):
    return train_fast(mouths(), tmp_path_factory.mktemp("fast") / "run", task="semantic")


def test_int8_is_calibrated_on_the_training_images_and_its_cost_is_measured(tmp_path, semantic_run, command):
    run = shutil.copytree(semantic_run, tmp_path / "run")
    status, printed, _ = command("export", run, "--int8", "--out", tmp_path / "a.onnx")
    assert status == 0 and "what int8 changes on val" in printed and "Dice" in printed
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(tmp_path / "a.onnx").graph.node}
    assert unplanned_config(Run(run)).INPUT.WINDOWS.ONE_PASS  # so that --init with --replan still looks once
    (run / "private.json").unlink()
    status, _, error = command("export", run, "--int8", "--out", tmp_path / "b.onnx")
    assert status == 2 and "--data" in error and not (tmp_path / "b.onnx").exists()


def test_a_run_with_one_class_to_a_proposal_starts_a_multi_label_one(tmp_path, mouths, capsys):
    single = SMALL | {"MODEL.ROI_HEADS.MULTI_LABEL": False, "MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG": True}
    first = train_fast(mouths(), tmp_path / "first", single, task="detect")
    train_fast(mouths(), tmp_path / "second", task="detect", init=first)
    assert "with new output layers" in "".join(capsys.readouterr())


def test_the_first_stage_stays_as_it_was_loaded_with_its_norms():
    values = {"NAME": "mobilenetv4-s", "WEIGHTS": "random", "BATCH_STATISTICS": True, "FROZEN_STAGES": 1}
    encoder = build_encoder(config({"MODEL.ENCODER": values}))
    maps = encoder.maps(255 * torch.rand(2, 3, 64, 64))
    assert [own.requires_grad for own in maps] == [False, True, True, True]
    assert (encoder.model.bn1.num_batches_tracked, encoder.model.blocks[1][0].bn1.num_batches_tracked) == (0, 1)


def test_a_large_photo_is_decoded_smaller_and_its_results_keep_its_own_size(tmp_path, mouths, semantic_run):
    model, path = dinodental.load(semantic_run), tmp_path / "large.jpg"
    with_orientation(path, resize(read_pixels(mouths() / "val/images/mouth000.jpg"), (3900, 400)), 6)
    image = model.read(path)
    assert (image.pixels.shape, image.facts.size) == ((1950, 200, 3), (400, 3900))
    assert model.with_views(tiles=True, uses_thresholds=False).read(path).pixels.shape == (3900, 400, 3)
    assert (model.predict(path).mask == model.predict(read_pixels(path)).mask).mean() > 0.99
    predict_folder(semantic_run, [path], tmp_path / "out", save_labels="yolo")
    for file in ("masks/large.png", "dataset/images/large.jpg"):
        assert image_size(tmp_path / "out" / file) == (400, 3900)


def test_images_that_are_in_the_network_at_once_keep_their_own_outputs(semantic_run, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    (backend,), images = dinodental.load(semantic_run).backends, [noise(seed=0), noise(seed=1) // 9]
    expected, barrier = list(map(backend, images)), Barrier(2, timeout=20)

    def meet(*_):
        barrier.wait()

    backend.network.register_forward_pre_hook(meet)
    backend.network.register_forward_hook(meet)
    with backend.concurrently(4) as threads:
        assert (threads, torch.get_num_threads()) == (2, 1)
        found = list(ahead(backend, images, threads))
    assert torch.get_num_threads() == 2 and not np.allclose(*(own["features"] for own in expected), atol=1e-3)
    for name in expected[0]:
        np.testing.assert_allclose([own[name] for own in found], [own[name] for own in expected], atol=1e-4)


def test_a_teacher_must_have_the_task_and_the_classes(tmp_path, mouths, runs):
    with refused("is a run for semantic, and cannot teach instance"):
        train_fast(mouths(), tmp_path / "run", teacher=runs("semantic"))
    with refused("has the classes Tooth, Caries, and the data has Caries"):
        train_fast(mouths(), tmp_path / "run", teacher=runs(), classes=write(tmp_path / "c.yaml", "drop: [Tooth]"))


def test_affinities_are_the_same_for_features_in_another_basis():
    torch.manual_seed(0)
    features, turn = torch.randn(8, 3, 4), torch.linalg.qr(torch.randn(20, 8))[0]
    torch.testing.assert_close(affinities(3 * torch.einsum("dc,chw->dhw", turn, features) + 1), affinities(features))
    assert not torch.allclose(affinities(features.flip(1)), affinities(features), atol=0.1)
