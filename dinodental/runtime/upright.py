"""Recognising a panoramic radiograph that is upside down or on its side, with a model that numbers teeth."""

from collections.abc import Sequence

import numpy as np

from dinodental.runtime.predictor import Predictor
from dinodental.runtime.views import Vote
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


def _confidence(votes: Sequence[Vote]) -> float:
    """The sum of each class's best score, which is about the number of teeth that were numbered with confidence."""
    labels, scores = (np.concatenate([vote.outputs[name] for vote in votes]) for name in ("labels", "scores"))
    return float(sum(scores[labels == label].max() for label in np.unique(labels)))


def upright_orientation(predictor: Predictor[Findings], image: np.ndarray, found: Findings) -> Orientation:
    """The orientation in which the image should have been examined. ``found`` is a first prediction.

    Most images need no further look. Another turn is taken only if the image is familiar that way, more so than
    before, and its teeth are also numbered with more confidence. A mirror image cannot be recognised.
    """
    first, score = found.orientation, found.out_of_distribution
    if not predictor.spec.members[0].familiarity or score == np.inf or (score <= CLEARLY_FAMILIAR and _smiles(found)):
        return first
    turns = (0, 2) if score <= 1 else range(4)  # one on its side is never familiar
    looks = {
        orientation: predictor.glance(image, orientation)
        for orientation in (Orientation((first.turns + turn) % 4, first.mirrored) for turn in turns)
    }
    best = max(looks, key=lambda orientation: _confidence(looks[orientation][0]))
    return best if looks[best][1] <= min(1, looks[first][1]) else first
