"""YOLO: a text file an image, a row an object, with or without a ``data.yaml``."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from dinodental.console import track
from dinodental.data.formats.classes import parse_names
from dinodental.data.formats.source import Source, stem_key
from dinodental.errors import UserError
from dinodental.files import read_text, read_yaml
from dinodental.images.layout import SPLITS, label_folder, list_files, paired_root, split_named
from dinodental.images.reading import is_image
from dinodental.structures.names import name_key
from dinodental.structures.outlines import CLIPPED, checked_annotation
from dinodental.structures.records import Annotation, Box, Category, Dataset, Polygons, Record, Size

NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
LABEL_FOLDERS = ("labels", "label", "annotations")
LARGEST_FRACTION = 1.5  # a coordinate beyond this is no fraction of the image that overshot
MANY_CLIPPED = 0.05  # of a split's objects


def _describes_set(path: Path) -> bool:
    if path.suffix.lower() not in (".yaml", ".yml"):
        return False
    try:
        keys = {key.lower() for key in read_yaml(path)}
    except UserError:  # a damaged data.yaml is for `read` to report
        return path.stem.lower() in ("data", "dataset") or "yolo" in path.stem.lower()
    return bool(keys & SPLITS.keys()) or ("names" in keys and path.stem.lower() in ("data", "dataset"))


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
    if description and "kpt_shape" in content:
        raise UserError(
            f"{description}: describes keypoints, which would be misread as polygons. Export boxes or polygons."
        )
    names = dict(source.names) or _names(source, description, content)
    if source.rules.strict or not names:  # the rules give these their names later
        names = {number: f"class {number}" for number in source.rules.names} | names
    records = [
        (split, record)
        for split, images in _images_by_split(source, description, content).items()
        for record in _read_split(source, split, images, names)
    ]
    if not names:
        names = {label: f"class {label}" for _, record in records for label in record.labels}
        source.warn(source.root, "no file names the classes, so they go by number. Name them with --classes.")
    classes = [Category(names[number], number) for number in sorted(names)]
    places = {category.id: place for place, category in enumerate(classes)}
    return source.dataset_of_shapes("yolo", classes, [(split, record.relabel(places)) for split, record in records])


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


def _images_by_split(source: Source, description: Path | None, content: dict[str, Any]) -> dict[str | None, list[Path]]:
    splits: dict[str | None, list[Path]] = {}
    entries = {SPLITS[key]: value for key, value in content.items() if key in SPLITS and value not in ("", "null", "~")}
    if not description:  # Darknet's lists
        lists = {SPLITS[p.stem.lower()]: p for p in source.root.glob("*.txt") if p.stem.lower() in SPLITS}
        if {"train", "val"} <= lists.keys() and not source.parts:
            return {split: _listed_images(source, path, split) for split, path in lists.items()}
    if not description or not entries or source.image_folder:
        for image in source.images:
            splits.setdefault(source.split_of(image), []).append(image)
        return splits
    for split, value in entries.items():
        for entry in map(str, value if isinstance(value, list) else [value]):
            target = next(_places(description.parent, str(content.get("path", "")), entry), None)
            if target:
                splits.setdefault(split, []).extend(_listed_images(source, target, split))
            else:
                report = source.warn if split == "test" else source.error
                report(description, f"its {split} images, {entry}, are not found from the folder of this file.")
    if "val" in splits and splits["val"] == splits.get("train"):
        source.warn(description, "gives the same images for train and val, so its val was set aside.")
        del splits["val"]
    return splits


def _places(folder: Path, base: str, entry: str) -> Iterator[Path]:
    """The existing places that an entry may mean, best first. Those beside the YAML file come before its ``path``,
    which is often someone else's, and before Roboflow's ``../train``, which has a ``..`` too many."""
    parts = PurePosixPath(entry.replace("\\", "/")).parts or (".",)
    last_split = max((index for index, part in enumerate(parts) if split_named(part)), default=len(parts) - 1)
    tails = [parts[start:] for start in range(last_split + 1) if parts[start] not in ("..", "/")]
    spellings = [
        tuple(word if SPLITS.get(part.lower()) == split else part for part in tail)
        for tail in tails
        for word, split in SPLITS.items()
    ]
    written = folder / base / Path(*parts)
    near = [written] if written.resolve().is_relative_to(folder.resolve()) else []
    if parts[0] in ("..", "/") and not (parts[0] == ".." and parts[1:] and parts[1].lower() in SPLITS):
        near.append(folder / Path(*parts))  # it leaves the set on purpose
    for place in (*near, *(folder.joinpath(*tail) for tail in tails + spellings), written):
        if place.exists():
            yield place.resolve() if ".." in place.parts else place


def _listed_images(source: Source, target: Path, split: str) -> list[Path]:
    """Those in a folder; the image itself; or those that a text file lists."""
    if target.is_dir():
        return [path for path in list_files(target) if is_image(path)]
    if is_image(target):
        return [target]
    images = []
    for row, line in enumerate(read_text(target).splitlines(), 1):
        try:
            if name := line.strip().strip('"'):
                images.append(_listed_image(source, name, target, split))
        except LookupError as error:
            source.error(target, f"row {row}: {error}.")
    return list(dict.fromkeys(images))


def _listed_image(source: Source, name: str, listing: Path, split: str) -> Path:
    """A relative path starts at the list. An absolute one may lead to the set that this one was copied from."""
    written = Path(os.path.abspath(listing.parent / name.replace("\\", "/")))
    exists = os.path.isfile(written) and is_image(written)
    if exists and (written.is_relative_to(source.root) or not Path(name).is_absolute()):
        return written
    if exists and not source.index.best(name, listing, split):
        return written
    return source.index.find(name, listing, split)


def _read_split(source: Source, split: str | None, images: list[Path], names: dict[int, str]) -> list[Record]:
    folders = source.label_folders(images, source.image_folder or source.root, LABEL_FOLDERS)
    texts = {
        stem_key(path): path
        for folder in set(folders.values())
        for path in sorted(folder.glob("[!.]*.txt", case_sensitive=False))
        if path.name.lower() not in NAME_FILES
    }
    label_files = source.pair(images, folders, texts)
    if images and not label_files:
        report = source.error if split == "train" or len(images) == len(source.images) else source.warn
        folder = images[0].parent
        report(folder, f"none of these images has a label file in {folders[folder]}, so they cannot be used.")
        return []
    source.warn_of([i for i in images if i not in label_files], "images have no label file, and count as healthy")
    present = {
        name_key(name)
        for folder in folders
        for path in folder.iterdir()
        if is_image(path)
        for name in (path.stem, path.name)
    }
    source.warn_of([text for (_, stem), text in texts.items() if stem not in present], "label files have no image")
    before = len(source.problems)
    records = [
        replace(record, annotations=_read_rows(source, label_files[image], record.size, names))
        if image in label_files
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


def _read_rows(source: Source, path: Path, size: Size, names: dict[int, str]) -> tuple[Annotation, ...]:
    def warn(row: int, message: str) -> None:
        source.warn(path, f"row {row}: {message}.")

    try:
        lines = read_text(path).splitlines()
    except UserError as error:
        source.fail(path, error)
        return ()
    annotations = []
    for row, line in enumerate(lines, 1):
        try:
            if numbers := row_numbers(line):
                label, box, outline = parse_row(numbers, size)
                if names and label not in names:
                    warn(row, f"class {label} is not declared, so the object was left out")
                else:
                    annotations.append(checked_annotation(label, box, outline, size, partial(warn, row)))
        except ValueError as error:
            source.error(path, f"row {row}: {error}. Correct or remove the row.")
    return tuple(filter(None, annotations))


def row_numbers(line: str) -> list[float]:
    """Commas separate values in a row that has decimal points, and are decimal commas in a row that has none."""
    line = line.partition("#")[0]
    fields = re.findall(r"[^\s;,]+" if "." in line else r"[^\s;]+", line)
    for text in fields:
        if not re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", text):
            raise ValueError(f"{text[:30]!r} is not a number")
    return [float(text.replace(",", ".")) for text in fields]


def parse_row(numbers: list[float], size: Size) -> tuple[int, Box | None, Polygons | None]:
    label, *values = numbers
    if not label.is_integer() or label < 0:
        raise ValueError(f"it should start with a class number, and starts with {label:g}")
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"it has {len(values)} values after the class; a box has 4, and a polygon 3 or more x y pairs")
    if (largest := max(map(abs, values))) > LARGEST_FRACTION:
        raise ValueError(f"{largest:g} looks like pixels, but YOLO takes fractions of the image, from 0 to 1")
    points = np.reshape(values, (-1, 2)) * size
    if len(points) > 2:
        return int(label), None, [points]
    centre, extent = points
    return int(label), (*(centre - extent / 2), *(centre + extent / 2)), None
