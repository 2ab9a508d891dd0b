"""Noticing new and changed files in a tree of any size, at a small and steady cost.

It polls, since a network share sends no word of what other computers write. A folder is listed again when its own time
of change moves, which finds a new file at once. Meanwhile a slow sweep goes round all the files, for those that were
overwritten and for shares whose folders' times are not to be trusted.
"""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dinodental.images.layout import is_junk

FOLDERS_A_LOOK, FILES_A_LOOK = 500, 200


class Stamp(NamedTuple):
    size: int
    changed: int  # in nanoseconds


def stamp_of(path: str) -> Stamp | None:
    """None for a file that has gone, or is out of reach."""
    with suppress(OSError):
        status = os.stat(path)
        return Stamp(status.st_size, status.st_mtime_ns)
    return None


class Listing(NamedTuple):
    stamp: Stamp | None  # of the folder, just before it was listed
    files: set[str]


class Scanner:
    """Paths are plain text here, which is several times quicker than ``Path``."""

    def __init__(self, root: Path) -> None:
        self.root = str(root)
        self._listings: dict[str, Listing] = {}
        self._turns: deque[str] = deque()  # of the folders
        self._sweep: Iterator[str] = iter(())

    def look(self) -> Iterable[str]:
        """The files that are new since the last look, and a share of the others."""
        found = []
        if not self._turns:
            self._turns.extend(self._listings)
        for folder in {self.root, *(self._turns.popleft() for _ in range(min(FOLDERS_A_LOOK, len(self._turns))))}:
            if folder not in self._listings or self._listings[folder].stamp != stamp_of(folder):
                found += self._list(folder)
        swept = list(islice(self._sweep, FILES_A_LOOK))
        if len(swept) < FILES_A_LOOK:
            self._sweep = self._all_files()
            swept += islice(self._sweep, FILES_A_LOOK - len(swept))
        return {*found, *swept} - {""}

    def _all_files(self) -> Iterator[str]:
        """It gives an empty name for each folder, so that many empty folders cannot make one look long."""
        for folder in list(self._listings):
            yield ""
            yield from self._list(folder)
            yield from self._listings.get(folder, Listing(None, set())).files

    def _list(self, folder: str) -> list[str]:
        """Returns the folder's new files, with those of its new folders. Links to folders are not followed."""
        earlier, stamp = self._listings.pop(folder, Listing(None, set())).files, stamp_of(folder)
        try:
            with os.scandir(folder) as found:
                entries = [entry for entry in found if not is_junk(entry.name)]
            files = {entry.path for entry in entries if entry.is_file()}
            folders = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
        except OSError:
            return []
        self._listings[folder] = Listing(stamp, files)
        return [*files - earlier, *(file for own in folders if own not in self._listings for file in self._list(own))]
