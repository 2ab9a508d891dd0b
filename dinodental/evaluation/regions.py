"""Holding the regions that a mask marks against the labelled lesions of one class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from dinodental.images.mask_files import values_in
from dinodental.images.reading import size_of
from dinodental.structures.outlines import box_overlaps, decode_patch, encode_patch, shape_of, to_rle
from dinodental.structures.pixel_scores import EVEN, score_of
from dinodental.structures.predictions import Findings, Segmentation
from dinodental.structures.records import Record, Size

COVERED = 0.25  # a lesion is found, and a marked region true, if the other side has this share of its pixels


@dataclass(frozen=True)
class Crop:
    """Some of an image's rows and columns. Lesions are small, so most of the others are empty."""

    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def round(cls, mask: np.ndarray) -> "Crop":
        """Those in which a boolean mask has something, and the next of each, which keeps its regions apart."""
        rows, columns = (np.flatnonzero(used | np.append(False, used[:-1])) for used in (mask.any(1), mask.any(0)))
        return cls(rows, columns)

    def of(self, plane: np.ndarray) -> np.ndarray:
        return plane.take(self.rows, 0).take(self.columns, 1)


@dataclass(frozen=True)
class Regions:
    """The R connected regions of a boolean mask."""

    crop: Crop
    numbers: np.ndarray  # over the crop: each pixel's region from 1, or 0
    boxes: np.ndarray  # (R, 4), in the image's pixels
    areas: np.ndarray  # (R,)

    @classmethod
    def of(cls, mask: np.ndarray) -> "Regions":
        crop = Crop.round(mask)
        if not len(crop.rows):
            return cls(crop, np.zeros((0, 0), int), np.zeros((0, 4), int), np.zeros(0, int))
        _, numbers, stats, _ = cv2.connectedComponentsWithStats(crop.of(mask).view(np.uint8), connectivity=8)
        x, y, width, height, areas = stats[1:].T
        x, y = crop.columns[x], crop.rows[y]
        return cls(crop, numbers, np.stack([x, y, x + width, y + height], 1), areas)

    def pixels_in(self, mask: np.ndarray) -> np.ndarray:
        """(R,): how many of each region's pixels a boolean mask of the whole image has."""
        return np.bincount(self.numbers[self.crop.of(mask)], minlength=len(self.areas) + 1)[1:]

    def patches(self) -> list[np.ndarray]:
        """Each region, as a boolean mask of its box."""
        xs, ys = np.searchsorted(self.crop.columns, self.boxes[:, 0]), np.searchsorted(self.crop.rows, self.boxes[:, 1])
        corners = zip(xs, ys, self.boxes[:, 2:] - self.boxes[:, :2], strict=True)
        return [self.numbers[y : y + h, x : x + w] == number for number, (x, y, (w, h)) in enumerate(corners, 1)]

    def peaks(self, plane: np.ndarray) -> np.ndarray:
        """(R,): the highest value of an image's plane in each region."""
        inside, peaks = self.numbers > 0, np.zeros(len(self.areas), plane.dtype)
        np.maximum.at(peaks, self.numbers[inside] - 1, self.crop.of(plane)[inside])
        return peaks


@dataclass(frozen=True)
class Lesions:
    """The L labelled lesions of one class that show in an image."""

    pixels: np.ndarray  # (H, W) boolean: all of them
    boxes: np.ndarray  # (L, 4) whole pixels
    patches: list[np.ndarray]  # each as a boolean mask of its box

    @classmethod
    def of(cls, record: Record, label: int, truth: np.ndarray) -> "Lesions":
        """``truth`` is the record's class map. In a mask, each connected region is a lesion. An outlined one counts
        once, also where others that lie on it leave only slivers."""
        pixels = truth == label + 1
        if record.mask:
            regions = Regions.of(pixels)
            return cls(pixels, regions.boxes, regions.patches())
        boxes, patches = [], []
        for outline in (to_rle(shape_of(each), record.size) for each in record.annotations if each.label == label):
            shape, x, y = decode_patch(outline)
            height, width = shape.shape
            patch = shape.view(bool) & pixels[y : y + height, x : x + width]
            if patch.any():
                boxes.append((x, y, x + width, y + height))
                patches.append(patch)
        return cls(pixels, np.array(boxes, int).reshape(-1, 4), patches)

    def judge(self, marked: np.ndarray, overlap: float | None) -> tuple[np.ndarray, Regions, np.ndarray]:
        """Which lesions a boolean mask finds, its regions, and which of those are true.

        With an ``overlap``, a lesion and a region are paired where their boxes have that IoU, the closest pair first.
        """
        regions = Regions.of(marked)
        if overlap is None:
            found = [
                np.count_nonzero(marked[y0:y1, x0:x1] & patch) >= COVERED * np.count_nonzero(patch)
                for (x0, y0, x1, y1), patch in zip(self.boxes, self.patches, strict=True)
            ]
            return np.array(found, bool), regions, regions.pixels_in(self.pixels) >= COVERED * regions.areas
        lesions, hits = closest_pairs(box_overlaps(self.boxes, regions.boxes), overlap)
        return np.isin(range(len(self.boxes)), lesions), regions, np.isin(range(len(regions.boxes)), hits)


def as_findings(
    classes: Sequence[str], size: Size, parts: Mapping[int, tuple[np.ndarray, list[np.ndarray], np.ndarray]]
) -> Findings:
    """From each class's boxes, the patches in them and their scores, in that order."""
    boxes = np.vstack([np.zeros((0, 4), int), *(own[0] for own in parts.values())])
    patches = [patch for own in parts.values() for patch in own[1]]
    scores = np.hstack([np.zeros(0), *(own[2] for own in parts.values())])
    labels = np.repeat(np.array(list(parts), int), [len(own[0]) for own in parts.values()])
    masks = [encode_patch(patch, x, y, size) for patch, (x, y, _, _) in zip(patches, boxes.tolist(), strict=True)]
    return Findings(classes, boxes.astype(float), scores, labels, masks)


def marked_regions(segmentation: Segmentation) -> Findings:
    """Each connected region, with the score of its surest pixel where the mask has scores."""
    parts, mask, scores = {}, segmentation.mask, segmentation.scores
    for label in (value - 1 for value in values_in(mask) if value):
        regions = Regions.of(mask == label + 1)
        peaks = np.full(len(regions.boxes), np.nan)
        if scores:
            floor = segmentation.thresholds[label] if segmentation.thresholds else EVEN  # which rounding may miss
            peaks = np.maximum(score_of(regions.peaks(scores.enlarged(scores.layers[label]))), floor)
        parts[label] = regions.boxes, regions.patches(), peaks
    found = as_findings(segmentation.classes, size_of(mask), parts)
    return found.take(np.argsort(-found.scores, kind="stable"))


def closest_pairs(overlaps: np.ndarray, at_least: float) -> tuple[list[int], list[int]]:
    """Pairs rows with columns one to one, the largest overlap first."""
    rows: list[int] = []
    columns: list[int] = []
    candidates = np.argwhere(overlaps >= at_least)
    for row, column in candidates[np.argsort(-overlaps[tuple(candidates.T)], kind="stable")].tolist():
        if row not in rows and column not in columns:
            rows.append(row)
            columns.append(column)
    return rows, columns
