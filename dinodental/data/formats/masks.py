"""Image and mask folders: ``images`` beside ``masks``, or ``<name>_mask.png`` beside each image."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from dinodental.console import track
from dinodental.data.formats.label_maps import PER_IMAGE, LabelMap, read_label_map
from dinodental.data.formats.mask_layout import ImageNames, MaskFolders, is_preview, masks_among
from dinodental.data.formats.mask_values import MAX_CLASSES, StoredMask, as_published, meanings_of
from dinodental.data.formats.source import Source
from dinodental.errors import UserError, some
from dinodental.images.class_maps import UNSCORED, class_map, regions_in
from dinodental.images.layout import common_folder, list_files, paired_root, set_root
from dinodental.images.mask_files import FOREGROUND, is_lossy, read_mask, value_name
from dinodental.images.reading import is_image, size_of
from dinodental.structures.names import is_background, is_class, is_ignore
from dinodental.structures.records import IGNORED, Category, Dataset, MaskFile, Record
from dinodental.structures.task_names import FOR_MASKS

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
    pictures = [picture for picture in pictures if not is_preview(picture)]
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
    are_numbered = len({(root.parent, re.sub(r"\d+", "", root.name)) for root in roots}) == 1
    if len(roots) > 1 and (are_numbered or all((root / PER_IMAGE).is_file() for root in roots)):
        roots = {set_root(common_folder(roots), top)}  # a folder a patient, or LabelMe's folder an image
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


def _refuse_channels(source: Source, pairs: dict[Path, Path], images: list[Path]) -> None:
    """nnU-Net keeps each channel of an image in a file of its own, and its mask would get only the first."""
    present = set(images) - pairs.keys()
    for image in pairs:
        if image.stem.endswith("_0000") and (second := image.with_stem(f"{image.stem[:-4]}0001")) in present:
            source.error(
                image,
                f"is one channel of an image, and {second.name} is another. Channel files are not read: "
                "save each image as one grey or RGB file that ends in _0000.",
            )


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
    _refuse_channels(source, pairs, images)
    source.warn_of([image for image in images if image not in pairs], "images have no mask, and were left out")
    source.warn_of([mask for mask, own in owners.items() if not own], "masks have no image")
    return dict(sorted(pairs.items()))


def _read_pair(source: Source, record: Record, path: Path) -> tuple[Record, StoredMask]:
    """The record with its mask file, whose values have no classes yet."""
    pixels = read_mask(path)
    stored = StoredMask.of(path, pixels)
    try:
        upright = source.frame(record, size_of(pixels)) == record.size
    except ValueError:
        sizes = ("{} x {}".format(*size) for size in (size_of(pixels), record.size))
        message = "is {}, but its image is {}. A mask must have its image's size.".format(*sizes)
        raise UserError(f"{path}: {message}") from None
    return replace(record, mask=MaskFile(path, {}, 1 if upright else record.orientation)), stored


def _read_pairs(source: Source, wanted: str | None) -> list[tuple[Record, StoredMask]]:
    found = []
    for image, path in track(_pairs(source, wanted).items(), "Reading masks"):
        try:
            if record := source.record(image):
                found.append(_read_pair(source, record, path))
        except UserError as error:
            source.fail(path, error)
    return found


def _with_labels(record: Record, labels: dict[int, int]) -> Record:
    return replace(record, mask=record.mask and replace(record.mask, labels=labels))


def _not_classes(values: set[int], names: dict[int, str]) -> tuple[set[int], set[int]]:
    """The values that are background, and those that are ignored. 0 is a class only beside another background."""
    background = {value for value in values if is_background(names.get(value, ""))}
    if 0 not in names or not any(map(is_background, names.values())):
        background.add(0)
    return background, {value for value in values - background if is_ignore(names.get(value, ""))}


def read(source: Source, wanted: str | None = None) -> Dataset:
    found = _read_pairs(source, wanted)
    records, masks = [record for record, _ in found], [mask for _, mask in found]
    source.warn_of([m.path for m in masks if is_lossy(m.path)], "masks are JPEG, and were split at half brightness")
    listed = LabelMap() if source.names else read_label_map(source.root)
    meanings = as_published(masks, dict(source.names), source.title) if source.names else meanings_of(masks, listed)
    values = {value for table in meanings.tables for value in table.values()}
    background, ignored = _not_classes(values, meanings.names | source.rules.names)
    ignored |= source.rules.ignored
    classes = _classes(source, sorted(values - background - ignored), meanings.names, meanings.tables)
    places = {category.id: place for place, category in enumerate(classes)} | dict.fromkeys(ignored, IGNORED)
    labels = [{own: places[value] for own, value in table.items() if value in places} for table in meanings.tables]
    _report_negatives(source, masks, labels)
    records = [_with_labels(record, own) for record, own in zip(records, labels, strict=True)]
    legend = _legend(classes, source.rules.names, background, ignored)
    if listed.regions:
        classes, records, legend = _as_regions(source, listed.regions, classes, records)
    dataset = source.dataset("masks", classes, [(source.split_of(r.path), r) for r in records], FOR_MASKS)
    return replace(dataset, legend=legend)


def _legend(classes: list[Category], given: dict[int, str], background: set[int], ignored: set[int]) -> str:
    """``given`` are the names in ``--classes``."""
    names = dict.fromkeys(sorted(background), "background") | {c.id: given.get(c.id, c.name) for c in classes}
    names |= dict.fromkeys(sorted(ignored), "ignored")
    parts = [f"{value_name(v)} is {'a class' if name == value_name(v) else name}" for v, name in names.items()]
    return f"In the masks, {', '.join(parts)}. --classes can change that."


def _as_regions(
    source: Source, regions: dict[str, list[int]], by_value: list[Category], records: list[Record]
) -> tuple[list[Category], list[Record], str]:
    """Labels that are unions of values overlap, as a tooth and its lesion do, so they are read as objects."""
    regions = {name: values for name, values in regions.items() if is_class(name)}
    if unnamed := {category.id for category in by_value}.difference(*regions.values()):
        source.error(source.root, f"its masks have values that no label in dataset.json has: {some(sorted(unnamed))}.")
    places = [[n for n, category in enumerate(by_value, 1) if category.id in own] for own in regions.values()]
    converted = []
    for record in records:
        painted = class_map(record)
        objects = [
            replace(region, layer=-len(values))  # the narrower label lies on top
            for label, values in enumerate(regions.values())
            for region in regions_in(np.isin(painted, places[label]), label)
        ]
        ignored = regions_in(painted == UNSCORED, IGNORED)
        converted.append(replace(record, annotations=tuple(objects), ignored=tuple(ignored), mask=None))
    parts = [f"{name} is {' and '.join(map(str, values))}" for name, values in regions.items()]
    classes = [Category(name, number) for number, name in enumerate(regions, 1)]
    return classes, converted, f"In the masks, {', '.join(parts)}. A pixel with two labels shows the narrower one."


def _report_negatives(source: Source, masks: list[StoredMask], labels: list[dict[int, int]]) -> None:
    negatives: list[Path] = []
    others: list[Path] = []
    for mask, own in zip(masks, labels, strict=True):
        marked = [value for value, label in own.items() if label != IGNORED]
        (negatives if mask.is_negative(marked) else others).append(mask.path)
    if len(negatives) <= len(others):
        source.warn_of(negatives, "masks look like the negative of the others, marked where those are 0")
        return
    source.warn(source.root, "most masks are marked up to their edges, like negatives. Check that 0 is the background.")
    source.warn_of(others, "masks look like the negative of the others, 0 where those are marked")


def _classes(source: Source, values: list[int], names: dict[int, str], tables: list[dict[int, int]]) -> list[Category]:
    if tables and not values:
        source.error(
            source.root, "its masks have no foreground at all: every pixel is 0. Check how they were exported."
        )
    if len(values) > MAX_CLASSES:
        source.error(source.root, f"its masks have {len(values)} values ({some(values)}), too many to be classes.")
    if values == [1, 255] and not any({1, 255} <= set(own.values()) for own in tables) and not source.rules.content:
        source.warn(source.root, "some masks use 1 and others 255. If both mean one thing, merge them with --classes.")
    alone = len(values) == 1 and value_name(values[0]) not in source.rules.known
    return [Category(names.get(value, FOREGROUND if alone else value_name(value)), value) for value in values]
