"""The content of ``scores.json``: of the whole cohort, and in the same form of each subgroup and fold."""

from dataclasses import replace
from typing import Any

import numpy as np

from dinodental.evaluation import bootstrap
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.chance import at_chance
from dinodental.evaluation.evaluator import (
    ABOUT,
    CONFUSION,
    DIFFERENCES,
    FOLDS,
    INTERVALS,
    SUBGROUPS,
    THRESHOLDS,
    Scores,
)
from dinodental.evaluation.study import Study
from dinodental.evaluation.subgroups import differences_from
from dinodental.evaluation.summary import too_few
from dinodental.evaluation.thresholds import OperatingPoint, about


def counted(assessment: Assessment, thresholds: np.ndarray) -> dict[str, Any]:
    """What the scores by size and by tooth rest on."""
    if not isinstance(assessment.study, Study):
        return {}
    classes, breakdown = assessment.classes, assessment.study.breakdown(thresholds)

    def by_class(counts: np.ndarray) -> dict[str, int]:
        return dict(zip(classes, counts.sum(0).astype(int).tolist(), strict=True))

    facts: dict[str, Any] = {
        "labelled": by_class(assessment.evaluator.counts),
        "sizes": {key.removeprefix("sensitivity_"): by_class(own) for key, (_, own) in breakdown.sizes.items()},
    }
    if teeth := breakdown.teeth:
        found = sum(
            len(assessment.found_teeth[path][1]) for path in assessment.found_teeth.keys() & assessment.cohort.paths
        )
        facts["teeth"] = {
            "labelled": len(teeth.names) - found,
            "found": found,
            "images_without": len(assessment.records) - len(set(teeth.cases.images)),
            "on_no_tooth": teeth.on_no_tooth,
        }
    return facts


def _scores(assessment: Assessment, point: OperatingPoint) -> Scores:
    thresholds, units = point.array(assessment), assessment.cohort.units
    resampling = {"resamples": bootstrap.RESAMPLES, "seed": bootstrap.SEED, "few": too_few(assessment.evaluator, units)}
    scores = {
        **bootstrap.point_scores(assessment.study, thresholds),
        INTERVALS: bootstrap.intervals(assessment.study, thresholds, units),
        THRESHOLDS: dict(point.thresholds),
        CONFUSION: assessment.evaluator.confusion(thresholds),
        ABOUT: {**about(assessment, point), **resampling, **counted(assessment, thresholds)},
    }
    scores[ABOUT] |= at_chance(scores, assessment.classes)
    return scores


def score(assessment: Assessment, point: OperatingPoint) -> Scores:
    scores = _scores(assessment, point)
    for name, images in assessment.by_fold.items():
        own = replace(point, thresholds=point.by_fold.get(name, point.thresholds))
        scores.setdefault(FOLDS, {})[name] = _scores(assessment.subset(images), own)
    for column, groups in assessment.subgroups.items():
        parts = {value: _scores(assessment.subset(images), point) for value, images in groups.items()}
        reference = max(groups, key=lambda value: len(groups[value]))
        scores.setdefault(SUBGROUPS, {})[column] = parts
        scores.setdefault(DIFFERENCES, {})[column] = {
            value: differences_from(parts[reference], own) for value, own in parts.items() if value != reference
        }
        inside = {index for images in groups.values() for index in images}
        without = [record.name for index, record in enumerate(assessment.records) if index not in inside]
        scores[ABOUT].setdefault("by", {})[column] = {"reference": reference, "without": without}
    return scores
