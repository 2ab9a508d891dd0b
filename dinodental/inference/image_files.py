"""One image of a ``predict`` call, from its file to its own outputs; and the files that are about all of them."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

from dinodental.arguments.predicting import PredictArguments
from dinodental.console import warn
from dinodental.data.tables.table import write_table
from dinodental.images.inputs import InputImage
from dinodental.images.reading import read_pixels, resize, size_of
from dinodental.images.writing import save_jpeg
from dinodental.inference.charting import Charting
from dinodental.inference.dicom_results import DicomResults
from dinodental.inference.model import Model
from dinodental.outputs import images_file
from dinodental.outputs.dicom.source import KINDS, NoStudy, read_source, save_result
from dinodental.outputs.images_file import UNFAMILIAR, UNREADABLE
from dinodental.outputs.label_files import LabelWriter
from dinodental.outputs.provenance import add_provenance
from dinodental.outputs.results_folder import DATASET
from dinodental.outputs.staging import ImageResult
from dinodental.reporting.canvas import Picture
from dinodental.reporting.overlays import draw_odontogram
from dinodental.reporting.review import ReviewFolder
from dinodental.structures.images import DentalImage, ImageFacts
from dinodental.structures.predictions import Findings, Prediction
from dinodental.structures.records import Size
from dinodental.teeth import odontogram
from dinodental.teeth.odontogram import Odontogram


@dataclass(frozen=True)
class ReadImage:
    image: DentalImage
    picture: Picture
    copy: str  # its name among the saved labels


@dataclass(frozen=True)
class PredictedImage[P]:
    """An image between the model and the files. Its full-size pixels are gone by now."""

    facts: ImageFacts
    picture: Picture
    copy: str
    prediction: P
    teeth: Findings | None  # all that the model for teeth found
    structure: Image.Image | None


def structure_drawer(model: Model) -> Callable[[np.ndarray, np.ndarray], Image.Image] | None:
    """Only the PyTorch backend of a Caries-DETR run has one."""
    return getattr(model.backends[0], "structure_drawer", None)


class ImageFiles[P: Prediction]:
    """It keeps nothing of an image, so any thread or process can take any image, into any folder."""

    def __init__(self, charting: Charting[P], arguments: PredictArguments) -> None:
        self.charting, self.arguments = charting, arguments
        self.model, self.task, self.thresholds = charting.model, charting.model.definition, charting.thresholds
        self.dicom = DicomResults(charting, arguments.run, arguments.teeth) if arguments.dicom else None

    def patterns(self) -> list[str]:
        """The files that will be written, with ``{stem}`` and ``{number}`` for an image's."""
        patterns = [images_file.FILE, "overlays/{stem}.jpg", *ReviewFolder.FILES, *self.task.files]
        if self.charting.teeth:
            patterns.append("teeth.csv")
        if self.arguments.structure:
            patterns.append("structure/{stem}.jpg")
        if self.dicom:
            patterns += [f"dicom/{{stem}}/{kind}.dcm" for kind in KINDS]
        return patterns

    def labels(self, folder: Path, resume: bool = True) -> LabelWriter | None:
        format = self.arguments.save_labels
        return LabelWriter(folder / DATASET, format, self.model.classes, resume) if format else None

    def _page(self, folder: Path) -> ReviewFolder:
        return ReviewFolder(folder, self.charting.settings, self.arguments.run)

    def needed_size(self, size: Size) -> Size:
        return max(model.needed_size(size) for model in (self.model, self.charting.teeth) if model)

    def prepare(self, file: InputImage, image: DentalImage, folder: Path) -> ReadImage:
        copy = ""
        if labels := self.labels(folder):
            is_reduced = size_of(image.pixels) != image.facts.size
            copy = labels.add_image(file.stem, file.path, read_pixels(file.path) if is_reduced else image.pixels)
        return ReadImage(image, Picture.of(image.pixels, size=image.facts.size), copy)

    def predict(self, read: ReadImage) -> PredictedImage[P]:
        image, structure = read.image, None
        prediction, teeth = self.charting.predict(image)
        if self.arguments.structure and (drawer := structure_drawer(self.model)):
            size = self.model.spec.members[0].whole_size(image.facts.size)
            structure = drawer(read.picture.pixels, resize(image.pixels, size))
        return PredictedImage(image.facts, read.picture, read.copy, prediction, teeth, structure)

    def write(self, number: int, image: InputImage, predicted: PredictedImage[P], folder: Path) -> ImageResult:
        picture, prediction, rows = predicted.picture, predicted.prediction, []
        shown = self.charting.shown(prediction, predicted.teeth, picture.size)
        message = prediction.message
        if isinstance(shown, Odontogram):
            chart = shown.above(self.thresholds)
            rows = list(self._teeth_rows(chart, image.name, prediction.unfamiliar))
            overlay = draw_odontogram(picture, chart, self.arguments.universal)
            message = message or shown.teeth_message
        else:
            overlay = self.task.draw(picture, self.charting.above(prediction))
        save_jpeg(overlay[0], folder / "overlays" / f"{image.stem}.jpg")
        if predicted.structure:
            save_jpeg(predicted.structure, folder / "structure" / f"{image.stem}.jpg")
        if self.model.classes:
            size, photo = picture.size, Image.fromarray(picture.pixels)
        else:  # a pre-training's maps
            size, photo = overlay[0].size, overlay[0]
        page = self._page(folder).write_image(number, image.name, size, photo, overlay, shown)
        data = self.task.writer(folder, self.model.info.categories).entry(
            image.name, image.stem, picture.size, prediction
        )
        self._write_labels(image, predicted, folder)
        self._write_dicom(image, predicted, folder)
        return ImageResult(image.name, prediction.status, message, data, page, rows)

    def _teeth_rows(self, chart: Odontogram, name: str, unfamiliar: bool) -> Iterator[list[str | float]]:
        """A tooth with no finding is sound and an image with no row has no teeth, so an unfamiliar one has neither."""
        rows = list(chart.rows(name))
        if unfamiliar:
            finding = odontogram.COLUMNS.index("finding")
            if all(row[finding] for row in rows):
                rows.append([name, *[""] * (len(odontogram.COLUMNS) - 1)])
            for row in rows:
                row[finding] = row[finding] or UNFAMILIAR
        for row in rows:
            if self.arguments.universal:
                row.insert(len(odontogram.COLUMNS), odontogram.universal(str(row[1])))
            yield row

    def _write_labels(self, image: InputImage, predicted: PredictedImage[P], folder: Path) -> None:
        labels = self.labels(folder)
        found = self.charting.objects(self.charting.above(predicted.prediction)) if labels else None
        if labels is None or found is None:
            return
        if found.unfamiliar and not len(found):  # an empty label file would call it healthy
            shutil.rmtree(labels.folder)
        else:
            labels.add(image.stem, predicted.copy, predicted.picture.size, found)

    def _write_dicom(self, image: InputImage, predicted: PredictedImage[P], folder: Path) -> None:
        if not (self.dicom and predicted.facts.dicom):
            return
        try:
            source = read_source(image.path, predicted.facts)
        except NoStudy as error:
            return warn(str(error))
        for kind, result in self.dicom.of(source, predicted.picture, predicted.prediction, predicted.teeth).items():
            save_result(result, folder / "dicom" / image.stem / f"{kind}.dcm")

    def write_all(self, results: Callable[[], Iterable[ImageResult]], folder: Path) -> None:
        """``folder`` has the images' own files. The results are read more than once, rather than held in memory."""
        statuses, entries, longest = [], [], 0
        for result in results():
            statuses.append(images_file.ImageStatus(result.name, result.status, result.message))
            if result.status != UNREADABLE:
                entries.append(result.page)
                longest = max([longest, *map(len, result.teeth)])
        images_file.write_statuses(folder, statuses)
        writer = self.task.writer(folder, self.model.info.categories)
        add_provenance(writer, self.model.spec, folder)
        writer.write(result.data for result in results() if result.status != UNREADABLE)
        if self.charting.teeth:
            columns = (*odontogram.COLUMNS, "universal") if self.arguments.universal else odontogram.COLUMNS
            header = [*columns, *odontogram.SIZE_COLUMNS] if longest > len(columns) else columns
            rows = (row + [""] * (len(header) - len(row)) for result in results() for row in result.teeth)
            write_table(folder / "teeth.csv", chain([header], rows))
        if labels := self.labels(folder):
            labels.close()
        failures = images_file.failures(statuses)
        self._page(folder).write_index(entries, self.task.shown_note, failures, self.arguments.universal)
