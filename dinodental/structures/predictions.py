"""What a model says of one image, in the original's pixels. Labels index ``classes``."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from dinodental.structures.images import Spacing
from dinodental.structures.measurements import Measurement, measure
from dinodental.structures.orientation import UNCHANGED, Orientation
from dinodental.structures.pixel_scores import PixelScores
from dinodental.structures.records import Rle

ROWS_SHOWN = 20  # in a notebook


@dataclass(frozen=True, eq=False, kw_only=True)
class Prediction:
    message: str = ""  # why the model cannot judge the image; empty where it is like those that it learnt from
    orientation: Orientation = UNCHANGED  # the change that made the image upright for the model; results undo it
    sides_known: bool = False  # whether a header gave that orientation, and so the patient's left and right
    out_of_distribution: float = 0.0  # the score behind ``message``: above 1 the image is unfamiliar
    spacing: Spacing | None = None  # of the image's pixels, where it is known

    @property
    def unfamiliar(self) -> bool:
        """Whether the image differs from the training images. An empty result then does not show a healthy mouth."""
        return bool(self.message)

    @property
    def status(self) -> str:
        return "unfamiliar" if self.unfamiliar else "ok"

    def rows(self) -> list[dict[str, Any]]:
        """Plain values, as ``pandas.DataFrame`` and ``csv.DictWriter`` take them."""
        return []

    def _repr_html_(self) -> str:
        def line(tag: str, values: Iterable[Any]) -> str:
            texts = (
                f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value) for value in values
            )
            return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"

        rows, parts = self.rows(), [f"<p><b>Unfamiliar:</b> {escape(self.message)}</p>"] if self.unfamiliar else []
        if not rows:
            return "".join([*parts, "<p>Not assessed</p>" if self.unfamiliar else "<p>No findings</p>"])
        parts += ["<table>", line("th", rows[0]), *(line("td", row.values()) for row in rows[:ROWS_SHOWN]), "</table>"]
        if len(rows) > ROWS_SHOWN:
            parts.append(f"<p>{len(rows) - ROWS_SHOWN} more rows</p>")
        return "".join(parts)


@dataclass(frozen=True, eq=False)
class Findings(Prediction):
    """The objects found in an image, the surest first."""

    classes: Sequence[str]
    boxes: np.ndarray  # (N, 4): x0, y0, x1, y1
    scores: np.ndarray  # (N,)
    labels: np.ndarray  # (N,)
    masks: list[Rle] | None = None  # run-length encoded; None where the task has no masks

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def names(self) -> list[str]:
        """The class of each finding."""
        return [self.classes[label] for label in self.labels]

    def rows(self) -> list[dict[str, Any]]:
        """A row a finding: its class, score and box, and with a known spacing its size."""
        rows = [
            {"class": name, "score": None if np.isnan(score) else score, "x0": x0, "y0": y0, "x1": x1, "y1": y1}
            for name, score, (x0, y0, x1, y1) in zip(self.names, self.scores.tolist(), self.boxes.tolist(), strict=True)
        ]
        return [row | self.millimetres(index) for index, row in enumerate(rows)]

    def measurement(self, index: int) -> Measurement | None:
        """One finding's size, if the image's spacing is known."""
        mask = self.masks[index] if self.masks else None
        return measure(self.boxes[index], mask, self.spacing) if self.spacing else None

    def millimetres(self, index: int) -> dict[str, Any]:
        """One finding's ``size_mm`` and ``area_mm2``, as every JSON output has them. It is empty without a spacing."""
        size = self.measurement(index)
        return {"size_mm": [size.width, size.height], "area_mm2": size.area} if size else {}

    def mask(self, index: int) -> np.ndarray:
        """One finding's mask, as an (H, W) boolean array."""
        if self.masks is None:
            raise ValueError("These findings have no masks.")
        return coco_mask.decode(self.masks[index]).view(bool)

    def above(self, threshold: float | Mapping[str, float]) -> "Findings":
        """The findings that score at least the threshold: one for all, or one for each class's name.

        A finding with no score, such as a mask's region, is kept.
        """
        floors = [threshold[name] for name in self.names] if isinstance(threshold, Mapping) else threshold
        return self.take(np.flatnonzero(~(self.scores < floors)))

    def take(self, kept: np.ndarray) -> "Findings":
        """Those at these indices."""
        masks = None if self.masks is None else [self.masks[index] for index in kept]
        return replace(self, boxes=self.boxes[kept], scores=self.scores[kept], labels=self.labels[kept], masks=masks)


@dataclass(frozen=True, eq=False)
class Segmentation(Prediction):
    classes: Sequence[str]
    mask: np.ndarray  # (H, W) uint8: 0 is background, and i + 1 is classes[i]
    scores: PixelScores | None = None  # None for a mask from a file
    thresholds: tuple[float, ...] = ()  # that made the mask; none where each pixel has its likeliest class

    def rows(self) -> list[dict[str, Any]]:
        """A row a class: its pixels, and their share of the image."""
        areas = [int(np.count_nonzero(self.mask == label + 1)) for label in range(len(self.classes))]
        return [
            {"class": name, "pixels": area, "share": area / self.mask.size}
            for name, area in zip(self.classes, areas, strict=True)
        ]

    def above(self, threshold: float | Mapping[str, float]) -> "Segmentation":
        """With the mask at another threshold: one for all, or one for each class's name."""
        floors = tuple(threshold[name] if isinstance(threshold, Mapping) else threshold for name in self.classes)
        if self.scores is None or floors == self.thresholds:
            return self
        return replace(self, mask=self.scores.mask(floors), thresholds=floors)


@dataclass(frozen=True, eq=False)
class Classification(Prediction):
    classes: Sequence[str]
    probabilities: np.ndarray  # (C,)
    threshold: float | np.ndarray | None = None  # from which a class, or each, is present; None: only the likeliest is

    @property
    def labels(self) -> np.ndarray:
        """The classes that the image is given."""
        if self.threshold is None:
            return self.probabilities.argmax(keepdims=True)
        return np.flatnonzero(self.probabilities >= self.threshold)

    @property
    def names(self) -> list[str]:
        return [self.classes[label] for label in self.labels]

    def rows(self) -> list[dict[str, Any]]:
        """A row a class, the likeliest first: its probability, and whether the image is given it."""
        return [
            {
                "class": self.classes[label],
                "score": float(self.probabilities[label]),
                "given": bool(label in self.labels),
            }
            for label in np.argsort(-self.probabilities, kind="stable")
        ]
