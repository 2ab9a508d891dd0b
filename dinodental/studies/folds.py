"""``train --folds``: a run for each fold, and one report of their out-of-fold predictions."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path

from detectron2.utils import comm

from dinodental.arguments.training import TrainArguments
from dinodental.console import say
from dinodental.data.formats.classes import align
from dinodental.errors import UserError
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.masks import MaskMatch
from dinodental.evaluation.thresholds import OperatingPoint
from dinodental.files import read_json, write_json
from dinodental.images.inputs import find_images
from dinodental.inference.task import Thresholded
from dinodental.outputs.images_file import write_statuses
from dinodental.reporting.card import write_card
from dinodental.reporting.report import report
from dinodental.run import FOLD_OPTIONS, Run, member_runs
from dinodental.structures.predictions import Findings
from dinodental.structures.records import Dataset
from dinodental.studies.out_of_fold import assess_by_fold, held_out_cohort, validating_folds
from dinodental.training.building import load_model
from dinodental.training.devices import Devices, join_torchrun, leave_group
from dinodental.training.recipes import settings_of
from dinodental.training.task import Task, get_task

NOT_KEPT = ("data", "out", "resume", "gpus", "device", "classes", "variant")  # each run keeps the last two itself

type Train = Callable[[Dataset, TrainArguments], None]


def with_kept_options(arguments: TrainArguments) -> TrainArguments:
    """On resuming a cross-validation, the options that it began with, for the folds that have not begun."""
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
        return replace(replace(before, **given), overrides=settings_of(before) | settings_of(arguments))
    if is_begun and not arguments.resume and (arguments.folds or (out / FOLD_OPTIONS).is_file()):
        raise UserError(f"{out}: already holds runs. Add --resume to continue its folds, or choose another --out.")
    if arguments.folds and not is_begun:
        if Run(out).exists():
            raise UserError(f"{out}: holds a single run, and folds need a folder of their own. Choose another --out.")
        Run(out).require_unused()
    return arguments


def _train_share(train: Train, dataset: Dataset, folds: list[TrainArguments]) -> None:
    """Each process leaves the group that launched it, and trains its own folds alone on its device."""
    rank, count = comm.get_rank(), comm.get_world_size()
    leave_group()
    for fold in folds[rank::count]:
        say(f"\nFold {fold.fold}")
        train(dataset, fold)


def train_folds(train: Train, dataset: Dataset, arguments: TrainArguments, count: int) -> None:
    out, device = Path(arguments.out), arguments.device or settings_of(arguments).get("MODEL.DEVICE", "auto")
    join_torchrun(device)
    if comm.get_world_size() > 1:
        raise UserError("--folds: does not go with torchrun. Give --gpus, which shares the folds out.")
    Devices(arguments.gpus).check(device)
    runs = [Run(out / f"fold{number}") for number in range(1, count + 1)]
    if others := {run.folder.name for run in member_runs(out)} - {run.folder.name for run in runs}:
        raise UserError(f"{out / min(others)}: would become a member of the folds' ensemble. Move it out.")
    shared = replace(arguments, folds=None, gpus=1, overrides=settings_of(arguments) | {"TEST.KEEP_BEST": False})
    folds = [
        replace(shared, out=run.folder, fold=f"{number}/{count}", resume=run.exists())
        for number, run in enumerate(runs, 1)
    ]
    with Run(out).locked():
        before = read_json(out / FOLD_OPTIONS) if (out / FOLD_OPTIONS).exists() and member_runs(out) else None
        kept = {name: value for name, value in vars(arguments).items() if name not in NOT_KEPT}
        write_json(out / FOLD_OPTIONS, json.loads(json.dumps(kept, default=str)))
        try:
            Devices(min(arguments.gpus, count)).launch(_train_share, train, dataset, folds)
        except UserError:  # options that were refused are not kept
            if before:
                write_json(out / FOLD_OPTIONS, before)
            elif not member_runs(out):
                (out / FOLD_OPTIONS).unlink()
            raise
        _pool(runs, dataset, arguments.patient, device)


def _require_partition(runs: list[Run], dataset: Dataset) -> None:
    images = [image for run in runs for image in run.info().images if image["split"] != "test"]
    times = Counter((image["file"], image["digest"]) for image in images if image["split"] == "val")
    unreviewed = any(record.unreviewed for record in dataset.records)  # which every fold trains on
    allowed = (0, 1) if unreviewed else (1,)
    if wrong := [image["file"] for image in images if times[image["file"], image["digest"]] not in allowed]:
        raise UserError(
            f"{dataset.source}: {wrong[0]} is not in exactly one of the folds, so the data or the patients changed "
            "between them. Start again with another --out."
        )


def _pool(runs: list[Run], dataset: Dataset, patient: str | None, device: str) -> None:
    _require_partition(runs, dataset)
    whole, info = Run(runs[0].folder.parent), runs[0].info()
    task = get_task(info.task)
    dataset = task.prepare(align(dataset, info.categories))
    cohort = held_out_cohort(runs, dataset, patient)
    say(f"\nThe {len(runs)} folds together, each image by the fold that held it out:")
    folds = validating_folds(runs, dataset.records, cohort.grouping)
    models = ((run.folder.name, load_model(run.folder, device)) for run in runs)
    assessment = assess_by_fold(whole.folder.absolute().name, task, dataset, cohort, folds, models)
    point = OperatingPoint.of(assessment)
    _write_predictions(whole.validation, task, assessment, point, dataset)
    write_card(whole.folder / "model_card.md", report(assessment, point, whole.validation, None), assessment)
    say(f"The folds are in {whole.folder}, which predicts as an ensemble. It has seen all these images.")


def _write_predictions(
    folder: Path, task: Task, assessment: Assessment, point: OperatingPoint, dataset: Dataset
) -> None:
    """As ``predict`` would, with each image at the thresholds that the other folds chose."""
    folder.mkdir(exist_ok=True)
    writer, entries, statuses = task.writer(folder, dataset.classes), [], []
    for index, image in enumerate(find_images(assessment.cohort.paths)):
        match = assessment.matches[index]
        prediction = match.segmentation() if isinstance(match, MaskMatch) else match[1]
        if isinstance(task, Thresholded) and not isinstance(prediction, Findings):  # which keep their scores
            prediction = task.above(prediction, point.for_image(assessment, index))
        entries.append(writer.entry(image.name, image.stem, assessment.records[index].size, prediction))
        statuses.append((image.name, prediction.status, prediction.message))
    writer.write(entries)
    write_statuses(folder, statuses)
