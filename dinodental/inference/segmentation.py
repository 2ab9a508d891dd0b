"""Semantic prediction in overlapping windows."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dinodental.data.records import Size

OVERLAP = 1 / 3  # of a window, at least


def window_starts(length: int, window: int) -> list[int]:
    """Evenly spread windows that cover ``length``."""
    count = int(np.ceil(max(0, length - window) / (window * (1 - OVERLAP)))) + 1
    return np.linspace(0, max(0, length - window), count).round().astype(int).tolist()


def window_probabilities(model: nn.Module, image: Tensor, window: Sequence[int]) -> Tensor:
    """(C, H, W) probabilities of a (3, H, W) image, averaged where windows of (height, width) overlap."""
    total = None
    for top, left in product(*map(window_starts, image.shape[1:], window)):
        region = (slice(None), slice(top, top + window[0]), slice(left, left + window[1]))
        probabilities = model([{"image": image[region]}])[0]["sem_seg"].softmax(0)
        total = probabilities.new_zeros(len(probabilities), *image.shape[1:]) if total is None else total
        total[region] += probabilities
    assert total is not None
    return total / total.sum(0)


def likeliest_classes(probabilities: Tensor, size: Size) -> np.ndarray:
    """The (H, W) uint8 map at ``size``. Classes are enlarged one at a time, to save memory."""
    best = probabilities.new_full(size[::-1], -1)
    classes = torch.zeros_like(best, dtype=torch.uint8)
    for index, plane in enumerate(probabilities):
        enlarged = F.interpolate(plane[None, None], size[::-1], mode="bilinear")[0, 0]
        classes.masked_fill_(enlarged > best, index)
        torch.maximum(best, enlarged, out=best)
    return classes.cpu().numpy()
