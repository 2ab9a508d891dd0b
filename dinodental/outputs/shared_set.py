"""Writing a set that can leave the clinic. Only what is listed here goes along: pixels, labels, splits and spacing."""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from dinodental.console import track
from dinodental.data.tables.table import write_table
from dinodental.files import write_json
from dinodental.images.burnt_in import seems_to_hold_text
from dinodental.images.class_maps import with_objects
from dinodental.images.reading import read_image
from dinodental.outputs.probabilities_file import LIST_SEPARATOR
from dinodental.structures.images import ImageFacts
from dinodental.structures.outlines import area_of, xywh
from dinodental.structures.records import IGNORED, Annotation, Dataset, Record
from dinodental.structures.task_names import DETECT

METADATA = "metadata.csv"


class SharedImage(NamedTuple):
    """A row of the key."""

    file: str  # within the shared set
    original: str
    patient: int | None
    original_patient: str | None
    text_in_border: int  # 0 or 1


def _shuffled[T](items: Sequence[T]) -> list[T]:
    """Numbers are dealt at random, since the order of the names could give them away."""
    return random.SystemRandom().sample(items, len(items))


def _save_pixels(pixels: np.ndarray, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(pixels[..., 0] if (pixels == pixels[..., :1]).all() else pixels).save(path, compress_level=3)


def _geometry(facts: ImageFacts) -> dict[str, Any]:
    """What is needed to measure on the image, and to tell its left from its right."""
    cells: dict[str, Any] = {}
    if spacing := facts.spacing:
        cells |= {"spacing_x_mm": spacing.x, "spacing_y_mm": spacing.y}
        cells["spacing_at"] = "detector" if spacing.at_detector else "patient"
    if facts.patient_orientation:
        cells["orientation"] = "\\".join(facts.patient_orientation)
    return cells


def _coco_entries(record: Record, dataset: Dataset) -> list[dict[str, Any]]:
    """COCO has ignored regions as crowds, so one that is ignored for every class is a crowd of each."""

    def entry(shape: Annotation, label: int, is_crowd: bool) -> dict[str, Any]:
        own = {"category_id": dataset.classes[label].id, "bbox": xywh(shape.box), "iscrowd": int(is_crowd)}
        own["area"] = area_of(shape, record.size)
        if shape.outline is not None:
            is_mask = isinstance(shape.outline, dict)
            own["segmentation"] = shape.outline if is_mask else [np.ravel(part).tolist() for part in shape.outline]
        return own

    record, every_label = with_objects(record), range(len(dataset.classes))
    return [
        *(entry(shape, shape.label, False) for shape in record.annotations),
        *(
            entry(r, label, True)
            for r in record.ignored
            for label in (every_label if r.label == IGNORED else [r.label])
        ),
    ]


def _write_coco(path: Path, files: Mapping[int, tuple[str, Record]], dataset: Dataset) -> None:
    images = [
        {"id": n, "file_name": Path(file).name, "width": r.size[0], "height": r.size[1]}
        for n, (file, r) in files.items()
    ]
    entries = [{"image_id": n, **own} for n, (_, record) in files.items() for own in _coco_entries(record, dataset)]
    categories = [{"id": category.id, "name": category.name} for category in dataset.classes]
    annotations = [{"id": number, **own} for number, own in enumerate(entries, 1)]
    write_json(path, {"images": images, "categories": categories, "annotations": annotations}, indent=None)


def write_shared_set(
    folder: Path, dataset: Dataset, patients: Mapping[Path, str | None], columns: Sequence[str]
) -> list[SharedImage]:
    """Fills an empty folder, and returns the key. ``columns`` are those of the metadata that go along.

    Objects go into a COCO file for each split, and classes of the whole image into ``metadata.csv``.
    """
    numbers = {own: n for n, own in enumerate(_shuffled(sorted(set(filter(None, patients.values())))), 1)}
    images = _shuffled([(split, record) for split, records in dataset.splits.items() for record in records])
    files: dict[str, dict[int, tuple[str, Record]]] = {split: {} for split in dataset.splits}
    has_objects, key, rows = DETECT in dataset.tasks, [], []
    for number, (split, record) in enumerate(track(images, "Copying"), 1):
        file, image, patient = f"{split}/{number:05}.png", read_image(record.path), patients[record.path]
        _save_pixels(image.pixels, folder / file)
        files[split][number] = file, record
        row: dict[str, Any] = {"file": file, "split": split} | ({"patient": numbers[patient]} if patient else {})
        if not has_objects:
            row["label"] = LIST_SEPARATOR.join(dataset.names[label] for label in record.tags)
        rows.append(row | _geometry(image.facts) | {column: record.metadata.get(column) for column in columns})
        key.append(SharedImage(file, record.name, row.get("patient"), patient, int(seems_to_hold_text(image.pixels))))
    header = list(dict.fromkeys(column for row in rows for column in row))
    write_table(folder / METADATA, [header, *(map(row.get, header) for row in rows)])
    for split, own in files.items() if has_objects else ():
        _write_coco(folder / "annotations" / f"instances_{split}.json", own, dataset)
    return key
