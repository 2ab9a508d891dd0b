"""The planner. From the sizes and places of the training labels, it decides which windows small lesions need."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from detectron2.config import CfgNode

from dinodental.config import flatten, keys_of, spec_of
from dinodental.data.loading.symmetry import flips_every_class
from dinodental.errors import some
from dinodental.inference.task import Localising
from dinodental.modeling.encoder import TOKEN_STRIDE
from dinodental.run import Run
from dinodental.runtime.spec import MAX_ZOOM, ModelSpec, WindowPlan
from dinodental.structures.records import Dataset
from dinodental.training.label_sizes import MIN_OBJECTS, Objects, has_tight_boxes
from dinodental.training.recipes import unplanned_config
from dinodental.training.settings import Keys, Settings
from dinodental.training.task import get_task

TOKENS_WIDE = 0.9  # that the median lesion is enlarged to
SMALL = 0.75  # of that size, below which a class is small
VANISHING = 8  # pixels on a side, below which an object is all but lost
MIN_ZOOM = 1.25
FAR_ZOOM = 3  # from which the whole view shows nothing of the lesions, and only finds the large classes
MAX_ENLARGEMENT = 1.5  # of the image's own pixels
EXTRA_ZOOM = 4 / 3  # multiplies the zoom when every class is small, since no large object has to fit into a window
LOOSE_MATCH = {"MODEL.ROI_HEADS.IOU_THRESHOLDS": [0.3]}  # a box that is a few pixels off a lesion is no background
MAX_WINDOWS = 24  # in a typical image
MAX_PIXELS, MAX_PIXELS_TRAINED = 3e6, 1.2e6  # of an image in one pass, and of one that is also trained on whole
MARGIN = 0.04  # of the image, round the region of the labels


@dataclass(frozen=True)
class Plan:
    spec: ModelSpec  # as yet without thresholds and familiarity
    settings: Settings
    summary: dict[str, Any] | None = None  # for people: scale, window, region and cost with their reasons, and warnings
    origin: str = ""  # under --init, whether the plan is the earlier run's

    @property
    def text(self) -> str:
        reasons = [self.summary[part]["reason"] for part in ("scale", "window", "region", "cost") if self.summary]
        return " ".join(filter(None, ["Plan:", self.origin, *reasons]))


def _window_keys(windows: WindowPlan) -> Keys:
    return {f"INPUT.WINDOWS.{name.upper()}": value for name, value in windows}


def plan_of(run: Run) -> Keys:
    """The plan's layer of a run's settings."""
    cfg, info = run.config(), run.info()
    windows = _window_keys(info.spec.members[0].plan) if cfg.INPUT.PLAN else {}
    return {**windows, **{key: value for key, value in flatten(cfg) if key in info.unplanned}}


def _windows_for(cfg: CfgNode, objects: Objects, names: Sequence[str]) -> tuple[WindowPlan, bool]:
    """The windows that the labels call for, and whether they serve a set in which every class is small."""
    medians, one_pass = objects.medians(), cfg.INPUT.WINDOWS.ONE_PASS
    target = cfg.INPUT.LESION_SIZE or TOKENS_WIDE * TOKEN_STRIDE / cfg.MODEL.ENCODER.SCALE
    small = [label for label, size in medians.items() if size < SMALL * target]
    if not small:
        return WindowPlan(one_pass=one_pass), False
    is_small, has_large = np.isin(objects.labels, small), bool(medians.keys() - small)
    rare = [label for label in medians if (objects.labels == label).sum() <= is_small.sum()]  # or they would crowd in
    is_lesion = np.isin(objects.labels, small + [i for i in rare if objects.lie_on_others(objects.labels == i)])
    parents = np.unique(objects.labels[~is_lesion]) if objects.lie_on_others(is_lesion) else ()
    boxes = objects.boxes[is_lesion]
    region = np.append(np.quantile(boxes[:, :2], 0.002, 0) - MARGIN, np.quantile(boxes[:, 2:], 0.998, 0) + MARGIN)
    wanted = min(target / min(medians[label] for label in small), MAX_ENLARGEMENT / np.median(objects.scales[is_small]))
    zoom = round(float(min(wanted if has_large else wanted * EXTRA_ZOOM, MAX_ZOOM)), 1)
    windows = WindowPlan(
        zoom=zoom,
        region=(0, 0, 1, 1) if len(parents) else region.clip(0, 1).round(2).tolist(),
        classes=tuple(names[label] for label in np.unique(objects.labels[is_lesion])),
        hosts=tuple(names[label] for label in parents),
        share=(0.5 if zoom < FAR_ZOOM else 0.75) if has_large else 0.875,
    )
    if one_pass:
        windows = _in_one_pass(windows, wanted, objects, has_large)
    windows = _sized(windows, cfg, objects)
    return (windows, not has_large) if windows.zoom >= MIN_ZOOM else (WindowPlan(one_pass=one_pass), False)


def _sized(windows: WindowPlan, cfg: CfgNode, objects: Objects) -> WindowPlan:
    """At the size that the recipe trains on, and with less zoom if an image would take too many of them."""
    size = max(64, min(cfg.INPUT.CROP.SIZE) if cfg.INPUT.CROP.ENABLED else cfg.INPUT.MIN_SIZE_TEST)
    windows = windows.model_copy(update={"size": size // 32 * 32 if windows.one_pass else size})
    while objects.window_count(windows) > MAX_WINDOWS:
        windows = windows.model_copy(update={"zoom": round(windows.zoom - 0.1, 1)})
    return windows


def _in_one_pass(windows: WindowPlan, zoom: float, objects: Objects, has_large: bool) -> WindowPlan:
    """The whole image at up to ``zoom``. As all of it is then seen enlarged, training windows may lie anywhere, and
    it is trained on whole only for the sake of large classes."""
    pixels = (MAX_PIXELS_TRAINED if has_large else MAX_PIXELS) / np.median(objects.frames.prod(1))
    zoom = round(float(min(zoom, 1 / np.median(objects.scales), np.sqrt(pixels))), 1)
    share = 0.5 if has_large else 1.0
    return windows.model_copy(update={"zoom": zoom, "region": (0.0, 0.0, 1.0, 1.0), "share": share, "one_pass": True})


def _planned_anew(settings: Settings, objects: Objects, names: Sequence[str]) -> Settings:
    """The later steps read the resolved config, since the user may have set a part of the windows."""
    windows, all_small = _windows_for(settings.cfg, objects, names)
    settings = settings.with_plan(_window_keys(windows))
    if all_small and settings.cfg.INPUT.WINDOWS.ZOOM:
        settings = settings.with_plan(keys_of(settings.cfg.INPUT.SET_IF_ALL_SMALL))
        settings = settings.with_plan(_window_keys(_sized(windows, settings.cfg, objects)))
        heads = settings.cfg.MODEL.ROI_HEADS
        if heads.JITTERED_BOXES and heads.IOU_AWARE:
            settings = settings.with_plan(LOOSE_MATCH)
    final = settings.cfg.INPUT.WINDOWS
    if len(sizes := objects.sizes[np.isin(np.take(names, objects.labels), final.CLASSES)]):
        side = min(np.quantile(sizes, 0.1), np.median(sizes) / 2)  # the second, where lesions are alike in size
        settings = settings.with_plan({"INPUT.WINDOWS.MIN_AREA": round(float(side * final.ZOOM) ** 2)})
    return settings


def _why_not_inherited(earlier: Run, cfg: CfgNode, spec: ModelSpec) -> str:
    """Says why an earlier run's plan cannot serve this training. If it can, the answer is empty."""
    saved, before, member = unplanned_config(earlier), earlier.info().spec.members[0], spec.members[0]
    if not saved.INPUT.PLAN:
        return "it had no plan"
    if (saved.RECIPE, saved.MODEL.META_ARCHITECTURE) != (cfg.RECIPE, cfg.MODEL.META_ARCHITECTURE):
        return "its recipe was another"
    if spec_of(saved, spec.categories).members[0].preprocessing != member.preprocessing:
        return "its size was another"
    if not {*before.plan.classes, *before.plan.hosts} <= set(member.classes) <= set(before.classes):
        return "its classes were others"
    return ""


def make_plan(settings: Settings, dataset: Dataset, earlier: Run | None = None, replan: bool = False) -> Plan:
    """Plans from the labels if INPUT.PLAN asks for that, or inherits the whole plan of ``earlier`` if it serves."""
    spec, origin, is_derived = spec_of(settings.cfg, dataset.classes), "", False
    if not isinstance(get_task(spec.task), Localising):
        return Plan(spec, settings)
    records = dataset.splits.get("train", dataset.records)
    objects = Objects.of(records, spec.members[0])
    if settings.cfg.INPUT.PLAN:
        cause = earlier and ("--replan is given" if replan else _why_not_inherited(earlier, settings.cfg, spec))
        if earlier and not cause:
            settings = settings.with_plan(plan_of(earlier))
            origin = f"It is inherited from {earlier.folder}; --replan would make a new one from these labels."
        else:
            settings = _planned_anew(settings, objects, dataset.names)
            origin = f"It is made anew, and is not that of {earlier.folder}, as {cause}." if earlier else ""
            is_derived = "INPUT.WINDOWS.ZOOM" not in settings.user_keys
    if not flips_every_class(settings.cfg, dataset.names):
        settings = settings.with_plan({"TEST.FLIP": False})
    if settings.cfg.MODEL.MASK_ON and settings.cfg.MODEL.ROI_MASK_HEAD.MARGIN and not has_tight_boxes(records):
        settings = settings.with_plan({"MODEL.ROI_MASK_HEAD.MARGIN": 0.0})
    spec = spec_of(settings.cfg, dataset.classes)
    cure = "Let the plan add windows: give no --size, and --set INPUT.PLAN=true."
    cure = "Raise --size." if is_derived else "Add --replan." if earlier and settings.cfg.INPUT.PLAN else cure
    return Plan(spec, settings, _summary(spec, objects, is_derived, cure), origin)


def _summary(spec: ModelSpec, objects: Objects, is_derived: bool, cure: str) -> dict[str, Any]:
    """``cure`` is the advice for objects that are too small to be seen."""
    (member,), medians = spec.members, {spec.classes[label]: size for label, size in objects.medians().items()}
    windows, zoom, count = member.plan, member.plan.zoom or 1.0, objects.window_count(member.plan)
    frame = f"{member.preprocessing.long_side} x {member.preprocessing.short_side}"
    scale = f"No class has {MIN_OBJECTS} objects to measure."
    if smallest := min(medians, key=medians.__getitem__, default=None):
        scale = f"Fitted into {frame}, the smallest class, {smallest}, has a median size of {medians[smallest]:.0f} px."
    if windows.zoom and windows.one_pass:
        scale += f" The image is shown {zoom:g} times as large{'' if is_derived else ', as was set'}."
        window = f"Windows of {windows.size} px on the lesions take {windows.share:.0%} of the training steps."
        region = "The whole image is looked at once."
    elif windows.zoom:
        scale += f" Windows show it {zoom:g} times as large{'' if is_derived else ', as was set'}."
        window = (
            f"Windows of {windows.size} px are run beside the whole image, and take {windows.share:.0%} of the steps."
        )
        x0, y0, x1, y1 = windows.region
        region = f"They cover the lesions' {x0:.0%} to {x1:.0%} of the width, {y0:.0%} to {y1:.0%} of the height."
        if windows.hosts:
            region = f"The lesions lie on {some(windows.hosts)}, so windows follow the whole view's findings."
    else:
        window = "Windows would add little, so there are none." if is_derived else "The settings ask for no windows."
        region = "The whole image is looked at once."
    mirrored = ", and is then mirrored for as many more" if spec.flip else ""
    cost = f"A typical image takes {count} {'window' if count == 1 else 'windows'} and the whole view{mirrored}."
    lost = [f"{name} ({size * zoom:.0f} px)" for name, size in medians.items() if size * zoom < VANISHING]
    return {
        "scale": {"zoom": zoom, "median_sizes": medians, "reason": scale},
        "window": {"size": windows.size if windows.zoom else None, "classes": list(windows.classes), "reason": window},
        "region": {"box": list(windows.region), "hosts": list(windows.hosts), "reason": region},
        "cost": {"windows": count, "reason": cost if count else ""},
        "warnings": [f"most objects of {some(lost)} are too small for the model to see. {cure}"] if lost else [],
    }
