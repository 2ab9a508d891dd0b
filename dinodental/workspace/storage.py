"""Changing a workspace. A method returns once its change is on disk."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from dinodental.console import warn
from dinodental.errors import UserError, some
from dinodental.files import holding, write_json, write_text
from dinodental.images.reading import size_of
from dinodental.images.writing import save_copy, save_thumbnail
from dinodental.structures.reviews import Entry, Review
from dinodental.workspace.format import (
    DESCRIPTION,
    IMAGES,
    REVIEWS,
    THUMBNAILS,
    Description,
    StoredImage,
    read_description,
    read_stored,
    review_files,
)

ID_LENGTH = 20  # hexadecimal digits of the pixels' digest


class Proposals(NamedTuple):
    """What a model makes of a new image, as ``StoredImage`` describes it."""

    model: str
    message: str
    doubt: float
    review: Review


class Missing(UserError):
    """No image has that id."""


class Stale(UserError):
    """An edit of a revision that is no longer the newest."""


class Invalid(UserError):
    """An edit that could not be an image's labels."""


def _prepare(folder: Path, wanted: Description) -> Description:
    """A retrained model may go on in the workspace of the one before it, which keeps its own order of classes."""
    if not (folder / DESCRIPTION).exists():
        write_json(folder / DESCRIPTION, wanted.model_dump())
    own = read_description(folder)
    if (own.task, set(own.names)) != (wanted.task, set(wanted.names)):
        raise UserError(
            f"{folder}: is the workspace of a {own.task} run of {some(own.names)}, and this is a {wanted.task} run "
            f"of {some(wanted.names)}. Choose another --workspace; `train` can join the two."
        )
    (folder / REVIEWS).mkdir(exist_ok=True)
    return own


class Workspace:
    """An image's id is a digest of its pixels, so an image that is dropped in again keeps its corrections."""

    def __init__(self, folder: Path, description: Description) -> None:
        self.folder, self.description = folder, description
        self._entries: dict[str, Entry] = {}
        self._lock = threading.Lock()
        for path in review_files(folder):
            try:
                self._remember(path.stem, read_stored(path, description))
            except UserError as error:
                warn(f"{error} Its image is not shown.")

    @classmethod
    @contextmanager
    def opened(cls, folder: Path, description: Description) -> Iterator[Self]:
        """Keeps other servers out."""
        if folder.exists() and not (folder / DESCRIPTION).exists() and any(folder.glob("[!.]*")):
            raise UserError(f"{folder}: holds other files, and is not a workspace. Choose a new --workspace.")
        with holding(folder / ".lock", 0, "another `serve` is using it. Stop that, or choose another --workspace."):
            yield cls(folder, _prepare(folder, description))

    def entries(self) -> list[Entry]:
        with self._lock:
            return list(self._entries.values())

    def stored(self, key: str) -> StoredImage:
        with self._lock:
            return self._read(key)

    def picture(self, key: str) -> Path:
        return self.folder / IMAGES / self.stored(key).file

    def thumbnail(self, key: str) -> Path:
        """Made anew if it is missing, as a hidden folder is after some ways of copying."""
        path = self.folder / THUMBNAILS / f"{self._known(key)}.jpg"
        if not path.exists():
            picture = self.picture(key)
            with self._lock, Image.open(picture) as image:
                save_thumbnail(image, path)
        return path

    def add(self, name: str, pixels: np.ndarray, propose: Callable[[np.ndarray], Proposals]) -> tuple[Entry, bool]:
        """The image's entry, and whether it is new. It is for one thread at a time.

        The review is written last, so an image is either in the workspace whole or not at all.
        """
        digest = hashlib.sha256(repr(pixels.shape).encode())
        digest.update(np.ascontiguousarray(pixels).data)
        key = digest.hexdigest()[:ID_LENGTH]
        with self._lock:
            if self._review_file(key).exists():
                return self._remember(key, read_stored(self._review_file(key), self.description)), False
        proposals = propose(pixels)
        copy = save_copy(pixels, name, self.folder / IMAGES, key)
        save_thumbnail(Image.fromarray(pixels), self.folder / THUMBNAILS / f"{key}.jpg")
        added = datetime.now(UTC)
        stored = StoredImage(name=name, file=copy.name, size=size_of(pixels), added=added, **proposals._asdict())
        with self._lock:
            return self._write(key, stored), True

    def save(self, key: str, review: Review) -> int:
        """``review`` has the revision that it was made from. Returns the new revision."""
        with self._lock:
            stored = self._read(key)
            revised = review.model_copy(update={"revision": review.revision + 1})
            if revised == stored.review:  # it is sent again, since the answer was lost
                return revised.revision
            self._require_newest(stored, review.revision)
            try:
                review.require_fit(self.description.task, self.description.names, stored.size)
            except ValueError as error:
                raise Invalid(f"{stored.name}: {error}.") from None
            self._write(key, stored.model_copy(update={"review": revised}))
            return revised.revision

    def remove(self, key: str, revision: int) -> None:
        with self._lock:
            stored = self._read(key)
            self._require_newest(stored, revision)
            self._review_file(key).unlink()
            del self._entries[key]
            for path in (self.folder / IMAGES / stored.file, self.folder / THUMBNAILS / f"{key}.jpg"):
                path.unlink(missing_ok=True)

    def _require_newest(self, stored: StoredImage, revision: int) -> None:
        if revision != stored.review.revision:
            raise Stale(f"{stored.name}: was changed in another window meanwhile.")

    def _known(self, key: str) -> str:
        """No path is made from an id that the workspace did not give out."""
        if key not in self._entries:
            raise Missing("This image is no longer in the workspace.")
        return key

    def _review_file(self, key: str) -> Path:
        return self.folder / REVIEWS / f"{key}.json"

    def _read(self, key: str) -> StoredImage:
        return read_stored(self._review_file(self._known(key)), self.description)

    def _write(self, key: str, stored: StoredImage) -> Entry:
        write_text(self._review_file(key), stored.model_dump_json() + "\n")
        return self._remember(key, stored)

    def _remember(self, key: str, stored: StoredImage) -> Entry:
        facts = stored.model_dump(mode="json", exclude={"file", "review"})
        self._entries[key] = {"id": key, **facts, **stored.review.summary()}
        return self._entries[key]
