"""A record's labels in the forms that models learn from."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from detectron2.structures import BitMasks, Boxes, Instances, PolygonMasks
from pycocotools import mask as coco_mask

from dinodental.data.loading.cache import cached_class_map
from dinodental.data.loading.transforms import TransformedRecord
from dinodental.images.class_maps import paint
from dinodental.structures.outlines import rasterise, shape_of, union
from dinodental.structures.records import Annotation

# Detectron2's input dict: file_name, image (3, H, W uint8 RGB), unknown (classes), and the task's targets.
type Sample = dict[str, Any]

MIN_VISIBLE = 0.2  # the share of its box that an object must keep in a crop
WHOLE = 0.85  # and in a window, where one that keeps less is ignored


def _visible_share(transformed: TransformedRecord, annotation: Annotation) -> float:
    box = transformed.box(annotation)
    return np.ptp(box.clip(0, transformed.size), axis=0).prod() / np.ptp(box, axis=0).prod()


def _boxes(transformed: TransformedRecord, annotations: list[Annotation]) -> torch.Tensor:
    boxes = [transformed.box(annotation).clip(0, transformed.size) for annotation in annotations]
    return torch.tensor(np.reshape(boxes, (-1, 4)), dtype=torch.float32)


def _classes(annotations: list[Annotation]) -> torch.Tensor:
    return torch.tensor([annotation.label for annotation in annotations], dtype=torch.int64)


def _pixels(transformed: TransformedRecord, annotation: Annotation) -> np.ndarray:
    """(H, W) booleans. Polygons are drawn in the crop alone, as a window's enlarged image has megapixels."""
    if isinstance(shape := shape_of(annotation), dict):
        return transformed.labels(coco_mask.decode(shape).view(bool))
    return rasterise([transformed.points(part) for part in shape], transformed.size, transformed.size)


def _masks(transformed: TransformedRecord, annotations: list[Annotation]) -> PolygonMasks | BitMasks:
    shapes = [shape_of(annotation) for annotation in annotations]
    polygons = [shape for shape in shapes if isinstance(shape, list)]
    if len(polygons) == len(shapes):  # polygons stay exact, however small the lesion
        return PolygonMasks([[transformed.points(part).ravel() for part in shape] for shape in polygons])
    return BitMasks(torch.from_numpy(np.stack([_pixels(transformed, annotation) for annotation in annotations])))


def objects_in(transformed: TransformedRecord, masks: bool, ignore_cut: bool) -> Sample:
    """The targets of a detector: ``instances``, and what it must not learn as background.

    ``ignore_mask`` (H, W) marks the record's ignored regions, if it has any. With ``ignore_cut``, ``ignore`` and
    ``ignore_classes`` are the boxes and classes of the objects that the edge cuts.
    """
    record = transformed.record
    shares = [(annotation, _visible_share(transformed, annotation)) for annotation in record.annotations]
    min_share = WHOLE if ignore_cut else MIN_VISIBLE
    kept = [annotation for annotation, share in shares if share > min_share]
    instances = Instances(transformed.size[::-1], gt_boxes=Boxes(_boxes(transformed, kept)), gt_classes=_classes(kept))
    instances.gt_certainties = torch.tensor([annotation.certainty for annotation in kept], dtype=torch.float32)
    if masks:
        instances.gt_masks = _masks(transformed, kept)
    sample: Sample = {"instances": instances}
    if record.ignored:
        pixels = coco_mask.decode(union(record.ignored, record.size)).view(bool)
        sample["ignore_mask"] = torch.from_numpy(transformed.labels(pixels))
    if ignore_cut:
        cut = [annotation for annotation, share in shares if 0 < share <= min_share]
        sample |= {"ignore": _boxes(transformed, cut), "ignore_classes": _classes(cut)}
    return sample


def class_map_in(transformed: TransformedRecord) -> np.ndarray:
    record = transformed.record
    if record.mask:
        top, scale = transformed.corner[1], record.size[1] / transformed.resized[1]
        return transformed.labels(cached_class_map(record, int(top * scale), int((top + transformed.size[1]) * scale)))
    visible = replace(record, annotations=tuple(a for a in record.annotations if _visible_share(transformed, a)))
    return paint(visible, transformed.size, lambda shape: _pixels(transformed, shape))
