"""A workspace's files: ``workspace.json``, and for each image a copy in ``images/`` and a file in ``reviews/``."""

import re
import unicodedata
from pathlib import Path
from statistics import fmean
from typing import Literal, Self

from pydantic import AwareDatetime, Field, PositiveInt, ValidationError, model_validator

from dinodental.errors import UserError
from dinodental.files import read_json, read_text
from dinodental.structures.images import Spacing
from dinodental.structures.orientation import Orientation
from dinodental.structures.records import Category
from dinodental.structures.reviews import Checked, Review
from dinodental.teeth.sides import Sides

FORMAT_VERSION = 2
DESCRIPTION, IMAGES, REVIEWS, THUMBNAILS = "workspace.json", "images", "reviews", ".thumbnails"
BACKUPS, DAMAGED, CACHE = ".backups", "damaged", ".index"
NAME_LENGTH = 200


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
    file: str = Field(pattern=r"^\w+\.(jpg|png)$")  # the copy in ``images/``, as it is turned now
    size: tuple[PositiveInt, PositiveInt]
    added: AwareDatetime
    model: str  # the run that made the proposals
    message: str  # why it could not judge the image, if so
    doubt: float  # from 0 to 1: how near its least sure answer came to the threshold
    review: Review
    teeth_message: str = ""  # why it has no tooth numbers, if the model for teeth does not know such an image
    sides: Sides | None = None
    patient_orientation: tuple[str, str] | None = None  # DICOM's, of the image before any turn
    spacing: Spacing | None = None  # likewise

    @model_validator(mode="after")
    def _name_is_plain(self) -> Self:
        self.name = plain_name(self.name)
        return self

    @model_validator(mode="after")
    def _version_1_has_sides(self) -> Self:
        """It did not store them, and never read them from a header. The teeth's numbers tell what it assumed."""
        if "sides" not in self.model_fields_set:
            teeth = [(tooth.tooth[0], tooth.box[0]) for tooth in self.review.teeth if tooth.tooth and tooth.box]
            right, left = ([x for quadrant, x in teeth if quadrant in side] for side in ("1458", "2367"))
            if right and left:
                self.sides = Sides.of(Orientation(mirrored=fmean(right) > fmean(left)), assumed=True)
        return self


def plain_name(name: str) -> str:
    """An upload's name as a harmless relative path. It is only ever shown, or used for outputs of a later command."""
    printable = "".join(
        "_" if unicodedata.category(letter) in ("Cc", "Cs") or letter == ":" else letter for letter in name
    )
    parts = (part.strip() for part in re.split(r"[/\\]", printable[-NAME_LENGTH:]))
    return "/".join(part for part in parts if part.strip(". ")) or "image"


def _parse[M: Checked](kind: type[M], path: Path) -> M:
    try:
        return kind.model_validate_json(read_text(path))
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
    return _parse(Description, path)


def review_files(folder: Path) -> list[Path]:
    return sorted((folder / REVIEWS).glob("[!.]*.json"))


def read_stored(path: Path, description: Description) -> StoredImage:
    stored = _parse(StoredImage, path)
    try:
        stored.review.require_fit(description.task, description.names, stored.size)
    except ValueError as error:
        raise UserError(f"{path}: is damaged ({error}). Restore or remove it.") from None
    return stored
