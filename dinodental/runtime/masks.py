"""Fusing a segmenter's votes into a map of classes."""

from collections.abc import Sequence
from itertools import groupby

import cv2
import numpy as np

from dinodental.runtime.second_look import SecondLook
from dinodental.runtime.small_components import lower_small_components
from dinodental.runtime.spec import ModelSpec
from dinodental.runtime.views import Vote
from dinodental.structures.pixel_scores import PixelScores
from dinodental.structures.predictions import Segmentation
from dinodental.structures.records import Size


def _resized(plane: np.ndarray, size: Size) -> np.ndarray:
    return plane if plane.shape[::-1] == size else cv2.resize(plane, size, interpolation=cv2.INTER_LINEAR)


def _stitched(crops: Sequence[Vote]) -> np.ndarray:
    """Joins the crops of one scaled region into (C, H, W) planes that add up to their weight, or 0 outside them."""
    view = crops[0].view
    total = np.zeros((len(crops[0].outputs["probabilities"]), *view.scaled_size[::-1]), np.float32)
    counts = np.zeros(total.shape[1:], np.float32)
    for vote in crops:
        x0, y0, x1, y1 = vote.view.crop
        total[:, y0:y1, x0:x1] += vote.outputs["probabilities"]
        counts[y0:y1, x0:x1] += 1
    total *= np.divide(view.weight, np.maximum(counts, 1, out=counts), out=counts)
    return view.turned_back(total)


def _member_mean(votes: Sequence[Vote], scale: np.ndarray, size: Size) -> np.ndarray:
    """The weighted mean of one member's votes, with ``scale`` cells for each of the image's pixels."""
    total = np.zeros((len(votes[0].outputs["probabilities"]), *np.rint(scale * size).astype(int)[::-1]), np.float32)
    regions = groupby(votes, lambda vote: (vote.view.region, vote.view.scaled_size, vote.view.orientation))
    for (region, _, _), crops in regions:
        x0, y0, x1, y1 = np.rint(np.tile(scale, 2) * region).astype(int).tolist()
        for plane, own in zip(total, _stitched(list(crops)), strict=True):
            plane[y0:y1, x0:x1] += _resized(own, (x1 - x0, y1 - y0))
    total /= total.sum(0)
    return total


def fuse_probabilities(votes: Sequence[Vote], size: Size) -> np.ndarray:
    """The (C, H, W) mean of the members, each with one vote, on a grid as fine as the finest view."""
    views = [vote.view for vote in votes]
    scales = [v.orientation.size(v.scaled_size) / np.subtract(v.region[2:], v.region[:2]) for v in views]
    members = sorted({vote.member for vote in votes})
    means = (_member_mean([v for v in votes if v.member == member], np.max(scales, 0), size) for member in members)
    total = next(means)
    for mean in means:
        total += mean
    return total if len(members) == 1 else total / len(members)


def likeliest_classes(probabilities: np.ndarray, size: Size) -> np.ndarray:
    """The (H, W) uint8 map of classes at ``size``. Planes of a photo's size are large, so they are made one by one."""
    labels, best = np.zeros(size[::-1], np.uint8), cv2.resize(probabilities[0], size, interpolation=cv2.INTER_LINEAR)
    for label in range(1, len(probabilities)):
        plane = _resized(probabilities[label], size)
        labels[plane > best] = label
        np.maximum(best, plane, out=best)
    return labels


def fuse_masks(votes: Sequence[Vote], size: Size, spec: ModelSpec, second_look: SecondLook | None) -> Segmentation:
    probabilities = fuse_probabilities(votes, size)
    if second_look:
        lesions = spec.labels_of(name for member in spec.members for name in member.plan.classes or member.classes)
        second_look.at_regions(probabilities, lesions)
    lower_small_components(probabilities, votes[0].view.orientation.size(size), spec)
    mask = likeliest_classes(probabilities, size)
    return Segmentation(list(spec.classes), mask, PixelScores.of(probabilities, mask))
