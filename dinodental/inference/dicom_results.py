"""From a prediction to its DICOM objects. ``predict --dicom`` and ``serve --send`` both go through here."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
from pydicom import Dataset

from dinodental.inference.charting import Charting
from dinodental.outputs.dicom.assessment import NOTICE, Assessment, ModelIdentity
from dinodental.reporting.canvas import Canvas, Picture
from dinodental.reporting.overlays import draw_odontogram
from dinodental.reporting.review import model_name
from dinodental.run import model_digest
from dinodental.structures.predictions import Classification, Findings, Prediction
from dinodental.teeth.odontogram import Odontogram


class DicomResults[P: Prediction]:
    """``run`` and ``teeth_run`` are where the models of ``charting`` were loaded from."""

    def __init__(self, charting: Charting[P], run: str | Path, teeth_run: str | Path | None) -> None:
        spec = charting.model.spec
        settings = [f"threshold of {name}: {value:g}" for name, value in charting.settings.thresholds.items()]
        settings += [f"flip: {spec.flip}", f"tiles: {spec.tiles}"]
        if teeth_run:
            settings.append(f"model for teeth: {model_digest(teeth_run)}")
        self.charting, self.model = charting, ModelIdentity(model_name(run), model_digest(run), tuple(settings))

    def of(self, source: Dataset, picture: Picture, prediction: P, teeth: Findings | None) -> dict[str, Dataset]:
        """The objects by their kinds. ``prediction`` and ``teeth`` are as ``Charting.predict`` gave them."""
        from dinodental.outputs.dicom.results import result_objects

        charting = self.charting
        shown = charting.shown(prediction, teeth, picture.size)
        if isinstance(shown, Odontogram | Findings):
            shown = shown.above(charting.thresholds)
        if isinstance(shown, Odontogram):
            overlay, _ = draw_odontogram(picture, replace(shown, teeth_message=""))  # which is among the notes
        else:
            overlay, _ = charting.model.definition.draw(picture, charting.above(prediction))
        assessment = Assessment.of(
            cast(Odontogram | Findings | Classification, shown),
            picture.pixels,
            self.model,
            teeth_only=not charting.settings.classes,
        )
        canvas = Canvas(Picture(np.asarray(overlay), overlay.size))
        words = " ".join([NOTICE, f"Model: {self.model.name}.", assessment.summary, *assessment.notes])
        return result_objects(source, assessment, canvas.finish((line, None) for line in canvas.lines(words)))
