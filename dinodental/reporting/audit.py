"""What ``audit`` prints and writes."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from dinodental.console import recorded_warnings, say, track
from dinodental.data.tables.table import write_table
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.audit import CLASS, MISSING, SHAPE, SPURIOUS, Doubt
from dinodental.images.reading import read_pixels, resize, size_of
from dinodental.outputs.report_folder import writing_report
from dinodental.reporting.canvas import Colour
from dinodental.reporting.pages import inline, write_page
from dinodental.structures.outlines import xywh
from dinodental.structures.records import Box, Record

FILES = ("report.html", "audit.csv")
COLUMNS = ("file", "kind", "class", "x", "y", "width", "height", "score", "suggested")
MAX_SHOWN, SIDE = 1000, 300
CONTEXT, MIN_VIEW = 2.2, 0.1  # a view's side: times its boxes', and at least this share of the image's
LABELLED, SEEN, OTHERS = (255, 214, 0), (0, 229, 255), (255, 255, 255)
SENTENCES = {
    MISSING: "Perhaps an unlabelled {seen}",
    SPURIOUS: "{label} may not be there",
    CLASS: "{label} may be {seen}",
    SHAPE: "{label} may be outlined wrongly",
}


class Card(NamedTuple):
    rank: int
    sentence: str
    score: float
    file: str
    picture: str


def _picture(pixels: np.ndarray, record: Record, doubt: Doubt) -> Image.Image:
    """The place with what lies round it. The other labels of the class are drawn thin."""
    size = np.array(record.size)
    low, high = np.zeros(2, int), size
    if doubt.box is not None:
        corners = np.reshape([box for box in (doubt.box, doubt.seen_box) if box is not None], (-1, 2))
        side = np.minimum(max(CONTEXT * np.ptp(corners, axis=0).max(), MIN_VIEW * size.max(), 1), size)
        low = ((corners.min(0) + corners.max(0) - side) / 2).clip(0, size - side).astype(int)
        high = low + np.ceil(side).astype(int)
    view = pixels[low[1] : high[1], low[0] : high[0]]
    scale = SIDE / max(view.shape[:2])
    width, height = (max(1, round(length * scale)) for length in size_of(view))
    view = resize(view, (width, height)).copy()
    frames: list[tuple[Box | np.ndarray, Colour, int]] = []
    frames += [(each.box, OTHERS, 1) for each in record.annotations if each.label == doubt.label]
    if doubt.seen_box is not None:
        frames.append((doubt.seen_box, SEEN, 2))
    if doubt.box is not None and doubt.kind != MISSING:
        frames.append((doubt.box, LABELLED, 2))
    for box, colour, line in frames:
        start, end = np.rint((np.reshape(box, (2, 2)) - low) * scale).astype(int).tolist()
        cv2.rectangle(view, start, end, colour, line)
    return Image.fromarray(view)


def _cards(doubts: Sequence[Doubt], assessment: Assessment) -> list[Card]:
    """Each image is read once."""
    by_image: dict[int, list[int]] = {}
    for rank, doubt in enumerate(doubts):
        by_image.setdefault(doubt.image, []).append(rank)
    cards = []
    for image, ranks in track(by_image.items(), "Drawing"):
        record = assessment.records[image]
        pixels = read_pixels(record.path)
        for rank in ranks:
            doubt = doubts[rank]
            seen = "" if doubt.seen_label is None else assessment.classes[doubt.seen_label]
            sentence = SENTENCES[doubt.kind].format(label=assessment.classes[doubt.label], seen=seen)
            cards.append(Card(rank + 1, sentence, doubt.score, record.name, inline(_picture(pixels, record, doubt))))
    return sorted(cards)


def _notes(assessment: Assessment, image_count: int) -> list[str]:
    notes = []
    if not assessment.folds:
        notes.append("Check that the model was not trained on these images, or it will repeat their labels.")
    if left := image_count - len(assessment.records):
        notes.append(
            f"The set's other {left} images were not checked. The folder of a training with --folds checks all."
        )
    if unfamiliar := len(assessment.evaluator.unfamiliar):
        notes.append(f"{unfamiliar} of these images are unfamiliar to the model, so its doubts there mean little.")
    return notes


def report_audit(doubts: Sequence[Doubt], assessment: Assessment, image_count: int, out: Path) -> None:
    """``image_count`` is the whole set's."""
    rows: list[Sequence] = [COLUMNS]
    for doubt in doubts:
        place: Sequence[float | None] = (
            [None] * 4 if doubt.box is None else [round(value, 2) for value in xywh(doubt.box.tolist())]
        )
        suggested = (
            assessment.classes[doubt.seen_label] if doubt.kind == CLASS and doubt.seen_label is not None else None
        )
        name, score = assessment.classes[doubt.label], round(float(doubt.score), 4)
        rows.append([assessment.records[doubt.image].name, doubt.kind, name, *place, score, suggested])
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(doubt.kind for doubt in doubts).most_common())
    checked = f"the {assessment.evaluator.counts.sum()} labels of {len(assessment.records)} images"
    summary = f"{len(doubts)} possible faults in {checked}: {kinds}." if doubts else f"No likely fault in {checked}."
    notes, cards = _notes(assessment, image_count), _cards(doubts[:MAX_SHOWN], assessment)
    content = {"summary": summary, "notes": notes, "cards": cards, "more": len(doubts) - len(cards)}
    content |= {"model": assessment.name, "data": assessment.cohort.data, "warnings": recorded_warnings()}
    with writing_report(out, "audit") as folder:
        write_table(folder / "audit.csv", rows)
        write_page(folder / "report.html", "audit.html", **content)
    say("\n".join([summary, *notes, f"To see them, open {out / 'report.html'}. They are also in audit.csv beside it."]))
