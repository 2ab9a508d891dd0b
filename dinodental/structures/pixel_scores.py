"""How sure a model is of each class at each pixel, and the mask that any thresholds make of that.

Classes are painted from the largest down, as labels are, so that a lesion lies on top of its tooth. A class's score is
its probability against that of the likeliest class beneath it, ``p / (p + beneath)``. With one class that is its
probability, and with any number a threshold of one half gives each pixel its likeliest class.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

EVEN = 0.5  # the threshold at which the likeliest class wins
THRESHOLDS = tuple(step / 20 for step in range(1, 20))  # at which regions are sized, and masks are tried
MIDDLE, STEPS = 128, 16  # a score is kept in a byte, as MIDDLE + STEPS * its log odds
TINY = 1e-12


def level_of(threshold: float) -> int:
    """The lowest byte that reaches a threshold."""
    log_odds = np.log((threshold + TINY) / (1 - threshold + TINY))
    return int(np.clip(np.ceil(MIDDLE + STEPS * log_odds), 1, 256))


def score_of(levels: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp((MIDDLE - 0.5 - levels) / STEPS))


@dataclass(frozen=True, eq=False)
class PixelScores:
    likeliest: np.ndarray  # (H, W) uint8, at the image's size: 0 is background, and i + 1 is class i
    layers: dict[int, np.ndarray]  # by class, in the order of painting: (h, w) bytes, as fine as the network's output

    @classmethod
    def of(cls, probabilities: np.ndarray, likeliest: np.ndarray) -> "PixelScores":
        """``probabilities`` are (1 + C, h, w), with the background first."""
        beneath, layers = probabilities[0] + TINY, {}
        for label in np.argsort(-probabilities[1:].sum((1, 2)), kind="stable").tolist():
            own = probabilities[label + 1] + TINY
            layers[label] = (MIDDLE + STEPS * np.log(own / beneath)).clip(0, 255).astype(np.uint8)
            beneath = np.maximum(beneath, own)
        return cls(likeliest, layers)

    def enlarged(self, layer: np.ndarray) -> np.ndarray:
        return cv2.resize(layer, self.likeliest.shape[::-1], interpolation=cv2.INTER_LINEAR)

    def mask(self, thresholds: Sequence[float]) -> np.ndarray:
        """The (H, W) map of classes, with a threshold for each class."""
        if all(thresholds[label] == EVEN for label in self.layers):
            return self.likeliest
        mask = np.zeros_like(self.likeliest)
        for label, layer in self.layers.items():
            level = level_of(thresholds[label])
            if int(layer.max()) >= level:
                np.copyto(mask, label + 1, where=self.enlarged(layer) >= level)
        return mask

    def uncovered(self) -> dict[int, np.ndarray]:
        """Each class's layer, with 0 where a likelier class is painted over it."""
        layers, covered = {}, np.zeros((), bool)
        for label, layer in reversed(self.layers.items()):
            layers[label] = np.where(covered, 0, layer).astype(np.uint8)
            covered = covered | (layer >= MIDDLE)
        return layers
