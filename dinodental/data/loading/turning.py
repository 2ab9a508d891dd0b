"""Turning a whole training sample. A lesion has no way up, and a small encoder that is fine-tuned soon overfits."""

import cv2
import numpy as np
import torch
from detectron2.structures import BitMasks, Boxes, Instances, PolygonMasks
from torch import Tensor

from dinodental.data.loading.targets import Sample
from dinodental.data.loading.tilting import warp_affine
from dinodental.structures.orientation import Orientation
from dinodental.structures.records import Size

MAPS = ("image", "sem_seg", "ignore_mask")
TILT, STRETCH = 20, 0.2  # at most: in degrees, and as the logarithm of a factor on each side


def turned(sample: Sample, turns: int) -> Sample:
    """The sample and its targets, turned anticlockwise by so many quarters."""
    change, size = Orientation(turns), (sample["image"].shape[2], sample["image"].shape[1])
    result = sample | {key: sample[key].rot90(turns, (-2, -1)) for key in MAPS if key in sample}
    if "ignore" in sample:
        result["ignore"] = _boxes(sample["ignore"], change, size)
    if "instances" in sample:
        result["instances"] = _instances(sample["instances"], change, size)
    return result


def warped(sample: Sample, rng: np.random.Generator) -> Sample:
    """A sample with a class map, tilted and stretched about its middle, and half of the time upside down. What comes
    in at the edges is their reflection."""
    height, width = sample["sem_seg"].shape
    angle, middle = rng.uniform(-TILT, TILT) + 180 * rng.integers(2), np.array([width, height]) / 2
    linear = cv2.getRotationMatrix2D((0, 0), angle, 1)[:, :2] * np.exp(rng.uniform(-STRETCH, STRETCH, 2))
    shift = middle - linear @ middle

    def warp(pixels: Tensor, flags: int) -> Tensor:
        array = pixels.byte().contiguous().numpy()
        return torch.from_numpy(warp_affine(array, linear, shift, (width, height), flags, cv2.BORDER_REFLECT))

    image = warp(sample["image"].permute(1, 2, 0), cv2.INTER_LINEAR).permute(2, 0, 1)
    return sample | {"image": image, "sem_seg": warp(sample["sem_seg"], cv2.INTER_NEAREST).long()}


def _boxes(boxes: Tensor, change: Orientation, size: Size) -> Tensor:
    return torch.from_numpy(change.boxes(boxes.numpy(), size))


def _polygon(polygon: np.ndarray, change: Orientation, size: Size) -> np.ndarray:
    """Each point turns as a box without an area."""
    return change.boxes(np.tile(polygon.reshape(-1, 2), 2), size)[:, :2].ravel()


def _instances(instances: Instances, change: Orientation, size: Size) -> Instances:
    boxes = Boxes(_boxes(instances.gt_boxes.tensor, change, size))
    result = Instances(change.size(size)[::-1], **instances.get_fields() | {"gt_boxes": boxes})
    masks = instances.get_fields().get("gt_masks")
    if isinstance(masks, BitMasks):
        result.gt_masks = BitMasks(masks.tensor.rot90(change.turns, (-2, -1)))
    elif isinstance(masks, PolygonMasks):
        result.gt_masks = PolygonMasks([[_polygon(part, change, size) for part in parts] for parts in masks.polygons])
    return result
