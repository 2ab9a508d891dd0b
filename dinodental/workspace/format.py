"""A workspace's files: ``workspace.json``, and for each image a copy in ``images/`` and a file in ``reviews/``."""

import re
import unicodedata
from pathlib import Path

from pydantic import ValidationError

from dinodental.errors import UserError
from dinodental.files import read_json, read_text
from dinodental.structures.reviews import Checked
from dinodental.workspace.classes import FORMAT_VERSION, Description, catch_up
from dinodental.workspace.stored import StoredImage

DESCRIPTION, IMAGES, REVIEWS, THUMBNAILS = "workspace.json", "images", "reviews", ".thumbnails"
BACKUPS, DAMAGED, CACHE, MODELS = ".backups", "damaged", ".index", "models"
NAME_LENGTH = 200


def plain_name(name: str) -> str:
    """An upload's name as a harmless relative path. It is only ever shown, or used for outputs of a later command."""
    printable = "".join(
        "_" if unicodedata.category(letter) in ("Cc", "Cs") or letter == ":" else letter for letter in name
    )
    parts = (part.strip() for part in re.split(r"[/\\]", printable[-NAME_LENGTH:]))
    return "/".join(part for part in parts if part.strip(". ")) or "image"


def read_checked[M: Checked](kind: type[M], path: Path) -> M:
    try:
        return kind.model_validate_json(read_text(path))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its content"
        raise UserError(f"{path}: is damaged ({where}: {first['msg']}). Restore or remove it.") from None


def is_workspace(folder: Path) -> bool:
    """Other programs have a ``workspace.json`` too, but no ``reviews`` beside it."""
    return (folder / DESCRIPTION).is_file() and (folder / REVIEWS).is_dir()


def read_description(folder: Path) -> Description:
    path = folder / DESCRIPTION
    content = read_json(path)
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise UserError(f"{path}: has no format_version, so is not from `dinodental serve`.")
    if version > FORMAT_VERSION:
        raise UserError(f"{path}: was written by a newer dinodental. Upgrade to open it.")
    return read_checked(Description, path)


def review_files(folder: Path) -> list[Path]:
    return sorted((folder / REVIEWS).glob("[!.]*.json"))


def read_stored(path: Path, description: Description) -> StoredImage:
    stored = read_checked(StoredImage, path)
    stored.name = plain_name(stored.name)
    catch_up(stored, description)
    try:
        for own in (
            stored,
            *(
                stored.model_copy(update={"current": name})
                for name in stored.signed_readings().keys() - {stored.current}
            ),
        ):
            own.review.require_fit(description.task, description.names, stored.size)
    except ValueError as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise UserError(f"{path}: is damaged ({cause}). Restore or remove it.") from None
    return stored
