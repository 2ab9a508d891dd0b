"""The work of an unfinished ``predict``, which lies in a hidden folder beside the earlier results.

A process claims an image by making its folder, writes its files there, and writes ``result.json`` last. Once all have
a result, their files are gathered in ``new/``, and only then do they take the place of the earlier ones.
"""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from dinodental.console import say, warn
from dinodental.errors import UserError
from dinodental.files import read_json, write_json
from dinodental.images.inputs import InputImage
from dinodental.outputs.images_file import UNREADABLE
from dinodental.outputs.results_folder import files_in, move, replace_results

FOLDER = ".predicting"


@dataclass(frozen=True)
class ImageResult:
    """All that the files about every image need of one."""

    name: str
    stamp: list[str | int]  # of the input, taken before it was read
    status: str
    message: str
    data: Any = None  # its entry for the task's writer
    page: Any = None  # and for the review page
    teeth: str = ""  # its rows of teeth.csv
    files: list[str] = field(default_factory=list)  # its own


def stamp_of(image: InputImage) -> list[str | int]:
    """Changes if the image does, or the name of its outputs."""
    try:
        status = image.path.stat()
    except OSError:
        return []
    return [image.stem, status.st_size, status.st_mtime_ns]


class Staging:
    """Only the process that holds the folder's lock may call more than ``claim``, ``folder_of`` and ``save``."""

    def __init__(self, out: Path) -> None:
        self.out, self.folder = out, out / FOLDER
        self.new = self.folder / "new"
        self.job_file = self.folder / "job.json"  # the settings, and a number for each input
        self.whole_file = self.folder / "whole.json"  # there once nothing is left but to move ``new``

    def start(self, images: Sequence[InputImage], settings: Mapping[str, Any], resume: bool) -> dict[int, InputImage]:
        """Numbers the images, and keeps only the results that still hold. A resumed image keeps its number."""
        numbers: dict[str, int] = {}
        if resume and self.job_file.exists():
            job = read_json(self.job_file)
            if changed := [name for name in settings if job["settings"].get(name) != settings[name]]:
                raise UserError(
                    f"{self.out}: its unfinished predict differs in {' and '.join(changed)}. "
                    "Give the same as then, or leave --resume out to start again."
                )
            numbers = job["numbers"]
        else:
            if resume:
                say(f"{self.out} holds no unfinished predict, so this one starts from the first image.")
            elif self.job_file.exists():
                warn(f"{self.out}: held an unfinished predict, which starts again. --resume would have gone on.")
            self._clear()
        for image in images:
            numbers.setdefault(image.name, len(numbers))
        numbered = {numbers[image.name]: image for image in images}
        for number in numbers.values():
            if self.folder_of(number).exists() and not (number in numbered and self._holds(number, numbered[number])):
                self.discard(number)
        write_json(self.job_file, {"settings": settings, "numbers": numbers}, indent=None)
        return numbered

    def _clear(self) -> None:
        self.job_file.unlink(missing_ok=True)  # first, as nothing else counts without it
        if self.folder.exists():
            shutil.rmtree(self.folder)

    def _holds(self, number: int, image: InputImage) -> bool:
        """An unreadable image is tried again, since a drive may have been away."""
        try:
            result = self.result(number)
        except UserError:
            return False
        return result.stamp == stamp_of(image) and result.status != UNREADABLE

    def folder_of(self, number: int) -> Path:
        return self.folder / "images" / str(number) / "files"

    def _result_file(self, number: int) -> Path:
        return self.folder_of(number).with_name("result.json")

    def is_done(self, number: int) -> bool:
        return self._result_file(number).exists()

    def claim(self, number: int) -> bool:
        """Whether this process is the first to ask for the image."""
        try:
            self.folder_of(number).mkdir(parents=True)
        except FileExistsError:
            return False
        return True

    def discard(self, number: int) -> None:
        self._result_file(number).unlink(missing_ok=True)
        shutil.rmtree(self.folder_of(number))

    def save(self, number: int, result: ImageResult) -> None:
        """An image that failed keeps none of the files that it had got."""
        files = [] if result.status == UNREADABLE else files_in(self.folder_of(number))
        write_json(self._result_file(number), asdict(result) | {"files": files}, indent=None)

    def result(self, number: int) -> ImageResult:
        return ImageResult(**read_json(self._result_file(number)))

    def results(self, numbers: Sequence[int]) -> Iterator[ImageResult]:
        return map(self.result, numbers)

    def gather(self, numbers: Sequence[int]) -> None:
        """Leaves these images' files in ``new``, and no others. Some may be there from before a kill."""
        wanted = set()
        for number in numbers:
            for name in self.result(number).files:
                wanted.add(name)
                if os.path.exists(self.folder_of(number) / name):
                    move(self.folder_of(number) / name, self.new / name)
        for name in set(files_in(self.new)) - wanted:
            (self.new / name).unlink()

    def seal(self, settings: Mapping[str, Any]) -> None:
        """Says that ``new`` is whole."""
        write_json(self.whole_file, {"settings": settings, "files": files_in(self.new)}, indent=None)

    def publish(self) -> dict[str, Any] | None:
        """Puts whole results in place, if there are any, and returns their settings. It can be killed and repeated."""
        if not self.whole_file.exists():
            return None
        whole = read_json(self.whole_file)
        replace_results(self.out, self.new, whole["files"])
        self._clear()
        return whole["settings"]
