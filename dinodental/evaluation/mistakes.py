"""A model's mistakes by image and class, to choose the examples that a report shows."""

from collections.abc import Sequence

import numpy as np

from dinodental.evaluation.cases import CaseEvaluator, LesionEvaluator, Outcome
from dinodental.evaluation.detection import wrong
from dinodental.teeth.odontogram import tooth_labels

TOUCHING = 0.01  # the IoU below which a mask's region is shown as false, where regions are not matched by boxes


def false_findings(outcome: Outcome, overlap: float | None) -> np.ndarray:
    """The indices of those among ``outcome.shown`` that find no label."""
    return wrong(outcome.truth, outcome.shown, overlap or TOUCHING)[1]


def mistakes_by_class(evaluator: CaseEvaluator, thresholds: np.ndarray) -> np.ndarray:
    """(2, N, C): how bad the misses of each image and class are, and how bad its false findings.

    Lesions are counted, and false findings weigh by their scores. A class of the whole image weighs by how sure the
    wrong answer was.
    """
    if not isinstance(evaluator, LesionEvaluator):
        cases = evaluator.cases(thresholds)
        is_wrong = cases.known & (cases.labelled != evaluator.answers(thresholds))
        return is_wrong * np.array([cases.labelled * (1 - cases.scores), ~cases.labelled * cases.scores])
    mistakes = np.zeros((2, *evaluator.counts.shape))
    for image, outcome in enumerate(evaluator.outcomes(thresholds)):
        false = outcome.shown.take(false_findings(outcome, evaluator.overlap))
        np.add.at(mistakes[0, image], outcome.truth.labels[~outcome.found], 1)
        np.add.at(mistakes[1, image], false.labels, np.nan_to_num(false.scores, nan=1))
    return mistakes


def lesions_first(classes: Sequence[str]) -> dict[str, list[int]]:
    """The labels to show together, by a name for them: each class of lesion on its own, and then all the teeth."""
    teeth = tooth_labels(classes)
    groups = {name: [label] for label, name in enumerate(classes) if label not in teeth}
    return groups | ({classes[teeth[0]] if len(teeth) == 1 else "the teeth": teeth} if teeth else {})
