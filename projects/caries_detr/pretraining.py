"""Pre-training the structure branch on unlabelled photos (Eq. 3, the paper's LIPP), as a task of the usual trainer."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.modeling import META_ARCH_REGISTRY
from PIL import Image
from torch import Tensor, nn

from dinodental.config import flatten, override
from dinodental.data.loading.batches import Sample
from dinodental.data.loading.transforms import TransformedRecord
from dinodental.errors import UserError
from dinodental.evaluation.bootstrap import point_scores
from dinodental.evaluation.evaluator import Evaluator, Headline, Scores, Values
from dinodental.files import write_json
from dinodental.modeling.saved import own_weights
from dinodental.modeling.weight_files import Weights
from dinodental.reporting.canvas import Picture
from dinodental.reporting.overlays import Overlay
from dinodental.runtime.second_look import SecondLook
from dinodental.runtime.spec import ModelSpec
from dinodental.runtime.views import Vote
from dinodental.structures.predictions import Prediction
from dinodental.structures.records import Category, Record, Size
from dinodental.structures.task_names import PRETRAIN
from dinodental.training.task import TASKS, Task

from .features import Features, build_deformable_encoder
from .model import CariesDETR
from .pictures import draw_maps
from .structure import StructureBranch, cell_target

type Summary = tuple[float, np.ndarray]  # of one image: the L1, and the targets' histogram

BINS = 1000  # of the targets' histogram, from which the best constant map is found


@META_ARCH_REGISTRY.register()
class StructurePretrainer(nn.Module):
    """The first parts of ``CariesDETR``, under the same names. The backbone and the neck are frozen."""

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        detr = cfg.MODEL.CARIES_DETR
        if detr.GRADIENT_GAIN <= 0:
            raise UserError(f"MODEL.CARIES_DETR.GRADIENT_GAIN: cannot be {detr.GRADIENT_GAIN}. It must be above 0.")
        self.gain = detr.GRADIENT_GAIN
        self.features = Features(cfg).requires_grad_(False)
        self.deformable = build_deformable_encoder(cfg) if detr.BRANCH_READS_ENCODER else None
        self.branch = StructureBranch(cfg.MODEL.PYRAMID.CHANNELS, detr.BRANCH_CHANNELS, detr.BRANCH_READS_ENCODER)

    def forward(self, inputs: list[dict[str, Tensor]]) -> Any:
        maps, levels = self.features([item["image"] for item in inputs])
        structures = self.branch(maps[0], self.deformable(maps, levels) if self.deformable else None, levels)
        targets = [cell_target(item["image"].to(structures[0].device), self.gain) for item in inputs]
        pairs = list(zip(structures, targets, strict=True))
        if not self.training:
            return [{"structure": structure, "target": target} for structure, target in pairs]
        return {
            "loss_structure": torch.stack([(structure - target).abs().mean() for structure, target in pairs]).mean()
        }


@dataclass(frozen=True, eq=False)
class Structure(Prediction):
    predicted: np.ndarray
    target: np.ndarray

    @property
    def error(self) -> float:
        return float(np.abs(self.predicted - self.target).mean())


def summarise(structure: Structure) -> Summary:
    return structure.error, np.histogram(structure.target, BINS, (0, 1))[0] / structure.target.size


class StructureEvaluator(Evaluator):
    """The mean L1, and that of the best constant map, which is the targets' median; in hundredths."""

    def __init__(self, summaries: Sequence[Summary]) -> None:
        self.errors, self.histograms = map(np.array, zip(*summaries, strict=True))
        self.classes, self.counts = [], np.zeros((len(summaries), 0))

    def values(self, weights: np.ndarray, thresholds: np.ndarray) -> Values:
        shares, levels = weights / weights.sum(1, keepdims=True), (np.arange(BINS) + 0.5) / BINS
        constant = (shares @ self.histograms @ np.abs(levels[:, None] - levels)).min(1)
        return {"structure": {"L1": 100 * shares @ self.errors, "L1 of a constant": 100 * constant}}


def score_structures(summaries: Sequence[Summary]) -> Scores:
    return point_scores(StructureEvaluator(summaries), np.zeros(0))


class ErrorWriter:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "structure.json"

    def entry(self, name: str, stem: str, size: Size, prediction: Structure) -> list[float]:
        error, histogram = summarise(prediction)
        return [error, *histogram.tolist()]

    def write(self, entries: Iterable[list[float]]) -> None:
        if summaries := [(entry[0], np.array(entry[1:])) for entry in entries]:
            write_json(self.path, score_structures(summaries))


class Pretraining(Task[Structure, Summary]):
    name = PRETRAIN
    architecture = "StructurePretrainer"
    headline = Headline([("structure", "L1")], lower_is_better=True)
    output_layers = ()
    files = ("structure.json",)
    shown_note = "Each photo, the edges that the structure branch should find in it, and those that it does find."

    def adapt_recipe(self, cfg: CfgNode, overrides: Mapping[str, Any]) -> None:
        override(cfg, {key: value for key, value in flatten(overrides) if key.startswith("PRETRAIN.")}, "--set")
        own, size = cfg.PRETRAIN, cfg.PRETRAIN.SIZE
        sizes = {"MIN_SIZE_TRAIN": [size], "MAX_SIZE_TRAIN": size, "MIN_SIZE_TEST": size, "MAX_SIZE_TEST": size}
        solver = {key: own[key] for key in ("EPOCHS", "IMS_PER_BATCH", "BASE_LR")}
        values = {
            "INPUT": {**sizes, "STRETCH": True, "SCALE_RANGE": (1, 1), "CROP.ENABLED": False},
            "INPUT.PLAN": False,
            "INPUT.SET_WITH_WINDOWS": (),
            "SOLVER": {**solver, "MAX_ITER": 0, "LR_SCHEDULER_NAME": "WarmupCosineLR"},
            "SPLIT": {"VAL_FRACTION": 0.05},
            "MODEL": {"META_ARCHITECTURE": self.architecture, "ENCODER.TUNING": "frozen"},
        }
        before = dict(flatten(cfg))
        own.REPLACED = json.dumps({key: before[key] for key, _ in flatten(values)})
        override(cfg, values, "PRETRAIN")

    def restore_recipe(self, cfg: CfgNode) -> None:
        override(cfg, json.loads(cfg.PRETRAIN.REPLACED), "PRETRAIN.REPLACED")

    def configure(self, cfg: CfgNode, class_count: int) -> None:
        """There are no classes."""

    def hand_over(self, weights: Weights, saved: CfgNode, model: nn.Module, cfg: CfgNode) -> tuple[Weights, list[str]]:
        """The neck, the branch and, if the branch reads it, the deformable encoder. The backbone did not change."""
        reads_encoder = saved.MODEL.CARIES_DETR.BRANCH_READS_ENCODER
        if not isinstance(model, CariesDETR) or reads_encoder != cfg.MODEL.CARIES_DETR.BRANCH_READS_ENCODER:
            raise UserError(
                f"{cfg.MODEL.WEIGHTS}: was pre-trained for another model. Train with --config {saved.RECIPE}."
            )
        if not (reads_encoder or cfg.MODEL.CARIES_DETR.TSQI):
            raise UserError(f"{cfg.MODEL.WEIGHTS}: trained only the structure branch, which is unused with TSQI off.")
        given = ("features.", "branch.", *(["deformable."] if reads_encoder else []))
        fresh = ["features.encoder.", *(key for key in own_weights(model) if not key.startswith(given))]
        return weights, fresh if cfg.MODEL.CARIES_DETR.TSQI else [*fresh, "branch."]

    def targets(self, transformed: TransformedRecord, cfg: CfgNode) -> Sample:
        return {}

    def fuse(self, votes: Sequence[Vote], size: Size, spec: ModelSpec, second_look: SecondLook | None) -> Structure:
        return Structure(votes[0].outputs["structure"], votes[0].outputs["target"])

    def match(self, record: Record, prediction: Structure, classes: Sequence[str]) -> Summary:
        return summarise(prediction)

    def evaluator(self, matches: Sequence[Summary], classes: Sequence[str]) -> StructureEvaluator:
        return StructureEvaluator(matches)

    def draw(self, picture: Picture, prediction: Structure) -> Overlay:
        maps = draw_maps(picture.pixels, {"target": prediction.target, "prediction": prediction.predicted})
        return maps, f"L1 {100 * prediction.error:.2f} hundredths"

    def draw_match(
        self,
        picture: Picture,
        record: Record,
        match: Summary,
        classes: Sequence[str],
        thresholds: Mapping[str, float],
    ) -> tuple[Overlay, Overlay]:
        photo = Image.fromarray(picture.pixels)
        return (photo, ""), (photo, f"L1 {100 * match[0]:.2f} hundredths")

    def writer(self, folder: Path, classes: Sequence[Category]) -> ErrorWriter:
        return ErrorWriter(folder)


TASKS[PRETRAIN] = Pretraining()
