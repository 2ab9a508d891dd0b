"""Predicting into a folder, so that neither a kill nor any one file loses work.

In each process one thread reads, the model runs, and another thread writes. Several processes each take the next
image that none has claimed, so a slow device holds up no other.
"""

import errno
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from dinodental.arguments.predicting import PredictArguments
from dinodental.console import progress, say
from dinodental.errors import DeviceMemoryError, UserError
from dinodental.images.inputs import InputImage
from dinodental.images.layout import MANIFEST
from dinodental.images.reading import read_image
from dinodental.inference.charting import Charting
from dinodental.inference.image_files import ImageFiles
from dinodental.outputs.images_file import UNREADABLE
from dinodental.outputs.results_folder import locked, require_room
from dinodental.outputs.staging import ImageResult, Staging, stamp_of
from dinodental.run import find_run
from dinodental.structures.predictions import Prediction
from dinodental.threads import ahead
from dinodental.version import VERSION

REFUSED_NAME = (errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ)


class Group(Protocol):
    """Processes that share the work and see one folder. Detectron2's ``comm`` is one."""

    def is_main_process(self) -> bool: ...

    def all_gather(self, data: Any) -> list[Any]: ...

    def synchronize(self) -> None: ...


@dataclass(frozen=True)
class Work:
    """An image on its way through the threads."""

    number: int
    image: InputImage
    stamp: list[str | int]
    value: Any = None  # of the last step
    failure: str = ""

    def then(self, step: Callable[[Any], Any]) -> "Work":
        """What is wrong with this image is kept as its failure. What would fail every image is raised."""
        if self.failure:
            return self
        try:
            return replace(self, value=step(self.value))
        except DeviceMemoryError:
            raise UserError(
                f"{self.image.path}: the device ran out of memory. Free it, or give --device cpu."
            ) from None
        except (UserError, OSError) as error:
            cause = error if isinstance(error, OSError) else error.__context__
            if not (isinstance(cause, OSError) and cause.errno in REFUSED_NAME):
                raise
            failure = f"its results cannot be saved under its name ({cause.strerror}). Rename it."
        except Exception as error:
            first_line = str(error).partition("\n")[0]
            failure = f"was read, but could not be predicted ({type(error).__name__}: {first_line})."
        return replace(self, value=None, failure=failure)


class FolderJob[P: Prediction]:
    """Predicts images into a folder. With a ``group``, each of its processes must run the job."""

    def __init__(self, charting: Charting[P], arguments: PredictArguments, group: Group | None) -> None:
        self.charting, self.arguments, self.group = charting, arguments, group
        self.files, self.out = ImageFiles(charting, arguments), Path(arguments.out)
        self.staging = Staging(self.out)

    def run(self, images: Sequence[InputImage]) -> None:
        if self.group and not self.group.is_main_process():
            self._predict_all({})
            return
        settings = self._settings()
        with locked(self.out):
            if self.staging.publish() == settings and self.arguments.resume:  # it was killed as it finished
                self._predict_all({})
                return
            self.files.labels(self.out, resume=False)  # which refuses to replace a set
            patterns = [MANIFEST, *self.files.patterns()]
            require_room(self.out, (p.format(stem=i.stem, number=n) for n, i in enumerate(images) for p in patterns))
            numbered = self.staging.start(images, settings, self.arguments.resume)
            left = {number: image for number, image in numbered.items() if not self.staging.is_done(number)}
            if len(left) < len(images):
                say(f"Resuming: {len(images) - len(left)} of {len(images)} images are done.")
            self._predict_all(left)
            numbers = list(numbered)
            self.staging.gather(numbers)
            self.files.write_all(lambda: self.staging.results(numbers), self.staging.new)
            self.staging.seal(settings)
            self.staging.publish()

    def _settings(self) -> dict[str, Any]:
        """All that decides an image's results, under the names that a user knows."""
        arguments, teeth = self.arguments, self.charting.teeth
        return {
            "dinodental's version": VERSION,
            "the model": _digest(arguments.run),
            "the thresholds": [arguments.threshold, self.charting.thresholds],
            "--teeth": [_digest(arguments.teeth), teeth.thresholds()] if arguments.teeth and teeth else None,
            "--tiles": arguments.tiles,
            "--flip": self.charting.model.spec.flip,
            "--universal": arguments.universal,
            "--save-labels": arguments.save_labels,
            "--structure": arguments.structure,
        }

    def _predict_all(self, images: Mapping[int, InputImage]) -> None:
        """The main process's ``images`` are those that count."""
        if self.group:
            images = self.group.all_gather(images)[0]
        places = {number: place for place, number in enumerate(images, 1)}
        claimed = (
            Work(number, image, stamp_of(image)) for number, image in images.items() if self.staging.claim(number)
        )
        predicted = (work.then(self.files.predict) for work in ahead(self._read, claimed))
        with progress("Predicting", len(images)) as update:
            for number in ahead(self._write, predicted):
                update(places[number], "")
        if self.group:
            self.group.synchronize()

    def _read(self, work: Work) -> Work:
        path, folder = work.image.path, self.staging.folder_of(work.number)
        try:
            read = replace(work, value=read_image(path, work.image.name))
        except UserError as error:
            return replace(work, failure=str(error).removeprefix(f"{path}: "))
        return read.then(lambda image: self.files.prepare(work.image, image, folder))

    def _write(self, work: Work) -> int:
        number, image = work.number, work.image
        done = work.then(lambda predicted: self.files.write(number, image, predicted, self.staging.folder_of(number)))
        done = done.then(lambda result: self.staging.save(number, replace(result, stamp=work.stamp)))
        if done.failure:
            self.staging.save(number, ImageResult(image.name, work.stamp, UNREADABLE, done.failure))
        return number


def _digest(run: str | Path) -> str:
    """Of an exported file, or of the weights and config of a run or of each in a folder. They may be moved."""
    path = find_run(run)
    patterns = ("model.safetensors", "config.yaml", "*/model.safetensors", "*/config.yaml")
    files = [path] if path.is_file() else sorted(file for pattern in patterns for file in path.glob(pattern))
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as opened:
            digest.update(hashlib.file_digest(opened, "sha256").digest())
    return digest.hexdigest()
