import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import weakref

import numpy as np
import pytest
import torch
import transformers
from detectron2.utils import comm
from helpers import REPOSITORY, TASKS, TINY, TINY_HEADS, config, refused, train_tiny, write, yolo_set
from safetensors.torch import load_file, save_file
from training.steps import FP32, MODELS, take_step, tiny_trainer, uneven_records

import dinodental
from dinodental.errors import Stopped
from dinodental.modeling.saved import find_encoder
from dinodental.training import devices, finishing, fitting, hooks
from dinodental.training.building import build_network
from dinodental.training.solver import Schedule, build_optimizer
from dinodental.training.task import get_task
from dinodental.training.trainer import Trainer

TEN_STEPS = {"SOLVER.MAX_ITER": 10, "TEST.EVAL_PERIOD": 5}


def info_of(run):
    return json.loads((run / "run.json").read_text())


def assert_same_weights(a, b, **tolerance):
    torch.testing.assert_close(load_file(a), load_file(b), **(tolerance or {"atol": 0, "rtol": 0}))


def fail_at(monkeypatch, step, failure):
    """Makes the network give ``failure(losses)`` in a step."""
    fit = Trainer.fit

    def failing_fit(trainer, start):
        trainer.model.register_forward_hook(
            lambda model, _, losses: failure(losses) if model.training and trainer.iter == step else losses
        )
        fit(trainer, start)

    monkeypatch.setattr(Trainer, "fit", failing_fit)


def raising(error):
    def failure(_):
        raise error

    return failure


def test_the_run_folder_has_the_files_that_the_manual_lists(runs):
    run, manual = runs(), (REPOSITORY / "docs/training.md").read_text().partition("## The run folder")[2]
    rows = [line.split("|")[1] for line in manual.partition("\n## ")[0].splitlines() if line.startswith("| `")]
    listed = {name.rstrip("/") for row in rows for name in re.findall(r"`(.*?)`", row)}
    assert {path for name in listed for path in run.glob(name)} == set(run.glob("[!.]*"))
    assert all(list(run.glob(name)) for name in listed)
    info = info_of(run)
    assert (info["task"], info["classes"], info["class_ids"]) == ("instance", ["Tooth", "Caries"], [0, 1])
    assert [image["split"] for image in info["images"]] == ["train"] * 6 + ["val"] * 3 and info["training_seconds"] > 0
    assert torch.load(run / "checkpoint.pth", weights_only=True)["steps"] == 2
    assert "bbox/AP" in json.loads((run / "metrics.json").read_text().splitlines()[-1])


@pytest.mark.parametrize(("task", "optimizer"), [("instance", "adamw"), ("semantic", "muon"), ("classify", "adamw")])
def test_five_and_five_steps_equal_ten(tmp_path, mouths, monkeypatch, capsys, task, optimizer):
    settings = {**TEN_STEPS, "SOLVER.OPTIMIZER": optimizer}
    whole = train_tiny(mouths(task), tmp_path / "whole", settings, task=task)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        fail_at(patch, 7, raising(KeyboardInterrupt))
        train_tiny(mouths(task), tmp_path / "broken", settings, task=task, resume=True)
    assert "Resuming at step 0" in capsys.readouterr().out
    resumed = dinodental.train(mouths(task), shutil.move(tmp_path / "broken", tmp_path / "moved"), resume=True)
    assert "Resuming at step 5" in capsys.readouterr().out
    assert_same_weights(whole / "last.safetensors", resumed / "last.safetensors")
    assert [json.loads(line)["iteration"] for line in (resumed / "metrics.json").read_text().splitlines()] == [4, 9]
    train_tiny(mouths(task), resumed, settings, task=task, resume=True)
    assert "has finished" in capsys.readouterr().out


def test_the_best_score_outlives_a_resume(tmp_path, mouths, monkeypatch):
    scores = iter([80.0, 10.0])
    monkeypatch.setattr(finishing, "point_scores", lambda *_: {"bbox": {"AP": next(scores)}})
    run = train_tiny(mouths(), tmp_path / "run", task="detect")
    shutil.copy(run / "last.safetensors", tmp_path / "first")
    dinodental.train(mouths(), run, resume=True, overrides={"SOLVER.MAX_ITER": 3})
    assert (info_of(run)["best"], info_of(run)["steps"]) == ({"step": 2, "score": 80}, 3)
    assert_same_weights(run / "model.safetensors", tmp_path / "first")


def test_resuming_refuses_other_settings_and_other_labels(tmp_path):
    data = yolo_set(tmp_path / "set", ["0 0.5 0.5 0.2 0.2"] * 5)
    run = train_tiny(data, tmp_path / "run")
    assert sorted(image["split"] for image in info_of(run)["images"]) == ["train"] * 4 + ["val"]
    with refused("IMS_PER_BATCH = 2"):
        dinodental.train(data, run, resume=True, batch=3)
    write(data / "labels/train/0.txt", "1 0.5 0.5 0.2 0.2")
    with refused("are not those that"):
        dinodental.train(data, run, resume=True)


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (
            lambda losses: {name: loss * torch.nan for name, loss in losses.items()},
            r"not finite at step 7, on .*mouth\d+.jpg",
        ),
        (raising(torch.OutOfMemoryError), "Step 7 ran out of memory even with one image at a time"),
        (lambda _: torch.empty(2**60, dtype=torch.uint8), "out of memory"),
    ],
)
def test_a_failing_step_stops_and_keeps_the_checkpoint(tmp_path, mouths, monkeypatch, failure, message):
    fail_at(monkeypatch, 6, failure)
    with refused(message):
        train_tiny(mouths(), tmp_path, TEN_STEPS, task="multilabel")
    state = torch.load(tmp_path / "checkpoint.pth", weights_only=True)
    assert state["steps"] == 5 and all(tensor.isfinite().all() for tensor in state["model"].values())


def test_a_detector_that_diverges_before_its_loss_is_explained_too(tmp_path, mouths, monkeypatch):
    monkeypatch.setattr(hooks.Progress, "after_step", lambda hook: hook.trainer.model.backbone.encoder.std.zero_())
    with refused("not finite at step 2"):
        train_tiny(mouths(), tmp_path)


def test_fewer_images_than_the_batch_train(tmp_path):
    run = train_tiny(yolo_set(tmp_path / "set", ["0 0.5 0.5 0.2 0.2"] * 2), tmp_path / "run", batch=4)
    assert info_of(run)["steps"] == 2


def test_a_damaged_image_is_named_before_anything_is_written(tmp_path):
    image = yolo_set(tmp_path / "set", ["0 0.5 0.5 0.2 0.2"] * 3) / "images/train/1.png"
    image.write_bytes(image.read_bytes()[:5000])
    with refused("1.png: cannot be read"):
        train_tiny(tmp_path / "set", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_clipping_limits_the_whole_models_norm_and_the_encoder_learns_slower(tmp_path, mouths, monkeypatch):
    seen = []

    def look(hook):
        trainer = hook.trainer
        norm = torch.cat([p.grad.ravel() for p in trainer.model.parameters() if p.requires_grad]).norm().item()
        rates = {id(p): group["lr"] for group in trainer.optimizer.param_groups for p in group["params"]}
        seen.append((norm, rates[id(trainer.model.encoder.model.cls_token)] / rates[id(trainer.model.classifier.bias)]))

    monkeypatch.setattr(hooks.Progress, "after_step", look)
    train_tiny(mouths(), tmp_path, {"SOLVER.CLIP_GRADIENTS.CLIP_VALUE": 0.01}, task="multilabel", tuning="finetune")
    np.testing.assert_allclose(seen, [(0.01, 0.1)] * 2, rtol=1e-3)


def test_schedules_by_hand():
    values = {"SOLVER.EPOCHS": 3, "SOLVER.BASE_LR": 1, "SOLVER.WARMUP_FACTOR": 0}
    cosine = Schedule.from_config(config(values), 10)
    assert [cosine.learning_rate(step) for step in (0, 5, 10, 20)] == pytest.approx([0, 0.5, 1, 0.5])
    poly = Schedule.from_config(config({**values, "SOLVER.LR_SCHEDULER_NAME": "WarmupPolyLR"}), 10)
    drops = config({**values, "SOLVER.LR_SCHEDULER_NAME": "WarmupMultiStepLR", "SOLVER.STEP_EPOCHS": [2]})
    assert [Schedule.from_config(drops, 10).learning_rate(step) for step in (19, 20)] == [1, 0.1]
    assert poly.learning_rate(20) == pytest.approx(0.5**0.9) and poly.steps == 30


@pytest.mark.parametrize("name", ["WarmupCosineLR", "WarmupPolyLR", "WarmupMultiStepLR"])
def test_schedules_follow_their_formulas_at_any_length(name):
    cfg, rng = config({"SOLVER.LR_SCHEDULER_NAME": name, "SOLVER.BASE_LR": 1}), np.random.default_rng(0)
    for steps in (1, 2, 3, 7, 40, 333, 20_000):
        asked, drops = int(rng.integers(1, steps + 2)), [int(epoch) for epoch in rng.integers(0, 2 + steps // 2, 4)]
        cfg.SOLVER.update(MAX_ITER=steps, WARMUP_ITERS=asked, STEP_EPOCHS=drops)
        step, warmup = np.arange(steps), min(asked, steps // 2)
        done = (step - warmup).clip(min=0) / (steps - warmup)
        fall = {
            "WarmupCosineLR": (1 + np.cos(np.pi * done)) / 2,
            "WarmupPolyLR": (1 - done) ** 0.9,
            "WarmupMultiStepLR": 0.1 ** (step[:, None] >= 3 * np.array(drops)).sum(1),
        }[name]
        expected = np.where(step < warmup, 0.001 + 0.999 * step / max(1, warmup), fall)
        rates = list(map(Schedule.from_config(cfg, 3).learning_rate, range(steps)))
        np.testing.assert_allclose(rates, expected, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize(
    ("task", "names", "fresh"),
    [
        ("instance", "[Tooth, Caries]", ()),
        ("instance", "[Caries, Tooth]", ("roi_heads.box_predictor", "roi_heads.mask_head.predictor")),
        ("detect", "[Tooth, Caries]", ()),
        ("multilabel", "[Tooth, Caries]", ("classifier",)),
    ],
)
def test_init_takes_the_weights_that_still_apply(tmp_path, runs, task, names, fresh):
    data = yolo_set(tmp_path / "set", ["0 0.1 0.1 0.9 0.1 0.5 0.9"] * 3, names)
    settings = {"SOLVER.BASE_LR": 0, "SOLVER.MAX_ITER": 1, "DATALOADER.NUM_WORKERS": 0}
    run = dinodental.train(data, tmp_path / "run", init=runs(), task=task, size=64, seed=1, overrides=settings)
    before = {key.removeprefix("backbone."): value for key, value in load_file(runs() / "model.safetensors").items()}
    for key, value in load_file(run / "last.safetensors").items():
        if key.endswith("weight"):
            assert torch.equal(value, before.get(key.removeprefix("backbone."), value + 1)) != key.startswith(fresh), (
                key
            )


def test_the_default_recipe_from_a_local_dinov3_file(tmp_path, mouths, monkeypatch, capsys):
    settings = transformers.DINOv3ViTConfig(
        hidden_size=64, intermediate_size=256, num_hidden_layers=2, num_attention_heads=1
    )
    for name in ("base", "other"):
        transformers.DINOv3ViTModel(settings).save_pretrained(tmp_path / name)
    image, trained = mouths() / "val/images/mouth000.jpg", []
    with monkeypatch.context() as patch:
        patch.setattr(fitting, "finish", lambda job, model, *_: trained.append(model.predict(image)))
        options = {"backbone": tmp_path / "base/model.safetensors", "size": 64, "epochs": 1, "overrides": TINY_HEADS}
        run = dinodental.train(mouths(), tmp_path / "run", **options)
    assert "--config quick" in capsys.readouterr().out
    stored = [key for key in load_file(run / "model.safetensors") if "encoder" in key]
    assert len(stored) == 16 and all("lora_" in key for key in stored)

    shutil.move(tmp_path / "base", tmp_path / "moved")
    with refused("no such weight file"):
        dinodental.load(run)
    with refused("digest differs"):
        dinodental.load(run, backbone=tmp_path / "other")
    assert dinodental.load(run, backbone=[tmp_path / "other", tmp_path / "moved"]).classes == ["Tooth", "Caries"]
    script = "import dinodental, sys; _, run, base, image = sys.argv\n"
    script += "print(dinodental.load(run, backbone=base).predict(image).scores.tolist())"
    printed = subprocess.check_output([sys.executable, "-c", script, run, tmp_path / "moved", image], text=True)
    assert json.loads(printed) == trained[0].scores.tolist() != []


@pytest.mark.parametrize("task", TASKS)
def test_a_missing_or_unused_tensor_in_a_run_is_an_error(tmp_path, runs, task):
    run = shutil.copytree(runs(task), tmp_path / "run")
    weights = load_file(run / "model.safetensors")
    save_file({**dict(list(weights.items())[1:]), "extra": torch.zeros(1)}, run / "model.safetensors")
    with refused("missing: .*unused: extra"):
        dinodental.load(run)


def detr_step(data):
    task, recipe, settings = MODELS["caries-detr"]
    return take_step(tiny_trainer(uneven_records(data), task, recipe, settings | FP32))


def _rank(rank, folder, data):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    torch.set_num_threads(1)
    assert comm.get_world_size() == 2
    group, losses = weakref.ref(torch.distributed.group.WORLD), Trainer._losses

    def cramped(trainer, samples):
        if len(samples) > 1 or not trainer.memory.recomputes:
            raise torch.OutOfMemoryError
        return losses(trainer, samples)

    def work():
        train_tiny(data, folder / "two", FP32, task="multilabel")
        steps = [detr_step(data)]
        if rank == 1:  # alone runs out of memory
            Trainer._losses = cramped
        torch.save([*steps, detr_step(data)], folder / f"steps{rank}.pth")

    devices._stoppable(work)
    assert group() is None, "a group that outlives the work can abort the process as it exits"


def test_two_processes_train_as_one_does_even_if_one_runs_out_of_memory(tmp_path, mouths, capfd):
    one = train_tiny(mouths(), tmp_path / "one", FP32, task="multilabel")
    torch.multiprocessing.spawn(_rank, (tmp_path, mouths()), nprocs=2)
    assert capfd.readouterr().err.count("recomputes its activations") == 1
    whole_losses, whole_gradient = detr_step(mouths())
    for rank in (0, 1):
        for losses, gradient in torch.load(tmp_path / f"steps{rank}.pth"):
            assert losses == pytest.approx(whole_losses, rel=1e-4)
            assert (gradient - whole_gradient).norm() < 1e-3 * whole_gradient.norm()
    assert_same_weights(one / "last.safetensors", tmp_path / "two/last.safetensors", atol=1e-5, rtol=0)
    first, second = (json.loads((run / "val/scores.json").read_text()) for run in (one, tmp_path / "two"))
    assert first["classification"] == pytest.approx(second["classification"], abs=1e-3)


def test_resuming_with_the_same_config_keeps_the_runs_length_and_rate(tmp_path, mouths, capsys):
    recipe = write(tmp_path / "mine.yaml", {**TINY, "INPUT.MAX_SIZE_TRAIN": 64, "INPUT.MAX_SIZE_TEST": 64})
    changes = {"SOLVER.MAX_ITER": 1, "SOLVER.BASE_LR": 1e-5}
    run = dinodental.train(mouths(), tmp_path / "run", task="multilabel", config=recipe, overrides=changes)
    dinodental.train(mouths(), run, config=recipe, resume=True)
    assert info_of(run)["steps"] == 1 and "keeps its own SOLVER.BASE_LR = 1e-05" in capsys.readouterr().err


def test_a_frozen_run_can_go_on_with_lora_but_not_the_reverse(tmp_path, mouths):
    settings = transformers.DINOv3ViTConfig(hidden_size=64, num_hidden_layers=1, num_attention_heads=1)
    transformers.DINOv3ViTModel(settings).save_pretrained(tmp_path / "base")
    options = {"task": "multilabel", "backbone": tmp_path / "base", "size": 32, "epochs": 1, "overrides": TINY_HEADS}
    frozen = dinodental.train(mouths(), tmp_path / "frozen", tuning="frozen", **options)
    adapted = dinodental.train(mouths(), tmp_path / "lora", init=frozen, tuning="lora")
    assert any("lora_" in key for key in load_file(adapted / "model.safetensors"))
    with refused("trained with --tuning lora"):
        dinodental.train(mouths(), tmp_path / "back", init=adapted, tuning="frozen")


def test_init_keeps_the_adapted_blocks_and_the_mask_heads_norm_under_another_recipe(tmp_path, mouths):
    shapes = {"MODEL.ENCODER.LORA_BLOCKS": 1, "MODEL.ROI_MASK_HEAD": {"NORM": "GN", "CONV_DIM": 32}}
    first = train_tiny(mouths(), tmp_path / "first", shapes)
    still = {"MODEL.ROI_MASK_HEAD.CONV_DIM": 32, "SOLVER.BASE_LR": 0}
    second = train_tiny(mouths(), tmp_path / "second", still, init=first, config="default")
    weights, kept = (load_file(run / "last.safetensors") for run in (first, second))
    assert kept.keys() == weights.keys() and all(kept[key].equal(weights[key]) for key in kept)


@pytest.mark.parametrize(
    ("asked", "tuning", "rank", "expected"),
    [(True, "lora", 16, True), (False, "lora", 16, False), (True, "lora", 8, False), (True, "finetune", 16, False)],
)
def test_muon_takes_only_wide_adapters_of_the_encoder_and_only_if_asked(asked, tuning, rank, expected):
    encoder = {"MODEL.ENCODER": {"TUNING": tuning, "LORA_RANK": rank}, "MODEL.META_ARCHITECTURE": "RCNN"}
    cfg = config(TINY | encoder | {"TASK": "detect", "SOLVER": {"OPTIMIZER": "muon", "LORA_MUON": asked}})
    get_task("detect").configure(cfg, 1)
    network = build_network(cfg)
    taken = {
        own for group in build_optimizer(cfg, network).param_groups if group["use_muon"] for own in group["params"]
    }
    trained = [own for own in find_encoder(network)[1].parameters() if own.requires_grad]
    assert taken and {own in taken for own in trained} == {expected}


def _refuse(*_):
    raise dinodental.UserError("a.jpg: is at fault.")


def test_a_mistake_met_in_another_process_stays_a_short_message(monkeypatch):
    monkeypatch.setattr(devices, "launch", lambda work, *_, args: torch.multiprocessing.spawn(args[0]))
    with refused("^a.jpg: is at fault.$"):
        devices.Devices(gpus=2).launch(_refuse)


def _wait_for_a_signal(_, launcher):
    def work():
        os.kill(launcher, signal.SIGINT)
        time.sleep(60)

    devices._stoppable(work)


def test_the_launcher_passes_a_signal_on_and_reports_the_stop(monkeypatch):
    spawn = torch.multiprocessing.spawn
    monkeypatch.setattr(devices, "launch", lambda *_, args: spawn(_wait_for_a_signal, (os.getpid(),)))
    with pytest.raises(Stopped, match="--resume"):
        devices.Devices(gpus=2).launch(print)
