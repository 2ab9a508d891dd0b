"""The end of a training, on the main device: the second look, the familiarity, the thresholds and the report."""

import time
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from dinodental.console import duration, say
from dinodental.data.loading.batches import Batches
from dinodental.data.splits.recall import seen_by
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.bootstrap import point_scores
from dinodental.evaluation.cohort import cohort_of
from dinodental.evaluation.evaluator import THRESHOLDS, Scores
from dinodental.evaluation.summary import chosen_thresholds, threshold_array
from dinodental.evaluation.thresholds import OperatingPoint
from dinodental.inference.dataset import assessment_of, match_all
from dinodental.inference.model import Model
from dinodental.modeling.saved import save_second_look
from dinodental.reporting.report import report
from dinodental.runtime.familiarity import MAX_IMAGES, MIN_IMAGES, Familiarity
from dinodental.runtime.spec import Calibration, ModelSpec
from dinodental.teeth.laterality import flipped_classes
from dinodental.training.building import with_second_look
from dinodental.training.cpu import tuned_cpu
from dinodental.training.job import Job
from dinodental.training.second_look import Lesson
from dinodental.training.summarising import summarise_images


def _summarise_images(job: Job, model: Model) -> Familiarity | None:
    """Summarises training images from all over the set. After a short training it takes fewer, to stay quick."""
    records = job.dataset.splits["train"]
    count = min(len(records), MAX_IMAGES, job.info.steps * job.cfg.SOLVER.IMS_PER_BATCH // 6)
    if count < MIN_IMAGES or not job.info.classes:
        return None
    return summarise_images(model, records, count, job.cfg)


def calibrated(spec: ModelSpec, thresholds: dict[str, float]) -> ModelSpec:
    """The spec with the thresholds that val chose for new weights, and with none of the earlier weights'."""
    return spec.model_copy(update={"thresholds": thresholds, "chosen_on": None, "other_views": ()})


def val_scores(job: Job, matches: Sequence[Any]) -> Scores:
    """With the thresholds that these matches choose."""
    evaluator, chooses = job.task.evaluator(matches, job.info.classes), job.task.chooses_thresholds(job.cfg)
    thresholds = chosen_thresholds(evaluator, job.info.sensitivity) if chooses else {}
    return {**point_scores(evaluator, threshold_array(evaluator, thresholds)), THRESHOLDS: thresholds}


def _matches(job: Job, model: Model, flip: bool) -> list[Any]:
    viewed = model.with_spec(model.spec.with_views(flip, tiles=False))
    return match_all(viewed, job.task, job.dataset.splits["val"], job.info.classes, shared=False)


def _looking_twice(job: Job, model: Model, lesson: Lesson, batches: Batches) -> tuple[Model, list[Any]] | None:
    """Trains the second look, and gives the model with it and its matches on val. Where val chooses the weights, it
    also drops a second look that lowers the score."""
    info, headline, began = job.info, job.task.headline, time.monotonic()
    with tuned_cpu():
        networks = lesson.taught(model, info, batches)
    info.training_seconds = round(info.training_seconds + time.monotonic() - began, 2)
    model = with_second_look(model, lesson.specs, deepcopy(networks), job.cfg)
    matches = _matches(job, model, model.spec.flip)
    scores = val_scores(job, matches)
    if job.cfg.TEST.KEEP_BEST and not headline.reaches(headline.of(scores), (info.best or {})["score"]):
        say(f"The second look lowers the score on val, to {headline.text(scores)}, and is left out.")
        return None
    save_second_look(networks, job.run.best_weights)
    return model, matches


def finish(job: Job, model: Model, lesson: Lesson | None, batches: Batches) -> None:
    """Scores the best weights as ``evaluate`` would, and chooses their thresholds with and without the mirror image."""
    run, info, task, records = job.run, job.info, job.task, job.dataset.splits["val"]
    model = model.with_spec(model.spec.with_second_look(None))  # which a finish that was cut short may have left
    model = model.with_spec(model.spec.with_familiarity(_summarise_images(job, model)))
    twice = _looking_twice(job, model, lesson, batches) if lesson else None
    model, matches = twice or (model, _matches(job, model, model.spec.flip))
    info.spec = spec = model.spec
    best = ", the best" if job.cfg.TEST.KEEP_BEST else ""
    say(f"Trained in {duration(info.training_seconds)}. Scores on val at step {(info.best or {})['step']}{best}:")
    cohort, seen = cohort_of(job.dataset, records, "val", "the val split", job.grouping, info.patient), set[Path]()
    if not info.keeps_leaks and len(met := seen_by(info, records, job.grouping)) < len(records):  # through --init
        cohort, seen = cohort.without_seen(records, met), set(met)
    kept = [record for record in records if record.path not in seen]

    def assess(matches: Sequence[Any]) -> Assessment:
        unseen = [match for record, match in zip(records, matches, strict=True) if record.path not in seen]
        return assessment_of(run.folder.absolute().name, task, unseen, info.classes, cohort, kept, info)

    assessment = assess(matches)
    if task.chooses_thresholds(job.cfg):
        info.spec = calibrated(spec, OperatingPoint.chosen_on(assessment, info.sensitivity, True).thresholds)
    if info.thresholds and len(flipped_classes(info.classes)) == len(info.classes):
        other = chosen_thresholds(assess(_matches(job, model, not spec.flip)).evaluator, info.sensitivity)
        info.spec = info.spec.with_calibration(
            Calibration(flip=not spec.flip, thresholds=other, sensitivity=info.sensitivity)
        )
    run.save_info(info)
    report(assessment, OperatingPoint.of(assessment), run.validation, run)
    say(f"The run is in {run.folder}")
