"""A picture of each kind of prediction, with a line of text that sums it up."""

from collections import Counter

import numpy as np
from PIL import Image

from dinodental.data.images import resize_labels
from dinodental.evaluation.predictions import Findings
from dinodental.reporting.canvas import Canvas, class_colour

type Overlay = tuple[Image.Image, str]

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
    return canvas.finish(legend or [("No findings", None)]), ", ".join(text for text, _ in legend) or "No findings"
