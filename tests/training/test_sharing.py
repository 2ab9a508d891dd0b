"""A batch that is taken in pieces gives the whole batch's gradient. ``test_training.py`` has several devices."""

import pytest
import torch
from torch import nn
from training.steps import FP32, MODELS, take_step, tiny_trainer, uneven_records

from dinodental.training import sharing


def step_in_pieces(mouths, name, pieces, **more):
    task, config, settings = MODELS[name]
    settings = settings | FP32 | {"SOLVER.ACCUMULATE": pieces, "DATALOADER.REPEAT_THRESHOLD": 0} | more
    trainer = tiny_trainer(uneven_records(mouths()), task, config, settings)
    for module in trainer.model.modules():
        if isinstance(module, nn.Dropout2d):
            module.p = 0
    if task == "semantic":  # most of one image is not scored
        trainer.first[0]["sem_seg"][5:] = trainer.cfg.MODEL.SEM_SEG_HEAD.IGNORE_VALUE
    return take_step(trainer)


def distance(gradient, whole):
    return ((gradient - whole).norm() / whole.norm()).item()


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("caries-detr", {}),
        ("caries-detr", {"INPUT.MIN_SIZE_TRAIN": [32, 48, 64], "MODEL.CARIES_DETR.PROPOSAL_MATCHES": 1}),
        ("pretrainer", {}),
        ("classifier", {}),
        ("upernet", {"MODEL.SEM_SEG_HEAD.DICE_WEIGHT": 0, "INPUT.SCALE_RANGE": (1, 1)}),
    ],
)
def test_pieces_give_the_whole_batchs_losses_and_gradient(mouths, name, settings):
    losses, gradient = step_in_pieces(mouths, name, 1, **settings)
    for pieces in (2, 4):
        own_losses, own_gradient = step_in_pieces(mouths, name, pieces, **settings)
        assert own_losses == pytest.approx(losses, rel=1e-4)
        assert distance(own_gradient, gradient) < 1e-3


@pytest.mark.parametrize("name", ["mask-rcnn", "cascade-rcnn"])
def test_the_rcnns_come_near_it(mouths, name):
    """They draw their anchors and proposals at random, and divide by how many they drew."""
    (losses, gradient), (own_losses, own_gradient) = (step_in_pieces(mouths, name, pieces) for pieces in (1, 2))
    assert own_losses == pytest.approx(losses, rel=0.05, abs=1e-3)
    assert distance(own_gradient, gradient) < 0.2


def test_retinanet_has_its_direction_while_its_running_divisor_settles(mouths):
    gradients = [step_in_pieces(mouths, "retinanet", pieces)[1] for pieces in (1, 2)]
    assert torch.cosine_similarity(*gradients, 0) > 0.99


def test_buckets_hold_every_gradient_once_and_in_order(monkeypatch):
    monkeypatch.setattr(sharing, "BUCKET", 10)
    model = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 5), nn.Linear(5, 1).requires_grad_(False), nn.Linear(1, 2))
    buckets = sharing._buckets(model)
    assert [[gradient.numel() for gradient in bucket] for bucket in buckets] == [[6, 3], [15], [5, 2, 2]]
    assert buckets[1][0] is model[1].weight.grad
