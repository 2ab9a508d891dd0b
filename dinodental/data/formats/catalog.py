"""Records to and from Detectron2's catalogs."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from dinodental.data.formats.source import annotated, object_tasks
from dinodental.errors import UserError
from dinodental.images.class_maps import BACKGROUND, UNSCORED, with_objects
from dinodental.images.layout import split_named
from dinodental.images.mask_files import read_mask, values_in
from dinodental.images.reading import image_size, size_of
from dinodental.structures.outlines import checked_annotation, parse_segmentation, shape_of
from dinodental.structures.records import IGNORED, Annotation, Category, Dataset, MaskFile, Problem, Record
from dinodental.structures.task_names import FOR_MASKS


def register(name: str, dataset: Dataset) -> list[str]:
    """Registers each split as ``<name>_<split>``, and returns those names."""
    names = {split: f"{name}_{split}" for split in dataset.splits}
    for taken in set(names.values()) & set(DatasetCatalog.list()):
        raise UserError(f"{taken}: is already in Detectron2's catalog. Choose another name.")
    for split, records in dataset.splits.items():
        DatasetCatalog.register(names[split], partial(to_dicts, records))
        MetadataCatalog.get(names[split]).set(
            **metadata_of(dataset),
            dinodental_dataset=replace(
                dataset, source=names[split], splits={split: records}, problems=[], numbering={}
            ),
        )
    return list(names.values())


def metadata_of(dataset: Dataset) -> dict[str, Any]:
    ids = {category.id: index for index, category in enumerate(dataset.classes)}
    return {"thing_classes": dataset.names, "thing_dataset_id_to_contiguous_id": ids}


def to_dicts(records: list[Record]) -> list[dict[str, Any]]:
    return [
        {
            "file_name": str(record.path),
            "image_id": number if record.image_id is None else record.image_id,
            "width": record.size[0],
            "height": record.size[1],
            "annotations": _annotations(with_objects(record)),
            "pos_category_ids": sorted(record.labels),
        }
        for number, record in enumerate(records, 1)
    ]


def _annotations(record: Record) -> list[dict[str, Any]]:
    """Detectron2 has crowds for the ignored regions that have a class, and nothing for the others."""
    crowds = [_to_dict(region, True) for region in record.ignored if region.label != IGNORED]
    return [*(_to_dict(annotation, False) for annotation in record.annotations), *crowds]


def _to_dict(annotation: Annotation, is_crowd: bool) -> dict[str, Any]:
    outline = shape_of(annotation)
    return {
        "category_id": annotation.label,
        "bbox": list(annotation.box),
        "bbox_mode": BoxMode.XYXY_ABS,
        "iscrowd": int(is_crowd),
        "segmentation": outline if isinstance(outline, dict) else [points.ravel().tolist() for points in outline],
    }


def is_registered(name: str) -> bool:
    return name in DatasetCatalog


def read_catalog(name: str) -> Dataset:
    """Any set in the catalog, as one split."""
    metadata = MetadataCatalog.get(name)
    if ours := metadata.get("dinodental_dataset"):
        return ours
    try:
        items = DatasetCatalog.get(name)
    except (OSError, AssertionError) as error:
        raise UserError(f"{name}: is in Detectron2's catalog, but its files cannot be read ({error}).") from None
    split = split_named(name) or "train"
    if items and "sem_seg_file_name" in items[0] and not any(item.get("annotations") for item in items):
        return _read_semantic(name, split, items, metadata)
    names = metadata.get("thing_classes")
    if not names:
        raise UserError(f"{name}: has no class names. Set MetadataCatalog.get({name!r}).thing_classes.")
    ids = {index: user_id for user_id, index in metadata.get("thing_dataset_id_to_contiguous_id", {}).items()}
    classes = [Category(text, ids.get(index, index)) for index, text in enumerate(names)]
    problems: list[Problem] = []
    records = [_to_record(item, len(classes), problems) for item in items]
    return Dataset(name, "catalog", classes, {split: records}, object_tasks(records, Path(name), problems), problems)


def _read_semantic(name: str, split: str, items: list[dict[str, Any]], metadata: Any) -> Dataset:
    """Detectron2's masks hold places in ``stuff_classes``, whose first we take for the background."""
    names = metadata.get("stuff_classes", [])
    if len(names) < 2:
        raise UserError(f"{name}: needs MetadataCatalog.get({name!r}).stuff_classes, with the {BACKGROUND} first.")
    labels = {value: value - 1 for value in range(1, len(names))} | {metadata.get("ignore_label", UNSCORED): IGNORED}
    records = []
    for item in items:
        image, path = Path(item["file_name"]), Path(item["sem_seg_file_name"])
        mask, size = read_mask(path), image_size(image)
        values = set(values_in(mask)) - ({0} - labels.keys())
        if size_of(mask) != size or not values <= labels.keys():
            raise UserError(f"{path}: has another size than its image, or values that are not in stuff_classes.")
        records.append(Record(image, image.as_posix(), size, mask=MaskFile(path, {v: labels[v] for v in values})))
    classes = [Category(text, value) for value, text in enumerate(names) if value]
    return Dataset(name, "catalog", classes, {split: records}, FOR_MASKS)


def _to_record(item: dict[str, Any], class_count: int, problems: list[Problem]) -> Record:
    path = Path(item["file_name"])
    size = image_size(path)
    if (item.get("width", size[0]), item.get("height", size[1])) != size:
        problems.append(Problem(path, "error", f"is {size[0]} x {size[1]}, which is not the size in the catalog."))
    shapes = []
    for row, entry in enumerate(item.get("annotations", []), 1):

        def warn(message: str, row: int = row) -> None:
            problems.append(Problem(path, "warning", f"annotation {row}: {message}."))

        if not 0 <= entry["category_id"] < class_count:
            warn(f"class {entry['category_id']} is not declared, so the object was left out")
            continue
        try:
            box = BoxMode.convert(list(entry["bbox"]), BoxMode(entry["bbox_mode"]), BoxMode.XYXY_ABS)
            outline = parse_segmentation(entry.get("segmentation"), size)
            shape = checked_annotation(entry["category_id"], tuple(box), outline, size, warn)
            shapes.append((shape, bool(entry.get("iscrowd"))))
        except ValueError as error:
            problems.append(Problem(path, "error", f"annotation {row}: {error}."))
    return annotated(Record(path, path.as_posix(), size, image_id=item.get("image_id")), shapes, size)
