"""Bilinear sampling on a CPU, as weighted sums of a table's rows.

``grid_sample`` and ROIAlign go through the channels one at a time there. With the channels last, a sample is a row,
and ``embedding_bag`` adds rows up with vector instructions.
"""

from typing import Any

import torch
from scipy.sparse import csc_array
from torch import Tensor
from torch.nn import functional as F


class _TableGradient(torch.autograd.Function):
    """Passes the sums through, and gives the table its gradient as a sparse product. ``embedding_bag``'s own sorts
    all the samples first, which takes ten times as long."""

    @staticmethod
    def forward(context: Any, sums: Tensor, table: Tensor, rows: Tensor, weights: Tensor, bounds: Tensor) -> Tensor:
        context.matrix = csc_array((weights.numpy(), rows.numpy(), bounds.numpy()), shape=(len(table), len(sums)))
        return sums.view_as(sums)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        gradient = gradient.contiguous()
        return gradient, torch.from_numpy(context.matrix @ gradient.numpy()), None, None, None


def weighted_rows(table: Tensor, rows: Tensor, weights: Tensor, bounds: Tensor) -> Tensor:
    """Row ``i`` of the result is the sum of ``weights[k] * table[rows[k]]`` from ``bounds[i]`` to ``bounds[i + 1]``."""
    sums = F.embedding_bag(
        rows, table.detach(), bounds, mode="sum", per_sample_weights=weights, include_last_offset=True
    )
    return _TableGradient.apply(sums, table, rows, weights.detach(), bounds) if table.requires_grad else sums
