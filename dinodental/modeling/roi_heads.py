"""Detectron2's R-CNN heads, made safe under autocast and fast on a CPU."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY, FastRCNNOutputLayers, StandardROIHeads
from detectron2.modeling.proposal_generator.proposal_utils import add_ground_truth_to_proposals
from detectron2.structures import Boxes, Instances, pairwise_iou
from detectron2.structures.boxes import matched_pairwise_iou
from fvcore.nn import giou_loss
from torch import Tensor, nn
from torch.nn import functional as F

from dinodental.modeling.precision import full_precision
from dinodental.modeling.roi_align import speed_up
from dinodental.modeling.unknown import OUT_OF_REACH

JITTER = 0.3  # of a box's width or height, by which a side moves at most
NESTED_OVERLAP = 0.4  # the IoU from which a proposal learns an object, where each class has its own box
FIRST_LOGIT = -3.0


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


def certainties_of(objects: Instances) -> Tensor:
    """Detectron2 gives the proposals of an image without objects none of the labels' fields but their classes."""
    return objects.gt_certainties if objects.has("gt_certainties") else torch.ones_like(objects.gt_classes).float()


class IouAwareOutputLayers(ExactOutputLayers):
    """An object's class learns the IoU of the refined box with the true one, and the background learns the rest.
    Of a soft label, both that IoU and the gradient of the box are scaled by its certainty."""

    def _losses(self, predictions: tuple[Tensor, Tensor], proposals: list[Instances]) -> dict[str, Tensor]:
        with torch.no_grad():
            refined = self.predict_boxes_for_gt_classes(predictions, proposals)
            truth = [p.gt_boxes if p.has("gt_boxes") else p.proposal_boxes for p in proposals]
            overlap = torch.cat([matched_pairwise_iou(Boxes(a), b) for a, b in zip(refined, truth, strict=True)])
        certainty = torch.cat(list(map(certainties_of, proposals)))
        (logits, offsets), target = predictions, overlap * certainty
        logs, offsets = logits.log_softmax(1), offsets.detach().lerp(offsets, certainty[:, None])
        own = logs.gather(1, torch.cat([p.gt_classes for p in proposals])[:, None])[:, 0]
        loss = -(target * own + (1 - target) * logs[:, -1]).mean()  # for the background, both terms are the same
        return {**super()._losses((logits, offsets), proposals), "loss_cls": loss}


class MultiLabelOutputLayers(ExactOutputLayers):
    """Each class has a box and a sigmoid score of its own, which learns that box's IoU. A large cavity has much the box
    of its tooth, and with one class to a proposal, the tooth would take nearly all of them."""

    def __init__(self, cfg: CfgNode, input_shape: ShapeSpec) -> None:
        super().__init__(cfg, input_shape, cls_agnostic_bbox_reg=False)
        self.min_overlap = min(NESTED_OVERLAP, *cfg.MODEL.ROI_HEADS.IOU_THRESHOLDS)
        nn.init.constant_(self.cls_score.bias, FIRST_LOGIT)

    def predict_probs(self, predictions: tuple[Tensor, Tensor], proposals: list[Instances]) -> tuple[Tensor, ...]:
        return predictions[0].sigmoid().split([len(own) for own in proposals])

    def _losses(self, predictions: tuple[Tensor, Tensor], proposals: list[Instances]) -> dict[str, Tensor]:
        logits, offsets = predictions[0][:, :-1], predictions[1].unflatten(1, (-1, 4))  # the background's is unused
        rows, classes = (torch.cat([own.class_overlaps for own in proposals]) >= self.min_overlap).nonzero().T
        truth = torch.cat([own.class_boxes for own in proposals])[rows, classes]
        boxes = torch.cat([own.proposal_boxes.tensor for own in proposals])[rows]
        refined = self.box2box_transform.apply_deltas(offsets[rows, classes], boxes)
        targets = torch.zeros_like(logits)
        targets[rows, classes] = matched_pairwise_iou(Boxes(refined.detach()), Boxes(truth))
        sums = {
            "loss_cls": F.binary_cross_entropy_with_logits(logits, targets, reduction="sum"),
            "loss_box_reg": giou_loss(refined, truth, reduction="sum"),
        }
        return {name: self.loss_weight.get(name, 1.0) * total / max(1, len(logits)) for name, total in sums.items()}


def nearest_by_class(boxes: Boxes, truth: Instances, count: int) -> tuple[Tensor, Tensor]:
    """Each of R boxes' nearest object of each class: their (R, count) IoUs, and their (R, count, 4) boxes."""
    if not len(truth):
        return boxes.tensor.new_zeros(len(boxes), count), boxes.tensor.new_zeros(len(boxes), count, 4)
    of_class = truth.gt_classes == torch.arange(count, device=boxes.device)[:, None]
    overlaps, nearest = (pairwise_iou(boxes, truth.gt_boxes)[:, None] * of_class).max(2)
    return overlaps, truth.gt_boxes.tensor[nearest]


def jittered(boxes: Tensor, copies: int) -> Tensor:
    """So many copies of each of the (N, 4) boxes, with every side moved at random."""
    sizes = (boxes[:, 2:] - boxes[:, :2]).repeat(copies, 2)
    return boxes.repeat(copies, 1) + (2 * torch.rand_like(sizes) - 1) * JITTER * sizes


@ROI_HEADS_REGISTRY.register()
class ExactScoreROIHeads(StandardROIHeads):
    """With ``jittered_boxes``, a lesion is learnt as often as a tooth, which gets many times as many proposals."""

    @configurable
    def __init__(self, *, jittered_boxes: int, masks_per_image: int, **parts: Any) -> None:
        super().__init__(**parts)
        self.jittered_boxes, self.masks_per_image = jittered_boxes, masks_per_image

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        return super().from_config(cfg, input_shape) | {
            "jittered_boxes": cfg.MODEL.ROI_HEADS.JITTERED_BOXES,
            "masks_per_image": cfg.MODEL.ROI_MASK_HEAD.BATCH_SIZE_PER_IMAGE,
        }

    def label_and_sample_proposals(self, proposals: list[Instances], targets: list[Instances]) -> list[Instances]:
        if self.jittered_boxes:
            boxes = [Boxes(jittered(own.gt_boxes.tensor, self.jittered_boxes)) for own in targets]
            for own, truth in zip(boxes, targets, strict=True):
                own.clip(truth.image_size)
            proposals = add_ground_truth_to_proposals(boxes, proposals)
            # Detectron2 hands `_sample_proposals` nothing of an image's objects but their classes.
            self.certainties = [certainties_of(own) for own in targets if len(own)]
        sampled = super().label_and_sample_proposals(proposals, targets)
        if isinstance(self.box_predictor, MultiLabelOutputLayers):
            for own, truth in zip(sampled, targets, strict=True):
                own.class_overlaps, own.class_boxes = nearest_by_class(own.proposal_boxes, truth, self.num_classes)
        return sampled

    def _sample_proposals(self, objects: Tensor, is_matched: Tensor, gt_classes: Tensor) -> tuple[Tensor, Tensor]:
        """``objects`` has the index of each proposal's nearest. Returns the chosen proposals and their classes."""
        if not (self.jittered_boxes and len(gt_classes)):
            return super()._sample_proposals(objects, is_matched, gt_classes)
        classes = torch.where(is_matched == 1, gt_classes[objects], self.num_classes)
        positive = ((classes >= 0) & (classes < self.num_classes)).nonzero()[:, 0]
        rivals = (objects[positive, None] == objects[positive]).sum(1)
        rivals = rivals / self.certainties.pop(0)[objects[positive]].sqrt()  # a soft label gets a smaller share
        positive = positive[(torch.rand_like(rivals) * rivals).argsort()]
        positive = positive[: int(self.batch_size_per_image * self.positive_fraction)]
        negative = (is_matched == 0).nonzero()[:, 0]
        negative = negative[torch.randperm(len(negative), device=negative.device)]
        chosen = torch.cat([positive, negative])[: self.batch_size_per_image]
        return chosen, classes[chosen]

    def _forward_mask(self, features: dict[str, Tensor], instances: list[Instances]) -> Any:
        if self.training and self.masks_per_image:  # the positive proposals come first, in a random order
            instances = [own[: self.masks_per_image] for own in instances]
        return super()._forward_mask(features, instances)

    @classmethod
    def _init_box_head(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        parts = super()._init_box_head(cfg, input_shape)
        layers: type[ExactOutputLayers] = IouAwareOutputLayers if cfg.MODEL.ROI_HEADS.IOU_AWARE else ExactOutputLayers
        if cfg.MODEL.ROI_HEADS.MULTI_LABEL:
            layers = MultiLabelOutputLayers
        speed_up(parts["box_pooler"])
        return {**parts, "box_predictor": layers(cfg, parts["box_head"].output_shape)}

    @classmethod
    def _init_mask_head(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        parts = super()._init_mask_head(cfg, input_shape)
        if parts.get("mask_pooler"):
            speed_up(parts["mask_pooler"])
        return parts
