"""From a user's options to the config of a run."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from dinodental.arguments.training import Recipe, TrainArguments
from dinodental.config import find_config, flatten, is_shipped, load_config, override, settings_with_windows
from dinodental.console import warn
from dinodental.defaults import default_config
from dinodental.errors import UserError
from dinodental.files import read_yaml
from dinodental.modeling.names import resolve_encoder
from dinodental.run import Run
from dinodental.structures.records import Dataset
from dinodental.training.task import PRETRAIN, get_task

DEFAULT_RECIPE = "default"
# What may differ when a run is resumed. The base weights may have moved; their digest is checked instead.
RESUMABLE_KEYS = (
    "DATALOADER.CACHE_MEGABYTES",
    "DATALOADER.NUM_WORKERS",
    "DATASETS.",
    "INPUT.SET_WITH_WINDOWS",
    "MODEL.DEVICE",
    "MODEL.ENCODER.NAME",
    "MODEL.ENCODER.WEIGHTS",
    "MODEL.WEIGHTS",
    "OUTPUT_DIR",
    "RECIPE",
    "SOLVER.ACCUMULATE",
    "SOLVER.AMP.",
    "SOLVER.BASE_LR",
    "SOLVER.CHECKPOINT_",
    "SOLVER.COMPILE",
    "SOLVER.EPOCH",
    "SOLVER.MAX_ITER",
    "SOLVER.RECOMPUTE",
    "TASKS",
    "TEST.EVAL_PERIOD",
)
# What a plan fills in, and what the shipped recipes have gained since the first release.
PLANNED_KEYS = (
    "INPUT.PLAN",
    "INPUT.WINDOWS.",
    "MODEL.PROPOSAL_GENERATOR.NAME",
    "MODEL.ROI_HEADS.IOU_THRESHOLDS",
    "TEST.MASK_THRESHOLDS",
)
LENGTH_KEYS = ("SOLVER.MAX_ITER", "SOLVER.EPOCH", "TEST.EVAL_PERIOD")  # which a plan leaves to a user who sets a length


def settings_of(recipe: Recipe) -> dict[str, Any]:
    """Its overrides, by their dotted keys."""
    return dict(flatten(recipe.overrides or {}))


def own_keys(recipe: Recipe) -> dict[str, Any]:
    """What the user has set, in a config file of their own or by overrides."""
    is_own = recipe.config and Path(recipe.config).is_file() and not is_shipped(Path(recipe.config))
    return dict(flatten(read_yaml(Path(str(recipe.config))) if is_own else {})) | settings_of(recipe)


def build_config(recipe: Recipe, dataset: Dataset, earlier: Run | None) -> CfgNode:
    """The resolved config. ``earlier`` is the run that is resumed or started from, whose config is the default."""
    asked = recipe.task or settings_of(recipe).get("TASK")
    previous = earlier.config() if earlier else None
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
    chosen = get_task(cfg.TASK)
    if cfg is not previous:
        chosen.adapt_recipe(cfg, settings_of(recipe))
    _apply(recipe, cfg)
    cfg.MODEL.META_ARCHITECTURE = cfg.MODEL.META_ARCHITECTURE or chosen.architecture
    chosen.configure(cfg, len(dataset.classes))
    resolve_encoder(cfg.MODEL.ENCODER)
    return cfg


def _load(recipe: Recipe, task: str, previous: CfgNode | None) -> CfgNode:
    """The config before the options: the one named, else the earlier run's if it serves, else the default."""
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


def resumed_config(recipe: Recipe, dataset: Dataset, run: Run) -> CfgNode:
    """The run's own config, under the options that may change it. A --config is only checked against it."""
    saved = dict(flatten(run.config()))
    cfg = build_config(replace(recipe, config=None, task=recipe.task or saved["TASK"]), dataset, run)
    kept = dict(flatten(cfg))
    # The recipe that the run was started with may have changed since, or its plan may have filled it in.
    is_another = recipe.config and (str(recipe.config) != saved["RECIPE"] or Path(recipe.config).is_file())
    named = _unplanned(build_config(replace(recipe, task=cfg.TASK), dataset, run), cfg, recipe) if is_another else {}
    for key, value in (*kept.items(), *named.items()):
        if value not in (saved.get(key), "auto") and not key.startswith(RESUMABLE_KEYS):
            raise UserError(
                f"{run.config_file}: has {key} = {saved.get(key)}, and resuming cannot change it to {value}. "
                f"Leave that option out, or start a new run with --init {run.folder}."
            )
        if key.startswith("SOLVER.") and value != kept[key]:
            warn(f"the run keeps its own {key} = {kept[key]}, not the config's {value}. --set can change it.")
    return cfg


def _unplanned(named: CfgNode, saved: CfgNode, recipe: Recipe) -> dict[str, Any]:
    """The keys of a config that the plan of the ``saved`` one cannot have changed."""
    changed = settings_with_windows(named).keys() - own_keys(recipe).keys() if saved.INPUT.WINDOWS.ZOOM else ()
    return {key: value for key, value in flatten(named) if not key.startswith(PLANNED_KEYS) and key not in changed}


def _apply(recipe: Recipe, cfg: CfgNode) -> None:
    encoder, had_plan = cfg.MODEL.ENCODER, cfg.INPUT.PLAN
    name = recipe.backbone or settings_of(recipe).get("MODEL.ENCODER.NAME")
    if name and (str(name) != encoder.NAME or Path(name).exists()):
        encoder.ARCHITECTURE = encoder.WEIGHTS = ""
        encoder.ARGS.clear()
        encoder.STD = (0.0, 0.0, 0.0)
    if recipe.epochs is not None:
        cfg.SOLVER.MAX_ITER = cfg.TEST.EVAL_PERIOD = 0
    if "SOLVER.MAX_ITER" in settings_of(recipe):
        cfg.SOLVER.EPOCH_LIMIT = 0
    if recipe.epochs is not None or {"SOLVER.MAX_ITER", "SOLVER.EPOCHS"} & own_keys(recipe).keys():
        cfg.INPUT.SET_WITH_WINDOWS = tuple(s for s in cfg.INPUT.SET_WITH_WINDOWS if not s.startswith(LENGTH_KEYS))
    options = {
        "--backbone": ("MODEL.ENCODER.NAME", recipe.backbone),
        "--tuning": ("MODEL.ENCODER.TUNING", recipe.tuning),
        "--epochs": ("SOLVER.EPOCHS", recipe.epochs),
        "--batch": ("SOLVER.IMS_PER_BATCH", recipe.batch),
        "--seed": ("SEED", recipe.seed),
        "--device": ("MODEL.DEVICE", recipe.device),
        "--init": ("MODEL.WEIGHTS", recipe.init),
    }
    for option, (key, value) in options.items():
        if value is not None:
            override(cfg, {key: value}, option)
    if recipe.size is not None:
        width, height = parse_size(recipe.size)
        sizes = {
            "MIN_SIZE_TRAIN": [height],
            "MIN_SIZE_TEST": height,
            "MAX_SIZE_TRAIN": width,
            "MAX_SIZE_TEST": width,
        }
        override(cfg, {"INPUT": {**sizes, "PLAN": False}}, "--size")
    override(cfg, settings_of(recipe), "--set")
    if not cfg.INPUT.PLAN:
        cfg.INPUT.SET_WITH_WINDOWS = ()
    if had_plan and not cfg.INPUT.PLAN and "INPUT.WINDOWS.ZOOM" not in own_keys(recipe):
        cfg.INPUT.WINDOWS = default_config().INPUT.WINDOWS  # which the plan of the run in --init has filled in


def recipe_of(arguments: TrainArguments) -> Recipe:
    """With the options that stand for config keys among its overrides."""
    settings: dict[str, Any] = {
        "SPLIT.TEST_FRACTION": arguments.test_fraction,
        "TEST.SENSITIVITY": arguments.sensitivity,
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
