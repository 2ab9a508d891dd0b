"""Detectron2's R-CNN heads, made safe under autocast and fast on a CPU."""

from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY, FastRCNNOutputLayers, StandardROIHeads
from detectron2.structures import Boxes, Instances, pairwise_iou
from torch import Tensor

from dinodental.modeling.precision import full_precision
from dinodental.modeling.roi_align import speed_up
from dinodental.modeling.unknown import OUT_OF_REACH


class ExactOutputLayers(FastRCNNOutputLayers):
    """Scores and box offsets in fp32: in bf16 many findings tie, and AP depends on their order."""

    unknown: Tensor | None = None  # (N, classes + 1), of the batch in training

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        with full_precision(features):
            return super().forward(features.float())

    def losses(self, predictions: tuple[Tensor, Tensor], proposals: list[Instances]) -> dict[str, Tensor]:
        logits, offsets = predictions
        if self.unknown is not None:
            unknown = torch.cat([row.expand(len(own), -1) for row, own in zip(self.unknown, proposals, strict=True)])
            logits = logits.masked_fill(unknown, OUT_OF_REACH)
        return self._losses((logits, offsets), proposals)

    def _losses(self, predictions: tuple[Tensor, Tensor], proposals: list[Instances]) -> dict[str, Tensor]:
        return super().losses(predictions, proposals)


class IouAwareOutputLayers(ExactOutputLayers):
    """An object's class learns the IoU of the refined box with the true one, and the background learns the rest."""

    def _losses(self, predictions: tuple[Tensor, Tensor], proposals: list[Instances]) -> dict[str, Tensor]:
        with torch.no_grad():
            refined = self.predict_boxes_for_gt_classes(predictions, proposals)
            truth = [p.gt_boxes if p.has("gt_boxes") else p.proposal_boxes for p in proposals]
            overlap = torch.cat([pairwise_iou(Boxes(a), b).diagonal() for a, b in zip(refined, truth, strict=True)])
        logs = predictions[0].log_softmax(1)
        own = logs.gather(1, torch.cat([p.gt_classes for p in proposals])[:, None])[:, 0]
        loss = -(overlap * own + (1 - overlap) * logs[:, -1]).mean()  # for the background, both terms are the same
        return {**super()._losses(predictions, proposals), "loss_cls": loss}


@ROI_HEADS_REGISTRY.register()
class ExactScoreROIHeads(StandardROIHeads):
    @classmethod
    def _init_box_head(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        parts = super()._init_box_head(cfg, input_shape)
        layers = IouAwareOutputLayers if cfg.MODEL.ROI_HEADS.IOU_AWARE else ExactOutputLayers
        speed_up(parts["box_pooler"])
        return {**parts, "box_predictor": layers(cfg, parts["box_head"].output_shape)}

    @classmethod
    def _init_mask_head(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        parts = super()._init_mask_head(cfg, input_shape)
        if parts.get("mask_pooler"):
            speed_up(parts["mask_pooler"])
        return parts
