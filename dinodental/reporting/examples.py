"""The pictures on a report's page: a model's worst mistakes, and the images on which two models differ most."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.cases import CaseEvaluator, LesionEvaluator
from dinodental.evaluation.mistakes import false_findings, lesions_first, mistakes_by_class
from dinodental.evaluation.thresholds import OperatingPoint
from dinodental.images.reading import read_pixels
from dinodental.reporting.canvas import Picture
from dinodental.reporting.overlays import Overlay, caption, draw_findings
from dinodental.reporting.pages import inline
from dinodental.structures.names import name_key
from dinodental.structures.predictions import Findings
from dinodental.structures.records import Record
from dinodental.structures.task_names import CLASSIFY

EXAMPLE_SIDE = 600
EXAMPLES = 8  # under one kind of heading, shared among the classes; but each class gets one at least
MAX_GROUPS = 10


class Example(NamedTuple):
    """Pictures of one image, side by side."""

    name: str
    panels: list[tuple[str, str, str]]  # a heading, the picture as a URL, and a line below it

    @classmethod
    def of(cls, name: str, overlays: Mapping[str, Overlay]) -> "Example":
        return cls(name, [(heading, inline(picture), text) for heading, (picture, text) in overlays.items()])


def example_picture(record: Record) -> Picture:
    return Picture.of(read_pixels(record.path, at_least=(EXAMPLE_SIDE, EXAMPLE_SIDE)), EXAMPLE_SIDE, record.size)


def worst_images(badness: np.ndarray, classes: Sequence[str]) -> list[tuple[str, list[int], list[int]]]:
    """From (N, C) amounts: for each class that has any, lesions first, its name, its labels and its worst images."""
    groups = [(name, labels) for name, labels in lesions_first(classes).items() if badness[:, labels].any()]
    count, worst = max(1, EXAMPLES // max(2, len(groups))), []
    for name, labels in groups[:MAX_GROUPS]:
        own = badness[:, labels].sum(1)
        worst.append((name, labels, np.argsort(-own, kind="stable")[: min(count, np.count_nonzero(own))].tolist()))
    return worst


def draw_marked(picture: Picture, objects: Findings, labels: Sequence[int], marked: np.ndarray, word: str) -> Overlay:
    """Draws the objects of these classes. Those at the ``marked`` indices get a tag that starts with ``word``."""
    kept = np.flatnonzero(np.isin(objects.labels, labels))
    tags = {place: f"{word}: {caption(objects, index)}" for place, index in enumerate(kept.tolist()) if index in marked}
    return draw_findings(picture, objects.take(kept), tags)[0], f"{len(tags)} {word}, of {len(kept)}"


class Mistakes:
    """One model's mistakes at its thresholds."""

    def __init__(self, assessment: Assessment, point: OperatingPoint) -> None:
        evaluator, thresholds = assessment.evaluator, point.array(assessment)
        assert isinstance(evaluator, CaseEvaluator)
        self.assessment, self.point, self.amounts = assessment, point, mistakes_by_class(evaluator, thresholds)
        self.outcomes = evaluator.outcomes(thresholds) if isinstance(evaluator, LesionEvaluator) else None

    def draw(self, image: int, labels: Sequence[int]) -> tuple[Overlay, ...]:
        """The labels and the prediction. Of objects, only those of these classes are drawn."""
        assessment, record = self.assessment, self.assessment.records[image]
        if self.outcomes is None:
            return assessment.draw(record, assessment.matches[image], self.point.for_image(assessment, image))
        picture, outcome = example_picture(record), self.outcomes[image]
        return (
            draw_marked(picture, outcome.truth, labels, np.flatnonzero(~outcome.found), "missed"),
            draw_marked(picture, outcome.shown, labels, false_findings(outcome, assessment.evaluator.overlap), "false"),
        )


def worst_mistakes(assessment: Assessment, point: OperatingPoint) -> dict[str, dict[str, list[Example]]]:
    """By the kind of mistake, and then by class. A wrong single class is a miss, and is not shown again as false."""
    mistakes, headings = Mistakes(assessment, point), ["The worst misses", "The worst false findings"]

    def example(image: int, labels: Sequence[int]) -> Example:
        truth, prediction = mistakes.draw(image, labels)
        return Example.of(assessment.records[image].name, {"Labels": truth, "Model": prediction})

    return {
        heading: {
            name: [example(image, labels) for image in images]
            for name, labels, images in worst_images(amounts, assessment.classes)
        }
        for heading, amounts in zip(headings[: 1 if assessment.task == CLASSIFY else 2], mistakes.amounts, strict=False)
    }


def largest_differences(pair: Sequence[Assessment], points: Sequence[OperatingPoint]) -> dict[str, list[Example]]:
    """By class. The two models may number their classes differently."""
    a, b = (Mistakes(one, point) for one, point in zip(pair, points, strict=True))
    places = {name_key(name): label for label, name in enumerate(pair[1].classes)}
    in_b = np.array([places.get(name_key(name), -1) for name in pair[0].classes])
    gaps = (b.amounts[..., in_b] - a.amounts) * (in_b >= 0)

    def example(image: int, labels: list[int]) -> Example:
        first, second = a.draw(image, labels), b.draw(image, in_b[labels].tolist())
        truth = second[0] if gaps[0, image, labels].sum() > 0 else first[0]  # with the misses of the one that has more
        return Example.of(pair[0].records[image].name, {"Labels": truth, "A": first[1], "B": second[1]})

    worst = worst_images(np.abs(gaps).sum(0), pair[0].classes)
    return {name: [example(image, labels) for image in images] for name, labels, images in worst}
