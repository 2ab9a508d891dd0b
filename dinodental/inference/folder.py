"""Predicting into a folder, so that neither a kill nor any one file loses work.

In each process some threads read, the model runs, and other threads write. Several processes each take the next
image that none has claimed, so a slow device holds up no other.
"""

import errno
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from dinodental.arguments.predicting import PredictArguments
from dinodental.console import progress, say
from dinodental.errors import DeviceMemoryError, UserError
from dinodental.files import read_json
from dinodental.images.inputs import InputImage
from dinodental.images.layout import MANIFEST, predicted_files
from dinodental.inference.charting import Charting
from dinodental.inference.image_files import ImageFiles
from dinodental.outputs.catalogue import FILE as CATALOGUE
from dinodental.outputs.catalogue import Catalogue
from dinodental.outputs.images_file import UNREADABLE
from dinodental.outputs.results_folder import DATASET, locked, require_room
from dinodental.outputs.staging import ImageResult, Staging, differing, read_result, stored_result
from dinodental.run import model_digest
from dinodental.runtime.predictor import Concurrent
from dinodental.structures.predictions import Prediction
from dinodental.threads import ahead
from dinodental.version import VERSION

REFUSED_NAME = (errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ)
MOST_AT_ONCE = 4  # images in the model; more threads would only wait for Python


class Group(Protocol):
    """Processes that share the work and see one folder. Detectron2's ``comm`` is one."""

    def is_main_process(self) -> bool: ...

    def all_gather(self, data: Any) -> list[Any]: ...

    def synchronize(self) -> None: ...


@dataclass(frozen=True)
class Work:
    """An image on its way through the threads."""

    key: int
    image: InputImage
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
            if self.staging.publish() == settings and self.arguments.resume and self.arguments.overwrite:
                self._predict_all({})  # it was killed as it finished
                return
            earlier = self._earlier(settings)
            catalogue, inputs = earlier.with_images(images)
            kept = self._kept(earlier, catalogue, inputs)
            inputs = {key: image for key, image in inputs.items() if key not in kept}
            if kept:
                say(f"{self.out} has results for {len(kept)} images, which stay. {len(inputs)} are new or changed.")
            self.files.labels(self.out, resume=bool(earlier.images))  # which refuses to replace a set
            patterns = [MANIFEST, CATALOGUE, *self.files.patterns()]
            require_room(self.out, (p.format(stem=i.stem, number=key) for key, i in inputs.items() for p in patterns))
            self.staging.start(inputs, settings, self.arguments.resume)
            left = {key: image for key, image in inputs.items() if not self.staging.is_done(key)}
            if len(left) < len(inputs):
                say(f"Resuming: {len(inputs) - len(left)} of {len(inputs)} images are done.")
            self._predict_all(left)
            self._finish(catalogue, list(inputs), kept)

    def _earlier(self, settings: dict[str, Any]) -> Catalogue:
        """The folder's results that this call adds to. Any others are replaced only with ``--overwrite``."""
        if self.arguments.overwrite or not predicted_files(self.out):
            return Catalogue(settings)
        earlier = Catalogue.read(self.out)
        if earlier and not (changed := differing(settings, earlier.settings)):
            return earlier
        cause = f"differs in {changed}" if earlier else "cannot be added to, as an earlier release wrote it"
        raise UserError(f"{self.out}: holds a predict that {cause}. Choose another --out, or give --overwrite.")

    def _kept(self, earlier: Catalogue, now: Catalogue, inputs: Collection[int]) -> dict[int, list[str]]:
        """The files of each image whose results stay. An input is predicted again if it failed, or lacks a file."""
        kept, keys = {}, {image.key for image in earlier.images}
        for image in (image for image in now.images if image.key in keys):
            result = read_result(self.out / stored_result(image.key))
            if not result and image.key not in inputs:
                cure = "Give that image again, or --overwrite."
                raise UserError(f"{self.out / stored_result(image.key)}: the result of {image.name} is lost. {cure}")
            if result:
                files = [name for name in result.files if not name.startswith(f"{DATASET}/")]
                is_whole = result.status != UNREADABLE and all((self.out / name).exists() for name in files)
                if is_whole or image.key not in inputs:
                    kept[image.key] = [stored_result(image.key), *files]
        return kept

    def _finish(self, catalogue: Catalogue, new: Sequence[int], kept: Mapping[int, list[str]]) -> None:
        """Writes the files that are about all the images, and puts everything in place."""

        def results() -> Iterator[ImageResult]:
            for key in (image.key for image in catalogue.images):
                yield ImageResult(**read_json((self.out if key in kept else self.staging.new) / stored_result(key)))

        self.staging.gather(new)
        self.files.write_all(results, self.staging.new)
        catalogue.write(self.staging.new)
        self.staging.seal(catalogue.settings, [name for names in kept.values() for name in names])
        self.staging.publish()

    def _settings(self) -> dict[str, Any]:
        """All that decides an image's results, under the names that a user knows."""
        arguments, teeth = self.arguments, self.charting.teeth
        return {
            "dinodental's version": VERSION,
            "the model": model_digest(arguments.run),
            "the thresholds": [arguments.threshold, self.charting.thresholds],
            "--teeth": [model_digest(arguments.teeth), teeth.thresholds()] if arguments.teeth and teeth else None,
            "--tiles": arguments.tiles,
            "--flip": self.charting.model.spec.flip,
            "--universal": arguments.universal,
            "--save-labels": arguments.save_labels,
            "--structure": arguments.structure,
            "--dicom": arguments.dicom,
        }

    def _predict_all(self, images: Mapping[int, InputImage]) -> None:
        """The main process's ``images`` are those that count."""
        if self.group:
            images = self.group.all_gather(images)[0]
        places = {key: place for place, key in enumerate(images, 1)}
        claimed = (Work(key, image) for key, image in images.items() if self.staging.claim(key))
        with self._concurrently() as threads, progress("Predicting", len(images)) as update:
            read = ahead(self._read, claimed, threads)
            predicted = ahead(self._predict, read, threads) if threads > 1 else map(self._predict, read)
            for key in ahead(self._write, predicted, threads):
                update(places[key], "")
        if self.group:
            self.group.synchronize()

    def _concurrently(self) -> AbstractContextManager[int]:
        """How many images to predict at once. A small network makes far better use of the cores that way."""
        model, (backend, *others) = self.charting.model, self.charting.model.backends
        is_alone = not others and (self.charting.teeth or model) is model and not self.arguments.structure
        if model.is_one_pass and is_alone and isinstance(backend, Concurrent):
            return backend.concurrently(MOST_AT_ONCE)
        return nullcontext(1)

    def _predict(self, work: Work) -> Work:
        return work.then(self.files.predict)

    def _read(self, work: Work) -> Work:
        path, folder = work.image.path, self.staging.folder_of(work.key)
        try:
            read = replace(work, value=work.image.read(self.files.needed_size))
        except UserError as error:
            return replace(work, failure=str(error).removeprefix(f"{path}: "))
        return read.then(lambda image: self.files.prepare(work.image, image, folder))

    def _write(self, work: Work) -> int:
        key, image = work.key, work.image
        done = work.then(lambda predicted: self.files.write(key, image, predicted, self.staging.folder_of(key)))
        done = done.then(lambda result: self.staging.save(key, result))
        if done.failure:
            self.staging.save(key, ImageResult(image.name, UNREADABLE, done.failure))
        return key
