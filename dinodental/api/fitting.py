"""What each device does in a training: build the model, pick up earlier weights, and run the trainer."""

from dataclasses import dataclass

import torch
from detectron2.config import CfgNode
from detectron2.engine import HookBase
from detectron2.utils import comm

from dinodental.api.initialising import start_from_run
from dinodental.api.model import Model, build_network, require_same_base, score_model
from dinodental.config import load_project
from dinodental.console import duration, say
from dinodental.data.batches import Batches
from dinodental.data.records import Dataset
from dinodental.engine.checkpoints import Checkpoints, restore, trim_metrics
from dinodental.engine.hooks import Logging, Progress, Validation
from dinodental.engine.trainer import Trainer
from dinodental.files import read_json, write_json
from dinodental.modeling.saved import find_encoder
from dinodental.reporting.pages import score_table
from dinodental.run import Run, RunInfo
from dinodental.tasks import Task, get_task


@dataclass(frozen=True)
class Job:
    cfg: CfgNode
    dataset: Dataset
    run: Run
    info: RunInfo
    resume: bool
    cpu_advice: str | None  # said, with the time that it will take, if the training is on a CPU


def _say_once(message: str) -> None:
    if comm.is_main_process():
        say(message)


def fit(job: Job) -> None:
    if job.cfg.PROJECT:
        load_project(job.cfg.PROJECT)  # this may be a process of its own
    cfg, run, info, task = job.cfg, job.run, job.info, get_task(job.info.task)
    torch.manual_seed(cfg.SEED)
    network = build_network(cfg)
    encoder = find_encoder(network)[1]
    cfg.MODEL.ENCODER.TUNING, cfg.MODEL.ENCODER.POOLING = encoder.tuning, encoder.pooling
    if info.steps:
        require_same_base(network, cfg, run, info)
    else:
        info.base_weights = {"name": cfg.MODEL.ENCODER.WEIGHTS, "digest": encoder.base_digest}
        if cfg.MODEL.WEIGHTS:
            _say_once(start_from_run(network, cfg, info))
        elif note := getattr(network, "fresh_start_note", None):
            _say_once(note)

    trainer = Trainer(cfg, network, Batches(cfg, job.dataset.splits["train"], info.classes, task.targets))
    start = restore(trainer, run, info) if job.resume else 0
    if job.resume:
        _say_once(f"Resuming at step {start}")
    if start >= trainer.schedule.steps:
        _say_once(f"{run.folder} has finished training.")
        return
    comm.synchronize()
    if comm.is_main_process():
        run.save_config(cfg)
        run.save_info(info)
        trim_metrics(run, start)
        say(_plan(job, trainer))
    trainer.register_hooks(_hooks(job, task, trainer))
    trainer.fit(start)
    if comm.is_main_process() and info.best:
        say(f"Trained in {duration(info.training_seconds)}. Scores on val at step {info.best['step']}, the best:")
        say(score_table(read_json(run.validation / "scores.json")))
        say(f"The run is in {run.folder}")


def _plan(job: Job, trainer: Trainer) -> str:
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
    model = Model(cfg, trainer.model, info)
    period = cfg.TEST.EVAL_PERIOD or trainer.schedule.steps_per_epoch
    periods = (period, cfg.SOLVER.CHECKPOINT_PERIOD)
    return [
        Progress(job.cpu_advice if trainer.device.type == "cpu" else None) if main else None,
        Validation(
            run,
            info,
            period,
            validate=lambda: score_model(model, task, job.dataset.splits["val"], info.classes),
            headline=task.headline,
            lower_is_better=task.lower_is_better,
            keep=lambda scores: write_json(run.validation / "scores.json", scores),
        ),
        Logging(run, periods) if main else None,
        Checkpoints(run, info, periods),
    ]
