"""Gathering what the second look learns from: the first network's findings, the lesions, and a pool's soft labels."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple, cast

import numpy as np

from dinodental.console import track
from dinodental.data.loading.batches import Batches
from dinodental.data.loading.lesion_crops import Patch, lesions_in, patches_of
from dinodental.images.reading import read_image
from dinodental.inference.model import Model
from dinodental.inference.task import Localising
from dinodental.runtime.second_look import MOST_LESIONS
from dinodental.structures.records import Annotation, Record
from dinodental.threads import ahead

MOST_PATCHES = 8000  # each of lesions, findings and soft labels; a patch takes 100 kB
CANDIDATE_FROM = 0.05  # the score from which a finding is learnt from
LESION_WEIGHT = 0.15  # a finding is drawn in proportion to its score, and a labelled lesion as if it had this one


class Candidate(NamedTuple):
    """One of the first network's findings, true or false."""

    box: Annotation
    score: float


class Patches(NamedTuple):
    patches: list[Patch]
    chances: np.ndarray  # of each to be drawn

    def with_share(self, others: "Patches", share: float) -> "Patches":
        """With those too, if there are any, for that share of the draws."""
        if not others.patches:
            return self
        return Patches(self.patches + others.patches, np.append((1 - share) * self.chances, share * others.chances))


def candidates_in(records: Sequence[Record], model: Model) -> list[list[Candidate]]:
    """For each image, the findings of the classes that it is labelled for, surest first."""
    model, candidates = model.with_spec(model.spec.with_views(False, False)), []
    images = ahead(read_image, (record.path for record in records))
    for record, image in zip(track(records, "Finding lesions"), images, strict=True):
        prediction = model.above(model.examine(image), model.thresholds(CANDIDATE_FROM))
        found = cast(Localising, model.definition).objects(prediction)
        known = np.flatnonzero(~np.isin(found.labels, list(record.unknown)))
        candidates.append(
            [Candidate(Annotation(found.labels[i], tuple(found.boxes[i])), found.scores[i]) for i in known]
        )
    return candidates


def _within_limit(by_image: Sequence[Sequence[object]]) -> np.ndarray:
    """Which of the images have something to cut, and come before the limit."""
    counts = np.array(list(map(len, by_image)))
    return (counts > 0) & (counts.cumsum() <= MOST_PATCHES)


def gather(
    records: Sequence[Record], candidates: Sequence[list[Candidate]], labels: Sequence[int], lesion_size: float
) -> Patches:
    """Of those classes. ``candidates`` are those of the first of the ``records``.

    Most crops are round them, since they are all that the second look will be shown.
    """
    found = [[own for own in image if own.box.label in labels][:MOST_LESIONS] for image in candidates]
    found += [[] for _ in records[len(found) :]]
    lesions = [lesions_in(record, labels) for record in records]
    has_findings = _within_limit(found)
    wanted = np.flatnonzero(has_findings | _within_limit(lesions)).tolist()
    on_lesions: list[Patch] = []
    on_findings: list[Patch] = []
    scores: list[float] = []
    images = ahead(read_image, (records[index].path for index in wanted))
    for index, image in zip(track(wanted, "Gathering lesions"), images, strict=True):
        findings, count = found[index] if has_findings[index] else [], len(lesions[index])
        centres = [*lesions[index], *(own.box for own in findings)]
        patches = list(patches_of(records[index], image.pixels, labels, centres, lesion_size))
        on_lesions += patches[:count]
        on_findings += patches[count:]
        scores += [own.score for own in findings]
    weights = np.append(np.full(len(on_lesions), LESION_WEIGHT), scores)
    return Patches(on_lesions + on_findings, weights / weights.sum())


def soft_certainties(records: Sequence[Record], labels: Sequence[int]) -> np.ndarray:
    """Of the lesions that a model has labelled. Hard labels have none: those lowered a segmenter's score."""
    certainties = np.array([lesion.certainty for record in records for lesion in lesions_in(record, labels)])
    return certainties[:0] if (certainties == 1).all() else certainties


def gather_soft(pool: Batches, labels: Sequence[int], lesion_size: float) -> Patches:
    """Round the pool's lesions, if their labels are soft."""
    records = list(compress(pool.records, _within_limit([lesions_in(record, labels) for record in pool.records])))
    if not len(certainties := soft_certainties(records, labels)):
        return Patches([], np.zeros(0))
    for record in records:
        pool.require_unchanged(record.path)
    patches: list[Patch] = []
    images = ahead(read_image, (record.path for record in records))
    for record, image in zip(track(records, "Gathering soft labels"), images, strict=True):
        patches += patches_of(record, image.pixels, labels, lesions_in(record, labels), lesion_size)
    weights = np.sqrt(certainties)
    return Patches(patches, weights / weights.sum())
