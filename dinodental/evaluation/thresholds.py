"""The thresholds at which a model is scored, and how they were chosen."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dinodental.console import warn
from dinodental.errors import some
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.detection import FOUND_FROM
from dinodental.evaluation.evaluator import DEFAULT_THRESHOLD
from dinodental.evaluation.summary import BEST_EPOCH, THE_THRESHOLDS, chosen_thresholds, threshold_array


@dataclass(frozen=True)
class OperatingPoint:
    thresholds: dict[str, float]  # where there are folds, those for new images, chosen on all the folds
    how: str  # they were chosen
    optimistic: bool  # whether the images that are scored chose them
    by_fold: dict[str, dict[str, float]] = field(default_factory=dict)  # those at which each fold is scored

    @classmethod
    def chosen_on(cls, assessment: Assessment, sensitivity: float, optimistic: bool) -> "OperatingPoint":
        """Each fold, if there are any, gets thresholds that the others have chosen."""
        evaluator, aim = assessment.evaluator, _aim(assessment, sensitivity)
        thresholds = chosen_thresholds(evaluator, sensitivity)
        if assessment.info and thresholds:  # a class that is not there keeps what it had
            absent = {name for name, count in zip(evaluator.classes, evaluator.counts.sum(0), strict=True) if not count}
            thresholds |= {name: value for name, value in assessment.info.thresholds.items() if name in absent}
        if sensitivity and thresholds:
            values = evaluator.values(np.ones((1, len(evaluator.counts))), threshold_array(evaluator, thresholds))
            reached = values.get("lesions", values["images"])
            if short := [name for name in thresholds if reached[f"sensitivity-{name}"][0] < 100 * sensitivity - 1e-6]:
                warn(f"a sensitivity of {sensitivity:.0%} is out of reach for {some(short, 6)}; each finds all it can.")
        if len(assessment.by_fold) < 2 or not thresholds:
            return cls(thresholds, f"{aim} on {assessment.cohort.description}{matching(assessment)}", optimistic)
        by_fold = {}
        for name, images in assessment.by_fold.items():
            others = assessment.subset(np.setdiff1d(range(len(assessment.records)), images).tolist())
            by_fold[name] = chosen_thresholds(others.evaluator, sensitivity)
        return cls(thresholds, f"{aim} on the other folds{matching(assessment)}", False, by_fold)

    @classmethod
    def of(cls, assessment: Assessment) -> "OperatingPoint":
        """A model's own. Predictions have none, so theirs are chosen on what is scored."""
        if assessment.folds:
            info = next(iter(assessment.folds.values())).info
            return (
                cls.chosen_on(assessment, info.sensitivity, optimistic=True) if info.thresholds else cls({}, "", False)
            )
        if not assessment.info:
            return cls.chosen_on(assessment, 0.0, optimistic=True)
        info, aim = assessment.info, _aim(assessment, assessment.info.sensitivity)
        thresholds = {
            name: info.thresholds.get(name, DEFAULT_THRESHOLD) for name in assessment.classes if info.thresholds
        }
        if own := info.chosen_on:
            return cls(thresholds, f"{aim} on {own['name']}", bool(assessment.digests & {*own["digests"]}))
        images = "its runs' val images" if assessment.members else "the run's val split"
        return cls(thresholds, f"{aim} on {images}", "val" in assessment.splits)

    def for_image(self, assessment: Assessment, index: int) -> dict[str, float]:
        """With every class."""
        own = self.by_fold[assessment.folds[assessment.records[index].path].name] if self.by_fold else self.thresholds
        return {name: own.get(name, DEFAULT_THRESHOLD) for name in assessment.classes}

    def array(self, assessment: Assessment) -> np.ndarray:
        """(N, C), as evaluators take them."""
        return np.array([list(self.for_image(assessment, index).values()) for index in range(len(assessment.records))])


def _aim(assessment: Assessment, sensitivity: float) -> str:
    if sensitivity:
        return f"for a sensitivity of {sensitivity:.0%}"
    return "for the best Dice" if assessment.task == "semantic" else "for the best F1"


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
        "match_iou": evaluator.overlap,
        "optimistic": [choice for choice, is_here in chosen_here.items() if is_here],
        "trained_on": assessment.trained_on,
        "blind": bool(info and not info.images),
        "unfamiliar": [assessment.records[index].name for index in evaluator.unfamiliar],
    }
