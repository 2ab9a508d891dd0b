"""From a set and a recipe to a training job. All that can be checked is, before the run folder is written."""

import hashlib
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.utils import comm

from dinodental.arguments.training import Recipe
from dinodental.config import override
from dinodental.console import say, warn
from dinodental.data.checks import check
from dinodental.data.formats.classes import align
from dinodental.data.formats.opening import report_problems
from dinodental.data.splits.assignment import make_splits, splits_to_make, with_splits
from dinodental.data.splits.grouping import Grouping
from dinodental.defaults import default_config
from dinodental.errors import UserError, some
from dinodental.images.class_maps import class_map
from dinodental.inference.augmentation import flipped_order
from dinodental.inference.task import Localising
from dinodental.run import Run, RunInfo, saved_weights
from dinodental.structures.records import Dataset
from dinodental.training.devices import Devices, join_torchrun
from dinodental.training.fitting import Job, fit
from dinodental.training.plan import make_plan, plan_text
from dinodental.training.recipes import build_config, own_keys, resumed_config, settings_of
from dinodental.training.task import PRETRAIN, get_task


def start_training(
    dataset: Dataset,
    run: Run,
    recipe: Recipe,
    devices: Devices,
    resume: bool,
    patient: str | None = None,
) -> None:
    join_torchrun(recipe.device or settings_of(recipe).get("MODEL.DEVICE", "auto"))
    is_main = devices.machine_rank == 0 and comm.is_main_process()
    with run.locked() if is_main else nullcontext():
        saved = run.info() if resume and run.exists() else None
        if is_main and not saved:
            run.require_unused()
        devices.launch(fit, _prepare(dataset, run, recipe, devices, saved, resume, patient))


def _prepare(
    dataset: Dataset,
    run: Run,
    recipe: Recipe,
    devices: Devices,
    saved: RunInfo | None,
    resume: bool,
    patient: str | None,
) -> Job:
    if "train" not in dataset.splits:
        raise UserError(f"{dataset.source}: has only {' and '.join(dataset.splits)} images, and none to train on.")
    if saved:
        cfg = resumed_config(recipe, dataset, run)
        dataset, patient = align(dataset, saved.categories), patient or saved.patient
    else:
        cfg = build_config(recipe, dataset, saved_weights(recipe.init)[0] if recipe.init else None)
    cfg.OUTPUT_DIR = "./output"  # Detectron2's default: a run that is moved must not point to where it was
    devices.check(cfg.MODEL.DEVICE, cfg.SOLVER.IMS_PER_BATCH)

    dataset = get_task(cfg.TASK).prepare(dataset)
    grouping = Grouping.of(dataset.records, patient)
    report_problems(grouping.unreadable)
    earlier = saved or (saved_weights(cfg.MODEL.WEIGHTS)[0].info() if cfg.MODEL.WEIGHTS else None)
    known = grouping.splits_in_run(
        dataset.records, earlier if saved or (earlier and earlier.task != PRETRAIN) else None
    )
    if earlier and recipe.init and not saved and 2 * len(known) <= min(len(dataset.records), len(earlier.images)):
        _forget_set_keys(cfg, recipe)
    made = splits_to_make(dataset, cfg.SPLIT)
    if made and saved:
        dataset = with_splits(
            replace(dataset, splits={"train": dataset.splits["train"]}) if cfg.SPLIT.WITHIN_TRAIN else dataset, known
        )
    elif made:
        has_runs_fold = (
            recipe.init and not recipe.config and not {"SPLIT.FOLD", "SPLIT.FOLDS"} & settings_of(recipe).keys()
        )
        dataset = _split(dataset, cfg, grouping, known, refold=not has_runs_fold)
    if not saved:
        report_problems(check(dataset, grouping))
    if dataset.classes and not any(record.labels for record in dataset.splits["train"]):
        raise UserError(f"{dataset.source}: no training image has a label, so there is nothing to learn.")

    plan = None
    if not saved and isinstance(get_task(cfg.TASK), Localising):
        plan = make_plan(cfg, dataset, own_keys(recipe))
        say(plan_text(plan))
        for message in plan["warnings"]:
            warn(message)
    if cfg.TEST.FLIP:
        flipped_order(dataset.names, "TEST.FLIP")

    info = RunInfo(
        task=cfg.TASK,
        classes=dataset.names,
        class_ids=[category.id for category in dataset.classes],
        seed=cfg.SEED,
        base_weights={"name": cfg.MODEL.ENCODER.WEIGHTS, "digest": None},
        images=[
            {"file": record.name, "split": split, "digest": mark.digest, "sketch": mark.sketch}
            for split, records in dataset.splits.items()
            for record in records
            for mark in [grouping.fingerprints[record.path]]
        ],
        labels_digest=_digest_labels(dataset),
        outlines_digest=_digest_outlines(dataset),
        class_rules=dataset.class_rules,
        patient=patient,
        made_splits=made,
        plan=plan,
        sensitivity=cfg.TEST.SENSITIVITY,
        data=", ".join(Path(source).name for source in dataset.source.split(", ")),
    )
    if earlier and not saved:
        held_out = [record for split, records in dataset.splits.items() if split != "train" for record in records]
        known = grouping.splits_in_run(held_out, earlier, inherited=True)
        if seen := [record.name for record in held_out if known.get(record.path) == "train"]:
            warn(
                f"{cfg.MODEL.WEIGHTS} was trained on {len(seen)} val or test images, "
                f"which flatters the scores: {some(seen)}."
            )
        if earlier.task != PRETRAIN:
            own = {image["digest"] for image in info.images if image["split"] == "train"}
            info.inherited = [
                i for i in earlier.inherited + earlier.images if i["split"] == "train" and i["digest"] not in own
            ]
    if saved and (_data_of(saved) != _data_of(info) or saved.outlines_digest not in (None, info.outlines_digest)):
        raise UserError(
            f"{dataset.source}: its images or labels are not those that {run.folder} was started on. "
            f"Restore them, or start a new run with --init {run.folder}."
        )
    advice = None if recipe.config or saved or recipe.init else "On a CPU, --config quick is far faster."
    return Job(get_task(cfg.TASK), cfg, dataset, run, saved or info, resume, advice, grouping)


def _forget_set_keys(cfg: CfgNode, recipe: Recipe) -> None:
    """How the run in --init was split, validated and framed goes with its own set only."""
    if not recipe.config and cfg.TASK != PRETRAIN:
        default = default_config()
        cfg.SPLIT, cfg.TEST.FRAME, cfg.TEST.KEEP_BEST = default.SPLIT, default.TEST.FRAME, default.TEST.KEEP_BEST
        override(
            cfg,
            {key: value for key, value in settings_of(recipe).items() if key.startswith(("SPLIT.", "TEST."))},
            "--set",
        )


def _split(dataset: Dataset, cfg: CfgNode, grouping: Grouping, known: dict[Path, str], refold: bool) -> Dataset:
    """``known`` has the splits of the images that the run in --init has met."""
    settings, made = cfg.SPLIT.clone(), splits_to_make(dataset, cfg.SPLIT)
    settings.SEED = cfg.SEED if settings.SEED < 0 else settings.SEED
    dataset = make_splits(dataset, settings, grouping.split_groups, known, refold)
    counts = " and ".join(f"{len(dataset.splits[split])} for {split}" for split in reversed(made))
    say(f"Of {len(dataset.records)} images, {counts} are held out with seed {settings.SEED}; run.json lists them.")
    return dataset


def _digest_labels(dataset: Dataset) -> str:
    """Of the classes and boxes."""
    labels = [
        (sorted(record.labels), [(a.label, [round(value, 1) for value in a.box]) for a in record.annotations])
        for record in dataset.records
    ]
    return hashlib.sha256(repr(labels).encode()).hexdigest()


def _digest_outlines(dataset: Dataset) -> str:
    """Of the polygons and of the masks' pixels, which saving a mask anew does not change."""
    digest = hashlib.sha256()
    for record in dataset.records:
        if record.mask:
            digest.update(class_map(record).tobytes())
        for outline in (annotation.outline or [] for annotation in record.annotations):
            shape = outline["counts"] if isinstance(outline, dict) else [part.round(1).tolist() for part in outline]
            digest.update(repr(shape).encode())
    return digest.hexdigest()


def _data_of(info: RunInfo) -> tuple:
    return info.classes, [(image["split"], image["digest"]) for image in info.images], info.labels_digest
