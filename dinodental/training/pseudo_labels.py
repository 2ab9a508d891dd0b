"""From a model's predictions on unlabelled images to labels. What it is unsure of is not taken as sound."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from dinodental.images.class_maps import regions_in
from dinodental.structures.outlines import bounds, box_overlaps, encode_patch, trace
from dinodental.structures.predictions import Classification, Findings, Segmentation
from dinodental.structures.records import IGNORED, Annotation, Record

# A class's findings are ranked over the pool, and counted in units of the number that the labels would suggest.
# The limits on the scores keep a pool that is healthier, or sicker, than those images from being labelled like them.
SURE_COUNT, SURE_SCORES = 0.5, (0.45, 0.6)
UNSURE_COUNT, UNSURE_SCORES = 2.5, (0.05, 0.3)
SAME_OBJECT = 0.6  # the IoU from which a finding of any class is a second guess at a surer one
SAME_OF_CLASS = 0.4  # and among soft labels, at a surer one of its own class
SOFT_FROM, SOFT_POWER = 0.15, 1.5  # from that score, a certainty is its share of the sure score, to that power
SURE_PIXEL, UNSURE_PIXEL = 0.6, 0.2
SURE_CLASS, SURE_SHARE = 0.8, 0.5  # a class of an image is sure from that probability, or among the surest of its class


class Labeller[P](Protocol):
    def keep(self, record: Record, prediction: P) -> Any:
        """What is needed of one image's prediction, small enough to keep for the whole pool."""

    def label(self, kept: Sequence[Any], labelled: Sequence[Record]) -> list[Record]:
        """The pool's records with labels. It may leave images out."""


def _score_at(scores: np.ndarray, rank: float, limits: tuple[float, float]) -> float:
    ranked = np.append(-np.sort(-scores), 0)
    return float(ranked[min(int(rank), len(scores))].clip(*limits))


def _annotation(found: Findings, index: int, certainty: float = 1.0) -> Annotation:
    outline = trace(found.masks[index]) or None if found.masks else None
    return Annotation(int(found.labels[index]), tuple(found.boxes[index]), outline, certainty=certainty)


class ObjectLabeller:
    """The sure findings become objects, and the boxes of the unsure ones are ignored."""

    def keep(self, record: Record, prediction: Findings) -> tuple[Record, Findings]:
        return record, prediction.above(UNSURE_SCORES[0])

    def label(self, kept: Sequence[tuple[Record, Findings]], labelled: Sequence[Record]) -> list[Record]:
        scores, labels = (np.concatenate([getattr(own, key) for _, own in kept]) for key in ("scores", "labels"))
        counts = Counter(annotation.label for record in labelled for annotation in record.annotations)
        sure, unsure = np.zeros((2, len(kept[0][1].classes)))
        for label in range(len(sure)):
            expected = counts[label] * len(kept) / max(1, sum(label not in record.unknown for record in labelled))
            sure[label] = _score_at(scores[labels == label], SURE_COUNT * expected, SURE_SCORES)
            unsure[label] = _score_at(scores[labels == label], UNSURE_COUNT * expected, UNSURE_SCORES)
        return [self._labelled(record, found, sure, unsure) for record, found in kept]

    def _labelled(self, record: Record, found: Findings, sure: np.ndarray, unsure: np.ndarray) -> Record:
        overlaps = box_overlaps(found.boxes, found.boxes)
        objects: list[int] = []
        ignored: list[int] = []
        for index in np.argsort(-found.scores, kind="stable").tolist():
            score, label = found.scores[index], found.labels[index]
            if score >= unsure[label] and not (overlaps[index, objects] >= SAME_OBJECT).any():
                (objects if score >= sure[label] else ignored).append(index)
        annotations = (_annotation(found, index) for index in objects)
        regions = (Annotation(IGNORED, tuple(box)) for box in found.boxes[ignored])
        return replace(record, annotations=tuple(annotations), ignored=tuple(regions))


class SoftObjectLabeller(ObjectLabeller):
    """An unsure finding becomes an object in part. Half of the small lesions are among those, with all that resembles
    them, so ignoring them would leave the student nothing but easy cases."""

    def _labelled(self, record: Record, found: Findings, sure: np.ndarray, unsure: np.ndarray) -> Record:
        limits = np.where(found.labels[:, None] == found.labels, SAME_OF_CLASS, SAME_OBJECT)
        is_same = box_overlaps(found.boxes, found.boxes) >= limits
        objects: list[int] = []
        for index in np.argsort(-found.scores, kind="stable").tolist():
            if found.scores[index] >= SOFT_FROM and not is_same[index, objects].any():
                objects.append(index)
        certainties = ((found.scores / sure[found.labels]).clip(max=1) ** SOFT_POWER).tolist()
        return replace(record, annotations=tuple(_annotation(found, index, certainties[index]) for index in objects))


def _traced(region: Annotation) -> Annotation:
    """Polygons are drawn at the size that is needed, and run lengths only at the image's own. But a polygon would fill
    the region's holes."""
    assert isinstance(region.outline, dict)
    rings = trace(region.outline, holes=True)
    return replace(region, outline=rings) if len(rings) <= 1 else region


class MaskLabeller:
    def keep(self, record: Record, prediction: Segmentation) -> Record:
        sure, possible = (prediction.above(threshold).mask for threshold in (SURE_PIXEL, UNSURE_PIXEL))
        regions = (own for label in range(len(prediction.classes)) for own in regions_in(sure == label + 1, label))
        record = replace(record, annotations=tuple(region for region in map(_traced, regions) if region.outline))
        if not (unsure := sure != possible).any():
            return record
        pixels = encode_patch(unsure, 0, 0, record.size)
        return replace(record, ignored=(Annotation(IGNORED, bounds(pixels), pixels, layer=1),))

    def label(self, kept: Sequence[Record], labelled: Sequence[Record]) -> list[Record]:
        return list(kept)


def _floors(confidences: np.ndarray, answers: np.ndarray) -> list[float]:
    """For each column, the confidence from which an answer is sure. Both have a row an image."""
    return [
        min(SURE_CLASS, np.quantile(own[chosen], 1 - SURE_SHARE)) if chosen.any() else SURE_CLASS
        for own, chosen in zip(confidences.T, answers.T, strict=True)
    ]


class ClassLabeller:
    def keep(self, record: Record, prediction: Classification) -> tuple[Record, Classification]:
        return record, prediction

    def label(self, kept: Sequence[tuple[Record, Classification]], labelled: Sequence[Record]) -> list[Record]:
        """Each class keeps its surest images, since a rare one would have none above a fixed threshold."""
        probabilities = np.array([prediction.probabilities for _, prediction in kept])
        is_single = kept[0][1].threshold is None
        given = probabilities == probabilities.max(1, keepdims=True) if is_single else probabilities >= 0.5
        present = given & (probabilities >= _floors(probabilities, given))
        absent = ~given & (1 - probabilities >= _floors(1 - probabilities, ~given))
        unknown = np.zeros_like(present) if is_single else ~present & ~absent
        return [
            replace(record, tags=tuple(np.flatnonzero(own).tolist()), unknown=frozenset(np.flatnonzero(rest).tolist()))
            for (record, _), own, rest in zip(kept, present, unknown, strict=True)
            if (own.sum() == 1 if is_single else not rest.all())
        ]
