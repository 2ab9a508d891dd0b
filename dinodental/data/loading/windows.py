"""Training windows: enlarged parts of the images, on small lesions and on sound teeth, alone or four to a mosaic."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.structures import BitMasks, Boxes, Instances, PolygonMasks
from torch.nn import functional as F

from dinodental.data.loading.targets import Sample
from dinodental.data.loading.transforms import TransformedRecord, zoomed_size
from dinodental.images.class_maps import UNSCORED, with_objects
from dinodental.structures.records import Box, Record, Size

ON_LESIONS = 0.65  # of the windows; the others lie on any tooth, or anywhere in the region
ZOOM_RANGE = (0.8, 1.2)
LIKELY = 0.4  # the certainty from which a soft label draws windows

type Corner = tuple[int, int]


class Places(NamedTuple):
    """Boxes in an image's own pixels, a point of which a window may be placed on."""

    record: Record
    lesions: list[Box]
    others: list[Box]


class WindowSampler:
    def __init__(self, cfg: CfgNode, records: Sequence[Record], names: Sequence[str]) -> None:
        self.cfg, windows = cfg, cfg.INPUT.WINDOWS
        # A mosaic's images must leave the same classes unlabelled.
        self.places: dict[frozenset[int], list[Places]] = {}
        for record in records:
            objects = [(names[a.label], a.box) for a in with_objects(record).annotations if a.certainty >= LIKELY]
            lesions = [box for name, box in objects if name in (windows.CLASSES or names) and self._fits(record, box)]
            hosts = [box for name, box in objects if name in windows.HOSTS]
            region = tuple(np.multiply(windows.REGION, record.size * 2))
            self.places.setdefault(record.unknown, []).append(Places(record, lesions, hosts or [region]))
        # The root keeps an image with many lesions from crowding the others out.
        self.weights = {key: np.sqrt([len(own.lesions) for own in places]) for key, places in self.places.items()}

    def _fits(self, record: Record, box: Box) -> bool:
        """Whether one of a mosaic's windows can hold it."""
        sides = np.subtract(box[2:], box[:2]) * np.divide(zoomed_size(record.size, self.cfg), record.size)
        return bool(sides.max() <= self.cfg.INPUT.WINDOWS.SIZE / 2)

    def cells(self, like: Record, rng: np.random.Generator) -> list[tuple[Corner, TransformedRecord]]:
        """The windows of one sample, and where each lies in it."""
        side = self.cfg.INPUT.WINDOWS.SIZE
        if rng.random() >= self.cfg.INPUT.MOSAICS:
            return [((0, 0), self._window(like, (side, side), rng))]
        x, y = (rng.uniform(0.4, 0.6, 2) * side).astype(int).tolist()
        return [
            ((left, top), self._window(like, (width, height), rng))
            for top, height in ((0, y), (y, side - y))
            for left, width in ((0, x), (x, side - x))
        ]

    def _window(self, like: Record, size: Size, rng: np.random.Generator) -> TransformedRecord:
        places, weights = self.places[like.unknown], self.weights[like.unknown]
        if rng.random() < ON_LESIONS and weights.any():
            record, boxes, _ = places[rng.choice(len(places), p=weights / weights.sum())]
            within = np.full(2, 0.5)
        else:
            record, _, boxes = places[rng.integers(len(places))]
            within = rng.random(2)
        resized = zoomed_size(record.size, self.cfg, rng.uniform(*ZOOM_RANGE))
        start, end = np.reshape(boxes[rng.integers(len(boxes))], (2, 2)) * np.divide(resized, record.size)
        size = min(size[0], resized[0]), min(size[1], resized[1])
        corner = start + within * (end - start) - rng.uniform(0.2, 0.8, 2) * size
        x, y = corner.clip(0, np.subtract(resized, size)).astype(int).tolist()
        return TransformedRecord(record, resized, (x, y), size, flipped=False)


def mosaic(cells: Sequence[tuple[Corner, Sample]], side: int) -> Sample:
    """The samples as one of ``side`` x ``side`` pixels."""

    def pasted(key: str, background: int) -> torch.Tensor:
        parts = {corner: sample[key] for corner, sample in cells if key in sample}
        like = next(iter(parts.values()))
        canvas = like.new_full((*like.shape[:-2], side, side), background)
        for (x, y), part in parts.items():
            canvas[..., y : y + part.shape[-2], x : x + part.shape[-1]] = part
        return canvas

    first, names = cells[0][1], dict.fromkeys(sample["file_name"] for _, sample in cells)
    joined = {**first, "file_name": ", ".join(names), "image": pasted("image", 0)}
    if "sem_seg" in first:
        joined["sem_seg"] = pasted("sem_seg", UNSCORED)
    if any("ignore_mask" in sample for _, sample in cells):
        joined["ignore_mask"] = pasted("ignore_mask", False)
    if "instances" in first:
        as_bits = any(isinstance(sample["instances"].get_fields().get("gt_masks"), BitMasks) for _, sample in cells)
        joined["instances"] = Instances.cat([_moved(sample["instances"], at, side, as_bits) for at, sample in cells])
        joined["ignore"] = torch.cat([sample["ignore"] + torch.tensor(at * 2) for at, sample in cells])
        joined["ignore_classes"] = torch.cat([sample["ignore_classes"] for _, sample in cells])
    return joined


def _moved(instances: Instances, corner: Corner, side: int, as_bits: bool) -> Instances:
    boxes = Boxes(instances.gt_boxes.tensor + torch.tensor(corner * 2))
    moved = Instances((side, side), **instances.get_fields() | {"gt_boxes": boxes})
    if not instances.has("gt_masks"):
        return moved
    masks, (height, width), (x, y) = instances.gt_masks, instances.image_size, corner
    if as_bits:
        bits = masks if isinstance(masks, BitMasks) else BitMasks.from_polygon_masks(masks, height, width)
        moved.gt_masks = BitMasks(F.pad(bits.tensor, (x, side - x - width, y, side - y - height)))
    else:
        moved.gt_masks = PolygonMasks(
            [[(p.reshape(-1, 2) + corner).ravel() for p in parts] for parts in masks.polygons]
        )
    return moved
