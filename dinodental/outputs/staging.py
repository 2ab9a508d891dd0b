"""The work of an unfinished ``predict``, which lies in a hidden folder beside the earlier results.

A process claims an image by making its folder, writes its files there, and writes ``result.json`` last. Once all have
a result, their files are gathered in ``new/``, and only then do they take the place of the earlier ones.
"""

import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dinodental.console import warn
from dinodental.errors import UserError
from dinodental.files import read_json, write_json
from dinodental.outputs.images_file import UNREADABLE
from dinodental.outputs.results_folder import files_in, move, replace_results

FOLDER = ".predicting"


@dataclass(frozen=True)
class ImageResult:
    """All that the files about every image need of one."""

    name: str
    status: str
    message: str
    data: Any = None  # its entry for the task's writer
    page: Any = None  # and for the review page
    teeth: Sequence[list[str | float]] = ()  # its rows of teeth.csv
    files: list[str] = field(default_factory=list)  # its own


def stored_result(key: int) -> str:
    """The file in which a finished folder keeps an image's result, for when a later call adds to the tables."""
    return f"review/results/{key}.json"


def read_result(path: Path) -> ImageResult | None:
    """None if it is missing or damaged."""
    try:
        return ImageResult(**read_json(path))
    except (UserError, TypeError):
        return None


def differing(settings: Mapping[str, Any], earlier: Mapping[str, Any]) -> str:
    return " and ".join(name for name in settings if earlier.get(name) != settings[name])


class Staging:
    """Only the process that holds the folder's lock may call more than ``claim``, ``folder_of`` and ``save``."""

    def __init__(self, out: Path) -> None:
        self.out, self.folder = out, out / FOLDER
        self.new = self.folder / "new"
        self.job_file = self.folder / "job.json"  # the settings
        self.whole_file = self.folder / "whole.json"  # there once nothing is left but to move ``new``

    def start(self, keys: Collection[int], settings: Mapping[str, Any], resume: bool) -> None:
        """Keeps an unfinished call's results for these images, if it had the same settings."""
        earlier = read_json(self.job_file)["settings"] if self.job_file.exists() else None
        if changed := earlier and differing(settings, earlier):
            if resume:
                raise UserError(
                    f"{self.out}: its unfinished predict differs in {changed}. "
                    "Give the same as then, or leave --resume out to start again."
                )
            warn(f"{self.out}: held an unfinished predict that differs in {changed}. This one starts again.")
        if changed or not earlier:
            self._clear()
        for folder in self.folder.glob("images/*"):
            result = read_result(folder / "result.json")  # an unreadable image is tried again: a drive may be back
            if not (result and result.status != UNREADABLE and int(folder.name) in keys):
                (folder / "result.json").unlink(missing_ok=True)
                shutil.rmtree(folder)
        write_json(self.job_file, {"settings": settings}, indent=None)

    def _clear(self) -> None:
        self.job_file.unlink(missing_ok=True)  # first, as nothing else counts without it
        if self.folder.exists():
            shutil.rmtree(self.folder)

    def folder_of(self, key: int) -> Path:
        return self.folder / "images" / str(key) / "files"

    def _result_file(self, key: int) -> Path:
        return self.folder_of(key).with_name("result.json")

    def is_done(self, key: int) -> bool:
        return self._result_file(key).exists()

    def claim(self, key: int) -> bool:
        """Whether this process is the first to ask for the image."""
        try:
            self.folder_of(key).mkdir(parents=True)
        except FileExistsError:
            return False
        return True

    def save(self, key: int, result: ImageResult) -> None:
        """An image that failed keeps none of the files that it had got."""
        files = [] if result.status == UNREADABLE else files_in(self.folder_of(key))
        write_json(self._result_file(key), vars(result) | {"files": files}, indent=None)

    def result(self, key: int) -> ImageResult:
        return ImageResult(**read_json(self._result_file(key)))

    def gather(self, keys: Sequence[int]) -> None:
        """Leaves these images' files in ``new``, and no others. Some may be there from before a kill."""
        wanted = set()
        for key in keys:
            for name in self.result(key).files:
                wanted.add(name)
                if os.path.exists(self.folder_of(key) / name):
                    move(self.folder_of(key) / name, self.new / name)
        for name in set(files_in(self.new)) - wanted:
            (self.new / name).unlink()
        for key in keys:
            write_json(self.new / stored_result(key), vars(self.result(key)), indent=None)

    def seal(self, settings: Mapping[str, Any], kept: Sequence[str]) -> None:
        """Says that ``new`` is whole. ``kept`` are the earlier files that stay."""
        write_json(self.whole_file, {"settings": settings, "files": [*kept, *files_in(self.new)]}, indent=None)

    def publish(self) -> dict[str, Any] | None:
        """Puts whole results in place, if there are any, and returns their settings. It can be killed and repeated."""
        if not self.whole_file.exists():
            return None
        whole = read_json(self.whole_file)
        replace_results(self.out, self.new, whole["files"])
        self._clear()
        return whole["settings"]
