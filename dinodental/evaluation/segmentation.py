"""Pixel scores (the paper's Eq. 3 and 4). The means include the background, as the paper's do."""

from collections.abc import Sequence

import numpy as np

from dinodental.data.class_maps import BACKGROUND, UNSCORED
from dinodental.evaluation.counts import class_scores, rates
from dinodental.evaluation.predictions import Scores


def pixel_confusion(truth: np.ndarray, predicted: np.ndarray, count: int) -> np.ndarray:
    """Pixels by true class (rows) and predicted class (columns), for ``count`` classes with the background."""
    pairs = truth.astype(np.uint16) * count + predicted
    return np.bincount(pairs[truth != UNSCORED], minlength=count**2).reshape(count, count)


def score_pixels(confusion: np.ndarray, classes: Sequence[str]) -> Scores:
    """``confusion`` is summed over the whole set, so an image with nothing in it needs no rule of its own."""
    by_class = rates(np.diag(confusion), confusion.sum(0), confusion.sum(1))
    measures = {"IoU": by_class["IoU"], "Dice": by_class["F1"], **{k: by_class[k] for k in ("precision", "recall")}}
    return {"sem_seg": class_scores(measures, [BACKGROUND, *classes])}
