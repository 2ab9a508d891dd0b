"""Intervals for a proportion that hold near 0 and 100%, where every resample gives the same."""

from collections.abc import Sequence

import numpy as np
from scipy.special import betaincinv, stdtrit

LEVEL = 0.95
ENOUGH = 10  # patients with each of the two outcomes, from which resampling can be trusted


def rarer_side(successes: np.ndarray, trials: np.ndarray) -> int:
    """Counts the patients with a success and those with a failure, and returns the smaller count.

    Here and below, the arrays have one entry for each patient.
    """
    return int(min(np.count_nonzero(successes), np.count_nonzero(trials - successes)))


def effective_size(successes: np.ndarray, trials: np.ndarray) -> float:
    """How many independent cases would tell as much (Korn and Graubard, 1998).

    The design effect says how alike one patient's cases are. Where few patients have the rarer outcome the data cannot
    tell, so it leans to its largest value, at which each patient counts as one case.
    """
    size, patients, rarer = trials.sum(), np.count_nonzero(trials), rarer_side(successes, trials)
    largest = (trials**2).sum() / size
    if not rarer or patients < 2:
        return size / largest
    share = successes.sum() / size
    variance = ((successes - share * trials) ** 2).sum() / size**2 * patients / (patients - 1)
    seen = np.clip(variance / (share * (1 - share) / (size - 1)), 1, largest)
    effect = seen + (largest - seen) / (rarer + 1) ** 2
    widening = (stdtrit(patients - 1, (1 + LEVEL) / 2) / stdtrit(size - 1, (1 + LEVEL) / 2)) ** 2
    return size / min(effect * widening, largest)


def exact_interval(successes: np.ndarray, trials: np.ndarray) -> list[float]:
    """Clopper and Pearson's, in percent, on the effective size."""
    if not trials.any():
        return [0.0, 100.0]
    size, share, tail = effective_size(successes, trials), successes.sum() / trials.sum(), (1 - LEVEL) / 2
    hits, misses = share * size, (1 - share) * size
    low = betaincinv(hits, misses + 1, tail) if share > 0 else 0
    high = betaincinv(hits + 1, misses, 1 - tail) if share < 1 else 1
    return [100 * float(low), 100 * float(high)]


def combined_interval(
    values: Sequence[float], spans: Sequence[Sequence[float]], factors: Sequence[float], widening: float = 1.0
) -> list[float]:
    """The interval of a weighted sum of independent scores, from their own intervals (MOVER; Zou and Donner, 2008)."""
    terms, ends = np.multiply(values, factors), np.sort(np.array(spans) * np.array(factors)[:, None], 1)
    down, up = widening * np.linalg.norm(ends - terms[:, None], axis=0)
    return [round(float(terms.sum() - down), 10), round(float(terms.sum() + up), 10)]
