"""Muon (Jordan et al., 2024), scaled to AdamW's step size (Liu et al., 2025).

timm's and torch's always orthogonalise in bf16, which on a CPU that only emulates it takes a fifth of a training step.
"""

from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
COEFFICIENTS = (3.4445, -4.7750, 2.0315)  # of the odd polynomial that drives each singular value towards 1
ITERATIONS = 5


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values moved near 1. The iteration runs on the smaller of its two Gram matrices."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = COEFFICIENTS
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    gram, identity = matrix @ matrix.T, torch.eye(len(matrix), device=matrix.device)
    product = identity
    for _ in range(ITERATIONS):
        factor = torch.addmm(a * identity + b * gram, gram, gram, alpha=c)
        product, gram = factor @ product, factor @ gram @ factor
    return product @ matrix


class Muon(torch.optim.AdamW):
    """Muon for the groups that have ``use_muon``, and AdamW for the others."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        groups = self.param_groups
        for group in (group for group in groups if group["use_muon"]):
            for weight in group["params"]:
                state = self.state[weight]
                if not state:  # AdamW expects a step in every state that it loads
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
                momentum = state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
                update = orthogonalised(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update.reshape(weight.shape), alpha=-group["lr"] * 0.2 * max(update.shape) ** 0.5)
        self.param_groups = [group for group in groups if not group["use_muon"]]
        try:
            super().step()
        finally:
            self.param_groups = groups
