"""What the commands need of a task."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from detectron2.config import CfgNode
from torch import nn

from dinodental.data.batches import Sample
from dinodental.data.records import Category, Dataset, Record, Size
from dinodental.data.splits import VALIDATION_SHARE
from dinodental.data.views import View
from dinodental.evaluation.predictions import Scores
from dinodental.modeling.saved import find_encoder, own_weights
from dinodental.modeling.weight_files import Weights
from dinodental.reporting.overlays import Overlay


class Writer[P](Protocol):
    """Writes a ``predict`` folder's data files."""

    def add(self, name: str, stem: str, size: Size, prediction: P) -> None: ...

    def close(self) -> None: ...


class Task[P](ABC):
    """``P`` is the task's prediction for one image."""

    name: str
    architecture: str  # in Detectron2's META_ARCH_REGISTRY, where the config names none
    has_threshold = False  # whether --threshold means anything
    headline: Sequence[tuple[str, str]]  # the (group, key) pairs of the scores whose mean picks the best epoch
    lower_is_better = False
    validation_share = VALIDATION_SHARE  # of a set that has no val split
    output_layers: tuple[
        str, ...
    ]  # the prefixes of the weights that depend on the classes, unless the model has its own
    optional_layers: tuple[str, ...] = ()  # those that a run of a related task may lack, or have to spare
    shown_note: str  # tells the reader of the pictures what they show; {threshold} is filled in

    def prepare(self, dataset: Dataset) -> Dataset:
        """The set with its labels in the form that this task reads."""
        return dataset

    def adapt_recipe(self, cfg: CfgNode, overrides: Mapping[str, Any]) -> None:  # noqa: B027
        """Changes a recipe that has just been loaded, before the user's options and ``overrides`` apply."""

    def restore_recipe(self, cfg: CfgNode) -> None:  # noqa: B027
        """Undoes ``adapt_recipe`` in a run's config, for a training of another task that starts from the run."""

    def hand_over(self, weights: Weights, saved: CfgNode, model: nn.Module, cfg: CfgNode) -> tuple[Weights, list[str]]:
        """What a run of this task gives to another kind of model, and the prefixes that stay new there: by default
        it gives the encoder alone. ``saved`` is the run's config, and ``cfg`` the model's."""
        prefix, inner = find_encoder(model)[0] + "model.", "encoder.model."
        given = {prefix + key.partition(inner)[2]: value for key, value in weights.items() if inner in key}
        return given, [key for key in own_weights(model) if not key.startswith(prefix)]

    @abstractmethod
    def configure(self, cfg: CfgNode, class_count: int) -> None:
        """Sets the keys that follow from the task and the data."""

    @abstractmethod
    def targets(self, view: View, cfg: CfgNode) -> Sample:
        """What the model is to learn from a view, under the keys that it reads."""

    @abstractmethod
    def predict(self, model: nn.Module, cfg: CfgNode, image: np.ndarray, classes: Sequence[str]) -> P: ...

    def limit(self, prediction: P, threshold: float) -> P:
        """The prediction under a user's ``--threshold``."""
        return prediction

    def compare(self, record: Record, prediction: P, class_count: int) -> Any:
        """All that ``score`` needs of one image, small enough to keep for a whole set."""
        return record, prediction

    @abstractmethod
    def score(self, compared: Sequence[Any], classes: Sequence[str]) -> Scores: ...

    @abstractmethod
    def draw(self, image: np.ndarray, prediction: P, thresholds: Mapping[str, float]) -> Overlay: ...

    @abstractmethod
    def writer(self, folder: Path, classes: Sequence[Category]) -> Writer[P]: ...
