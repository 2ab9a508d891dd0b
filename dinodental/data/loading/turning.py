"""Quarter turns of a training sample. A close-up photo has no way up, and a small encoder overfits without them."""

import numpy as np
import torch
from detectron2.structures import BitMasks, Boxes, Instances, PolygonMasks
from torch import Tensor

from dinodental.data.loading.targets import Sample
from dinodental.structures.orientation import Orientation
from dinodental.structures.records import Size

MAPS = ("image", "sem_seg", "ignore_mask")


def turned(sample: Sample, turns: int) -> Sample:
    """The sample and its targets, turned anticlockwise by so many quarters."""
    change, size = Orientation(turns), (sample["image"].shape[2], sample["image"].shape[1])
    result = sample | {key: sample[key].rot90(turns, (-2, -1)) for key in MAPS if key in sample}
    if "ignore" in sample:
        result["ignore"] = _boxes(sample["ignore"], change, size)
    if "instances" in sample:
        result["instances"] = _instances(sample["instances"], change, size)
    return result


def _boxes(boxes: Tensor, change: Orientation, size: Size) -> Tensor:
    return torch.from_numpy(change.boxes(boxes.numpy(), size))


def _polygon(polygon: np.ndarray, change: Orientation, size: Size) -> np.ndarray:
    """Each point turns as a box without an area."""
    return change.boxes(np.tile(polygon.reshape(-1, 2), 2), size)[:, :2].ravel()


def _instances(instances: Instances, change: Orientation, size: Size) -> Instances:
    boxes = Boxes(_boxes(instances.gt_boxes.tensor, change, size))
    result = Instances(change.size(size)[::-1], gt_boxes=boxes, gt_classes=instances.gt_classes)
    masks = instances.get_fields().get("gt_masks")
    if isinstance(masks, BitMasks):
        result.gt_masks = BitMasks(masks.tensor.rot90(change.turns, (-2, -1)))
    elif isinstance(masks, PolygonMasks):
        result.gt_masks = PolygonMasks([[_polygon(part, change, size) for part in parts] for parts in masks.polygons])
    return result
