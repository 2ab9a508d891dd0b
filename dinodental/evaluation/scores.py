"""The content of ``scores.json``: of the whole cohort, and in the same form of each subgroup and fold."""

from dataclasses import replace
from typing import Any

import numpy as np

from dinodental.console import recorded_warnings
from dinodental.evaluation import bootstrap
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.chance import at_chance
from dinodental.evaluation.evaluator import (
    ABOUT,
    CONFUSION,
    DIFFERENCES,
    FALSE_PER_IMAGE,
    FOLDS,
    INTERVALS,
    SUBGROUPS,
    THRESHOLDS,
    Evaluator,
    Scores,
    is_count,
)
from dinodental.evaluation.proposals import own_proposals, warn_of_proposals
from dinodental.evaluation.study import Study
from dinodental.evaluation.subgroups import differences_from
from dinodental.evaluation.support import SupportFinder, support_finder, too_few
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


def intervals(assessment: Assessment, point: OperatingPoint, evaluator: Evaluator) -> Scores:
    """Every score's interval. At cross-fitted thresholds it also stands for the thresholds that are reported, which
    all the patients chose. Resampling misses that difference, so each end moves out by as much as it makes."""
    thresholds = point.array(assessment)
    spans = bootstrap.intervals(evaluator, thresholds, assessment.cohort.units)
    if point.by_image:
        whole = replace(point, by_image={}).array(assessment)
        scored, reported = (bootstrap.point_scores(evaluator, own) for own in (thresholds, whole))
        for group, key, span in ((group, key, span) for group, own in spans.items() for key, span in own.items()):
            if span and None not in (pair := (scored[group][key], reported[group][key])) and pair[0] != pair[1]:
                shift, top = (
                    abs(pair[1] - pair[0]),
                    np.inf if is_count(key) or key.startswith(FALSE_PER_IMAGE) else 100.0,
                )
                spans[group][key] = [max(0.0, span[0] - shift), min(top, span[1] + shift)]
    return spans


def _scores(assessment: Assessment, point: OperatingPoint) -> Scores:
    thresholds, units = point.array(assessment), assessment.cohort.units
    resampling = {"resamples": bootstrap.RESAMPLES, "seed": bootstrap.SEED, "few": too_few(assessment.evaluator, units)}
    scores = {
        **bootstrap.point_scores(assessment.study, thresholds),
        INTERVALS: intervals(assessment, point, assessment.study),
        THRESHOLDS: dict(point.thresholds),
        CONFUSION: assessment.evaluator.confusion(thresholds),
        ABOUT: {**about(assessment, point), **resampling, **counted(assessment, thresholds)},
    }
    scores[ABOUT] |= at_chance(scores, assessment.classes)
    return scores


def _subgroup_scores(assessment: Assessment, point: OperatingPoint) -> tuple[Scores, SupportFinder]:
    """Resampling a handful of patients gives intervals that are far too narrow, so only the exact ones are kept."""
    scores, thresholds = _scores(assessment, point), point.array(assessment)
    support = support_finder(assessment.study, thresholds, assessment.cohort.units)
    exact = assessment.study.proportions(thresholds)
    for group, spans in scores[INTERVALS].items():
        spans |= {key: None for key in spans if key not in exact.get(group, ()) and support(group, key).too_few}
    return scores, support


def score(assessment: Assessment, point: OperatingPoint) -> Scores:
    scores = _scores(assessment, point)
    for name, images in assessment.by_fold.items():
        own = replace(point, thresholds=point.by_image.get(assessment.records[images[0]].path, point.thresholds))
        scores.setdefault(FOLDS, {})[name] = _scores(assessment.subset(images), own)
    for column, groups in assessment.subgroups.items():
        parts, supports = {}, {}
        for value, images in groups.items():
            parts[value], supports[value] = _subgroup_scores(assessment.subset(images), point)
        reference = max(groups, key=lambda value: len(groups[value]))
        scores.setdefault(SUBGROUPS, {})[column] = parts
        scores.setdefault(DIFFERENCES, {})[column] = {
            value: differences_from(parts[reference], own, [supports[reference], supports[value]], len(parts) - 1)
            for value, own in parts.items()
            if value != reference
        }
        inside = {index for images in groups.values() for index in images}
        without = [record.name for index, record in enumerate(assessment.records) if index not in inside]
        scores[ABOUT].setdefault("by", {})[column] = {"reference": reference, "without": without}
    proposed = own_proposals(assessment, point.array(assessment))
    warn_of_proposals(assessment, proposed)
    scores[ABOUT] |= {"own_proposals": proposed, "warnings": recorded_warnings()}
    return scores
