"""The yardstick: about every fifth patient, whose images judge the models and are never trained on."""

import hashlib
from collections.abc import Iterable, Sequence

from dinodental.structures.names import name_key
from dinodental.structures.reviews import Entry

EVERY = 5


def patient_keys(entry: Entry) -> list[str]:
    """What an image's patient is known by. With no code, the image stands for a patient of its own."""
    return [key for key in (name_key(entry.get("patient", "")), entry.get("header_code")) if key] or [entry["id"]]


class Yardstick:
    """Remembers on which side each patient is."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._is_aside: dict[str, bool] = {}
        self._patients = self._aside = 0
        for entry in entries:
            self.note(entry, bool(entry.get("yardstick")))

    def note(self, entry: Entry, is_aside: bool) -> None:
        keys = patient_keys(entry)
        if not self._is_aside.keys() & keys:
            self._patients, self._aside = self._patients + 1, self._aside + is_aside
        for key in keys:
            self._is_aside[key] = is_aside or self._is_aside.get(key, False)

    def takes(self, entry: Entry) -> bool:
        """Decides for an image. A new patient is set aside once the yardstick lags behind its share, by a margin that
        varies with the image, so that a regular order of the files does not choose one kind of view."""
        if known := [self._is_aside[key] for key in patient_keys(entry) if key in self._is_aside]:
            is_aside = any(known)
        else:
            margin = 0.3 + hashlib.sha256(entry["id"].encode()).digest()[0] / 256
            is_aside = (self._patients + 1) / EVERY - self._aside > margin
        self.note(entry, is_aside)
        return is_aside

    def deal(self, entries: Sequence[Entry], barred: Sequence[Entry]) -> list[Entry]:
        """Those that it takes of the images that are there, of other patients than the ``barred`` images'. The signed
        ones go first, so that it gets its share of the labels."""
        for entry in barred:
            self.note(entry, is_aside=False)
        return [own for own in sorted(entries, key=lambda own: (not own["reviewed"], own["id"])) if self.takes(own)]
