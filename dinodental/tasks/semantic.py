"""``semantic``: a class for every pixel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dinodental.errors import UserError
from dinodental.evaluation.evaluator import FOREGROUND, Headline
from dinodental.evaluation.masks import MaskMatch
from dinodental.evaluation.regions import marked_regions
from dinodental.evaluation.segmentation import SemSegEvaluator
from dinodental.images.class_maps import BACKGROUND, UNSCORED, class_map
from dinodental.images.reading import size_of
from dinodental.outputs.masks_folder import MasksWriter
from dinodental.reporting.canvas import Picture
from dinodental.reporting.overlays import Overlay, draw_segmentation
from dinodental.runtime.masks import fuse_masks
from dinodental.runtime.second_look import SecondLook
from dinodental.runtime.spec import MemberSpec, ModelSpec
from dinodental.runtime.views import Vote
from dinodental.structures.names import name_key
from dinodental.structures.predictions import Findings, Segmentation
from dinodental.structures.records import Category, Dataset, Record, Size
from dinodental.structures.task_names import SEMANTIC
from dinodental.training.pseudo_labels import MaskLabeller
from dinodental.training.task import Task

if TYPE_CHECKING:
    from detectron2.config import CfgNode

    from dinodental.data.loading.batches import Sample
    from dinodental.data.loading.transforms import TransformedRecord


class Semantic(Task[Segmentation, MaskMatch]):
    name = SEMANTIC
    architecture = "UPerNet"
    prediction_type = Segmentation
    files = ("classes.json", "masks/{stem}.png")
    headline = Headline([("sem_seg", "mDice")], suffix=FOREGROUND)
    output_layers = ("classifier.", "aux_classifier.")
    shown_note = "A percentage is the score of a region's surest pixel, not the chance of disease."

    def prepare(self, dataset: Dataset) -> Dataset:
        if BACKGROUND in map(name_key, dataset.names):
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

    def labeller(self, cfg: CfgNode) -> MaskLabeller:
        return MaskLabeller()

    def targets(self, transformed: TransformedRecord, cfg: CfgNode) -> Sample:
        import torch

        from dinodental.data.loading.targets import class_map_in

        return {"sem_seg": torch.from_numpy(class_map_in(transformed)).long()}

    def chooses_thresholds(self, cfg: CfgNode) -> bool:
        """The paper's segmenter takes each pixel's likeliest class."""
        return cfg.TEST.MASK_THRESHOLDS or bool(cfg.TEST.SENSITIVITY)

    def usable_views(self, member: MemberSpec) -> MemberSpec:
        return member.model_copy(update={"frame": None})

    def fuse(self, votes: Sequence[Vote], size: Size, spec: ModelSpec, second_look: SecondLook | None) -> Segmentation:
        return fuse_masks(votes, size, spec, second_look)

    def above(self, prediction: Segmentation, thresholds: Mapping[str, float]) -> Segmentation:
        return prediction.above(thresholds)

    def objects(self, prediction: Segmentation) -> Findings:
        return marked_regions(prediction)

    def match(self, record: Record, prediction: Segmentation, classes: Sequence[str]) -> MaskMatch:
        return MaskMatch.of(record, prediction, classes)

    def evaluator(self, matches: Sequence[MaskMatch], classes: Sequence[str]) -> SemSegEvaluator:
        return SemSegEvaluator(matches, classes)

    def draw(self, picture: Picture, prediction: Segmentation) -> Overlay:
        return draw_segmentation(picture, prediction)

    def draw_labels(self, picture: Picture, record: Record, classes: Sequence[str]) -> Overlay:
        return self.draw(picture, Segmentation(classes, class_map(record, size_of(picture.pixels))))

    def writer(self, folder: Path, classes: Sequence[Category]) -> MasksWriter:
        return MasksWriter(folder, classes)
