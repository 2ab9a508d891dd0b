"""``classify`` and ``multilabel``: one class for an image, or any number."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dinodental.console import warn
from dinodental.errors import UserError
from dinodental.evaluation.classification import PRESENT_FROM, ClassificationEvaluator
from dinodental.evaluation.evaluator import Headline
from dinodental.outputs.probabilities_file import ProbabilitiesWriter
from dinodental.reporting.canvas import Picture
from dinodental.reporting.overlays import Overlay, draw_classification
from dinodental.runtime.second_look import SecondLook
from dinodental.runtime.spec import ModelSpec
from dinodental.runtime.views import Vote
from dinodental.structures.predictions import Classification
from dinodental.structures.records import Category, Dataset, Record, Size
from dinodental.structures.task_names import CLASSIFY, MULTILABEL
from dinodental.training.pseudo_labels import ClassLabeller
from dinodental.training.task import Task

if TYPE_CHECKING:
    from detectron2.config import CfgNode

    from dinodental.data.loading.batches import Sample
    from dinodental.data.loading.transforms import TransformedRecord

type Match = tuple[Record, Classification]


class Classifying(Task[Classification, Match]):
    architecture = "LinearClassifier"
    prediction_type = Classification
    files = ("predictions.csv",)
    output_layers = ("classifier.",)
    present_from: float | None  # the probability from which a class is given; None where only the likeliest is

    def configure(self, cfg: CfgNode, class_count: int) -> None:
        cfg.MODEL.CLASSIFIER.NUM_CLASSES = class_count

    def labeller(self, cfg: CfgNode) -> ClassLabeller:
        return ClassLabeller()

    def targets(self, transformed: TransformedRecord, cfg: CfgNode) -> Sample:
        import torch

        present = np.isin(range(cfg.MODEL.CLASSIFIER.NUM_CLASSES), list(transformed.record.labels))
        return {"labels": torch.from_numpy(present)}

    def fuse(
        self, votes: Sequence[Vote], size: Size, spec: ModelSpec, second_look: SecondLook | None
    ) -> Classification:
        mean = np.mean([vote.outputs["probabilities"] for vote in votes], 0, dtype=float)
        return Classification(list(spec.classes), mean, self.present_from)

    def match(self, record: Record, prediction: Classification, classes: Sequence[str]) -> Match:
        lacking = len(classes) - len(prediction.probabilities)  # classes that only the labels have
        return record, replace(
            prediction, classes=classes, probabilities=np.pad(prediction.probabilities, (0, lacking))
        )

    def evaluator(self, matches: Sequence[Match], classes: Sequence[str]) -> ClassificationEvaluator:
        return ClassificationEvaluator(matches, classes, multilabel=self.present_from is not None)

    def draw(self, picture: Picture, prediction: Classification) -> Overlay:
        return draw_classification(picture, prediction)

    def draw_match(
        self,
        picture: Picture,
        record: Record,
        match: Match,
        classes: Sequence[str],
        thresholds: Mapping[str, float],
    ) -> tuple[Overlay, Overlay]:
        shown = self.above(match[1], thresholds) if isinstance(self, MultiLabel) else match[1]
        return self.draw_labels(picture, record, classes), self.draw(picture, shown)

    def writer(self, folder: Path, classes: Sequence[Category]) -> ProbabilitiesWriter:
        return ProbabilitiesWriter(folder, classes)


class SingleLabel(Classifying):
    name = CLASSIFY
    headline = Headline([("classification", "accuracy")])
    present_from = None
    shown_note = "Each image is given the likeliest class; predictions.csv has every probability."

    def prepare(self, dataset: Dataset) -> Dataset:
        if len(dataset.classes) < 2:
            raise UserError(
                f"{dataset.source}: has one class only ({dataset.names[0]}). To classify takes two or more."
            )
        if dropped := sum(not record.labels for record in dataset.records):
            warn(f"{dataset.source}: {dropped} images of dropped classes are left out.")
        splits = {split: [record for record in records if record.labels] for split, records in dataset.splits.items()}
        return replace(dataset, splits={split: records for split, records in splits.items() if records})


class MultiLabel(Classifying):
    name = MULTILABEL
    headline = Headline([("classification", "mAP")])
    present_from = PRESENT_FROM
    shown_note = "Each image is given the classes that reach their thresholds; predictions.csv has every probability."

    def above(self, prediction: Classification, thresholds: Mapping[str, float]) -> Classification:
        return replace(prediction, threshold=np.array([thresholds[name] for name in prediction.classes]))
