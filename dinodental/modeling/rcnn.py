"""Detectron2's R-CNN, for sets that do not all label every class, and for one image at a time."""

from typing import Any

from detectron2.modeling import META_ARCH_REGISTRY, GeneralizedRCNN
from detectron2.structures import Instances
from torch import Tensor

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


def detect(model: GeneralizedRCNN, image: Tensor) -> Instances:
    """One image's findings, with masks still in their boxes. Detectron2's own mask step cannot be traced."""
    images, heads = model.preprocess_image([{"image": image}]), model.roi_heads
    features = model.backbone(images.tensor)
    (found,) = heads._forward_box(features, model.proposal_generator(images, features, None)[0])
    if heads.mask_on:
        logits = heads.mask_head.layers(
            heads.mask_pooler([features[f] for f in heads.mask_in_features], [found.pred_boxes])
        )
        own = found.pred_classes.clamp(max=heads.mask_head.predictor.out_channels - 1)  # one channel may serve all
        found.pred_masks = logits.gather(1, own[:, None, None, None].expand_as(logits[:, :1])).float().sigmoid()
    return found
