"""Intervals and paired comparisons, by drawing patients with replacement."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from dinodental.evaluation.evaluator import Evaluator, Scores, Values, is_count
from dinodental.evaluation.exact import ENOUGH, LEVEL, combined_interval, exact_interval, rarer_side

RESAMPLES, COMPARISON_RESAMPLES, SEED = 1000, 5000, 0
CHUNKS = 10, 100  # the fewest and the most resamples that are scored at once
CELLS = 300_000  # what is aimed at for those resamples times the commonest class's objects, which sets the memory


def plain(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)


def point_scores(evaluator: Evaluator, thresholds: np.ndarray) -> Scores:
    values = evaluator.values(np.ones((1, len(evaluator.counts))), thresholds)
    return {
        group: {key: int(value[0]) if is_count(key) else plain(value[0]) for key, value in scores.items()}
        for group, scores in values.items()
    }


def resample(evaluator: Evaluator, thresholds: np.ndarray, units: np.ndarray, count: int = RESAMPLES) -> Values:
    """``units`` numbers each image's patient from 0. The draws depend only on how many patients there are."""
    rng, size = np.random.default_rng(SEED), units.max() + 1
    chunk = int(np.clip(CELLS // max(1, evaluator.counts.sum(0).max(initial=0)), *CHUNKS))
    draws = (
        rng.multinomial(size, np.full(size, 1 / size), min(chunk, count - done)) for done in range(0, count, chunk)
    )
    parts = [evaluator.values(draw[:, units].astype(float), thresholds) for draw in draws]
    return {g: {key: np.concatenate([part[g][key] for part in parts]) for key in keys} for g, keys in parts[0].items()}


def interval(samples: np.ndarray, units: int) -> list[float] | None:
    """The expanded percentile interval (Hesterberg, 2015): a plain one is too narrow where patients are few."""
    samples = samples[~np.isnan(samples)]
    if units < 2 or not len(samples):
        return None
    tail = ndtr(stdtrit(units - 1, (1 - LEVEL) / 2) * np.sqrt(units / (units - 1)))
    return np.quantile(samples, [tail, 1 - tail]).tolist()


def intervals(evaluator: Evaluator, thresholds: np.ndarray, units: np.ndarray) -> Scores:
    """By resampling; but exact for a proportion of which few patients have one of the two outcomes."""
    values, count = resample(evaluator, thresholds, units), int(units.max()) + 1
    spans = {group: {key: interval(samples, count) for key, samples in keys.items()} for group, keys in values.items()}
    points = point_scores(evaluator, thresholds)
    for group, own in spans.items():  # noise only raises a calibration error, so its resamples may all lie above it
        for key, span in own.items():
            if span and (point := points[group][key]) is not None:
                own[key] = [float(min(span[0], point)), float(max(span[1], point))]
    present = [name for name, total in zip(evaluator.classes, evaluator.counts.sum(0), strict=True) if total]
    for group, proportions in evaluator.proportions(thresholds).items():
        exact = {}
        for key, proportion in proportions.items():
            above, below = (np.bincount(units, part) for part in proportion)
            if points[group][key] is not None and rarer_side(above, below) < ENOUGH:
                exact[key] = spans[group][key] = exact_interval(above, below)
        for measure in {key.partition("-")[0] for key in exact if "-" in key}:
            widen_mean(measure, present, points[group], spans[group])
    return spans


def widen_mean(measure: str, classes: Sequence[str], points: dict[str, Any], spans: dict[str, Any]) -> None:
    """The interval of a mean over the classes reaches at least as far as their own intervals imply."""
    keys = [key for name in classes if points.get(key := f"{measure}-{name}") is not None and spans[key]]
    if len(keys) == 1:
        spans[measure] = spans[keys[0]]
    elif keys:
        implied = combined_interval([points[k] for k in keys], [spans[k] for k in keys], [1 / len(keys)] * len(keys))
        ends = [*implied, *(spans[measure] or ())]
        spans[measure] = [min(ends), max(ends)]


def p_value(differences: np.ndarray, units: int) -> float | None:
    """Two-sided: the level at which ``interval`` would just reach zero."""
    differences = differences[~np.isnan(differences)].round(9)
    if units < 2 or not len(differences):
        return None
    beyond = min((differences <= 0).sum(), (differences >= 0).sum())
    if not beyond and not np.ptp(differences):  # every patient says the same, as in a sign test
        return 2.0 ** (1 - units)
    deviations = ndtri(min((beyond + 1) / (len(differences) + 1), 0.5))
    if not beyond:  # further out than so many resamples can tell
        deviations = min(deviations, -abs(differences.mean()) / differences.std())
    return float(2 * stdtr(units - 1, deviations * np.sqrt((units - 1) / units)))


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted[np.argsort(order)].tolist()
