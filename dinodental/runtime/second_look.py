"""The second look: a small network of its own judges each lesion again, on a crop round it.

It errs otherwise than the first network does, and is cheap enough to see each crop at two scales and four ways up.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from dinodental.images.reading import size_of
from dinodental.runtime.spec import LookSpec
from dinodental.runtime.views import Outputs
from dinodental.structures.names import name_key
from dinodental.structures.orientation import Orientation
from dinodental.structures.outlines import box_overlaps
from dinodental.structures.pixel_scores import TINY
from dinodental.structures.records import Size

CROP = 96  # pixels on a side of the network's input
CONTEXT, LEAST_CONTEXT = 4.5, 2  # a crop's side over its lesion's longer one: for a median lesion, and at least
SMALLEST = 0.25  # of a median lesion; a smaller one is enlarged no further
ZOOMS = (0.9, 1.15)
MOST_LESIONS = 32  # of an image, the surest, get a second look from each network
FOUND_FROM = 0.1  # the score from which a finding gets one; a third of those from 0.05 are below it, and gain little
AGREEMENT_POWER = 3  # a score's factor is the mean IoU of the views' boxes with their mean, to this power
REGION_FROM = 0.1  # the probability from which a mask's region is looked at
MASK_WEIGHT = 0.25  # of the second look, in a pixel's probability
OUTLINE_AT = 0.25  # the score at which a lesion's region is then outlined
CROP_OUTPUTS = ["scores", "boxes", "masks"]

type CropBackend = Callable[[np.ndarray, np.ndarray], Outputs]  # takes (N, CROP, CROP, 3) uint8 RGB, and a box in each
type CropBackends = Mapping[int, Sequence[CropBackend]]  # of each member that takes a second look, in its spec's order


def crop_windows(boxes: np.ndarray, size: Size, lesion_size: float, factor: float = 1.0) -> np.ndarray:
    """A square round each of the (N, 4) boxes in an image of ``size``. It grows as the root of the box's length, so
    that a speck is enlarged, and still looks smaller than a cavity."""
    median, lengths = lesion_size * np.sqrt(np.prod(size)), (boxes[:, 2:] - boxes[:, :2]).max(1)
    sides = factor * np.maximum(CONTEXT * np.sqrt(median * lengths.clip(SMALLEST * median)), LEAST_CONTEXT * lengths)
    return np.tile((boxes[:, :2] + boxes[:, 2:]) / 2, 2) + sides[:, None] * [-0.5, -0.5, 0.5, 0.5]


def cut(image: np.ndarray, window: np.ndarray, side: int) -> np.ndarray:
    """The part of an image within x0, y0, x1, y1, as a square of ``side`` pixels. It is black beyond the image."""
    reduction = (window[2:] - window[:2]) / side
    step = max(1, int(reduction.min() / 4))  # a large part is reduced first, or its black could take gigabytes
    start, end = (window[:2] - 2 - reduction).clip(min=0).astype(int), np.ceil(window[2:] + 2 + reduction).astype(int)
    part = Image.fromarray(image[start[1] : end[1], start[0] : end[0]]).reduce(step)
    within, margin = (window - np.tile(start, 2)) / step, 2 + reduction / step
    low, high = np.floor(within[:2] - margin).astype(int), np.ceil(within[2:] + margin).astype(int)
    padded = part.crop((*low, *high))
    return np.asarray(padded.resize((side, side), Image.Resampling.BILINEAR, tuple(within - np.tile(low, 2))))


class Opinion(NamedTuple):
    """What one network makes of some of the lesions at one zoom, each for its own class, in the image's pixels."""

    indices: np.ndarray  # (N,) of those lesions
    windows: np.ndarray  # (N, 4)
    scores: np.ndarray  # (N,)
    boxes: np.ndarray  # (N, 4)
    masks: np.ndarray  # (N, M, M) probabilities over the windows

    def of(self, lesion: int) -> "Opinion":
        """Of that one alone, without the first axis."""
        return Opinion(*(part[self.indices == lesion][0] for part in self))


@dataclass(frozen=True)
class SecondLook:
    """At one image, by the networks of all the members that have one."""

    networks: Sequence[tuple[LookSpec, CropBackend]]
    classes: Sequence[str]  # the model's
    image: np.ndarray  # which may be a reduced copy
    size: Size
    upright: Orientation

    def _own_labels(self, spec: LookSpec) -> np.ndarray:
        """For each of the model's classes, its place among that network's, or -1."""
        places = {name_key(name): place for place, name in enumerate(spec.classes)}
        return np.array([places.get(name_key(name), -1) for name in self.classes])

    @property
    def labels(self) -> list[int]:
        """The classes that it judges."""
        return np.flatnonzero(np.any([self._own_labels(spec) >= 0 for spec, _ in self.networks], 0)).tolist()

    def opinions(self, boxes: np.ndarray, labels: np.ndarray) -> Iterator[Opinion]:
        for spec, backend in self.networks:
            own = self._own_labels(spec)[labels]
            indices = np.flatnonzero(own >= 0)
            for zoom in ZOOMS if len(indices) else ():
                windows = crop_windows(boxes[indices], self.size, spec.lesion_size, 1 / zoom)
                yield Opinion(indices, windows, *self._judged(backend, windows, boxes[indices], own[indices]))

    def _judged(
        self, backend: CropBackend, windows: np.ndarray, boxes: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The mean scores, boxes and masks over the crops as they are, mirrored, upside down and both.

        Where those disagree on a box, it probably fits badly, and its score falls.
        """
        reduction = np.tile(np.divide(size_of(self.image), self.size), 2)
        crops = np.stack([cut(self.image, window * reduction, CROP) for window in windows])
        corners, scales = np.tile(windows[:, :2], 2), CROP / (windows[:, 2:3] - windows[:, :1])
        rows, square, views = np.arange(len(crops)), (CROP, CROP), []
        for turns, mirrored in product((0, 2), (False, True)):
            change = Orientation((self.upright.turns + turns) % 4, mirrored)
            shown = change.boxes((boxes - corners) * scales, square).astype(np.float32)
            outputs, back = backend(np.ascontiguousarray(change.pixels(crops, (1, 2))), shown), change.inverse()
            refined = back.boxes(outputs["boxes"], square) / scales + corners
            views.append(
                (outputs["scores"][rows, labels], refined, back.pixels(outputs["masks"][rows, labels], (1, 2)))
            )
        scores, corrected, masks = (np.mean(part, 0) for part in zip(*views, strict=True))
        agreement = np.mean([box_overlaps(own, corrected).diagonal() for _, own, _ in views], 0)
        return scores * agreement**AGREEMENT_POWER, corrected, masks

    def at_findings(
        self, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, masks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The findings' boxes, scores and masks, where the surest lesions have its box, and the means of both looks.

        A mask is a square of probabilities over its box, with no cells if the model draws none. The second look's
        scores are harsher than the first's, and take the higher root.
        """
        found = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= FOUND_FROM)]
        by_network = [found[self._own_labels(spec)[labels[found]] >= 0][:MOST_LESIONS] for spec, _ in self.networks]
        chosen = np.unique(np.concatenate(by_network))
        opinions = list(self.opinions(boxes[chosen], labels[chosen]))
        boxes, scores, masks, cells = boxes.copy(), scores.copy(), masks.copy(), masks.shape[1:]
        for place, index in enumerate(chosen):
            own = [opinion.of(place) for opinion in opinions if place in opinion.indices]
            box = np.mean([opinion.boxes for opinion in own], 0).clip(0, self.size * 2)
            if masks.size:
                second = np.mean([_resampled(opinion.masks, opinion.windows, box, cells) for opinion in own], 0)
                both = _resampled(masks[index], boxes[index], box, cells) + second
                masks[index] = both / max(both.max(), 1e-6)  # the score tells whether it is there, and this only where
            boxes[index] = box
            scores[index] = np.sqrt(scores[index]) * np.cbrt(np.mean([opinion.scores for opinion in own]))
        return boxes, scores, masks

    def at_regions(self, planes: np.ndarray, lesions: Sequence[int]) -> None:
        """In the (1 + C, h, w) probabilities, averages both looks round each region, and gives each region one score.

        A region takes no pixel from a likelier class among the ``lesions``.
        """
        scale = np.tile(np.divide(size_of(planes[0]), self.size), 2)
        for label in self.labels:
            boxes = _surest_regions(planes[label + 1]) / scale
            total, weight = np.zeros((2, *planes.shape[1:]), np.float32)
            for opinion in self.opinions(boxes, np.full(len(boxes), label)):
                for window, mask in zip(opinion.windows * scale, opinion.masks, strict=True):
                    _add_mask(total, weight, window, mask)
            both, seen = planes[label + 1].copy(), weight > 0
            both[seen] += MASK_WEIGHT * (total[seen] / weight[seen] - both[seen])
            _replace_plane(planes, label + 1, both)
        for label in self.labels:
            _raise_to_peaks(planes, label, lesions)


def _resampled(
    mask: np.ndarray, window: np.ndarray, box: np.ndarray, size: Size, border: int = cv2.BORDER_CONSTANT
) -> np.ndarray:
    """A square mask that covers ``window``, as ``size`` cells that cover ``box``. The border is 0 by default."""
    density, cell = len(mask) / (window[2:] - window[:2]).clip(min=1e-3), (box[2:] - box[:2]) / size
    matrix = np.column_stack([np.diag(density * cell), (box[:2] + cell / 2 - window[:2]) * density - 0.5])
    return cv2.warpAffine(mask.astype(np.float32), matrix, size, None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, border)


def _raise_to_peaks(planes: np.ndarray, label: int, lesions: Sequence[int]) -> None:
    """Each region of that class takes the score of its surest pixel, so a threshold keeps or drops it whole.

    One on the pixels would leave too little of a faint lesion. A score is against the likeliest other class.
    """
    plane, others = planes[label + 1].copy(), [own for index, own in enumerate(planes) if index != label + 1]
    likeliest = reduce(np.maximum, others) + TINY
    scores = plane / (plane + likeliest)
    marked = scores >= OUTLINE_AT
    for rival in lesions:
        marked &= plane >= planes[rival + 1]
    count, regions = cv2.connectedComponents(marked.view(np.uint8), connectivity=8)
    peaks = np.zeros(count, plane.dtype)
    np.maximum.at(peaks, regions[marked], scores[marked])
    raised, share = peaks[regions[marked]], likeliest[marked] / (sum(own[marked] for own in others) + TINY)
    plane[marked] = raised * share / (raised * share + 1 - raised)
    _replace_plane(planes, label + 1, plane)


def _replace_plane(planes: np.ndarray, index: int, plane: np.ndarray) -> None:
    """The other planes keep their proportions, and all still add up to 1."""
    rows, columns = np.nonzero(planes[index] != plane)
    changed, own = planes[:, rows, columns], plane[rows, columns]
    changed[0] += 1e-6  # so that the background takes what a lesion loses, where no other class has anything
    changed[index] = 0
    changed *= (1 - own) / changed.sum(0)
    changed[index] = own
    planes[:, rows, columns] = changed


def _surest_regions(plane: np.ndarray) -> np.ndarray:
    """The (N, 4) boxes of the connected regions that hold the most probability."""
    marked = plane >= REGION_FROM
    _, regions, stats, _ = cv2.connectedComponentsWithStats(marked.view(np.uint8), connectivity=8)
    masses = np.bincount(regions[marked], plane[marked], len(stats))[1:]
    x, y, width, height = stats[1:][np.argsort(-masses, kind="stable")[:MOST_LESIONS], :4].T
    return np.stack([x, y, x + width, y + height], 1)


def _add_mask(total: np.ndarray, weight: np.ndarray, window: np.ndarray, mask: np.ndarray) -> None:
    """Adds a mask over its window. Where crops overlap, each counts the most at its middle."""
    low, high = np.ceil(window[:2]).astype(int).clip(min=0), np.minimum(window[2:].astype(int), size_of(total))
    if (high <= low).any():
        return
    taper, place = np.hanning(len(mask) + 2)[1:-1], np.s_[low[1] : high[1], low[0] : high[0]]
    cells = np.dstack([mask, np.outer(taper, taper)])
    pasted = _resampled(cells, window, np.append(low, high), size_of(total[place]), cv2.BORDER_REPLICATE)
    total[place] += pasted[..., 0] * pasted[..., 1]
    weight[place] += pasted[..., 1]
