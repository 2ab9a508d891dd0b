"""``semantic``: a class for every pixel."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from detectron2.config import CfgNode
from torch import nn

from dinodental.data.batches import Sample
from dinodental.data.class_maps import BACKGROUND, UNSCORED, class_map
from dinodental.data.images import size_of
from dinodental.data.layout import fold
from dinodental.data.records import Category, Dataset, Record
from dinodental.data.views import View
from dinodental.errors import UserError
from dinodental.evaluation.masks_folder import MasksWriter
from dinodental.evaluation.predictions import Scores, Segmentation
from dinodental.evaluation.segmentation import pixel_confusion, score_pixels
from dinodental.inference.inputs import model_input
from dinodental.inference.segmentation import likeliest_classes, window_probabilities
from dinodental.reporting.overlays import Overlay, draw_segmentation
from dinodental.tasks.base import Task


class Semantic(Task[Segmentation]):
    name = "semantic"
    architecture = "UPerNet"
    headline = (("sem_seg", "mDice"),)
    output_layers = ("classifier.", "aux_classifier.")
    shown_note = "Each pixel has its likeliest class; the percentages are shares of the image."

    def prepare(self, dataset: Dataset) -> Dataset:
        if BACKGROUND in map(fold, dataset.names):
            raise UserError(
                f"{dataset.source}: has a class named {BACKGROUND}, which is implied. Drop it with --classes."
            )
        if len(dataset.classes) >= UNSCORED:
            raise UserError(
                f"{dataset.source}: has {len(dataset.classes)} classes; a mask holds at most {UNSCORED - 1}."
            )
        return dataset

    def configure(self, cfg: CfgNode, class_count: int) -> None:
        cfg.MODEL.SEM_SEG_HEAD.NUM_CLASSES = class_count + 1

    def targets(self, view: View, cfg: CfgNode) -> Sample:
        return {"sem_seg": torch.from_numpy(view.pixels(class_map(view.record, view.resized))).long()}

    def predict(self, model: nn.Module, cfg: CfgNode, image: np.ndarray, classes: Sequence[str]) -> Segmentation:
        resized = model_input(image, cfg)
        window = cfg.INPUT.CROP.SIZE if cfg.INPUT.CROP.ENABLED else resized.shape[1:]
        return Segmentation(classes, likeliest_classes(window_probabilities(model, resized, window), size_of(image)))

    def compare(self, record: Record, prediction: Segmentation, class_count: int) -> np.ndarray:
        return pixel_confusion(class_map(record), prediction.mask, class_count + 1)

    def score(self, compared: Sequence[np.ndarray], classes: Sequence[str]) -> Scores:
        return score_pixels(np.sum(compared, axis=0), classes)

    def draw(self, image: np.ndarray, prediction: Segmentation, thresholds: Mapping[str, float]) -> Overlay:
        return draw_segmentation(image, prediction)

    def writer(self, folder: Path, classes: Sequence[Category]) -> MasksWriter:
        return MasksWriter(folder, classes)
