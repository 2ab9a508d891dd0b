"""Recognising a panoramic radiograph that is upside down or on its side, with a model that numbers teeth."""

import numpy as np

from dinodental.runtime.predictor import Predictor
from dinodental.structures.images import DentalImage
from dinodental.structures.orientation import Orientation
from dinodental.structures.predictions import Findings

CLEARLY_FAMILIAR = 0.85  # an out-of-distribution score
ARCH_FROM = 0.3  # the score from which a tooth counts for the arch's curve
MIN_TEETH = 6  # for a curve


def _smiles(found: Findings) -> bool:
    """Whether the teeth curve up at both ends, as they do in most upright panoramics."""
    boxes = found.orientation.boxes(found.above(ARCH_FROM).boxes, (0, 0))
    x, y = (boxes[:, :2] + boxes[:, 2:]).T
    return len(boxes) >= MIN_TEETH and np.linalg.lstsq(np.vander(x - x.mean(), 3), y)[0][0] < 0


def _confidence(found: Findings) -> float:
    """The sum of each class's best score, which is about the number of teeth that were numbered with confidence."""
    return float(sum(found.scores[found.labels == label].max() for label in np.unique(found.labels)))


def upright_findings(predictor: Predictor[Findings], image: DentalImage, first: Findings) -> Findings:
    """The ``first`` prediction, or that for another turn of the image if it was turned. Most need no further look.

    Another turn is taken only if the image is familiar that way, more so than before, and its teeth are also numbered
    with more confidence. A mirror image cannot be recognised.
    """
    score, start = first.out_of_distribution, first.orientation
    if not predictor.spec.members[0].familiarity or score == np.inf or (score <= CLEARLY_FAMILIAR and _smiles(first)):
        return first
    turns = (2,) if score <= 1 else (1, 2, 3)  # one on its side is never familiar
    others = (Orientation((start.turns + turn) % 4, start.mirrored) for turn in turns)
    best = max([first, *(predictor(image.pixels, other, image.facts.size) for other in others)], key=_confidence)
    return best if best.out_of_distribution <= min(1, score) else first
