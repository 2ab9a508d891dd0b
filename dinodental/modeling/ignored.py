"""Regions that the labels say to ignore. A detector does not learn a box on them as background."""

from typing import Any

from detectron2.modeling import META_ARCH_REGISTRY, RetinaNet
from detectron2.structures import Boxes, Instances
from torch import Tensor
from torch.nn import functional as F

IGNORED = -1  # Detectron2's label for an anchor or a proposal that is neither object nor background
ON_IGNORED = 0.25  # the share of a box's pixels from which it lies on an ignored region


def on_ignored(boxes: Tensor, mask: Tensor) -> Tensor:
    """(N,) booleans: which of the (N, 4) boxes, in pixels, lie on the (H, W) boolean ``ignore_mask`` of a sample."""
    height, width = mask.shape
    sums = F.pad(mask.to(boxes.device).cumsum(0).cumsum(1), (1, 0, 1, 0))  # a summed-area table
    x0, x1 = boxes[:, 0].floor().long().clamp(0, width), boxes[:, 2].ceil().long().clamp(0, width)
    y0, y1 = boxes[:, 1].floor().long().clamp(0, height), boxes[:, 3].ceil().long().clamp(0, height)
    return sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0] > ON_IGNORED * (x1 - x0) * (y1 - y0)


def spare_anchors(labels: Tensor, background: int, anchors: Boxes, mask: Tensor | None) -> None:
    """Relabels, in place, the background anchors that lie on the mask."""
    if mask is not None:
        labels.masked_fill_((labels == background) & on_ignored(anchors.tensor, mask), IGNORED)


@META_ARCH_REGISTRY.register()
class IgnoringRetinaNet(RetinaNet):
    """Detectron2's RetinaNet, whose anchors on ignored regions learn nothing."""

    def forward(self, inputs: list[dict[str, Any]]) -> Any:
        self.ignore_masks = [item.get("ignore_mask") for item in inputs]
        return super().forward(inputs)

    def label_anchors(self, anchors: list[Boxes], truth: list[Instances]) -> tuple[list[Tensor], list[Tensor]]:
        labels, matched = super().label_anchors(anchors, truth)
        for own, mask in zip(labels, self.ignore_masks, strict=True):
            spare_anchors(own, self.num_classes, Boxes.cat(anchors), mask)
        return labels, matched
