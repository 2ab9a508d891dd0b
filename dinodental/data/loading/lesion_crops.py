"""What the second look learns from: crops round the labelled lesions, and round what the first network finds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from dinodental.data.loading.appearance import random_degradation, random_exposure
from dinodental.data.loading.tilting import warp_affine
from dinodental.data.loading.turning import TILT
from dinodental.images.class_maps import UNSCORED, class_map
from dinodental.images.colour import has_colour
from dinodental.runtime.second_look import CROP, crop_windows, cut
from dinodental.structures.outlines import box_overlaps, outline_points
from dinodental.structures.records import Annotation, Record

PATCH = 160  # pixels on a side: a crop, with room to turn, shrink and shift it
SCALE, STRETCH, SHIFT = 0.25, 0.15, 10  # at most: two logarithms of factors, and pixels
EXPOSURE = 0.2
JITTER = np.linspace(0, 0.4, 12)  # the spread of each box that is judged in a crop, as a share of its sides


class Patch(NamedTuple):
    """The surroundings of a lesion or a finding. Outlines are (N, 2) points in its pixels."""

    pixels: np.ndarray
    classes: np.ndarray  # as in a class map
    outline: np.ndarray  # of what it is centred on
    lesions: list[tuple[Annotation, np.ndarray]]  # each with its outline
    unknown: frozenset[int]
    in_colour: bool


class CropSample(NamedTuple):
    image: np.ndarray  # (CROP, CROP, 3)
    boxes: np.ndarray  # (R, 4) to judge
    lesions: np.ndarray  # (L, 4)
    labels: np.ndarray  # (L,)
    certainties: np.ndarray  # (L,)
    classes: np.ndarray  # (CROP, CROP)
    unknown: frozenset[int]


def lesions_in(record: Record, labels: Sequence[int]) -> list[Annotation]:
    return [own for own in record.annotations if own.label in labels]


def patches_of(
    record: Record, image: np.ndarray, labels: Sequence[int], centres: Sequence[Annotation], lesion_size: float
) -> Iterator[Patch]:
    """One round each of the ``centres``. ``labels`` are the lesions' classes, and no other is painted over them."""
    lesions = lesions_in(record, labels)
    outlines, boxes = list(map(outline_points, lesions)), np.reshape([own.box for own in lesions], (-1, 4))
    windows = crop_windows(np.reshape([own.box for own in centres], (-1, 4)), record.size, lesion_size, PATCH / CROP)
    classes, in_colour = class_map(replace(record, annotations=tuple(lesions))), has_colour(image)
    for centre, window, overlaps in zip(centres, windows, box_overlaps(windows, boxes), strict=True):
        corner, scale = window[:2], PATCH / (window[2] - window[0])
        near = [(lesions[index], (outlines[index] - corner) * scale) for index in np.flatnonzero(overlaps)]
        own = warp_affine(classes, scale * np.eye(2), -corner * scale, (PATCH, PATCH), cv2.INTER_NEAREST)
        outline = (outline_points(centre) - corner) * scale
        yield Patch(cut(image, window, PATCH), own, outline, near, record.unknown, in_colour)


def random_crop(patch: Patch, rng: np.random.Generator) -> CropSample:
    """A photo has no way up. A radiograph is only tilted, mirrored and upended, since its teeth stand upright."""
    angle = rng.uniform(0, 360) if patch.in_colour else rng.uniform(-TILT, TILT)
    factors = np.exp(rng.uniform(-SCALE, SCALE) + rng.uniform(-STRETCH, STRETCH, 2)) * rng.choice((-1, 1), 2)
    linear = cv2.getRotationMatrix2D((0, 0), angle, 1)[:, :2] * factors
    shift = CROP / 2 + rng.uniform(-SHIFT, SHIFT, 2) - linear @ np.full(2, PATCH / 2)

    def box_of(outline: np.ndarray) -> np.ndarray:
        points = outline @ linear.T + shift
        return np.append(points.min(0), points.max(0))

    image = warp_affine(patch.pixels, linear, shift, (CROP, CROP), cv2.INTER_LINEAR)
    return CropSample(
        random_degradation(random_exposure(image, EXPOSURE, rng), rng),
        _jittered(box_of(patch.outline), rng),
        np.reshape([box_of(outline) for _, outline in patch.lesions], (-1, 4)),
        np.array([lesion.label for lesion, _ in patch.lesions], int),
        np.array([lesion.certainty for lesion, _ in patch.lesions]),
        warp_affine(patch.classes, linear, shift, (CROP, CROP), cv2.INTER_NEAREST),
        patch.unknown,
    )


def _jittered(box: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sides, spread = (box[2:] - box[:2]).clip(min=2), JITTER[:, None]
    middles = (box[:2] + box[2:]) / 2 + 0.7 * spread * sides * rng.standard_normal((len(JITTER), 2))
    halves = sides / 2 * np.exp(spread * (rng.standard_normal((len(JITTER), 2)) + rng.standard_normal(spread.shape)))
    return np.hstack([middles - halves, middles + halves])


def mask_targets(sample: CropSample, labels: Sequence[int], side: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of these classes, at ``side`` pixels: its share of each pixel, and where that is known."""

    def shares(value: int) -> np.ndarray:
        return cv2.resize((sample.classes == value).astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)

    scored = 1 - shares(UNSCORED)
    return np.stack([shares(own + 1) for own in labels]), np.stack([scored * (o not in sample.unknown) for o in labels])
