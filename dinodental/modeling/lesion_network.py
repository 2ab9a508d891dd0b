"""The network of the second look. From a crop and a box in it, it scores and corrects the box, and draws a mask."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import box_iou, generalized_box_iou_loss

from dinodental.defaults import default_config
from dinodental.modeling.encoder import STAGE_STRIDES, StageEncoder, build_encoder
from dinodental.modeling.precision import autocast, full_precision
from dinodental.modeling.pyramids import NarrowPyramid
from dinodental.runtime.second_look import CROP, CROP_OUTPUTS
from dinodental.runtime.views import Outputs

ENCODER = "convnext-atto"
STAGES, CHANNELS, HIDDEN = 3, 32, 256  # a crop is too small for the fourth stage
BINS, REACH = 7, 1.6  # a box's features are read on a grid, which spans so many times the box
OVERLAPS = (0.1, 0.3, 0.5, 0.6, 0.7, 0.8)  # it learns whether a box has each IoU with a lesion
SCORED = slice(2, None)  # a score is the mean of these, as a box that fits worse counts as false
CORRECTED_FROM = 0.3  # the IoU from which a box learns to move onto its lesion
MASK_STRIDE = 2
SCORE_LOSS_WEIGHT, BOX_LOSS_WEIGHT = 6.0, 4.0


class Crops(NamedTuple):
    """A training batch of N crops, with R boxes to judge and up to L lesions in each, for C classes."""

    images: Tensor  # (N, CROP, CROP, 3) uint8
    boxes: Tensor  # (N, R, 4)
    lesions: Tensor  # (N, L, 4)
    labels: Tensor  # (N, L), with -1 for padding
    certainties: Tensor  # (N, L), under 1 for a soft label, and 1 for padding
    masks: Tensor  # (N, C, M, M), from 0 to 1
    known: Tensor  # (N, C, M, M): 1 where the labels say whether that class is there


def _bins(start: Tensor, end: Tensor, cells: int) -> Tensor:
    """Along one axis, the (N, R, BINS, cells) weights with which each bin reads a map that covers the crop."""
    start, end = (own[..., None, None] * (cells / CROP) for own in (start, end))
    step, steps = (end - start) * (REACH / BINS), torch.arange(BINS, device=start.device)[:, None] - BINS // 2
    distances = ((start + end) / 2 + step * steps - 0.5 - torch.arange(cells, device=start.device)).abs()
    weights = (1 - distances / step.clamp(min=1)).clamp(min=0)
    return weights / weights.sum(3, keepdim=True).clamp(min=1)


def pooled(maps: Tensor, boxes: Tensor, cells: int) -> Tensor:
    """The (N, R, BINS * C, BINS) features round (N, R, 4) boxes, from (N, C, cells, cells) maps: ROIAlign as two
    matrix products, which on a map this small is faster, and needs no special operator in ONNX."""
    x0, y0, x1, y1 = boxes.unbind(2)
    rows = _bins(y0, y1, cells).flatten(1, 2) @ maps.transpose(1, 2).flatten(2)
    return rows.view(*boxes.shape[:2], -1, cells) @ _bins(x0, x1, cells).transpose(2, 3)


class LesionNetwork(nn.Module):
    def __init__(self, class_count: int, weights: str) -> None:
        """``weights`` are those of the encoder, as MODEL.ENCODER.WEIGHTS would name them."""
        super().__init__()
        cfg = default_config()
        cfg.MODEL.ENCODER.update(NAME=ENCODER, WEIGHTS=weights, TUNING="finetune")
        cfg.MODEL.ENCODER.FROZEN_STAGES = int(weights != "random")
        encoder = build_encoder(cfg)
        assert isinstance(encoder, StageEncoder)
        encoder.keep_stages(STAGES)
        self.encoder, self.class_count = encoder, class_count
        self.neck = NarrowPyramid(encoder.channels, CHANNELS)
        self.mix = nn.Sequential(nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1), nn.ReLU(inplace=True))
        self.hidden = nn.Sequential(
            nn.Linear(BINS * BINS * CHANNELS + 2, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU()
        )
        self.overlaps, self.shifts = nn.Linear(HIDDEN, class_count * len(OVERLAPS)), nn.Linear(HIDDEN, 4)
        self.pixels = nn.Conv2d(CHANNELS, class_count * (STAGE_STRIDES[0] // MASK_STRIDE) ** 2, 1)
        for layer, bias in ((self.overlaps, -2.0), (self.shifts, 0.0), (self.pixels, -3.0)):
            nn.init.normal_(layer.weight, std=0.001)
            nn.init.constant_(layer.bias, bias)  # type: ignore[arg-type]

    def start_from(self, other: "LesionNetwork") -> None:
        """Takes the other's weights. Where that has more classes, those of its first ones."""
        given = other.state_dict()
        self.load_state_dict({key: given[key][: len(own)] for key, own in self.state_dict().items()})

    def features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The map that boxes are judged on, and the masks' logits."""
        images = images.permute(0, 3, 1, 2).float()
        maps = self.mix(self.neck(self.encoder.maps(images), images)[0])
        return maps, F.pixel_shuffle(self.pixels(maps), STAGE_STRIDES[0] // MASK_STRIDE).float()

    def judge(self, maps: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """For (N, R, 4) boxes: the (N, R, C, OVERLAPS) logits, and the corrected boxes."""
        sides = (boxes[..., 2:] - boxes[..., :2]).clamp(min=1)
        features = pooled(maps, boxes, CROP // STAGE_STRIDES[0]).flatten(2)
        hidden = self.hidden(torch.cat([features, (sides * (4 / CROP)).log().to(features.dtype)], 2)).float()
        with full_precision(hidden):
            corrected = boxes + 0.45 * self.shifts(hidden).tanh() * sides.repeat(1, 1, 2)  # which never turns it over
            return self.overlaps(hidden).view(*boxes.shape[:2], self.class_count, len(OVERLAPS)), corrected

    def forward(self, crops: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The (N, C) scores, (N, 4) boxes and (N, C, M, M) masks. A score is for the corrected box."""
        (maps, masks), boxes = self.features(crops), boxes[:, None]
        corrected = self.judge(maps, boxes)[1]
        logits = self.judge(maps, corrected)[0]
        return logits[:, 0, :, SCORED].sigmoid().mean(2), corrected[:, 0], masks.sigmoid()

    def losses(self, batch: Crops) -> dict[str, Tensor]:
        """The corrected boxes learn their scores too, as those are what prediction scores.

        A soft label teaches a lower score and counts less for the box. A crop that shows one teaches no mask.
        """
        maps, masks = self.features(batch.images)
        logits, corrected = self.judge(maps, batch.boxes)
        boxes = torch.cat([batch.boxes, corrected.detach()], 1)
        logits, overlaps = torch.cat([logits, self.judge(maps, corrected.detach())[0]], 1), _overlaps(boxes, batch)
        nearest, which = overlaps[:, : corrected.shape[1]].max(2)
        moves, lesions = nearest >= CORRECTED_FROM, batch.lesions.take_along_dim(which[..., None], 1)
        weights = batch.certainties.take_along_dim(which, 1)[moves]
        misfits = generalized_box_iou_loss(corrected[moves], lesions[moves])
        known = batch.known * (batch.certainties == 1).all(1)[:, None, None, None]
        marked, truth = masks.sigmoid() * known, batch.masks * known
        return {
            "loss_score": SCORE_LOSS_WEIGHT * self.class_count * _score_loss(logits, boxes, overlaps, batch),
            "loss_box": BOX_LOSS_WEIGHT * (weights * misfits).sum() / weights.sum().clamp(min=1),
            "loss_mask": 4 * self.class_count * F.binary_cross_entropy_with_logits(masks, batch.masks, known),
            "loss_dice": 1 - (2 * (marked * truth).sum() + 1) / (marked.sum() + truth.sum() + 1),
        }


def _overlaps(boxes: Tensor, batch: Crops) -> Tensor:
    """The (N, R, L) IoUs of (N, R, 4) boxes with their crops' lesions."""
    return torch.stack(list(map(box_iou, boxes, batch.lesions))) * (batch.labels[:, None] >= 0)


def _score_loss(logits: Tensor, boxes: Tensor, overlaps: Tensor, batch: Crops) -> Tensor:
    """A box counts for each class that is known at its middle."""
    of_class = batch.labels[..., None] == torch.arange(logits.shape[2], device=logits.device)
    reaches = (overlaps[..., None] * of_class[:, None])[..., None] >= boxes.new_tensor(OVERLAPS)
    targets = (reaches * batch.certainties[:, None, :, None, None]).amax(2)
    middles = (boxes[..., :2] + boxes[..., 2:]) / CROP - 1
    counts = F.grid_sample(batch.known, middles[:, :, None], "nearest", "border", False)[..., 0].transpose(1, 2)
    return F.binary_cross_entropy_with_logits(logits, targets, counts[..., None])


@dataclass(frozen=True)
class TorchCropBackend:
    network: nn.Module
    cfg: CfgNode

    def __call__(self, crops: np.ndarray, boxes: np.ndarray) -> Outputs:
        device = next(self.network.parameters()).device
        with torch.no_grad(), autocast(self.cfg, device):
            outputs = self.network(torch.tensor(crops, device=device), torch.tensor(boxes, device=device))
        return {name: own.cpu().numpy() for name, own in zip(CROP_OUTPUTS, outputs, strict=True)}
