"""The thresholds at which a model is scored, and how they were chosen."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from dinodental.console import warn
from dinodental.errors import some
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.bootstrap import SEED
from dinodental.evaluation.detection import FOUND_FROM
from dinodental.evaluation.summary import BEST_EPOCH, THE_THRESHOLDS, chosen_thresholds, threshold_array
from dinodental.runtime.memory import salted
from dinodental.runtime.spec import DEFAULT_THRESHOLD
from dinodental.structures.task_names import SEMANTIC

CROSS_FOLDS = 10


def _patient_folds(units: np.ndarray) -> list[list[int]]:
    """The images of each of a few seeded folds, with each patient in one of them."""
    count = units.max() + 1
    folds = (np.random.default_rng(SEED).permutation(count) % CROSS_FOLDS)[units]
    return [np.flatnonzero(folds == fold).tolist() for fold in np.unique(folds)]


def _choose(assessment: Assessment, sensitivity: float, images: np.ndarray) -> dict[str, float]:
    """Chooses on the images in a boolean mask. A class that they lack keeps the model's own threshold."""
    evaluator = assessment.evaluator
    thresholds = chosen_thresholds(evaluator, sensitivity, images)
    if assessment.info and thresholds:
        absent = {evaluator.classes[label] for label in np.flatnonzero(~evaluator.counts[images].any(0)).tolist()}
        thresholds |= {name: value for name, value in assessment.info.thresholds.items() if name in absent}
    return thresholds


@dataclass(frozen=True)
class OperatingPoint:
    thresholds: dict[str, float]  # those for new images
    how: str  # they were chosen
    optimistic: bool  # whether the images that are scored chose them
    by_image: dict[Path, dict[str, float]] = field(default_factory=dict)  # if cross-fitted, what each is scored at

    @classmethod
    def chosen_on(cls, assessment: Assessment, sensitivity: float, optimistic: bool) -> "OperatingPoint":
        """Chooses the thresholds on all the assessment's images."""
        evaluator, thresholds = (
            assessment.evaluator,
            _choose(assessment, sensitivity, np.ones(len(assessment.records), bool)),
        )
        if sensitivity and thresholds:
            values = evaluator.values(np.ones((1, len(evaluator.counts))), threshold_array(evaluator, thresholds))
            reached = values.get("lesions", values["images"])
            if short := [name for name in thresholds if reached[f"sensitivity-{name}"][0] < 100 * sensitivity - 1e-6]:
                warn(f"a sensitivity of {sensitivity:.0%} is out of reach for {some(short, 6)}; each finds all it can.")
        how = f"{_aim(assessment, sensitivity)} on {assessment.cohort.description}{matching(assessment)}"
        return cls(thresholds, how, optimistic)

    @classmethod
    def cross_fitted(cls, assessment: Assessment, sensitivity: float) -> "OperatingPoint":
        """Scores each patient at thresholds that other patients chose: in a cross-validation, the other folds'."""
        whole, count = cls.chosen_on(assessment, sensitivity, optimistic=False), len(assessment.records)
        if not whole.thresholds:
            return whole
        folds, others = list(assessment.by_fold.values()), "the other folds"
        if len(folds) < 2:
            folds, others = _patient_folds(assessment.cohort.units), f"other {assessment.cohort.about['unit']}s"
        if len(folds) < 2:
            usual = dict.fromkeys(whole.thresholds, DEFAULT_THRESHOLD)
            return cls(usual, "by default, as there is no other patient to choose them on", False)
        by_image: dict[Path, dict[str, float]] = {}
        for images in folds:
            thresholds = _choose(assessment, sensitivity, ~np.isin(range(count), images))
            by_image |= {assessment.records[index].path: thresholds for index in images}
        how = f"{_aim(assessment, sensitivity)} on {others}{matching(assessment)}"
        return replace(whole, how=how, by_image=by_image)

    @classmethod
    def of(cls, assessment: Assessment) -> "OperatingPoint":
        """A model's own thresholds. Predictions that have none get cross-fitted ones."""
        if assessment.folds:
            info = next(iter(assessment.folds.values())).info
            return cls.cross_fitted(assessment, info.sensitivity) if info.thresholds else cls({}, "", False)
        if not assessment.info or not assessment.has_thresholds:
            return cls.cross_fitted(assessment, 0.0)
        info, aim = assessment.info, _aim(assessment, assessment.info.sensitivity)
        thresholds = {
            name: info.thresholds.get(name, DEFAULT_THRESHOLD) for name in assessment.classes if info.thresholds
        }
        if own := info.chosen_on:
            scored = {salted(own.get("salt", ""), digest) for digest in assessment.digests}
            return cls(thresholds, f"{aim} on {own['name']}", bool(scored & {*own["digests"]}))
        images = "its runs' val images" if assessment.members else "the run's val split"
        return cls(thresholds, f"{aim} on {images}", "val" in assessment.splits)

    def for_image(self, assessment: Assessment, index: int) -> dict[str, float]:
        """The threshold of every class, for one of the assessment's images."""
        own = self.by_image.get(assessment.records[index].path, self.thresholds)
        return {name: own.get(name, DEFAULT_THRESHOLD) for name in assessment.classes}

    def array(self, assessment: Assessment) -> np.ndarray:
        """(N, C), as evaluators take them."""
        return np.array([list(self.for_image(assessment, index).values()) for index in range(len(assessment.records))])


def _aim(assessment: Assessment, sensitivity: float) -> str:
    if sensitivity:
        return f"for a sensitivity of {sensitivity:.0%}"
    return "for the best Dice" if assessment.task == SEMANTIC else "for the best F1"


def matching(assessment: Assessment) -> str:
    """Words for an IoU other than the usual one."""
    overlap = assessment.evaluator.overlap
    return "" if overlap in (None, FOUND_FROM) else f", at an IoU of {overlap:g}"


def about(assessment: Assessment, point: OperatingPoint) -> dict[str, Any]:
    info, evaluator = assessment.info, assessment.evaluator
    chose_epoch = "val" in assessment.splits and not (info and info.recipe.get("final"))
    chosen_here = {BEST_EPOCH: chose_epoch, THE_THRESHOLDS: point.optimistic and point.thresholds}
    return {
        "model": assessment.name,
        "task": assessment.task,
        **assessment.cohort.about,
        "folds": len(assessment.by_fold),
        "thresholds": point.how if point.thresholds else None,
        "cross_fitted": bool(point.by_image),
        "match_iou": evaluator.overlap,
        "optimistic": [choice for choice, is_here in chosen_here.items() if is_here],
        "trained_on": assessment.trained_on,
        "training_split": assessment.cohort.split == "train" and bool(assessment.trained_on),
        "blind": bool(info and not info.images),
        "unfamiliar": [assessment.records[index].name for index in evaluator.unfamiliar],
    }
