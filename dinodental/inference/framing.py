"""A second look at an image whose teeth fill less of it than they did in training, as another machine's may."""

from dataclasses import replace

import numpy as np
from detectron2.config import CfgNode

from dinodental.data.loading.transforms import prediction_size, resize_part
from dinodental.images.reading import size_of
from dinodental.inference.predictor import Predictor, View, Wrapper
from dinodental.structures.records import Size

FOUND = 0.3  # the score from which a finding counts
MAX_ZOOM = 2
ALIKE = 0.8  # of the image's area: a crop that keeps so much is not worth a second look


def framed(boxes: np.ndarray, frame: np.ndarray, size: Size) -> np.ndarray:
    """The part of an image in which the span of the (N, 4) boxes lies at ``frame``, as far as the image reaches."""
    low, high = boxes[:, :2].min(0), boxes[:, 2:].max(0)
    extent = np.maximum((high - low) / (frame[2:] - frame[:2]), np.divide(size, MAX_ZOOM))
    corner = (low + high) / 2 - extent * (frame[:2] + frame[2:]) / 2
    return np.append(corner, corner + extent).clip(0, size * 2)


def _surest(views: list[View], count: int) -> float:
    scores = np.concatenate([view.outputs["scores"].cpu().numpy() for view in views])
    return float(np.sort(scores)[::-1][:count].sum())


class Reframed[P](Wrapper[P]):
    """Crops the image so that a detector's findings lie at ``TEST.FRAME.BOX``, and keeps the surer of the two looks.

    A mouth with few teeth also has a small span. There the crop is unlike training, and the first look stays.
    """

    def __init__(self, inner: Predictor[P], whole: Predictor[P], cfg: CfgNode) -> None:
        super().__init__(inner)
        self.whole, self.cfg = whole, cfg

    def views(self, image: np.ndarray) -> list[View]:
        first, size = self.whole.views(image), size_of(image)
        found = [view.in_image(view.outputs["boxes"][view.outputs["scores"] >= FOUND].cpu().numpy()) for view in first]
        boxes = np.concatenate(found)
        if not len(boxes):
            return first
        part = framed(boxes, np.array(self.cfg.TEST.FRAME.BOX), size)
        extent = part[2:] - part[:2]
        if not 1 <= extent.prod() < ALIKE * np.prod(size):
            return first
        width, height = prediction_size(tuple(extent), self.cfg)
        zoomed = np.rint(np.array([width, height]) / extent * size).astype(int)
        x, y = np.minimum(np.rint(part[:2] * zoomed / size), zoomed - (width, height)).astype(int).tolist()
        crop = (x, y, x + width, y + height)
        pixels = resize_part(image, np.tile(size / zoomed, 2) * crop, (width, height))
        second = [
            replace(
                view, region=(0, 0, *size), resized=tuple(zoomed.tolist()), crop=crop, strangeness=first[0].strangeness
            )
            for view in self.inner.views(pixels)
        ]
        return second if _surest(second, len(boxes)) > _surest(first, len(boxes)) else first
