"""A record's labels in the forms that models learn from."""

import numpy as np
import torch
from detectron2.structures import BitMasks, Boxes, Instances, PolygonMasks

from dinodental.data.outlines import rasterise, shape_of
from dinodental.data.views import View

LEAST_VISIBLE = 0.2  # the share of its box that an object must keep in a crop


def instances_in(view: View, masks: bool) -> Instances:
    """The view's objects. Crowd regions are for scoring only."""
    annotations, boxes = [], []
    for annotation in view.record.annotations:
        whole = np.sort(view.points(np.reshape(annotation.box, (2, 2))), axis=0)
        visible = whole.clip(0, view.size)
        if not annotation.crowd and np.ptp(visible, axis=0).prod() > LEAST_VISIBLE * np.ptp(whole, axis=0).prod():
            annotations.append(annotation)
            boxes.append(visible.ravel())
    instances = Instances(view.size[::-1])
    instances.gt_boxes = Boxes(torch.tensor(np.reshape(boxes, (-1, 4)), dtype=torch.float32))
    instances.gt_classes = torch.tensor([annotation.label for annotation in annotations], dtype=torch.int64)
    if masks:
        shapes = [shape_of(annotation) for annotation in annotations]
        polygons = [shape for shape in shapes if isinstance(shape, list)]
        if len(polygons) == len(shapes):  # polygons stay exact, however small the lesion
            instances.gt_masks = PolygonMasks([[view.points(part).ravel() for part in shape] for shape in polygons])
        else:
            pixels = [view.pixels(rasterise(shape, view.record.size, view.resized)) for shape in shapes]
            instances.gt_masks = BitMasks(torch.from_numpy(np.stack(pixels)))
    return instances
