"""The files in ``reviews/``, each with a backup of its last good state, and the index that lists them."""

import glob
import json
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from dinodental.errors import UserError
from dinodental.files import replacing, write_json, write_text
from dinodental.structures.measurements import spacing_for_page
from dinodental.structures.reviews import Entry, Review
from dinodental.version import VERSION
from dinodental.workspace.classes import Description
from dinodental.workspace.format import BACKUPS, CACHE, DAMAGED, REVIEWS, read_stored, review_files
from dinodental.workspace.index import Index
from dinodental.workspace.pictures import first_copy
from dinodental.workspace.stored import SETTLED, StoredImage


class Missing(UserError):
    """No image has that id."""


class Damaged(UserError):
    """An image's review cannot be read."""


def _entry_of(key: str, stored: StoredImage) -> Entry:
    facts = stored.model_dump(
        mode="json", exclude={"patient_orientation", "proposals", "readings", "current", "history"}
    )
    facts["unknown"], facts["touched"] = stored.reading.unknown, bool(stored.readings)
    facts["signed_by"] = list(stored.signed_readings())
    facts["to_settle"] = len(stored.independent_readings()) > 1 and SETTLED not in stored.labels
    return {"id": key, **facts, "spacing": spacing_for_page(stored.spacing), **stored.review.summary()}


def _stamp(path: Path) -> list[int] | None:
    """It changes whenever the file is written, replaced or copied."""
    with suppress(OSError):
        status = path.stat()
        return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return None


class ReviewFiles:
    """Only ``entry`` and ``index`` may be used by several threads at a time."""

    def __init__(self, folder: Path, description: Description) -> None:
        self.folder, self.description, self.index = folder, description, Index()
        self._stamps: dict[str, list[int] | None] = {}  # of each file when its entry was made; None unless it was good
        cached = self._cached()
        for path in review_files(folder):
            with suppress(Damaged):
                self._take_in(path, *cached.get(path.stem, (None, None)))
        self.save_cache()

    def save_cache(self) -> None:
        """Lets the next start read only the files that have changed, since reading thousands takes many seconds."""
        images = {key: (stamp, self.index.get(key)) for key, stamp in self._stamps.items() if stamp}
        with suppress(UserError):  # it is only a cache
            write_json(self.folder / CACHE, {"for": self._cache_key(), "images": images}, None)

    def describe_as(self, description: Description) -> None:
        """Lists the images with the classes as they are now."""
        self.description = description
        for key in [key for key, stamp in self._stamps.items() if stamp]:
            with suppress(Damaged):
                self._load(key)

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
        self._remember(key, _entry_of(key, stored), _stamp(self._file(key)))
        write_text(self._backup(key), text)
        return self.entry(key)

    def remove(self, key: str) -> None:
        for path in (*(self.folder / DAMAGED).glob(f"{glob.escape(key)}-*"), self._backup(key), self._file(key)):
            path.unlink(missing_ok=True)
        self._remember(key, None, None)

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

    def _cache_key(self) -> str:
        return f"{VERSION} {self.description.model_dump_json()}"

    def _cached(self) -> dict[str, tuple[list[int], Entry]]:
        with suppress(OSError, ValueError, KeyError, TypeError):
            content = json.loads((self.folder / CACHE).read_bytes())
            if content["for"] == self._cache_key():
                return content["images"]
        return {}

    def _take_in(self, path: Path, stamp: list[int] | None, entry: Entry | None) -> None:
        if stamp and stamp == _stamp(path):
            self._remember(path.stem, entry, stamp)
        else:
            self._load(path.stem)
        if not self._backup(path.stem).exists():  # as in a workspace of version 1
            with suppress(UserError), replacing(self._backup(path.stem)) as temporary:
                shutil.copyfile(path, temporary)

    def _remember(self, key: str, entry: Entry | None, stamp: list[int] | None) -> None:
        self.index.put(key, entry)
        self._stamps[key] = stamp

    def _load(self, key: str) -> StoredImage:
        stamp = _stamp(self._file(key))
        try:
            stored = read_stored(self._file(key), self.description)
        except UserError as error:
            self._remember(key, self._damaged_entry(key, str(error)), None)
            raise Damaged(str(error)) from None
        self._remember(key, _entry_of(key, stored), stamp)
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
            file = first_copy(self.folder, key).name
            blank = {"size": [1, 1], "message": "", "teeth_message": "", "sides": None, **Review().summary()}
            known = {"id": key, "name": file, "file": file, **blank}
        return known | {"reviewed": False, "damage": {"cause": cause, "restorable": bool(stored)}}
