"""The workspace of ``serve``: ``workspace.json``, and for each image a copy in ``images/`` and a file in ``reviews/``.

As a set it has the reviewed images, and no others.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import AwareDatetime, Field, PositiveInt, ValidationError, model_validator

from dinodental.data.formats.source import Source, object_tasks
from dinodental.errors import UserError
from dinodental.files import read_json
from dinodental.structures.names import name_key
from dinodental.structures.outlines import checked_annotation, encode_patch, rasterise
from dinodental.structures.records import Annotation, Category, Dataset, Polygons, Record, Rle, Size
from dinodental.structures.reviews import Checked, Mark, Review
from dinodental.teeth.numbers import fdi_numbers, plain_teeth

FORMAT_VERSION = 1
DESCRIPTION, IMAGES, REVIEWS, THUMBNAILS = "workspace.json", "images", "reviews", ".thumbnails"
NAME_LENGTH = 200
WHOLE_IMAGE_TASKS = {"classify": ("classify", "multilabel"), "multilabel": ("multilabel",)}


class Description(Checked):
    """The content of ``workspace.json``."""

    format_version: int = FORMAT_VERSION
    task: Literal["detect", "instance", "semantic", "classify", "multilabel"]
    classes: list[Category] = Field(min_length=1)

    @property
    def names(self) -> list[str]:
        return [category.name for category in self.classes]


class StoredImage(Checked):
    """The content of a file in ``reviews/``."""

    name: str  # as it was uploaded
    file: str = Field(pattern=r"^\w+\.(jpg|png)$")  # the copy in ``images/``
    size: tuple[PositiveInt, PositiveInt]
    added: AwareDatetime
    model: str  # the run that made the proposals
    message: str  # why it could not judge the image, if so
    doubt: float  # from 0 to 1: how near its least sure answer came to the threshold
    review: Review

    @model_validator(mode="after")
    def _name_is_plain(self) -> Self:
        self.name = plain_name(self.name)
        return self


def plain_name(name: str) -> str:
    """An upload's name as a harmless relative path. It is only ever shown, or used for outputs of a later command."""
    printable = "".join(
        "_" if unicodedata.category(letter) in ("Cc", "Cs") or letter == ":" else letter for letter in name
    )
    parts = (part.strip() for part in re.split(r"[/\\]", printable[-NAME_LENGTH:]))
    return "/".join(part for part in parts if part.strip(". ")) or "image"


def _parse[M: Checked](kind: type[M], content: object, path: Path) -> M:
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its content"
        raise UserError(f"{path}: is damaged ({where}: {first['msg']}). Restore or remove it.") from None


def read_description(folder: Path) -> Description:
    path = folder / DESCRIPTION
    content = read_json(path)
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise UserError(f"{path}: has no format_version, so is not from `dinodental serve`.")
    if version > FORMAT_VERSION:
        raise UserError(f"{path}: was written by a newer dinodental. Upgrade to open it.")
    return _parse(Description, content, path)


def review_files(folder: Path) -> list[Path]:
    return sorted((folder / REVIEWS).glob("[!.]*.json"))


def read_stored(path: Path, description: Description) -> StoredImage:
    stored = _parse(StoredImage, read_json(path), path)
    try:
        stored.review.require_fit(description.task, description.names, stored.size)
    except ValueError as error:
        raise UserError(f"{path}: is damaged ({error}). Restore or remove it.") from None
    return stored


def find(top: Path, files: list[Path]) -> list[Source]:
    """Other programs have a ``workspace.json`` too, but no ``reviews`` beside it."""
    ours = [file for file in files if file.name == DESCRIPTION and (file.parent / REVIEWS).is_dir()]
    return [Source(read, file.parent, [file]) for file in ours]


def _outline(mark: Mark, size: Size) -> Polygons | Rle | None:
    """Several rings become a mask, since polygons can have no holes."""
    rings = [np.array(ring) for ring in mark.outline]
    if len(rings) < 2:
        return rings or None
    points = np.concatenate(rings).clip(0, size)
    x, y = np.floor(points.min(0)).astype(int).tolist()
    width, height = (np.ceil(points.max(0)).astype(int) - (x, y)).tolist()
    if not (width and height):
        return None
    layers = [rasterise([ring - (x, y)], (width, height), (width, height)) for ring in rings]
    return encode_patch(np.logical_xor.reduce(layers), x, y, size)


def _labelled(review: Review, classes: Sequence[str]) -> list[tuple[int, Mark]]:
    """The accepted marks with their labels. Teeth count only in a set that has classes for them."""
    numbered = {str(number): label for label, number in fdi_numbers(classes).items()}
    any_tooth = next(iter(plain_teeth(classes)), None)
    pairs = [(numbered.get(tooth.tooth or "", any_tooth), tooth) for tooth in review.teeth]
    pairs += [(classes.index(finding.name), finding) for finding in review.findings]
    return [(label, mark) for label, mark in pairs if label is not None and mark.state == "accepted"]


def _record(source: Source, path: Path, stored: StoredImage, description: Description) -> Record | None:
    record = source.record(source.root / IMAGES / stored.file)
    if record is None:
        return None
    if record.size != stored.size:
        source.error(record.path, f"is not the image that {path.name} describes, as its size differs. Restore it.")
        return None
    record = replace(record, name=stored.name, patient=name_key(stored.review.patient) or None)
    marks = _labelled(stored.review, description.names)
    if description.task in WHOLE_IMAGE_TASKS:
        return replace(record, tags=tuple(sorted({label for label, _ in marks})))

    def annotation(label: int, mark: Mark) -> Annotation | None:
        outline = _outline(mark, stored.size)
        return checked_annotation(label, mark.box, outline, stored.size, lambda what: source.warn(path, f"{what}."))

    return replace(record, annotations=tuple(filter(None, (annotation(label, mark) for label, mark in marks))))


def _tasks(task: str, records: Sequence[Record], source: Source) -> tuple[str, ...]:
    """The task of the run that was served comes first."""
    if task in WHOLE_IMAGE_TASKS:
        return WHOLE_IMAGE_TASKS[task]
    tasks = object_tasks(records, source.root, [] if task == "detect" else source.problems)
    return (task, *(other for other in tasks if other != task))


def read(source: Source) -> Dataset:
    description, records, waiting = read_description(source.root), [], 0
    for path in review_files(source.root):
        try:
            stored = read_stored(path, description)
        except UserError as error:
            source.fail(path, error)
            continue
        if not stored.review.reviewed:
            waiting += 1
        elif record := _record(source, path, stored, description):
            records.append(record)
    if not records:
        source.error(source.root, "has no reviewed image. In `dinodental serve`, mark some as reviewed.")
    elif waiting:
        source.warn(source.root, f"{waiting} of its images are not marked as reviewed, and were left out.")
    uses = Counter(name_key(record.name) for record in records)
    records = [r if uses[name_key(r.name)] == 1 else replace(r, name=f"{r.path.stem}/{r.name}") for r in records]
    tasks = _tasks(description.task, records, source)
    return source.dataset("workspace", description.classes, [("train", record) for record in records], tasks)
