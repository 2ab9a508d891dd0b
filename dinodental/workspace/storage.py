"""Changing a workspace. A method returns once its change is on disk."""

import glob
import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from dinodental.console import warn
from dinodental.errors import UserError, some
from dinodental.files import holding, write_json
from dinodental.images.reading import read_image
from dinodental.images.writing import save_copy, save_thumbnail
from dinodental.structures.images import DentalImage
from dinodental.structures.reviews import Entry, Review
from dinodental.teeth.sides import Sides
from dinodental.workspace.format import (
    BACKUPS,
    DESCRIPTION,
    FORMAT_VERSION,
    IMAGES,
    REVIEWS,
    THUMBNAILS,
    Description,
    StoredImage,
    read_description,
)
from dinodental.workspace.review_files import Missing, ReviewFiles
from dinodental.workspace.turning import turn_image, with_new_proposals

ID_LENGTH = 20  # hexadecimal digits of the pixels' digest
PRIVATE = 0o700


class Proposals(NamedTuple):
    """What a model makes of an image, as ``StoredImage`` describes it."""

    model: str
    message: str
    doubt: float
    review: Review
    teeth_message: str = ""
    sides: Sides | None = None


type Propose = Callable[[DentalImage], Proposals]


class Stale(UserError):
    """An edit of a revision that is no longer the newest."""


class Invalid(UserError):
    """An edit that could not be an image's labels."""


def _make_private(folder: Path) -> None:
    """Only the owner may enter the workspace's folders. A link is left alone, since it leads out of them."""
    try:
        for own in (folder, *(folder / name for name in (IMAGES, REVIEWS, THUMBNAILS, BACKUPS))):
            own.mkdir(PRIVATE, parents=True, exist_ok=True)
        for own in (folder, *(path for path in folder.iterdir() if path.is_dir() and not path.is_symlink())):
            own.chmod(PRIVATE)
    except OSError as error:
        raise UserError(
            f"{folder}: cannot be made private ({error.strerror}). Choose a --workspace of your own."
        ) from None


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
    if own.format_version < FORMAT_VERSION:  # its files are read as they are, and get the newer keys when saved
        own.format_version = FORMAT_VERSION
        write_json(folder / DESCRIPTION, own.model_dump())
    _make_private(folder)
    return own


class Workspace:
    """An image's id is a digest of its pixels, so an image that is dropped in again keeps its corrections.

    The methods that take ``propose`` are for one thread at a time. The others do not wait for the model.
    """

    def __init__(self, folder: Path, description: Description) -> None:
        self.folder, self.description = folder, description
        self._reviews, self._lock = ReviewFiles(folder, description), threading.Lock()
        self.changes = self._reviews.index.changes
        for entry in self.entries():
            if "damage" in entry:
                warn(f"{entry['damage']['cause']} The page offers both.")

    @classmethod
    @contextmanager
    def opened(cls, folder: Path, description: Description) -> Iterator[Self]:
        """Keeps other servers out."""
        if folder.exists() and not (folder / DESCRIPTION).exists() and any(folder.glob("[!.]*")):
            raise UserError(f"{folder}: holds other files, and is not a workspace. Choose a new --workspace.")
        with holding(folder / ".lock", 0, "another `serve` is using it. Stop that, or choose another --workspace."):
            workspace = cls(folder, _prepare(folder, description))
            try:
                yield workspace
            finally:
                with workspace._lock:
                    workspace._reviews.save_cache()

    def entries(self) -> list[Entry]:
        return self.changes()["changed"]

    def stored(self, key: str) -> StoredImage:
        with self._lock:
            return self._reviews.read(key)

    def picture(self, key: str) -> Path:
        path = self.folder / IMAGES / self._reviews.entry(key)["file"]
        if not path.is_file():
            raise Missing(f"{path}: is missing. Restore it, or remove the image and add it again.")
        return path

    def thumbnail(self, key: str) -> Path:
        """Made anew if it is missing, as a hidden folder is after some ways of copying."""
        picture = self.picture(key)
        path = self._thumbnail_of(picture)
        if not path.exists():
            with self._lock:
                save_thumbnail(Image.fromarray(read_image(picture).pixels), path)
        return path

    def add(self, image: DentalImage, propose: Propose) -> tuple[Entry, bool]:
        """The image's entry, and whether it is new.

        The review is written last, so an image is either in the workspace whole or not at all.
        """
        digest = hashlib.sha256(repr(image.pixels.shape).encode())
        digest.update(np.ascontiguousarray(image.pixels).data)
        key = digest.hexdigest()[:ID_LENGTH]
        with suppress(Missing):
            return self._reviews.entry(key), False
        stored = self._new(image, propose(image), self._save_picture(image, key))
        with self._lock:
            return self._reviews.write(key, stored), True

    def save(self, key: str, review: Review) -> int:
        """``review`` has the revision that it was made from. Returns the new revision."""
        with self._lock:
            stored = self._reviews.read(key)
            revised = review.model_copy(update={"revision": review.revision + 1})
            if revised == stored.review:  # it is sent again, since the answer was lost
                return revised.revision
            self._require_newest(key, review.revision)
            with _refusing(stored):
                review.require_fit(self.description.task, self.description.names, stored.size)
                review.require_edit_of(stored.review)
            self._reviews.write(key, stored.model_copy(update={"review": revised}))
            return revised.revision

    def turn(self, key: str, review: Review, propose: Propose) -> Review:
        """Examines the image again as ``review.turn`` has it. The marks of ``review`` are turned already.

        Every turn is made from the copy that was first stored, so a JPEG does not get worse each time.
        """
        stored = self.stored(key)
        self._require_newest(key, review.revision)
        first = read_image(self._first_picture(key), stored.name)
        first = replace(first, facts=replace(first.facts, patient_orientation=stored.patient_orientation))
        image = turn_image(first, review.turn)
        with _refusing(stored):
            review.require_fit(self.description.task, self.description.names, image.facts.size)
        proposals = propose(image)
        file = self._save_picture(image, f"{key}_{review.turn}") if review.turn else self._first_picture(key).name
        review = with_new_proposals(review, proposals.review, self.description.task)
        changes = proposals._asdict() | {"file": file, "size": image.facts.size, "review": review}
        with self._lock:
            self._require_newest(key, review.revision - 1)
            self._reviews.write(key, stored.model_copy(update=changes))
        self._remove_pictures(key, keep=(key, Path(file).stem))
        return review

    def restore(self, key: str, propose: Propose) -> None:
        """Replaces a damaged review by its last good state, or with none by new proposals."""
        with self._lock:
            if self._reviews.restore(key):
                return
        picture = self.picture(key)
        image = read_image(picture)
        stored = self._new(image, propose(image), picture.name)
        with self._lock:
            self._reviews.set_aside(key)
            self._reviews.write(key, stored)

    def remove(self, key: str, revision: int) -> None:
        with self._lock:
            self._require_newest(key, revision)
            self._reviews.remove(key)
            self._remove_pictures(key)

    def _new(self, image: DentalImage, proposals: Proposals, file: str) -> StoredImage:
        facts = image.facts
        known = {key: getattr(facts, key) for key in ("name", "size", "patient_orientation", "spacing")}
        return StoredImage.model_validate({"file": file, "added": datetime.now(UTC), **known, **proposals._asdict()})

    def _require_newest(self, key: str, revision: int) -> None:
        entry = self._reviews.entry(key)
        if revision != entry["revision"]:
            raise Stale(f"{entry['name']}: was changed in another window meanwhile.")

    def _first_picture(self, key: str) -> Path:
        return self.picture(key).with_stem(key)

    def _thumbnail_of(self, picture: Path) -> Path:
        return self.folder / THUMBNAILS / f"{picture.stem}.jpg"

    def _save_picture(self, image: DentalImage, stem: str) -> str:
        """Returns the file's name."""
        copy = save_copy(image.pixels, image.facts.name, self.folder / IMAGES, stem)
        save_thumbnail(Image.fromarray(image.pixels), self._thumbnail_of(copy))
        return copy.name

    def _remove_pictures(self, key: str, keep: tuple[str, ...] = ()) -> None:
        for folder in (IMAGES, THUMBNAILS):
            for path in (self.folder / folder).glob(f"{glob.escape(key)}[._]*"):
                if path.stem not in keep:
                    path.unlink()


@contextmanager
def _refusing(stored: StoredImage) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Invalid(f"{stored.name}: {error}.") from None
