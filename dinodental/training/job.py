"""All that a device needs for its part of a training."""

from dataclasses import dataclass, field
from typing import Any

from detectron2.config import CfgNode

from dinodental.console import recorded_warnings
from dinodental.data.splits.grouping import Grouping
from dinodental.data.unlabelled import Pool
from dinodental.run import Run, RunInfo
from dinodental.structures.records import Dataset
from dinodental.training.task import Task


@dataclass(frozen=True)
class Job:
    task: Task  # with it, a process of its own imports the tasks
    cfg: CfgNode
    dataset: Dataset
    run: Run
    info: RunInfo
    resume: bool
    cpu_advice: str | None  # said, with the time that it will take, if the training is on a CPU
    grouping: Grouping
    private: dict[str, Any]  # the names and paths that the run keeps apart
    pool: Pool
    warnings: list[str] = field(default_factory=recorded_warnings)  # so far, for a report that another process writes
