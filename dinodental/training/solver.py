"""The optimiser, and the learning rate as a function of the step, which resuming therefore cannot disturb."""

from dataclasses import dataclass

import torch
from detectron2.config import CfgNode
from fvcore.common.param_scheduler import (
    CompositeParamScheduler,
    CosineParamScheduler,
    LinearParamScheduler,
    MultiStepParamScheduler,
    ParamScheduler,
    PolynomialDecayParamScheduler,
)
from torch import nn

from dinodental.modeling.saved import find_encoder
from dinodental.training.muon import Muon

FALLS = {"WarmupCosineLR": CosineParamScheduler(1, 0), "WarmupPolyLR": PolynomialDecayParamScheduler(1, power=0.9)}
HIDDEN_WIDTH = 16


def build_optimizer(cfg: CfgNode, model: nn.Module, muon_in_encoder: bool = False) -> torch.optim.Optimizer:
    """Each group's ``factor`` scales the learning rate. Norms, biases, tokens and positions do not decay.

    Muon takes the hidden layers that start from random weights, which it trains in fewer steps than AdamW. The narrow
    input and output layers stay with AdamW, and so do the encoder without ``muon_in_encoder``, and its adapters
    without SOLVER.LORA_MUON.
    """
    solver, (encoder_prefix, _) = cfg.SOLVER, find_encoder(model)
    tokens = {module.weight for module in model.modules() if isinstance(module, nn.Embedding)}
    groups: dict[tuple[float, float, bool], list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            in_encoder, is_adapter = name.startswith(encoder_prefix), "lora_" in name
            is_matrix = parameter.ndim > 1 and name.endswith("weight") and parameter not in tokens
            encoder_factor = solver.LORA_LR_FACTOR if is_adapter else solver.ENCODER_LR_FACTOR
            may_use_muon = solver.LORA_MUON if is_adapter else muon_in_encoder or not in_encoder
            hidden = is_matrix and may_use_muon and min(parameter.shape[:2]) >= HIDDEN_WIDTH
            key = (encoder_factor if in_encoder else 1.0, solver.WEIGHT_DECAY if is_matrix else 0.0, hidden)
            groups.setdefault(key, []).append(parameter)
    options = [
        {"params": members, "factor": factor, "weight_decay": decay, "use_muon": hidden}
        for (factor, decay, hidden), members in groups.items()
    ]
    if solver.OPTIMIZER == "muon":
        return Muon(options, lr=solver.BASE_LR, betas=(0.9, 0.99), fused=True)
    return torch.optim.AdamW(options, lr=solver.BASE_LR, fused=True)


@dataclass(frozen=True)
class Schedule:
    """A linear warm-up, then a cosine or polynomial fall to zero, or drops at given epochs. A training in two stages
    goes through that in each."""

    steps: int
    steps_per_epoch: int
    base_lr: float
    factor: ParamScheduler  # of the share of the steps that is done
    second_stage: int = 0  # the step at which it begins

    @classmethod
    def from_config(cls, cfg: CfgNode, steps_per_epoch: int) -> "Schedule":
        solver = cfg.SOLVER
        steps = solver.MAX_ITER or solver.EPOCHS * steps_per_epoch
        if solver.MAX_ITER and solver.EPOCH_LIMIT:
            steps = min(steps, solver.EPOCH_LIMIT * steps_per_epoch)
        warmup = min(solver.WARMUP_ITERS or round(solver.WARMUP_EPOCHS * steps_per_epoch), steps // 2) / steps
        if solver.LR_SCHEDULER_NAME == "WarmupMultiStepLR":  # its epochs count from the start, not from the warm-up
            drops = [epoch * steps_per_epoch for epoch in solver.STEP_EPOCHS]
            fall, scaling = _drops(drops, solver.GAMMA, steps), "fixed"
        else:
            fall, scaling = FALLS[solver.LR_SCHEDULER_NAME], "rescaled"
        rise = LinearParamScheduler(solver.WARMUP_FACTOR, 1)
        factor = CompositeParamScheduler([rise, fall], [warmup, 1 - warmup], ["rescaled", scaling])
        return cls(steps, steps_per_epoch, solver.BASE_LR, factor)

    def learning_rate(self, step: int) -> float:
        start, end = (0, self.second_stage) if step < self.second_stage else (self.second_stage, self.steps)
        return self.base_lr * self.factor((step - start) / (end - start))

    def set_rates(self, optimizer: torch.optim.Optimizer, step: int) -> float:
        """Gives each group its ``factor`` times this step's learning rate, and returns that rate."""
        rate = self.learning_rate(step)
        for group in optimizer.param_groups:
            group["lr"] = rate * group["factor"]
        return rate


def _drops(drops: list[int], gamma: float, steps: int) -> ParamScheduler:
    """fvcore takes only distinct milestones within the training, and a short training ends before the recipe's."""
    milestones = sorted({drop for drop in drops if 0 < drop < steps})
    values = [gamma ** sum(drop <= start for drop in drops) for start in (0, *milestones)]
    return MultiStepParamScheduler(values, steps, milestones)
