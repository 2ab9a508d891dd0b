"""What the formats share whose objects and tags name their classes: from one image's labels to a set."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from dinodental.data.formats.classes import join_classes, numbered
from dinodental.data.formats.source import Source, annotated
from dinodental.images.layout import SPLITS
from dinodental.structures.names import clean_name, is_class, is_ignore, name_key, natural
from dinodental.structures.outlines import CLIPPED, check_point_count, checked_annotation, encode_patch
from dinodental.structures.records import Annotation, Box, Dataset, Polygons, Record, Rle, Size
from dinodental.structures.task_names import FOR_ONE_CLASS, MULTILABEL

MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OSError, OverflowError)
UNNAMED = "object"  # the class of shapes whose file gives none


class Shape(NamedTuple):
    """One object as its format gives it: a class name, and a box or an outline."""

    name: str
    box: Box | None = None
    outline: Polygons | Rle | None = None
    is_ignored: bool = False
    layer: int = 0


class NoArea(Exception):
    """An object, such as a line or a point, that is left out with a warning."""


@dataclass(frozen=True)
class ImageLabels:
    """One image's labels. Its objects are parsed one by one, so that a fault can be given its number."""

    size: tuple[float, float]  # as declared; 0 where it is not
    objects: Sequence[Any]
    tags: Mapping[str, bool] = field(default_factory=dict)  # classes of the whole image
    readers: Sequence[str] = ()  # who drew each object, where the format tells
    rows: Sequence[int] = ()  # each object's row, in a table
    is_relative: bool = False  # whether its coordinates are shares of the image, and so fit a resized copy
    split: str | None = None
    patient: str | None = None


def describe(error: Exception) -> str:
    return f"it has no {error}" if isinstance(error, KeyError) else str(error)


@dataclass
class Collector:
    """Gathers a set image by image, and numbers the classes as it meets them."""

    source: Source
    shape: Callable[[Any, Size], Shape]
    forgives_one_side: bool = False  # whether a wrong width or height alone is passed over, if the objects fit
    in_drawing_order: bool = False  # whether the shapes' layers are only the order in which they were drawn
    names: dict[str, int] = field(default_factory=dict)
    tags: dict[str, int] = field(default_factory=dict)
    missized: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    met: set[Path] = field(default_factory=set)
    records: list[tuple[str | None, Record]] = field(default_factory=list)

    def add(self, image: Path, labels: ImageLabels, path: Path, place: str = "") -> None:
        """``path`` is the file that has the labels, and ``place`` where in it, as in ``task 3: ``."""
        source = self.source
        if image in self.met:
            source.error(path, f"{place}{image.name} is listed twice, as if by two readers. Keep one entry.")
            return
        self.met.add(image)
        if any(on and is_ignore(name) for name, on in labels.tags.items()):
            self.skipped.append(image)
            return
        entries: list[tuple[str, Any]] | None = _numbered(labels, place)
        if labels.readers and entries:
            entries = source.annotators.choose_objects(image, list(zip(labels.readers, entries, strict=True)))
        if entries is None or not (record := source.record(image)):
            return
        matching = sum(side == true for side, true in zip(labels.size, record.size, strict=True))
        forgiven = self.forgives_one_side and matching == 1 and all(labels.size)
        try:
            fits = forgiven or (labels.is_relative and _same_shape(labels.size, record.size))
            frame = record.size if fits else source.frame(record, labels.size)
        except ValueError as error:
            source.error(path, f"{place}{error}.")
            return
        before = len(source.problems)
        objects = [self._object(path, where, entry, frame) for where, entry in entries]
        if forgiven:
            self.missized.append(path)
            if any(CLIPPED in problem.message for problem in source.problems[before:]):
                source.error(path, "declares another size than its image has, and its objects do not fit the image.")
        splits = [SPLITS[name_key(name)] for name, on in labels.tags.items() if on and name_key(name) in SPLITS]
        for name in labels.tags:
            if name_key(name) not in SPLITS and not is_ignore(name):
                self.tags.setdefault(name, len(self.tags))
        tags = tuple(self.tags[name] for name, on in labels.tags.items() if on and name in self.tags)
        record = annotated(replace(record, tags=tags, patient=labels.patient), objects, frame)
        self.records.append((splits[0] if splits else labels.split or source.split_of(image), record))

    def _object(self, path: Path, place: str, entry: Any, frame: Size) -> tuple[Annotation | None, bool]:
        """The object, and whether it is ignored."""

        def warn(message: str) -> None:
            self.source.warn(path, f"{place}{message}.")

        try:
            shape = self.shape(entry, frame)
            if shape.name is None or not (name := clean_name(str(shape.name))):
                raise ValueError("it has no class name")
            label = self.names.setdefault(name, len(self.names))
            annotation = checked_annotation(label, shape.box, shape.outline, frame, warn)
            return annotation and replace(annotation, layer=shape.layer), shape.is_ignored
        except NoArea as kind:
            warn(f"a {kind} has no area, and was left out")
        except MALFORMED as error:
            self.source.error(path, f"{place}{describe(error)}.")
        return None, False

    def report_unlisted(self, lack: str) -> None:
        """For a format that lists its images."""
        if not any(problem.severity == "error" for problem in self.source.problems):
            known = self.met | set(self.source.annotators.left_out)
            unlisted = [image for image in self.source.images if image not in known]
            self.source.warn_of(unlisted, f"images have no {lack}, and were left out")

    def dataset(self, format: str, declared: Sequence[str] = ()) -> Dataset:
        """``declared`` names come first, in their order. A set has shapes, or else it has tags."""
        source, records = self.source, [record for _, record in self.records]
        source.warn_of(self.missized, "label files declare a wrong width or height, and were read as they are")
        source.warn_of(self.skipped, "images are tagged to be ignored, and were left out")
        tagged = [record.path for record in records if record.tags]
        is_tagged = bool(tagged) and not any(record.annotations or record.ignored for record in records)
        if not is_tagged:
            source.warn_of(tagged, "images have tags, flags or choices, which are not read in a set that has shapes")
            records = [replace(record, tags=()) for record in records]
        seen, others = (self.tags, self.names) if is_tagged else (self.names, self.tags)
        declared = [name for name in declared if name in seen or (name not in others and is_class(name))]
        names = list(dict.fromkeys([*declared, *sorted(seen, key=natural)]))
        real = names if is_tagged else list(filter(is_class, names))  # the others must not shift their ids
        classes, _ = join_classes([], [*numbered(real), *numbered([name for name in names if name not in real])])
        places = {name_key(category.name): index for index, category in enumerate(classes)}
        new = {number: places[name_key(name)] for name, number in seen.items()}
        records = [record.relabel(new) for record in records]
        placed = zip((split for split, _ in self.records), records, strict=True)
        if is_tagged:
            return source.dataset(format, classes, placed, tag_tasks(records, source))
        return source.dataset_of_shapes(format, classes, placed, self.in_drawing_order)


def _numbered(labels: ImageLabels, place: str) -> list[tuple[str, Any]]:
    if labels.rows:
        return [(f"row {row}: ", entry) for row, entry in zip(labels.rows, labels.objects, strict=True)]
    return [(f"{place}object {number}: ", entry) for number, entry in enumerate(labels.objects, 1)]


def _same_shape(declared: tuple[float, float], size: Size) -> bool:
    return abs(declared[0] * size[1] - declared[1] * size[0]) <= 0.02 * declared[0] * size[1]


def tag_tasks(records: Sequence[Record], source: Source) -> tuple[str, ...]:
    odd = [record.path for record in records if len(record.tags) != 1]
    if len(odd) <= len(records) / 10:  # so few are more likely slips than the set's nature
        source.warn_of(odd, "images have no label or several, which makes this a multilabel set")
    return (MULTILABEL,) if odd else FOR_ONE_CLASS


def points_of(entry: Any) -> np.ndarray:
    check_point_count(len(entry))
    points = np.array(entry, float)
    if points.size and (points.ndim != 2 or points.shape[1] != 2):
        raise ValueError("its points are not a list of x, y pairs")
    return points.reshape(-1, 2)


def number_in(text: str | None, name: str) -> float:
    """An XML file's value, also with a decimal comma."""
    if not (text := (text or "").strip()):
        raise KeyError(name)
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"its {name} is {text[:30]!r}, which is not a number") from None


def placed_mask(patch: np.ndarray, x: int, y: int, frame: Size) -> Rle:
    """The mask of a boolean patch that lies with its corner at x, y, and perhaps past the image's edge."""
    patch = patch[max(0, -y) : max(0, frame[1] - y), max(0, -x) : max(0, frame[0] - x)]
    return encode_patch(patch, max(0, x), max(0, y), frame)


def embedded_pixels(png: bytes, frame: Size) -> np.ndarray:
    """The set pixels of a PNG within a label file: those that are not transparent, or without alpha not 0."""
    try:
        with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
            if image.width > 2 * frame[0] or image.height > 2 * frame[1]:
                raise ValueError("its mask is larger than the image")
            if image.has_transparency_data:
                return np.asarray(image.convert("RGBA").getchannel("A")) > 0
            return np.atleast_3d(np.asarray(image)).any(2)
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise ValueError("its mask is damaged") from None


def embedded_mask(png: bytes, corner: Sequence[float], frame: Size) -> Rle:
    """The mask of a small PNG that lies with its corner at x, y."""
    x, y = map(int, corner)
    return placed_mask(embedded_pixels(png, frame), x, y, frame)
