"""The files in ``reviews/``, each with a backup of its last good state, and the index that lists them."""

import glob
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from dinodental.errors import UserError
from dinodental.files import replacing, write_text
from dinodental.structures.reviews import Entry, Review
from dinodental.workspace.format import (
    BACKUPS,
    DAMAGED,
    IMAGES,
    REVIEWS,
    Description,
    StoredImage,
    read_stored,
    review_files,
)
from dinodental.workspace.index import Index


class Missing(UserError):
    """No image has that id."""


class Damaged(UserError):
    """An image's review cannot be read."""


def _entry_of(key: str, stored: StoredImage) -> Entry:
    facts = stored.model_dump(mode="json", exclude={"patient_orientation", "review"})
    return {"id": key, **facts, **stored.review.summary()}


class ReviewFiles:
    """Only ``entry`` and ``index`` may be used by several threads at a time."""

    def __init__(self, folder: Path, description: Description) -> None:
        self.folder, self.description, self.index = folder, description, Index()
        for path in review_files(folder):
            with suppress(Damaged):
                self._load(path.stem)
                if not self._backup(path.stem).exists():  # as in a workspace of version 1
                    with suppress(UserError), replacing(self._backup(path.stem)) as temporary:
                        shutil.copyfile(path, temporary)

    def entry(self, key: str) -> Entry:
        """No path is made from an id that the workspace did not give out."""
        entry = self.index.get(key)
        if entry is None:
            raise Missing("This image is no longer in the workspace.")
        return entry

    def read(self, key: str) -> StoredImage:
        self.entry(key)
        return self._load(key)

    def write(self, key: str, stored: StoredImage) -> Entry:
        text = stored.model_dump_json() + "\n"
        write_text(self._file(key), text)
        self.index.put(key, _entry_of(key, stored))
        write_text(self._backup(key), text)
        return self.entry(key)

    def remove(self, key: str) -> None:
        for path in (*(self.folder / DAMAGED).glob(f"{glob.escape(key)}-*"), self._backup(key), self._file(key)):
            path.unlink(missing_ok=True)
        self.index.put(key, None)

    def restore(self, key: str) -> bool:
        """Whether the review can be read now. It cannot if it is damaged and has no good backup."""
        with suppress(Damaged):
            return bool(self.read(key))
        stored = self._last_good(key)
        if stored:
            self.set_aside(key)
            self.write(key, stored)
        return bool(stored)

    def set_aside(self, key: str) -> None:
        """Keeps a copy of a damaged file, from which a person may yet rescue something."""
        if self._file(key).exists():
            with replacing(self.folder / DAMAGED / f"{key}-{datetime.now(UTC):%Y%m%d-%H%M%S}.txt") as temporary:
                shutil.copyfile(self._file(key), temporary)

    def _file(self, key: str) -> Path:
        return self.folder / REVIEWS / f"{key}.json"

    def _backup(self, key: str) -> Path:
        return self.folder / BACKUPS / f"{key}.json"

    def _load(self, key: str) -> StoredImage:
        try:
            stored = read_stored(self._file(key), self.description)
        except UserError as error:
            self.index.put(key, self._damaged_entry(key, str(error)))
            raise Damaged(str(error)) from None
        self.index.put(key, _entry_of(key, stored))
        return stored

    def _last_good(self, key: str) -> StoredImage | None:
        with suppress(UserError):
            return read_stored(self._backup(key), self.description)
        return None

    def _damaged_entry(self, key: str, cause: str) -> Entry:
        """With no backup, all that is known of the image is its copy."""
        stored = self._last_good(key)
        if stored:
            known = _entry_of(key, stored)
        else:
            file = f"{key}.png" if (self.folder / IMAGES / f"{key}.png").exists() else f"{key}.jpg"
            blank = {"size": [1, 1], "message": "", "teeth_message": "", "sides": None, **Review().summary()}
            known = {"id": key, "name": file, "file": file, **blank}
        return known | {"reviewed": False, "damage": {"cause": cause, "restorable": bool(stored)}}
