"""Findings in the order of their scores, each true or false. pycocotools matches them once; COCO's AP (the paper's
Eq. 1 and 2) and FROC then follow for any weighting of the images."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from dinodental.evaluation.evaluator import FROC_RATES, binned, ratio
from dinodental.evaluation.ignored import on_ignored
from dinodental.structures.outlines import shape_of, to_rle, xywh
from dinodental.structures.predictions import Findings
from dinodental.structures.records import IGNORED, Record

RECALLS = np.linspace(0, 1, 101)
MATCHED_AT_ONCE = 50  # images; pycocotools takes over a kilobyte for each finding

type Pair = tuple[Record, Findings]


@dataclass(frozen=True)
class Ranking:
    """One class's D findings over the whole set, the surest first, at T thresholds of IoU."""

    images: np.ndarray  # (D,)
    scores: np.ndarray  # (D,)
    true: np.ndarray  # (T, D)
    false: np.ndarray  # (T, D); a finding on an ignored region is neither
    objects: np.ndarray  # (D,): what each true one finds at the first threshold, among all the set's objects

    def reaching(self, thresholds: np.ndarray) -> np.ndarray:
        """(D,) booleans, for a threshold an image."""
        return self.scores >= thresholds[self.images]

    def running(self, level: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(K, B): the true and the false findings so far, at each of the K true ones."""
        true, false = self.true[level], self.false[level]
        count = int(true.sum())
        falses = binned(true.cumsum()[false], self.images[false], count + 1, weights)[:count]
        return weights.T[self.images[true]].cumsum(0), falses.cumsum(0)

    def average_precision(self, weights: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """(B, T)."""
        columns = []
        for level in range(len(self.true)):
            true, false = self.running(level, weights)
            best_to_come = np.maximum.accumulate((true / np.maximum(true + false, 1))[::-1])[::-1]
            reached = np.searchsorted(RECALLS, true / np.maximum(totals, 1), side="right")
            columns.append((best_to_come * np.diff(reached, axis=0, prepend=0)).sum(0) / len(RECALLS))
        return np.where(totals[:, None] > 0, np.stack(columns, 1), np.nan)

    def froc(self, weights: np.ndarray, totals: np.ndarray, images: np.ndarray) -> np.ndarray:
        """(B,): the mean sensitivity at the FROC_RATES."""
        true, false = self.running(0, weights)
        return ratio(np.mean([(true * (false <= rate * images)).max(0, initial=0) for rate in FROC_RATES], 0), totals)


def _as_coco(entries: list[dict[str, Any]], records: Sequence[Record], class_count: int) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": index, "width": r.size[0], "height": r.size[1]} for index, r in enumerate(records)],
        "categories": [{"id": label} for label in range(class_count)],
        # Ids count from 1, since pycocotools takes 0 for "unmatched". Areas only sort by size, which is not reported.
        "annotations": [{**entry, "id": number, "area": 1} for number, entry in enumerate(entries, 1)],
    }
    coco.createIndex()
    return coco


def _coco_sets(pairs: Sequence[Pair], class_count: int, masks: bool) -> list[COCO]:
    """The labels and the findings. The objects come before the ignored regions that have a class, which are crowds."""
    shapes = [(image, each, 0) for image, (record, _) in enumerate(pairs) for each in record.annotations]
    shapes += [(image, each, 1) for image, (r, _) in enumerate(pairs) for each in r.ignored if each.label != IGNORED]
    truth = [
        {"image_id": image, "category_id": shape.label, "bbox": xywh(shape.box), "iscrowd": crowd}
        | ({"segmentation": to_rle(shape_of(shape), pairs[image][0].size)} if masks else {})
        for image, shape, crowd in shapes
    ]
    found = [
        {"image_id": image, "category_id": int(label), "bbox": xywh(box), "score": float(score)}
        | ({"segmentation": own.masks[index]} if masks and own.masks else {})
        for image, (_, own) in enumerate(pairs)
        for index, (box, score, label) in enumerate(zip(own.boxes, own.scores, own.labels, strict=True))
    ]
    return [_as_coco(entries, [record for record, _ in pairs], class_count) for entries in (truth, found)]


def _match(pairs: Sequence[Pair], kind: Any, class_count: int, overlap: float | None) -> list[Ranking]:
    """The rankings of a few images, not yet sorted, with images and objects numbered from 0."""
    with redirect_stdout(io.StringIO()):  # pycocotools reports every step
        evaluation = COCOeval(*_coco_sets(pairs, class_count, kind == "segm"), kind)
        if overlap is not None:
            evaluation.params.iouThrs = np.array([overlap])
        evaluation.params.areaRng, evaluation.params.maxDets = evaluation.params.areaRng[:1], [100]
        evaluation.evaluate()
    excused = np.hstack([on_ignored(r, [each for each in r.ignored if each.label == IGNORED], f) for r, f in pairs])
    cells: list[list[Any]] = [[] for _ in range(class_count)]
    for cell in filter(None, evaluation.evalImgs):
        cells[cell["category_id"]].append(cell)
    rankings = []
    for own in cells:
        scores = np.array([score for cell in own for score in cell["dtScores"]], float)
        images = np.array([cell["image_id"] for cell in own for _ in cell["dtScores"]], int)
        findings = np.array([number - 1 for cell in own for number in cell["dtIds"]], int)
        matches, on_crowd = (
            np.hstack([np.zeros((len(evaluation.params.iouThrs), 0)), *(cell[key] for cell in own)])
            for key in ("dtMatches", "dtIgnore")
        )
        true, false = (matches > 0) & (on_crowd == 0), (matches == 0) & (on_crowd == 0) & ~excused[findings]
        rankings.append(Ranking(images, scores, true, false, matches[0].astype(int) - 1))
    return rankings


def _sorted(parts: Sequence[Ranking]) -> Ranking:
    order = np.argsort(-np.hstack([part.scores for part in parts]), kind="stable")
    return Ranking(*(np.hstack([getattr(part, field.name) for part in parts])[..., order] for field in fields(Ranking)))


def rank(pairs: Sequence[Pair], kind: Any, class_count: int, overlap: float | None = None) -> list[Ranking]:
    """A ranking for each class, by ``bbox`` or by ``segm``, at one IoU or else at COCO's ten."""
    parts, objects = [], 0
    for start in range(0, len(pairs), MATCHED_AT_ONCE):
        some = pairs[start : start + MATCHED_AT_ONCE]
        matched = _match(some, kind, class_count, overlap)
        parts.append([replace(own, images=own.images + start, objects=own.objects + objects) for own in matched])
        objects += sum(len(record.annotations) for record, _ in some)
    return [_sorted(own) for own in zip(*parts, strict=True)]
