"""The content of ``scores.json``."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dinodental.data.checks import FEW_INSTANCES, FEW_PATIENTS
from dinodental.evaluation import bootstrap
from dinodental.evaluation.predictions import ABOUT, CONFUSION, INTERVALS, THRESHOLDS, Scores
from dinodental.evaluation.tally import DEFAULT_THRESHOLD, Tally

BEST_EPOCH, THE_THRESHOLDS = "the best epoch", "the thresholds"  # what a split may have chosen


def threshold_array(tally: Tally, thresholds: Mapping[str, float]) -> np.ndarray:
    return np.array([thresholds.get(name, DEFAULT_THRESHOLD) for name in tally.classes])


def chosen_thresholds(tally: Tally, sensitivity: float) -> dict[str, float]:
    chosen = tally.choose_thresholds(sensitivity)
    return {} if chosen is None else dict(zip(tally.classes, chosen.tolist(), strict=True))


def too_few(tally: Tally, units: np.ndarray) -> dict[str, dict[str, int]]:
    """The classes whose scores rest on too few instances or patients, with those counts."""
    counts = {
        name: {"instances": int(column.sum()), "units": len(set(units[column > 0]))}
        for name, column in zip(tally.classes, tally.counts.T, strict=True)
    }
    return {name: n for name, n in counts.items() if n["instances"] < FEW_INSTANCES or n["units"] < FEW_PATIENTS}


def summarise(tally: Tally, thresholds: Mapping[str, float], units: np.ndarray, about: Mapping[str, Any]) -> Scores:
    least = threshold_array(tally, thresholds)
    resampling = {"resamples": bootstrap.RESAMPLES, "seed": bootstrap.SEED, "few": too_few(tally, units)}
    return {
        **bootstrap.point_scores(tally, least),
        INTERVALS: bootstrap.intervals(tally, least, units),
        THRESHOLDS: dict(thresholds),
        CONFUSION: tally.confusion(least),
        ABOUT: {**about, **resampling},
    }
