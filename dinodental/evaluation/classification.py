"""Scores of whole-image labels (the paper's Eq. 5 to 10), with ROC AUC and calibration."""

from collections.abc import Sequence

import numpy as np

from dinodental.evaluation import evaluator
from dinodental.evaluation.cases import CaseEvaluator, Cases
from dinodental.evaluation.evaluator import Curves, Line, Proportion, Proportions, Scores, Values, binned, ratio
from dinodental.structures.predictions import Classification
from dinodental.structures.records import Record

PRESENT_FROM = 0.5
CALIBRATION_BINS = 10


def _bins(probabilities: np.ndarray) -> np.ndarray:
    return np.minimum(probabilities * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)


def _calibration_error(probabilities: np.ndarray, right: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(B,): the mean gap between what the images of a bin are promised and what comes true."""
    gaps = weights @ (np.eye(CALIBRATION_BINS)[_bins(probabilities)] * (probabilities - right)[:, None])
    return ratio(np.abs(gaps).sum(1), weights.sum(1))


def _reliability(label: int | None, probabilities: np.ndarray, right: np.ndarray) -> Line:
    """A point for each group of images of like probability, of 15 at least."""
    groups = np.array_split(np.argsort(probabilities), np.clip(len(right) // 15, 1, CALIBRATION_BINS))
    return Line(label, *np.transpose([(probabilities[group].mean(), right[group].mean()) for group in groups]))


class ClassificationEvaluator(CaseEvaluator):
    """Arrays have a row an image and a column a class."""

    def __init__(
        self, pairs: Sequence[tuple[Record, Classification]], classes: Sequence[str], multilabel: bool
    ) -> None:
        self.classes, self.multilabel, labels = classes, multilabel, range(len(classes))
        self.counts = self.truth = np.array([np.isin(labels, list(record.labels)) for record, _ in pairs])
        self.known = np.array([~np.isin(labels, list(record.unknown)) for record, _ in pairs])
        self.probabilities = np.array([result.probabilities for _, result in pairs])
        self.unfamiliar = [index for index, (_, result) in enumerate(pairs) if result.unfamiliar]
        likeliest = np.eye(len(classes), dtype=bool)[np.where(self.known, self.probabilities, -1).argmax(1)]
        self.predicted = self.known & (self.probabilities >= PRESENT_FROM) if multilabel else likeliest

    def _steps(self, label: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(K, B): the images with the class and without it at each of its K distinct probabilities, highest first."""
        levels, level = np.unique(-self.probabilities[:, label], return_inverse=True)
        sick, sound = (np.flatnonzero(self.known[:, label] & (self.truth[:, label] == has)) for has in (True, False))
        return binned(level[sick], sick, len(levels), weights), binned(level[sound], sound, len(levels), weights)

    def _ranking_scores(self, label: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sick, sound = self._steps(label, weights)
        found = sick.cumsum(0)
        ap = ratio((sick * found / np.maximum(found + sound.cumsum(0), 1)).sum(0), found[-1])
        return ap, ratio((sound * (found - sick / 2)).sum(0), found[-1] * sound.sum(0))

    def _top(self) -> tuple[np.ndarray, np.ndarray]:
        return self.probabilities[self.predicted], self.truth[self.predicted]

    def values(self, weights: np.ndarray, thresholds: np.ndarray) -> Values:
        truth, labels = self.truth, range(len(self.classes))
        rates = evaluator.rates(weights @ (truth & self.predicted), weights @ self.predicted, weights @ truth)
        ap, auc = np.transpose([self._ranking_scores(label, weights) for label in labels], (1, 2, 0))
        measures = {**{key: rates[key] for key in ("precision", "recall", "F1")}, "AUC": auc}
        if self.multilabel:
            errors = [
                _calibration_error(self.probabilities[:, i], truth[:, i], weights * self.known[:, i]) for i in labels
            ]
            scores = evaluator.by_class(
                {"AP": ap, **measures, "ECE": np.where(np.isnan(ap), np.nan, np.transpose(errors))}, self.classes
            )
        else:
            confidence, right = self._top()
            scores = {
                "accuracy": 100 * (weights @ right) / weights.sum(1),
                **evaluator.by_class(measures, self.classes),
            }
            scores["ECE"] = 100 * _calibration_error(confidence, right, weights)
        return {"classification": scores, "images": self.cases(thresholds).tally(len(truth)).values(weights)}

    def cases(self, thresholds: np.ndarray) -> Cases:
        flagged = self.probabilities >= thresholds
        return Cases(self.classes, np.arange(len(flagged)), self.truth, flagged, self.known, self.probabilities)

    def proportions(self, thresholds: np.ndarray) -> Proportions:
        hits = self.truth & self.predicted
        own = evaluator.named_proportions(
            {"precision": (hits, self.predicted), "recall": (hits, self.truth)}, self.classes
        )
        if not self.multilabel:
            own["accuracy"] = Proportion(hits.any(1), np.ones(len(hits)))
        return {"classification": own, "images": self.cases(thresholds).tally(len(hits)).proportions()}

    def choose_thresholds(self, sensitivity: float = 0.0, images: np.ndarray | None = None) -> np.ndarray:
        used = self.known if images is None else self.known & images[:, None]
        columns = zip(self.probabilities.T, self.truth.T, used.T, strict=True)
        return np.array(
            [evaluator.choose_threshold(p[own], t[own], t[own].sum(), sensitivity) for p, t, own in columns]
        )

    def confusion(self, thresholds: np.ndarray) -> Scores:
        """For ``multilabel``, each class's own four counts."""
        truth, predicted = self.truth, self.predicted
        if not self.multilabel:
            return evaluator.table(truth.T.astype(int) @ predicted, self.classes, self.classes)
        cells = {"TP": truth & predicted, "FP": ~truth & predicted, "FN": truth & ~predicted, "TN": ~truth & ~predicted}
        return evaluator.table((np.array(list(cells.values())) & self.known).sum(1).T, self.classes, list(cells))

    def curves(self, thresholds: np.ndarray) -> list[Curves]:
        roc, precision_recall, calibration = [], [], []
        tp, fp, fn, tn = self.cases(thresholds).tally(len(self.truth)).counts.sum(1)
        recall_at, precision_at, alarms_at = ratio(tp, tp + fn), ratio(tp, tp + fp), ratio(fp, fp + tn)
        for label in np.flatnonzero(self.truth.any(0)).tolist():
            sick, sound = (np.append(0, part.cumsum()) for part in self._steps(label, np.ones((1, len(self.truth)))))
            probabilities, known = self.probabilities[:, label], self.known[:, label]
            recall, precision, alarms = sick / sick[-1], ratio(sick, sick + sound), ratio(sound, sound[-1])
            precision_recall.append(Line(label, recall, precision, (recall_at[label], precision_at[label])))
            if sound[-1]:
                roc.append(Line(label, alarms, recall, (alarms_at[label], recall_at[label])))
            calibration.append(_reliability(label, probabilities[known], self.truth[known, label]))
        calibration = calibration if self.multilabel else [_reliability(None, *self._top())]
        return [
            Curves("ROC", "1 − specificity", "Sensitivity", roc, diagonal=True),
            Curves("Precision and sensitivity", "Sensitivity", "Precision", precision_recall),
            Curves("Calibration", "Probability given", "Share that was right", calibration, diagonal=True),
        ]

    def answers(self, thresholds: np.ndarray) -> np.ndarray:
        return super().answers(thresholds) if self.multilabel else self.predicted
