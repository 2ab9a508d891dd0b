"""Semantic segmentation: the feature pyramid, a UPerNet decoder (Xiao et al., 2018) and an auxiliary FCN head."""

from typing import Any

import cv2
import numpy as np
import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY, Backbone, build_backbone
from detectron2.structures import ImageList
from torch import Tensor, nn
from torch.nn import functional as F

from dinodental.modeling.pyramids import conv_block, resized
from dinodental.modeling.unknown import OUT_OF_REACH, unknown_classes

POOL_SIZES = (1, 2, 3, 6)
MAX_WEIGHT = 10  # of a pixel, or a sliver of a label would count as a lesion


class GridPool(nn.Module):
    """Adaptive average pooling as two matrix products, which unlike PyTorch's can be exported for any input size."""

    def __init__(self, cells: int) -> None:
        super().__init__()
        self.cells = cells

    def _shares(self, side: int, device: torch.device) -> Tensor:
        cell, place = torch.arange(self.cells, device=device)[:, None], torch.arange(side, device=device)
        inside = (((place + 1) * self.cells > cell * side) & (place * self.cells < (cell + 1) * side)).float()
        return inside / inside.sum(1, keepdim=True)

    def forward(self, features: Tensor) -> Tensor:
        down, across = (self._shares(side, features.device) for side in features.shape[-2:])
        return down @ features @ across.T


class UPerNetDecoder(nn.Module):
    """Pyramid pooling on the coarsest level, a top-down path, and all levels fused at the finest one's size."""

    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.pools = nn.ModuleList(
            nn.Sequential(GridPool(size), conv_block(inputs, channels, kernel=1)) for size in POOL_SIZES
        )
        self.context = conv_block(inputs + len(POOL_SIZES) * channels, channels)
        self.laterals = nn.ModuleList(conv_block(inputs, channels, kernel=1) for _ in range(3))
        self.smoothers = nn.ModuleList(conv_block(channels, channels) for _ in range(3))
        self.fuse = conv_block(4 * channels, channels)

    def forward(self, levels: list[Tensor]) -> Tensor:
        *finer, top = levels
        merged = self.context(torch.cat([top, *(resized(pool(top), top.shape[-2:]) for pool in self.pools)], 1))
        outputs = [merged]
        for features, lateral, smooth in zip(reversed(finer), self.laterals, self.smoothers, strict=True):
            merged = lateral(features) + resized(merged, features.shape[-2:])
            outputs.append(smooth(merged))
        return self.fuse(torch.cat([resized(output, merged.shape[-2:]) for output in outputs], 1))


class ConvDecoder(nn.Sequential):
    """One convolution on the finest level, for a neck that has brought the others down to it."""

    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__(nn.Conv2d(inputs, channels, 3, padding=1), nn.ReLU(inplace=True))

    def forward(self, levels: list[Tensor]) -> Tensor:
        return super().forward(levels[0])


def lesion_weights(labels: Tensor, ignore: int, area: int) -> Tensor:
    """For an (H, W) map of classes on the host: 0 where it is ignored, and above 1 in each region under ``area``
    pixels, which then weighs as much as one of that area."""
    classes = labels.numpy()
    weights = (classes != ignore).astype(np.float32)
    for label in np.unique(classes[(classes != 0) & (classes != ignore)]) if area else ():
        inside = classes == label
        _, regions, stats, _ = cv2.connectedComponentsWithStats(inside.astype(np.uint8))
        weights[inside] = (area / stats[regions[inside], cv2.CC_STAT_AREA]).clip(1, MAX_WEIGHT)
    return torch.from_numpy(weights)


def dice_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """One minus the soft Dice over the batch, averaged over the foreground classes that the batch shows.

    ``logits`` are (N, C, H, W); ``targets`` and the pixels' ``weights`` are (N, H, W).
    """
    probabilities = logits.softmax(1)[:, 1:] * weights[:, None]
    truth = targets[:, None] == torch.arange(1, logits.shape[1], device=logits.device).view(-1, 1, 1)
    parts = probabilities * truth, probabilities, truth * weights[:, None]
    overlap, predicted, true = (part.sum((0, 2, 3)) for part in parts)
    dice = (2 * overlap + 1) / (predicted + true + 1)
    return ((1 - dice) * (true > 0)).sum() / (true > 0).sum().clamp(min=1)


@META_ARCH_REGISTRY.register()
class UPerNet(nn.Module):
    """Takes dicts with ``image`` and, in training, ``sem_seg``. In evaluation it gives (C, H, W) ``sem_seg`` logits."""

    handles_unknown = True

    @configurable
    def __init__(
        self,
        *,
        backbone: Backbone,
        class_count: int,
        channels: int,
        aux_channels: int,
        ignore: int,
        aux_weight: float,
        dice_weight: float,
        lesion_area: int = 0,
        decoder: str = "upernet",
    ) -> None:
        super().__init__()
        self.ignore, self.aux_weight, self.dice_weight = ignore, aux_weight, dice_weight
        self.lesion_area = lesion_area
        inputs = backbone.output_shape()["p2"].channels
        self.backbone = backbone
        self.decoder = (UPerNetDecoder if decoder == "upernet" else ConvDecoder)(inputs, channels)
        self.aux_decoder = conv_block(inputs, aux_channels)
        self.dropout = nn.Dropout2d(0.1)
        self.classifier = nn.Conv2d(channels, class_count, 1)
        self.aux_classifier = nn.Conv2d(aux_channels, class_count, 1)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        head = cfg.MODEL.SEM_SEG_HEAD
        return {
            "backbone": build_backbone(cfg),
            "class_count": head.NUM_CLASSES,
            "channels": head.CONVS_DIM,
            "aux_channels": head.AUX_CONVS_DIM or head.CONVS_DIM,
            "ignore": head.IGNORE_VALUE,
            "aux_weight": head.AUX_WEIGHT,
            "dice_weight": head.DICE_WEIGHT,
            "lesion_area": head.LESION_AREA,
            "decoder": head.DECODER,
        }

    def loss_count(self, sample: dict[str, Any]) -> int:
        """The pixels that the cross-entropy is averaged over."""
        return int((sample["sem_seg"] != self.ignore).sum())

    def forward(self, inputs: list[dict[str, Tensor]]) -> Any:
        device, multiple = self.classifier.weight.device, self.backbone.size_divisibility
        images = ImageList.from_tensors([item["image"].to(device) for item in inputs], multiple)
        features = self.backbone(images.tensor)

        def logits_of(decoded: Tensor, classifier: nn.Module) -> Tensor:
            logits = classifier(self.dropout(decoded)).float().contiguous()
            if self.training:
                unknown = F.pad(unknown_classes(inputs, logits.shape[1] - 1, device), (1, 0))
                logits = logits.masked_fill(unknown[..., None, None], OUT_OF_REACH)
            return resized(logits, images.tensor.shape[-2:])

        logits = logits_of(self.decoder([features[level] for level in ("p2", "p3", "p4", "p5")]), self.classifier)
        if not self.training:
            return [{"sem_seg": one[:, :h, :w]} for one, (h, w) in zip(logits, images.image_sizes, strict=True)]
        targets = ImageList.from_tensors([item["sem_seg"].to(device) for item in inputs], multiple, self.ignore).tensor
        by_image = [lesion_weights(item["sem_seg"].cpu(), self.ignore, self.lesion_area) for item in inputs]
        weights = ImageList.from_tensors([own.to(device) for own in by_image], multiple).tensor
        count = (targets != self.ignore).sum().clamp(min=1)

        def cross_entropy(scores: Tensor) -> Tensor:
            return (
                F.cross_entropy(scores, targets, ignore_index=self.ignore, reduction="none") * weights
            ).sum() / count

        auxiliary = logits_of(self.aux_decoder(features["p4"]), self.aux_classifier)
        losses = {"loss_sem_seg": cross_entropy(logits), "loss_aux": self.aux_weight * cross_entropy(auxiliary)}
        if self.dice_weight:
            losses["loss_dice"] = self.dice_weight * dice_loss(logits, targets, weights)
        return losses
