"""Image and mask folders: ``images`` beside ``masks``, or ``<name>_mask.png`` beside each image."""

import re
from dataclasses import replace
from pathlib import Path

from dinodental.console import track
from dinodental.data.formats.source import MASK_TASKS, Source, stem_key
from dinodental.data.images import is_image, size_of
from dinodental.data.layout import IMAGE_FOLDERS, label_folder, list_files, paired_root, split_of
from dinodental.data.mask_files import FOREGROUND, is_lossy, read_mask, value_name, values_in
from dinodental.data.records import IGNORED, Category, Dataset, MaskFile, Record
from dinodental.errors import UserError, some

MASK_FOLDERS = ("masks", "mask", "labels", "label", "annotations")
MASK_SUFFIX = re.compile(r"[_.-]mask$")
MOST_CLASSES = 64  # more values than this are a smoothed edge or a photograph, not classes


def _is_mask(path: Path, top: Path) -> bool:
    kinds = [part for part in map(str.lower, path.relative_to(top).parts) if part in (*MASK_FOLDERS, *IMAGE_FOLDERS)]
    return bool(MASK_SUFFIX.search(path.stem.lower())) or (bool(kinds) and kinds[-1] in MASK_FOLDERS)


def find(top: Path, files: list[Path]) -> list[Source]:
    pictures = [path for path in files if is_image(path)]
    masks = {path for path in pictures if _is_mask(path, top)}
    with_masks = {path.parent for path in masks}
    pairs = {
        folder: label_folder(folder, top, MASK_FOLDERS) for folder in {p.parent for p in pictures if p not in masks}
    }
    roots = {paired_root(folder, other, top) for folder, other in pairs.items() if other in with_masks}
    return [Source(read, root) for root in sorted(roots)]


def _pairs(source: Source) -> dict[Path, Path]:
    """Each image's mask. Leftovers on either side are reported."""
    top = source.image_folder or source.root
    masks = [path for path in list_files(source.label_folder or source.root) if is_image(path)]
    if source.label_folder in (None, source.image_folder):
        masks = [path for path in masks if _is_mask(path, source.root)]
    by_key: dict[tuple[Path, str], Path] = {}
    for mask in masks:
        if (first := by_key.setdefault((mask.parent, MASK_SUFFIX.sub("", stem_key(mask)[1])), mask)) != mask:
            source.error(mask, f"is a second mask for one image, beside {first.name}. Keep one.")
    images = sorted(set(source.images) - set(masks))
    folders = source.label_folders(images, top, MASK_FOLDERS)
    pairs = source.pair(images, folders, by_key)
    source.warn_of([image for image in images if image not in pairs], "images have no mask, and were left out")
    source.warn_of(sorted(set(masks) - set(pairs.values())), "masks have no image")
    return pairs


def read(source: Source) -> Dataset:
    found: list[tuple[Record, Path, list[int]]] = []
    for image, path in track(_pairs(source).items(), "Reading masks"):
        try:
            mask = read_mask(path)
        except UserError as error:
            source.fail(path, error)
            continue
        record, values = source.record(image), values_in(mask)
        if record and size_of(mask) != record.size:
            sizes = ("{} x {}".format(*size) for size in (size_of(mask), record.size))
            source.error(path, "is {}, but its image is {}. A mask must have its image's size.".format(*sizes))
        elif len(values) > MOST_CLASSES + 1:
            source.error(path, f"has {len(values)} values, too many to be classes. Export it with no smoothing.")
        elif record:
            found.append((record, path, [value for value in values if value]))
    source.warn_of(
        [path for _, path, _ in found if is_lossy(path)], "masks are JPEG, and were split at half brightness"
    )
    classes = _classes(source, [values for _, _, values in found])
    labels = {category.id: index for index, category in enumerate(classes)} | dict.fromkeys(
        source.rules.ignored, IGNORED
    )
    records = [replace(record, mask=MaskFile(path, {v: labels[v] for v in values})) for record, path, values in found]
    top = source.image_folder or source.root
    return source.dataset("masks", classes, [(split_of(r.path.parent, top), r) for r in records], MASK_TASKS)


def _classes(source: Source, per_mask: list[list[int]]) -> list[Category]:
    values = sorted({value for values in per_mask for value in values} - source.rules.ignored)
    if per_mask and not values:
        source.error(
            source.root, "its masks have no foreground at all: every pixel is 0. Check how they were exported."
        )
    if len(values) > MOST_CLASSES:
        source.error(source.root, f"its masks have {len(values)} values ({some(values)}), too many to be classes.")
    if values == [1, 255] and all(len(values) < 2 for values in per_mask) and not source.rules.content:
        source.warn(source.root, "some masks use 1 and others 255. If both mean one thing, merge them with --classes.")
    alone = len(values) == 1 and value_name(values[0]) not in source.rules.known
    return [Category(FOREGROUND if alone else value_name(value), value) for value in values]
