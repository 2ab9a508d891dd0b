"""The likely faults in a set's labels: where a model that never saw them is sure of something else.

A finding's sureness joins its score with the share of such findings that the labels bear out, so that a class which
the model is poor at casts little doubt.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.isotonic import IsotonicRegression

from dinodental.errors import UserError
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.cases import CaseEvaluator, Cases, LesionEvaluator, Outcome
from dinodental.evaluation.detection import FOUND_FROM, partners
from dinodental.evaluation.thresholds import OperatingPoint
from dinodental.structures.outlines import box_overlaps
from dinodental.structures.predictions import Findings
from dinodental.structures.task_names import CLASSIFY, SEMANTIC

MISSING, SPURIOUS, CLASS, SHAPE = "missing", "spurious", "class", "shape"
MIN_DOUBT = 0.1  # from which a fault is listed
NEAR = 0.1  # the IoU from which a finding may be a label's, badly outlined
SILENCE = 0.5  # what it weighs that the model sees nothing, against its seeing something


class Doubt(NamedTuple):
    score: float  # from 0 to 1
    image: int
    kind: str
    label: int  # the class of the label, or of what is missing
    box: np.ndarray | None = None  # likewise; None for a class of the whole image
    seen_label: int | None = None  # what the model sees there
    seen_box: np.ndarray | None = None


def sureness(scores: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For one class's findings, the geometric mean of each score and of how often such a score is right."""
    scores = np.nan_to_num(scores, nan=1)  # a mask's regions from a file have none
    fit = IsotonicRegression().fit(np.append(scores, [0, 1]), np.append(right, [0, 1]))
    return np.sqrt(scores.clip(0, 1) * fit.predict(scores)) if len(scores) else scores


def _with_sureness(outcomes: Sequence[Outcome]) -> list[Findings]:
    right = []
    for outcome in outcomes:
        partner = partners(outcome.truth, outcome.shown, FOUND_FROM)
        same = np.append(outcome.shown.labels, -1)[partner] == outcome.truth.labels
        right.append(np.isin(range(len(outcome.shown)), partner[same]))
    labels, scores = (
        np.hstack([own.shown.labels for own in outcomes]),
        np.hstack([own.shown.scores for own in outcomes]),
    )
    for label in np.unique(labels):
        scores[labels == label] = sureness(scores[labels == label], np.hstack(right)[labels == label])
    parts = np.split(scores, np.cumsum([len(own.shown) for own in outcomes])[:-1])
    return [replace(outcome.shown, scores=own) for outcome, own in zip(outcomes, parts, strict=True)]


class ImageAudit:
    """One image's T labels against its F findings, whose scores are their sureness."""

    def __init__(self, image: int, truth: Findings, found: Findings, settled: np.ndarray) -> None:
        self.image, self.truth, self.found = image, truth, found
        self.overlaps, self.same = box_overlaps(truth.boxes, found.boxes), truth.labels[:, None] == found.labels
        fits = self.same & (self.overlaps >= FOUND_FROM)
        self.support = np.where(settled, 1, (fits * found.scores).max(1, initial=0))  # (T,)
        self.free = ~fits.any(0)  # (F,): the findings that no label accounts for

    def label_doubts(self, recall: np.ndarray) -> Iterator[Doubt]:
        """The likeliest fault of each label. ``recall`` is the share of each class's labels that the model supports."""
        for index, (label, box) in enumerate(zip(self.truth.labels.tolist(), self.truth.boxes, strict=True)):
            overlaps, same, scores = self.overlaps[index], self.same[index], self.found.scores * self.free
            near = (self.found.scores * (same & (overlaps >= NEAR))).max(initial=self.support[index])
            options = [Doubt(SILENCE * recall[label] * (1 - near) ** 2, self.image, SPURIOUS, label, box)]
            for kind, weights in (
                (CLASS, scores * (~same & (overlaps >= FOUND_FROM))),
                (SHAPE, scores * (same & (overlaps >= NEAR)) * (1 - overlaps / 2)),
            ):
                if weights.any():
                    best = int(weights.argmax())
                    doubt = weights[best] * (1 - self.support[index])
                    seen = int(self.found.labels[best]), self.found.boxes[best]
                    options.append(Doubt(doubt, self.image, kind, label, box, *seen))
            yield max(options, key=lambda option: option.score)

    def missing(self, taken: Sequence[Doubt]) -> Iterator[Doubt]:
        """A finding counts less, the more it shares with a label of its class. One place is named once."""
        inside = box_overlaps(self.found.boxes, self.truth.boxes, within=True).T
        shared = np.maximum(inside, box_overlaps(self.truth.boxes, self.found.boxes, within=True)) * self.same
        rivals = (self.overlaps >= FOUND_FROM) * self.support[:, None]  # the model takes it for a label's class too
        doubts = self.found.scores * self.free * (1 - np.maximum(shared**2, rivals).max(0, initial=0))
        named = [doubt.seen_box for doubt in taken if doubt.seen_box is not None]
        for index in np.argsort(-doubts, kind="stable")[: np.count_nonzero(doubts >= MIN_DOUBT)]:
            label, box = int(self.found.labels[index]), self.found.boxes[index]
            if box_overlaps(box[None], np.reshape(named, (-1, 4))).max(initial=0) < FOUND_FROM:
                named.append(box)
                yield Doubt(doubts[index], self.image, MISSING, label, box, label, box)


def _lesion_doubts(outcomes: Sequence[Outcome], class_count: int, by_pixels: bool) -> Iterator[Doubt]:
    """``by_pixels``: a mask's regions run together, so a label that is covered is in no doubt, whatever the boxes."""
    audits = [
        ImageAudit(image, outcome.truth, found, outcome.found & by_pixels)
        for image, (outcome, found) in enumerate(zip(outcomes, _with_sureness(outcomes), strict=True))
    ]
    labels, support = np.hstack([own.truth.labels for own in audits]), np.hstack([own.support for own in audits])
    recall = np.bincount(labels, support, class_count) / np.bincount(labels, minlength=class_count).clip(min=1)
    for audit in audits:
        own = [doubt for doubt in audit.label_doubts(recall) if doubt.score >= MIN_DOUBT]
        yield from own
        yield from audit.missing(own)


def _image_doubts(cases: Cases, exclusive: bool) -> Iterator[Doubt]:
    present, absent = (
        np.transpose([sureness(*own) for own in zip(scores.T, right.T, strict=True)])
        for scores, right in ((cases.scores, cases.labelled), (1 - cases.scores, ~cases.labelled))
    )
    if exclusive:
        for image, (label, seen) in enumerate(zip(cases.labelled.argmax(1), cases.scores.argmax(1), strict=True)):
            if seen != label:
                yield Doubt(present[image, seen] * absent[image, label], image, CLASS, label, seen_label=seen)
        return
    recall = (present * cases.labelled).sum(0) / cases.labelled.sum(0).clip(min=1)
    for image, label in np.argwhere(cases.known & (cases.labelled != (cases.scores >= 0.5))).tolist():
        if cases.labelled[image, label]:
            yield Doubt(recall[label] * absent[image, label], image, SPURIOUS, label)
        else:
            yield Doubt(present[image, label], image, MISSING, label, seen_label=label)


def doubts(assessment: Assessment) -> list[Doubt]:
    """The most doubtful first."""
    evaluator, by_pixels = assessment.evaluator, assessment.task == SEMANTIC
    if not isinstance(evaluator, CaseEvaluator):
        raise UserError(f"{assessment.name}: has no classes, and so nothing to say of labels. Give a trained run.")
    thresholds = OperatingPoint.of(assessment).array(assessment) if by_pixels else np.zeros(len(assessment.classes))
    if isinstance(evaluator, LesionEvaluator):
        found = _lesion_doubts(evaluator.outcomes(thresholds), len(assessment.classes), by_pixels)
    else:
        found = _image_doubts(evaluator.cases(thresholds), exclusive=assessment.task == CLASSIFY)
    return sorted((doubt for doubt in found if doubt.score >= MIN_DOUBT), key=lambda doubt: -doubt.score)
