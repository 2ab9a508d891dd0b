"""One source of scores in a table. Its folder is named by what it does, so identical cells of two suites are one."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from dinodental.api.pretraining import pretrain
from dinodental.arguments.training import Recipe
from dinodental.benchmark.naming import folder_name, run_folder
from dinodental.benchmark.suite import Row, Suite
from dinodental.config import dump_config, override
from dinodental.console import recording_warnings
from dinodental.data.formats import public_catalog
from dinodental.data.formats.classes import ClassRules
from dinodental.data.formats.opening import DataOptions, open_dataset
from dinodental.defaults import default_config
from dinodental.errors import UserError
from dinodental.evaluation.evaluator import Scores
from dinodental.evaluation.thresholds import OperatingPoint
from dinodental.files import read_json
from dinodental.images.layout import list_files
from dinodental.modeling.downloads import UNGATED
from dinodental.reporting.report import report
from dinodental.run import Run
from dinodental.structures.records import Category, Dataset
from dinodental.structures.task_names import PRETRAIN
from dinodental.studies.scoring import Scorable, Scoring, assess
from dinodental.training.devices import Devices
from dinodental.training.preparation import Data, start_training
from dinodental.training.recipes import build_settings
from dinodental.training.resuming import differences, under_plan_of
from dinodental.training.settings import Settings
from dinodental.training.task import get_task

PHOTOS = "pretraining-photos"  # the folder under the data root that pre-training reads
# The weight files that the papers' suites name, and the backbones that are downloaded where the data root lacks them.
DOWNLOADED = {"weights/mocov3.pth.tar": "mocov3", "weights/biomedclip.bin": "biomedclip"}
DESCRIBED_BY_FILE = tuple(f"MODEL.ENCODER.{key}" for key in ("ARCHITECTURE", "ARGS.", "MEAN", "STD"))


@cache
def why_missing(name: str, root: Path) -> str | None:
    """``name`` is a public set's, or else a path from the root; ``./dentalai`` is a path."""
    if name in public_catalog.NAMES:
        try:
            public_catalog.locate(name, root)
        except UserError as error:
            return str(error).partition(". ")[0].partition(": ")[2].replace(str(root.absolute()), "the data root")
        return None
    return None if (root / name).exists() else f"{name} is not under the data root"


def _settings(recipe: Recipe, class_count: int = 2) -> Settings:
    """The recipe's settings, for any set that serves its task."""
    classes = [Category(str(label), label) for label in range(class_count)]
    return build_settings(recipe, Dataset("", "", classes, {}, (recipe.task or "",)))


def _config_text(recipe: Recipe) -> str:
    cfg = _settings(recipe).cfg
    cfg.RECIPE = ""
    return dump_config(cfg)


def _was_trained_with(run: Run, recipe: Recipe, from_file: bool = False) -> bool:
    """Compares the run's stored config with the recipe's. ``from_file`` says that a weight file sets the encoder."""
    saved, wanted = run.config(), under_plan_of(run, _settings(recipe, len(run.info().classes)))
    others = differences(wanted, saved).keys()
    if from_file:
        return all(key.startswith(DESCRIBED_BY_FILE) for key in others)
    weights = [cfg.MODEL.ENCODER.WEIGHTS for cfg in (saved, wanted)]
    return not others and len({Path(UNGATED.get(name, name)).name for name in weights}) == 1


@dataclass(frozen=True)
class Cell(ABC):
    suite: Suite
    row: Row
    seed: int
    fold: int
    root: Path
    out: Path

    @abstractmethod
    def locate(self, cells: Path) -> Path:
        """Its folder among the others. Raises UserError if a setting is wrong."""

    @abstractmethod
    def needs(self) -> list[str]:
        """What it reads from the data root."""

    @abstractmethod
    def run(self, device: str, gpus: int) -> None: ...

    @cached_property
    def folder(self) -> Path:
        return self.locate(self.out / "cells")

    @cached_property
    def rules(self) -> ClassRules:
        name = self.row.settings.get("classes")
        return ClassRules.read(self._beside_suite(name) if name else None)

    @property
    def missing(self) -> str | None:
        return "; ".join(filter(None, (why_missing(name, self.root) for name in self.needs()))) or None

    @property
    def split(self) -> str:
        return self.row.settings.get("split", "val")

    @property
    def keeps_leaks(self) -> bool:
        """A public set keeps its published split, so that its scores compare with a paper's."""
        return self.row.settings["data"] in public_catalog.NAMES

    @property
    def scored(self) -> Path:
        """The folder of the scores, whose report is written last."""
        return self.folder / self.split.lower()

    @property
    def is_done(self) -> bool:
        return (self.scored / "report.html").is_file()

    def scores(self) -> Scores:
        return read_json(self.scored / "scores.json")

    def _beside_suite(self, name: str) -> str:
        path = self.suite.path.parent / name
        return str(path) if path.is_file() else name

    def _dataset(self) -> Dataset:
        name = self.row.settings["data"]
        source = name if name in public_catalog.NAMES else self.root / name
        return open_dataset(source, DataOptions(self.rules, root=self.root))

    def _score(self, scorable: Scorable, dataset: Dataset, run: Run | None) -> None:
        settings = self.row.settings
        scoring = Scoring(self.split, settings["task"], settings.get("patient"), keep_leaks=self.keeps_leaks)
        (assessment,) = assess([scorable], dataset, scoring)
        report(assessment, OperatingPoint.of(assessment), self.scored, run)


class TrainingCell(Cell):
    """An ordinary run, and the pre-training that it starts from."""

    @cached_property
    def recipe(self) -> Recipe:
        """Every seed has the same split, so that the spread is the training's alone."""
        settings = self.row.settings
        folds = {"SPLIT.FOLDS": self.suite.folds, "SPLIT.FOLD": self.fold} if self.suite.folds else {}
        options: dict[str, Any] = {
            key: settings.get(key) for key in ("task", "backbone", "tuning", "size", "epochs", "batch")
        }
        config = self._beside_suite(settings["config"]) if "config" in settings else None
        return Recipe(config=config, seed=self.seed, overrides={"SPLIT.SEED": 0, **folds, **settings["set"]}, **options)

    @cached_property
    def pretraining(self) -> Recipe | None:
        if not (config := self.row.settings.get("pretrain")):
            return None
        own = {key: value for key, value in self.row.settings["set"].items() if key.startswith(("PRETRAIN.", "MODEL."))}
        return Recipe(task=PRETRAIN, config=self._beside_suite(config), backbone=self.recipe.backbone, overrides=own)

    @cached_property
    def pretrained(self) -> Path | None:
        if not (recipe := self.pretraining):
            return None
        words, has_config = [PRETRAIN], partial(_was_trained_with, recipe=recipe)
        encoder = _settings(recipe).cfg.MODEL.ENCODER.NAME
        return run_folder(self.out / "cells", words, encoder, _config_text(recipe), has_config, words_suffice=True)

    @property
    def download(self) -> str | None:
        """The backbone that takes the place of the row's weight file, if the data root lacks that."""
        file = self.row.settings.get("weights")
        return DOWNLOADED[file] if file in DOWNLOADED and not (self.root / file).exists() else None

    def locate(self, cells: Path) -> Path:
        settings, encoder = self.row.settings, _settings(self.recipe).cfg.MODEL.ENCODER
        words = [settings["data"], settings["task"], settings.get("weights", encoder.NAME), encoder.TUNING]
        start = self.pretrained.name if self.pretrained else ""
        inputs = [*(settings.get(key) for key in ("data", "patient", "split", "weights")), self.rules.content, start]

        def has_config(run: Run) -> bool:
            info, first = run.info(), Path(run.config().MODEL.WEIGHTS).name
            rules = {key: value for key, value in (info.class_rules or {}).items() if key != "named"}
            has_inputs = (info.patient, rules, first) == (settings.get("patient"), self.rules.content, start)
            return has_inputs and _was_trained_with(run, self.recipe, from_file="weights" in settings)

        return run_folder(cells, words, inputs, _config_text(self.recipe), has_config, self._has_unique_file_names())

    def _has_unique_file_names(self) -> bool:
        """Whether the suite has no two sets, or weight files, of one name in different folders."""
        paths = {row.settings[key] for row in self.suite.rows for key in ("data", "weights") if key in row.settings}
        return len(paths) == len({Path(path).name for path in paths})

    def needs(self) -> list[str]:
        keys = ("data",) if self.download else ("data", "weights")
        needed = [self.row.settings[key] for key in keys if key in self.row.settings]
        return [*needed, PHOTOS] if self.pretraining else needed

    @recording_warnings()
    def run(self, device: str, gpus: int) -> None:
        settings, run, dataset = self.row.settings, Run(self.folder), self._dataset()
        if self.pretraining and self.pretrained:
            own = asdict(replace(self.pretraining, device=device))
            pretrain([self.root / PHOTOS], self.pretrained, gpus=gpus, resume=True, **own)
        recipe = replace(self.recipe, device=device, init=self.pretrained)
        if "weights" in settings:
            recipe = replace(recipe, backbone=self.download or self.root / settings["weights"])
        data = Data(dataset, settings.get("patient"), keep_leaks=self.keeps_leaks)
        start_training(data, run, recipe, Devices(gpus), resume=True)
        if not self.is_done:
            self._score(Scorable(run.folder, device), dataset, run)


class PredictionsCell(Cell):
    """Another tool's predictions for one of the set's own splits. They are scored anew whenever they change."""

    @property
    def predictions(self) -> Path:
        return self.root / self.row.settings["predictions"]

    def locate(self, cells: Path) -> Path:
        settings, path = self.row.settings, self.predictions
        get_task(settings["task"])
        if self.suite.folds or self._has_split_of_our_own():
            raise UserError("predictions are scored on the set's own split, and the other rows would be on another.")
        files = list_files(path) if path.is_dir() else [path]
        contents = [(file.name, hashlib.sha256(file.read_bytes()).hexdigest()) for file in files if file.is_file()]
        others = [settings.get(key) for key in ("data", "task", "patient", "split")]
        words = [settings["data"], settings["task"], path.stem]
        return cells / folder_name(words, contents, others, self.rules.content)

    def _has_split_of_our_own(self) -> bool:
        cfg, keys = default_config(), self.row.settings["set"]
        override(cfg, {key: value for key, value in keys.items() if key.startswith("SPLIT.")}, "set")
        return bool(cfg.SPLIT.FOLDS or cfg.SPLIT.WITHIN_TRAIN)

    def needs(self) -> list[str]:
        return [self.row.settings["data"], self.row.settings["predictions"]]

    @recording_warnings()
    def run(self, device: str, gpus: int) -> None:
        self._score(Scorable(self.predictions, device), self._dataset(), None)
