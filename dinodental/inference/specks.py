"""Lowering the scores of regions that are smaller than nearly all labelled lesions, in a map of probabilities."""

from collections.abc import Sequence

import cv2
import numpy as np
from detectron2.config import CfgNode
from torch import Tensor

from dinodental.data.loading.transforms import zoomed_size
from dinodental.structures.pixel_scores import EVEN, THRESHOLDS
from dinodental.structures.records import Size

BELOW = 0.999  # of a level, which a speck is lowered to; any less would leave a broken ring of its rim's pixels


def lower_specks(plane: np.ndarray, min_area: float) -> None:
    """An area opening, in place. To reach a score of one half, a region needs ``min_area`` pixels, and for another
    score more or fewer in proportion. So a lower threshold still finds the smallest lesions."""
    x, y, width, height = cv2.boundingRect((plane >= THRESHOLDS[0]).view(np.uint8))
    busy = plane[y : y + height, x : x + width]
    for level in reversed(THRESHOLDS) if busy.size else ():
        marked = busy >= level
        _, regions, stats, _ = cv2.connectedComponentsWithStats(marked.view(np.uint8), connectivity=8)
        ceilings = np.maximum(EVEN * stats[:, cv2.CC_STAT_AREA] / min_area, BELOW * level)
        busy[marked] = np.minimum(busy[marked], ceilings[regions[marked]])


def without_specks(probabilities: Tensor, size: Size, cfg: CfgNode, classes: Sequence[str]) -> Tensor:
    """Of the plan's small classes. What a speck loses goes to the likeliest other class."""
    plan = cfg.INPUT.WINDOWS
    if not (plan.ZOOM and plan.MIN_AREA):
        return probabilities
    probabilities = probabilities.float().cpu()
    planes = probabilities.numpy()
    min_area = plan.MIN_AREA * planes[0].size / np.prod(zoomed_size(size, cfg))
    for label in (label for label, name in enumerate(classes, 1) if name in (plan.CLASSES or classes)):
        before = planes[label].copy()
        lower_specks(planes[label], min_area)
        rows, columns = np.nonzero(planes[label] < before)
        others = planes[:, rows, columns]
        others[label] = -1
        planes[others.argmax(0), rows, columns] += (before - planes[label])[rows, columns]
    return probabilities
