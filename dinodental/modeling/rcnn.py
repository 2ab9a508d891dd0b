"""Detectron2's R-CNN, for sets that do not all label every class."""

from typing import Any

from detectron2.modeling import META_ARCH_REGISTRY, GeneralizedRCNN

from dinodental.modeling.roi_heads import ExactScoreROIHeads
from dinodental.modeling.unknown import unknown_classes


@META_ARCH_REGISTRY.register()
class RCNN(GeneralizedRCNN):
    @property
    def handles_unknown(self) -> bool:
        return isinstance(self.roi_heads, ExactScoreROIHeads)

    def forward(self, inputs: list[dict[str, Any]]) -> Any:
        if self.training and self.handles_unknown:  # Detectron2 hands the heads nothing of an image but its objects
            self.roi_heads.box_predictor.unknown = unknown_classes(inputs, self.roi_heads.num_classes + 1, self.device)
        return super().forward(inputs)
