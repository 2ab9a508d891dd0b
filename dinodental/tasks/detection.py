"""``detect`` and ``instance``: Mask R-CNN without and with its mask head, or any other detector that a config names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from detectron2.config import CfgNode
from detectron2.modeling import GeneralizedRCNN
from torch import Tensor, nn

from dinodental.data.loading.batches import Sample
from dinodental.data.loading.targets import objects_in
from dinodental.data.loading.transforms import TransformedRecord
from dinodental.evaluation.detection import FOUND_FROM, DetectionEvaluator, labelled_findings, wrong
from dinodental.evaluation.evaluator import Headline
from dinodental.images.class_maps import with_objects
from dinodental.inference.detection import fuse_findings
from dinodental.inference.predictor import Fusion, Outputs
from dinodental.modeling.rcnn import detect
from dinodental.outputs.findings_file import FindingsWriter
from dinodental.reporting.canvas import Picture
from dinodental.reporting.overlays import Overlay, caption, draw_findings
from dinodental.structures.predictions import Findings
from dinodental.structures.records import Category, Dataset, Record
from dinodental.training.task import Task

type Match = tuple[Record, Findings]


class Detection(Task[Findings, Match]):
    name = "detect"
    headline = Headline([("bbox", "AP")])
    prediction_type = Findings
    masks = False
    architecture = "RCNN"
    files = ("predictions.json",)
    output_layers = ("roi_heads.box_predictor.", "roi_heads.mask_head.predictor.", "head.cls_score.")
    optional_layers = ("roi_heads.mask_head.", "mask_head.")
    shown_note = "A percentage is the model's score for a finding, not the chance of disease."

    def prepare(self, dataset: Dataset) -> Dataset:
        return replace(dataset, splits={split: list(map(with_objects, rs)) for split, rs in dataset.splits.items()})

    def configure(self, cfg: CfgNode, class_count: int) -> None:
        cfg.MODEL.MASK_ON = self.masks
        if (cfg.INPUT.PLAN or cfg.INPUT.WINDOWS.ZOOM) and cfg.MODEL.PROPOSAL_GENERATOR.NAME == "RPN":
            cfg.MODEL.PROPOSAL_GENERATOR.NAME = "IgnoringRPN"
        cfg.MODEL.ROI_HEADS.NUM_CLASSES = cfg.MODEL.RETINANET.NUM_CLASSES = class_count

    def targets(self, transformed: TransformedRecord, cfg: CfgNode) -> Sample:
        return objects_in(transformed, self.masks, ignore_cut=bool(cfg.INPUT.WINDOWS.ZOOM))

    def outputs(self, network: nn.Module, image: Tensor) -> Outputs:
        found = (
            detect(network, image)
            if isinstance(network, GeneralizedRCNN)
            else network([{"image": image}])[0]["instances"]
        )
        outputs = {
            "boxes": found.pred_boxes.tensor.float(),
            "scores": found.scores.float(),
            "labels": found.pred_classes,
        }
        return outputs | ({"masks": found.pred_masks[:, 0].float()} if self.masks else {})

    def fusion(self, cfg: CfgNode, classes: Sequence[str]) -> Fusion[Findings]:
        limit, lesions = cfg.TEST.DETECTIONS_PER_IMAGE, cfg.INPUT.WINDOWS.CLASSES if cfg.INPUT.WINDOWS.ZOOM else ()
        return partial(fuse_findings, classes=classes, masks=self.masks, limit=limit, lesions=lesions)

    def above(self, prediction: Findings, thresholds: Mapping[str, float]) -> Findings:
        return prediction.above(thresholds)

    def objects(self, prediction: Findings) -> Findings:
        return prediction

    def match(self, record: Record, prediction: Findings, classes: Sequence[str]) -> Match:
        return record, prediction.take(np.flatnonzero(~np.isin(prediction.labels, list(record.unknown))))

    def evaluator(self, matches: Sequence[Match], classes: Sequence[str]) -> DetectionEvaluator:
        return DetectionEvaluator(matches, classes, self.masks)

    def draw(self, picture: Picture, prediction: Findings) -> Overlay:
        return draw_findings(picture, prediction)

    def draw_labels(self, picture: Picture, record: Record, classes: Sequence[str]) -> Overlay:
        return draw_findings(picture, labelled_findings(record, classes, self.masks))

    def draw_match(
        self,
        picture: Picture,
        record: Record,
        match: Match,
        classes: Sequence[str],
        thresholds: Mapping[str, float],
        overlap: float | None = None,
    ) -> tuple[Overlay, Overlay]:
        """Only the mistakes get tags."""
        truth, found = labelled_findings(record, classes, self.masks), match[1].above(thresholds)
        missed, false = wrong(truth, found, overlap or FOUND_FROM)
        labels = draw_findings(picture, truth, {index: f"missed: {caption(truth, index)}" for index in missed})
        shown, _ = draw_findings(picture, found, {index: f"false: {caption(found, index)}" for index in false})
        return labels, (shown, f"{len(missed)} missed, {len(false)} false")

    def writer(self, folder: Path, classes: Sequence[Category]) -> FindingsWriter:
        return FindingsWriter(folder, classes, self.masks)


class InstanceSegmentation(Detection):
    name = "instance"
    headline = Headline([("bbox", "AP"), ("segm", "AP")])
    masks = True
