"""Holding a run's, an exported file's or a predictions file's predictions against a set's labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from dinodental.arguments.scoring import ScoringArguments
from dinodental.console import say, track, warn
from dinodental.data.formats.classes import ClassRules, align
from dinodental.errors import UserError, some
from dinodental.evaluation.assessment import Assessment, Fold, seen_by_model
from dinodental.evaluation.by_tooth import Teeth
from dinodental.evaluation.cohort import UNREADABLE, Cohort, choose_cohort
from dinodental.evaluation.subgroups import subgroups
from dinodental.inference.dataset import assessment_of, match_all
from dinodental.inference.model import Model
from dinodental.inference.task import Localising
from dinodental.outputs.prediction_files import open_predictions, unreadable
from dinodental.outputs.provenance import read_provenance
from dinodental.run import Run, RunInfo, shipped_run
from dinodental.structures.names import name_key
from dinodental.structures.records import Category, Dataset, Record
from dinodental.structures.task_names import scored_as
from dinodental.studies.models import Backbones, load_model
from dinodental.studies.out_of_fold import folds_beside, held_out_cohort, validating_folds
from dinodental.studies.sources import open_source
from dinodental.teeth.odontogram import find_teeth, tooth_labels
from dinodental.training.recipes import require_task
from dinodental.training.task import Task, get_task


class AllSeen(UserError):
    """No image is left to score, as the models were trained on them all."""


@dataclass(frozen=True)
class Scoring:
    """The options that say which images are scored, and how."""

    split: str | None = None
    task: str | None = None
    patient: str | None = None
    match_iou: float | None = None
    by: Sequence[str] = ()
    teeth: Model | None = None  # finds those of the images whose labels have none
    keep_leaks: bool = False

    @classmethod
    def of(cls, given: ScoringArguments) -> "Scoring":
        teeth = _teeth_model(given.teeth, given.device, given.backbone) if given.teeth else None
        by = [given.by] if isinstance(given.by, str) else given.by or ()
        return cls(given.split, given.task, given.patient, given.match_iou, by, teeth, given.keep_leaks)


def _runs_behind(path: Path) -> Sequence[Run]:
    shipped = shipped_run(path)
    return [shipped] if shipped else open_source(path).runs or folds_beside(path)


def rules_for(paths: Sequence[Path], classes: str | Path | None, variant: str | None) -> ClassRules:
    """The user's, or else those that the first run behind these paths was trained with."""
    given = ClassRules.read(classes, variant)
    runs = [run for path in paths for run in _runs_behind(path)]
    saved = ClassRules.saved_with(runs[0]) if runs else given
    if classes or not runs:
        return replace(given, content={**({"variant": saved.variant} if saved.variant else {}), **given.content})
    return replace(saved, content=saved.content | given.content)


class Scorable:
    """A run, a folder of runs, an exported file or a predictions file."""

    def __init__(self, given: Path | Model, device: str = "auto", backbone: Backbones = None) -> None:
        self.name, self.folds = "The model", folds_beside(given) if isinstance(given, Path) else []
        self.opened = open_source(given) if isinstance(given, Path) else None
        if isinstance(given, Path):
            self.name = (self.folds[0].folder.parent if self.folds else given.resolve()).name
            given = load_model(given, device, backbone) if self.opened and self.opened.is_model else given
        self.source = given if isinstance(given, Model) else open_predictions(given)

    def use_views(self, tiles: bool, flip: bool | None, uses_thresholds: bool = True) -> None:
        if isinstance(self.source, Model):
            self.source = self.source.with_views(tiles, flip, uses_thresholds)

    @property
    def info(self) -> RunInfo | None:
        """What is known of the model. Predictions from ``predict`` carry some of it."""
        return self.source.info if isinstance(self.source, Model) else self._carried

    @cached_property
    def _carried(self) -> RunInfo | None:
        spec = None if isinstance(self.source, Model) else read_provenance(self.source)
        return RunInfo(spec) if spec else None

    def validating_folds(self, records: Sequence[Record], cohort: Cohort) -> dict[Path, Fold]:
        folds = validating_folds(self.folds, records, cohort.grouping)
        return folds if len(folds) == len(records) else {}

    @property
    def tasks(self) -> tuple[str, ...]:
        if not isinstance(self.source, Model) and not self.folds:
            return self.source.tasks
        task = (self.info or self.folds[0].info()).task
        return scored_as(task)

    def predict(self, dataset: Dataset, paths: Sequence[Path], split: str) -> tuple[Dataset, Iterable[Any]]:
        """The set with the model's classes first, and a prediction for each of those images, made when it is needed."""
        if isinstance(model := self.source, Model):
            return aligned(dataset, model.info.categories, "the run"), map(model.predict, track(paths, "Predicting"))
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
        members = [run.info() for run in self.opened.members] if self.opened else []
        keeps_classes = not self.info or self.info.classes == dataset.names[: len(self.info.classes)]
        folds = self.validating_folds(records, cohort)
        return replace(assessment, members=members, folds=folds, has_thresholds=keeps_classes)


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


def _unseen(cohort: Cohort, scorable: Scorable, dataset: Dataset) -> Cohort:
    """Leaves out the images that the model was trained on, and those of the same patients."""
    records = cohort.records(dataset)
    seen = seen_by_model(scorable.info, scorable.validating_folds(records, cohort), records, cohort.grouping)
    if len(seen) == len(records):
        cure = "Score others; or give --split train for its training images, or --keep-leaks for a published split."
        if scorable.opened and scorable.opened.kind == "folds":
            cure = f"For its out-of-fold predictions, score {scorable.opened.path / 'val'}."
        raise AllSeen(f"{dataset.source}: {scorable.name} was trained on all these images or their patients.\n{cure}")
    return cohort.without_seen(records, seen)


def _cohort(scorables: Sequence[Scorable], dataset: Dataset, scoring: Scoring) -> Cohort:
    """The images on which all the models are scored."""
    if (folds := next((own.folds for own in scorables if own.folds), None)) and not scoring.split:
        cohort = held_out_cohort(folds, dataset, scoring.patient)
    else:
        infos = [own.info for own in scorables if own.info and own.info.images]
        info = next((own for own in infos if own.recipe), next(iter(infos), None))  # a run knows more than a file
        cohort = choose_cohort(dataset, scoring.split, info, scoring.patient)
    for file in (own.source for own in scorables if not isinstance(own.source, Model)):
        cohort = cohort.without(unreadable(file, cohort.records(dataset), dataset.records), UNREADABLE)
        if not cohort.paths:
            raise UserError(f"{file.path}: none of these images could be read when it was predicted. Predict again.")
    cohort.require_readable()
    for scorable in () if scoring.keep_leaks or cohort.split == "train" else scorables:
        cohort = _unseen(cohort, scorable, dataset)
    return cohort


def assess(scorables: Sequence[Scorable], dataset: Dataset, scoring: Scoring) -> list[Assessment]:
    """Holds each model against the labels, all on the same images and the same task."""
    task = common_task(scorables, dataset, scoring.task)
    for option, given in (("--match-iou", scoring.match_iou), ("--teeth", scoring.teeth)):
        if given and not isinstance(task, Localising):
            raise UserError(f"{option}: {task.name} judges whole images, and has no lesions. Leave it out.")
    dataset = task.prepare(dataset)
    cohort = _cohort(scorables, dataset, scoring)
    about, records = cohort.about, cohort.records(dataset)
    groups = dict(subgroups(records, column) for column in scoring.by)
    patients = f" of {about['units']} patients" if about["unit"] == "patient" else ""
    say(f"Scoring {task.name} on {about['images']} images{patients} from {dataset.source} ({cohort.description})")
    found_teeth = _find_teeth(scoring.teeth, records, dataset.names) if scoring.teeth else {}
    assessments = (scorable.assess(dataset, cohort, task, scoring.match_iou) for scorable in scorables)
    return [replace(own, subgroups=groups, found_teeth=found_teeth) for own in assessments]


def _teeth_model(name: str | Path, device: str, backbone: Backbones) -> Model:
    model = load_model(name, device, backbone)
    if not model.finds_teeth:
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
