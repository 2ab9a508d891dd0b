"""ROIAlign as weighted sums of feature rows, which on a CPU is many times faster than torchvision's kernel."""

import torch
from detectron2.layers import ROIAlign
from detectron2.modeling.poolers import ROIPooler
from torch import Tensor, nn

from dinodental.modeling.sampling import weighted_rows


def _taps(start: Tensor, end: Tensor, bins: int, samples: int, side: int) -> tuple[Tensor, Tensor, Tensor]:
    """Along one axis, for each box and bin: the first cell that it reads, how many, and (R, bins, K) their weights."""
    step = ((end - start) / bins)[:, None, None]
    count = torch.full_like(step, samples) if samples else step.ceil().clamp(min=0)
    index = torch.arange(max(1, int(count.max())))
    within = (index.minimum(count - 1) + 0.5) / count.clamp(min=1)
    place = start[:, None, None] + step * (torch.arange(bins)[:, None] + within)
    share = ((index < count) & (place >= -1) & (place <= side)) / count.clamp(min=1)
    place = place.clamp(0, side - 1)
    low, high = place.floor().long(), place.ceil().long()
    first = low.amin(2, keepdim=True)
    cells = high.amax(2) - first[..., 0] + 1
    weights = place.new_zeros(*cells.shape, int(cells.max()))
    weights.scatter_add_(2, low - first, share * (1 - place.frac())).scatter_add_(2, high - first, share * place.frac())
    return first[..., 0], cells, weights


def _spread(counts: Tensor) -> tuple[Tensor, Tensor]:
    """For runs of these lengths laid end to end: each item's run, and its place in it."""
    run = torch.repeat_interleave(counts)
    return run, torch.arange(len(run)) - (counts.cumsum(0) - counts)[run]


class RowROIAlign(nn.Module):
    """Gives what ``stock`` gives, and leaves a GPU and tracing to it. A bin's samples merge into a weight a cell."""

    def __init__(self, stock: ROIAlign) -> None:
        super().__init__()
        self.stock = stock

    def forward(self, features: Tensor, boxes: Tensor) -> Tensor:
        """``boxes`` are (R, 5): the image's index and x0, y0, x1, y1."""
        stock, (_, channels, height, width) = self.stock, features.shape
        if not (features.is_cpu and stock.aligned and len(boxes)) or torch.jit.is_tracing():
            return stock(features, boxes)
        down, across = stock.output_size
        x0, y0, x1, y1 = (boxes[:, 1:].detach() * stock.spatial_scale - 0.5).T
        top, tall, y_weights = _taps(y0, y1, down, stock.sampling_ratio, height)
        left, wide, x_weights = _taps(x0, x1, across, stock.sampling_ratio, width)

        # A bin reads a rectangle of cells: first its lines, and then each line's cells.
        grid = (len(boxes), down, across)
        corner = ((boxes[:, :1].long() * height + top)[:, :, None] * width + left[:, None]).flatten()
        y_bin = torch.arange(top.numel()).view(-1, down, 1).expand(grid).flatten()
        x_bin = torch.arange(left.numel()).view(-1, 1, across).expand(grid).flatten()
        tall, wide = tall.flatten()[y_bin], wide.flatten()[x_bin]
        owner, y = _spread(tall)
        line, x = _spread(wide[owner])
        rows = (corner[owner] + y * width)[line] + x
        weights = y_weights.take(y_bin[owner] * y_weights.shape[2] + y)[line]
        weights *= x_weights.take((x_bin[owner] * x_weights.shape[2])[line] + x)
        bounds = nn.functional.pad((tall * wide).cumsum(0), (1, 0))
        table = features.permute(0, 2, 3, 1).reshape(-1, channels).contiguous()
        return weighted_rows(table, rows, weights, bounds).view(*grid, channels).permute(0, 3, 1, 2)


def speed_up(pooler: ROIPooler) -> None:
    pooler.level_poolers = nn.ModuleList(
        RowROIAlign(level) if isinstance(level, ROIAlign) else level for level in pooler.level_poolers
    )
