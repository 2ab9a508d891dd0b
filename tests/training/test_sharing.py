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


@pytest.mark.parametrize("bucket", [1, 10, 1000])
def test_gradients_are_added_up_whatever_the_size_of_the_exchanges(monkeypatch, bucket):
    monkeypatch.setattr(sharing, "BUCKET", bucket)
    monkeypatch.setattr(sharing.comm, "get_world_size", lambda: 2)
    monkeypatch.setattr(sharing.distributed, "all_reduce", lambda total: total.mul_(2).add_(1))  # a second device's
    model = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 5), nn.Linear(5, 1).requires_grad_(False), nn.Linear(1, 2))
    model[:3](torch.ones(2)).sum().backward()  # which does not reach the last layer
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    expected = [torch.ones_like(p) if p.grad is None else 2 * p.grad + 1 for p in trained]
    sharing.add_up_gradients(model)
    torch.testing.assert_close([parameter.grad for parameter in trained], expected)
    assert model[2].weight.grad is None
