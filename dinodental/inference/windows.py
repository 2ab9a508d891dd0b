"""Fitting an image to a network: resizing it, and cutting it into overlapping windows."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import cv2
import numpy as np
from detectron2.config import CfgNode

from dinodental.data.loading.transforms import resize_part, zoomed_size
from dinodental.data.loading.windows import ZOOM_RANGE
from dinodental.images.reading import resize, size_of
from dinodental.inference.predictor import Predictor, View, Window, Wrapper
from dinodental.structures.outlines import box_overlaps
from dinodental.structures.records import Size

OVERLAP = 1 / 3  # of a window, at least
ZOOMED_OVERLAP = 1 / 7  # of a plan's window, which is enough for the small things that it is for
HINT = 0.2  # the score from which the whole view's finding calls for a window
HINT_MARGIN = 1 / 16  # of a window


def window_starts(length: int, window: int, overlap: float = OVERLAP) -> list[int]:
    """Evenly spread windows that cover ``length``."""
    count = int(np.ceil(max(0, length - window) / (window * (1 - overlap)))) + 1
    return np.linspace(0, max(0, length - window), count).round().astype(int).tolist()


def windows_over(boxes: np.ndarray, size: Size, side: int) -> list[Window]:
    """Of the windows that cover the span of the (N, 4) boxes, those that meet one. They lie within ``size``."""
    if not len(boxes):
        return []
    window, low, high = np.minimum(side, size), boxes[:, :2].min(0).clip(0, size), boxes[:, 2:].max(0).clip(0, size)
    span = np.maximum(np.ceil(high - low).astype(int), window)
    first = np.rint((low + high - span) / 2).astype(int).clip(0, size - span)
    across, down = (first[i] + np.array(window_starts(span[i], window[i], ZOOMED_OVERLAP)) for i in (0, 1))
    windows = np.array([(x, y, x + window[0], y + window[1]) for y, x in product(down, across)])
    return [tuple(one) for one in windows[box_overlaps(windows, boxes).any(1)].tolist()]


class Windows[P](Wrapper[P]):
    def __init__(self, inner: Predictor[P], window: Size) -> None:
        super().__init__(inner)
        self.window = window

    def views(self, image: np.ndarray) -> list[View]:
        size = size_of(image)
        width, height = map(min, size, self.window)
        return [
            replace(view, region=(0, 0, *size), resized=size, crop=(x, y, x + width, y + height))
            for y, x in product(window_starts(size[1], height), window_starts(size[0], width))
            for view in self.inner.views(image[y : y + height, x : x + width])
        ]


class Resized[P](Wrapper[P]):
    def __init__(self, inner: Predictor[P], new_size: Callable[[Size], Size]) -> None:
        super().__init__(inner)
        self.new_size = new_size

    def views(self, image: np.ndarray) -> list[View]:
        size = size_of(image)
        views = self.inner.views(resize(image, self.new_size(size)))
        return [replace(view, region=(0, 0, *size)) for view in views]


def _hints(view: View) -> np.ndarray:
    """Boxes round what a view found, in the image's pixels."""
    if "boxes" in view.outputs:
        return view.in_image(view.outputs["boxes"][view.outputs["scores"] >= HINT].cpu().numpy())
    marked = (view.outputs["probabilities"][0] <= 1 - HINT).byte().cpu().numpy()
    x, y, width, height = cv2.connectedComponentsWithStats(marked)[2][1:, :4].T
    return view.in_image(np.stack([x, y, x + width, y + height], 1))


class Zoomed[P](Wrapper[P]):
    """The plan's windows beside the whole image. They cover its region, and wherever the whole view finds something.

    A mirror image's windows have the least zoom that training shows, and an equal vote. Looks at two scales err less
    alike than two at one.
    """

    def __init__(self, inner: Predictor[P], whole: Predictor[P], cfg: CfgNode, mirrored: bool) -> None:
        super().__init__(inner)
        x0, y0, x1, y1 = cfg.INPUT.WINDOWS.REGION
        self.whole, self.cfg, self.region = whole, cfg, (1 - x1, y0, 1 - x0, y1) if mirrored else (x0, y0, x1, y1)
        self.factor = min(ZOOM_RANGE) if mirrored else 1.0

    def views(self, image: np.ndarray) -> list[View]:
        plan, size = self.cfg.INPUT.WINDOWS, size_of(image)
        views, zoomed = self.whole.views(image), zoomed_size(size, self.cfg, self.factor)
        scale = np.tile(np.divide(zoomed, size), 2)
        hints = np.concatenate([_hints(view) for view in views]) * scale
        hints += np.array([-1, -1, 1, 1]) * plan.SIZE * HINT_MARGIN
        if plan.HOSTS:
            windows = windows_over(hints, zoomed, plan.SIZE)
        else:
            region = np.multiply([self.region], zoomed * 2)
            outside = hints[box_overlaps(hints, region, within=True)[:, 0] < 0.5]
            windows = windows_over(region, zoomed, plan.SIZE) + windows_over(outside, zoomed, plan.SIZE)
        for crop in windows:
            part = resize_part(image, crop / scale, (crop[2] - crop[0], crop[3] - crop[1]))
            views += [
                replace(view, region=(0, 0, *size), resized=zoomed, crop=crop, zoom=plan.ZOOM)
                for view in self.inner.views(part)
            ]
        return views
