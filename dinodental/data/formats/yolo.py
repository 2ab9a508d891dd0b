"""YOLO: a text file an image, a row an object, with or without a ``data.yaml``."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dinodental.console import track
from dinodental.data.formats.classes import parse_names
from dinodental.data.formats.source import Source, stem_key
from dinodental.data.formats.yolo_layout import MISSING_LABELS, images_by_split, without_unlabelled
from dinodental.data.formats.yolo_rows import KEYPOINTS_UNREAD, Rows, have_keypoints, objects_of_rows, read_rows
from dinodental.errors import UserError
from dinodental.files import read_text, read_yaml
from dinodental.images.layout import SPLITS, label_folder, list_files, paired_root
from dinodental.images.reading import is_image
from dinodental.structures.names import name_key
from dinodental.structures.outlines import CLIPPED
from dinodental.structures.records import Category, Dataset, Record

NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
LABEL_FOLDERS = ("labels", "label", "annotations")
MANY_CLIPPED = 0.05  # of a split's objects


def _describes_set(path: Path) -> bool:
    if path.suffix.lower() not in (".yaml", ".yml"):
        return False
    try:
        content = {key.lower(): value for key, value in read_yaml(path).items()}
    except UserError:  # a damaged data.yaml is for `read` to report
        return path.stem.lower() in ("data", "dataset") or "yolo" in path.stem.lower()
    is_yolos = "names" in content or MISSING_LABELS in content or content.get("task") in ("pose", "segment")
    return bool(content.keys() & SPLITS.keys()) or (is_yolos and path.stem.lower() in ("data", "dataset"))


def find(top: Path, files: list[Path]) -> list[Source]:
    return [Source(read, path.parent, [path]) for path in files if _describes_set(path)]


def find_bare(top: Path, files: list[Path]) -> list[Source]:
    """Sets with no YAML file: images that have a text file of their own name, beside them or under ``labels``."""
    texts = {stem_key(path) for path in files if path.suffix.lower() == ".txt"}
    images = [path for path in files if is_image(path)]
    folders = {folder: label_folder(folder, top, LABEL_FOLDERS) for folder in {image.parent for image in images}}
    labelled = {
        i.parent for i in images if any((folders[i.parent], name_key(name)) in texts for name in (i.stem, i.name))
    }
    darknet = {path.parent for path in files if path.name.lower() == "obj.names"}  # which lies above the images
    roots = {paired_root(folder, folders[folder], top) for folder in labelled}
    return [Source(read, root) for root in sorted({root.parent if root.parent in darknet else root for root in roots})]


def read(source: Source) -> Dataset:
    description = source.labels[0] if source.labels else None
    content = {key.lower(): value for key, value in read_yaml(description).items()} if description else {}
    names = dict(source.names) or _names(source, description, content)
    if source.rules.strict or not names:  # the rules give these their names later
        names = {number: f"class {number}" for number in source.rules.names} | names
    splits = images_by_split(source, description, content)
    files = _label_files(source, list(dict.fromkeys(image for images in splits.values() for image in images)))
    yaml_file = description or source.root / "data.yaml"
    splits = without_unlabelled(source, splits, files, yaml_file, content.get(MISSING_LABELS))
    rows = _without_keypoints(source, {image: read_rows(source, path) for image, path in files.items()}, content)
    records = [(split, r) for split, images in splits.items() for r in _read_split(source, images, rows, files, names)]
    if not names:
        names = {label: f"class {label}" for _, record in records for label in record.labels}
        source.warn(source.root, "no file names the classes, so they go by number. Name them with --classes.")
    classes = [Category(names[number], number) for number in sorted(names)]
    places = {category.id: place for place, category in enumerate(classes)}
    return source.dataset_of_shapes("yolo", classes, [(split, record.relabel(places)) for split, record in records])


def _without_keypoints(source: Source, rows: dict[Path, Rows], content: dict[str, Any]) -> dict[Path, Rows]:
    """Keypoints are cut off where the YAML file declares them, and refused where the rows only look like them."""
    if "kpt_shape" in content or content.get("task") == "pose":
        source.warn(source.labels[0], KEYPOINTS_UNREAD)
        return {image: {line: numbers[:5] for line, numbers in own.items()} for image, own in rows.items()}
    if content.get("task") != "segment" and have_keypoints([row for own in rows.values() for row in own.values()]):
        raise UserError(
            f"{source.root}: its rows look like boxes followed by keypoints, not like polygons. Add a line to its "
            "data.yaml: `task: pose` to read the boxes alone, or `task: segment` if they are polygons."
        )
    return rows


def _names(source: Source, description: Path | None, content: dict[str, Any]) -> dict[int, str]:
    if description and "names" in content:
        names = parse_names(content["names"], description)
        if str(content.get("nc", len(names))) != str(len(names)):
            raise UserError(
                f"{description}: says nc: {content['nc']}, but has {len(names)} names. Correct one of them."
            )
        return names
    listed = {}
    for path in list_files(source.root):
        if path.name.lower() in NAME_FILES:
            listed[path] = {
                n: line.strip() for n, line in enumerate(read_text(path).strip().splitlines()) if line.strip()
            }
    longest = max(listed, key=lambda path: len(listed[path]), default=source.root)
    for path, names in listed.items():
        if not names.items() <= listed[longest].items():
            raise UserError(f"{path}: numbers the classes otherwise than {longest}. Renumber one folder's labels.")
    return listed.get(longest, {})


def _label_files(source: Source, images: list[Path]) -> dict[Path, Path]:
    """The label file of each image that has one."""
    folders = source.label_folders(images, source.image_folder or source.root, LABEL_FOLDERS)
    texts = {
        stem_key(path): path
        for folder in set(folders.values())
        for path in sorted(folder.glob("[!.]*.txt", case_sensitive=False))
        if path.name.lower() not in NAME_FILES
    }
    present = {
        name_key(name)
        for folder in folders
        for path in folder.iterdir()
        if is_image(path)
        for name in (path.stem, path.name)
    }
    source.warn_of([text for (_, stem), text in texts.items() if stem not in present], "label files have no image")
    return source.pair(images, folders, texts)


def _read_split(
    source: Source, images: list[Path], rows: dict[Path, Rows], files: dict[Path, Path], names: dict[int, str]
) -> list[Record]:
    before = len(source.problems)
    records = [
        replace(record, annotations=objects_of_rows(source, files[image], rows[image], record.size, names))
        if image in files
        else record
        for image in track(images, "Reading labels")
        if (record := source.record(image))
    ]
    clipped = [problem.file for problem in source.problems[before:] if CLIPPED in problem.message]
    if len(clipped) > max(3, MANY_CLIPPED * sum(len(record.annotations) for record in records)):
        source.warn(
            clipped[0].parent,
            f"{len(clipped)} objects run past the image. Check that rows give centre and size, not two corners.",
        )
    return records
