"""Timing our way and a baseline in turns, so that both meet the same machine."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from detectron2.config import CfgNode
from torch import nn

import dinodental.tasks  # noqa: F401
from dinodental.arguments.training import Recipe
from dinodental.config import spec_of
from dinodental.inference.model import Model
from dinodental.modeling.tuning import for_prediction
from dinodental.run import RunInfo
from dinodental.structures.records import Category, Dataset
from dinodental.training.building import as_model
from dinodental.training.cpu import tuned_cpu
from dinodental.training.recipes import build_settings
from dinodental.training.trainer import Trainer


@dataclass(frozen=True)
class Contest:
    ours: Callable[[], object]
    baseline: Callable[[], object]
    rounds: int
    note: str = ""

    def run(self) -> tuple[float, float, float]:
        """The median seconds of ours and of the baseline, and the median of their ratios, after a round to warm up."""
        times = [(_seconds(self.ours), _seconds(self.baseline)) for _ in range(self.rounds + 1)][1:]
        ours, baseline = map(statistics.median, zip(*times, strict=True))
        return ours, baseline, statistics.median(theirs / mine for mine, theirs in times)


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def require(agreement: object, what: str) -> None:
    if not agreement:
        raise SystemExit(f"Ours and the baseline disagree on {what}.")


def recipe(name: str, task: str, classes: int, device: str = "cpu", **overrides: object) -> CfgNode:
    """A shipped config, with random weights."""
    dataset = Dataset("", "", [Category(str(label), label) for label in range(classes)], {}, (task,))
    settings = {"MODEL.ENCODER.WEIGHTS": "random", **overrides}
    return build_settings(Recipe(task=task, config=name, device=device, overrides=settings), dataset).cfg


def predicting(cfg: CfgNode, network: nn.Module, classes: list[str]) -> Model:
    """The network as ``load`` would give it."""
    spec = spec_of(cfg, list(map(Category, classes, range(len(classes)))))
    return as_model(for_prediction(network), cfg, RunInfo(spec))


def take_step(trainer: Trainer) -> None:
    with trainer.storage, tuned_cpu():
        trainer.run_step()
