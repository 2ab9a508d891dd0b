"""The optimiser, and the learning rate as a function of the step, which resuming therefore cannot disturb."""

import math
from dataclasses import dataclass

import torch
from detectron2.config import CfgNode
from torch import nn

from dinodental.modeling.saved import find_encoder

POLY_POWER = 0.9


def build_optimizer(cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    """AdamW. Each group's ``factor`` scales the learning rate; norms, biases, tokens and positions do not decay."""
    solver, (encoder_prefix, _) = cfg.SOLVER, find_encoder(model)
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            encoder_factor = solver.LORA_LR_FACTOR if "lora_" in name else solver.ENCODER_LR_FACTOR
            factor = encoder_factor if name.startswith(encoder_prefix) else 1.0
            decay = solver.WEIGHT_DECAY if parameter.ndim > 1 and name.endswith("weight") else 0.0
            groups.setdefault((factor, decay), []).append(parameter)
    options = [{"params": members, "factor": f, "weight_decay": decay} for (f, decay), members in groups.items()]
    return torch.optim.AdamW(options, lr=solver.BASE_LR, fused=True)


@dataclass(frozen=True)
class Schedule:
    """A linear warm-up, then a cosine or polynomial fall to zero."""

    steps: int
    steps_per_epoch: int
    warmup: int
    warmup_factor: float
    base_lr: float
    cosine: bool

    @classmethod
    def from_config(cls, cfg: CfgNode, steps_per_epoch: int) -> "Schedule":
        solver = cfg.SOLVER
        steps = solver.MAX_ITER or solver.EPOCHS * steps_per_epoch
        warmup = min(solver.WARMUP_ITERS or round(solver.WARMUP_EPOCHS * steps_per_epoch), steps // 2)
        cosine = solver.LR_SCHEDULER_NAME == "WarmupCosineLR"
        return cls(steps, steps_per_epoch, warmup, solver.WARMUP_FACTOR, solver.BASE_LR, cosine)

    def learning_rate(self, step: int) -> float:
        if step < self.warmup:
            return self.base_lr * (self.warmup_factor + (1 - self.warmup_factor) * step / self.warmup)
        done = (step - self.warmup) / (self.steps - self.warmup)
        return self.base_lr * ((1 + math.cos(math.pi * done)) / 2 if self.cosine else (1 - done) ** POLY_POWER)
