"""``masks/`` and ``classes.json``: writing them, and reading them or any other tool's masks."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from dinodental.errors import UserError, some
from dinodental.files import read_json, replacing, write_json
from dinodental.images.class_maps import BACKGROUND
from dinodental.images.layout import list_files, name_within
from dinodental.images.mask_files import read_mask, translate, values_in
from dinodental.images.reading import is_image, size_of
from dinodental.outputs.images_file import UNFAMILIAR, with_status
from dinodental.outputs.matching import match_names, require_all
from dinodental.structures.predictions import Segmentation
from dinodental.structures.records import Category, Dataset, Record, Size
from dinodental.structures.task_names import SEMANTIC


class MasksWriter:
    def __init__(self, folder: Path, classes: Sequence[Category]) -> None:
        self.folder, self.classes = folder, classes

    def entry(self, name: str, stem: str, size: Size, segmentation: Segmentation) -> None:
        """An image's mask is a file of its own, and is written at once."""
        texts = PngInfo()
        if segmentation.unfamiliar:
            texts.add_text("Warning", f"{segmentation.status}: {segmentation.message}")
        with replacing(self.folder / "masks" / f"{stem}.png") as temporary:
            Image.fromarray(segmentation.mask).save(temporary, "PNG", pnginfo=texts)

    def write(self, entries: Iterable[None]) -> None:
        write_json(self.folder / "classes.json", [BACKGROUND, *(category.name for category in self.classes)])


class MasksFolder:
    """Masks whose values are places in the ``classes.json`` beside their folder. Without that file they are the
    label masks' own values, or else places among the labels' classes, counted from 1."""

    tasks: tuple[str, ...] = (SEMANTIC,)

    def __init__(self, path: Path) -> None:
        self.path = path
        masks = (file for file in list_files(path) if is_image(file))
        self.files = {name_within(file.with_suffix(""), path): file for file in masks}
        self.classes: list[Category] | None = None
        if (listed := path.parent / "classes.json").is_file():
            names = read_json(listed)
            if not isinstance(names, list) or names[:1] != [BACKGROUND]:
                raise UserError(f'{listed}: should be a list of class names that starts with "{BACKGROUND}".')
            self.classes = [Category(str(name), value) for value, name in enumerate(names) if value]

    def read(
        self, records: Sequence[Record], dataset: Dataset, labels: dict[int, int | None]
    ) -> Iterator[Segmentation]:
        names = match_names(self.files, records, dataset.records, self.path)
        messages = with_status(self.path.parent, UNFAMILIAR, records, dataset.records)
        require_all(names, records, self.path)
        files = [self.files[names[record.path]] for record in records]
        if self.classes is None:
            values = {value for file in files for value in values_in(read_mask(file))} - {0}
            if not (dataset.format == "masks" and values <= labels.keys()):
                labels = dict(enumerate(labels.values(), 1))
                labels |= {255: labels[1]} if len(labels) == 1 else {}
        table = {value: 0 if label is None else label + 1 for value, label in labels.items() if value}
        for record, file in zip(records, files, strict=True):
            mask = read_mask(file)
            if size_of(mask) != record.size:
                raise UserError(f"{file}: has another size than {record.name}. Save masks at the original's size.")
            if strays := set(values_in(mask)) - {0, *table}:
                raise UserError(f"{file}: has values that stand for no class: {some(sorted(strays))}.")
            yield Segmentation(dataset.names, translate(mask, table), message=messages.get(record.path, ""))
