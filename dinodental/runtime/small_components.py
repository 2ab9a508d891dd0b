"""Lowering the scores of a mask's components that are smaller than nearly all labelled lesions."""

import cv2
import numpy as np

from dinodental.runtime.spec import ModelSpec
from dinodental.structures.names import name_key
from dinodental.structures.pixel_scores import EVEN, THRESHOLDS
from dinodental.structures.records import Size

BELOW = 0.999  # of a level, which a component is lowered to; any less would leave a broken ring of its rim's pixels


def area_opening(plane: np.ndarray, min_area: float) -> None:
    """Limits each component's score by its area, in place.

    To reach a score of one half, a component needs ``min_area`` pixels, and for another score more or fewer in
    proportion. So a lower threshold still finds the smallest lesions.
    """
    x, y, width, height = cv2.boundingRect((plane >= THRESHOLDS[0]).view(np.uint8))
    busy = plane[y : y + height, x : x + width]
    for level in reversed(THRESHOLDS) if busy.size else ():
        marked = busy >= level
        _, regions, stats, _ = cv2.connectedComponentsWithStats(marked.view(np.uint8), connectivity=8)
        ceilings = np.maximum(EVEN * stats[:, cv2.CC_STAT_AREA] / min_area, BELOW * level)
        busy[marked] = np.minimum(busy[marked], ceilings[regions[marked]])


def lower_small_components(planes: np.ndarray, size: Size, spec: ModelSpec) -> None:
    """Applies the plan's least area to its classes, in the (1 + C, h, w) probabilities of an image of ``size``.

    What a component loses goes to the likeliest other class. An ensemble takes the mean of its members' areas.
    """
    for label, name in enumerate(spec.classes, 1):
        shares = [
            member.plan.min_area / np.prod(member.zoomed_size(size))
            for member in spec.members
            if member.plan.zoom and name_key(name) in map(name_key, member.plan.classes or member.classes)
        ]
        if not any(shares):
            continue
        before = planes[label].copy()
        area_opening(planes[label], np.mean(shares) * before.size)
        rows, columns = np.nonzero(planes[label] < before)
        others = planes[:, rows, columns]
        others[label] = -1
        planes[others.argmax(0), rows, columns] += before[rows, columns] - planes[label, rows, columns]
