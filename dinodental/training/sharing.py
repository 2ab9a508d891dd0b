"""Sharing a batch among pieces and devices, and adding their gradients up.

``DistributedDataParallel`` adds them during the backward pass, where a device that runs out of memory leaves the
others waiting for ever. Here the devices meet only after it, so that they can agree to try again.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from detectron2.utils import comm
from torch import Tensor, distributed, nn

from dinodental.data.loading.batches import Sample
from dinodental.modeling.pieces import CountsLabels, Place

BUCKET = 1 << 23  # numbers that are exchanged at once


@dataclass(frozen=True)
class Share:
    """One device's samples of a batch."""

    samples: list[Sample]  # each with its ``place``
    files: list[str]  # of the whole batch

    @classmethod
    def of(cls, samples: Sequence[Sample], model: nn.Module, seed: int) -> "Share":
        """Every device calls this. They are dealt the batch's slots in turn."""
        own = [(s["file_name"], model.loss_count(s) if isinstance(model, CountsLabels) else 1) for s in samples]
        whole = [entry for turn in zip(*comm.all_gather(own), strict=True) for entry in turn]
        counts = [count for _, count in whole]
        slots = range(comm.get_rank(), len(whole), comm.get_world_size())
        placed = [{**sample, "place": Place(slot, counts, seed)} for sample, slot in zip(samples, slots, strict=True)]
        return cls(placed, [file for file, _ in whole])

    def pieces(self, count: int) -> Iterator[tuple[list[Sample], float]]:
        """At most ``count`` pieces, each with the factor that makes its mean losses its part of the whole batch's."""
        size, counts = math.ceil(len(self.samples) / count), self.samples[0]["place"].counts
        for start in range(0, len(self.samples), size):
            piece = self.samples[start : start + size]
            own = sum(counts[sample["place"].slot] for sample in piece)
            yield piece, max(1, own) / max(1, sum(counts))


def copy_first_weights(model: nn.Module) -> None:
    """Gives every device the first one's weights."""
    if comm.get_world_size() > 1:
        for parameter in model.parameters():
            distributed.broadcast(parameter.detach(), 0)


def add_up_gradients(model: nn.Module) -> None:
    """Leaves on every device the sum of all their gradients."""
    if comm.get_world_size() == 1:
        return
    for bucket in _buckets(model):
        total = torch.cat([gradient.flatten() for gradient in bucket])
        distributed.all_reduce(total)
        for gradient, part in zip(bucket, total.split([gradient.numel() for gradient in bucket]), strict=True):
            gradient.copy_(part.view_as(gradient))


def _buckets(model: nn.Module) -> list[list[Tensor]]:
    buckets: list[list[Tensor]] = []
    room = 0
    for parameter in model.parameters():
        if not parameter.requires_grad:
            continue
        if parameter.grad is None:  # another device's images may have reached it
            parameter.grad = torch.zeros_like(parameter)
        if parameter.numel() > room:
            buckets.append([])
            room = BUCKET
        buckets[-1].append(parameter.grad)
        room -= parameter.numel()
    return buckets
