"""A detector's output as findings. No mask is ever held at the size of the whole image."""

import math
from collections.abc import Sequence

import numpy as np
from detectron2.structures import Instances

from dinodental.data.outlines import encode_patch
from dinodental.data.records import Rle, Size
from dinodental.evaluation.predictions import Findings


def _sampling(start: float, end: float, cells: int, limit: int) -> tuple[int, np.ndarray]:
    """The first pixel near a box's span, and for it and the following ones the bilinear weight of each mask cell."""
    cell = (end - start) / cells
    first, last = max(0, math.floor(start)), min(limit, math.ceil(end))
    positions = (np.arange(first, last) + 0.5 - start) / cell - 0.5
    return first, (1 - np.abs(positions[:, None] - np.arange(cells))).clip(min=0).astype(np.float32)


def paste_mask(probabilities: np.ndarray, box: Sequence[float], size: Size) -> Rle:
    """Stretches a small square of probabilities over its box, and encodes what is at least one half."""
    x, across = _sampling(box[0], box[2], probabilities.shape[1], size[0])
    y, down = _sampling(box[1], box[3], probabilities.shape[0], size[1])
    return encode_patch((across @ probabilities.T @ down.T >= 0.5).T, x, y, size)


def to_findings(instances: Instances, size: Size, classes: Sequence[str], masks: bool) -> Findings:
    """``instances`` are at the model's input size, with masks still in their boxes; ``size`` is the original's."""
    instances = instances.to("cpu")
    height, width = instances.image_size
    boxes = instances.pred_boxes.tensor.double().numpy() * (np.divide(size, (width, height)).tolist() * 2)
    boxes = boxes.clip(0, size * 2).round(2)
    scores = instances.scores.double().numpy()
    kept = np.array([i for i in np.argsort(-scores, kind="stable") if (boxes[i, 2:] > boxes[i, :2]).all()], int)
    rles = [paste_mask(instances.pred_masks[i, 0].float().numpy(), boxes[i], size) for i in kept] if masks else None
    return Findings(classes, boxes[kept], scores[kept], instances.pred_classes.numpy()[kept], rles)
