"""A picture of each kind of prediction, with a line of text that sums it up."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from PIL import Image

from dinodental.data.images import resize_labels
from dinodental.evaluation.predictions import Classification, Findings, Segmentation
from dinodental.reporting.canvas import Canvas, Colour, class_colour

type Overlay = tuple[Image.Image, str]

NOTHING = "No findings"
RUNNERS_UP = 5
TINT = 0.16  # light, so that the tooth's surface can still be judged


def draw_findings(image: np.ndarray, findings: Findings) -> Overlay:
    """Large findings are drawn first, so that a lesion lies on top of its tooth."""
    canvas = Canvas(image)
    small_first = np.argsort((findings.boxes[:, 2:] - findings.boxes[:, :2]).prod(1))
    for index in small_first[::-1]:
        colour = class_colour(findings.labels[index])
        mask = None if findings.masks is None else resize_labels(findings.mask(index), canvas.size)
        if mask is not None and mask.any():
            canvas.region(mask, colour, TINT)
        else:
            canvas.frame(findings.boxes[index], colour)
    for index in small_first:
        label = findings.labels[index]
        canvas.tag(
            f"{findings.classes[label]} {findings.scores[index]:.0%}", findings.boxes[index], class_colour(label)
        )
    counts = sorted(Counter(findings.labels.tolist()).items())
    legend = [(f"{findings.classes[label]} × {count}", class_colour(label)) for label, count in counts]
    return _finish(canvas, legend)


def draw_segmentation(image: np.ndarray, segmentation: Segmentation) -> Overlay:
    canvas, legend = Canvas(image), []
    shown = resize_labels(segmentation.mask, canvas.size)
    shares = (
        np.bincount(segmentation.mask.ravel(), minlength=len(segmentation.classes) + 1)[1:] / segmentation.mask.size
    )
    for label in np.argsort(-shares)[: np.count_nonzero(shares)]:
        canvas.region(shown == label + 1, class_colour(label), 2 * TINT)
        share = f"{shares[label]:.1%}" if shares[label] >= 0.001 else "under 0.1%"
        legend.append((f"{segmentation.classes[label]} {share}", class_colour(label)))
    return _finish(canvas, legend)


def draw_classification(image: np.ndarray, result: Classification) -> Overlay:
    """The image itself, over the classes that it is given and the likeliest of the others."""
    canvas = Canvas(image)
    texts = {i: f"{result.classes[i]} {result.probabilities[i]:.0%}" for i in np.argsort(-result.probabilities)}
    given = [label for label in texts if label in result.labels]
    others = [texts[label] for label in texts if label not in given][:RUNNERS_UP]
    return _finish(canvas, [(texts[label], class_colour(label)) for label in given], others)


def _finish(canvas: Canvas, legend: list[tuple[str, Colour]], others: Sequence[str] = ()) -> Overlay:
    entries: list[tuple[str, Colour | None]] = [*legend] or [(NOTHING, None)]
    picture = canvas.finish(entries + [(text, None) for text in ("Less likely:", *others) if others])
    return picture, ", ".join(text for text, _ in entries)
