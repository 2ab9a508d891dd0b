"""Holding a run's, an exported file's or a predictions file's predictions against a set's labels."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dinodental.console import say, track, warn
from dinodental.data.formats.classes import ClassRules, align
from dinodental.errors import UserError, some
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.by_tooth import Teeth
from dinodental.evaluation.cohort import UNREADABLE, Cohort, choose_cohort
from dinodental.evaluation.subgroups import subgroups
from dinodental.images.reading import read_pixels
from dinodental.inference.dataset import assessment_of, match_all
from dinodental.inference.model import Model
from dinodental.inference.task import Localising
from dinodental.outputs.prediction_files import open_predictions, unreadable
from dinodental.run import FOLD_OPTIONS, Run, find_run, member_runs, saved_weights
from dinodental.runtime.onnx_backend import is_exported
from dinodental.structures.names import name_key
from dinodental.structures.records import Category, Dataset, Record
from dinodental.studies.models import Backbones, load_model
from dinodental.studies.out_of_fold import folds_beside, held_out_cohort, validating_folds
from dinodental.teeth.odontogram import find_teeth, tooth_labels
from dinodental.training.recipes import require_task
from dinodental.training.task import Task, get_task


def run_of(path: Path) -> Run | None:
    """The single run that a path stands for, if it does."""
    if not path.exists():
        raise UserError(f"{path}: there is no such run folder or predictions file. Check the path.")
    return saved_weights(path)[0] if Run(path).exists() or path.suffix == ".safetensors" else None


def runs_of(path: Path) -> list[Run]:
    """Those that predict: one, an ensemble's members, or none."""
    return [run] if (run := run_of(path)) else member_runs(path)


def rules_for(paths: Sequence[Path], classes: str | Path | None, variant: str | None) -> ClassRules:
    """The user's, or else those that the first run behind these paths was trained with."""
    given, runs = ClassRules.read(classes, variant), [run for p in paths for run in runs_of(p) or folds_beside(p)]
    saved = ClassRules.saved_with(runs[0]) if runs else given
    if classes or not runs:
        return replace(given, content={**({"variant": saved.variant} if saved.variant else {}), **given.content})
    return replace(saved, content=saved.content | given.content)


class Scorable:
    """A run, a folder of runs, an exported file or a predictions file."""

    def __init__(self, source: Path | Model, device: str = "auto", backbone: Backbones = None) -> None:
        self.name, self.members, self.folds = "The model", [], []
        if isinstance(source, Path):
            self.members, self.folds = member_runs(source), folds_beside(source)
            self.name = (self.folds[0].folder.parent if self.folds else source.resolve()).name
            if runs_of(source) or is_exported(source):
                source = load_model(source, device, backbone)
        self.source = source if isinstance(source, Model) else open_predictions(source)
        self.info = self.source.info if isinstance(self.source, Model) else None

    @property
    def tasks(self) -> tuple[str, ...]:
        if not isinstance(self.source, Model) and not self.folds:
            return self.source.tasks
        task = (self.info or self.folds[0].info()).task
        return ("instance", "detect") if task == "instance" else (task,)

    def predict(self, dataset: Dataset, paths: Sequence[Path], split: str) -> tuple[Dataset, Iterable[Any]]:
        """The set with the model's classes first, and a prediction for each of those images, made when it is needed."""
        if isinstance(model := self.source, Model):
            images = (read_pixels(path) for path in track(paths, "Predicting"))
            return aligned(dataset, model.info.categories, "the run"), map(model.predict, images)
        own = model.classes or dataset.numbering.get(split) or next(iter(dataset.numbering.values()))
        # --classes applies to the predictions too, unless they have the new names already, as a run's own do.
        renamed = model.classes and {name_key(category.name) for category in own} <= set(map(name_key, dataset.names))
        classes, places = ClassRules(content={} if renamed else dataset.class_rules or {}, strict=False).map(own)
        dataset = aligned(dataset, classes, str(model.path))
        by_path = {record.path: record for record in dataset.records}
        labels = {category.id: places.get(index) for index, category in enumerate(own)}
        return dataset, model.read([by_path[path] for path in paths], dataset, labels)

    def assess(self, dataset: Dataset, cohort: Cohort, task: Task, match_iou: float | None) -> Assessment:
        if isinstance(self.source, Model):
            dataset = aligned(dataset, self.source.info.categories, "the run")
            records = cohort.records(dataset)
            matches = match_all(self.source, task, records, dataset.names, shared=True)
        else:
            dataset, found = self.predict(dataset, cohort.paths, cohort.split)
            records = cohort.records(dataset)
            matches = [task.match(r, p, dataset.names) for r, p in zip(records, found, strict=True)]
        assessment = assessment_of(self.name, task, matches, dataset.names, cohort, records, self.info, match_iou)
        folds = validating_folds(self.folds, records, cohort.grouping)
        members = [run.info() for run in self.members]
        assessment = replace(assessment, members=members, folds=folds if len(folds) == len(records) else {})
        if seen := assessment.trained_on:
            has_folds = self.members and (self.members[0].folder.parent / FOLD_OPTIONS).is_file()
            cure = f" For its out-of-fold predictions, score {self.name}/val." if has_folds else ""
            warn(
                f"{self.name} was trained on {len(seen)} of these images or on their patients, "
                f"which flatters the scores: {some(seen)}.{cure}"
            )
        return assessment


def common_task(scorables: Sequence[Scorable], dataset: Dataset, asked: str | None) -> Task:
    served = [name for name in scorables[0].tasks if all(name in scorable.tasks for scorable in scorables)]
    subject = " and ".join(scorable.name for scorable in scorables)
    if not served:
        raise UserError(f"{subject}: are for different tasks, {' and '.join(p.tasks[0] for p in scorables)}.")
    if asked and get_task(asked).name not in served:
        raise UserError(f"{subject} cannot be scored as {asked}, only as {' or '.join(served)}.")
    task = get_task(asked or next(filter(dataset.suits, served), served[0]))
    require_task(dataset, task.name)
    return task


def assess(
    scorables: Sequence[Scorable],
    dataset: Dataset,
    split: str | None,
    asked: str | None,
    patient: str | None,
    match_iou: float | None = None,
    by: Sequence[str] = (),
    teeth: Model | None = None,
) -> list[Assessment]:
    """All on the same images and the same task. ``teeth`` finds those of the images whose labels have none."""
    task = common_task(scorables, dataset, asked)
    for option, given in (("--match-iou", match_iou), ("--teeth", teeth)):
        if given and not isinstance(task, Localising):
            raise UserError(f"{option}: {task.name} judges whole images, and has no lesions. Leave it out.")
    dataset = task.prepare(dataset)
    if (folds := next((own.folds for own in scorables if own.folds), None)) and not split:
        cohort = held_out_cohort(folds, dataset, patient)
    else:
        cohort = choose_cohort(
            dataset, split, next((p.info for p in scorables if p.info and p.info.images), None), patient
        )
    for scorable in scorables:
        if not isinstance(scorable.source, Model):
            cohort = cohort.without(unreadable(scorable.source, cohort.records(dataset), dataset.records), UNREADABLE)
    if not cohort.paths:
        raise UserError(f"{dataset.source}: none of these images could be read when it was predicted. Predict again.")
    cohort.require_readable()
    about, records = cohort.about, cohort.records(dataset)
    groups = dict(subgroups(records, column) for column in by)
    patients = f" of {about['units']} patients" if about["unit"] == "patient" else ""
    say(f"Scoring {task.name} on {about['images']} images{patients} from {dataset.source} ({cohort.description})")
    found_teeth = _find_teeth(teeth, records, dataset.names) if teeth else {}
    assessments = (scorable.assess(dataset, cohort, task, match_iou) for scorable in scorables)
    return [replace(own, subgroups=groups, found_teeth=found_teeth) for own in assessments]


def teeth_model(name: str | Path | None, device: str) -> Model | None:
    model = load_model(find_run(name), device) if name else None
    if model and not model.finds_teeth:
        raise UserError(f"--teeth {name}: should be a detect or instance run of FDI numbers, or of a class Tooth.")
    return model


def _find_teeth(model: Model, records: Sequence[Record], classes: Sequence[str]) -> dict[Path, Teeth]:
    labels = tooth_labels(classes)
    if len(labels) == len(classes):
        raise UserError("--teeth: the labels have only teeth, and no lesions to place on them. Leave it out.")
    lacking = [record for record in records if not any(each.label in labels for each in record.annotations)]
    if not lacking:
        say("The labels have the teeth of every image, so --teeth is not used.")
    teeth, unfamiliar = {}, []
    for record in track(lacking, "Finding teeth"):
        found = model.predict(record.path)
        teeth[record.path] = find_teeth(found, model.thresholds())
        if found.unfamiliar:
            unfamiliar.append(record.name)
    if unfamiliar:
        warn(
            f"--teeth: {len(unfamiliar)} images are unfamiliar to that model, so check their teeth: {some(unfamiliar)}."
        )
    return teeth


def aligned(dataset: Dataset, classes: list[Category], owner: str) -> Dataset:
    result = align(dataset, classes)
    unknown = result.names[len(classes) :]
    if unknown and len(unknown) == len(dataset.classes):
        raise UserError(
            f"{dataset.source}: has none of the classes of {owner} ({some((c.name for c in classes), 6)}); "
            f"it has {some(unknown, 6)}. Rename them with --classes."
        )
    if unknown:
        warn(f"{dataset.source}: has classes that {owner} lacks, and they count as missed: {some(unknown, 6)}.")
    if unlabelled := [c.name for c in classes if name_key(c.name) not in map(name_key, dataset.names)]:
        warn(f"{dataset.source}: does not label these classes of {owner}, so they get no score: {some(unlabelled, 6)}.")
    return result
