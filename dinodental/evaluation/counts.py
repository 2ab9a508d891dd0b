"""Scores that follow from counts of hits and misses (the paper's Eq. 3, 4 and 8 to 10)."""

from collections.abc import Mapping, Sequence

import numpy as np

from dinodental.evaluation.predictions import defined_mean, percent

MEAN_NAMES = {"IoU": "mIoU", "Dice": "mDice", "AP": "mAP"}


def rates(hits: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> dict[str, np.ndarray]:
    """Each class's scores. They are NaN for a class with no ground truth; one that is never predicted scores 0."""

    def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
        return np.where(true > 0, above / np.maximum(below, 1), np.nan)

    return {
        "precision": ratio(hits, predicted),
        "recall": ratio(hits, true),
        "F1": ratio(2 * hits, predicted + true),
        "IoU": ratio(hits, predicted + true - hits),
    }


def class_scores(measures: Mapping[str, np.ndarray], classes: Sequence[str]) -> dict[str, float | None]:
    """Each measure's mean over the classes where it is defined, then each class's value as ``<measure>-<class>``."""
    scores = {MEAN_NAMES.get(measure, measure): percent(defined_mean(values)) for measure, values in measures.items()}
    for measure, values in measures.items():
        scores |= {f"{measure}-{name}": percent(value) for name, value in zip(classes, values, strict=True)}
    return scores
