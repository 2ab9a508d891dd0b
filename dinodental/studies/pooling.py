"""One report of a cross-validation, with each image predicted by the fold that held it out."""

from collections import Counter
from pathlib import Path

from dinodental.console import say
from dinodental.data.formats.classes import align
from dinodental.data.splits.grouping import Grouping
from dinodental.data.splits.recall import splits_in_run
from dinodental.errors import UserError
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.evaluator import THRESHOLDS
from dinodental.evaluation.masks import MaskMatch
from dinodental.evaluation.thresholds import OperatingPoint
from dinodental.images.inputs import find_images
from dinodental.inference.task import Thresholded
from dinodental.outputs.images_file import write_statuses
from dinodental.reporting.card import write_card
from dinodental.reporting.report import report
from dinodental.run import Run
from dinodental.structures.predictions import Findings
from dinodental.structures.records import Dataset
from dinodental.studies.ensembles import joint_info
from dinodental.studies.models import load_model
from dinodental.studies.out_of_fold import assess_by_fold, held_out_cohort, validating_folds
from dinodental.studies.sources import open_source
from dinodental.training.task import Task, get_task


def _require_partition(runs: list[Run], dataset: Dataset, grouping: Grouping) -> None:
    """Refuses folds that do not hold each image out once, as when one was copied in from another study."""
    splits = [splits_in_run(grouping, dataset.records, run.info()) for run in runs]
    allowed = (0, 1) if any(record.unreviewed for record in dataset.records) else (1,)  # every fold trains on those
    for record in dataset.records:
        own = Counter(known[record.path] for known in splits if record.path in known)
        if own and "test" not in own and own["val"] not in allowed:
            raise UserError(
                f"{dataset.source}: {record.name} is not in exactly one of the folds, so the data or the patients "
                "changed between them. Start again with another --out."
            )


def pool_folds(runs: list[Run], dataset: Dataset, patient: str | None, device: str) -> None:
    """Writes ``val`` and the model card in the folds' folder."""
    whole, info = Run(runs[0].folder.parent), runs[0].info()
    task = get_task(info.task)
    dataset = task.prepare(align(dataset, info.categories))
    cohort = held_out_cohort(runs, dataset, patient)
    _require_partition(runs, dataset, cohort.grouping)
    say(f"\nThe {len(runs)} folds together, each image by the fold that held it out:")
    folds = validating_folds(runs, dataset.records, cohort.grouping)
    models = ((run.folder.name, load_model(run.folder, device)) for run in runs)
    assessment = assess_by_fold(whole.folder.absolute().name, task, dataset, cohort, folds, models)
    point = OperatingPoint.of(assessment)
    _write_predictions(whole.validation, task, assessment, point, dataset)
    scores = report(assessment, point, whole.validation, None)
    ensemble = joint_info(open_source(whole.folder), [run.info() for run in runs])
    write_card(whole.folder / "model_card.md", {**scores, THRESHOLDS: ensemble.thresholds}, assessment)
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
