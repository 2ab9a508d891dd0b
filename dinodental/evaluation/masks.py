"""One image's labelled and predicted masks, kept small, and what they add to the scores at any thresholds."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dinodental.evaluation.cases import Outcome
from dinodental.evaluation.regions import Lesions, as_findings, marked_regions
from dinodental.images.class_maps import UNSCORED, class_map
from dinodental.structures.pixel_scores import EVEN, THRESHOLDS, PixelScores, level_of, score_of
from dinodental.structures.predictions import Findings, Segmentation
from dinodental.structures.records import Record

# The thresholds that are tried. One view puts most pixels near 0 or 1, and views that disagree put lesions in between.
GRID = (0.001, 0.003, 0.01, 0.02, *THRESHOLDS, 0.98, 0.99, 0.999)


@dataclass(frozen=True)
class Packed:
    """A plane of bytes, compressed."""

    content: bytes
    shape: tuple[int, ...]

    @classmethod
    def of(cls, plane: np.ndarray) -> "Packed":
        return cls(zlib.compress(plane.tobytes(), 1), plane.shape)

    def unpacked(self) -> np.ndarray:
        return np.frombuffer(zlib.decompress(self.content), np.uint8).reshape(self.shape)


@dataclass(frozen=True)
class MaskCounts:
    """Of one image at one set of thresholds."""

    confusion: np.ndarray  # pixels by true class (rows) and predicted class, with the background
    regions: np.ndarray  # (C, 4): lesions, those found, marked regions, those that are true
    lesions: Findings
    found: np.ndarray  # for each of the lesions


@dataclass(frozen=True)
class MaskMatch:
    """It remembers its counts, since subgroups, folds and resamples ask for them again."""

    record: Record
    classes: Sequence[str]
    truth: Packed
    likeliest: Packed
    layers: dict[int, Packed]  # empty for a mask that has no scores, as one from a file
    message: str
    _counts: dict[tuple, MaskCounts] = field(default_factory=dict)
    _sweeps: dict[float | None, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, record: Record, prediction: Segmentation, classes: Sequence[str]) -> "MaskMatch":
        scores = prediction.scores or PixelScores(prediction.mask, {})
        layers = {label: Packed.of(layer) for label, layer in scores.layers.items()}
        planes = Packed.of(class_map(record)), Packed.of(scores.likeliest)
        return cls(record, classes, *planes, layers, prediction.message)

    def _scores(self) -> PixelScores:
        return PixelScores(self.likeliest.unpacked(), {label: own.unpacked() for label, own in self.layers.items()})

    def segmentation(self) -> Segmentation:
        scores = self._scores()
        return Segmentation(self.classes, scores.likeliest, scores if self.layers else None, message=self.message)

    def _marked(self, thresholds: Sequence[float]) -> tuple[np.ndarray, Segmentation]:
        """The labels' class map, and the prediction. What is unscored in the first is background in the second. So is
        a pixel that is given a class which the image's set does not label."""
        truth, found = (
            self.truth.unpacked(),
            self.segmentation().above(dict(zip(self.classes, thresholds, strict=True))),
        )
        if self.record.unknown:
            truth = np.where(
                np.isin(found.mask, [label + 1 for label in self.record.unknown]), np.uint8(UNSCORED), truth
            )
        if truth.max() == UNSCORED:
            found = replace(found, mask=np.where(truth == UNSCORED, np.uint8(0), found.mask))
        return truth, found

    def counts(self, thresholds: Sequence[float], overlap: float | None) -> MaskCounts:
        key = overlap, *(thresholds if self.layers else ())
        if key not in self._counts:
            self._counts[key] = self._count(thresholds, overlap)
        return self._counts[key]

    def _count(self, thresholds: Sequence[float], overlap: float | None) -> MaskCounts:
        (truth, prediction), side = self._marked(thresholds), len(self.classes) + 1
        mask, scored = prediction.mask, truth != UNSCORED
        busy = scored & ((truth | mask) > 0)
        confusion = np.bincount(truth[busy].astype(np.uint16) * side + mask[busy], minlength=side**2).reshape(side, -1)
        confusion[0, 0] = np.count_nonzero(scored) - confusion.sum()
        counts, labelled, all_found = np.zeros((len(self.classes), 4), int), {}, [np.zeros(0, bool)]
        for label in np.flatnonzero((confusion.sum(0) + confusion.sum(1))[1:]).tolist():
            lesions = Lesions.of(self.record, label, truth)
            found, _, true = lesions.judge(mask == label + 1, overlap)
            counts[label] = len(found), found.sum(), len(true), true.sum()
            labelled[label] = lesions.boxes, lesions.patches, np.full(len(found), np.nan)
            all_found.append(found)
        return MaskCounts(
            confusion, counts, as_findings(self.classes, self.record.size, labelled), np.hstack(all_found)
        )

    def outcome(self, thresholds: Sequence[float], overlap: float | None) -> Outcome:
        counts = self.counts(thresholds, overlap)
        return Outcome(counts.lesions, counts.found, marked_regions(self._marked(thresholds)[1]))

    @cached_property
    def peaks(self) -> np.ndarray:
        """(C,): the score of each class's surest pixel; NaN where there are no scores."""
        peaks, scores = np.full(len(self.classes), np.nan), self._scores()
        is_scored = self.truth.unpacked() != UNSCORED
        for label, layer in scores.uncovered().items():
            peaks[label] = score_of((scores.enlarged(layer) * is_scored).max())
        return peaks

    def sweep(self, overlap: float | None) -> np.ndarray:
        """(C, len(GRID), 4): the marked pixels, those that are true, the lesions found and the false regions, as one
        class's threshold moves and the others' stay at one half."""
        if overlap not in self._sweeps:
            self._sweeps[overlap] = self._sweep(overlap)
        return self._sweeps[overlap]

    def _sweep(self, overlap: float | None) -> np.ndarray:
        truth, scores = self.truth.unpacked(), self._scores()
        counts = np.zeros((len(self.classes), len(GRID), 4), int)
        for label, layer in scores.uncovered().items():
            if label in self.record.unknown or layer.max() < level_of(GRID[0]):
                continue
            lesions, plane = Lesions.of(self.record, label, truth), scores.enlarged(layer)
            plane[truth == UNSCORED] = 0
            likeliest, peak = (scores.likeliest == label + 1) & (truth != UNSCORED), int(plane.max())
            for step, threshold in enumerate(GRID):
                if threshold != EVEN and level_of(threshold) > peak:
                    continue
                marked = likeliest if threshold == EVEN else plane >= level_of(threshold)
                found, regions, true = lesions.judge(marked, overlap)
                hits = np.count_nonzero(marked & lesions.pixels)
                counts[label, step] = regions.areas.sum(), hits, found.sum(), len(true) - true.sum()
        return counts
