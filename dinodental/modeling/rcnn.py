"""Detectron2's R-CNN, with unlabelled classes and ignored objects, and for one image at a time."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import torch
from detectron2.modeling import META_ARCH_REGISTRY, PROPOSAL_GENERATOR_REGISTRY, GeneralizedRCNN
from detectron2.modeling.proposal_generator import RPN
from detectron2.modeling.proposal_generator.proposal_utils import find_top_rpn_proposals
from detectron2.structures import BitMasks, Boxes, ImageList, Instances, PolygonMasks, pairwise_iou
from torch import Tensor

from dinodental.modeling.ignored import IGNORED, on_ignored, spare_anchors
from dinodental.modeling.mask_boxes import fitted_to_masks, with_margin
from dinodental.modeling.roi_heads import ExactScoreROIHeads
from dinodental.modeling.tracing import at_most, size_tensor
from dinodental.modeling.unknown import unknown_classes


@META_ARCH_REGISTRY.register()
class RCNN(GeneralizedRCNN):
    @property
    def handles_unknown(self) -> bool:
        return isinstance(self.roi_heads, ExactScoreROIHeads)

    def forward(self, inputs: list[dict[str, Any]]) -> Any:
        # Detectron2 hands its parts nothing of an image but its objects, so the rest is set on them.
        if self.training and isinstance(self.proposal_generator, IgnoringRPN):
            self.proposal_generator.ignore_masks = [item.get("ignore_mask") for item in inputs]
        if self.training and self.handles_unknown:
            self.roi_heads.box_predictor.unknown = unknown_classes(inputs, self.roi_heads.num_classes + 1, self.device)
            inputs = [{**item, "instances": _with_ignored(item)} if "ignore" in item else item for item in inputs]
        return super().forward(inputs)


def _with_ignored(item: dict[str, Any]) -> Instances:
    """The objects, and then those that a window cuts under the class that Detectron2's heads do not sample."""
    instances, boxes = item["instances"], item["ignore"]
    ignored = Instances(instances.image_size, gt_boxes=Boxes(boxes), gt_classes=torch.full((len(boxes),), IGNORED))
    if instances.has("gt_certainties"):
        ignored.gt_certainties = torch.ones(len(boxes))
    if instances.has("gt_masks") and isinstance(instances.gt_masks, BitMasks):
        ignored.gt_masks = BitMasks(torch.zeros(len(boxes), *instances.image_size))
    elif instances.has("gt_masks"):
        ignored.gt_masks = PolygonMasks([[]] * len(boxes))
    return Instances.cat([instances, ignored])


def _off_ignored(proposals: Instances, truth: Instances, mask: Tensor | None) -> Instances:
    """Without the proposals on ignored regions, apart from those that fit a labelled object."""
    if mask is None:
        return proposals
    boxes = proposals.proposal_boxes
    return proposals[~on_ignored(boxes.tensor, mask) | (pairwise_iou(truth.gt_boxes, boxes) >= 0.5).any(0)]


def anchor_overlaps(boxes: Tensor, anchors: Tensor) -> Tensor:
    """The (M, A) IoUs of (M, 4) boxes with (4, A) anchors. ``pairwise_iou`` keeps x and y side by side, which on a
    CPU takes a tenth of a training step."""
    (x0, y0, x1, y1), (left, top, right, bottom) = boxes.T[..., None], anchors
    shared = x1.minimum(right).sub_(x0.maximum(left)).clamp_(min=0)
    shared *= y1.minimum(bottom).sub_(y0.maximum(top)).clamp_(min=0)
    return shared.div_(((x1 - x0) * (y1 - y0) + (right - left) * (bottom - top)).sub_(shared))


@PROPOSAL_GENERATOR_REGISTRY.register()
class IgnoringRPN(RPN):
    """Anchors and proposals on an ignored object or region learn nothing. Otherwise it gives the same result as
    Detectron2's, with less work."""

    ignore_masks: Sequence[Tensor | None] = ()  # of the batch in training

    def forward(
        self, images: ImageList, features: dict[str, Tensor], truth: list[Instances] | None = None
    ) -> tuple[list[Instances], dict[str, Tensor]]:
        proposals, losses = super().forward(images, features, truth)
        if truth is not None:
            proposals = [_off_ignored(*each) for each in zip_longest(proposals, truth, self.ignore_masks)]
        return proposals, losses

    def label_and_sample_anchors(self, anchors: list[Boxes], truth: list[Instances]) -> tuple[list[Tensor], ...]:
        everywhere, labels, matched = Boxes.cat(anchors), [], []
        sides = everywhere.tensor.T.contiguous()
        for instances, mask in zip_longest(truth, self.ignore_masks):
            boxes = instances.gt_boxes.tensor
            nearest, own = self.anchor_matcher(anchor_overlaps(boxes, sides))
            if self.anchor_boundary_thresh >= 0:
                own[~everywhere.inside_box(instances.image_size, self.anchor_boundary_thresh)] = IGNORED
            if len(boxes):
                own.masked_fill_((own == 1) & (instances.gt_classes == IGNORED)[nearest], IGNORED)
            spare_anchors(own, 0, everywhere, mask)
            labels.append(self._subsample_labels(own))
            matched.append(boxes[nearest] if len(boxes) else torch.zeros_like(everywhere.tensor))
        return labels, matched

    @torch.no_grad()
    def predict_proposals(
        self, anchors: list[Boxes], logits: list[Tensor], offsets: list[Tensor], sizes: list[tuple[int, int]]
    ) -> list[Instances]:
        """As Detectron2's, which decodes the box of every anchor before it keeps a few hundred."""
        before, after = self.pre_nms_topk[self.training], self.post_nms_topk[self.training]
        boxes, scores = [], []
        for level, own_logits, own_offsets in zip(anchors, logits, offsets, strict=True):
            best, chosen = own_logits.topk(at_most(own_logits.shape[1], before))
            changes = own_offsets.gather(1, chosen[..., None].expand(-1, -1, 4)).flatten(0, 1)
            boxes.append(
                self.box2box_transform.apply_deltas(changes, level.tensor[chosen.flatten()]).view(len(sizes), -1, 4)
            )
            scores.append(best)
        return find_top_rpn_proposals(
            boxes, scores, sizes, self.nms_thresh, before, after, self.min_box_size, self.training
        )


def detect(model: GeneralizedRCNN, image: Tensor, margin: float) -> Instances:
    """One image's findings, with masks still in their boxes. Detectron2's own mask step cannot be traced.

    With a ``margin``, masks are drawn that far beyond the boxes, which then move to them.
    """
    images, heads = model.preprocess_image([{"image": image}]), model.roi_heads
    features = model.backbone(images.tensor)
    (found,) = heads._forward_box(features, model.proposal_generator(images, features, None)[0])
    if not heads.mask_on:
        return found
    boxes, levels = found.pred_boxes.tensor, [features[name] for name in heads.mask_in_features]
    logits = heads.mask_head.layers(heads.mask_pooler(levels, [Boxes(with_margin(boxes, margin))]))
    own = found.pred_classes.clamp(max=heads.mask_head.predictor.out_channels - 1)  # one channel may serve all
    masks = logits.gather(1, own[:, None, None, None].expand_as(logits[:, :1]))[:, 0].float().sigmoid()
    if margin:
        boxes, masks = fitted_to_masks(boxes, masks, margin, size_tensor([image.shape[:0:-1]], boxes)[0])
    found.pred_boxes, found.pred_masks = Boxes(boxes), masks[:, None]
    return found
