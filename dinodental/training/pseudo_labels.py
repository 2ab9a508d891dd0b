"""From a model's predictions on unlabelled images to labels. What it is unsure of is not taken as sound."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from dinodental.images.class_maps import regions_in
from dinodental.structures.outlines import bounds, box_overlaps, encode_patch, trace
from dinodental.structures.predictions import Classification, Findings, Segmentation
from dinodental.structures.records import IGNORED, Annotation, Polygons, Record

# A class's findings are ranked over the pool, and counted in units of the number that the labels would suggest.
# The limits on the scores keep a pool that is healthier, or sicker, than those images from being labelled like them.
SURE_COUNT, SURE_SCORES = 0.5, (0.45, 0.6)
UNSURE_COUNT, UNSURE_SCORES = 2.5, (0.05, 0.3)
SAME_OBJECT = 0.6  # the IoU from which a finding of any class is a second guess at a surer one
SAME_OF_CLASS = 0.4  # and among soft labels, at a surer one of its own class
NESTED_SHARE = 0.05  # but not for two classes, if this share of either's labels has such an IoU with one of the other's
SOFT_FROM, SOFT_POWER = 0.15, 1.5  # from that score, a certainty is its share of the sure score, to that power
MOST_STRETCH = 0.03  # of its box, on each side of an outline; a small lesion's would grow too much to fill it
SURE_PIXEL, UNSURE_PIXEL = 0.6, 0.2
SURE_CLASS, SURE_SHARE = 0.8, 0.5  # a class of an image is sure from that probability, or among the surest of its class


class Labeller[P](Protocol):
    def keep(self, record: Record, prediction: P) -> Any:
        """What is needed of one image's prediction, small enough to keep for the whole pool."""

    def label(self, kept: Sequence[Any], labelled: Sequence[Record]) -> list[Record]:
        """The pool's records with labels. It may leave images out."""


def _class_scores(
    kept: Sequence[tuple[Record, Findings]], labelled: Sequence[Record], count: float, limits: tuple[float, float]
) -> np.ndarray:
    """For each class, the score above which the pool has ``count`` times the findings that the labels suggest."""
    scores, labels = (np.concatenate([getattr(own, key) for _, own in kept]) for key in ("scores", "labels"))
    objects = Counter(annotation.label for record in labelled for annotation in record.annotations)

    def score_of(label: int) -> float:
        expected = objects[label] * len(kept) / max(1, sum(label not in record.unknown for record in labelled))
        ranked = np.append(-np.sort(-scores[labels == label]), 0)
        return float(ranked[min(int(count * expected), len(ranked) - 1)].clip(*limits))

    return np.array([score_of(label) for label in range(len(kept[0][1].classes))])


def _second_guess_overlaps(labelled: Sequence[Record], class_count: int, within_class: float) -> np.ndarray:
    """For each pair of classes, the IoU from which their findings are guesses at one object. There is none for classes
    that the labels nest, as a large cavity has much the box of its tooth."""
    nested, counts = np.zeros((class_count, class_count)), np.zeros(class_count)
    for record in labelled:
        boxes = np.reshape([own.box for own in record.annotations], (-1, 4))
        classes = np.array([own.label for own in record.annotations])[:, None] == np.arange(class_count)
        nested += classes.T.astype(float) @ ((box_overlaps(boxes, boxes) >= SAME_OBJECT) @ classes)
        counts += classes.sum(0)
    shares = nested / counts.clip(min=1)[:, None]
    overlaps = np.where(np.maximum(shares, shares.T) >= NESTED_SHARE, np.inf, SAME_OBJECT)
    np.fill_diagonal(overlaps, within_class)
    return overlaps


def _distinct(found: Findings, same_from: np.ndarray, is_object: np.ndarray) -> list[int]:
    """The findings, surest first, but for those that are a second guess at a surer one which becomes an object."""
    is_same = (box_overlaps(found.boxes, found.boxes) >= same_from[np.ix_(found.labels, found.labels)]) & is_object
    distinct: list[int] = []
    for index in np.argsort(-found.scores, kind="stable").tolist():
        if not is_same[index, distinct].any():
            distinct.append(index)
    return distinct


def _stretched(outline: Polygons, box: np.ndarray) -> Polygons:
    """Towards its box. A turned view takes its box from the outline, which falls a little short of the model's."""
    old, reach = np.reshape(bounds(outline), (2, 2)), MOST_STRETCH * (box[2:] - box[:2])
    new = box.reshape(2, 2).clip(old - reach, old + reach)
    return [new[0] + (part - old[0]) * (new[1] - new[0]) / (old[1] - old[0]) for part in outline]


def _annotation(found: Findings, index: int, certainty: float = 1.0) -> Annotation:
    box, outline = found.boxes[index], trace(found.masks[index]) if found.masks else []
    return Annotation(
        int(found.labels[index]), tuple(box), _stretched(outline, box) if outline else None, certainty=certainty
    )


class ObjectLabeller:
    """The sure findings become objects, and the boxes of the unsure ones are ignored."""

    def keep(self, record: Record, prediction: Findings) -> tuple[Record, Findings]:
        return record, prediction.above(UNSURE_SCORES[0])

    def label(self, kept: Sequence[tuple[Record, Findings]], labelled: Sequence[Record]) -> list[Record]:
        sure = _class_scores(kept, labelled, SURE_COUNT, SURE_SCORES)
        unsure = _class_scores(kept, labelled, UNSURE_COUNT, UNSURE_SCORES)
        same_from = _second_guess_overlaps(labelled, len(sure), SAME_OBJECT)
        return [_with_hard_labels(record, found, sure, unsure, same_from) for record, found in kept]


def _with_hard_labels(
    record: Record, found: Findings, sure: np.ndarray, unsure: np.ndarray, same_from: np.ndarray
) -> Record:
    is_sure, is_possible = found.scores >= sure[found.labels], found.scores >= unsure[found.labels]
    distinct = [index for index in _distinct(found, same_from, is_sure) if is_possible[index]]
    objects = (_annotation(found, index) for index in distinct if is_sure[index])
    regions = (Annotation(IGNORED, tuple(found.boxes[index])) for index in distinct if not is_sure[index])
    return replace(record, annotations=tuple(objects), ignored=tuple(regions))


class SoftObjectLabeller(ObjectLabeller):
    """An unsure finding becomes an object in part. Half of the small lesions are among those, with all that resembles
    them, so ignoring them would leave the student nothing but easy cases."""

    def label(self, kept: Sequence[tuple[Record, Findings]], labelled: Sequence[Record]) -> list[Record]:
        sure = _class_scores(kept, labelled, SURE_COUNT, SURE_SCORES)
        same_from = _second_guess_overlaps(labelled, len(sure), SAME_OF_CLASS)
        return [_with_soft_labels(record, found, sure, same_from) for record, found in kept]


def _with_soft_labels(record: Record, found: Findings, sure: np.ndarray, same_from: np.ndarray) -> Record:
    is_object = found.scores >= SOFT_FROM
    objects = (index for index in _distinct(found, same_from, is_object) if is_object[index])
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
