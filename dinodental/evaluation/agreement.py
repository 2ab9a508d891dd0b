"""How far readers mark the same: F1 on lesions, and Cohen's kappa on images."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from dinodental.evaluation import bootstrap
from dinodental.evaluation.evaluator import ABOUT, INTERVALS, Evaluator, Values, defined_mean, ratio
from dinodental.evaluation.exact import ENOUGH, exact_interval, rarer_side
from dinodental.evaluation.majority import Marks, against_majority, partners
from dinodental.structures.records import Record

PAIRS, READERS, MAJORITY, THE_OTHERS = "pairs", "readers", "majority", "the others' majority"


@dataclass(frozen=True)
class Reading:
    """What several readers made of N images."""

    classes: list[str]
    readers: Mapping[str, Mapping[int, Marks]]  # by image, for those that the reader has read
    units: np.ndarray  # (N,): each image's patient, from 0
    unit: str
    models: Collection[str] = ()  # the readers that are not people
    records: Sequence[Record] = ()

    @property
    def is_located(self) -> bool:
        return all(marks.boxes is not None for own in self.readers.values() for marks in own.values())

    def comparable(self) -> "Reading":
        """If any reader gives only classes of the whole image, the marks of all are reduced to those."""
        if self.is_located:
            return self
        readers = {
            name: {image: Marks(np.unique(marks.labels), None) for image, marks in own.items()}
            for name, own in self.readers.items()
        }
        return replace(self, readers=readers)

    def shared(self) -> dict[tuple[str, str], list[int]]:
        """For each two readers who have any in common, the images that both have read."""
        pairs = {
            (a, b): sorted(self.readers[a].keys() & self.readers[b].keys()) for a, b in combinations(self.readers, 2)
        }
        return {pair: images for pair, images in pairs.items() if images}


def _counts(images: Collection[Marks], class_count: int) -> np.ndarray:
    return np.array([np.bincount(marks.labels, minlength=class_count) for marks in images])


class PairEvaluator(Evaluator):
    """Two sides' marks on the same N images.

    ``flags`` is (2, N, C): 1 where a side says that an image shows a class, 0 where it does not, and NaN for a tie
    among voters. If ``exclusive``, an image has one class.
    """

    def __init__(
        self,
        sides: Sequence[tuple[Marks, Marks]],
        flags: np.ndarray,
        classes: Sequence[str],
        overlap: float,
        exclusive: bool,
    ) -> None:
        self.classes, self.exclusive = classes, exclusive
        self.counts = _counts([a for a, _ in sides], len(classes)) + _counts([b for _, b in sides], len(classes))
        self.shared = _counts([Marks(a.labels[partners(a, b, overlap)[0]], None) for a, b in sides], len(classes))
        judged, same = ~np.isnan(flags).any(0), flags[0] == flags[1]
        self.flags = np.nan_to_num(flags) * judged
        # (N, C + 1): on each class, and then on all of them together
        self.judged, self.same = (np.column_stack([own, own.all(1)]) for own in (judged, same))

    def chance(self, weights: np.ndarray) -> np.ndarray:
        """(B, C + 1): the share of images on which the two would agree by chance, on each class and then on the one."""
        a, b = ratio(weights @ self.flags, weights @ self.judged[:, :-1])
        return np.column_stack([a * b + (1 - a) * (1 - b), (a * b).sum(1)])

    def values(self, weights: np.ndarray, thresholds: np.ndarray) -> Values:
        shared, counts, chance = weights @ self.shared, weights @ self.counts, self.chance(weights)
        seen = ratio(weights @ self.same, weights @ self.judged)
        kappa, f1 = ratio(seen - chance, (1 - chance).round(12)), ratio(2 * shared, counts)
        values = {
            "F1": ratio(2 * shared.sum(1), counts.sum(1)),
            "kappa": kappa[:, -1] if self.exclusive else defined_mean(kappa[:, :-1]),
        }
        for index, name in enumerate(self.classes):
            values |= {f"F1-{name}": f1[:, index], f"kappa-{name}": kappa[:, index]}
        return {"agreement": {key: 100 * value for key, value in values.items()}}

    def exact_intervals(self, units: np.ndarray) -> dict[str, list[float]]:
        """Where few patients agree or few disagree. F1 rises with the share of all lesions that both mark, and kappa
        with the share of images that both judge alike, so their intervals follow from those proportions'."""

        def exact(successes: np.ndarray, trials: np.ndarray) -> np.ndarray | None:
            successes, trials = np.bincount(units, successes), np.bincount(units, trials)
            return np.divide(exact_interval(successes, trials), 100) if rarer_side(successes, trials) < ENOUGH else None

        spans, either = {}, self.counts - self.shared
        chance = self.chance(np.ones((1, len(units))))[0]
        endings = [*(f"-{name}" for name in self.classes), ""]
        shared, either = (np.column_stack([own, own.sum(1)]).T for own in (self.shared, either))
        for index, ending in enumerate(endings):
            if (span := exact(shared[index], either[index])) is not None:
                spans[f"F1{ending}"] = (200 * span / (1 + span)).tolist()
            if (
                (ending or self.exclusive)
                and chance[index] < 1
                and (span := exact(self.same[:, index], self.judged[:, index])) is not None
            ):
                spans[f"kappa{ending}"] = (100 * (span - chance[index]) / (1 - chance[index])).clip(min=-100).tolist()
        return spans


def _scores(evaluator: PairEvaluator, units: np.ndarray) -> dict[str, Any]:
    units = np.unique(units, return_inverse=True)[1]
    points = bootstrap.point_scores(evaluator, np.zeros(0))["agreement"]
    spans, exact = bootstrap.intervals(evaluator, np.zeros(0), units)["agreement"], evaluator.exact_intervals(units)
    spans |= {key: span for key, span in exact.items() if points[key] is not None}
    if not evaluator.exclusive and any(f"kappa-{name}" in exact for name in evaluator.classes):
        bootstrap.widen_mean("kappa", evaluator.classes, points, spans)
    return {"images": len(units), **points, INTERVALS: spans}


def _mean_scores(pairs: Sequence[Mapping[str, Any]], keys: Collection[str]) -> dict[str, Any]:
    """One reader's pairs rise and fall together, so the mean's interval is the mean of theirs, which errs wide."""
    points = {key: [pair[key] for pair in pairs if pair[key] is not None] for key in keys}
    spans = {key: [pair[INTERVALS][key] for pair in pairs if pair[INTERVALS][key]] for key in keys}
    return {
        **{key: float(np.mean(own)) if own else None for key, own in points.items()},
        INTERVALS: {key: np.mean(own, 0).tolist() if own else None for key, own in spans.items()},
    }


class _Comparer:
    def __init__(self, reading: Reading, overlap: float) -> None:
        self.reading, self.overlap = reading, overlap
        marks = (marks for own in reading.readers.values() for marks in own.values())
        self.exclusive = all(own.boxes is None and len(own.labels) == 1 for own in marks)

    def flags(self, marks: Marks) -> np.ndarray:
        return np.isin(range(len(self.reading.classes)), marks.labels).astype(float)

    def scores(self, sides: dict[int, tuple[Marks, Marks]], flags: list[list[np.ndarray]]) -> dict[str, Any]:
        evaluator = PairEvaluator(
            list(sides.values()), np.swapaxes(flags, 0, 1), self.reading.classes, self.overlap, self.exclusive
        )
        return _scores(evaluator, self.reading.units[list(sides)])

    def pair(self, a: str, b: str, images: Sequence[int]) -> dict[str, Any]:
        sides = {image: (self.reading.readers[a][image], self.reading.readers[b][image]) for image in images}
        return {"a": a, "b": b, **self.scores(sides, [list(map(self.flags, own)) for own in sides.values()])}

    def majority(self, name: str) -> dict[str, Any] | None:
        """The reader against the other people, on the images that two or more of those have read. Models never vote."""
        others = [own for other, own in self.reading.readers.items() if other not in (name, *self.reading.models)]
        sides, flags = {}, []
        for image, marks in self.reading.readers[name].items():
            if len(voters := [own[image] for own in others if image in own]) < 2:
                continue
            share = np.mean(list(map(self.flags, voters)), 0)
            if not self.exclusive or share.max() > 0.5:
                sides[image] = against_majority(marks, voters, self.overlap)
                flags.append([self.flags(marks), np.where(share == 0.5, np.nan, share > 0.5)])
        return {"a": name, "b": THE_OTHERS, **self.scores(sides, flags)} if sides else None


def agreement_scores(reading: Reading, overlap: float) -> dict[str, Any]:
    """The content of ``agreement.json``, for a reading that is ``comparable``."""
    comparer, classes = _Comparer(reading, overlap), reading.classes
    pairs = [comparer.pair(a, b, images) for (a, b), images in reading.shared().items()]
    result: dict[str, Any] = {READERS: [], PAIRS: pairs}
    for name, marks in reading.readers.items():
        own = [p for p in pairs if name in (p["a"], p["b"]) and p["b" if p["a"] == name else "a"] not in reading.models]
        facts = {"name": name, "model": name in reading.models, "images": len(marks)}
        result[READERS].append(facts | _mean_scores(own, pairs[0][INTERVALS]))
    if majorities := list(filter(None, map(comparer.majority, reading.readers))):
        result[MAJORITY] = majorities
    totals = {name: _counts(own.values(), len(classes)).sum(0).tolist() for name, own in reading.readers.items()}
    result[ABOUT] = {
        "marked": {name: dict(zip(classes, own, strict=True)) for name, own in totals.items()},
        "images": len(reading.units),
        "unit": reading.unit,
        "units": int(reading.units.max()) + 1,
        "match_iou": overlap if reading.is_located else None,
        "resamples": bootstrap.RESAMPLES,
    }
    return result
