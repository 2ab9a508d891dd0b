"""``--watch``: examining each file in a folder once, when it is whole. The folder is only ever read."""

import hashlib
import os
import time
from dataclasses import dataclass
from pathlib import Path

from dinodental.errors import UserError
from dinodental.images.reading import OTHER_PICTURE_SUFFIXES, is_image
from dinodental.outputs.dicom.source import is_own_result
from dinodental.server.background import MOST_PROBLEMS, RETRY_SECONDS, Problems, explain
from dinodental.server.clinic.inbox import Examine
from dinodental.server.clinic.scanning import Scanner, Stamp, stamp_of
from dinodental.server.guards import MEGABYTES
from dinodental.workspace.format import plain_name

LOOK_SECONDS = 1.0
SETTLE_SECONDS = 2.0  # for which a file must stay as it is
BLANK_BYTES, BLANK_SECONDS = 4096, 20.0  # a file that ends in so many zeros must stay as it is for that long


@dataclass
class Waiting:
    stamp: Stamp
    since: float  # when it was first seen with this stamp
    due: float
    pause: float = RETRY_SECONDS  # before the next try, should this one fail


def _ends_blank(path: Path) -> bool:
    """Windows gives a copy its full size before it fills it, and a stalled one would decode as a half-black image."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - BLANK_BYTES))
        return file.read() == bytes(BLANK_BYTES)


class Watcher:
    """``ledger`` has a line for each file that is done: a digest of its name, size and time, which names nobody."""

    def __init__(self, folder: Path, ledger: Path, examine: Examine, problems: Problems) -> None:
        self.folder, self.ledger, self.examine, self.problems = folder, ledger, examine, problems
        self._scanner = Scanner(folder)
        self._done = set(ledger.read_text("ascii", "replace").split()) if ledger.exists() else set()
        self._waiting: dict[str, Waiting] = {}
        self._failed: dict[str, None] = {}  # the newest are looked at each time, as a stalled copy may go on

    def step(self) -> float:
        """Looks for changes, and then examines for about a second. The newest files go first, so that today's images
        do not wait for an archive of old ones."""
        self._look()
        began = time.monotonic()
        due = [file for file, waiting in self._waiting.items() if waiting.due <= began]
        for file in sorted(due, key=lambda file: -self._waiting[file].stamp.changed):
            if time.monotonic() > began + LOOK_SECONDS:
                return 0
            self._take(file)
        return LOOK_SECONDS

    def _look(self) -> None:
        if os.access(self.folder, os.R_OK):
            self.problems.clear(self.folder)
        else:
            self.problems.note(self.folder, f"{self.folder}: cannot be read. It is watched again once it is back.")
        for file in {*self._scanner.look(), *list(self._failed)[-MOST_PROBLEMS:]}:
            self._notice(file)

    def _key(self, file: str, stamp: Stamp) -> str:
        name = file.removeprefix(str(self.folder))
        return hashlib.sha256(os.fsencode(f"{stamp.size} {stamp.changed} {name}")).hexdigest()[:24]

    def _notice(self, file: str) -> bool:
        """Returns whether the file waits, and is as it was."""
        stamp, waiting = stamp_of(file), self._waiting.get(file)
        if waiting and waiting.stamp == stamp:
            return True
        if waiting:
            self._forget(file)
        if stamp and self._key(file, stamp) not in self._done:
            self._waiting[file] = Waiting(stamp, time.monotonic(), time.monotonic() + SETTLE_SECONDS)
        return False

    def _forget(self, file: str) -> None:
        del self._waiting[file]
        self._failed.pop(file, None)
        self.problems.clear(file)

    def _take(self, file: str) -> None:
        """A file that fails is tried again when it changes, and otherwise at ever longer pauses."""
        if not self._notice(file):
            return
        path, waiting = Path(file), self._waiting[file]
        name = plain_name(path.relative_to(self.folder).as_posix())
        try:
            if _ends_blank(path) and time.monotonic() < waiting.since + BLANK_SECONDS:
                waiting.due = waiting.since + BLANK_SECONDS
                return
            if is_image(path) or path.suffix.lower() in OTHER_PICTURE_SUFFIXES:
                self._examine(path, name, waiting.stamp)
            self._record(self._key(file, waiting.stamp))
        except Exception as error:
            waiting.due, waiting.pause = time.monotonic() + waiting.pause, 4 * waiting.pause
            self._failed[file] = None
            self.problems.note(file, explain(error, path, name))
        else:
            self._forget(file)

    def _examine(self, path: Path, name: str, stamp: Stamp) -> None:
        if stamp.size > MEGABYTES << 20:
            raise UserError(f"{path}: is above the limit of {MEGABYTES} MB. Save it at a smaller size.")
        if not is_own_result(path):
            self.examine(path, name)

    def _record(self, key: str) -> None:
        """Each line starts with its break, so that one which a kill has cut short spoils no other."""
        self.ledger.parent.mkdir(parents=True, exist_ok=True)
        with self.ledger.open("a", encoding="ascii") as ledger:
            ledger.write(f"\n{key}")
        self._done.add(key)
