"""What ``tools/train_net.py`` does with Detectron2's arguments."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.utils import comm

from dinodental.arguments.training import Recipe
from dinodental.config import find_config, load_config, override
from dinodental.data.formats import catalog
from dinodental.data.formats.classes import ClassRules
from dinodental.data.formats.opening import DataOptions, join_datasets, open_dataset
from dinodental.errors import UserError
from dinodental.evaluation.thresholds import OperatingPoint
from dinodental.reporting.report import report
from dinodental.run import Run, saved_weights
from dinodental.structures.records import Dataset
from dinodental.structures.task_names import INSTANCE
from dinodental.studies.scoring import Scorable, Scoring, assess
from dinodental.training.building import open_model
from dinodental.training.devices import Devices, join_torchrun
from dinodental.training.preparation import Data, start_training
from dinodental.training.recipes import DEFAULT_RECIPE


def run_arguments(args: Namespace) -> None:
    opts = args.opts or []
    if len(opts) % 2:
        raise UserError(f"{' '.join(opts)}: should be KEY VALUE pairs, with a space between key and value.")
    overrides = dict(zip(opts[::2], opts[1::2], strict=True))
    cfg = load_config(find_config(args.config_file or DEFAULT_RECIPE, overrides.get("TASK", INSTANCE)))
    override(cfg, overrides, "The command line")
    devices = Devices(args.num_gpus, args.num_machines, args.machine_rank, args.dist_url)
    if args.eval_only:
        join_torchrun(cfg.MODEL.DEVICE)
        devices.check(cfg.MODEL.DEVICE)
        devices.launch(_evaluate, cfg, overrides)
        return
    if not cfg.DATASETS.TRAIN:
        raise UserError("DATASETS.TRAIN: is empty. Give it names in Detectron2's catalog, or a folder.")
    # A folder brings its own val split, unless DATASETS.TEST names another.
    parts = [_open(name, "train", whole=not cfg.DATASETS.TEST) for name in cfg.DATASETS.TRAIN]
    parts += [_open(name, "val") for name in cfg.DATASETS.TEST]
    recipe = Recipe(config=args.config_file or None, overrides=overrides)
    start_training(Data(join_datasets(parts), keep_leaks=True), Run(cfg.OUTPUT_DIR), recipe, devices, args.resume)


def _open(name: str, split: str, whole: bool = False, rules: ClassRules | None = None) -> Dataset:
    """The set in the role ``split``: a catalog's set entirely, and of a folder its split of that name."""
    if not catalog.is_registered(name) and not Path(name).exists():
        raise UserError(f"{name}: is neither in Detectron2's catalog nor a folder. Register it, or check the name.")
    dataset = open_dataset(name, DataOptions(rules or ClassRules()))
    if whole and len(dataset.splits) > 1:
        return dataset
    if split not in dataset.splits and len(dataset.splits) > 1:
        raise UserError(f"{name}: has no {split} split, only {' and '.join(dataset.splits)}.")
    return replace(dataset, splits={split: dataset.splits.get(split, dataset.records)})


def _evaluate(cfg: CfgNode, overrides: dict[str, str]) -> None:
    """Scores MODEL.WEIGHTS, or else the run in OUTPUT_DIR, with that run's own config under the command line's keys."""
    if not cfg.DATASETS.TEST:
        raise UserError("DATASETS.TEST: is empty. Give it names in Detectron2's catalog, or a folder.")
    run, weights = saved_weights(cfg.MODEL.WEIGHTS or cfg.OUTPUT_DIR)
    own = run.config()
    override(own, overrides, "The command line")
    model = open_model(run, weights, own, cfg.MODEL.DEVICE)
    for name in cfg.DATASETS.TEST:
        dataset = _open(name, "val", whole=True, rules=ClassRules.saved_with(run))
        (assessment,) = assess([Scorable(model)], dataset, Scoring(keep_leaks=True))
        if comm.is_main_process():
            report(assessment, OperatingPoint.of(assessment), Path(cfg.OUTPUT_DIR, "inference", Path(name).name), run)
