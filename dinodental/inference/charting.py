"""A prediction with its teeth, as the review page shows it. ``predict`` and ``serve`` both go through here."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from dinodental.errors import UserError
from dinodental.inference.model import Model
from dinodental.inference.task import Localising, Thresholded
from dinodental.reporting.review import FLOOR, PageSettings, Shown
from dinodental.structures.images import DentalImage
from dinodental.structures.orientation import Orientation
from dinodental.structures.predictions import Findings, Prediction
from dinodental.structures.records import Size
from dinodental.teeth.numbers import fdi_numbers
from dinodental.teeth.odontogram import Odontogram, find_teeth, odontogram_classes


def require_teeth(model: Model, teeth: Model | None, run: str | Path, teeth_run: str | Path | None) -> None:
    """Refuses a ``--teeth`` that finds none, or that goes with a run whose findings have no place."""
    if teeth and not isinstance(model.definition, Localising):
        raise UserError(f"--teeth: {run} is a {model.task} run, which judges whole images. Leave it out.")
    if teeth and not teeth.finds_teeth:
        raise UserError(f"--teeth {teeth_run}: should be a detect or instance run of FDI numbers, or of a class Tooth.")


class Charting[P: Prediction]:
    """``teeth`` is the model that finds the teeth, which may be ``model`` itself."""

    def __init__(self, model: Model[P], teeth: Model[Findings] | None, threshold: float | None = None) -> None:
        self.model, self.teeth, self.thresholds = model, teeth, model.thresholds(threshold)
        self.threshold = threshold
        findings = odontogram_classes(model.classes)[:-1] if teeth else model.classes
        scored = isinstance(model.definition, Thresholded)
        self.settings = PageSettings(
            task=model.task,
            classes=findings,
            thresholds={name: self.thresholds[name] for name in findings} if scored else {},
            has_teeth=teeth is not None,
            numbers=list(fdi_numbers(teeth.classes).values()) if teeth else [],
            shapes=isinstance(model.definition, Localising),
        )

    def predict(self, image: DentalImage, orientation: Orientation | None = None) -> tuple[P, Findings | None]:
        """The model's prediction, and all that the model for teeth finds. Numbers are decoded from the latter.

        Both see the image in one orientation: the given one, or else that which the model for teeth has chosen.
        """
        teeth = self.teeth.examine(image, orientation) if self.teeth else None
        if self.teeth is self.model:
            return self.model.finished(cast(P, teeth), self.threshold), teeth
        prediction = self.model.examine(image, orientation if teeth is None else teeth.orientation)
        if teeth is not None and teeth.unfamiliar:
            teeth = teeth.take(np.arange(0))
        return self.model.finished(prediction, self.threshold), teeth

    def above(self, prediction: P) -> P:
        """The part of what ``predict`` gave that reaches the thresholds."""
        return prediction if self.threshold is not None else self.model.above(prediction, self.thresholds)

    def objects(self, prediction: P) -> Findings | None:
        """None for a task that judges whole images."""
        task = self.model.definition
        if not isinstance(task, Localising):
            return None
        return replace(task.objects(prediction), message=prediction.message, spacing=prediction.spacing)

    def shown(self, prediction: P, teeth_found: Findings | None, size: Size) -> Shown:
        """With the findings below the thresholds too, for the page's slider."""
        found = self.objects(prediction)
        if found is None:
            return prediction
        found = found.above({name: min(FLOOR, threshold) for name, threshold in self.thresholds.items()})
        if self.teeth is None or teeth_found is None:
            return found
        thresholds = self.thresholds if self.teeth is self.model else self.teeth.thresholds()
        return Odontogram.of(found, *find_teeth(teeth_found, thresholds), size)
