"""The eight ways to turn and mirror a picture."""

from dataclasses import dataclass, replace

import numpy as np

from dinodental.structures.records import Size


@dataclass(frozen=True)
class Orientation:
    """A change of a picture: it is turned anticlockwise by ``turns`` quarters, and then mirrored left to right."""

    turns: int = 0
    mirrored: bool = False

    def flipped(self) -> "Orientation":
        """This change, followed by a mirroring."""
        return replace(self, mirrored=not self.mirrored)

    def inverse(self) -> "Orientation":
        """The change that undoes this one."""
        return self if self.mirrored else Orientation(-self.turns % 4)

    def size(self, size: Size) -> Size:
        """The picture's size after the change."""
        return (size[1], size[0]) if self.turns % 2 else size

    def pixels(self, array: np.ndarray, axes: tuple[int, int] = (0, 1)) -> np.ndarray:
        """Applies the change to an array whose rows and columns lie along ``axes``. Nothing is copied."""
        turned = np.rot90(array, self.turns, axes)
        return np.flip(turned, axes[1]) if self.mirrored else turned

    def boxes(self, boxes: np.ndarray, size: Size) -> np.ndarray:
        """Applies the change to (N, 4) boxes in a picture that has ``size`` before it."""
        (x0, y0, x1, y1), (width, height) = boxes.T, size
        for _ in range(self.turns):
            x0, y0, x1, y1, width, height = y0, width - x1, y1, width - x0, height, width
        return np.stack([width - x1, y0, width - x0, y1] if self.mirrored else [x0, y0, x1, y1], 1)


UNCHANGED = Orientation()
