"""An evaluator holds what each image adds to the scores, so that any weighting of the images can be scored at once."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dinodental.errors import UserError
from dinodental.runtime.spec import DEFAULT_THRESHOLD

type Scores = dict[str, dict[str, Any]]  # group, key, percentage or None where undefined
type Values = dict[str, dict[str, np.ndarray]]  # group, key, and a score for each of B weightings; NaN where undefined
type Proportions = dict[str, dict[str, Proportion]]  # group and key

CONFUSION, INTERVALS, THRESHOLDS, ABOUT = "confusion", "intervals", "thresholds", "about"
SUBGROUPS, DIFFERENCES, FOLDS, VERDICT, WINS = "subgroups", "differences", "folds", "verdict", "wins"
# The other keys of scores.json and comparison.json hold groups of scores.
NOT_GROUPS = (CONFUSION, INTERVALS, THRESHOLDS, ABOUT, SUBGROUPS, DIFFERENCES, FOLDS, VERDICT, WINS)
COUNTS = ("TP", "FP", "FN", "TN")
FOREGROUND = "_foreground"  # ends the key of a mean that leaves the background out
MEAN_NAMES = {"IoU": "mIoU", "Dice": "mDice", "AP": "mAP"}
FROC_RATES = (0.125, 0.25, 0.5, 1, 2, 4, 8)  # false findings an image
FALSE_PER_IMAGE = "false_per_image"  # a number of findings, not a percentage


class Headline(NamedTuple):
    """The scores whose mean picks the best epoch."""

    keys: Sequence[tuple[str, str]]  # group and key
    lower_is_better: bool = False
    suffix: str = ""  # of the keys that a reader is shown in their place

    @property
    def shown(self) -> list[tuple[str, str]]:
        return [(group, key + self.suffix) for group, key in self.keys]

    def of(self, scores: Scores) -> float | None:
        """Their mean, as far as they are defined."""
        values = [value for group, key in self.keys if isinstance(value := scores.get(group, {}).get(key), float)]
        return sum(values) / len(values) if values else None

    def text(self, scores: Scores) -> str:
        """The shown ones, each after its name."""
        values = {f"{group} {key}": scores.get(group, {}).get(key) for group, key in self.shown}
        return ", ".join(
            f"{name} {value:.1f}" if isinstance(value, float) else f"{name} undefined" for name, value in values.items()
        )

    def reaches(self, score: float | None, other: float | None) -> bool:
        """Whether ``score`` is at least as good as the other, or that one is undefined."""
        return other is None or (score is not None and (score <= other if self.lower_is_better else score >= other))


class Proportion(NamedTuple):
    """A score that is successes over trials, with the number of each in each of N images."""

    successes: np.ndarray
    trials: np.ndarray


class Line(NamedTuple):
    label: int | None  # the class, if it is one's
    x: np.ndarray
    y: np.ndarray
    point: tuple[float, float] | None = None  # where the threshold is


@dataclass(frozen=True)
class Curves:
    title: str
    x_name: str
    y_name: str
    lines: list[Line]
    x_limit: float = 1.0
    diagonal: bool = False


class Evaluator(ABC):
    """Of N images and C classes. ``thresholds`` are (C,) throughout, or (N, C) where they differ by image."""

    classes: Sequence[str]
    counts: np.ndarray  # (N, C): the true instances
    overlap: float | None = None  # the IoU of boxes from which a lesion counts as found, where that is the rule
    unfamiliar: Sequence[int] = ()  # the images that are unlike those that the model learnt from

    @abstractmethod
    def values(self, weights: np.ndarray, thresholds: np.ndarray) -> Values:
        """The scores of B sets in which each image counts as often as its (B, N) weight says."""

    def proportions(self, thresholds: np.ndarray) -> Proportions:
        """Those of the scores that are shares of cases, and so have an exact interval."""
        return {}

    def matched_at(self, overlap: float) -> "Evaluator":
        """The same images, with lesions found from that IoU."""
        raise UserError("--match-iou: this task judges whole images, and has no lesions to match. Leave it out.")

    def choose_thresholds(self, sensitivity: float = 0.0, images: np.ndarray | None = None) -> np.ndarray | None:
        """Chooses them on all images, or on those in an (N,) boolean mask. None for a task that has no thresholds."""
        return None

    def confusion(self, thresholds: np.ndarray) -> Scores:
        """Counts by true class and by what was made of it."""
        return {}

    def curves(self, thresholds: np.ndarray) -> list[Curves]:
        return []


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN where the denominator is 0."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def defined_mean(values: np.ndarray) -> np.ndarray:
    """Along the last axis, of what is not NaN."""
    return ratio(np.nansum(values, -1), (~np.isnan(values)).sum(-1))


def rates(hits: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> dict[str, np.ndarray]:
    """The paper's Eq. 3, 4 and 8 to 10. NaN for a class with no ground truth; one that is never predicted scores 0."""
    pairs = {
        "precision": (hits, predicted),
        "recall": (hits, true),
        "F1": (2 * hits, predicted + true),
        "IoU": (hits, predicted + true - hits),
    }
    return {name: np.where(true > 0, part / np.maximum(whole, 1), np.nan) for name, (part, whole) in pairs.items()}


def by_class(measures: Mapping[str, np.ndarray], classes: Sequence[str]) -> dict[str, np.ndarray]:
    """(B, C) fractions as percentages: each measure's mean over the classes, then ``<measure>-<class>``."""
    scores = {MEAN_NAMES.get(measure, measure): 100 * defined_mean(values) for measure, values in measures.items()}
    for measure, values in measures.items():
        scores |= {f"{measure}-{name}": 100 * values[:, index] for index, name in enumerate(classes)}
    return scores


def false_per_image(rate: np.ndarray, classes: Sequence[str]) -> dict[str, np.ndarray]:
    """Overall, the classes' rates add up."""
    own = {f"{FALSE_PER_IMAGE}-{name}": rate[:, index] for index, name in enumerate(classes)}
    return {FALSE_PER_IMAGE: np.nansum(rate, 1), **own}


def named_proportions(
    measures: Mapping[str, tuple[np.ndarray, np.ndarray]], classes: Sequence[str]
) -> dict[str, Proportion]:
    """From each measure's (N, C) successes and trials, under the keys that ``by_class`` gives."""
    return {
        f"{measure}-{name}": Proportion(successes[:, index], trials[:, index])
        for measure, (successes, trials) in measures.items()
        for index, name in enumerate(classes)
    }


def is_count(key: str) -> bool:
    return key.partition("-")[0] in COUNTS


def binned(bins: np.ndarray, images: np.ndarray, count: int, weights: np.ndarray) -> np.ndarray:
    """(count, B): for things that each fall in a bin and lie in an image, the weight in each bin."""
    from scipy.sparse import csr_array  # the light wheel, which imports this module, has no SciPy

    return csr_array((np.ones(len(bins)), (bins, images)), shape=(count, weights.shape[1])) @ weights.T


def choose_threshold(scores: np.ndarray, hits: np.ndarray, total: int, sensitivity: float) -> float:
    """The threshold with the best F1, or the highest that finds that share of ``total``, as far as any does.

    It lies halfway between the last score that is taken and the next.
    """
    scores, hits = scores[scores != 0], hits[scores != 0]  # a score of 0 is a no at any threshold
    if not hits.any():
        return DEFAULT_THRESHOLD
    levels, level = np.unique(-scores, return_inverse=True)
    found, taken = np.bincount(level, hits).cumsum(), np.bincount(level).cumsum()
    if sensitivity:
        best = int(np.argmax(found >= min(sensitivity * total - 1e-9, found[-1])))
    else:
        best = int(np.argmax(found / (taken + total)))
    return float(-(levels[best] + (levels[best + 1] if best + 1 < len(levels) else max(0, levels[best]))) / 2)


def table(counts: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> Scores:
    return {name: dict(zip(columns, row, strict=True)) for name, row in zip(rows, counts.tolist(), strict=True)}
