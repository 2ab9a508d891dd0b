"""From a deep image to 8 bits, over a range that hot pixels, burnt-in markers and padding cannot set."""

import numpy as np

TAIL = 0.02  # the share of the pixels at each end among which outliers are looked for
MAX_WEIGHT = 0.0025  # no one value counts for more than this share, so that padding of any size lies in a tail
GAP = 0.5  # outliers begin after an empty stretch of values, this long beside the range below it
REACH = 3.0  # or they are strewn this many times the body's range beyond it, as a marker's smoothed edges are
MARGIN = 0.25  # of the body's range: what is kept of such a strewn tail
PLATEAU = 9  # so many pixels at the very last value were painted there, and half of GAP and REACH is enough


def _highest(values: np.ndarray, counts: np.ndarray) -> float:
    """The highest of the sorted, distinct values that is no outlier."""
    weights = np.cumsum(np.minimum(counts, max(1.0, MAX_WEIGHT * counts.sum())))
    first, last = np.searchsorted(weights, [TAIL * weights[-1], (1 - TAIL) * weights[-1]])
    body = values[last] - values[first]
    if not body:
        return values[-1]
    tolerance = 0.5 if counts[-1] >= PLATEAU else 1.0
    tail = values[last:]
    gaps = np.flatnonzero(np.diff(tail) > tolerance * GAP * (tail[:-1] - values[first]))
    if len(gaps):
        tail = tail[: gaps[0] + 1]
    if tail[-1] - tail[0] > tolerance * REACH * body:
        tail = tail[tail <= tail[0] + MARGIN * body]
    return tail[-1]


def value_range(pixels: np.ndarray) -> tuple[float, float]:
    """The lowest and the highest of the values, outliers aside. They must be finite, and at least one."""
    values, counts = np.unique(pixels, return_counts=True)
    values = values.astype(np.float64)
    return -_highest(-values[::-1], counts[::-1]), _highest(values, counts)


def to_eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Stretches ``value_range`` to 0..255, and clips what lies outside. What is not a number becomes black."""
    values = pixels.astype(np.float32)  # a copy, which is then changed in place
    finite = np.isfinite(values)
    if not finite.any():
        return np.zeros(pixels.shape, np.uint8)
    low, high = map(np.float32, value_range(values if finite.all() else values[finite]))
    values[np.isnan(values)] = low
    values.clip(low, high, out=values)
    values -= low
    values *= 255 / ((high - low) or 1)
    return np.rint(values, out=values).astype(np.uint8)
