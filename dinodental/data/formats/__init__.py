"""Recognising a set's format. Each module here reads one format, and its ``find`` lists the sets in a folder."""

import os
from pathlib import Path

from dinodental.data.classes import ClassRules
from dinodental.data.formats import coco, folders, label_csv, masks, yolo
from dinodental.data.formats.source import Source
from dinodental.data.images import is_image
from dinodental.data.layout import LABEL_FOLDERS, list_files
from dinodental.data.records import Dataset
from dinodental.errors import UserError, some

READERS = {".json": coco.read, ".yaml": yolo.read, ".yml": yolo.read, ".csv": label_csv.read, ".tsv": label_csv.read}


def _existing(path: str | Path) -> Path:
    if not Path(path).exists():
        raise UserError(f"{path}: there is no such folder or file. Check the path.")
    return Path(os.path.abspath(path))


def read(data: str | Path | None, images: str | Path | None, labels: str | Path | None, rules: ClassRules) -> Dataset:
    """Reads the set that DATA, ``--images`` and ``--labels`` describe."""
    target = labels or data
    if target is None:
        raise UserError("No data was given. Name a folder or a label file, or give --images and --labels.")
    folder = _existing(data) if data else None
    path, image_folder = _existing(target), _existing(images) if images else None
    if labels and not image_folder and folder and folder.is_dir():
        image_folder = folder
    if path.is_file():
        source = _from_file(path)
    elif labels and image_folder:
        source = _from_label_folder(path)
        if source.read is yolo.read and folder and folder.is_dir():  # DATA may still name the classes
            source.labels = [file for other in yolo.find(folder, sorted(folder.iterdir()))[:1] for file in other.labels]
    else:
        source = _only(path, _find(path, list_files(path)))
    source.image_folder, source.rules = image_folder, rules
    return source.read(source)


def _from_file(path: Path) -> Source:
    if path.suffix.lower() not in READERS:
        raise UserError(f"{path}: is not a label file ({', '.join(READERS)}). Give the set's folder.")
    root = (
        path.parent.parent
        if path.parent.name.lower() in LABEL_FOLDERS and READERS[path.suffix.lower()] is not yolo.read
        else path.parent
    )
    return Source(READERS[path.suffix.lower()], root, [path])


def _from_label_folder(folder: Path) -> Source:
    files = list_files(folder)
    if described := coco.find(folder, files) or label_csv.find(folder, files):
        return _only(folder, described)
    has_rows = any(file.suffix.lower() == ".txt" and file.name.lower() not in yolo.NAME_FILES for file in files)
    return Source(masks.read if any(map(is_image, files)) and not has_rows else yolo.read, folder, label_folder=folder)


def _find(top: Path, files: list[Path]) -> list[Source]:
    """The surest signs of a set come first, and each later format looks only where no set has been found."""
    found = [*yolo.find(top, files), *coco.find(top, files)]
    for find in (yolo.find_bare, masks.find, label_csv.find, folders.find):
        more = find(top, [file for file in files if not any(file.is_relative_to(source.root) for source in found)])
        if find is folders.find and found:  # a stray folder of pictures beside a set is not a second set
            more = [source for source in more if source.root != top and folders.class_count(source) > 1]
        found += more
    return found


def _only(top: Path, sources: list[Source]) -> Source:
    if not sources:
        raise UserError(
            f"{top}: holds no labels as YOLO, COCO, masks, class folders or CSV. Name them with --images and --labels."
        )
    if len(sources) > 1:
        roots = [source.root for source in sources]
        paths = [s.labels[0] if s.labels and (roots.count(s.root) > 1 or s.root == top) else s.root for s in sources]
        listed = some(sorted(os.path.relpath(path, top) for path in paths), 20)
        raise UserError(f"{top}: holds several sets. Name one of them: {listed}.")
    return sources[0]
