"""Runs every model on the pretend GPU, and writes what happened to ``results.json`` in the folder that it is given.

The tests start it, with the CUDA stubs loaded first.
"""

import io
import json
import sys
import traceback
from contextlib import contextmanager, redirect_stderr
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from helpers import DETR, noise, read, train_tiny
from pretend_gpu import device
from training.steps import MODELS, SETTINGS, take_step, tiny_trainer

import dinodental
from dinodental.api.pretraining import pretrain
from dinodental.data.drawn import write_mouths
from dinodental.modeling.saved import find_encoder
from dinodental.training import finishing, fitting, second_look
from dinodental.training.trainer import Trainer

FOLDER = Path(sys.argv[1])
DATA = FOLDER / "mouths"


@contextmanager
def watching_steps(steps):
    """Appends to ``steps`` what each training step did."""
    run_step = Trainer.run_step

    def watched(trainer):
        device.waits.clear()
        device.product_types.clear()
        run_step(trainer)
        step = {"device": trainer.device.type, "waits": dict(device.waits), "types": sorted(device.product_types)}
        step |= {name: trainer.storage.latest()[name][0] for name in ("total_loss", "grad_norm")}
        steps.append(step | {"scale": trainer.scaler.get_scale()})

    with mock.patch.object(Trainer, "run_step", watched):
        yield


def whole_life(name):
    """Trains a step and validates with bf16; then resumes for another, and predicts, on a T4. No report is drawn."""
    task, config, settings = MODELS[name]
    run, steps = FOLDER / name, []
    train = partial(pretrain, [DATA]) if task == "pretrain" else partial(dinodental.train, DATA, task=task)
    with watching_steps(steps), mock.patch.object(fitting, "finish"):
        with device.pretend_gpu(has_bf16=True):
            train(run, config=config, size=64, batch=2, overrides=SETTINGS | settings)
        with device.pretend_gpu(has_bf16=False):
            train(run, resume=True, overrides={"SOLVER.MAX_ITER": 2})
            on_gpu = dinodental.load(run).backends[0](noise(64, 48))
    model = dinodental.load(run, device="cpu")
    model.backends[0].cfg.SOLVER.AMP.ENABLED = False
    on_cpu = model.backends[0](noise(64, 48))
    torch.testing.assert_close(on_gpu, on_cpu, atol=1e-3, rtol=1e-3)
    return {"steps": steps}


def distilled():
    """The fast recipe, taught by the Mask R-CNN of an earlier scenario, with an unlabelled image."""
    write_mouths(FOLDER / "bare", {"train": 1}, seed=5)
    options, steps = {"teacher": FOLDER / "mask-rcnn", "unlabelled": FOLDER / "bare", "size": 64, "batch": 2}, []
    settings = SETTINGS | {"MODEL.ENCODER.ARGS": {}, "MODEL.ENCODER.NAME": "test_efficientnet"}
    with watching_steps(steps), mock.patch.object(fitting, "finish"), device.pretend_gpu(has_bf16=True):
        dinodental.train(DATA, FOLDER / "fast", config="fast", overrides=settings, **options)
    return steps[0]


def looked_twice():
    """The second look trains with bf16, and predicts on a T4 as on a CPU."""
    run, settings = FOLDER / "twice", {"SECOND_LOOK.LENGTH": 1, "TEST.KEEP_BEST": False}
    limits = mock.patch.multiple(second_look, FEWEST_STEPS=1, FEWEST_LESIONS=1, MIN_OBJECTS=1, BATCH=4)
    with limits, mock.patch.object(finishing, "report"), device.pretend_gpu(has_bf16=True):
        train_tiny(DATA, run, settings, task="detect", device="auto")
    inputs = noise(96, 96)[None], np.array([[30, 40, 60, 55]], np.float32)
    with device.pretend_gpu(has_bf16=False):
        backend = dinodental.load(run).crop_backends[0][0]
        on_gpu, place = backend(*inputs), next(backend.network.parameters()).device.type
    backend = dinodental.load(run, device="cpu").crop_backends[0][0]
    backend.cfg.SOLVER.AMP.ENABLED = False
    torch.testing.assert_close(on_gpu, backend(*inputs), atol=1e-3, rtol=1e-3)
    return {"device": place}


def one_step(config, task, settings, change=None):
    """A step on whatever device there is, with no run folder. ``change`` is given the trainer first."""
    trainer, steps = tiny_trainer(read(DATA).splits["train"], task, config, settings), []
    if change:
        change(trainer)
    with watching_steps(steps), redirect_stderr(io.StringIO()) as warnings:
        take_step(trainer)
    return steps[0] | {"warnings": warnings.getvalue()}


def waits_of_detr():
    """With the paper's decoder and batch, on images of several sizes, and with all that we add to it."""
    detr = {"DECODER_LAYERS": 6, "NMS_IOU": 0.7, "PROPOSAL_MATCHES": 4}
    settings = {f"MODEL.CARIES_DETR.{key}": value for key, value in detr.items()}
    settings |= {"SOLVER.IMS_PER_BATCH": 8, "INPUT.MIN_SIZE_TRAIN": [32, 48]}
    with device.pretend_gpu(has_bf16=True):
        return one_step("caries-detr-dinov3", "instance", DETR | settings)


def in_fp16_and_fp32(config, task, settings, change):
    settings = {**settings, "SOLVER.IMS_PER_BATCH": 2}
    with device.pretend_gpu(has_bf16=False):
        half = one_step(config, task, settings, change)
    return {"t4": half, "cpu": one_step(config, task, settings | {"SOLVER.AMP.ENABLED": False}, change)}


@torch.no_grad()
def overflow_the_encoder(trainer):
    find_encoder(trainer.model)[1].model.patch_embed.proj.weight.mul_(1e6)


def overflow_the_gradients(trainer):
    trainer.model.register_forward_hook(lambda model, inputs, losses: {"loss": 1e3 * losses["loss_cls"]})


def faults_are_caught():
    """Three things that a real GPU refuses, five that wait for it, and one that does not."""
    with device.pretend_gpu(has_bf16=True):
        values, refused = torch.ones(3, device="cuda"), []
        for fault in (lambda: values + torch.ones(3), values.numpy, lambda: torch.ones(3)[values.long()]):
            try:
                fault()
            except (RuntimeError, TypeError) as error:
                refused.append(type(error).__name__)
        device.waits.clear()
        for wait in (values.sum().item, values.tolist, values.cpu, values.nonzero, lambda: values[values > 0]):
            wait()
        torch.ones(3).to("cuda", non_blocking=True).mul(values)
    return {"refused": refused, "waits": device.waits.total()}


SCENARIOS = {
    **{name: partial(whole_life, name) for name in MODELS},
    "distilled": distilled,
    "looked twice": looked_twice,
    "waits": waits_of_detr,
    "faults": faults_are_caught,
    "large gradients": partial(in_fp16_and_fp32, "default", "multilabel", {}, overflow_the_gradients),
    "large classifier": partial(in_fp16_and_fp32, "default", "multilabel", {}, overflow_the_encoder),
    "large detector": partial(in_fp16_and_fp32, "caries-detr-dinov3", "detect", DETR, overflow_the_encoder),
}

write_mouths(DATA, {"train": 2, "val": 1})
results = {}
for name, scenario in SCENARIOS.items():
    try:
        results[name] = scenario()
    except Exception:
        results[name] = {"error": traceback.format_exc()}
(FOLDER / "results.json").write_text(json.dumps(results))
