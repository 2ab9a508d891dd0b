"""``train --folds``: the options and the folds are written down once, and then a run is trained for each fold."""

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from detectron2.utils import comm

from dinodental.arguments.training import TrainArguments
from dinodental.console import say
from dinodental.errors import UserError
from dinodental.files import file_digest, read_json, write_json
from dinodental.run import FOLD_OPTIONS, Run, member_runs
from dinodental.training.devices import Devices, join_torchrun, leave_group
from dinodental.training.preparation import Data, Start, start_training
from dinodental.training.recipes import recipe_of, settings_of
from dinodental.training.resuming import resumed_config
from dinodental.training.settings import RESETS

SPLITS_FILE = "splits.json"  # each image's digest, and the fold that holds it out, or its split in every fold
NOT_KEPT = ("data", "out", "resume", "gpus", "device", "classes", "variant")  # each run keeps the last two itself

type Fold = tuple[Data, TrainArguments]


def with_kept_options(arguments: TrainArguments) -> TrainArguments:
    """Adds the options that a resumed cross-validation has had so far, so that all its folds get the same."""
    out, is_begun = Path(arguments.out), bool(member_runs(arguments.out))
    if is_begun and (out / FOLD_OPTIONS).is_file() and arguments.resume:
        kept = read_json(out / FOLD_OPTIONS)
        try:
            before = replace(arguments, **{name: value for name, value in kept.items() if name not in NOT_KEPT})
        except (AttributeError, TypeError):
            raise UserError(
                f"{out / FOLD_OPTIONS}: is damaged. Remove it, and give all the first options again."
            ) from None
        if arguments.folds not in (None, before.folds):
            raise UserError(f"--folds {arguments.folds}: {out} was begun with {before.folds}. Choose another --out.")
        given = {own.name: value for own in fields(arguments) if (value := getattr(arguments, own.name)) != own.default}
        has_length = arguments.epochs is not None or RESETS.keys() & settings_of(arguments).keys()
        if has_length:  # which takes the place of the earlier one, in whichever way either was given
            overrides = {key: value for key, value in settings_of(before).items() if key not in RESETS}
            before = replace(before, epochs=None, overrides=overrides)
        return replace(replace(before, **given), overrides=settings_of(before) | settings_of(arguments))
    if is_begun and not arguments.resume and (arguments.folds or (out / FOLD_OPTIONS).is_file()):
        raise UserError(f"{out}: already holds runs. Add --resume to continue its folds, or choose another --out.")
    if arguments.folds and not is_begun:
        if Run(out).exists():
            raise UserError(f"{out}: holds a single run, and folds need a folder of their own. Choose another --out.")
        Run(out).require_unused()
        if (out / SPLITS_FILE).exists() and not (out / FOLD_OPTIONS).exists():
            raise UserError(f"{out / SPLITS_FILE}: would be overwritten by the folds. Choose another --out.")
    return arguments


def _deal(data: Data, first: TrainArguments, count: int) -> list[dict[str, Any]]:
    """The entries of ``splits.json``. ``first`` has the options of the first fold."""
    start = Start.of(data, recipe_of(first))
    places: dict[Path, int | str] = {}
    for number in range(1, count + 1):
        for split, records in start.split(number).splits.items():
            for record in records:
                places[record.path] = number if split == "val" else places.get(record.path, split)
    records = data.dataset.records
    return [{"file": r.name, "digest": file_digest(r.path), "fold": places.get(r.path, "unused")} for r in records]


def _splits_by_fold(path: Path, data: Data, count: int) -> list[dict[Path, str]]:
    """Reads ``splits.json``, which must list the images of the set."""
    records = data.dataset.records
    try:
        digests, places = zip(*((entry["digest"], entry["fold"]) for entry in read_json(path)), strict=True)
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{path}: is damaged. Restore it, or start again with another --out.") from None
    if list(digests) != [file_digest(record.path) for record in records]:
        raise UserError(
            f"{data.dataset.source}: its images are not those that the folds in {path} were dealt from. "
            "Restore them, or start again with another --out."
        )
    return [
        {
            r.path: "val" if own == number else "test" if own == "test" else "train"
            for r, own in zip(records, places, strict=True)
        }
        for number in range(1, count + 1)
    ]


def train_share(folds: list[Fold]) -> None:
    """Each process leaves the group that launched it, and trains its own folds alone on its device."""
    rank, count = comm.get_rank(), comm.get_world_size()
    leave_group()
    for data, fold in folds[rank::count]:
        say(f"\nFold {fold.fold}")
        start_training(data, Run(fold.out), recipe_of(fold), Devices(), fold.resume)


def train_folds(data: Data, arguments: TrainArguments, count: int) -> list[Run]:
    """Trains the folds that are not finished, and returns them all. The caller holds the lock of their folder."""
    out, device = Path(arguments.out), arguments.device or settings_of(arguments).get("MODEL.DEVICE", "auto")
    join_torchrun(device)
    if comm.get_world_size() > 1:
        raise UserError("--folds: does not go with torchrun. Give --gpus, which shares the folds out.")
    Devices(arguments.gpus).check(device)
    runs, begun = [Run(out / f"fold{number}") for number in range(1, count + 1)], member_runs(out)
    if others := {run.folder.name for run in begun} - {run.folder.name for run in runs}:
        raise UserError(f"{out / min(others)}: would become a member of the folds' ensemble. Move it out.")
    shared = replace(arguments, folds=None, gpus=1, overrides=settings_of(arguments) | {"TEST.KEEP_BEST": False})
    options = [replace(shared, out=r.folder, fold=f"{n}/{count}", resume=r.exists()) for n, r in enumerate(runs, 1)]
    for run, own in zip(runs, options, strict=True):
        if run.exists():  # options that a fold would refuse must not be kept
            resumed_config(recipe_of(own), data.dataset, run)
    if not (begun and (out / SPLITS_FILE).exists()):
        write_json(out / SPLITS_FILE, _deal(data, options[0], count))
    splits = _splits_by_fold(out / SPLITS_FILE, data, count)
    kept = {name: value for name, value in vars(arguments).items() if name not in NOT_KEPT}
    write_json(out / FOLD_OPTIONS, json.loads(json.dumps(kept | {"metadata": data.metadata}, default=str)))
    Run(out).report.unlink(missing_ok=True)  # which marks finished folds
    folds = [(replace(data, splits=own), fold) for own, fold in zip(splits, options, strict=True)]
    try:
        Devices(min(arguments.gpus, count)).launch(train_share, folds)
    except UserError:
        if not member_runs(out):
            for name in (FOLD_OPTIONS, SPLITS_FILE):
                (out / name).unlink()
        raise
    return runs
