"""Holding settings against the config that a run has stored: what ``--resume`` may change, and what it may not."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from dinodental.arguments.training import Recipe
from dinodental.config import flatten
from dinodental.console import warn
from dinodental.errors import UserError, some
from dinodental.run import Run
from dinodental.structures.records import Dataset
from dinodental.training.plan import plan_of
from dinodental.training.recipes import build_settings
from dinodental.training.settings import PLAN_LISTS, Settings

type Differences = dict[str, tuple[Any, Any]]  # the saved and the new value of each key that differs

# Keys that say where and how quickly a training runs, and not what it learns. Base weights are known by their digest.
INCIDENTAL_KEYS = (
    "DATALOADER.CACHE_MEGABYTES",
    "DATALOADER.NUM_WORKERS",
    "DATASETS.",
    *(f"INPUT.{name}" for name in PLAN_LISTS),
    "MODEL.DEVICE",
    "MODEL.ENCODER.NAME",
    "MODEL.ENCODER.WEIGHTS",
    "MODEL.WEIGHTS",
    "OUTPUT_DIR",
    "RECIPE",
    "SECOND_LOOK.WEIGHTS",
    "SOLVER.CHECKPOINT_",
    "SOLVER.COMPILE",
    "SOLVER.RECOMPUTE",
    "TASKS",
    "TEACHER.RUN",
)
# Keys that a training can go on under: its length, rate and precision.
SCHEDULE_KEYS = ("SOLVER.ACCUMULATE", "SOLVER.AMP.", "SOLVER.BASE_LR", "SOLVER.EPOCH", "SOLVER.MAX_ITER", "TEST.EVAL_")


def differences(cfg: CfgNode, saved: CfgNode) -> Differences:
    """Of the keys that matter. A run has resolved its ``auto`` values."""
    before = dict(flatten(saved))
    changed = ((key, value) for key, value in flatten(cfg) if value not in (before.get(key), "auto"))
    return {key: (before.get(key), value) for key, value in changed if not key.startswith(INCIDENTAL_KEYS)}


def under_plan_of(run: Run, settings: Settings) -> CfgNode:
    """The config that these settings give with the plan that the run made."""
    return settings.with_plan(plan_of(run)).cfg


def _require_same_model(changes: Differences, run: Run) -> None:
    for key, (saved, value) in changes.items():
        if not key.startswith(SCHEDULE_KEYS):
            raise UserError(
                f"{run.config_file}: has {key} = {saved}, and resuming cannot change it to {value}. "
                f"Leave that option out, or start a new run with --init {run.folder}."
            )


def _check_named(settings: Settings, cfg: CfgNode, run: Run) -> None:
    """Holds a --config against the run, which goes on with ``cfg``. If it is the file that the run began with, only the
    user's own keys must be the same, as its shipped ``_BASE_`` may have changed."""
    named, saved = under_plan_of(run, settings), run.config()
    changes, is_other = differences(named, saved), named.RECIPE != saved.RECIPE
    _require_same_model({key: own for key, own in changes.items() if is_other or key in settings.user_keys}, run)
    if kept_keys := [key for key in changes if not key.startswith(SCHEDULE_KEYS)]:
        warn(f"the run keeps its own {some(kept_keys)}, which {named.RECIPE} now has otherwise.")
    for key, (kept, value) in differences(named, cfg).items():
        if key.startswith("SOLVER.") and key not in kept_keys:
            warn(f"the run keeps its own {key} = {kept}, not the config's {value}. --set can change it.")


def resumed_config(recipe: Recipe, dataset: Dataset, run: Run) -> CfgNode:
    """The run's own config, under the options that may change it. A --config is only checked against it."""
    saved = run.config()
    recipe = replace(recipe, task=recipe.task or saved.TASK)
    cfg = build_settings(replace(recipe, config=None), dataset, saved.clone()).cfg
    _require_same_model(differences(cfg, saved), run)
    # A shipped recipe of the same name may have changed since the run began, which is no wish of the user's.
    if recipe.config and (str(recipe.config) != saved.RECIPE or Path(recipe.config).is_file()):
        _check_named(build_settings(recipe, dataset), cfg, run)
    return cfg
