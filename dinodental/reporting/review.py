"""The review page: what it is told of a model and of each image, and the copy of it in a ``predict`` folder."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from dinodental.files import write_text
from dinodental.images.writing import save_jpeg, save_thumbnail
from dinodental.reporting.canvas import class_colour
from dinodental.reporting.overlays import Overlay
from dinodental.structures.measurements import spacing_for_page
from dinodental.structures.outlines import trace
from dinodental.structures.predictions import Classification, Findings, Prediction
from dinodental.structures.records import Size
from dinodental.structures.reviews import Entry, Mark, Review
from dinodental.teeth.numbers import ARCHES, UNIVERSAL
from dinodental.teeth.odontogram import TOOTH, Odontogram
from dinodental.teeth.sides import Sides
from dinodental.web.page import render_page

FLOOR = 0.05  # the slider's lowest threshold

type Shown = Odontogram | Prediction


@dataclass(frozen=True)
class PageSettings:
    """What a model can find."""

    task: str
    classes: Sequence[str]  # of the findings; none where the model looks for teeth only
    thresholds: Mapping[str, float]  # none where no threshold applies
    has_teeth: bool
    numbers: Sequence[int]  # the FDI numbers that teeth can have
    shapes: bool  # whether findings have a place

    def render(
        self,
        run: str | Path,
        note: str,
        entries: Sequence[Entry] = (),
        failures: Sequence[str] = (),
        universal: bool = False,
        app: Mapping[str, object] | None = None,
    ) -> str:
        """With the values in ``app``, it is the page of ``serve``, which asks for its entries."""
        rows = [ARCHES[index] for index in (0, 2, 3, 1) if set(ARCHES[index]) & set(self.numbers)]
        classes = [
            {"name": name, "colour": f"rgb{class_colour(label)}", "threshold": self.thresholds.get(name, 0)}
            for label, name in enumerate(self.classes)
        ]
        model = {
            "name": model_name(run),
            "task": self.task,
            "classes": classes,
            "toothClass": TOOTH,
            "hasTeeth": self.has_teeth,
            "numbers": sorted(map(str, self.numbers)),
            "arches": [list(map(str, row)) for row in rows] or None,
            "universal": {str(number): name for number, name in UNIVERSAL.items()},
            "showUniversal": universal,
            "scored": bool(self.thresholds),
            "shapes": self.shapes,
            "images": entries,
            **(app or {}),
        }
        return render_page(model, served=bool(app), floor=FLOOR, note=note, failures=failures)


def model_name(run: str | Path) -> str:
    """Without the folders above it, which a page that is sent on should not tell."""
    path = Path(run).resolve()
    return f"{path.parent.name}/{path.name}" if path.suffix == ".safetensors" else path.name


def _object_marks(objects: Findings, thresholds: Mapping[str, float], teeth: Sequence[str | None]) -> list[Mark]:
    marks = []
    for index, (name, score, tooth) in enumerate(zip(objects.names, objects.scores.tolist(), teeth, strict=True)):
        rings = trace(objects.masks[index], holes=True) if objects.masks else []
        content = {
            "class": name,
            "score": None if np.isnan(score) else round(score, 6),
            "passes": not score < thresholds.get(name, 0),
            "box": objects.boxes[index].tolist(),
            "outline": [ring.tolist() for ring in rings],
            "tooth": tooth,
        }
        marks.append(Mark.model_validate(content))
    return marks


def review_of(shown: Shown, thresholds: Mapping[str, float]) -> Review:
    """The model's proposals, before anyone has looked at them."""
    if isinstance(shown, Odontogram):
        marks = _object_marks(shown.objects, thresholds, [shown.teeth[on] if on >= 0 else None for on in shown.on])
        return Review(teeth=marks[: len(shown.teeth)], findings=marks[len(shown.teeth) :])
    if isinstance(shown, Findings):
        return Review(findings=_object_marks(shown, thresholds, [None] * len(shown)))
    if isinstance(shown, Classification):
        labels = shown.labels if shown.threshold is None else np.argsort(-shown.probabilities)
        scores = {shown.classes[label]: float(shown.probabilities[label]) for label in labels}
        contents = [
            {"class": name, "score": round(score, 6), "passes": score >= thresholds.get(name, 0)}
            for name, score in scores.items()
        ]
        return Review(findings=list(map(Mark.model_validate, contents)))
    return Review()


def message_of(shown: Shown) -> str:
    """Why the model cannot judge the image. A pre-training's maps are no ``Prediction``, and have none."""
    return shown.message if isinstance(shown, Odontogram | Prediction) else ""


def about_teeth(shown: Shown) -> tuple[str, Sides | None]:
    """Why the image has no tooth numbers, if so, and where the patient's sides are if it has them."""
    return (shown.teeth_message, shown.sides) if isinstance(shown, Odontogram) else ("", None)


@dataclass(frozen=True)
class ReviewFolder:
    """``index.html`` holds only each image's scores, so that it opens quickly however many there are. The pictures
    and shapes are in ``review/``."""

    FILES = ("index.html", "review/{number}.jpg", "review/{number}-small.jpg", "review/{number}.js")

    folder: Path
    settings: PageSettings
    run: str | Path

    def write_image(
        self, number: int, name: str, size: Size, photo: Image.Image, overlay: Overlay, shown: Shown
    ) -> Entry:
        review, folder = review_of(shown, self.settings.thresholds), self.folder / "review"
        save_jpeg(photo, folder / f"{number}.jpg")
        save_thumbnail(overlay[0].crop((0, 0, *photo.size)), folder / f"{number}-small.jpg")
        write_text(folder / f"{number}.js", f"document.currentScript.review = {review.model_dump_json()};")
        entry: Entry = {"id": str(number), "name": name, "size": list(size), "summary": overlay[1]}
        teeth_message, sides = about_teeth(shown)
        entry |= {"message": message_of(shown), "teeth_message": teeth_message, "sides": sides and asdict(sides)}
        return entry | {"spacing": spacing_for_page(shown.spacing)} | review.summary()

    def write_index(
        self, entries: Sequence[Entry], note: str, failures: Sequence[str] = (), universal: bool = False
    ) -> None:
        write_text(self.folder / "index.html", self.settings.render(self.run, note, entries, failures, universal))
