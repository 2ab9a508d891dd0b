"""What each device does in a training: build the model, pick up earlier weights, and run the trainer."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.engine import HookBase
from detectron2.utils import comm
from torch import nn

from dinodental.config import load_project
from dinodental.console import duration, recorded_warnings, recording_warnings, say, warn
from dinodental.data.loading.batches import Batches
from dinodental.data.loading.cache import ImageCache, is_large
from dinodental.data.splits.grouping import Grouping
from dinodental.data.splits.recall import seen_by
from dinodental.data.unlabelled import Pool
from dinodental.errors import UserError
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.bootstrap import point_scores
from dinodental.evaluation.cohort import cohort_of
from dinodental.evaluation.evaluator import THRESHOLDS, Scores
from dinodental.evaluation.summary import chosen_thresholds, threshold_array
from dinodental.evaluation.thresholds import OperatingPoint
from dinodental.files import write_json
from dinodental.inference.dataset import assessment_of, match_all
from dinodental.inference.model import Model
from dinodental.modeling.abilities import ExpectsPretraining, HandlesUnknown
from dinodental.modeling.saved import find_encoder, load_weights
from dinodental.modeling.tuning import for_prediction
from dinodental.modeling.weight_files import read_weights
from dinodental.reporting.report import report
from dinodental.run import Run, RunInfo
from dinodental.runtime.familiarity import MAX_IMAGES, MIN_IMAGES, Familiarity
from dinodental.runtime.placement import largest_size
from dinodental.runtime.spec import Calibration, ModelSpec
from dinodental.structures.records import Dataset
from dinodental.teeth.laterality import flipped_classes
from dinodental.training.building import as_model, build_network, require_same_base
from dinodental.training.checkpoints import Checkpoints, restore, trim_metrics
from dinodental.training.distillation import Distillation, open_teacher
from dinodental.training.hooks import Logging, Progress, Validation
from dinodental.training.methods import Method
from dinodental.training.self_training import SelfTraining
from dinodental.training.summarising import summarise_images
from dinodental.training.task import Task
from dinodental.training.trainer import Trainer
from dinodental.training.warm_start import start_from_run


@dataclass(frozen=True)
class Job:
    task: Task  # with it, a process of its own imports the tasks
    cfg: CfgNode
    dataset: Dataset
    run: Run
    info: RunInfo
    resume: bool
    cpu_advice: str | None  # said, with the time that it will take, if the training is on a CPU
    grouping: Grouping
    private: dict[str, Any]  # the names and paths that the run keeps apart
    pool: Pool
    warnings: list[str] = field(default_factory=recorded_warnings)  # so far, for a report that another process writes


def fit(job: Job) -> None:
    with recording_warnings(job.warnings):
        _fit(job)


def _fit(job: Job) -> None:
    if job.cfg.PROJECT:
        load_project(job.cfg.PROJECT)  # this may be a process of its own
    cfg, run, info, task = job.cfg, job.run, job.info, job.task
    torch.manual_seed(cfg.SEED)
    network = build_network(cfg)
    handles_unknown = isinstance(network, HandlesUnknown) and network.handles_unknown
    if any(record.unknown for record in job.dataset.records) and not handles_unknown:
        raise UserError(
            f"{cfg.RECIPE}: its model needs every set to label every class. Drop the others with --classes."
        )
    encoder = find_encoder(network)[1]
    cfg.MODEL.ENCODER.TUNING, cfg.MODEL.ENCODER.POOLING = encoder.tuning, encoder.pooling
    if info.steps:
        require_same_base(network, cfg, run, info)
    else:
        info.base_weights = {"name": cfg.MODEL.ENCODER.WEIGHTS, "digest": encoder.base_digest}
        if cfg.MODEL.WEIGHTS:
            say(start_from_run(network, cfg, info))
        elif isinstance(network, ExpectsPretraining) and network.fresh_start_note:
            say(network.fresh_start_note)

    records, unchanged = job.dataset.splits["train"], job.grouping.require_unchanged
    batches = Batches(cfg, records, info.classes, task.targets, unchanged, len(job.pool.records))
    trainer = Trainer(cfg, network, batches, _method(job, network))
    start = restore(trainer, run, info) if job.resume else 0
    if job.resume:
        say(f"Resuming at step {start}")
    is_finished = start >= trainer.schedule.steps
    if is_finished and not info.best:
        raise UserError(f"{run.folder}: has taken {start} steps and has not been validated yet. Give it more steps.")
    if is_finished:
        say(f"{run.folder} has finished training.")
    comm.synchronize()
    if comm.is_main_process() and not is_finished:
        info.recipe, info.spec = _recipe(cfg), info.spec.with_familiarity(None)
        run.save_config(cfg)
        run.save_info(info)
        run.report.unlink(missing_ok=True)  # which marks a finished run
        run.save_private(**job.private)
        trim_metrics(run, start)
        say(_describe(job, trainer))
    if not is_finished:
        trainer.register_hooks(_hooks(job, task, trainer))
        trainer.fit(start)
    if comm.is_main_process() and not run.report.exists():
        load_weights(network, read_weights(run.best_weights), run.best_weights)
        _warn_of_harm(job, trainer)
        _finish(job, task, as_model(for_prediction(network), cfg, info))


def _method(job: Job, network: nn.Module) -> Method:
    if job.cfg.TEACHER.RUN:
        return Distillation(job.cfg, network, job.info, job.pool, open_teacher(job.cfg))
    return SelfTraining(job.cfg, network, job.info, job.pool) if job.pool.records else Method()


def _warn_of_harm(job: Job, trainer: Trainer) -> None:
    """If the best weights are from before the second stage, they have not learnt from the unlabelled images."""
    if (step := (job.info.best or {})["step"]) <= trainer.schedule.second_stage:
        warn(f"the unlabelled images did not raise the score on val, so the run keeps the weights of step {step}.")


def _recipe(cfg: CfgNode) -> dict[str, Any]:
    names = {"RCNN": "Mask R-CNN" if cfg.MODEL.MASK_ON else "Faster R-CNN", "LinearClassifier": "a linear head"}
    is_cascade = cfg.MODEL.ROI_HEADS.NAME == "CascadeROIHeads"
    return {
        "model": "Cascade R-CNN" if is_cascade else names.get(cfg.MODEL.META_ARCHITECTURE, cfg.MODEL.META_ARCHITECTURE),
        "encoder": Path(cfg.MODEL.ENCODER.NAME).name,
        "tuning": cfg.MODEL.ENCODER.TUNING,
        "size": f"{cfg.INPUT.MAX_SIZE_TEST} x {cfg.INPUT.MIN_SIZE_TEST}",
        "batch": cfg.SOLVER.IMS_PER_BATCH,
        "optimizer": {"adamw": "AdamW", "muon": "Muon and AdamW"}[cfg.SOLVER.OPTIMIZER],
        "rate": cfg.SOLVER.BASE_LR,
        "split": cfg.SPLIT.METHOD,
        "flip": cfg.TEST.FLIP,
        "final": not cfg.TEST.KEEP_BEST,
        "init": bool(cfg.MODEL.WEIGHTS),
        "teacher": bool(cfg.TEACHER.RUN),
    }


def _summarise_images(job: Job, model: Model) -> Familiarity | None:
    """Summarises training images from all over the set. After a short training it takes fewer, to stay quick."""
    records = job.dataset.splits["train"]
    count = min(len(records), MAX_IMAGES, job.info.steps * job.cfg.SOLVER.IMS_PER_BATCH // 6)
    if count < MIN_IMAGES or not job.info.classes:
        return None
    return summarise_images(model, records, count, job.cfg)


def _calibrated(spec: ModelSpec, thresholds: dict[str, float]) -> ModelSpec:
    """The spec with the thresholds that val chose for new weights, and with none of the earlier weights'."""
    return spec.model_copy(update={"thresholds": thresholds, "chosen_on": None, "other_views": ()})


def _finish(job: Job, task: Task, model: Model) -> None:
    """Scores the best weights as ``evaluate`` would, and chooses their thresholds with and without the mirror image."""
    run, info, records = job.run, job.info, job.dataset.splits["val"]
    info.spec = spec = info.spec.with_familiarity(_summarise_images(job, model))
    best = ", the best" if job.cfg.TEST.KEEP_BEST else ""
    say(f"Trained in {duration(info.training_seconds)}. Scores on val at step {(info.best or {})['step']}{best}:")
    cohort = cohort_of(job.dataset, records, "val", "the val split", job.grouping, info.patient)
    if not info.keeps_leaks and len(seen := seen_by(info, records, job.grouping)) < len(records):  # through --init
        cohort = cohort.without_seen(records, seen)
        records = [record for record in records if record.path not in seen]

    def assess(flip: bool) -> Assessment:
        matches = match_all(model.with_spec(spec.with_views(flip, tiles=False)), task, records, info.classes, False)
        return assessment_of(run.folder.absolute().name, task, matches, info.classes, cohort, records, info)

    assessment = assess(spec.flip)
    if task.chooses_thresholds(job.cfg):
        info.spec = _calibrated(spec, OperatingPoint.chosen_on(assessment, info.sensitivity, True).thresholds)
    if info.thresholds and len(flipped_classes(info.classes)) == len(info.classes):
        other = chosen_thresholds(assess(not spec.flip).evaluator, info.sensitivity)
        info.spec = info.spec.with_calibration(
            Calibration(flip=not spec.flip, thresholds=other, sensitivity=info.sensitivity)
        )
    run.save_info(info)
    report(assessment, OperatingPoint.of(assessment), run.validation, run)
    say(f"The run is in {run.folder}")


def _describe(job: Job, trainer: Trainer) -> str:
    encoder, splits = job.cfg.MODEL.ENCODER, job.dataset.splits
    classes = f", with the classes {', '.join(job.info.classes)}" if job.info.classes else ""
    trained = sum(parameter.numel() for parameter in trainer.model.parameters() if parameter.requires_grad)
    return (
        f"Training {job.info.task} on {len(splits['train'])} images ({len(splits['val'])} more for val){classes}\n"
        f"{encoder.NAME}{' with random weights' if encoder.WEIGHTS == 'random' else ''}, {encoder.TUNING}, "
        f"{trained:,} trainable parameters; {trainer.schedule.steps} steps of {trainer.batches.batch_size} images "
        f"on {trainer.device}"
    )


def _hooks(job: Job, task: Task, trainer: Trainer) -> list[HookBase | None]:
    cfg, run, info, main = job.cfg, job.run, job.info, comm.is_main_process()
    model = as_model(trainer.model, cfg, replace(info))
    (member,) = model.predictor.spec.members
    period = cfg.TEST.EVAL_PERIOD or trainer.schedule.steps_per_epoch
    periods = (period, cfg.SOLVER.CHECKPOINT_PERIOD)
    large = {record.path: largest_size(member, record.size) for record in job.dataset.splits["val"] if is_large(record)}
    cache = ImageCache(large, cfg.DATALOADER.CACHE_MEGABYTES // 4)

    def validate() -> Scores:
        for record in job.dataset.splits["val"]:
            job.grouping.require_unchanged(record.path)
        if not (matches := match_all(model, task, job.dataset.splits["val"], info.classes, shared=True, cache=cache)):
            return {}
        evaluator = task.evaluator(matches, info.classes)
        if not cfg.TEST.KEEP_BEST:
            info.best = None  # so that these weights take their place
        thresholds = chosen_thresholds(evaluator, info.sensitivity) if task.chooses_thresholds(cfg) else {}
        return {**point_scores(evaluator, threshold_array(evaluator, thresholds)), THRESHOLDS: thresholds}

    def keep(scores: Scores) -> None:
        info.spec = _calibrated(info.spec, scores[THRESHOLDS])
        write_json(run.validation / "scores.json", scores)

    return [
        Progress(job.cpu_advice if trainer.device.type == "cpu" else None) if main else None,
        Validation(
            run,
            info,
            period,
            validate=validate,
            headline=task.headline,
            keep=keep,
        ),
        Logging(run, periods) if main else None,
        Checkpoints(run, info, periods, cfg.SOLVER.CHECKPOINT_SECONDS),
    ]
