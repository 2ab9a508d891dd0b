"""What each device does in a training: build the model, pick up earlier weights, and run the trainer."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.engine import HookBase
from detectron2.utils import comm
from torch import nn

from dinodental.config import load_project
from dinodental.console import recording_warnings, say, warn
from dinodental.data.loading.batches import Batches
from dinodental.data.loading.cache import ImageCache, is_large
from dinodental.errors import UserError
from dinodental.evaluation.evaluator import THRESHOLDS, Scores
from dinodental.files import write_json
from dinodental.inference.dataset import match_all
from dinodental.modeling.abilities import ExpectsPretraining, HandlesUnknown
from dinodental.modeling.saved import find_encoder, first_weights, load_weights
from dinodental.modeling.tuning import for_prediction
from dinodental.runtime.placement import largest_size
from dinodental.training.building import as_model, build_network, require_same_base
from dinodental.training.checkpoints import Checkpoints, restore, trim_metrics
from dinodental.training.distillation import Distillation, open_teacher
from dinodental.training.finishing import calibrated, finish, val_scores
from dinodental.training.hooks import Logging, Progress, Validation
from dinodental.training.job import Job
from dinodental.training.methods import Method
from dinodental.training.second_look import NO_LESSON, Lesson
from dinodental.training.self_training import SelfTraining
from dinodental.training.task import Task
from dinodental.training.trainer import Trainer
from dinodental.training.warm_start import start_from_run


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
    is_reported = is_finished and run.report.exists()
    lesson = None if is_reported else Lesson.of(cfg, records, info.classes, trainer.schedule.steps)
    comm.synchronize()
    if comm.is_main_process() and not is_finished:
        info.recipe, info.spec = _recipe(cfg), info.spec.with_familiarity(None).with_second_look(None)
        run.save_config(cfg)
        run.save_info(info)
        run.report.unlink(missing_ok=True)  # which marks a finished run
        run.save_private(**job.private)
        trim_metrics(run, start)
        say(_describe(job, trainer))
        if cfg.SECOND_LOOK.LENGTH:
            say(lesson.text if lesson else NO_LESSON)
    if not is_finished:
        trainer.register_hooks(_hooks(job, task, trainer))
        trainer.fit(start)
    elif lesson:  # which learns from the pool too, whose labels are in the checkpoint
        trainer.method.prepare(start, trainer.schedule.steps, batches)
    if comm.is_main_process() and not run.report.exists():
        load_weights(network, first_weights(run.best_weights), run.best_weights)
        _warn_of_harm(job, trainer)
        if lesson and batches.pool:  # whose soft labels may be enough for further classes
            announced = lesson.subjects
            lesson = Lesson.of(cfg, records, info.classes, trainer.schedule.steps, batches.pool.records)
            if lesson and lesson.subjects != announced:
                say(lesson.text)
        finish(job, as_model(for_prediction(network), cfg, info), lesson, batches)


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
        if not cfg.TEST.KEEP_BEST:
            info.best = None  # so that these weights take their place
        return val_scores(job, matches)

    def keep(scores: Scores) -> None:
        info.spec = calibrated(info.spec, scores[THRESHOLDS])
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
