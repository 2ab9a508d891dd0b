"""Image and mask folders: ``images`` beside ``masks``, or ``<name>_mask.png`` beside each image."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from dinodental.console import track
from dinodental.data.formats.mask_layout import ImageNames, MaskFolders, masks_among
from dinodental.data.formats.source import MASK_TASKS, Source
from dinodental.errors import UserError, some
from dinodental.files import read_json, read_text
from dinodental.images.layout import common_folder, list_files, paired_root, set_root
from dinodental.images.mask_files import (
    COLOUR,
    FOREGROUND,
    is_inverted,
    is_lossy,
    palette_greys,
    read_mask,
    value_name,
    values_in,
)
from dinodental.images.reading import is_image, size_of
from dinodental.structures.records import IGNORED, Category, Dataset, MaskFile, Record

NAME_ROW = re.compile(r'^[ "]*(\d+)[ "]*[,;\t][ "]*(\w[^"\r\n]*?)[ ",;\t]*\r?$', re.MULTILINE)
MAX_CLASSES = 64  # more values than this are a smoothed edge or a photograph, not classes

type Owners = dict[Path, list[Path]]  # for each mask, the images that it could belong to


def _owners(images: Sequence[Path], masks: Sequence[Path], folders: dict[Path, Path]) -> Owners:
    """``folders`` has the folder of masks for each folder of images."""
    served: dict[Path, list[Path]] = {}
    for image in images:
        served.setdefault(folders[image.parent], []).append(image)
    names = {folder: ImageNames(own) for folder, own in served.items()}
    return {mask: names[mask.parent].owners(mask) if mask.parent in names else [] for mask in masks}


def _by_layout(layout: MaskFolders, pictures: Sequence[Path]) -> tuple[list[Path], Owners, list[Path]]:
    """The images, the masks that are read, and the pictures in the other folders of masks."""
    outside = [picture for picture in pictures if not layout.is_among_masks(picture)]
    beside = set() if layout.wanted else masks_among([p for p in outside if layout.of(p.parent) == p.parent])
    images = [picture for picture in outside if picture not in beside]
    chosen = {own[0] for own in layout.choices.values()}
    apart = [picture for picture in pictures if not chosen.isdisjoint(picture.parents)]
    owners = _owners(images, [*apart, *sorted(beside)], {folder: layout.of(folder) for folder in layout.filled})
    return images, owners, sorted(set(pictures) - {*images, *owners})


def find(top: Path, files: list[Path], wanted: str | None = None) -> list[Source]:
    """``wanted`` is the name of the folders of masks to read."""
    pictures = [path for path in files if is_image(path)]
    _, owners, _ = _by_layout(MaskFolders(top, pictures, wanted), pictures)
    pairs = {(own[0].parent, mask.parent) for mask, own in owners.items() if own}
    roots = {paired_root(images, masks, top) for images, masks in pairs}
    if len(roots) > 1 and len({(root.parent, re.sub(r"\d+", "", root.name)) for root in roots}) == 1:
        roots = {set_root(common_folder(roots), top)}  # a folder a patient
    return [Source(partial(read, wanted=wanted) if wanted else read, root) for root in sorted(roots)]


def _within_set(source: Source, wanted: str | None) -> tuple[list[Path], Owners]:
    layout = MaskFolders(source.root, source.images, wanted)
    for folder, choices in layout.choices.items():
        if len(choices) > 1:
            raise UserError(
                f"{folder}: has masks in several folders ({some((choice.name for choice in choices), 8)}), which are "
                f"not merged. Choose one, as with --labels {choices[0].name}."
            )
    images, owners, others = _by_layout(layout, source.images)
    if names := sorted({layout.name_of(picture) for picture in others} - {"SegmentationObject"}):
        message = f"has more masks in {some(names, 8)}, which were not read. To read them instead: --labels {names[0]}."
        source.warn(source.root, message)
    return images, owners


def _apart(source: Source) -> tuple[list[Path], Owners]:
    """Where the user or a public set's description says which folders hold the masks."""
    places = [part.labels for part in source.parts] or [source.label_folder or source.root]
    masks = [path for place in places for path in list_files(place) if is_image(path)]
    if source.label_folder in (None, source.image_folder) and not source.parts:
        layout = MaskFolders(source.root, masks)
        masks = sorted({*filter(layout.is_among_masks, masks), *masks_among(masks)})
    images = sorted(set(source.images) - set(masks))
    folders = source.label_folders(images, source.image_folder or source.root, ("masks", "mask", "labels", "label"))
    return images, _owners(images, masks, folders)


def _pairs(source: Source, wanted: str | None) -> dict[Path, Path]:
    """Each image's mask. Leftovers on either side are reported."""
    is_told = source.parts or source.label_folder or source.image_folder
    images, owners = _apart(source) if is_told else _within_set(source, wanted)
    pairs: dict[Path, Path] = {}
    for mask, own in owners.items():
        if len(own) > 1:
            source.error(mask, f"could belong to {own[0].name} or to {own[1].name}. Rename or remove one of them.")
        elif own and (first := pairs.setdefault(own[0], mask)) != mask:
            source.error(mask, f"is a second mask for its image, beside {first.name}. Keep one.")
    source.warn_of([image for image in images if image not in pairs], "images have no mask, and were left out")
    source.warn_of([mask for mask, own in owners.items() if not own], "masks have no image")
    return dict(sorted(pairs.items()))


def listed_names(root: Path) -> dict[int, str]:
    """The names in Roboflow's ``_classes.csv``, whose rows are a pixel value and a class, in CVAT's
    ``labelmap.txt``, whose rows are a class and its colour, or in nnU-Net's ``dataset.json``."""
    names: dict[int, str] = {}
    if (path := root / "labelmap.txt").is_file():
        for name, *colour in re.findall(r"^([^#:\n]+):(\d+),(\d+),(\d+)", read_text(path), re.MULTILINE):
            red, green, blue = map(int, colour)
            names[red if red == green == blue else COLOUR + (red << 16 | green << 8 | blue)] = name.strip()
    if (path := root / "dataset.json").is_file() and isinstance(content := read_json(path), dict):
        labels = content.get("labels")
        for pair in labels.items() if isinstance(labels, dict) else ():
            value, name = map(str, pair if pair[0].isdecimal() else pair[::-1])  # its first version has them so
            if value.isdecimal():
                names[int(value)] = name
    for path in sorted([*root.glob("_classes.csv"), *root.glob("*/_classes.csv")]):
        for value, name in NAME_ROW.findall(read_text(path)):
            if names.setdefault(int(value), name) != name:
                raise UserError(f"{path}: names the value {value} {name}, which is {names[int(value)]} elsewhere.")
    return names


def _meanings(source: Source, path: Path, values: list[int]) -> dict[int, int]:
    """The set's value for each of the file's. A public set says which it has, be they palette indices or greys."""
    expected = {0, *source.names}
    if not source.names or set(values) <= expected:
        return {value: value for value in values if value}
    greys = palette_greys(path)
    if not all(greys.get(value) in expected for value in values):
        raise UserError(
            f"{path}: has the values {some(values, 8)}, but {source.title} has {some(sorted(expected), 8)}."
        )
    return {value: greys[value] for value in values if greys[value]}


def _read_pair(source: Source, record: Record, path: Path) -> tuple[MaskFile, bool]:
    """The mask, with the set's values in the place of its classes; and whether it looks like a negative."""
    mask = read_mask(path)
    values = values_in(mask)
    if len(values) > MAX_CLASSES + 1:
        raise UserError(f"{path}: has {len(values)} values, too many to be classes. Export it with no smoothing.")
    try:
        upright = source.frame(record, size_of(mask)) == record.size
    except ValueError:
        sizes = ("{} x {}".format(*size) for size in (size_of(mask), record.size))
        message = "is {}, but its image is {}. A mask must have its image's size.".format(*sizes)
        raise UserError(f"{path}: {message}") from None
    return MaskFile(path, _meanings(source, path, values), 1 if upright else record.orientation), is_inverted(
        mask, source.rules.ignored
    )


def read(source: Source, wanted: str | None = None) -> Dataset:
    found: list[tuple[Record, MaskFile]] = []
    inverted: set[Path] = set()
    for image, path in track(_pairs(source, wanted).items(), "Reading masks"):
        try:
            if record := source.record(image):
                mask, is_negative = _read_pair(source, record, path)
                found.append((record, mask))
                if is_negative:
                    inverted.add(path)
        except UserError as error:
            source.fail(path, error)
    source.warn_of([m.path for _, m in found if is_lossy(m.path)], "masks are JPEG, and were split at half brightness")
    _report_negatives(source, [mask for _, mask in found], inverted)
    classes = _classes(source, [list(mask.labels.values()) for _, mask in found])
    labels = {c.id: index for index, c in enumerate(classes)} | dict.fromkeys(source.rules.ignored, IGNORED)
    records = [replace(r, mask=replace(m, labels={v: labels[own] for v, own in m.labels.items()})) for r, m in found]
    return source.dataset("masks", classes, [(source.split_of(r.path), r) for r in records], MASK_TASKS)


def _report_negatives(source: Source, masks: list[MaskFile], inverted: set[Path]) -> None:
    others = [mask.path for mask in masks if mask.path not in inverted]
    if len(inverted) <= len(others):
        source.warn_of(sorted(inverted), "masks look like the negative of the others, marked where those are 0")
        return
    source.warn(source.root, "most masks are marked up to their edges, like negatives. Check that 0 is the background.")
    source.warn_of(others, "masks look like the negative of the others, 0 where those are marked")


def _classes(source: Source, per_mask: list[list[int]]) -> list[Category]:
    values = sorted({value for values in per_mask for value in values} - source.rules.ignored)
    if per_mask and not values:
        source.error(
            source.root, "its masks have no foreground at all: every pixel is 0. Check how they were exported."
        )
    if len(values) > MAX_CLASSES:
        source.error(source.root, f"its masks have {len(values)} values ({some(values)}), too many to be classes.")
    if values == [1, 255] and all(len(values) < 2 for values in per_mask) and not source.rules.content:
        source.warn(source.root, "some masks use 1 and others 255. If both mean one thing, merge them with --classes.")
    alone = len(values) == 1 and value_name(values[0]) not in source.rules.known
    names = source.names or listed_names(source.root)
    return [Category(names.get(value, FOREGROUND if alone else value_name(value)), value) for value in values]
