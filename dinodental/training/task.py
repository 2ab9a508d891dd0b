"""What training needs of a task, and the registry that ``dinodental.tasks`` and the projects fill."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from dinodental.errors import UserError, suggestion
from dinodental.inference.task import PredictionTask
from dinodental.structures.records import Dataset

if TYPE_CHECKING:  # the tasks also predict from ONNX files, where neither PyTorch nor Detectron2 is installed
    from detectron2.config import CfgNode
    from torch import nn

    from dinodental.data.loading.batches import Sample
    from dinodental.data.loading.transforms import TransformedRecord
    from dinodental.modeling.weight_files import Weights
    from dinodental.training.pseudo_labels import Labeller


class Task[P, M](PredictionTask[P, M]):
    architecture: str  # in Detectron2's META_ARCH_REGISTRY, where the config names none
    output_layers: tuple[str, ...]  # the prefixes of the weights that depend on the classes
    optional_layers: tuple[str, ...] = ()  # those that a run of a related task may lack, or have to spare

    def prepare(self, dataset: Dataset) -> Dataset:
        """The set with its labels in the form that this task reads."""
        return dataset

    def chooses_thresholds(self, cfg: CfgNode) -> bool:
        """Whether a training ends by choosing a threshold for each class."""
        return True

    def adapt_recipe(self, cfg: CfgNode, overrides: Mapping[str, Any]) -> None:
        """Changes a recipe that has just been loaded, before the user's options and ``overrides`` apply."""

    def restore_recipe(self, cfg: CfgNode) -> None:
        """Undoes ``adapt_recipe`` in a run's config, for a training of another task that starts from the run."""

    def hand_over(self, weights: Weights, saved: CfgNode, model: nn.Module, cfg: CfgNode) -> tuple[Weights, list[str]]:
        """What a run of this task gives to another kind of model, and the prefixes that stay new there: by default
        it gives the encoder alone. ``saved`` is the run's config, and ``cfg`` the model's."""
        from dinodental.modeling.saved import find_encoder, own_weights

        prefix, inner = find_encoder(model)[0] + "model.", "encoder.model."
        given = {prefix + key.partition(inner)[2]: value for key, value in weights.items() if inner in key}
        return given, [key for key in own_weights(model) if not key.startswith(prefix)]

    def labeller(self, cfg: CfgNode) -> Labeller[P]:
        """What makes labels of the teacher's predictions on unlabelled images, for a student with that config."""
        raise UserError(f"--unlabelled: {self.name} cannot learn from such images. Leave it out.")

    @abstractmethod
    def configure(self, cfg: CfgNode, class_count: int) -> None:
        """Sets the keys that follow from the task and the data."""

    @abstractmethod
    def targets(self, transformed: TransformedRecord, cfg: CfgNode) -> Sample:
        """What the model is to learn from a transformed image, under the keys that it reads."""


TASKS: dict[str, Task] = {}


def get_task(name: str) -> Task:
    if name not in TASKS:
        hint = suggestion(name, TASKS) or f" Choose from {', '.join(TASKS)}."
        raise UserError(f"--task {name}: is not a task.{hint}")
    return TASKS[name]
