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
from dinodental.data.views import View
from dinodental.evaluation.predictions import Scores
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
    output_layers: tuple[str, ...]  # the prefixes of the weights that depend on the classes
    optional_layers: tuple[str, ...] = ()  # those that a run of a related task may lack, or have to spare
    shown_note: str  # tells the reader of the pictures what they show; {threshold} is filled in

    def prepare(self, dataset: Dataset) -> Dataset:
        """The set with its labels in the form that this task reads."""
        return dataset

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
