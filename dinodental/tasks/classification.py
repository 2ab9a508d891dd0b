"""``classify`` and ``multilabel``: one class for an image, or any number."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from detectron2.config import CfgNode
from torch import nn

from dinodental.console import warn
from dinodental.data.batches import Sample
from dinodental.data.records import Category, Dataset, Record
from dinodental.data.views import View
from dinodental.errors import UserError
from dinodental.evaluation.classification import PRESENT_FROM, score_multiple, score_single
from dinodental.evaluation.predictions import Classification, Scores
from dinodental.evaluation.probabilities_file import ProbabilitiesWriter
from dinodental.inference.inputs import model_input
from dinodental.reporting.overlays import Overlay, draw_classification
from dinodental.tasks.base import Task


class Classifying(Task[Classification]):
    architecture = "LinearClassifier"
    output_layers = ("classifier.",)

    def __init__(self, multilabel: bool) -> None:
        self.multilabel = self.has_threshold = multilabel
        self.name = "multilabel" if multilabel else "classify"
        self.headline = (("classification", "mAP" if multilabel else "accuracy"),)
        chosen = "classes with a probability of at least {threshold}" if multilabel else "likeliest class"
        self.shown_note = f"Each image is given the {chosen}; predictions.csv has every probability."

    def prepare(self, dataset: Dataset) -> Dataset:
        if self.multilabel:
            return dataset
        if len(dataset.classes) < 2:
            raise UserError(
                f"{dataset.source}: has one class only ({dataset.names[0]}). To classify takes two or more."
            )
        if dropped := sum(not record.labels for record in dataset.records):
            warn(f"{dataset.source}: {dropped} images of dropped classes are left out.")
        splits = {split: [record for record in records if record.labels] for split, records in dataset.splits.items()}
        return replace(dataset, splits={split: records for split, records in splits.items() if records})

    def configure(self, cfg: CfgNode, class_count: int) -> None:
        cfg.MODEL.CLASSIFIER.NUM_CLASSES = class_count

    def targets(self, view: View, cfg: CfgNode) -> Sample:
        return {"labels": torch.from_numpy(np.isin(range(cfg.MODEL.CLASSIFIER.NUM_CLASSES), list(view.record.labels)))}

    def predict(self, model: nn.Module, cfg: CfgNode, image: np.ndarray, classes: Sequence[str]) -> Classification:
        (output,) = model([{"image": model_input(image, cfg)}])
        return Classification(classes, output["probabilities"].numpy(), PRESENT_FROM if self.multilabel else None)

    def limit(self, prediction: Classification, threshold: float) -> Classification:
        return replace(prediction, threshold=threshold) if self.multilabel else prediction

    def compare(self, record: Record, prediction: Classification, class_count: int) -> tuple[np.ndarray, np.ndarray]:
        unknown = class_count - len(prediction.probabilities)  # classes that only the labels have
        return np.isin(range(class_count), list(record.labels)), np.pad(prediction.probabilities, (0, unknown))

    def score(self, compared: Sequence[tuple[np.ndarray, np.ndarray]], classes: Sequence[str]) -> Scores:
        truth, probabilities = map(np.stack, zip(*compared, strict=True))
        return (score_multiple if self.multilabel else score_single)(truth, probabilities, classes)

    def draw(self, image: np.ndarray, prediction: Classification, thresholds: Mapping[str, float]) -> Overlay:
        return draw_classification(image, prediction)

    def writer(self, folder: Path, classes: Sequence[Category]) -> ProbabilitiesWriter:
        return ProbabilitiesWriter(folder, classes)
