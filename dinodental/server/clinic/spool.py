"""A folder of DICOM files that wait their turn, as the inbox and the outbox are."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dinodental.server.background import RETRY_SECONDS

FIRST_PAUSE = 0.5  # seconds


def longer(pause: float) -> float:
    """The pause after one more failure."""
    return min(max(2 * pause, FIRST_PAUSE), RETRY_SECONDS)


class Spool:
    """Its files name patients, so only the server's account can open it. Any thread may add, and one takes."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.filled = folder, threading.Event()
        self._retries: dict[Path, tuple[float, float]] = {}  # of each file that failed: its next try, and last pause
        for unfinished in folder.glob(".*"):
            unfinished.unlink()

    def files(self) -> list[Path]:
        return sorted(self.folder.glob("[!.]*.dcm"))

    @contextmanager
    def adding(self) -> Iterator[Path]:
        """Yields the folder, and afterwards flushes its list of files to the disk."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        yield self.folder
        if os.name == "posix":  # Windows cannot open a folder
            descriptor = os.open(self.folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        self.filled.set()

    def due(self) -> tuple[list[Path], float]:
        """The files to try now, with the untried ones first, and the seconds until the first is due."""
        now, times = time.monotonic(), {path: self._retries.get(path, (0, 0))[0] for path in self.files()}
        ready = sorted((path for path in times if times[path] <= now), key=times.__getitem__)
        return ready, max(0, min(times.values(), default=now + RETRY_SECONDS) - now)

    def postpone(self, path: Path) -> None:
        """A file that fails stays, and holds up no other."""
        pause = longer(self._retries.get(path, (0, 0))[1])
        self._retries[path] = time.monotonic() + pause, pause

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        self._retries.pop(path, None)
