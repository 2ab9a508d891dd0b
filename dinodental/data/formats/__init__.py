"""Recognising a set's format. Each reader's ``find`` lists the sets in a folder, and its ``read`` reads one."""

import os
from collections.abc import Callable
from pathlib import Path

from dinodental.data.formats import (
    coco,
    createml,
    cvat,
    dentex,
    folders,
    label_studio,
    labelme,
    masks,
    ndjson,
    public,
    spreadsheets,
    supervisely,
    unread,
    unreviewed,
    via,
    voc,
    workspace,
    yolo,
)
from dinodental.data.formats.annotators import Annotators
from dinodental.data.formats.classes import ClassRules
from dinodental.data.formats.options import DataOptions
from dinodental.data.formats.shapes import MALFORMED, describe
from dinodental.data.formats.source import Source
from dinodental.data.tables.table import OTHER_WORKBOOKS, TABLE_SUFFIXES
from dinodental.errors import UserError, some
from dinodental.images.layout import LABEL_FOLDERS, list_files
from dinodental.images.reading import is_image, passed_over
from dinodental.structures.records import Dataset

PER_IMAGE = (supervisely, labelme, voc)
BY_CONTENT = (label_studio, via, createml)  # the formats whose JSON is not COCO's
WHOLE_SET = (cvat, *BY_CONTENT, ndjson, spreadsheets)  # and with COCO, those that have one file for many images
PER_IMAGE_SUFFIXES = {reader.FORMAT.suffix for reader in PER_IMAGE}
READERS: dict[str, Callable[[Source], Dataset]] = {
    ".json": dentex.read,
    ".xml": cvat.read,
    **dict.fromkeys(ndjson.SUFFIXES, ndjson.read),
    **dict.fromkeys((".yaml", ".yml"), yolo.read),
    **dict.fromkeys((*TABLE_SUFFIXES, *OTHER_WORKBOOKS), spreadsheets.read),
}
# The surest signs of a set come first, and each later format looks only where no set has been found.
LATER_FINDERS = (
    *(reader.find for reader in PER_IMAGE),
    *(yolo.find_bare, masks.find, *(reader.find for reader in WHOLE_SET), folders.find),
)


def _existing(path: str | Path) -> Path:
    if not os.path.exists(path):
        raise UserError(f"{path}: there is no such folder or file. Check the path.")
    if Path(path).is_file() and Path(path).suffix.lower() in unread.ARCHIVES:
        raise UserError(f"{path}: is an archive. Unzip it, and give the folder that it makes.")
    return Path(os.path.abspath(path))


def read(data: str | Path | None, options: DataOptions) -> Dataset:
    """Reads the set that DATA, ``--images`` and ``--labels`` describe."""
    if not (data or options.labels):
        raise UserError("No data was given. Name a folder or a label file, or give --images and --labels.")
    path = _existing(data) if data else None
    folder = path if path and path.is_dir() else None
    images = _existing(options.images) if options.images else None
    files = list_files(folder) if folder else []
    if folder and not images and (named := _named_labels(folder, files, options.labels)):
        source = named
    else:
        target = _existing(options.labels or data or "")
        images = images or (folder if options.labels else None)
        files = list_files(target) if target.is_dir() and target != folder and not images else files
        source = _source(target, folder, images if options.labels else None, files, options)
    source.image_folder = images
    if images:
        source.parts = ()
    source.annotators = Annotators(options.reader)
    dataset = read_source(source, options.rules)
    places = {source.root, *(record.path.parent for record in dataset.records)}
    nearby = {*files, *(file for place in places for file in place.glob("[!.~]*"))}
    others = sorted(nearby - {*source.labels, options.metadata})
    dataset.problems.extend(passed_over(source.root, others))
    dataset.problems.extend(unread.unread_files(others, labels_too=bool(folder) and not options.labels))
    return dataset


def has_label_files(folder: Path, metadata: str | Path | None = None) -> bool:
    """Whether it has labels other than its folders' names. Raises UserError for files that only look like labels."""
    files = [file for file in list_files(folder) if not metadata or file != Path(os.path.abspath(metadata))]
    if any(source.read is not folders.read or source.title for source in _find(folder, files, None)):
        return True
    unread.refuse_unread(folder, files, [])
    return False


def read_source(source: Source, rules: ClassRules) -> Dataset:
    source.rules = rules
    return unreviewed.mark(source.finish(source.read(source)))


def _named_labels(folder: Path, files: list[Path], labels: str | Path | None) -> Source | None:
    """``--labels folders`` for class folders, or ``--labels NAME`` for one of several folders of masks."""
    if not labels:
        return None
    path = Path(os.path.abspath(labels))
    if str(labels) == unread.CLASS_FOLDERS:
        return _only(folder, folders.find(folder, files), files)
    is_bare_name = len(Path(labels).parts) == 1 and not path.exists()
    if is_bare_name or (path.is_dir() and folder in path.parents):
        found = masks.find(folder, files, wanted=path.name)
        return _only(folder, found, files) if found else None
    return None


def _source(target: Path, folder: Path | None, images: Path | None, files: list[Path], options: DataOptions) -> Source:
    """``images`` is where the images of ``--labels`` are."""
    if target.is_file():
        return _from_file(target, options.rules.variant)
    if not images:
        return _from_folder(target, files, options)
    source = _from_label_folder(target)
    if source.read is yolo.read:  # a data.yaml in DATA, or with the labels, may still name the classes
        nearby = [file for place in (folder, target) if place for file in sorted(place.iterdir())]
        source.labels = [file for other in yolo.find(target, nearby)[:1] for file in other.labels]
    return source


def _from_file(path: Path, variant: str | None) -> Source:
    if path.name == workspace.DESCRIPTION:
        return Source(workspace.read, path.parent, [path])
    suffix = path.suffix.lower()
    if any(suffix == reader.FORMAT.suffix and reader.FORMAT.holds(path) for reader in PER_IMAGE):
        raise UserError(f"{path}: has the labels of one image. Give the set's folder.")
    if suffix in (".yaml", ".yml") and (known := public.find(path.parent, [path], variant)):
        return known[0]
    if suffix not in READERS:
        raise UserError(
            f"{path}: is not a label file (.json, .ndjson, .xml, .yaml, .csv, .xlsx). Give the set's folder."
        )
    reader = next((own.read for own in BY_CONTENT if own.holds(path)), READERS[suffix])
    is_in_label_folder = path.parent.name.lower() in LABEL_FOLDERS and reader is not yolo.read
    return Source(reader, path.parent.parent if is_in_label_folder else path.parent, [path])


def _from_label_folder(folder: Path) -> Source:
    files = list_files(folder)
    for reader in PER_IMAGE:
        if any(reader.FORMAT.holds(file) for file in files if file.suffix.lower() == reader.FORMAT.suffix):
            return Source(reader.read, folder, label_folder=folder)
    if sum(file.suffix.lower() in PER_IMAGE_SUFFIXES for file in files) > 3:  # more than one a split
        _parse_first(files)
    for find in (coco.find, *(reader.find for reader in WHOLE_SET)):
        if described := find(folder, files):
            return _only(folder, described, files)
    has_rows = any(file.suffix.lower() == ".txt" and file.name.lower() not in yolo.NAME_FILES for file in files)
    return Source(masks.read if any(map(is_image, files)) and not has_rows else yolo.read, folder, label_folder=folder)


def _from_folder(top: Path, files: list[Path], options: DataOptions) -> Source:
    if options.metadata in files and not spreadsheets.names_labels(options.metadata):
        files = [file for file in files if file != options.metadata]
    found = _find(top, files, options.rules.variant)
    if len(found) <= 1 and all(source.read is folders.read and not source.title for source in found):
        stems = {stem for file in files if is_image(file) for stem in (file.stem, file.name)}
        _parse_first([file for file in files if file.stem in stems])
        classes = folders.class_names(found[0]) if found else []
        unread.refuse_unread(top, files, classes)
        for source in found:
            source.problems += unread.patients_as_classes(source.root, classes)
    for source in filter(spreadsheets.is_vague_workbook, found):
        for other in folders.find(top, files):
            classes = folders.class_names(other)
            if len(classes) > 1 and not unread.patients_as_classes(other.root, classes):
                raise UserError(
                    f"{top}: could have its labels in {source.labels[0].name}, or in its folders' names. "
                    f"Give --labels {source.labels[0]} or --labels folders."
                )
    return _only(top, found, files)


def _outside(sources: list[Source], files: list[Path]) -> list[Path]:
    roots = tuple(os.path.join(source.root, "") for source in sources)
    return [file for file in files if not str(file).startswith(roots)]


def _find(top: Path, files: list[Path], variant: str | None) -> list[Source]:
    found = workspace.find(top, files)
    known = public.find(top, _outside(found, files), variant)
    if known and variant:
        return known
    found += known
    files = _outside(found, files)
    found += [*yolo.find(top, files), *_reaching_images(coco.find(top, files), top, files)]
    for find in LATER_FINDERS:
        more = _reaching_images(find(top, _outside(found, files)), top, files)
        if find is folders.find and found:  # a stray folder of pictures beside a set is not a second set
            more = [source for source in more if source.root != top and len(folders.class_names(source)) > 1]
        found += more
    return found


def _reaching_images(sources: list[Source], top: Path, files: list[Path]) -> list[Source]:
    """A label file in a folder of its own, such as ``export/``, is for the images around that folder."""
    if any(source.labels for source in sources):
        parents = {file.parent for file in files if is_image(file)}
        filled = parents.union(*(parent.parents for parent in parents))
        for source in sources:
            while source.labels and source.root not in filled and source.root != top and top in filled:
                source.root = source.root.parent
    return sources


def _parse_first(files: list[Path]) -> None:
    """Raises the cause, where label files are there but none could be recognised."""
    for file in [file for file in files if file.suffix.lower() in PER_IMAGE_SUFFIXES][:1]:
        try:
            for reader in (reader for reader in PER_IMAGE if file.suffix.lower() == reader.FORMAT.suffix):
                reader.FORMAT.load(file)
        except MALFORMED as error:
            raise UserError(f"{file}: {describe(error)}.") from None


def _only(top: Path, sources: list[Source], files: list[Path]) -> Source:
    if not sources:
        if archives := [file for file in files if file.suffix.lower() in unread.ARCHIVES]:
            raise UserError(f"{archives[0]}: is an archive. Unzip it, and give the folder that it makes.")
        pictures = "".join(f"\n{problem}" for problem in passed_over(top, files))
        raise UserError(
            f"{top}: holds no labels as YOLO, COCO, VOC, CVAT, Label Studio, LabelMe, Supervisely, VIA, Create ML, "
            f"NDJSON, masks, class folders or CSV. Name them with --images and --labels.{pictures}"
        )
    if len(sources) > 1:
        roots = [source.root for source in sources]
        paths = [s.labels[0] if s.labels and (roots.count(s.root) > 1 or s.root == top) else s.root for s in sources]
        listed = some(sorted(os.path.relpath(path, top) for path in paths), 20)
        raise UserError(f"{top}: holds several sets. Name one of them: {listed}.")
    return sources[0]
