"""Test-time augmentation: tiles and horizontal flips."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from dinodental.errors import UserError, some
from dinodental.images.reading import size_of
from dinodental.inference.predictor import Predictor, View, Wrapper
from dinodental.teeth.laterality import flipped_classes

TILE = 0.6  # of the image's side, so that the four tiles overlap by a third


class Tiles[P](Wrapper[P]):
    """The whole image and four overlapping tiles."""

    def views(self, image: np.ndarray) -> list[View]:
        width, height = size_of(image)
        across, down = max(1, round(width * TILE)), max(1, round(height * TILE))
        views = self.inner.views(image)
        for y, x in product((0, height - down), (0, width - across)):
            for view in self.inner.views(image[y : y + down, x : x + across]):
                x0, y0, x1, y1 = view.region
                views.append(replace(view, region=(x + x0, y + y0, x + x1, y + y1)))
        return views


class Flips[P](Wrapper[P]):
    """The image, and its mirror image as ``mirrored`` sees it."""

    def __init__(self, inner: Predictor[P], mirrored: Predictor[P]) -> None:
        super().__init__(inner)
        self.mirrored = mirrored

    def views(self, image: np.ndarray) -> list[View]:
        views, width = self.inner.views(image), image.shape[1]
        for view in self.mirrored.views(image[:, ::-1]):
            x0, y0, x1, y1 = view.region
            views.append(replace(view, region=(width - x1, y0, width - x0, y1), flipped=not view.flipped))
        return views


def flipped_order(classes: Sequence[str], option: str = "--flip") -> np.ndarray:
    """The class that each one is in a mirror, which ``option`` asks for."""
    flipped = flipped_classes(classes)
    if lone := [name for label, name in enumerate(classes) if label not in flipped]:
        raise UserError(
            f"{option}: the mirror image of {some(lone)} is none of this model's classes. Leave {option} out."
        )
    return np.array([flipped[label] for label in range(len(classes))], int)
