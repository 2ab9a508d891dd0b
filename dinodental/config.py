"""Finding, loading, overriding, checking and saving a config."""

import ast
import math
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType
from typing import Any

import yaml
from detectron2.config import CfgNode, get_cfg

from dinodental.defaults import UNUSED_KEYS, default_config
from dinodental.errors import UserError, suggestion
from dinodental.files import read_yaml
from dinodental.runtime.spec import MAX_SIDE, MAX_ZOOM, MemberSpec, ModelSpec, Preprocessing, WindowPlan
from dinodental.structures.records import Category

OPEN_NODE = "MODEL.ENCODER.ARGS"  # takes keys that no default declares
BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
CHOICES: dict[str, tuple] = {
    "INPUT.RANDOM_FLIP": ("horizontal", "none"),
    "MODEL.ENCODER.POOLING": ("auto", "token", "mean", "both"),
    "MODEL.ENCODER.TUNING": ("auto", "frozen", "lora", "finetune"),
    "MODEL.PYRAMID.FINEST_STRIDE": (4, 8),
    "MODEL.SEM_SEG_HEAD.DECODER": ("upernet", "conv"),
    "SOLVER.OPTIMIZER": ("adamw", "muon"),
    "SPLIT.METHOD": ("grouped", "random"),
    "SOLVER.LR_SCHEDULER_NAME": ("WarmupCosineLR", "WarmupPolyLR", "WarmupMultiStepLR"),
}
FIXED_LENGTH = (
    "INPUT.CROP.SIZE",
    "INPUT.SCALE_RANGE",
    "INPUT.WINDOWS.REGION",
    "MODEL.ENCODER.MEAN",
    "MODEL.ENCODER.STD",
    "TEST.FRAME.BOX",
)
RANGES = {
    "DATALOADER.CACHE_MEGABYTES": (0, math.inf),
    "DATALOADER.NUM_WORKERS": (0, math.inf),
    "INPUT.CROP.FOREGROUND": (0, 1),
    "INPUT.CROP.SIZE": (32, MAX_SIDE),
    "INPUT.INTENSITY": (0, 0.9),
    "INPUT.MOSAICS": (0, 1),
    "INPUT.SHADING": (0, 0.5),
    "TEST.FAMILIAR_MARGIN": (0.5, 10),
    "INPUT.LESION_SIZE": (0, 256),
    "INPUT.MAX_SIZE_TEST": (32, MAX_SIDE),
    "INPUT.MAX_SIZE_TRAIN": (32, MAX_SIDE),
    "INPUT.MIN_SIZE_TEST": (32, MAX_SIDE),
    "INPUT.MIN_SIZE_TRAIN": (32, MAX_SIDE),
    "INPUT.SCALE_RANGE": (0.1, 4),
    "INPUT.WINDOWS.REGION": (0, 1),
    "INPUT.WINDOWS.SHARE": (0, 1),
    "INPUT.WINDOWS.SIZE": (64, MAX_SIDE),
    "INPUT.WINDOWS.ZOOM": (0, MAX_ZOOM),
    "MODEL.ENCODER.FROZEN_STAGES": (0, 3),
    "MODEL.ENCODER.LORA_BLOCKS": (0, math.inf),
    "MODEL.ENCODER.LORA_RANK": (1, math.inf),
    "MODEL.ENCODER.SCALE": (0.1, 4),
    "MODEL.ROI_HEADS.JITTERED_BOXES": (0, 100),
    "MODEL.ROI_MASK_HEAD.BATCH_SIZE_PER_IMAGE": (0, math.inf),
    "MODEL.ROI_MASK_HEAD.MARGIN": (0, 0.5),
    "MODEL.SEM_SEG_HEAD.LESION_AREA": (0, math.inf),
    "SECOND_LOOK.LENGTH": (0, 1000),
    "SECOND_LOOK.MAX_VIEWS": (1, math.inf),
    "SEED": (0, 2**32 - 1),
    "SOLVER.ACCUMULATE": (1, math.inf),
    "SOLVER.BASE_LR": (0, math.inf),
    "SOLVER.EPOCHS": (1, math.inf),
    "SOLVER.IMS_PER_BATCH": (1, math.inf),
    "SOLVER.MAX_ITER": (0, math.inf),
    "SOLVER.WEIGHT_DECAY": (0, math.inf),
    "SPLIT.FOLDS": (0, 100),
    "SPLIT.TEST_FRACTION": (0, 0.5),
    "SPLIT.VAL_FRACTION": (0.05, 0.45),
    "TEACHER.FEATURE_WEIGHT": (0, math.inf),
    "TEST.DETECTIONS_PER_IMAGE": (1, math.inf),
    "TEST.FRAME.BOX": (0, 1),
    "TEST.SENSITIVITY": (0, 1),
    "UNLABELLED.INTENSITY": (0, 0.9),
    "UNLABELLED.MAX_IMAGES": (0, math.inf),
    "UNLABELLED.MAX_VIEWS": (1, math.inf),
    "UNLABELLED.SHARE": (0, 1),
    "UNLABELLED.START": (0, 0.9),
    "UNLABELLED.TILTED": (0, 1),
}


def _shipped_folder() -> Path:
    return Path(str(files("dinodental.configs") / "__init__.py")).parent


def find_config(name: str | Path, task: str) -> Path:
    """The file for ``--config NAME``: a user's file, a shipped folder's file for ``task``, or a shipped file.

    A shipped file with a hyphen in its name is a recipe of its own, and needs no folder before it.
    """
    shipped = _shipped_folder()
    by_stem = [path for path in shipped.glob("*/*.yaml") if path.stem == name and "-" in path.stem]
    for path in (Path(name), shipped / name / f"{task}.yaml", shipped / f"{name}.yaml", shipped / name, *by_stem):
        if path.is_file():
            return path
    recipes = sorted(
        {path.parent.name for path in shipped.glob("*/detect.yaml")}
        | {path.stem for path in shipped.glob("*/*-*.yaml")}
    )
    names = [path.relative_to(shipped).with_suffix("").as_posix() for path in shipped.glob("*/*.yaml")]
    hint = suggestion(str(name), recipes + names) or f" The shipped recipes are {', '.join(recipes)}."
    raise UserError(f"{name}: there is no such config file or recipe.{hint}")


def load_config(path: Path) -> CfgNode:
    cfg = default_config()
    for file, content in _files_of(path):
        override(cfg, content, str(file))
    return cfg


def user_keys_in(path: Path) -> set[str]:
    """The keys whose values come from a user's own file: this one, or any that it has as a ``_BASE_``."""
    last = {key: file for file, content in _files_of(path) for key, _ in flatten(content)}
    return {key for key, file in last.items() if not file.resolve().is_relative_to(_shipped_folder().resolve())}


def _files_of(path: Path, children: tuple[Path, ...] = ()) -> Iterator[tuple[Path, dict[str, Any]]]:
    """A config file's bases and then the file itself, each with its content."""
    if path.resolve() in children:
        raise UserError(f"{path}: is its own _BASE_. Remove the cycle.")
    content = read_yaml(path)
    bases = content.pop("_BASE_", [])
    for base in map(str, bases if isinstance(bases, list) else [bases]):
        try:
            base_path = path.parent / base if (path.parent / base).is_file() else find_config(base, "")
        except UserError:
            raise UserError(f"{path}: its _BASE_ {base} is neither beside it nor a shipped config file.") from None
        yield from _files_of(base_path, (*children, path.resolve()))
    yield path, content


def spec_of(cfg: CfgNode, classes: Sequence[Category]) -> ModelSpec:
    """The spec of the model that a config describes, as yet without thresholds and familiarity."""
    sizes, names = cfg.INPUT, tuple(category.name for category in classes)
    member = MemberSpec(
        classes=names,
        preprocessing=Preprocessing(
            short_side=sizes.MIN_SIZE_TEST,
            long_side=sizes.MAX_SIZE_TEST,
            stretch=sizes.STRETCH,
            window=sizes.CROP.SIZE if sizes.CROP.ENABLED else None,
        ),
        plan=WindowPlan(**{key.lower(): value for key, value in sizes.WINDOWS.items()}),
        frame=cfg.TEST.FRAME.BOX if cfg.TEST.FRAME.ENABLED else None,
    )
    return ModelSpec(
        task=cfg.TASK,
        classes=names,
        class_ids=tuple(category.id for category in classes),
        flip=cfg.TEST.FLIP,
        sensitivity=cfg.TEST.SENSITIVITY,
        most_findings=cfg.TEST.DETECTIONS_PER_IMAGE,
        members=(member,),
    )


def load_project(name: str, origin: str = "PROJECT") -> ModuleType:
    """Imports one of the installed projects, which registers its models. A config can name no other module."""
    projects = [module.name for module in iter_modules(import_module("dinodental.projects").__path__)]
    if name not in projects:
        raise UserError(f"{origin}: there is no project named {name!r}. Choose from {', '.join(projects)}.")
    return import_module(f"dinodental.projects.{name}")


def flatten(node: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def override(cfg: CfgNode, values: Mapping[str, Any], origin: str) -> None:
    """Sets dotted or nested keys, reading each value as the type of its default. ``origin`` is named in errors."""
    if values.get("PROJECT", cfg.PROJECT) != cfg.PROJECT:
        load_project(str(values["PROJECT"]), origin).add_config(cfg)
    known = dict(flatten(cfg))
    for key, value in flatten(values):
        *parents, leaf = key.split(".")
        if key not in known and ".".join(parents) != OPEN_NODE:
            raise UserError(f"{origin}: {key} is not a config key.{suggestion(key, known)}")
        try:
            value = _coerce(value, known.get(key))
        except (ValueError, TypeError, OverflowError):
            raise UserError(f"{origin}: {key} cannot be {value!r}. It takes a value like {known[key]!r}.") from None
        _check(key, value, known.get(key), origin)
        node = cfg
        for parent in parents:
            node = node[parent]
        node[leaf] = value


def keys_of(settings: Sequence[str]) -> dict[str, str]:
    """From a list of KEY=VALUE."""
    return {key: value for key, _, value in (setting.partition("=") for setting in settings)}


def _literal(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_literal(item) for item in value]
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval({"true": "True", "false": "False", "null": "None"}.get(value, value))
    except (ValueError, SyntaxError):
        return value


def _coerce(value: Any, default: Any) -> Any:
    if isinstance(default, list | tuple):
        items = _literal(value) if isinstance(value, str) else value
        if isinstance(items, str):
            items = [item.strip() for item in items.strip("[]()").split(",") if item.strip()]
        items = items if isinstance(items, list | tuple) else [items]
        if default and isinstance(default[0], list | tuple):
            return type(default)(_coerce(item, [0.0]) for item in items)
        return type(default)(_coerce(item, default[0] if default else "") for item in items)
    if isinstance(default, bool):
        if str(value).lower() not in BOOLEANS:
            raise ValueError(value)
        return BOOLEANS[str(value).lower()]
    if isinstance(default, int | float):
        number = float(value)
        if not math.isfinite(number) or (isinstance(default, int) and not number.is_integer()):
            raise ValueError(value)
        return type(default)(number)
    if isinstance(default, str):
        if isinstance(value, list | tuple):
            raise TypeError(value)
        return str(value)
    return _literal(value)


def _check(key: str, value: Any, previous: Any, origin: str) -> None:
    if key in UNUSED_KEYS and value != previous:
        instead = f" Set {UNUSED_KEYS[key]} instead." if UNUSED_KEYS[key] else ""
        raise UserError(f"{origin}: {key} is a Detectron2 key that dinodental does not use.{instead}")
    if key in CHOICES and value not in CHOICES[key]:
        raise UserError(f"{origin}: {key} cannot be {value!r}. Choose from {', '.join(map(str, CHOICES[key]))}.")
    if key in FIXED_LENGTH and len(value) != len(previous):
        raise UserError(f"{origin}: {key} takes {len(previous)} numbers, like {previous!r}.")
    if key in RANGES:
        low, high = RANGES[key]
        numbers = value if isinstance(value, list | tuple) else [value]
        if not numbers or not all(low <= number <= high for number in numbers):
            limits = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise UserError(f"{origin}: {key} cannot be {value!r}. It must be {limits}.")


def dump_config(cfg: CfgNode) -> str:
    """YAML that gives ``cfg`` back. Keys that nobody moved off Detectron2's default are left out, because
    Detectron2's versions do not have the same ones."""
    stock, ours = dict(flatten(get_cfg())), dict(flatten(default_config()))
    tree: dict[str, Any] = {}
    for key, value in flatten(cfg):
        if key not in stock or not value == stock[key] == ours[key]:
            *parents, leaf = key.split(".")
            node = tree
            for parent in parents:
                node = node.setdefault(parent, {})
            node[leaf] = list(value) if isinstance(value, tuple) else value
    return yaml.safe_dump(tree, default_flow_style=None, allow_unicode=True, width=100)
