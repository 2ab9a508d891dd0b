"""Running out of memory, on a device that is cramped by the test."""

import pytest
import torch
from helpers import read, refused
from training.steps import FP32, take_step, tiny_trainer

from dinodental.modeling.saved import find_encoder
from dinodental.training.trainer import Trainer


def classifier(mouths, **settings):
    return tiny_trainer(read(mouths()).splits["train"], "multilabel", "default", FP32 | settings)


def cramp(monkeypatch, fits, error=torch.OutOfMemoryError):
    """The memory ends halfway through the backward pass, where some gradients have been written already."""
    losses = Trainer._losses

    def fail(gradient):
        raise error

    def cramped(trainer, samples):
        first = next(parameter for parameter in trainer.model.parameters() if parameter.requires_grad)
        if hook := vars(trainer).pop("cramping", None):
            hook.remove()
        if not fits(len(samples), find_encoder(trainer.model)[1].model.grad_checkpointing):
            trainer.cramping = first.register_hook(fail)
        return losses(trainer, samples)

    monkeypatch.setattr(Trainer, "_losses", cramped)


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory")])
def test_smaller_pieces_and_then_recomputing_give_the_same_gradient(mouths, monkeypatch, capsys, error):
    losses, gradient = take_step(classifier(mouths))
    cramp(monkeypatch, lambda images, recomputes: images == 1 and recomputes, error)
    own_losses, own_gradient = take_step(classifier(mouths))
    warnings = capsys.readouterr().err.splitlines()[-3:]
    assert "in 2 pieces" in warnings[0] and "in 4 pieces" in warnings[1] and "recomputes" in warnings[2]
    assert own_losses == pytest.approx(losses)
    torch.testing.assert_close(own_gradient, gradient)


def test_the_advice_names_only_what_can_still_help(mouths, monkeypatch):
    cramp(monkeypatch, lambda images, recomputes: False)
    with refused("at a time and SOLVER.RECOMPUTE, so no --batch would fit.\n.*--backbone, or --tuning frozen.$"):
        take_step(classifier(mouths))
    with refused("one image at a time, so no --batch would fit.\n.*--size or --backbone.$"):
        take_step(classifier(mouths, **{"MODEL.ENCODER.TUNING": "frozen"}))


def test_another_error_is_not_taken_for_it(mouths, monkeypatch):
    cramp(monkeypatch, lambda images, recomputes: False, RuntimeError("a bug"))
    with pytest.raises(RuntimeError, match="a bug"):
        take_step(classifier(mouths))


def test_the_optimisers_state_not_fitting_gets_its_own_message(mouths, monkeypatch):
    trainer = classifier(mouths)
    monkeypatch.setattr(trainer.optimizer, "step", lambda: torch.empty(2**60, dtype=torch.uint8))
    with refused("Step 1 ran out of memory in loading images, updating the weights"):
        trainer.fit()
