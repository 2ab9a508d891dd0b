"""Telling what a path that stands for a model, or for its predictions, is."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from dinodental.errors import UserError
from dinodental.run import FOLD_OPTIONS, Run, find_model, member_runs, saved_weights
from dinodental.runtime.onnx_backend import is_exported


@dataclass(frozen=True)
class Source:
    kind: Literal["run", "folds", "ensemble", "onnx", "predictions"]  # an ensemble is any other folder of runs
    path: Path
    runs: tuple[Run, ...] = ()  # those that predict
    weights: tuple[Path, ...] = ()  # the weight file of each

    @property
    def is_model(self) -> bool:
        return self.kind != "predictions"

    @property
    def run(self) -> Run | None:
        """The run, if it is a single one."""
        return self.runs[0] if self.kind == "run" else None

    @property
    def members(self) -> tuple[Run, ...]:
        """The runs, if it is a folder of them."""
        return () if self.run else self.runs


def open_source(name: str | Path) -> Source:
    """Says what a path or a shipped run's name is. Whatever exists and is no model is taken for predictions."""
    path = find_model(name)
    if is_exported(path):
        return Source("onnx", path)
    if not path.exists():
        raise UserError(f"{path}: there is no such run folder or file. Check the path.")
    if members := member_runs(path):
        weights = tuple(saved_weights(run.folder)[1] for run in members)
        return Source("folds" if (path / FOLD_OPTIONS).is_file() else "ensemble", path, tuple(members), weights)
    if Run(path).exists() or path.suffix == ".safetensors":
        run, file = saved_weights(path)
        return Source("run", path, (run,), (file,))
    return Source("predictions", path)
