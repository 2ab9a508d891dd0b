"""What the three DICOM objects say of one image, in plain values."""

import hashlib
import json
import uuid
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dinodental.structures.images import Spacing
from dinodental.structures.measurements import Measurement, caveat
from dinodental.structures.outlines import one_ring, trace
from dinodental.structures.predictions import Classification, Findings
from dinodental.structures.records import Polygons
from dinodental.teeth.odontogram import Odontogram

NOTICE = "Research use only: a model's unverified output, not a diagnosis."
SIDES_ASSUMED = "The header does not say which side is which, so left and right in tooth numbers are assumed."
NAMESPACE = uuid.UUID("6f1d3c1e-52b7-4a0c-9d0e-8a4b7c2f5e19")  # of our UIDs; another would give every result a new one
MOST_POINTS = 8000  # of an outline; a DICOM element holds 8,191


class ModelIdentity(NamedTuple):
    name: str
    digest: str  # of its weights
    settings: tuple[str, ...]  # all else that decides its results, such as thresholds


class Finding(NamedTuple):
    """A finding or a tooth. A class of the whole image has no outline."""

    name: str
    score: float | None
    outline: Polygons  # in the source's pixels, where 0, 0 is the first pixel's top left corner
    tooth: str | None = None
    size: Measurement | None = None

    @property
    def caption(self) -> str:
        score, tooth = "" if self.score is None else f" {self.score:.0%}", f" on {self.tooth}" if self.tooth else ""
        return f"{self.name}{score}{tooth}" + (f", {self.size}" if self.size else "")


def closed(ring: np.ndarray) -> np.ndarray:
    return np.vstack([ring, ring[:1]])


def _objects(found: Findings, teeth: list[str | None]) -> list[Finding]:
    objects = []
    for index, (name, score, tooth) in enumerate(zip(found.names, found.scores.tolist(), teeth, strict=True)):
        outline = trace(found.masks[index], holes=True) if found.masks else []
        if not outline or len(one_ring(outline)) > MOST_POINTS:
            outline = [found.boxes[index][[[0, 1], [2, 1], [2, 3], [0, 3]]].astype(float)]
        objects.append(Finding(name, None if np.isnan(score) else score, outline, tooth, found.measurement(index)))
    return objects


@dataclass(frozen=True)
class Assessment:
    model: ModelIdentity
    image_digest: str  # of its pixels and spacing, since some devices give two images one UID
    findings: list[Finding]
    teeth: list[Finding]
    teeth_only: bool  # whether the model looks for nothing else
    message: str  # why the image was not assessed, if so
    notes: list[str]
    spacing: Spacing | None

    @classmethod
    def of(
        cls, shown: Odontogram | Findings | Classification, pixels: np.ndarray, model: ModelIdentity, teeth_only: bool
    ) -> "Assessment":
        """``shown`` holds only what reaches the thresholds. ``pixels`` are the image's, at any size."""
        teeth, notes = [], []
        if isinstance(shown, Odontogram):
            objects = _objects(shown.objects, [shown.teeth[on] if on >= 0 else None for on in shown.on])
            teeth, findings = objects[: len(shown.teeth)], objects[len(shown.teeth) :]
            notes = [shown.teeth_message, SIDES_ASSUMED if shown.sides and shown.sides.assumed else ""]
        elif isinstance(shown, Findings):
            findings = _objects(shown, [None] * len(shown))
        else:
            findings = [Finding(shown.classes[i], float(shown.probabilities[i]), []) for i in shown.labels]
        spacing = shown.spacing
        digest = hashlib.sha256(pixels.tobytes() + repr(spacing and (spacing.x, spacing.y)).encode()).hexdigest()
        return cls(model, digest, findings, teeth, teeth_only, shown.message, list(filter(None, notes)), spacing)

    @property
    def reported(self) -> list[Finding]:
        """What the model is for: its findings, or else its teeth."""
        return self.teeth if self.teeth_only else self.findings

    @property
    def summary(self) -> str:
        """An image that was not assessed, or was searched only for teeth, never has "No findings"."""
        if self.message:
            return f"Not assessed. {self.message}"
        if self.teeth_only:
            return f"Teeth found: {len(self.teeth)}. This model looks for nothing else."
        return f"Findings: {len(self.findings)}." if self.findings else "No findings."

    @property
    def sentences(self) -> list[str]:
        """All that a reader must be told besides the findings."""
        sizes = caveat(self.spacing) if any(finding.size for finding in self.reported) else ""
        return list(filter(None, [NOTICE, self.summary, *self.notes, sizes]))

    def uid(self, *parts: object) -> str:
        """A UID that depends only on ``parts`` and on what decides the results, so a second sending makes no copy."""
        name = json.dumps([self.model.digest, self.model.settings, *map(str, parts)])
        return f"2.25.{uuid.uuid5(NAMESPACE, name).int}"
