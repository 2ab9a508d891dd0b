"""``detect`` and ``instance``: Mask R-CNN without and with its mask head, or any other detector that a config names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dinodental.evaluation.detection import DetectionEvaluator, labelled_findings
from dinodental.evaluation.evaluator import Headline
from dinodental.images.class_maps import with_objects
from dinodental.outputs.findings_file import FindingsWriter
from dinodental.reporting.canvas import Picture
from dinodental.reporting.overlays import Overlay, draw_findings
from dinodental.runtime.findings import fuse_findings
from dinodental.runtime.second_look import SecondLook
from dinodental.runtime.spec import MemberSpec, ModelSpec
from dinodental.runtime.views import Vote
from dinodental.structures.predictions import Findings
from dinodental.structures.records import Category, Dataset, Record, Size
from dinodental.structures.task_names import DETECT, INSTANCE
from dinodental.training.pseudo_labels import ObjectLabeller, SoftObjectLabeller
from dinodental.training.task import Task

if TYPE_CHECKING:
    from detectron2.config import CfgNode

    from dinodental.data.loading.batches import Sample
    from dinodental.data.loading.transforms import TransformedRecord

type Match = tuple[Record, Findings]


class Detection(Task[Findings, Match]):
    name = DETECT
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
        cfg.MODEL.ROI_HEADS.NUM_CLASSES = cfg.MODEL.RETINANET.NUM_CLASSES = class_count

    def labeller(self, cfg: CfgNode) -> ObjectLabeller:
        """Soft labels are for small lesions, and only the IoU-aware head can learn one."""
        heads = cfg.MODEL.ROI_HEADS
        is_ours = self.architecture == cfg.MODEL.META_ARCHITECTURE and heads.NAME == "ExactScoreROIHeads"
        is_soft = cfg.INPUT.WINDOWS.ZOOM and is_ours and heads.IOU_AWARE and not heads.MULTI_LABEL
        return SoftObjectLabeller() if is_soft else ObjectLabeller()

    def targets(self, transformed: TransformedRecord, cfg: CfgNode) -> Sample:
        from dinodental.data.loading.targets import objects_in

        return objects_in(transformed, self.masks, ignore_cut=bool(cfg.INPUT.WINDOWS.ZOOM))

    def usable_views(self, member: MemberSpec) -> MemberSpec:
        return member

    def fuse(self, votes: Sequence[Vote], size: Size, spec: ModelSpec, second_look: SecondLook | None) -> Findings:
        return fuse_findings(votes, size, spec, second_look)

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

    def writer(self, folder: Path, classes: Sequence[Category]) -> FindingsWriter:
        return FindingsWriter(folder, classes, self.masks)


class InstanceSegmentation(Detection):
    name = INSTANCE
    headline = Headline([("bbox", "AP"), ("segm", "AP")])
    masks = True
