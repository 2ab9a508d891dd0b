"""Every kind of model on a real GPU, where there is one. ``pretend_gpu/`` stands in for it elsewhere."""

from functools import partial

import pytest
import torch
from helpers import noise
from training.steps import FP32, MODELS, SETTINGS, take_step, tiny_trainer, uneven_records

import dinodental
from dinodental.api.pretraining import pretrain

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no NVIDIA GPU")


@pytest.mark.parametrize("name", MODELS)
def test_a_model_trains_resumes_and_predicts_as_on_a_cpu(name, mouths, tmp_path):
    task, config, settings = MODELS[name]
    train = partial(pretrain, [mouths()]) if task == "pretrain" else partial(dinodental.train, mouths(), task=task)
    train(tmp_path, config=config, size=64, batch=2, overrides=SETTINGS | settings | {"DATALOADER.NUM_WORKERS": 1})
    train(tmp_path, resume=True, overrides={"SOLVER.MAX_ITER": 2})
    on_gpu, on_cpu = (dinodental.load(tmp_path, device=device).backends[0] for device in ("auto", "cpu"))
    assert next(on_gpu.network.parameters()).is_cuda
    on_gpu.cfg.SOLVER.AMP.ENABLED = on_cpu.cfg.SOLVER.AMP.ENABLED = False
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        torch.testing.assert_close(on_gpu(noise(64, 48)), on_cpu(noise(64, 48)), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ["upernet", "classifier"])  # the detectors draw random numbers, which differ there
def test_a_gradient_is_that_of_a_cpu(name, mouths):
    task, config, settings = MODELS[name]
    trainers = (
        tiny_trainer(uneven_records(mouths()), task, config, settings | FP32 | {"MODEL.DEVICE": device})
        for device in ("cuda", "cpu")
    )
    gradients = []
    for trainer in trainers:
        trainer.model.apply(lambda part: part.eval() if "Dropout" in type(part).__name__ else None)
        gradients.append(take_step(trainer)[1].cpu())
    assert (gradients[0] - gradients[1]).norm() < 0.01 * gradients[1].norm()


def test_a_batch_that_really_exhausts_the_memory_is_taken_in_pieces(mouths, capsys):
    wide = {"MODEL.ENCODER.ARGS": {"depth": 4}, "INPUT.MIN_SIZE_TRAIN": [1024], "INPUT.MAX_SIZE_TRAIN": 1024}

    def gradient():
        return take_step(tiny_trainer(uneven_records(mouths()), "multilabel", "default", wide | FP32))[1].cpu()

    torch.cuda.reset_peak_memory_stats()
    whole, (_, total) = gradient(), torch.cuda.mem_get_info()
    torch.cuda.set_per_process_memory_fraction(0.7 * torch.cuda.max_memory_allocated() / total)
    torch.cuda.empty_cache()
    try:
        in_pieces = gradient()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "pieces" in capsys.readouterr().err and (in_pieces - whole).norm() < 0.01 * whole.norm()
