"""Predictions for which each image goes to a run that was not trained on it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dinodental.data.formats.opening import report_problems
from dinodental.data.splits.grouping import Grouping
from dinodental.data.splits.recall import splits_in_run, with_remembered_patients
from dinodental.errors import UserError
from dinodental.evaluation.assessment import Assessment, Fold
from dinodental.evaluation.cohort import Cohort, cohort_of, known_pattern
from dinodental.evaluation.evaluator import FOLDS, THRESHOLDS
from dinodental.files import read_json
from dinodental.inference.dataset import assessment_of, match_all
from dinodental.inference.model import Model
from dinodental.outputs.prediction_files import DATA_FILES
from dinodental.run import FOLD_OPTIONS, Run, member_runs
from dinodental.structures.records import Dataset, Record
from dinodental.training.task import Task


def folds_beside(path: Path) -> list[Run]:
    """The folds of a cross-validation, if the path is its ``val`` or the predictions in that."""
    folder = path.absolute().parent if path.name in DATA_FILES else path.absolute()
    return member_runs(folder.parent) if folder.name == "val" and (folder.parent / FOLD_OPTIONS).is_file() else []


def validating_folds(runs: Sequence[Run], records: Sequence[Record], grouping: Grouping) -> dict[Path, Fold]:
    """For each record that has one, the fold that held it out."""
    folds: dict[Path, Fold] = {}
    for run in runs:
        fold = Fold(run.folder.name, run.info())
        folds |= {path: fold for path, split in splits_in_run(grouping, records, fold.info).items() if split == "val"}
    return folds


def fold_thresholds(runs: Sequence[Run], records: Sequence[Record]) -> dict[Path, dict[str, float]]:
    """For each record that a fold held out, those that the other folds chose for the pooled report."""
    pooled = read_json(Run(runs[0].folder.parent).validation / "scores.json")[FOLDS]
    folds = validating_folds(runs, records, Grouping.of(records, None))
    return {path: pooled[fold.name][THRESHOLDS] for path, fold in folds.items()}


def held_out_cohort(runs: Sequence[Run], dataset: Dataset, patient: str | None) -> Cohort:
    """The images that some fold held out."""
    patient = known_pattern(dataset, runs[0].info(), patient)
    grouping = with_remembered_patients(Grouping.of(dataset.records, patient), dataset.records, runs[0].info())
    report_problems(grouping.unreadable)
    folds = validating_folds(runs, dataset.records, grouping)
    if not folds:
        folder = runs[0].folder.parent
        raise UserError(f"{dataset.source}: has none of the images of the folds. For other images, score {folder}.")
    records = [record for record in dataset.records if record.path in folds]
    return cohort_of(dataset, records, "val", f"out of fold, in {len(runs)} folds", grouping, patient)


def assess_by_fold(
    name: str,
    task: Task,
    dataset: Dataset,
    cohort: Cohort,
    folds: Mapping[Path, Fold],
    models: Iterable[tuple[str, Model]],
) -> Assessment:
    """``dataset`` has the runs' classes first. ``models`` come one at a time, with their folds' names."""
    records = cohort.records(dataset)
    matches: dict[Path, Any] = {}
    for fold, model in models:
        own = [record for record in records if folds[record.path].name == fold]
        found = match_all(model, task, own, dataset.names, shared=False)
        matches |= {record.path: match for record, match in zip(own, found, strict=True)}
    ordered = [matches[record.path] for record in records]
    return replace(assessment_of(name, task, ordered, dataset.names, cohort, records, None), folds=folds)
