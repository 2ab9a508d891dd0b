"""The list of a workspace's images, in memory, which can tell a window what has changed since it last asked."""

import secrets
import threading
from typing import TypedDict

from dinodental.structures.reviews import Entry


class Changes(TypedDict):
    cursor: str  # to ask with the next time
    whole: bool  # whether ``changed`` is all that there is, as it is for a cursor of another server
    changed: list[Entry]
    removed: list[str]


class Index:
    def __init__(self) -> None:
        self._name, self._clock, self._lock = secrets.token_hex(8), 0, threading.Lock()
        self._entries: dict[str, tuple[int, Entry | None]] = {}  # with the time of its last change; None once removed

    def get(self, key: str) -> Entry | None:
        return self._entries.get(key, (0, None))[1]

    def put(self, key: str, entry: Entry | None) -> None:
        with self._lock:
            if entry != self.get(key):
                self._clock += 1
                self._entries[key] = self._clock, entry

    def cursor(self) -> str:
        return f"{self._name}-{self._clock}"

    def changes(self, cursor: str = "") -> Changes:
        name, _, time = cursor.partition("-")
        is_ours = name == self._name and time.isdecimal() and len(time) < 20
        since = int(time) if is_ours else 0
        with self._lock:
            newer = {key: entry for key, (changed, entry) in self._entries.items() if changed > since}
            return Changes(
                cursor=self.cursor(),
                whole=not is_ours,
                changed=[entry for entry in newer.values() if entry],
                removed=[key for key, entry in newer.items() if not entry],
            )
