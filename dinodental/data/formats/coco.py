"""COCO JSON, with polygons or run lengths: one file for the whole set, or one a split."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from dinodental.data.formats import coco_dialects as dialects
from dinodental.data.formats.classes import join_classes
from dinodental.data.formats.shapes import describe
from dinodental.data.formats.source import Source, annotated, group_label_files, split_of_file, stem_key
from dinodental.errors import UserError
from dinodental.files import read_json
from dinodental.images.layout import is_structural, split_named, words
from dinodental.images.reading import is_image
from dinodental.structures.names import clean_name, name_key
from dinodental.structures.outlines import CLIPPED, checked_annotation, parse_segmentation
from dinodental.structures.records import Annotation, Category, Dataset, Problem, Record, Size

LABEL_WORDS = {"coco", "instances", "annotations", "labels"}
MANY_CLIPPED = 0.05  # of a file's objects


class Listed(NamedTuple):
    record: Record
    frame: Size  # of its labels
    is_stretched: bool = False  # whether Label Studio declared its stored size


type Images = dict[int | str, Listed | None]  # by id; None, if it is unreadable


def _is_coco(path: Path, among_sidecars: bool) -> bool:
    try:
        content = read_json(path)
    except UserError:  # a damaged label file is for `read` to report; any other file is none of our business
        named = split_named(path.stem) or LABEL_WORDS & set(words(path.stem)) or is_structural(path.parent.name)
        return bool(named) and not among_sidecars
    return isinstance(content, dict) and "images" in content and bool({"categories", "annotations"} & content.keys())


def find(top: Path, files: list[Path]) -> list[Source]:
    """Files that are named after an image are another format's, and too many to parse."""
    pictures = {name_key(name) for path in files if is_image(path) for name in (path.stem, path.name)}
    candidates = [path for path in files if path.suffix.lower() == ".json"]
    sidecars = {path for path in candidates if stem_key(path)[1] in pictures and not split_named(path.stem)}
    folders = {path.parent for path in sidecars}  # where a damaged file is more likely one image's than a set's
    return group_label_files(
        read, [p for p in candidates if p not in sidecars and _is_coco(p, p.parent in folders)], top
    )


def whole_number(value: Any) -> int:
    """An id, which spreadsheets and scripts also write as ``3.0`` or ``"3"``."""
    if not float(value).is_integer():
        raise ValueError(f"{value} is not a whole number")
    return int(float(value))


def image_key(value: Any) -> int | str:
    return int(value) if isinstance(value, float) or str(value).isdecimal() else str(value)


def read_categories(content: Any, path: Path) -> list[Category]:
    """The classes of a COCO file, by rising id, without the unused parent class that Roboflow adds."""
    try:
        entries = content["categories"]
        used = {str(entry.get("category_id")) for entry in content.get("annotations", [])}
        parents = {entry.get("supercategory") for entry in entries if entry.get("supercategory") != entry["name"]}
        classes = {
            Category(clean_name(str(entry["name"])), whole_number(entry["id"]))
            for entry in entries
            if str(entry["id"]) in used or not (entry["name"] in parents and entry.get("supercategory") == "none")
        }
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{path}: its `categories` are not COCO's list of ids and names ({describe(error)}).") from None
    if any(entry["name"] is None or not str(entry["name"]).strip() for entry in entries):
        raise UserError(f"{path}: has a category with no name. Give it one.")
    if len({category.id for category in classes}) < len(classes):
        raise UserError(f"{path}: gives one category id to two names. Give each its own.")
    return sorted(classes, key=lambda category: category.id)


def read(source: Source, load: Callable[[Path], Any] = read_json) -> Dataset:
    """``load`` gives a file's content, in COCO's form."""
    classes: list[Category] = []
    numbering: dict[str, list[Category]] = {}
    records: list[tuple[str | None, Record]] = []
    for path in source.labels:
        content = load(path)
        if not isinstance(content, dict) or not isinstance(content.get("images"), list):
            raise UserError(f"{path}: is not a COCO label file, since it has no list of `images`.")
        split = split_of_file(path, source.root)
        if not isinstance(content.get("annotations"), list) or (split == "test" and not content["annotations"]):
            report = source.warn if split == "test" else source.error
            report(path, "has no `annotations`, so its images cannot be used.")
            continue
        own = read_categories(content, path)
        classes, places = join_classes(classes, own)
        labels = {category.id: places[position] for position, category in enumerate(own)}
        from_label_studio = dialects.is_label_studios(content)
        images = _read_images(source, path, content["images"], split, from_label_studio)
        found = _annotate(source, path, content["annotations"], images, labels)
        if from_label_studio:
            bare = [record.path for record in found if not record.annotations]
            source.warn_of(bare, "images count as healthy, but Label Studio also exports those that nobody labelled")
        records += [(split or source.split_of(record.path), record) for record in found]
        numbering[split or "train"] = own
    listed = {record.path for _, record in records} | set(source.annotators.left_out)
    folders = {path.parent for path in listed}
    if not any(problem.severity == "error" for problem in source.problems):
        unlisted = [image for image in source.images if image.parent in folders and image not in listed]
        source.warn_of(unlisted, "images are in no label file that was read, and were left out")
    return replace(source.dataset_of_shapes("coco", classes, records), numbering=numbering)


def _read_images(source: Source, path: Path, entries: list[Any], split: str | None, from_label_studio: bool) -> Images:
    images: Images = {}
    seen = set()
    for row, entry in enumerate(entries, 1):
        try:
            key = image_key(entry["id"])
            if key in images:
                raise ValueError(f"the id {key} is given to two images, so their labels cannot be told apart")
            images[key] = None
            image = source.index.find(str(entry["file_name"]), path, split, uploaded=from_label_studio)
            if image in seen:
                cure = "Export as JSON, and give --reader" if from_label_studio else "Keep one entry"
                raise ValueError(f"{entry['file_name']} is listed twice, as if by two readers. {cure}")
            seen.add(image)
            if record := source.record(image):
                declared = float(entry.get("width") or 0), float(entry.get("height") or 0)
                is_stretched = from_label_studio and record.orientation > 4 and declared == record.size[::-1]
                frame = record.size if is_stretched else source.frame(record, declared)
                images[key] = Listed(replace(record, image_id=key), frame, is_stretched)
        except (LookupError, TypeError, ValueError) as error:
            source.error(path, f"image {row}: {describe(error)}.")
    return images


def _by_image(
    source: Source, path: Path, entries: list[Any], images: Images, labels: dict[int, int]
) -> list[tuple[Listed, list[tuple[int, dialects.Entry]]]]:
    """Each readable image with its entries, by row, of the readers whose labels count."""
    found: dict[int | str, list[tuple[str, tuple[int, dialects.Entry]]]] = {key: [] for key in images}
    for row, entry in enumerate(entries, 1):
        try:
            key, category = image_key(entry["image_id"]), whole_number(entry["category_id"])
        except (KeyError, TypeError, ValueError) as error:
            source.error(path, f"annotation {row}: {describe(error)}.")
            continue
        if key not in images:
            source.warn(path, f"annotation {row}: the image id {key} is not declared, so the object was left out.")
        elif category not in labels:
            source.warn(path, f"annotation {row}: class {category} is not declared, so the object was left out.")
        else:
            found[key].append((dialects.reader_of(entry), (row, entry)))
    chosen = []
    for key, image in images.items():
        if image and (own := source.annotators.choose_objects(image.record.path, found[key])) is not None:
            chosen.append((image, own))
    return chosen


def _annotate(source: Source, path: Path, entries: list[Any], images: Images, labels: dict[int, int]) -> list[Record]:
    def warn(row: int, message: str) -> None:
        source.warn(path, f"annotation {row}: {message}.")

    by_image, before = _by_image(source, path, entries, images, labels), len(source.problems)
    outlined = any(isinstance(entry, dict) and entry.get("segmentation") for entry in entries)
    brushed, brush_masks = dialects.brush_masks_are_crowds(entries), 0
    stretched = [(entry, image.frame) for image, own in by_image if image.is_stretched for _, entry in own]
    boxes_too = dialects.are_boxes_stretched(stretched)
    records = []
    for image, own in by_image:
        shapes: list[tuple[Annotation | None, bool]] = []
        for row, written in own:
            try:
                entry = dialects.stretched_upright(written, image.frame, boxes_too) if image.is_stretched else written
                outline = parse_segmentation(entry.get("segmentation"), image.frame)
                if outlined and not outline:
                    warn(row, "the object has no outline, so its box stands in for it")
                box = dialects.box_of(entry, outline, image.frame, partial(warn, row))
                crowd = bool(int(entry.get("iscrowd") or 0))
                if crowd and brushed and isinstance(outline, dict):
                    crowd, brush_masks = False, brush_masks + 1
                label = labels[whole_number(entry["category_id"])]
                shape = checked_annotation(label, box, outline, image.frame, partial(warn, row))
                shapes.append((shape, crowd or dialects.is_ignored(entry)))
            except (KeyError, TypeError, ValueError) as error:
                source.error(path, f"annotation {row}: {describe(error)}.")
        records.append(annotated(image.record, shapes, image.frame))
    if brush_masks:
        source.warn(path, f"{brush_masks} masks have iscrowd 1, as CVAT marks every brush mask, and count as objects.")
    if not outlined:
        _report_corners(source, path, source.problems[before:], [entry for _, own in by_image for _, entry in own])
    return records


def _report_corners(source: Source, path: Path, problems: list[Problem], entries: list[dialects.Entry]) -> None:
    if any(problem.severity == "error" for problem in problems):
        return
    clipped = sum(CLIPPED in problem.message for problem in problems)
    if clipped > MANY_CLIPPED * len(entries) and dialects.look_like_corners(entries):
        source.warn(path, f"{clipped} boxes run past the image. If they give two corners, add `bbox_mode: 0` to each.")
