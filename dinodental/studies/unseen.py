"""A model's predictions on those of a set's images that it was not trained on."""

from dataclasses import replace
from pathlib import Path

from dinodental.arguments.scoring import AuditArguments
from dinodental.data.splits.recall import seen_by
from dinodental.errors import UserError
from dinodental.evaluation.assessment import Assessment, Fold
from dinodental.evaluation.cohort import choose_cohort
from dinodental.inference.model import Model
from dinodental.outputs.prediction_files import covered
from dinodental.structures.records import Dataset
from dinodental.structures.task_names import scored_as
from dinodental.studies.models import load_model
from dinodental.studies.out_of_fold import assess_by_fold
from dinodental.studies.scoring import Scorable, Scoring, aligned, assess
from dinodental.studies.sources import open_source
from dinodental.training.recipes import require_task
from dinodental.training.task import get_task


def assess_unseen(path: Path, dataset: Dataset, arguments: AuditArguments) -> Assessment:
    """Each image goes to the first run that has seen neither it nor its patient. A file is taken at its word."""
    source = open_source(path)
    if not (runs := source.runs):
        scorable = Scorable(path, arguments.device)
        (assessment,) = assess([scorable], dataset, Scoring(arguments.split, patient=arguments.patient))
        if isinstance(scorable.source, Model):
            return assessment
        paths = {record.path for record in covered(scorable.source, assessment.records, dataset.records)}
        return assessment.subset([index for index, record in enumerate(assessment.records) if record.path in paths])
    sources = {run.folder.name: weights for run, weights in zip(runs, source.weights, strict=True)}
    first = runs[0].info()
    task = get_task(scored_as(first.task)[-1])
    require_task(dataset, task.name)
    dataset = task.prepare(aligned(dataset, first.categories, "the run"))
    cohort = choose_cohort(dataset, arguments.split or "all", first, arguments.patient)
    cohort.require_readable()
    records = cohort.records(dataset)
    folds: dict[Path, Fold] = {}
    for run in runs:
        fold = Fold(run.folder.name, run.info())
        if fold.info.classes != first.classes or fold.info.task != first.task:
            raise UserError(f"{run.folder}: has another task or other classes than {runs[0].folder}. Move it out.")
        seen = seen_by(fold.info, records, cohort.grouping)
        folds |= {record.path: fold for record in records if record.path not in seen and record.path not in folds}
    if not folds:
        raise UserError(
            f"{dataset.source}: {path} was trained on all of these images or their patients, and so repeats their "
            "labels. Train with --folds 5, and audit with that folder."
        )
    cohort = replace(cohort, paths=[own for own in cohort.paths if own in folds])
    used = dict.fromkeys(fold.name for fold in folds.values())
    models = ((name, load_model(sources[name], arguments.device, arguments.backbone)) for name in used)
    return assess_by_fold(path.resolve().name, task, dataset, cohort, folds, models)
