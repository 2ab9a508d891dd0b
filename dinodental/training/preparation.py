"""From a set and a recipe to a training job. All that can be checked is, before the run folder is written."""

import hashlib
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from detectron2.config import CfgNode
from detectron2.utils import comm

from dinodental.arguments.training import Recipe
from dinodental.console import say, warn
from dinodental.data.checks import check
from dinodental.data.formats.classes import align
from dinodental.data.formats.opening import report_problems
from dinodental.data.splits.assignment import make_splits, splits_to_make, with_splits
from dinodental.data.splits.grouping import Grouping
from dinodental.defaults import default_config
from dinodental.errors import UserError, some
from dinodental.images.class_maps import class_map
from dinodental.run import Run, RunInfo, installed_versions, saved_weights
from dinodental.runtime.predictor import flipped_order
from dinodental.structures.records import Dataset
from dinodental.training.devices import Devices, join_torchrun
from dinodental.training.fitting import Job, fit
from dinodental.training.plan import make_plan
from dinodental.training.recipes import build_settings, settings_of, unplanned_config
from dinodental.training.resuming import resumed_config
from dinodental.training.settings import Settings
from dinodental.training.task import PRETRAIN, get_task


@dataclass(frozen=True)
class Data:
    """A set to train on, with what the user has said about its patients and splits."""

    dataset: Dataset
    patient: str | None = None  # --patient
    metadata: Path | None = None  # --metadata, which has been joined to the set already
    splits: Mapping[Path, str] | None = None  # of one fold of a cross-validation, which has dealt the images


@dataclass(frozen=True)
class Start:
    """What a new training starts from."""

    settings: Settings
    dataset: Dataset  # as its task reads it
    grouping: Grouping
    earlier: Run | None  # the run that gives the first weights
    known: dict[Path, str]  # the splits that the earlier run had for those images that it knows
    refold: bool  # whether a fold is dealt anew, and is not just that of the earlier run

    @classmethod
    def of(cls, data: Data, recipe: Recipe) -> Self:
        previous = unplanned_config(saved_weights(recipe.init)[0]) if recipe.init else None
        settings = build_settings(recipe, data.dataset, previous)
        dataset, grouping = _examined(data.dataset, settings.cfg, data.patient)
        earlier = saved_weights(settings.cfg.MODEL.WEIGHTS)[0] if settings.cfg.MODEL.WEIGHTS else None
        info = earlier.info() if earlier else None
        known = grouping.splits_in_run(dataset.records, info if info and info.task != PRETRAIN else None)
        is_other_set = info and 2 * len(known) <= min(len(dataset.records), len(info.images))
        if is_other_set and previous and not recipe.config and settings.cfg.TASK != PRETRAIN:
            settings = replace(settings, recipe=_for_another_set(settings.recipe))
        names_fold = bool({"SPLIT.FOLD", "SPLIT.FOLDS"} & settings.user_keys)
        return cls(settings, dataset, grouping, earlier, known, bool(names_fold or recipe.config or not previous))

    def split(self, fold: int | None = None) -> Dataset:
        """Makes the splits that the set lacks. ``fold`` takes the place of SPLIT.FOLD."""
        cfg, options = self.settings.cfg, self.settings.cfg.SPLIT.clone()
        options.SEED, options.FOLD = cfg.SEED if options.SEED < 0 else options.SEED, fold or options.FOLD
        return make_splits(self.dataset, options, self.grouping.split_groups, self.known, self.refold)


def start_training(data: Data, run: Run, recipe: Recipe, devices: Devices, resume: bool) -> None:
    join_torchrun(recipe.device or settings_of(recipe).get("MODEL.DEVICE", "auto"))
    is_main = devices.machine_rank == 0 and comm.is_main_process()
    with run.locked() if is_main else nullcontext():
        if "train" not in (splits := data.dataset.splits):
            raise UserError(f"{data.dataset.source}: has only {' and '.join(splits)} images, and none to train on.")
        if resume and run.exists():
            job = _resumed_job(data, run, recipe)
        else:
            if is_main:
                run.require_unused()
            job = _new_job(data, run, recipe, resume)
        job.cfg.OUTPUT_DIR = "./output"  # Detectron2's default: a run that is moved must not point to where it was
        devices.check(job.cfg.MODEL.DEVICE, job.cfg.SOLVER.IMS_PER_BATCH)
        devices.launch(fit, job)


def _examined(dataset: Dataset, cfg: CfgNode, patient: str | None) -> tuple[Dataset, Grouping]:
    """The set as its task reads it, and its copies and patients. Every image is decoded."""
    dataset = get_task(cfg.TASK).prepare(dataset)
    grouping = Grouping.of(dataset.records, patient)
    report_problems(grouping.unreadable)
    return dataset, grouping


def _for_another_set(recipe: CfgNode) -> CfgNode:
    """How the run in --init was split, validated and framed goes with its own set only."""
    cfg, default = recipe.clone(), default_config()
    cfg.SPLIT, cfg.TEST.FRAME, cfg.TEST.KEEP_BEST = default.SPLIT, default.TEST.FRAME, default.TEST.KEEP_BEST
    return cfg


def _with_given_splits(dataset: Dataset, cfg: CfgNode, splits: Mapping[Path, str]) -> Dataset:
    if cfg.SPLIT.WITHIN_TRAIN:
        dataset = replace(dataset, splits={"train": dataset.splits["train"]})
    return with_splits(dataset, splits)


def _new_job(data: Data, run: Run, recipe: Recipe, resume: bool) -> Job:
    start = Start.of(data, recipe)
    dataset, grouping, made = start.dataset, start.grouping, splits_to_make(start.dataset, start.settings.cfg.SPLIT)
    if made:
        dataset = _with_given_splits(dataset, start.settings.cfg, data.splits) if data.splits else start.split()
        counts = " and ".join(f"{len(dataset.splits[split])} for {split}" for split in reversed(made))
        say(f"Of {len(dataset.records)} images, {counts} are held out; run.json lists them.")
    report_problems(check(dataset, grouping))
    if dataset.classes and not any(record.labels for record in dataset.splits["train"]):
        raise UserError(f"{dataset.source}: no training image has a label, so there is nothing to learn.")
    plan = make_plan(start.settings, dataset, start.earlier if recipe.init else None, recipe.replan)
    if plan.summary:
        say(plan.text)
        for message in plan.summary["warnings"]:
            warn(message)
    if plan.spec.flip:
        flipped_order(dataset.names, "TEST.FLIP")
    cfg = plan.settings.cfg
    info = RunInfo(
        plan.spec,
        seed=cfg.SEED,
        base_weights={"name": cfg.MODEL.ENCODER.WEIGHTS, "digest": None},
        images=_listed_images(dataset, grouping),
        labels_digest=_digest_labels(dataset),
        outlines_digest=_digest_outlines(dataset),
        class_rules=dataset.class_rules,
        patient=data.patient,
        made_splits=made,
        plan_summary=plan.summary,
        unplanned=plan.settings.unplanned,
        data=", ".join(Path(source).name for source in dataset.source.split(", ")),
        versions=installed_versions(),
    )
    if start.earlier:
        info.inherited = _inherited_images(start.earlier, info, dataset, grouping)
    advice = None if recipe.config or recipe.init else "On a CPU, --config quick is far faster."
    return Job(get_task(cfg.TASK), cfg, dataset, run, info, resume, advice, grouping, data.metadata)


def _resumed_job(data: Data, run: Run, recipe: Recipe) -> Job:
    saved, cfg = run.info(), resumed_config(recipe, data.dataset, run)
    dataset, grouping = _examined(align(data.dataset, saved.categories), cfg, data.patient)
    if splits_to_make(dataset, cfg.SPLIT):
        dataset = _with_given_splits(dataset, cfg, grouping.splits_in_run(dataset.records, saved))
    images, before = (
        [(i["split"], i["digest"]) for i in own] for own in (_listed_images(dataset, grouping), saved.images)
    )
    is_same = (dataset.names, images, _digest_labels(dataset)) == (saved.classes, before, saved.labels_digest)
    if not is_same or saved.outlines_digest not in (None, _digest_outlines(dataset)):
        raise UserError(
            f"{dataset.source}: its images or labels are not those that {run.folder} was started on. "
            f"Restore them, or start a new run with --init {run.folder}."
        )
    return Job(get_task(cfg.TASK), cfg, dataset, run, saved, True, None, grouping, data.metadata)


def _listed_images(dataset: Dataset, grouping: Grouping) -> list[dict[str, str]]:
    return [
        {"file": record.name, "split": split, "digest": mark.digest, "sketch": mark.sketch}
        for split, records in dataset.splits.items()
        for record in records
        for mark in [grouping.fingerprints[record.path]]
    ]


def _inherited_images(run: Run, info: RunInfo, dataset: Dataset, grouping: Grouping) -> list[dict[str, str]]:
    """The images that only the earlier runs were trained on. Warns if any of them is now held out."""
    earlier = run.info()
    held_out = [record for split, records in dataset.splits.items() if split != "train" for record in records]
    known = grouping.splits_in_run(held_out, earlier, inherited=True)
    if seen := [record.name for record in held_out if known.get(record.path) == "train"]:
        warn(f"{run.folder} was trained on {len(seen)} val or test images, which flatters the scores: {some(seen)}.")
    if earlier.task == PRETRAIN:
        return []
    own = {image["digest"] for image in info.images if image["split"] == "train"}
    return [i for i in earlier.inherited + earlier.images if i["split"] == "train" and i["digest"] not in own]


def _digest_labels(dataset: Dataset) -> str:
    """A digest of the classes and boxes."""
    labels = [
        (
            sorted(record.labels),
            [(a.label, [round(value, 1) for value in a.box]) for a in (*record.annotations, *record.ignored)],
        )
        for record in dataset.records
    ]
    return hashlib.sha256(repr(labels).encode()).hexdigest()


def _digest_outlines(dataset: Dataset) -> str:
    """A digest of the polygons and of the masks' pixels, which saving a mask anew does not change."""
    digest = hashlib.sha256()
    for record in dataset.records:
        if record.mask:
            digest.update(class_map(record).tobytes())
        for outline in (annotation.outline or [] for annotation in (*record.annotations, *record.ignored)):
            shape = outline["counts"] if isinstance(outline, dict) else [part.round(1).tolist() for part in outline]
            digest.update(repr(shape).encode())
    return digest.hexdigest()
