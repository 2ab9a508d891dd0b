"""From a user's options to the recipe's layer and the user's layer of a training's settings."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from dinodental.arguments.training import Recipe, TrainArguments
from dinodental.config import find_config, flatten, load_config, override, user_keys_in
from dinodental.defaults import default_config
from dinodental.errors import UserError
from dinodental.run import Run, find_run
from dinodental.structures.records import Dataset
from dinodental.structures.task_names import PRETRAIN
from dinodental.training.settings import Keys, Settings, with_resets
from dinodental.training.task import get_task

DEFAULT_RECIPE = "default"


def settings_of(recipe: Recipe) -> dict[str, Any]:
    """Its overrides, by their dotted keys."""
    return dict(flatten(recipe.overrides or {}))


def unplanned_config(run: Run) -> CfgNode:
    """The run's config as it would be without its plan, and without its teacher."""
    cfg = run.config()
    override(cfg, run.info().unplanned, str(run.info_file))
    cfg.TEACHER.RUN = ""  # which goes with that training only
    if cfg.INPUT.PLAN:
        one_pass, cfg.INPUT.WINDOWS = cfg.INPUT.WINDOWS.ONE_PASS, default_config().INPUT.WINDOWS
        cfg.INPUT.WINDOWS.ONE_PASS = one_pass  # which is the recipe's, and not the plan's
    return cfg


def build_settings(recipe: Recipe, dataset: Dataset, previous: CfgNode | None = None) -> Settings:
    """The settings before any plan. ``previous`` is an earlier run's config, which serves where none is named."""
    asked = recipe.task or settings_of(recipe).get("TASK")
    if not asked and previous and not recipe.config:
        asked = next(filter(dataset.suits, (previous.TASK, *previous.TASKS)), None)
    task = asked or dataset.tasks[0]
    if task != PRETRAIN:  # which exists only once a config has loaded its project
        get_task(task)
    cfg = _load(recipe, task, previous)
    served = [name for name in dataset.tasks if name in cfg.TASKS]
    cfg.TASK = task if asked else cfg.TASK or (served[0] if served else task)
    if cfg.TASKS and cfg.TASK not in cfg.TASKS:
        raise UserError(f"{cfg.RECIPE}: is a recipe for {' and '.join(cfg.TASKS)}, not for {cfg.TASK}.")
    require_task(dataset, cfg.TASK)
    loaded = dict(flatten(cfg))
    if cfg is not previous:
        get_task(cfg.TASK).adapt_recipe(cfg, settings_of(recipe))
    _forget_other_encoder(recipe, cfg.MODEL.ENCODER)
    own = user_keys_in(find_config(recipe.config, task)) if recipe.config else set()
    in_files = {key: value for key, value in flatten(cfg) if key in own and value == loaded.get(key)}
    user = [(cfg.RECIPE, with_resets(in_files)), *_options(recipe), ("--set", with_resets(settings_of(recipe)))]
    return Settings(cfg, user, len(dataset.classes))


def _load(recipe: Recipe, task: str, previous: CfgNode | None) -> CfgNode:
    """The config that is named, else the earlier run's if it serves the task, else the default."""
    if recipe.config or not previous:
        name = recipe.config or DEFAULT_RECIPE
        cfg = load_config(find_config(name, task))
        cfg.RECIPE = str(name)
    elif task in (previous.TASK, *previous.TASKS):
        cfg = previous
        if task != previous.TASK:
            get_task(previous.TASK).restore_recipe(cfg)
        cfg.MODEL.DEVICE, cfg.TASK = "auto", task
    else:
        cfg = _load(recipe, task, None)
        cfg.MODEL.ENCODER = previous.MODEL.ENCODER
    return cfg


def _forget_other_encoder(recipe: Recipe, encoder: CfgNode) -> None:
    """Clears what the config says of its own encoder, if the user names another."""
    name = recipe.backbone or settings_of(recipe).get("MODEL.ENCODER.NAME")
    if name and (str(name) != encoder.NAME or Path(name).exists()):
        encoder.ARCHITECTURE = encoder.WEIGHTS = ""
        encoder.ARGS.clear()
        encoder.STD = (0.0, 0.0, 0.0)


def _options(recipe: Recipe) -> list[tuple[str, Keys]]:
    """The config keys that the given options stand for."""
    width, height = (None, None) if recipe.size is None else parse_size(recipe.size)
    sizes = {"MIN_SIZE_TRAIN": [height], "MIN_SIZE_TEST": height, "MAX_SIZE_TRAIN": width, "MAX_SIZE_TEST": width}
    options: dict[str, Keys] = {
        "backbone": {"MODEL.ENCODER.NAME": recipe.backbone},
        "tuning": {"MODEL.ENCODER.TUNING": recipe.tuning},
        "epochs": with_resets({"SOLVER.EPOCHS": recipe.epochs, "TEST.EVAL_PERIOD": 0}),
        "batch": {"SOLVER.IMS_PER_BATCH": recipe.batch},
        "seed": {"SEED": recipe.seed},
        "device": {"MODEL.DEVICE": recipe.device},
        "init": {"MODEL.WEIGHTS": recipe.init},
        "size": dict(flatten({"INPUT": {**sizes, "PLAN": False}})),
        "replan": {"INPUT.PLAN": True},
    }
    given = (name for name in options if getattr(recipe, name) is not None and getattr(recipe, name) is not False)
    return [(f"--{name}", options[name]) for name in given]


def recipe_of(arguments: TrainArguments) -> Recipe:
    """Adds to the overrides the options of ``train`` that stand for config keys."""
    settings: dict[str, Any] = {
        "SPLIT.TEST_FRACTION": arguments.test_fraction,
        "TEST.SENSITIVITY": arguments.sensitivity,
        "TEACHER.RUN": arguments.teacher and str(find_run(arguments.teacher).absolute()),
    }
    if fold := arguments.fold:
        if not (match := re.fullmatch(r"(\d+)\s*/\s*(\d+)", fold.strip())):
            raise UserError(f"--fold {fold}: should be the fold and their number, like 1/5.")
        settings |= {"SPLIT.FOLD": match[1], "SPLIT.FOLDS": match[2]}
    settings["SPLIT.METHOD"] = "random" if arguments.random_split else None
    given = {key: value for key, value in settings.items() if value is not None}
    return replace(arguments, overrides=given | settings_of(arguments))


def parse_size(size: int | str | Sequence[int]) -> tuple[int, int]:
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    if not (match := re.fullmatch(r"(\d+)(?:\s*[xX×]\s*(\d+))?", text.strip())):
        raise UserError(f"--size {text}: should be the longer side, like 640, or width and height, like 1333x800.")
    return int(match[1]), int(match[2] or match[1])


def require_task(dataset: Dataset, task: str) -> None:
    if get_task(task).name not in dataset.tasks:
        raise UserError(f"{dataset.source}: its labels cannot serve {task}. They serve {', '.join(dataset.tasks)}.")
