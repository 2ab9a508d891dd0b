"""A view says what a network is shown of an image, and a vote is what the network made of it."""

from dataclasses import dataclass

import numpy as np

from dinodental.structures.orientation import UNCHANGED, Orientation
from dinodental.structures.records import Size

type Window = tuple[int, int, int, int]  # x0, y0, x1, y1
type Outputs = dict[str, np.ndarray]  # a network's, under the names in docs/deploying.md

FEATURES = "features"  # the output that describes the image as a whole, which every network has


@dataclass(frozen=True)
class View:
    """``region`` of the image is flipped or turned, then scaled to ``scaled_size``, and then cut to ``crop``."""

    region: Window  # in the image's pixels
    scaled_size: Size
    crop: Window  # in the pixels of the scaled region
    orientation: Orientation = UNCHANGED
    weight: float = 1.0  # of its vote on a small object: the square of the plan's zoom for a window, and else 1

    def in_scaled(self, boxes: np.ndarray) -> np.ndarray:
        """Moves (N, 4) boxes from the network's input into the scaled region."""
        return boxes + self.crop[:2] * 2

    def in_image(self, boxes: np.ndarray) -> np.ndarray:
        """Moves (N, 4) boxes from the network's input into the image."""
        back, (x0, y0, x1, y1) = self.orientation.inverse(), self.region
        scale = np.divide((x1 - x0, y1 - y0), back.size(self.scaled_size))
        return back.boxes(self.in_scaled(boxes), self.scaled_size) * np.tile(scale, 2) + (x0, y0) * 2

    def turned_back(self, planes: np.ndarray) -> np.ndarray:
        """Gives (..., H, W) planes of the network's the orientation of the image."""
        return self.orientation.inverse().pixels(planes, axes=(-2, -1))

    @property
    def window(self) -> np.ndarray:
        """The box of all that the network sees, in the image's pixels."""
        return self.in_image(np.subtract([self.crop], self.crop[:2] * 2))[0].round(6)


@dataclass(frozen=True)
class Vote:
    view: View
    outputs: Outputs  # in the view's pixels, but with the model's order of classes and the patient's true sides
    member: int = 0  # of an ensemble
