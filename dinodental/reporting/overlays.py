"""A picture of each kind of prediction, with a line of text that sums it up."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from dinodental.evaluation.regions import marked_regions
from dinodental.reporting.canvas import TOOTH_COLOUR, WARNING_COLOUR, Canvas, Colour, Picture, class_colour
from dinodental.structures.measurements import caveat
from dinodental.structures.outlines import resize_labels, trace
from dinodental.structures.predictions import Classification, Findings, Segmentation
from dinodental.teeth.odontogram import Odontogram, universal

type Overlay = tuple[Image.Image, str]

NOTHING = "No findings"
UNFAMILIAR = "Unfamiliar image: the model cannot judge it"
RUNNERS_UP = 5
MEASURED_REGIONS = 32  # of a mask, the surest, that get a tag with their size
TINT = 0.16  # light, so that the tooth's surface can still be judged


def draw_findings(
    picture: Picture,
    findings: Findings,
    tags: Mapping[int, str] | None = None,
    teeth: Sequence[str] = (),
    note: str = "",
) -> Overlay:
    """Large findings are drawn first, so that a lesion lies on top of its tooth.

    With ``tags``, only the findings at those indices get a tag, with that text. ``teeth`` names the first findings,
    which are drawn in a quiet colour with their names inside.
    """
    canvas = Canvas(picture)
    small_first = np.argsort((findings.boxes[:, 2:] - findings.boxes[:, :2]).prod(1))
    colours = {label: class_colour(label) for label in findings.labels.tolist()}
    if teeth:
        colours[findings.labels[0]] = TOOTH_COLOUR
    for index in small_first[::-1]:
        colour, is_tooth = colours[findings.labels[index]], index < len(teeth)
        if findings.masks and (outline := trace(findings.masks[index], holes=True)):
            canvas.shape(outline, colour, 0 if is_tooth else TINT, thin=is_tooth)
        else:
            canvas.frame(findings.boxes[index], colour, thin=is_tooth)
    sizes = []  # for the legend, since longer tags would cover the teeth
    for index in small_first:
        box = findings.boxes[index]
        if index < len(teeth):
            canvas.number(teeth[index], box)
        elif text := caption(findings, index) if tags is None else tags.get(index):
            canvas.tag(text, box, colours[findings.labels[index]])
            if size := findings.measurement(index):
                sizes.append(f"{text}: {size}.")
    counts = sorted(Counter(findings.labels.tolist()).items())
    legend = [(f"{findings.classes[label]} × {count}", colours[label]) for label, count in counts]
    notes = [*reversed(sizes), *canvas.lines(caveat(findings.spacing))] if sizes else []
    return _finish(canvas, legend, [*notes, *canvas.lines(note)], findings.unfamiliar)


def draw_odontogram(picture: Picture, chart: Odontogram, in_universal: bool = False) -> Overlay:
    """A finding's tag says which tooth it is on."""
    names = [universal(name) if in_universal else name for name in chart.teeth]
    tags = {i: caption(chart.objects, i) + (f" on {names[on]}" if on >= 0 else "") for i, on in enumerate(chart.on)}
    return draw_findings(picture, chart.objects, tags, names, chart.teeth_message)


def caption(findings: Findings, index: int) -> str:
    """A label has no score to show."""
    name, score = findings.classes[findings.labels[index]], findings.scores[index]
    return name if np.isnan(score) else f"{name} {score:.0%}"


def draw_segmentation(picture: Picture, segmentation: Segmentation) -> Overlay:
    canvas, legend = Canvas(picture), []
    shown = resize_labels(segmentation.mask, canvas.size)
    areas = [np.count_nonzero(segmentation.mask == label + 1) for label in range(len(segmentation.classes))]
    shares = np.divide(areas, segmentation.mask.size)
    for label in np.argsort(-shares)[: np.count_nonzero(shares)]:
        canvas.region(shown == label + 1, class_colour(label), 2 * TINT)
        share = f"{shares[label]:.1%}" if shares[label] >= 0.001 else "under 0.1%"
        legend.append((f"{segmentation.classes[label]} {share}", class_colour(label)))
    if segmentation.spacing:
        regions = replace(marked_regions(segmentation), spacing=segmentation.spacing)
        for index in range(min(len(regions), MEASURED_REGIONS)):
            canvas.tag(str(regions.measurement(index)), regions.boxes[index], class_colour(regions.labels[index]))
    return _finish(
        canvas, legend, canvas.lines(caveat(segmentation.spacing)) if legend else [], segmentation.unfamiliar
    )


def draw_classification(picture: Picture, result: Classification) -> Overlay:
    """The image itself, over the classes that it is given and the likeliest of the others."""
    texts = {i: f"{result.classes[i]} {result.probabilities[i]:.0%}" for i in np.argsort(-result.probabilities)}
    given = [label for label in texts if label in result.labels]
    others = [texts[label] for label in texts if label not in given][:RUNNERS_UP]
    legend = [(texts[label], class_colour(label)) for label in given]
    return _finish(Canvas(picture), legend, ["Not given:", *others] if others else [], result.unfamiliar)


def draw_tags(picture: Picture, labels: Iterable[int], classes: Sequence[str]) -> Overlay:
    return _finish(Canvas(picture), [(classes[label], class_colour(label)) for label in sorted(labels)])


def _finish(
    canvas: Canvas, legend: list[tuple[str, Colour]], notes: Sequence[str] = (), unfamiliar: bool = False
) -> Overlay:
    """``notes`` follow the legend in the picture, and are no part of the summary."""
    entries: list[tuple[str, Colour | None]] = [*legend]
    if unfamiliar:
        entries.insert(0, (UNFAMILIAR, WARNING_COLOUR))
    elif not legend:
        entries.append((NOTHING, None))
    picture = canvas.finish(entries + [(text, None) for text in notes])
    return picture, ", ".join(text for text, _ in entries)
