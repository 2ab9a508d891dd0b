"""Hungarian matching, DINO's focal, L1 and GIoU losses, and their lesion-aware weights (Eq. 7 and 8).

Boxes are centre x, centre y, width and height, as fractions of the image. Targets and matches stay on the host, where
reading them does not wait for the device.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from dinodental.modeling.ignored import on_ignored
from dinodental.modeling.precision import send

from .boxes import area, corners, intersection, overlaps

ALPHA, GAMMA = 0.25, 2  # of the focal loss
MIN_TARGET = 0.25  # of an IoU-aware score, or a tiny lesion that its first box misses would be taught as background
MOSTLY = 0.5  # the share of a query's box from which it lies on a cut label
TERMS = ("class", "l1", "giou")


class Target(NamedTuple):
    labels: Tensor  # (M,)
    boxes: Tensor  # (M, 4)
    unknown: Sequence[int] = ()  # classes that the image's set does not label
    cut_labels: Tensor = torch.zeros(0, dtype=torch.long)  # (K,): of what a window cuts, neither object nor background
    cut_boxes: Tensor = torch.zeros(0, 4)  # (K, 4)
    ignore_mask: Tensor | None = None  # (H, W): the regions that the labels say to ignore


class Output(NamedTuple):
    logits: Tensor  # (N, Q, classes)
    boxes: Tensor  # (N, Q, 4)
    valid: Tensor  # (N, Q): false for padding, which neither matches nor learns


class Match(NamedTuple):
    """Pairs within one image."""

    queries: Tensor
    objects: Tensor


def focal_positive(logits: Tensor) -> Tensor:
    return -ALPHA * (1 - logits.sigmoid()) ** GAMMA * F.logsigmoid(logits)


def focal_negative(logits: Tensor) -> Tensor:
    return -(1 - ALPHA) * logits.sigmoid() ** GAMMA * F.logsigmoid(-logits)


@torch.no_grad()
def hungarian(output: Output, targets: Sequence[Target], costs: Sequence[float], copies: int = 1) -> list[Match]:
    """The cheapest pairing that gives each object ``copies`` queries of its own. It waits for the device once."""
    device = output.logits.device
    labels = send(pad_sequence([target.labels for target in targets], batch_first=True), device)[:, None]
    true_boxes = send(pad_sequence([target.boxes for target in targets], batch_first=True), device)[:, None]
    logits, boxes = output.logits.gather(2, labels.expand(-1, output.logits.shape[1], -1)), output.boxes[:, :, None]
    cost = (
        costs[0] * (focal_positive(logits) - focal_negative(logits))
        + costs[1] * (boxes - true_boxes).abs().sum(3)
        - costs[2] * overlaps(boxes, true_boxes)[1]
    )
    matches = []
    for table, target in zip(torch.cat([cost, output.valid[..., None]], 2).cpu(), targets, strict=True):
        candidates, count = table[:, -1].nonzero()[:, 0], len(target.labels)
        own = table[candidates, :count]
        if not own.isfinite().all():
            raise FloatingPointError("The detector's outputs are not finite.")
        rows, columns = map(torch.as_tensor, linear_sum_assignment(own.repeat(1, copies)))
        matches.append(Match(candidates[rows], columns % max(1, count)))
    return matches


def qualities(logits: Tensor, boxes: Tensor, true_boxes: Tensor) -> Tensor:
    """(3, M): q_cls, q_bbox and q_iou of matched pairs, given the logits of their true classes."""
    relative_error = ((boxes - true_boxes).abs() / true_boxes[:, 2:].repeat(1, 2)).mean(1)
    return torch.stack([logits.sigmoid(), (-relative_error).exp(), overlaps(boxes, true_boxes)[0]]).detach()


def hardness(quality: Tensor, sensitivity: Tensor) -> Tensor:
    """Eq. 7."""
    return 1 + sensitivity * (1 - quality)


def on_cut_labels(output: Output, targets: Sequence[Target]) -> Tensor:
    """(N, Q, classes): true where a query's box lies mostly on a cut label of that class."""
    device, boxes = output.boxes.device, output.boxes.detach()[:, :, None]
    cut = send(pad_sequence([target.cut_boxes for target in targets], batch_first=True), device)  # padding has no area
    labels = pad_sequence([target.cut_labels for target in targets], batch_first=True)
    lies_on = intersection(boxes, cut[:, None]) > MOSTLY * area(boxes)
    return lies_on.float() @ send(F.one_hot(labels, output.logits.shape[2]).float(), device) > 0


def background(output: Output, targets: Sequence[Target], matches: Sequence[Match]) -> Tensor:
    """(N, Q, classes): true where a query is to learn that it is not of that class."""
    absent = torch.ones(output.logits.shape, dtype=torch.bool)
    for own, target, match in zip(absent, targets, matches, strict=True):
        own[match.queries, target.labels[match.objects]] = False
        own[:, list(target.unknown)] = False
    absent = send(absent, output.valid.device) & output.valid[..., None]
    if any(len(target.cut_labels) for target in targets):
        absent &= ~on_cut_labels(output, targets)
    for own, boxes, target in zip(absent, output.boxes.detach(), targets, strict=True):
        if (mask := target.ignore_mask) is not None:
            pixels = corners(boxes) * send(torch.tensor(mask.shape[::-1] * 2), boxes.device)
            own &= ~on_ignored(pixels, mask)[:, None]
    return absent


@dataclass(frozen=True)
class SetLoss:
    weights: Sequence[float]  # of the three TERMS
    iou_aware: bool = False

    def __call__(
        self,
        output: Output,
        targets: Sequence[Target],
        matches: Sequence[Match],
        normaliser: float,
        sensitivity: Sequence[float] | None = None,
    ) -> Tensor:
        """The three terms. With ``sensitivity`` (alpha, beta, gamma) the matched pairs are weighted as in Eq. 8."""
        device, pairs = output.logits.device, list(zip(targets, matches, strict=True))
        images = torch.cat([torch.full_like(match.queries, index) for index, match in enumerate(matches)])
        queries = torch.cat([match.queries for match in matches])
        labels = torch.cat([target.labels[match.objects] for target, match in pairs])
        images, queries, labels = send(torch.stack([images, queries, labels]), device)
        true_boxes = send(torch.cat([target.boxes[match.objects] for target, match in pairs]), device)
        logits, boxes = output.logits[images, queries, labels], output.boxes[images, queries]

        quality = qualities(logits, boxes, true_boxes)
        if self.iou_aware:
            wanted = MIN_TARGET + (1 - MIN_TARGET) * quality[2]
            classes = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        else:
            classes = focal_positive(logits)
        giou = overlaps(boxes, true_boxes, eps=1e-7)[1]
        matched = torch.stack([classes, (boxes - true_boxes).abs().sum(1), 1 - giou])
        if sensitivity is not None:
            matched = matched * hardness(quality, send(torch.tensor(sensitivity), device)[:, None])
        unmatched = (focal_negative(output.logits) * background(output, targets, matches)).sum()
        terms = matched.sum(1) + F.pad(unmatched[None], (0, 2))
        return terms * send(torch.tensor(self.weights), device) / normaliser
