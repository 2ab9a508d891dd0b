"""Recognising a set's format. Each module here reads one format, and its ``find`` lists the sets in a folder."""

import os
from pathlib import Path

from dinodental.data.formats import coco, yolo
from dinodental.data.formats.source import Source
from dinodental.data.layout import is_structural, list_files
from dinodental.data.records import Dataset
from dinodental.errors import UserError, some

READERS = {".json": coco.read, ".yaml": yolo.read, ".yml": yolo.read}


def _existing(path: str | Path) -> Path:
    if not Path(path).exists():
        raise UserError(f"{path}: there is no such folder or file. Check the path.")
    return Path(os.path.abspath(path))


def read(
    data: str | Path | None, images: str | Path | None, labels: str | Path | None, names: dict[int, str]
) -> Dataset:
    """Reads the set that DATA, ``--images`` and ``--labels`` describe. ``names`` come from ``--classes``."""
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
    else:
        source = _only(path, _find(path, list_files(path)))
    source.image_folder, source.names = image_folder, names
    return source.read(source)


def _from_file(path: Path) -> Source:
    if path.suffix.lower() not in READERS:
        raise UserError(f"{path}: is not a label file ({', '.join(READERS)}). Give the set's folder.")
    root = path.parent.parent if is_structural(path.parent.name) and path.suffix.lower() == ".json" else path.parent
    return Source(READERS[path.suffix.lower()], root, [path])


def _from_label_folder(folder: Path) -> Source:
    files = list_files(folder)
    if described := coco.find(folder, files):
        return _only(folder, described)
    return Source(yolo.read, folder, label_folder=folder)


def _find(top: Path, files: list[Path]) -> list[Source]:
    """Sets with a file that describes them, and then sets known by their layout alone where those are not."""
    found = [*yolo.find(top, files), *coco.find(top, files)]
    for find in (yolo.find_bare,):
        free = [file for file in files if not any(file.is_relative_to(source.root) for source in found)]
        found += find(top, free)
    return found


def _only(top: Path, sources: list[Source]) -> Source:
    if not sources:
        raise UserError(
            f"{top}: holds no labels in a known format (YOLO or COCO). Name them with --images and --labels."
        )
    if len(sources) > 1:
        roots = [source.root for source in sources]
        paths = [s.labels[0] if s.labels and (roots.count(s.root) > 1 or s.root == top) else s.root for s in sources]
        listed = some(sorted(os.path.relpath(path, top) for path in paths), 20)
        raise UserError(f"{top}: holds several sets. Name one of them: {listed}.")
    return sources[0]
