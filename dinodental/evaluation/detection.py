"""Scores of boxes and masks."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from dinodental.evaluation import evaluator
from dinodental.evaluation.cases import Cases, LesionEvaluator, Outcome
from dinodental.evaluation.evaluator import (
    FROC_RATES,
    Curves,
    Line,
    Proportion,
    Proportions,
    Scores,
    Values,
    defined_mean,
    ratio,
)
from dinodental.evaluation.ignored import on_ignored
from dinodental.evaluation.rankings import Pair, Ranking, rank
from dinodental.structures.outlines import box_overlaps, shape_of, to_rle
from dinodental.structures.predictions import Findings
from dinodental.structures.records import Record
from dinodental.teeth.decoding import decode
from dinodental.teeth.numbers import fdi_numbers

FOUND_FROM = 0.5  # the IoU of boxes from which an object counts as found, unless the user says another
MISSED, NOTHING = "(missed)", "(nothing there)"


def labelled_findings(record: Record, classes: Sequence[str], masks: bool) -> Findings:
    """A record's objects as findings, whose scores are NaN."""
    objects = record.annotations
    boxes, labels = np.reshape([a.box for a in objects], (-1, 4)), np.array([a.label for a in objects], int)
    outlines = [to_rle(shape_of(a), record.size) for a in objects] if masks else None
    return Findings(classes, boxes, np.full(len(objects), np.nan), labels, outlines)


def partners(truth: Findings, found: Findings, overlap: float) -> np.ndarray:
    """For each true object, the finding that covers it, or -1. Findings of its own class have the first pick."""
    overlaps, partner = box_overlaps(found.boxes, truth.boxes), np.full(len(truth), -1)
    for own_class in (True, False):
        for index in range(len(found) if len(truth) else 0):
            free = overlaps[index] * (partner < 0) * ((truth.labels == found.labels[index]) == own_class)
            if index not in partner and free.max() >= overlap:
                partner[free.argmax()] = index
    return partner


def wrong(truth: Findings, found: Findings, overlap: float = FOUND_FROM) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the missed objects, and of the false findings."""
    partner = partners(truth, found, overlap)
    right = np.append(found.labels, -1)[partner] == truth.labels
    return np.flatnonzero(~right), np.setdiff1d(np.arange(len(found)), partner[right])


def scored(record: Record, truth: Findings, found: Findings, overlap: float = FOUND_FROM) -> Findings:
    """The findings without those that are false and lie on one of the record's ignored regions."""
    if not record.ignored:
        return found
    is_false = np.isin(np.arange(len(found)), wrong(truth, found, overlap)[1])
    return found.take(np.flatnonzero(~(is_false & on_ignored(record, record.ignored, found))))


class DetectionEvaluator(LesionEvaluator):
    """The scores at a threshold go by boxes, at an IoU of ``overlap``."""

    overlap: float = FOUND_FROM

    def __init__(self, pairs: Sequence[Pair], classes: Sequence[str], masks: bool) -> None:
        self.pairs, self.classes, self.found = pairs, classes, [findings for _, findings in pairs]
        self.truth = [labelled_findings(record, classes, masks) for record, _ in pairs]
        self.counts = np.array([np.bincount(truth.labels, minlength=len(classes)) for truth in self.truth])
        self.known = np.array([[label not in r.unknown for label in range(len(classes))] for r, _ in pairs])
        self.judged = np.array([[label not in r.only_ignored for label in range(len(classes))] for r, _ in pairs])
        kinds = ("bbox", "segm") if masks else ("bbox",)
        self.rankings = {kind: rank(pairs, kind, len(classes)) for kind in kinds}
        self.lesions = self.rankings["bbox"]  # whose first threshold of IoU is the overlap
        self.unfamiliar = [index for index, found in enumerate(self.found) if found.unfamiliar]
        self.numbers = fdi_numbers(classes)
        self.decoded = np.array(
            [self._decoded(*pair, truth) for pair, truth in zip(pairs, self.truth, strict=True) if self.numbers]
        )

    def matched_at(self, overlap: float) -> "DetectionEvaluator":
        other = copy(self)
        other.overlap, other.lesions = overlap, rank(self.pairs, "bbox", len(self.classes), overlap)
        return other

    def _decoded(self, record: Record, found: Findings, truth: Findings) -> tuple[int, int]:
        """How many of an image's decoded teeth are right, and how many there are."""
        kept, labels, _ = decode(found.boxes, found.scores, found.labels, self.numbers)
        teeth = scored(record, truth, replace(found.take(kept), labels=labels))
        return len(teeth) - len(wrong(truth, teeth)[1]), len(teeth)

    def _teeth(self, thresholds: np.ndarray) -> dict[str, Proportion]:
        true, false = self._taken(self.rankings["bbox"], thresholds)
        teeth, right, taken = (n[:, list(self.numbers)].sum(1) for n in (self.counts, true, true + false))
        return {
            "sensitivity": Proportion(self.decoded[:, 0], teeth),
            "precision": Proportion(self.decoded[:, 0], self.decoded[:, 1]),
            "sensitivity_undecoded": Proportion(right, teeth),
            "precision_undecoded": Proportion(right, taken),
        }

    def _taken(self, rankings: list[Ranking], thresholds: np.ndarray) -> np.ndarray:
        """(2, N, C): the true and the false findings at the thresholds."""
        counts = np.zeros((2, *self.counts.shape), int)
        for label, ranking in enumerate(rankings):
            taken = ranking.reaching(self.by_image(thresholds)[:, label])
            for own, kind in zip(counts, (ranking.true[0], ranking.false[0]), strict=True):
                own[:, label] = np.bincount(ranking.images[kind & taken], minlength=len(own))
        return counts

    def cases(self, thresholds: np.ndarray) -> Cases:
        scores = np.full(self.counts.shape, np.nan)
        for label, ranking in enumerate(self.lesions):
            counted = ranking.true[0] | ranking.false[0]
            np.fmax.at(scores[:, label], ranking.images[counted], ranking.scores[counted])
        known = self.known & self.judged
        return Cases(self.classes, np.arange(len(scores)), self.counts > 0, scores >= thresholds, known, scores)

    def outcomes(self, thresholds: np.ndarray) -> list[Outcome]:
        found = np.zeros(self.counts.sum(), bool)
        for label, ranking in enumerate(self.lesions):
            found[ranking.objects[ranking.true[0] & ranking.reaching(self.by_image(thresholds)[:, label])]] = True
        by_image = np.split(found, self.counts.sum(1).cumsum()[:-1])
        return [
            Outcome(truth, own, shown) for (truth, shown), own in zip(self._shown(thresholds), by_image, strict=True)
        ]

    def values(self, weights: np.ndarray, thresholds: np.ndarray) -> Values:
        totals, images, values = weights @ self.counts, weights @ self.known, {}
        for kind, rankings in self.rankings.items():
            ap = 100 * np.stack([r.average_precision(weights, totals[:, i]) for i, r in enumerate(rankings)], 2)
            means = {"AP": ap.mean(1), "AP50": ap[:, 0], "AP75": ap[:, 5]}
            values[kind] = {key: defined_mean(value) for key, value in means.items()}
            for key in ("AP", "AP50"):
                values[kind] |= {f"{key}-{name}": means[key][:, index] for index, name in enumerate(self.classes)}
        true, false = self._taken(self.lesions, thresholds)
        rates = evaluator.rates(weights @ true, weights @ (true + false), totals)
        froc = np.stack([r.froc(weights, totals[:, i], images[:, i]) for i, r in enumerate(self.lesions)], 1)
        lesions = evaluator.by_class(
            {"sensitivity": rates["recall"], "precision": rates["precision"], "FROC": froc}, self.classes
        )
        values["lesions"] = lesions | evaluator.false_per_image(ratio(weights @ false, images), self.classes)
        values["images"] = self.cases(thresholds).tally(len(self.counts)).values(weights)
        if self.numbers:
            has_teeth = totals[:, list(self.numbers)].any(1)
            values["teeth"] = {
                key: np.where(has_teeth, 100 * (weights @ above) / np.maximum(weights @ below, 1), np.nan)
                for key, (above, below) in self._teeth(thresholds).items()
            }
        return values

    def proportions(self, thresholds: np.ndarray) -> Proportions:
        true, false = self._taken(self.lesions, thresholds)
        lesions = {"sensitivity": (true, self.counts), "precision": (true, true + false)}
        return {
            "lesions": evaluator.named_proportions(lesions, self.classes),
            "images": self.cases(thresholds).tally(len(self.counts)).proportions(),
            "teeth": self._teeth(thresholds) if self.numbers else {},
        }

    def choose_thresholds(self, sensitivity: float = 0.0, images: np.ndarray | None = None) -> np.ndarray:
        chosen, images = [], np.ones(len(self.counts), bool) if images is None else images
        for ranking, total in zip(self.lesions, self.counts[images].sum(0), strict=True):
            counted = (ranking.true[0] | ranking.false[0]) & images[ranking.images]
            chosen.append(
                evaluator.choose_threshold(ranking.scores[counted], ranking.true[0, counted], total, sensitivity)
            )
        return np.array(chosen)

    def _shown(self, thresholds: np.ndarray) -> list[tuple[Findings, Findings]]:
        shown = []
        for (record, found), truth, own in zip(self.pairs, self.truth, self.by_image(thresholds), strict=True):
            kept = found.take(np.flatnonzero(found.scores >= own[found.labels]))
            shown.append((truth, scored(record, truth, kept, self.overlap)))
        return shown

    def confusion(self, thresholds: np.ndarray) -> Scores:
        counts = np.zeros((len(self.classes) + 1,) * 2, int)
        for truth, found in self._shown(thresholds):
            partner = partners(truth, found, self.overlap)
            np.add.at(counts, (truth.labels, np.append(found.labels, -1)[partner]), 1)
            np.add.at(counts[-1], np.delete(found.labels, partner[partner >= 0]), 1)
        return evaluator.table(counts, [*self.classes, NOTHING], [*self.classes, MISSED])

    def curves(self, thresholds: np.ndarray) -> list[Curves]:
        precision_recall: list[Line] = []
        froc: list[Line] = []
        true_at, false_at = self._taken(self.lesions, thresholds).sum(1)
        for label in np.flatnonzero(self.counts.any(0)).tolist():
            # The first of each array is at the thresholds, and the rest is the curve.
            true = np.append(true_at[label], self.lesions[label].true[0].cumsum())
            false = np.append(false_at[label], self.lesions[label].false[0].cumsum())
            recall, precision = true / self.counts[:, label].sum(), ratio(true, true + false)
            alarms = false / self.known[:, label].sum()
            precision_recall.append(Line(label, recall[1:], precision[1:], (recall[0], precision[0])))
            froc.append(Line(label, alarms[1:], recall[1:], (alarms[0], recall[0])))
        return [
            Curves("Precision and sensitivity", "Sensitivity", "Precision", precision_recall),
            Curves("FROC", "False findings per image", "Sensitivity", froc, x_limit=FROC_RATES[-1]),
        ]
