"""The ``Predictor`` protocol: an image in, a prediction in that image's own pixels out.

A network gives one view of an image. A wrapper shows its predictor several parts or copies of the image, and says
where each view lies. The views are fused once, at the end, so the order of the wrappers cannot weight them.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from dinodental.images.reading import size_of
from dinodental.structures.records import Size

type Window = tuple[int, int, int, int]  # x0, y0, x1, y1
type Outputs = dict[str, Tensor]  # a network's, as its task names them
type Fusion[P] = Callable[[Sequence[View], Size], P]  # to the prediction for an image of that size

FEATURES = "features"  # the one output that is the encoder's, and not the task's
BLANK = "The image is blank, so it was not assessed."
UNLIKE = "The image is unlike those that the model was trained on, so its findings and their absence are unreliable."


@dataclass(frozen=True)
class View:
    """A network's outputs, and what it saw: ``region`` of the image, perhaps flipped, resized, and then cropped."""

    outputs: Outputs
    region: Window  # in the image's pixels
    resized: Size
    crop: Window  # in the pixels of the resized region
    flipped: bool = False
    zoom: float = 1.0  # the plan's, if this is one of its windows
    strangeness: float | None = None  # of its region: above 1 it is unfamiliar, and a blank one's is infinite

    @property
    def weight(self) -> float:
        """Of its vote on something small: the pixels that it has for one of the whole view's."""
        return self.zoom**2

    def in_image(self, boxes: np.ndarray) -> np.ndarray:
        """(N, 4) boxes in the network's input, in the image's pixels."""
        boxes = boxes + self.crop[:2] * 2
        if self.flipped:
            boxes[:, [0, 2]] = self.resized[0] - boxes[:, [2, 0]]
        x0, y0, x1, y1 = self.region
        return boxes * np.tile(np.divide((x1 - x0, y1 - y0), self.resized), 2) + (x0, y0) * 2

    @property
    def window(self) -> np.ndarray:
        """All that the network saw, in the image's pixels."""
        return self.in_image(np.subtract([self.crop], self.crop[:2] * 2))[0].round(6)


def _doubt(views: Sequence[View], size: Size) -> str:
    whole = (view for view in views if view.region == (0, 0, *size) and not view.flipped)
    strangeness = np.median([view.strangeness for view in whole if view.strangeness is not None] or [0])
    return BLANK if strangeness == np.inf else UNLIKE if strangeness > 1 else ""


class Predictor[P](Protocol):
    """``P`` is the task's prediction. Images are (H, W, 3) uint8 RGB."""

    fuse: Fusion[P]

    @abstractmethod
    def views(self, image: np.ndarray) -> list[View]: ...

    def __call__(self, image: np.ndarray) -> P:
        return self.from_views(self.views(image), size_of(image))

    def from_views(self, views: Sequence[View], size: Size) -> P:
        prediction: Any = self.fuse(views, size)
        return replace(prediction, message=message) if (message := _doubt(views, size)) else prediction


class NetworkPredictor[P](Predictor[P]):
    """Shows a network the image as it is."""

    fuse: Fusion[P]

    @abstractmethod
    def run(self, image: Tensor) -> Outputs:
        """``image`` is (3, H, W) uint8 RGB."""

    def views(self, image: np.ndarray) -> list[View]:
        size = size_of(image)
        return [View(self.run(torch.from_numpy(image.copy()).permute(2, 0, 1)), (0, 0, *size), size, (0, 0, *size))]


class Wrapper[P](Predictor[P]):
    def __init__(self, inner: Predictor[P]) -> None:
        self.inner, self.fuse = inner, inner.fuse
