"""Detectron2's R-CNN heads, made safe under autocast."""

from typing import Any

from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY, FastRCNNOutputLayers, StandardROIHeads
from torch import Tensor

from dinodental.modeling.precision import full_precision


class ExactOutputLayers(FastRCNNOutputLayers):
    """Scores and box offsets in fp32: in bf16 many findings tie, and AP depends on their order."""

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        with full_precision(features):
            return super().forward(features.float())


@ROI_HEADS_REGISTRY.register()
class ExactScoreROIHeads(StandardROIHeads):
    @classmethod
    def _init_box_head(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        parts = super()._init_box_head(cfg, input_shape)
        return {**parts, "box_predictor": ExactOutputLayers(cfg, parts["box_head"].output_shape)}
