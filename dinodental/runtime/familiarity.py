"""Whether an image is like those that a model learnt from, judged by the encoder's features of its whole view."""

from typing import Self

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat, model_validator

MIN_IMAGES, MAX_IMAGES = 16, 128  # that a summary is made from
AXES = 16  # along which the training images vary most, and an image may vary freely
FOLDS = 4
MEDIANS, TAIL = 1.7, 1.15  # the limit is so many times a training image's median distance, or its 97th percentile
GREY_SCORE = 2.0  # at least, of a grey image where the training images had colour
THUMBNAIL, BLANK_RANGE = 64, 6  # an image is blank if its thumbnail spans no more grey levels than this

BLANK = "The image is blank, so it was not assessed."
UNLIKE = "The image is unlike those that the model was trained on, so its findings and their absence are unreliable."

type Subspace = tuple[np.ndarray, np.ndarray, np.ndarray]  # the mean (C,), deviation (C,) and principal axes (K, C)


def _subspace(features: np.ndarray, count: int) -> Subspace:
    mean, deviation = features.mean(0), features.std(0).clip(min=1e-4)
    return mean, deviation, np.linalg.svd((features - mean) / deviation, full_matrices=False)[2][:count]


def _distance(features: np.ndarray, subspace: Subspace) -> np.ndarray:
    """The root mean square of the part of the standardised features that the axes leave unexplained."""
    mean, deviation, axes = subspace
    standard = (features - mean) / deviation
    return np.sqrt(np.square(standard - standard @ axes.T @ axes).mean(-1))


class Familiarity(BaseModel):
    """A summary of the training images' features."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    axes: tuple[tuple[float, ...], ...]
    limit: PositiveFloat  # the distance above which an image is unfamiliar
    in_colour: bool = False  # then a grey image is unfamiliar, which a CNN that learnt to ignore tints would not notice

    @model_validator(mode="after")
    def _lengths_agree(self) -> Self:
        if any(len(row) != len(self.mean) for row in (self.deviation, *self.axes)):
            raise ValueError("its rows differ in length")
        return self

    @classmethod
    def of(cls, features: np.ndarray) -> Self:
        """Summarises (N, C) features. The limit comes from each image's distance to a summary of the others."""
        count, fold = min(AXES, *np.floor_divide(features.shape, 4)), np.arange(len(features)) % FOLDS
        held_out = [_distance(features[fold == k], _subspace(features[fold != k], count)) for k in range(FOLDS)]
        median, tail = np.quantile(np.concatenate(held_out), [0.5, 0.97])
        mean, deviation, axes = (part.astype(float).round(5).tolist() for part in _subspace(features, count))
        return cls(mean=mean, deviation=deviation, axes=axes, limit=round(max(MEDIANS * median, TAIL * tail, 1e-3), 5))

    def out_of_distribution(self, features: np.ndarray) -> np.ndarray:
        """The out-of-distribution score of (..., C) features. Above 1, their image is unfamiliar."""
        axes = np.reshape(self.axes, (-1, len(self.mean)))
        return _distance(features, (np.array(self.mean), np.array(self.deviation), axes)) / self.limit


def is_blank(image: np.ndarray) -> bool:
    """Whether the image is one even colour. Sensor noise and a small marker do not count."""
    step = max(1, min(image.shape[:2]) // (4 * THUMBNAIL))
    thumbnail = cv2.resize(image[::step, ::step], (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
    return bool(np.ptp(np.quantile(thumbnail, [0.005, 0.995], (0, 1)), axis=0).max() <= BLANK_RANGE)


def warning_for(score: float) -> str:
    """Says why a model cannot judge an image of that out-of-distribution score, which is infinite for a blank one."""
    return BLANK if score == np.inf else UNLIKE if score > 1 else ""
