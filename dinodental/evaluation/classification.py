"""Scores of whole-image labels (the paper's Eq. 5 to 10). Arrays have a row an image and a column a class."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import average_precision_score

from dinodental.evaluation.counts import class_scores, rates
from dinodental.evaluation.predictions import CONFUSION, Scores, percent

PRESENT_FROM = 0.5


def _macro(truth: np.ndarray, predicted: np.ndarray) -> dict[str, np.ndarray]:
    by_class = rates((truth & predicted).sum(0), predicted.sum(0), truth.sum(0))
    return {measure: by_class[measure] for measure in ("precision", "recall", "F1")}


def score_single(truth: np.ndarray, probabilities: np.ndarray, classes: Sequence[str]) -> Scores:
    """The confusion matrix counts images by true class, then by predicted class."""
    predicted = np.eye(len(classes), dtype=bool)[probabilities.argmax(1)]
    confusion = truth.T.astype(int) @ predicted
    accuracy = percent(np.trace(confusion) / len(truth))
    return {
        "classification": {"accuracy": accuracy, **class_scores(_macro(truth, predicted), classes)},
        CONFUSION: {
            name: dict(zip(classes, row, strict=True)) for name, row in zip(classes, confusion.tolist(), strict=True)
        },
    }


def score_multiple(truth: np.ndarray, probabilities: np.ndarray, classes: Sequence[str]) -> Scores:
    """The confusion matrix has each class's own four counts."""
    predicted = probabilities >= PRESENT_FROM
    ap = [average_precision_score(t, p) if t.any() else np.nan for t, p in zip(truth.T, probabilities.T, strict=True)]
    cells = {"TP": truth & predicted, "FP": ~truth & predicted, "FN": truth & ~predicted, "TN": ~truth & ~predicted}
    return {
        "classification": class_scores({"AP": np.array(ap), **_macro(truth, predicted)}, classes),
        CONFUSION: {
            name: {key: int(cell[:, i].sum()) for key, cell in cells.items()} for i, name in enumerate(classes)
        },
    }
