"""Boxes from masks. A mask head places an object's edges better than a box head does, if its box leaves it room."""

import torch
from torch import Tensor

from dinodental.modeling.precision import full_precision

EDGE_FROM, EDGE_TO = 0.25, 0.75  # the probabilities between which a cell goes from outside the object to inside
MASK_WEIGHT = 0.75  # of the way from a box to a sure mask's bounds


def with_margin(boxes: Tensor, margin: float) -> Tensor:
    """The (N, 4) boxes, with that share of their width and height more on each side."""
    reach = margin * (boxes[:, 2:] - boxes[:, :2])
    return torch.cat([boxes[:, :2] - reach, boxes[:, 2:] + reach], 1)


def _soft_bounds(inside: Tensor) -> Tensor:
    """The (N, 4) bounds of (N, M, M) masks that peak at 1, as shares of their sides. They change smoothly with the
    masks, so that rounding on another device cannot make a box jump."""
    profiles = torch.stack([inside.amax(1), inside.amax(2)], 1)[:, :, None]
    cells = torch.arange(inside.shape[1], device=inside.device)
    begun, not_over = ((profiles * side).amax(3) for side in (cells <= cells[:, None], cells >= cells[:, None]))
    return torch.cat([1 - begun.mean(2), not_over.mean(2)], 1)


def _resampled(masks: Tensor, parts: Tensor) -> Tensor:
    """Each of the (N, M, M) masks within its part, which is in shares of its sides, as M x M cells again."""
    count = masks.shape[1]
    cells = torch.arange(count, device=masks.device)
    starts, ends = parts[:, :2, None], parts[:, 2:, None]
    positions = (starts * count + (ends - starts) * (cells + 0.5) - 0.5).clamp(min=0).minimum(cells[-1])
    across, down = (1 - (positions[..., None] - cells).abs()).clamp(min=0).unbind(1)
    return down @ masks @ across.transpose(1, 2)


def fitted_to_masks(boxes: Tensor, masks: Tensor, margin: float, limits: Tensor) -> tuple[Tensor, Tensor]:
    """``masks`` are (N, M, M) probabilities over the boxes with their margin. Returns boxes that have moved towards
    their bounds, and the masks over those. A faint mask moves its box less, and an empty one not at all.

    ``limits`` has the image's width and height.
    """
    inside = ((masks - EDGE_FROM) / (EDGE_TO - EDGE_FROM)).clamp(0, 1)
    peaks, drawn = inside.amax(2).amax(1, keepdim=True), with_margin(boxes, margin)
    corners, sides = drawn[:, :2].repeat(1, 2), (drawn[:, 2:] - drawn[:, :2]).repeat(1, 2).clamp(min=1e-6)
    bounds = corners + sides * _soft_bounds(inside / peaks[..., None].clamp(min=1e-6))
    moved = (boxes + MASK_WEIGHT * peaks * (bounds - boxes)).clamp(min=0).minimum(limits.repeat(2))
    with full_precision(masks):
        return moved, _resampled(masks, (moved - corners) / sides)
