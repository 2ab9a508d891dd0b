"""Turning or mirroring an image that came in wrongly. ``Review.turn`` says how; the page turns the marks."""

from dataclasses import replace

import numpy as np

from dinodental.images.exact import ExactImage
from dinodental.images.reading import size_of
from dinodental.structures.orientation import Orientation
from dinodental.structures.outlines import box_overlaps
from dinodental.structures.reviews import Mark, Review
from dinodental.structures.task_names import CLASSIFY
from dinodental.teeth.placing import place
from dinodental.teeth.sides import directions_after

MIRRORED = 4
SAME_FINDING = 0.5  # the IoU from which a new proposal repeats a finding that a person has judged


def _change_of(turn: int) -> Orientation:
    """A stored turn mirrors first and then turns clockwise, where an ``Orientation`` goes the other way round."""
    return Orientation(turn % 4, mirrored=True) if turn & MIRRORED else Orientation(-turn % 4)


def turn_directions(directions: tuple[str, str] | None, turn: int) -> tuple[str, str] | None:
    """The header's directions turn with the pixels, so that the patient's sides stay where they are on the anatomy."""
    return directions_after(directions, _change_of(turn)) if directions else None


def turn_image(image: ExactImage, turn: int) -> ExactImage:
    change = _change_of(turn)
    pixels = np.ascontiguousarray(change.pixels(image.pixels))
    directions = turn_directions(image.facts.patient_orientation, turn)
    facts = replace(image.facts, size=size_of(pixels), patient_orientation=directions)
    samples = None if image.samples is None else np.ascontiguousarray(change.pixels(image.samples))
    return ExactImage(pixels, facts, samples, image.profile)


def _repeats(proposal: Mark, judged: Mark, task: str | None) -> bool:
    if proposal.box is None or judged.box is None:
        return task == CLASSIFY or proposal.name == judged.name
    overlap = box_overlaps(np.array([proposal.box]), np.array([judged.box])).item()
    return proposal.name == judged.name and overlap >= SAME_FINDING


def with_new_ids(proposed: Review, revision: int) -> Review:
    """The proposals of that revision, with ids that no earlier one had."""
    teeth, findings = (
        [mark.model_copy(update={"id": f"{revision}{mark.id}"}) for mark in marks]
        for marks in (proposed.teeth, proposed.findings)
    )
    return Review(teeth=teeth, findings=findings)


def with_new_proposals(review: Review, proposed: Review, task: str | None) -> Review:
    """The next revision: the findings that people have judged stay, and all else is the model's anew."""
    revision = review.revision + 1
    judged = [finding for finding in review.findings if finding.state != "proposed"]
    if all(finding.box for finding in judged):
        boxes, tooth_boxes = (np.array([mark.box for mark in marks]) for marks in (judged, proposed.teeth))
        names = [proposed.teeth[on].tooth if on >= 0 else None for on in place(boxes, None, tooth_boxes, None)]
        judged = [finding.model_copy(update={"tooth": name}) for finding, name in zip(judged, names, strict=True)]
    findings = [new for new in proposed.findings if not any(_repeats(new, old, task) for old in judged)]
    return Review(
        revision=revision, turn=review.turn, teeth=proposed.teeth, findings=judged + findings, patient=review.patient
    )
