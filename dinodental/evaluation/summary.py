"""Thresholds by class name."""

from collections.abc import Mapping

import numpy as np

from dinodental.evaluation.evaluator import Evaluator
from dinodental.runtime.spec import DEFAULT_THRESHOLD

BEST_EPOCH, THE_THRESHOLDS = "the best epoch", "the thresholds"  # what a split may have chosen


def threshold_array(evaluator: Evaluator, thresholds: Mapping[str, float]) -> np.ndarray:
    return np.array([thresholds.get(name, DEFAULT_THRESHOLD) for name in evaluator.classes])


def chosen_thresholds(evaluator: Evaluator, sensitivity: float, images: np.ndarray | None = None) -> dict[str, float]:
    chosen = evaluator.choose_thresholds(sensitivity, images)
    return {} if chosen is None else dict(zip(evaluator.classes, chosen.tolist(), strict=True))
