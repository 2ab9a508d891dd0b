"""``train``: checks everything that can be checked, and only then writes the run folder and starts."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from detectron2.engine import launch

from dinodental.api.fitting import Job, fit
from dinodental.api.model import categories, saved_weights
from dinodental.api.recipes import Recipe
from dinodental.console import say, warn
from dinodental.data.classes import ClassRules, align
from dinodental.data.opening import DataOptions, join_datasets, open_dataset
from dinodental.data.records import Dataset
from dinodental.data.splits import digest_images, leaked, with_validation
from dinodental.errors import UserError, some
from dinodental.modeling.precision import choose_device
from dinodental.run import Run, RunInfo
from dinodental.tasks import get_task


@dataclass(frozen=True)
class Devices:
    """The arguments of Detectron2's ``launch``."""

    gpus: int = 1
    machines: int = 1
    machine_rank: int = 0
    url: str = "auto"

    def launch(self, work: Callable[..., None], *arguments: Any) -> None:
        try:
            launch(work, self.gpus, self.machines, self.machine_rank, self.url, args=arguments)
        except torch.multiprocessing.ProcessRaisedException as error:  # which holds only the text of the traceback
            _, is_users, message = str(error).rpartition(f"{UserError.__module__}.UserError: ")
            if not is_users:
                raise
            raise UserError(message.strip()) from None

    def check(self, name: str, batch: int = 0) -> None:
        if self.gpus < 1:
            raise UserError(f"--gpus {self.gpus}: must be at least 1. For a CPU, give --device cpu.")
        choose_device(name)
        if (count := self.gpus * self.machines) == 1:
            return
        if torch.cuda.device_count() < self.gpus:
            raise UserError(f"--gpus {self.gpus}: PyTorch finds {torch.cuda.device_count()} GPUs on this machine.")
        if name not in ("auto", "cuda"):
            raise UserError(f"--device {name}: does not go with several GPUs. Choose them with CUDA_VISIBLE_DEVICES.")
        if batch % count:
            raise UserError(
                f"--batch {batch}: cannot be shared equally among {count} GPUs. Give a multiple of {count}."
            )


def train(
    data: str | Path | Sequence[str | Path] | None,
    out: str | Path,
    *,
    task: str | None = None,
    config: str | Path | None = None,
    backbone: str | Path | None = None,
    tuning: str | None = None,
    size: int | str | tuple[int, int] | None = None,
    epochs: int | None = None,
    batch: int | None = None,
    seed: int | None = None,
    device: str | None = None,
    gpus: int = 1,
    init: str | Path | None = None,
    resume: bool = False,
    overrides: Mapping[str, Any] | None = None,
    classes: str | Path | None = None,
    patient: str | None = None,
    images: str | Path | None = None,
    labels: str | Path | None = None,
) -> Path:
    """Trains on ``data`` and returns the run folder ``out``. The arguments are the ``train`` command's options."""
    run, rules = Run(out), ClassRules.read(classes)
    if not (resume and run.exists()):
        run.require_unused()
    elif classes is None:
        rules = ClassRules.saved_with(run)
    sources: Sequence[str | Path | None] = [data] if isinstance(data, str | Path) else data or [None]
    dataset = join_datasets([open_dataset(source, DataOptions(rules, images, labels)) for source in sources])
    recipe = Recipe(task, config, backbone, tuning, size, epochs, batch, seed, device, init, overrides or {})
    start_training(dataset, run, recipe, Devices(gpus), resume, patient)
    return run.folder


def start_training(
    dataset: Dataset,
    run: Run,
    recipe: Recipe,
    devices: Devices,
    resume: bool,
    patient: str | None = None,
) -> None:
    saved = run.info() if resume and run.exists() else None
    if not saved and devices.machine_rank == 0:
        run.require_unused()
    if "train" not in dataset.splits:
        raise UserError(f"{dataset.source}: has only {' and '.join(dataset.splits)} images, and none to train on.")
    if saved:
        cfg = recipe.build_resumed(dataset, run)
        dataset, patient = align(dataset, categories(saved)), patient or saved.patient
    else:
        cfg = recipe.build(dataset, saved_weights(recipe.init)[0] if recipe.init else None)
    cfg.OUTPUT_DIR = "./output"  # Detectron2's default: a run that is moved must not point to where it was
    devices.check(cfg.MODEL.DEVICE, cfg.SOLVER.IMS_PER_BATCH)

    digests = digest_images(dataset.records)
    task = get_task(cfg.TASK)
    dataset = task.prepare(dataset)
    if "val" not in dataset.splits:
        if not saved:
            say(
                f"There is no val split, so {task.validation_share:.0%} is held out with seed {cfg.SEED}; see run.json."
            )
        dataset = with_validation(dataset, digests, patient, cfg.SEED, task.validation_share)
    elif shared := leaked(dataset, digests, patient):
        names = some(record.name for record in shared)
        warn(f"{len(shared)} val images share a patient or a photo with train, which flatters the scores: {names}.")
    if dataset.classes and not any(record.labels for record in dataset.splits["train"]):
        raise UserError(f"{dataset.source}: no training image has a label, so there is nothing to learn.")

    info = RunInfo(
        task=cfg.TASK,
        classes=dataset.names,
        class_ids=[category.id for category in dataset.classes],
        seed=cfg.SEED,
        base_weights={"name": cfg.MODEL.ENCODER.WEIGHTS, "digest": None},
        images=[
            {"file": record.name, "split": split, "digest": digests[record.path]}
            for split, records in dataset.splits.items()
            for record in records
        ],
        labels_digest=_digest_labels(dataset),
        class_rules=dataset.class_rules,
        patient=patient,
    )
    if saved and _data_of(saved) != _data_of(info):
        raise UserError(
            f"{dataset.source}: its images or labels are not those that {run.folder} was started on. "
            f"Restore them, or start a new run with --init {run.folder}."
        )
    advice = None if recipe.config or saved or recipe.init else "On a CPU, --config quick is far faster."
    job = Job(cfg, dataset, run, saved or info, resume, advice)
    devices.launch(fit, job)


def _digest_labels(dataset: Dataset) -> str:
    """Of the classes and boxes, which is enough to notice that someone has worked on the labels."""
    labels = [
        (sorted(record.labels), [(a.label, [round(value, 1) for value in a.box]) for a in record.annotations])
        for record in dataset.records
    ]
    return hashlib.sha256(repr(labels).encode()).hexdigest()


def _data_of(info: RunInfo) -> tuple:
    return info.classes, [(image["split"], image["digest"]) for image in info.images], info.labels_digest
