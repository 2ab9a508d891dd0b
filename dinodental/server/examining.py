"""From an uploaded file to its findings."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, Literal, cast

import numpy as np
from pydantic import BaseModel, Field

from dinodental.arguments.serving import ServeArguments
from dinodental.errors import UserError
from dinodental.images import dicom
from dinodental.inference.charting import Charting
from dinodental.inference.model import Model
from dinodental.reporting.review import about_teeth, model_name, review_of
from dinodental.structures.images import DentalImage
from dinodental.structures.measurements import caveat
from dinodental.structures.outlines import box_overlaps
from dinodental.structures.predictions import Classification, Findings, Prediction
from dinodental.structures.records import Box, Rle
from dinodental.teeth.decoding import SAME_TOOTH
from dinodental.teeth.odontogram import Odontogram, tooth_labels
from dinodental.teeth.placing import place
from dinodental.workspace.classes import Description
from dinodental.workspace.proposals import Proposals

EVEN = 0.5  # the score of a toss-up, where no threshold applies


class Unreadable(UserError):
    """An upload that is no image."""


class Finding(BaseModel):
    name: str = Field(alias="class")
    score: float | None
    box: Box | None = Field(
        None, description="x0, y0, x1, y1 in the upright image's pixels; null for a whole image's class"
    )
    tooth: str | None = Field(None, description="The FDI number of the tooth that it lies on, or T1, T2 and so on")
    segmentation: Rle | None = Field(None, description="COCO's run lengths, where the model gives masks")
    size_mm: tuple[float, float] | None = Field(None, description="The box's width and height, if the spacing is known")
    area_mm2: float | None = Field(None, description="The mask's area, or else the box's, if the spacing is known")


class Tooth(BaseModel):
    tooth: str
    score: float
    box: Box


class Answer(BaseModel):
    status: Literal["ok", "unfamiliar"] = Field(
        description="An unfamiliar image differs from the training images, so an empty list shows no healthy mouth"
    )
    message: str = Field(description="Why the image is unfamiliar")
    width: int
    height: int
    spacing_mm: tuple[float, float] | None = Field(description="A pixel's width and height, if the header tells them")
    size_note: str = Field(description="What a reader of the sizes must know, such as that they are at the detector")
    findings: list[Finding] = Field(description="The model's own, with the surest first")
    teeth: list[Tooth] = Field(description="Each number once, in order along the arches")
    teeth_message: str = Field(description="Why there are no teeth, if the model for teeth does not know such an image")


def read_upload[I](file: BinaryIO, name: str, read: Callable[[Path, str], I]) -> I:
    """Decodes an upload from a temporary file, which has no name of the sender's and is removed at once."""
    with tempfile.TemporaryDirectory(prefix="dinodental-") as folder:
        path = Path(folder, "upload.dcm" if name.lower().endswith(dicom.SUFFIXES) else "upload")
        with path.open("wb") as copy:
            shutil.copyfileobj(file, copy)
        try:
            return read(path, name)
        except UserError as error:
            raise Unreadable(str(error).replace(str(path), name)) from None


def _teeth_under(found: Findings, chart: Odontogram) -> list[str | None]:
    """For each finding the name of the tooth that it lies on, or that it is."""
    teeth = chart.objects.take(np.arange(len(chart.teeth)))
    if not len(teeth) or not len(found):
        return [None] * len(found)
    overlaps = box_overlaps(found.boxes, teeth.boxes)
    same = np.where(overlaps.max(1) >= SAME_TOOTH, overlaps.argmax(1), -1)
    under = place(found.boxes, found.masks, teeth.boxes, teeth.masks)
    chosen = np.where(np.isin(found.labels, tooth_labels(found.classes)), same, under)
    return [chart.teeth[index] if index >= 0 else None for index in chosen]


def _objects(found: Findings, teeth: Sequence[str | None]) -> list[Finding]:
    scores = [None if np.isnan(score) else score for score in found.scores.tolist()]
    masks: Sequence[Rle | None] = [None] * len(found) if found.masks is None else found.masks
    rows = zip(found.names, scores, found.boxes.tolist(), teeth, masks, strict=True)
    return [
        Finding.model_validate(
            {"class": name, "score": score, "box": box, "tooth": tooth, "segmentation": mask} | found.millimetres(index)
        )
        for index, (name, score, box, tooth, mask) in enumerate(rows)
    ]


def _given_classes(result: Classification) -> list[Finding]:
    labels = sorted(result.labels, key=lambda label: -result.probabilities[label])
    return [Finding.model_validate({"class": result.classes[i], "score": result.probabilities[i]}) for i in labels]


def _teeth(chart: Odontogram) -> list[Tooth]:
    scores, boxes = chart.objects.scores.tolist(), chart.objects.boxes.tolist()
    return [Tooth(tooth=name, score=scores[index], box=boxes[index]) for index, name in enumerate(chart.teeth)]


def _uncertainty(score: float | None, threshold: float) -> float:
    """1 at the threshold, falling to 0 at the scores 0 and 1."""
    if score is None:
        return 0
    return score / threshold if score < threshold else (1 - score) / max(1 - threshold, 1e-6)


class Examiner:
    """The models, loaded once. Its methods are for one thread at a time."""

    def __init__(self, model: Model, teeth: Model | None, arguments: ServeArguments) -> None:
        self.model, self.teeth, self.arguments = model, teeth, arguments
        self.charting = Charting(model, teeth)
        self.run = arguments.run or ""
        self.name = model_name(self.run)
        self.credit = f"{self.name}, with teeth by {model_name(arguments.teeth)}" if arguments.teeth else self.name
        self.description = Description.model_validate({"task": model.task, "classes": model.info.categories})
        self.settings = self.charting.settings  # for the page and its proposals

    def propose_only_from(self, floor: float) -> None:
        """Raises a detector's thresholds on the page to ``floor``. Those of ``answer`` stay the run's own."""
        if self.model.definition.prediction_type is Findings and not self.model.spec.sensitivity:
            thresholds = {name: max(floor, own) for name, own in self.settings.thresholds.items()}
            self.settings = replace(self.settings, thresholds=thresholds)

    def answer(self, image: DentalImage, threshold: float | None) -> Answer:
        """What reaches the run's thresholds, or ``threshold``."""
        charting, size = Charting(self.model, self.teeth, threshold), image.facts.size
        prediction, teeth_found = charting.predict(image)
        prediction = charting.above(prediction)
        shown = charting.shown(prediction, teeth_found, size)
        teeth = _teeth(shown) if isinstance(shown, Odontogram) else []
        if threshold and self.teeth is self.model:  # so that they are the teeth that are among the findings
            teeth = [tooth for tooth in teeth if tooth.score >= threshold]
        if isinstance(shown, Classification):
            findings = _given_classes(shown)
        elif isinstance(shown, Findings):
            findings = _objects(shown, [None] * len(shown))
        else:  # the chart calls every tooth Tooth, and the model's own classes are wanted here
            found = cast(Findings, charting.objects(prediction))
            findings = _objects(found, _teeth_under(found, cast(Odontogram, shown)))
        return Answer(
            status="unfamiliar" if shown.message else "ok",
            message=shown.message,
            width=size[0],
            height=size[1],
            spacing_mm=(shown.spacing.x, shown.spacing.y) if shown.spacing else None,
            size_note=caveat(shown.spacing),
            findings=findings,
            teeth=teeth,
            teeth_message=about_teeth(shown)[0],
        )

    def proposals(self, image: DentalImage, predicted: tuple[Prediction, Findings | None] | None = None) -> Proposals:
        """``predicted`` is what ``Charting.predict`` gave, if the caller has it already."""
        settings = self.settings
        prediction, teeth = predicted or self.charting.predict(image)
        shown = self.charting.shown(prediction, teeth, image.facts.size)
        review = review_of(shown, settings.thresholds)
        if settings.classes:
            uncertainties = [
                _uncertainty(mark.score, settings.thresholds.get(mark.name, EVEN)) for mark in review.findings
            ]
        else:
            uncertainties = [_uncertainty(mark.score, EVEN) for mark in review.teeth]
        return Proposals(self.credit, shown.message, max(uncertainties, default=0), review, *about_teeth(shown))
