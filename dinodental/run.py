"""The run folder and its format."""

from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import detectron2
from detectron2.config import CfgNode

from dinodental.config import dump_config, load_config
from dinodental.errors import UserError
from dinodental.files import read_json, write_json, write_text

FORMAT_VERSION = 1


def installed_versions() -> dict[str, str]:
    names = ("dinodental", "torch", "timm", "peft")
    return {**{name: version(name) for name in names}, "detectron2": detectron2.__version__}


@dataclass
class RunInfo:
    """The content of ``run.json``."""

    task: str
    classes: list[str]
    class_ids: list[int]  # the user's ids, in the order of ``classes``
    seed: int
    base_weights: dict[str, str | None]  # name and digest
    images: list[dict[str, str]]  # file, split and digest
    labels_digest: str
    class_rules: dict[str, Any] | None = None  # the content of --classes
    patient: str | None = None
    thresholds: dict[str, float] = field(default_factory=dict)  # by class, for pictures and tables
    steps: int = 0  # as of the last checkpoint
    best: dict[str, Any] | None = None  # step and score of model.safetensors
    training_seconds: float = 0.0
    versions: dict[str, str] = field(default_factory=installed_versions)
    format_version: int = FORMAT_VERSION


class Run:
    """The paths of a run's files, and access to the two that describe it."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.info_file = self.folder / "run.json"
        self.config_file = self.folder / "config.yaml"
        self.best_weights = self.folder / "model.safetensors"
        self.last_weights = self.folder / "last.safetensors"
        self.checkpoint = self.folder / "checkpoint.pth"
        self.metrics = self.folder / "metrics.json"
        self.validation = self.folder / "val"

    def exists(self) -> bool:
        return self.info_file.is_file()

    def require_unused(self) -> None:
        if self.exists():
            raise UserError(
                f"{self.folder}: already holds a run. Add --resume to continue it, or choose another --out."
            )
        for path in (
            self.config_file,
            self.validation / "scores.json",
            self.best_weights,
            self.last_weights,
            self.checkpoint,
            self.metrics,
        ):
            if path.exists():
                raise UserError(f"{path}: would be overwritten by the run. Choose another --out.")

    def info(self) -> RunInfo:
        if not self.exists():
            cause = "it has no run.json" if self.folder.exists() else "it does not exist"
            raise UserError(f"{self.folder}: is not a run folder ({cause}). Give the --out folder of a training.")
        content = read_json(self.info_file)
        try:
            if content["format_version"] > FORMAT_VERSION:
                raise UserError(f"{self.info_file}: was written by a newer dinodental. Upgrade to open it.")
            return RunInfo(**content)
        except (TypeError, KeyError):
            raise UserError(f"{self.info_file}: is damaged, or is not from dinodental.") from None

    def config(self) -> CfgNode:
        return load_config(self.config_file)

    def save_info(self, info: RunInfo) -> None:
        write_json(self.info_file, asdict(info))

    def save_config(self, cfg: CfgNode) -> None:
        write_text(self.config_file, dump_config(cfg))
