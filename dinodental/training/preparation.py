"""From a set and a recipe to a training job. All that can be checked is, before the run folder is written."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from detectron2.config import CfgNode
from detectron2.utils import comm

from dinodental.arguments.training import Recipe
from dinodental.console import say, warn
from dinodental.data.checks import check
from dinodental.data.formats.classes import align
from dinodental.data.formats.opening import report_problems
from dinodental.data.splits.assignment import make_splits, splits_to_make, with_splits
from dinodental.data.splits.grouping import Grouping
from dinodental.data.splits.leaks import held_out, leaking, remembering
from dinodental.data.splits.recall import seen_by, splits_in_run, with_remembered_patients
from dinodental.data.unlabelled import Pool, choose_pool, left_out_text
from dinodental.defaults import default_config
from dinodental.errors import UserError, some
from dinodental.run import Run, RunInfo, installed_versions, saved_weights
from dinodental.runtime.memory import LEFT_OUT, salted
from dinodental.runtime.predictor import flipped_order
from dinodental.structures.records import Dataset, Record
from dinodental.structures.task_names import PRETRAIN
from dinodental.training.devices import Devices, join_torchrun
from dinodental.training.distillation import require_fitting_teacher
from dinodental.training.fitting import fit
from dinodental.training.job import Job
from dinodental.training.label_digests import digest_labels, digest_outlines
from dinodental.training.plan import Plan, make_plan
from dinodental.training.recipes import build_settings, settings_of, unplanned_config
from dinodental.training.resuming import resumed_config
from dinodental.training.settings import Settings
from dinodental.training.snapshot import labels_as_begun, pool_as_begun, snapshot_of
from dinodental.training.task import get_task
from dinodental.training.warm_start import shapes_of
from dinodental.workspace.format import is_workspace

SHOWINGS = 6  # of a training's samples for each unlabelled image, at least; about half of them are of such images


@dataclass(frozen=True)
class Data:
    """A set to train on, with what the user has said about its patients and splits."""

    dataset: Dataset
    patient: str | None = None  # --patient
    metadata: Path | None = None  # --metadata, which has been joined to the set already
    splits: Mapping[Path, str] | None = None  # of one fold of a cross-validation, which has dealt the images
    keep_leaks: bool = False
    unlabelled: Sequence[Path] = ()  # --unlabelled
    paths: Sequence[str] = ()  # that the set was read from, where those alone tell how


@dataclass(frozen=True)
class Start:
    """What a new training starts from."""

    settings: Settings
    dataset: Dataset  # as its task reads it
    grouping: Grouping
    earlier: Run | None  # the run that gives the first weights
    teacher: Run | None
    known: dict[Path, str]  # the splits that the earlier run had; train for new images of the patients it trained on
    refold: bool  # whether a fold is dealt anew, and is not just that of the earlier run

    @classmethod
    def of(cls, data: Data, recipe: Recipe) -> Self:
        previous = unplanned_config(saved_weights(recipe.init)[0]) if recipe.init else None
        settings = build_settings(recipe, data.dataset, previous)
        earlier = saved_weights(settings.cfg.MODEL.WEIGHTS)[0] if settings.cfg.MODEL.WEIGHTS else None
        if earlier:
            settings = replace(settings, user=[("--init", shapes_of(earlier)), *settings.user])
        teacher = saved_weights(settings.cfg.TEACHER.RUN)[0] if settings.cfg.TEACHER.RUN else None
        if teacher:
            require_fitting_teacher(teacher, settings.cfg.TASK, data.dataset.names)
        info, seen = earlier.info() if earlier else None, _all_seen(earlier, teacher)
        dataset, grouping = _examined(data.dataset, settings.cfg, data.patient, seen)
        known = splits_in_run(grouping, dataset.records, seen)
        is_other_set = info and 2 * len(known) <= min(len(dataset.records), len(info.images))
        known = dict.fromkeys(seen_by(seen, dataset.records, grouping), "train") | {
            path: split for path, split in known.items() if split != LEFT_OUT
        }
        if is_other_set and previous and not recipe.config and settings.cfg.TASK != PRETRAIN:
            settings = replace(settings, recipe=_for_another_set(settings.recipe))
        names_fold = bool({"SPLIT.FOLD", "SPLIT.FOLDS"} & settings.user_keys)
        refold = names_fold or not (teacher or (previous and not recipe.config))
        return cls(settings, dataset, grouping, earlier, teacher, known, refold)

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


def _all_seen(*runs: Run | None) -> RunInfo | None:
    """With the memories of all these runs. A pre-training has seen no labels, so its images may be held out."""
    infos = [info for run in runs if run and (info := run.info()).task != PRETRAIN]
    seen = tuple(memory for info in infos for memory in info.spec.seen)
    workspaces = tuple(folder for info in infos for folder in info.workspaces)
    if not infos:
        return None
    return replace(infos[0], spec=infos[0].spec.model_copy(update={"seen": seen}), workspaces=workspaces)


def _examined(dataset: Dataset, cfg: CfgNode, patient: str | None, earlier: RunInfo | None) -> tuple[Dataset, Grouping]:
    """The set as its task reads it, and its copies and patients. Every image is decoded."""
    dataset = get_task(cfg.TASK).prepare(dataset)
    grouping = Grouping.of(dataset.records, patient)
    report_problems(grouping.unreadable)
    return dataset, with_remembered_patients(grouping, dataset.records, earlier)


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
        say(f"Of {len(dataset.records)} images, {counts} are held out; private.json lists them.")
    keeps_leaks = data.keep_leaks or start.settings.cfg.SPLIT.METHOD == "random"
    whole = dataset if keeps_leaks else _with_leaks_aside(dataset, grouping)
    dataset = _used(whole)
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
    cfg, earlier = plan.settings.cfg, _all_seen(start.earlier, start.teacher)
    for other in filter(None, (start.earlier, start.teacher)):
        if seen := seen_by(other.info(), held_out(dataset), grouping):
            names = some(record.name for record in dataset.records if record.path in seen)
            warn(f"{other.folder} was trained on {len(seen)} val or test images or on their patients: {names}.")
    pool = _pool(data, whole, grouping, plan)
    workspaces = (*dataset.workspaces, *filter(is_workspace, data.unlabelled), *(earlier.workspaces if earlier else ()))
    info = RunInfo(
        remembering(plan.spec, whole, grouping, earlier.spec.seen if earlier else (), pool),
        seed=cfg.SEED,
        base_weights={"name": cfg.MODEL.ENCODER.WEIGHTS, "digest": None},
        left_out=len(whole.splits.get(LEFT_OUT, ())),
        unlabelled=len(pool.records),
        unlabelled_left_out=pool.left_out,
        keeps_leaks=keeps_leaks,
        labels_digest=digest_labels(dataset),
        outlines_digest=digest_outlines(dataset),
        class_rules=dataset.class_rules,
        patient=data.patient,
        made_splits=made,
        plan_summary=plan.summary,
        unplanned=plan.settings.unplanned,
        versions=installed_versions(),
        workspaces=tuple(dict.fromkeys(folder.absolute() for folder in workspaces)),
    )
    advice = None if recipe.config or recipe.init else "On a CPU, --config quick is far faster."
    private = _private(data, whole) | snapshot_of(dataset, pool) | {"workspaces": list(map(str, info.workspaces))}
    return Job(get_task(cfg.TASK), cfg, dataset, run, info, resume, advice, grouping, private, pool)


def _pool(data: Data, dataset: Dataset, grouping: Grouping, plan: Plan) -> Pool:
    """No more unlabelled images than can be labelled in good time, or than the steps would show."""
    cfg, limits = plan.settings.cfg, plan.settings.cfg.UNLABELLED
    if not (limits.MAX_IMAGES and (data.unlabelled or dataset.unlabelled)):
        return Pool()
    windows = plan.summary["cost"]["windows"] if plan.summary else 0
    if cfg.TEACHER.RUN:
        windows = saved_weights(cfg.TEACHER.RUN)[0].info().window_count
    shown = cfg.SOLVER.MAX_ITER * cfg.SOLVER.IMS_PER_BATCH // SHOWINGS or limits.MAX_IMAGES
    count = max(1, min(limits.MAX_IMAGES, shown, limits.MAX_VIEWS // (2 * (1 + windows))))
    pool = choose_pool(data.unlabelled, dataset, grouping, count, cfg.SEED, data.patient, data.metadata)
    text = f"Of {pool.offered} unlabelled images, {len(pool.records)} are learnt from.{left_out_text(pool.left_out)}"
    (say if pool.records else warn)(text)
    return pool


def _resumed_job(data: Data, run: Run, recipe: Recipe) -> Job:
    begun = labels_as_begun(run, data.dataset)
    saved, cfg = run.info(), resumed_config(recipe, begun or data.dataset, run)
    if begun:
        dataset, grouping = _examined(begun, cfg, None, saved)
        if changed := {r.path for r in dataset.records} - splits_in_run(grouping, dataset.records, saved).keys():
            raise UserError(f"{min(changed)}: has changed since the training began. Put it back as it was.")
        return Job(get_task(cfg.TASK), cfg, dataset, run, saved, True, None, grouping, {}, pool_as_begun(run))
    whole, grouping = _examined(align(data.dataset, saved.categories), cfg, data.patient, saved)
    known = splits_in_run(grouping, whole.records, saved)
    if splits_to_make(whole, cfg.SPLIT):
        whole = _with_given_splits(whole, cfg, known)
    else:
        whole = _set_aside(whole, [r for r in whole.splits["train"] if known.get(r.path) == LEFT_OUT])
    dataset, salt = _used(whole), saved.spec.seen[0].salt
    images = [(s, salted(salt, grouping.fingerprints[r.path].digest)) for s, own in dataset.splits.items() for r in own]
    before = [(image["split"], image["digest"]) for image in saved.images if image["split"] != LEFT_OUT]
    is_same = (dataset.names, images, digest_labels(dataset)) == (saved.classes, before, saved.labels_digest)
    if not is_same or saved.outlines_digest not in (None, digest_outlines(dataset)):
        raise UserError(
            f"{dataset.source}: its images or labels are not those that {run.folder} was started on. "
            f"Restore them, or start a new run with --init {run.folder}."
        )
    pool = pool_as_begun(run)
    if data.unlabelled and not run.private().get("unlabelled") and not saved.unlabelled_left_out:
        raise UserError(f"--unlabelled: {run.folder} began without any. Start a new run with --init {run.folder}.")
    return Job(get_task(cfg.TASK), cfg, dataset, run, saved, True, None, grouping, _private(data, whole), pool)


def _set_aside(dataset: Dataset, records: list[Record]) -> Dataset:
    """Moves these training images into a split of their own."""
    paths = {record.path for record in records}
    train = [record for record in dataset.splits["train"] if record.path not in paths]
    return replace(dataset, splits=dataset.splits | {"train": train, LEFT_OUT: records})


def _with_leaks_aside(dataset: Dataset, grouping: Grouping) -> Dataset:
    records, why = leaking(dataset, grouping), "share a patient or a photo with val or test"
    if len(records) == len(dataset.splits["train"]):
        raise UserError(f"{dataset.source}: all its training images {why}. Split it by patient, or give --keep-leaks.")
    if records:
        warn(f"{len(records)} training images {why}, and are set aside: {some(record.name for record in records)}.")
    return _set_aside(dataset, records)


def _used(dataset: Dataset) -> Dataset:
    return replace(dataset, splits={split: records for split, records in dataset.splits.items() if split != LEFT_OUT})


def _private(data: Data, dataset: Dataset) -> dict[str, Any]:
    """What the run keeps in ``private.json``."""
    splits = {split: [record.name for record in records] for split, records in dataset.splits.items() if records}
    return {"splits": splits, "data": list(data.paths), "metadata": data.metadata and str(data.metadata.absolute())}
