"""COCO's average precision for boxes and masks (the paper's Eq. 1 and 2), on ground truth built in memory."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from dinodental.data.outlines import shape_of, to_rle
from dinodental.data.records import Record
from dinodental.evaluation.predictions import Findings, Scores, defined_mean, percent


def xywh(box: Sequence[float]) -> list[float]:
    x0, y0, x1, y1 = map(float, box)
    return [x0, y0, x1 - x0, y1 - y0]


def score_findings(pairs: Sequence[tuple[Record, Findings]], classes: Sequence[str], masks: bool) -> Scores:
    """AP under ``bbox``, and with ``masks`` under ``segm``. A class with no ground truth is undefined."""
    truth: list[dict[str, Any]] = []
    found: list[dict[str, Any]] = []
    for image_id, (record, findings) in enumerate(pairs):
        for a in record.annotations:
            entry = {"image_id": image_id, "category_id": a.label, "bbox": xywh(a.box), "iscrowd": int(a.crowd)}
            truth.append(entry | ({"segmentation": to_rle(shape_of(a), record.size)} if masks else {}))
        for index, (box, score, label) in enumerate(zip(findings.boxes, findings.scores, findings.labels, strict=True)):
            entry = {"image_id": image_id, "category_id": int(label), "bbox": xywh(box), "score": float(score)}
            found.append(entry | ({"segmentation": findings.masks[index]} if masks and findings.masks else {}))
    with redirect_stdout(io.StringIO()):  # pycocotools reports every step
        sets = [_as_coco(entries, [record for record, _ in pairs], len(classes)) for entries in (truth, found)]
        return {kind: _average_precision(sets, kind, classes) for kind in (("bbox", "segm") if masks else ("bbox",))}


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


def _average_precision(sets: list[COCO], kind: Any, classes: Sequence[str]) -> dict[str, float | None]:
    evaluation = COCOeval(sets[0], sets[1], kind)
    evaluation.params.areaRng, evaluation.params.maxDets = evaluation.params.areaRng[:1], [100]
    evaluation.evaluate()
    evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, 0]  # IoU threshold, recall, class; -1 with no ground truth
    ap = np.where(precision < 0, np.nan, precision).mean(1)
    parts = {"AP": ap, "AP50": ap[0], "AP75": ap[5], **{f"AP-{name}": ap[:, i] for i, name in enumerate(classes)}}
    return {key: percent(defined_mean(values)) for key, values in parts.items()}
