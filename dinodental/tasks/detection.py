"""``detect`` and ``instance``: Mask R-CNN without and with its mask head, or any other detector that a config names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.config import CfgNode

from dinodental.data.batches import Sample
from dinodental.data.class_maps import with_objects
from dinodental.data.images import size_of
from dinodental.data.records import Category, Dataset
from dinodental.data.targets import instances_in
from dinodental.data.views import View
from dinodental.evaluation.detection import score_findings
from dinodental.evaluation.findings_file import FindingsWriter
from dinodental.evaluation.predictions import Findings, Scores
from dinodental.inference.detection import to_findings
from dinodental.inference.inputs import model_input
from dinodental.reporting.overlays import Overlay, draw_findings
from dinodental.tasks.base import Task


class Detection(Task[Findings]):
    has_threshold = True
    architecture = "GeneralizedRCNN"
    output_layers = ("roi_heads.box_predictor.", "roi_heads.mask_head.predictor.", "head.cls_score.")
    optional_layers = ("roi_heads.mask_head.",)
    shown_note = "Pictures show the findings that score at least {threshold}; predictions.json has the rest."

    def __init__(self, masks: bool) -> None:
        self.masks = masks
        self.name = "instance" if masks else "detect"
        self.headline = [("bbox", "AP"), ("segm", "AP")] if masks else [("bbox", "AP")]

    def prepare(self, dataset: Dataset) -> Dataset:
        return replace(dataset, splits={split: list(map(with_objects, rs)) for split, rs in dataset.splits.items()})

    def configure(self, cfg: CfgNode, class_count: int) -> None:
        cfg.MODEL.MASK_ON = self.masks
        cfg.MODEL.ROI_HEADS.NUM_CLASSES = cfg.MODEL.RETINANET.NUM_CLASSES = class_count

    def targets(self, view: View, cfg: CfgNode) -> Sample:
        return {"instances": instances_in(view, self.masks)}

    def predict(self, model: Any, cfg: CfgNode, image: np.ndarray, classes: Sequence[str]) -> Findings:
        inputs = [{"image": model_input(image, cfg)}]
        # Detectron2's postprocessing would paste the masks.
        instances = model.inference(inputs, do_postprocess=False)[0] if self.masks else model(inputs)[0]["instances"]
        return to_findings(instances, size_of(image), classes, self.masks)

    def limit(self, prediction: Findings, threshold: float) -> Findings:
        return prediction.above(threshold)

    def score(self, compared: Sequence[Any], classes: Sequence[str]) -> Scores:
        return score_findings(compared, classes, self.masks)

    def draw(self, image: np.ndarray, prediction: Findings, thresholds: Mapping[str, float]) -> Overlay:
        return draw_findings(image, prediction.above(thresholds))

    def writer(self, folder: Path, classes: Sequence[Category]) -> FindingsWriter:
        return FindingsWriter(folder, classes, self.masks)
