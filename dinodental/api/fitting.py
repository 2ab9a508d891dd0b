"""What each device does in a training: build the model, pick up earlier weights, and run the trainer."""

from dataclasses import dataclass

import torch
from detectron2.config import CfgNode
from detectron2.engine import HookBase
from detectron2.utils import comm
from torch import nn

from dinodental.api.model import Model, build_network, require_same_base, saved_weights, score_model
from dinodental.console import duration, say
from dinodental.data.batches import Batches
from dinodental.data.layout import fold
from dinodental.data.records import Dataset
from dinodental.engine.checkpoints import Checkpoints, restore, trim_metrics
from dinodental.engine.hooks import Logging, Progress, Validation
from dinodental.engine.trainer import Trainer
from dinodental.files import read_json, write_json
from dinodental.modeling.saved import find_encoder, load_weights, own_weights
from dinodental.modeling.weight_files import read_weights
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
            _start_from(network, cfg, task, info.classes)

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
    trained = sum(parameter.numel() for parameter in trainer.model.parameters() if parameter.requires_grad)
    return (
        f"Training {job.info.task} on {len(splits['train'])} images ({len(splits['val'])} more for val), "
        f"{len(job.info.classes)} classes: {', '.join(job.info.classes)}\n"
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
            keep=lambda scores: write_json(run.validation / "scores.json", scores),
        ),
        Logging(run, periods) if main else None,
        Checkpoints(run, info, periods),
    ]


def _start_from(network: nn.Module, cfg: CfgNode, task: Task, classes: list[str]) -> None:
    """Loads the weights of the run in MODEL.WEIGHTS: all but the output layers if its classes differ, and the encoder's
    alone if it has another kind of model."""
    run, path = saved_weights(cfg.MODEL.WEIGHTS)
    info, weights, own = run.info(), read_weights(path), own_weights(network)
    require_same_base(network, cfg, run, info)
    if run.config().MODEL.META_ARCHITECTURE != cfg.MODEL.META_ARCHITECTURE:
        prefix = find_encoder(network)[0] + "model."
        weights = {
            prefix + key.partition("encoder.model.")[2]: w for key, w in weights.items() if "encoder.model." in key
        }
        fresh, news = [key for key in own if not key.startswith(prefix)], ": its encoder only, since its task differs"
    else:
        same_classes = list(map(fold, info.classes)) == list(map(fold, classes))
        fresh, news = (
            ([], "") if same_classes else (list(task.output_layers), ", with new output layers for the classes")
        )
        fresh += [
            part for part in task.optional_layers if not all(any(part in key for key in w) for w in (weights, own))
        ]
    load_weights(network, weights, path, keep=fresh)
    _say_once(f"Starting from {path}{news}")
