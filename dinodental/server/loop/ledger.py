"""``models/models.json`` in a workspace: the models that it has had, which is in use, and the training in hand."""

from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from dinodental.files import write_json
from dinodental.structures.reviews import Checked
from dinodental.workspace.classes import Description
from dinodental.workspace.format import MODELS, read_checked

LEDGER = "models.json"


class Row(Checked):
    """One score of two models, in percent."""

    name: str
    before: float | None = None  # of the model that was in use
    after: float | None = None
    interval: tuple[float, float] | None = None  # of the difference


class CurvePoint(Checked):
    model: str
    labelled: int
    score: float


class Judgement(Checked):
    """How a new model did on the yardstick."""

    against: str  # the model that was in use; empty if there was none
    verdict: str  # as ``compare`` gives it, with the new model as b
    text: str
    images: int
    measure: str
    rows: list[Row]  # all classes, and then each
    curve: list[CurvePoint]  # earlier models too, all scored on those same images


class KnownModel(Checked):
    name: str
    task: str
    classes: list[str]
    path: str | None = None  # of a run that `serve` was given; the others are the folders of their names
    recipe: str | None = None  # None where it has the recipe of the run that it started from
    trained: datetime | None = None
    labelled: int = 0
    unlabelled: int = 0
    judgement: Judgement | None = None

    def location(self, workspace: Path) -> Path:
        return Path(self.path) if self.path else workspace / MODELS / self.name

    def fits(self, description: Description) -> bool:
        """It no longer does once one of its classes is renamed or merged."""
        return self.task == description.task and set(self.classes) <= set(description.names)


class Training(Checked):
    name: str
    recipe: str | None
    steps: int | None  # None for the recipe's own number
    start: str | None  # the model whose weights it starts from
    state: Literal["running", "stopped", "failed"] = "running"
    error: str = ""


class Outcome(Checked):
    """What the training's process leaves for the server."""

    name: str
    model: KnownModel | None = None
    error: str = ""


class Ledger(Checked):
    format_version: Literal[1] = 1
    in_use: str = ""
    models: list[KnownModel] = Field(default_factory=list)
    training: Training | None = None

    @classmethod
    def read(cls, workspace: Path) -> Self:
        path = workspace / MODELS / LEDGER
        return read_checked(cls, path) if path.exists() else cls()

    def write(self, workspace: Path) -> None:
        (workspace / MODELS).mkdir(0o700, exist_ok=True)
        write_json(workspace / MODELS / LEDGER, self.model_dump(mode="json"))

    def named(self, name: str | None) -> KnownModel | None:
        return next((model for model in self.models if model.name == name), None)
