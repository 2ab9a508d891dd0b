"""The plan: from the sizes and places of the training labels, whether small lesions need windows, and which."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from detectron2.config import CfgNode

from dinodental.config import override, settings_with_windows
from dinodental.data.loading.transforms import prediction_size
from dinodental.defaults import default_config
from dinodental.errors import some
from dinodental.images.class_maps import with_objects
from dinodental.inference.windows import windows_over
from dinodental.modeling.encoder import TOKEN_STRIDE
from dinodental.structures.outlines import box_overlaps
from dinodental.structures.records import Dataset, Record
from dinodental.teeth.laterality import flipped_classes

TOKENS_WIDE = 0.9  # that the median lesion is enlarged to
SMALL = 0.75  # of that size, below which a class is small
VANISHING = 8  # pixels on a side, below which an object is all but lost
MIN_OBJECTS = 5  # of a class, for its median to count
MIN_ZOOM, MAX_ZOOM = 1.25, 16
FAR_ZOOM = 3  # from which the whole view shows nothing of the lesions, and only finds the large classes
MAX_ENLARGEMENT = 1.5  # of the image's own pixels
ALONE = 4 / 3  # times the zoom, where no class is large and so none has to fit into a window
LOOSE_MATCH = {"MODEL.ROI_HEADS.IOU_THRESHOLDS": [0.3]}  # a box a few pixels off a lesion is no background
MAX_WINDOWS = 24  # in a typical image
HOSTED = 0.85  # the share of the lesions that must lie on larger objects, for those to guide the windows
MARGIN = 0.04  # of the image, round the region of the labels
MEASURED_MASKS = 200


@dataclass(frozen=True)
class Objects:
    """The labelled objects of a set, a row each."""

    images: np.ndarray
    labels: np.ndarray
    boxes: np.ndarray  # (N, 4), as fractions of the image
    frames: np.ndarray  # (N, 2): the size of the image's whole view
    scales: np.ndarray  # of the whole view, to the image's own pixels

    @classmethod
    def of(cls, records: Sequence[Record], cfg: CfgNode) -> "Objects":
        """Masks are measured by their regions, in a sample of them."""
        records = records[:: sum(bool(record.mask) for record in records) // MEASURED_MASKS + 1]
        rows = [
            (index, a.label, *np.divide(a.box, record.size * 2), *frame, np.sqrt(np.divide(frame, record.size).prod()))
            for index, record in enumerate(map(with_objects, records))
            for frame in [prediction_size(record.size, cfg)]
            for a in record.annotations
            if not a.crowd
        ]
        table = np.reshape(rows, (-1, 9))
        return cls(table[:, 0], table[:, 1].astype(int), table[:, 2:6], table[:, 6:8], table[:, 8])

    @property
    def sizes(self) -> np.ndarray:
        """The side of a square as large as the box, in the whole view's pixels."""
        return np.sqrt(((self.boxes[:, 2:] - self.boxes[:, :2]) * self.frames).prod(1))

    def medians(self) -> dict[int, float]:
        counts = np.bincount(self.labels)
        return {int(i): float(np.median(self.sizes[self.labels == i])) for i in np.flatnonzero(counts >= MIN_OBJECTS)}


def _lie_on_others(objects: Objects, chosen: np.ndarray) -> bool:
    """Whether nearly all the chosen objects lie on one of the others, as caries does on teeth."""
    on_host = [
        box_overlaps(objects.boxes[own & chosen], objects.boxes[own & ~chosen], within=True).max(1, initial=0) > 0.5
        for own in (objects.images == image for image in np.unique(objects.images[chosen]))
    ]
    return bool(np.concatenate(on_host).mean() >= HOSTED)


def _window_count(objects: Objects, windows: CfgNode) -> int:
    """In a typical image."""
    counts = []
    for image in np.unique(objects.images)[:MEASURED_MASKS]:
        own = objects.images == image
        width, height = np.rint(objects.frames[own][0] * windows.ZOOM).astype(int).tolist()
        boxes = objects.boxes[own] if windows.HOSTS else np.array([windows.REGION])
        counts.append(len(windows_over(boxes * (width, height, width, height), (width, height), windows.SIZE)))
    return round(np.median(counts)) if counts else 0


def _derive(cfg: CfgNode, objects: Objects, names: Sequence[str], target: float) -> bool:
    """Sets INPUT.WINDOWS. Returns whether there are windows, and no class is large."""
    windows, medians = cfg.INPUT.WINDOWS, objects.medians()
    small = [label for label, size in medians.items() if size < SMALL * target]
    if not small:
        return False
    is_small = np.isin(objects.labels, small)
    rare = [label for label in medians if (objects.labels == label).sum() <= is_small.sum()]  # or they would crowd in
    hosted = [label for label in rare if _lie_on_others(objects, objects.labels == label)]
    is_lesion = np.isin(objects.labels, small + hosted)
    windows.CLASSES = tuple(names[label] for label in np.unique(objects.labels[is_lesion]))
    if _lie_on_others(objects, is_lesion):
        windows.HOSTS = tuple(names[label] for label in np.unique(objects.labels[~is_lesion]))
    windows.SIZE = max(64, min(cfg.INPUT.CROP.SIZE) if cfg.INPUT.CROP.ENABLED else cfg.INPUT.MIN_SIZE_TEST)
    if not windows.HOSTS:
        boxes = objects.boxes[is_lesion]
        region = np.append(np.quantile(boxes[:, :2], 0.002, 0) - MARGIN, np.quantile(boxes[:, 2:], 0.998, 0) + MARGIN)
        windows.REGION = tuple(region.clip(0, 1).round(2).tolist())
    has_large = bool(medians.keys() - small)
    wanted = min(target / min(medians[label] for label in small), MAX_ENLARGEMENT / np.median(objects.scales[is_small]))
    windows.ZOOM = round(float(min(wanted if has_large else wanted * ALONE, MAX_ZOOM)), 1)
    windows.SHARE = (0.5 if windows.ZOOM < FAR_ZOOM else 0.75) if has_large else 0.875
    while _window_count(objects, windows) > MAX_WINDOWS:
        windows.ZOOM = round(windows.ZOOM - 0.1, 1)
    if windows.ZOOM < MIN_ZOOM:
        cfg.INPUT.WINDOWS = default_config().INPUT.WINDOWS
        return False
    return not has_large


def make_plan(cfg: CfgNode, dataset: Dataset, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Sets INPUT.WINDOWS, if INPUT.PLAN asks for that, under the user's own ``settings``. Returns the plan as
    ``run.json`` keeps it: ``scale``, ``window``, ``region`` and ``cost``, each with its reason, and ``warnings``."""
    objects = Objects.of(dataset.splits.get("train", dataset.records), cfg)
    given = {key: value for key, value in settings.items() if key.startswith("INPUT.WINDOWS.")}
    if cfg.INPUT.PLAN:
        cfg.INPUT.WINDOWS = default_config().INPUT.WINDOWS
        all_small = _derive(cfg, objects, dataset.names, TOKENS_WIDE * TOKEN_STRIDE / cfg.MODEL.ENCODER.SCALE)
        override(cfg, given, "--set")
        windows = cfg.INPUT.WINDOWS
        sizes = objects.sizes[np.isin(np.take(dataset.names, objects.labels), windows.CLASSES)]
        if len(sizes) and "INPUT.WINDOWS.MIN_AREA" not in given:
            speck = min(np.quantile(sizes, 0.1), np.median(sizes) / 2)  # the second, where lesions are alike in size
            windows.MIN_AREA = round(float(speck * windows.ZOOM) ** 2)
        if windows.ZOOM:
            changes = {key: value for key, value in settings_with_windows(cfg).items() if key not in settings}
            override(cfg, changes, "INPUT.SET_WITH_WINDOWS")
            cfg.INPUT.SET_WITH_WINDOWS = ()  # so that a training from this run keeps what its user chose
            if all_small and cfg.MODEL.ROI_HEADS.JITTERED_BOXES and cfg.MODEL.ROI_HEADS.IOU_AWARE:
                override(cfg, {key: value for key, value in LOOSE_MATCH.items() if key not in settings}, "the plan")
    can_mirror = cfg.INPUT.RANDOM_FLIP == "horizontal" and len(flipped_classes(dataset.names)) == len(dataset.names)
    if not can_mirror and "TEST.FLIP" not in settings:
        cfg.TEST.FLIP = False
    return _described(cfg, objects, dataset.names, is_derived=cfg.INPUT.PLAN and "INPUT.WINDOWS.ZOOM" not in given)


def _described(cfg: CfgNode, objects: Objects, names: Sequence[str], is_derived: bool) -> dict[str, Any]:
    windows, medians = cfg.INPUT.WINDOWS, {names[label]: size for label, size in objects.medians().items()}
    zoom, count = windows.ZOOM or 1.0, _window_count(objects, windows) if windows.ZOOM else 0
    frame = f"{cfg.INPUT.MAX_SIZE_TEST} x {cfg.INPUT.MIN_SIZE_TEST}"
    scale = f"No class has {MIN_OBJECTS} objects to measure."
    if smallest := min(medians, key=medians.__getitem__, default=None):
        scale = f"Fitted into {frame}, the smallest class, {smallest}, has a median size of {medians[smallest]:.0f} px."
    if windows.ZOOM:
        scale += f" Windows show it {zoom:g} times as large{'' if is_derived else ', as the config says'}."
        window = (
            f"Windows of {windows.SIZE} px are run beside the whole image, and take {windows.SHARE:.0%} of the steps."
        )
        x0, y0, x1, y1 = windows.REGION
        region = f"They cover the lesions' {x0:.0%} to {x1:.0%} of the width, {y0:.0%} to {y1:.0%} of the height."
        if windows.HOSTS:
            region = f"The lesions lie on {some(windows.HOSTS)}, so windows follow the whole view's findings."
    else:
        window = "Windows would add little, so there are none." if is_derived else "The options ask for no windows."
        region = "The whole image is looked at once."
    mirrored = ", and is then mirrored for a second look" if cfg.TEST.FLIP else ""
    cost = f"A typical image takes {count} {'window' if count == 1 else 'windows'} and the whole view{mirrored}."
    lost = [f"{name} ({size * zoom:.0f} px)" for name, size in medians.items() if size * zoom < VANISHING]
    cure = "Raise --size." if is_derived else "Let the plan add windows: give no --size, and --set INPUT.PLAN=true."
    return {
        "scale": {"zoom": zoom, "median_sizes": medians, "reason": scale},
        "window": {"size": windows.SIZE if windows.ZOOM else None, "classes": list(windows.CLASSES), "reason": window},
        "region": {"box": list(windows.REGION), "hosts": list(windows.HOSTS), "reason": region},
        "cost": {"windows": count, "reason": cost if count else ""},
        "warnings": [f"most objects of {some(lost)} are too small for the model to see. {cure}"] if lost else [],
    }


def plan_text(plan: Mapping[str, Any]) -> str:
    return " ".join(["Plan:", *(plan[part]["reason"] for part in ("scale", "window", "region", "cost"))]).strip()
