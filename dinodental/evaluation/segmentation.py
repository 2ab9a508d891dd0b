"""Pixel scores (the paper's Eq. 3 and 4), whose means include the background as the paper's do, and lesion scores."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dinodental.evaluation import evaluator
from dinodental.evaluation.cases import Cases, LesionEvaluator, Outcome
from dinodental.evaluation.evaluator import (
    DEFAULT_THRESHOLD,
    FOREGROUND,
    FROC_RATES,
    MEAN_NAMES,
    Curves,
    Line,
    Proportions,
    Scores,
    Values,
    ratio,
)
from dinodental.evaluation.masks import GRID, MaskCounts, MaskMatch
from dinodental.images.class_maps import BACKGROUND


class Totals:
    """The images' counts at one set of thresholds, as arrays with a row an image and a column a class."""

    def __init__(self, images: Sequence[MaskCounts]) -> None:
        self.confusion = np.array([image.confusion for image in images])
        self.pixels = self.confusion.diagonal(axis1=1, axis2=2), self.confusion.sum(1), self.confusion.sum(2)
        self.lesions, self.found, self.marked, self.true = np.transpose([i.regions for i in images], (2, 0, 1))


class SemSegEvaluator(LesionEvaluator):
    """Pixels are summed over the whole set, so an image with nothing in it needs no rule of its own."""

    def __init__(self, matches: Sequence[MaskMatch], classes: Sequence[str], overlap: float | None = None) -> None:
        self.matches, self.classes, self.overlap = matches, classes, overlap
        self.known = np.array([~np.isin(range(len(classes)), list(match.record.unknown)) for match in matches])
        self.judged = np.array([~np.isin(range(len(classes)), list(match.record.only_ignored)) for match in matches])
        self.has_scores = any(match.layers for match in matches)
        self.unfamiliar = [index for index, match in enumerate(matches) if match.message]
        even = Totals([match.counts([DEFAULT_THRESHOLD] * len(classes), overlap) for match in matches])
        self.counts, self.true_pixels = even.lesions, even.pixels[2][:, 1:]

    def matched_at(self, overlap: float) -> "SemSegEvaluator":
        return SemSegEvaluator(self.matches, self.classes, overlap)

    def totals(self, thresholds: np.ndarray) -> Totals:
        pairs = zip(self.matches, self.by_image(thresholds).tolist(), strict=True)
        return Totals([match.counts(own, self.overlap) for match, own in pairs])

    def cases(self, thresholds: np.ndarray) -> Cases:
        own, peaks = self.totals(thresholds), np.array([match.peaks for match in self.matches])
        known = self.known & self.judged
        return Cases(self.classes, np.arange(len(peaks)), own.lesions > 0, own.marked > 0, known, peaks)

    def outcomes(self, thresholds: np.ndarray) -> list[Outcome]:
        pairs = zip(self.matches, self.by_image(thresholds).tolist(), strict=True)
        return [match.outcome(own, self.overlap) for match, own in pairs]

    @cached_property
    def sweep(self) -> np.ndarray:
        """(4, N, C, len(GRID)): marked pixels, true ones, lesions found, false regions."""
        return np.transpose([match.sweep(self.overlap) for match in self.matches], (3, 0, 1, 2))

    def _froc_points(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(B, C, len(GRID)): the false regions an image, and the sensitivity. False regions that run together at a
        lower threshold still count apart, or marking the whole image would find everything with one."""
        found, false = self.sweep[2:]
        false = np.maximum.accumulate(false[..., ::-1], 2)[..., ::-1]
        found, false = np.tensordot(weights, found, 1), np.tensordot(weights, false, 1)
        return ratio(false, (weights @ self.known)[..., None]), ratio(found, (weights @ self.counts)[..., None])

    def values(self, weights: np.ndarray, thresholds: np.ndarray) -> Values:
        own = self.totals(thresholds)
        rates, totals = evaluator.rates(*(weights @ sums for sums in own.pixels)), weights @ own.lesions
        measures = {"IoU": rates["IoU"], "Dice": rates["F1"], **{key: rates[key] for key in ("precision", "recall")}}
        lesions = {
            "sensitivity": ratio(weights @ own.found, totals),
            "precision": evaluator.rates(weights @ own.true, weights @ own.marked, totals)["precision"],
        }
        if self.has_scores:
            alarms, sensitivity = self._froc_points(weights)
            lesions["FROC"] = np.mean([(sensitivity * (alarms <= rate)).max(2) for rate in FROC_RATES], 0)
        false = ratio(weights @ (own.marked - own.true), weights @ self.known)
        foreground = {
            MEAN_NAMES.get(measure, measure) + FOREGROUND: 100 * evaluator.defined_mean(values[:, 1:])
            for measure, values in measures.items()
        }
        return {
            "sem_seg": evaluator.by_class(measures, [BACKGROUND, *self.classes]) | foreground,
            "lesions": evaluator.by_class(lesions, self.classes) | evaluator.false_per_image(false, self.classes),
            "images": self.cases(thresholds).tally(len(self.counts)).values(weights),
        }

    def proportions(self, thresholds: np.ndarray) -> Proportions:
        own = self.totals(thresholds)
        lesions = {"sensitivity": (own.found, own.lesions), "precision": (own.true, own.marked)}
        return {
            "lesions": evaluator.named_proportions(lesions, self.classes),
            "images": self.cases(thresholds).tally(len(self.counts)).proportions(),
        }

    def choose_thresholds(self, sensitivity: float = 0.0, images: np.ndarray | None = None) -> np.ndarray | None:
        """Of the GRID: for the best Dice, or the highest that finds that share of the lesions, as far as any does."""
        if not self.has_scores:
            return None
        images = np.ones(len(self.counts), bool) if images is None else images
        marked, hits, found, _ = self.sweep[:, images].sum(1)
        if sensitivity:
            wanted = np.minimum(sensitivity * self.counts[images].sum(0) - 1e-9, found.max(1))
            steps = len(GRID) - 1 - (found >= wanted[:, None])[:, ::-1].argmax(1)
            return np.where(found.any(1), np.take(GRID, steps), DEFAULT_THRESHOLD)
        dice = hits / np.maximum(marked + self.true_pixels[images].sum(0)[:, None], 1)
        nearest_even_first = np.argsort(np.abs(np.subtract(GRID, DEFAULT_THRESHOLD)))
        return np.take(GRID, nearest_even_first[dice[:, nearest_even_first].argmax(1)])

    def confusion(self, thresholds: np.ndarray) -> Scores:
        names = [BACKGROUND, *self.classes]
        return evaluator.table(self.totals(thresholds).confusion.sum(0), names, names)

    def curves(self, thresholds: np.ndarray) -> list[Curves]:
        if not self.has_scores:
            return []
        own = self.totals(thresholds)
        alarms, sensitivity = (part[0] for part in self._froc_points(np.ones((1, len(self.counts)))))
        marked, hits = self.sweep[:2].sum(1)
        hits_at, marked_at, true = (sums.sum(0)[1:] for sums in own.pixels)
        alarms_at = ratio((own.marked - own.true).sum(0), self.known.sum(0))
        froc, dice = [], []
        for label in np.flatnonzero(self.counts.any(0)).tolist():
            point = alarms_at[label], own.found[:, label].sum() / self.counts[:, label].sum()
            froc.append(Line(label, alarms[label], sensitivity[label], point))
            point = (
                self.by_image(thresholds)[:, label].mean(),
                2 * hits_at[label] / max(marked_at[label] + true[label], 1),
            )
            dice.append(Line(label, np.array(GRID), 2 * hits[label] / (marked[label] + true[label]), point))
        return [
            Curves("FROC", "False findings per image", "Sensitivity", froc, x_limit=FROC_RATES[-1]),
            Curves("Dice by threshold", "Threshold", "Dice", dice),
        ]
