"""Which images a YOLO set has in each split, and what it means that one has no label file."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from dinodental.data.formats.source import Source
from dinodental.errors import UserError
from dinodental.files import read_text
from dinodental.images.layout import SPLITS, folded_parts, list_files, shared_ending, split_named
from dinodental.images.reading import is_image
from dinodental.structures.names import name_key

MISSING_LABELS = "missing_labels"  # our own key in data.yaml
MEANINGS = {"healthy": True, "unlabelled": False, "unlabeled": False}  # whether such an image is kept
MOST_MISSING = 1 / 3  # the share of the images that may lack a label file with no word on why
LARGE_SPLIT = 30  # images, from which that share also holds for a split alone

type Splits = dict[str | None, list[Path]]


def images_by_split(source: Source, description: Path | None, content: dict[str, Any]) -> Splits:
    splits: Splits = {}
    entries = {SPLITS[key]: value for key, value in content.items() if key in SPLITS and value not in ("", "null", "~")}
    if not entries:  # Darknet's lists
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


def _declared(file: Path, setting: Any, folder: Path) -> bool | None:
    """Whether ``missing_labels`` calls the folder's images healthy. It has one word, or a word for each folder."""
    words = setting if isinstance(setting, dict) else {".": setting} if setting else {}
    if not all(name_key(str(word)) in MEANINGS for word in words.values()):
        raise UserError(f"{file}: `{MISSING_LABELS}` should be healthy or unlabelled, or lines like `folder: healthy`.")
    for above in map(folded_parts, (folder, *folder.parents)):
        for name in sorted(words, key=len, reverse=True):
            if (parts := folded_parts(name)) and shared_ending(above, parts) == len(parts):
                return MEANINGS[name_key(words[name])]
    return MEANINGS[name_key(words["."])] if "." in words else None


def without_unlabelled(
    source: Source, splits: Splits, labelled: Mapping[Path, Path], file: Path, setting: Any
) -> Splits:
    """YOLO takes an image with no label file for healthy. Where many have none, they may just not be labelled yet,
    so ``missing_labels`` must say which. That is ``setting``, from the YAML ``file``."""
    folders = {image.parent for images in splits.values() for image in images}
    declared = {folder: _declared(file, setting, folder) for folder in folders}
    left_out = {i for images in splits.values() for i in images if i not in labelled and declared[i.parent] is False}
    if labelled.keys().isdisjoint(splits.get("test", [])):  # a test split whose labels are withheld
        left_out |= {image for image in splits.get("test", []) if declared[image.parent] is None}
    splits = {split: [image for image in images if image not in left_out] for split, images in splits.items()}
    everything = [image for images in splits.values() for image in images]
    doubtful = {image for image in everything if image not in labelled and declared[image.parent] is None}
    source.warn_of(sorted(left_out), "images have no label file, and were left out as unlabelled")
    cure = (
        f"If they are healthy, add the line `{MISSING_LABELS}: healthy` to {file}, or give each an empty label file. "
        f"If they are not labelled yet, add `{MISSING_LABELS}: unlabelled`, which leaves them out."
    )
    if bare := {image.parent for image in doubtful} - {image.parent for image in labelled}:
        source.error(min(bare), f"none of these images has a label file. {cure}")
        return splits
    for images in (everything, *(own for own in splits.values() if len(own) >= LARGE_SPLIT)):
        if len(own := sorted(doubtful.intersection(images))) > MOST_MISSING * len(images):
            source.error(
                own[0].parent, f"{len(own)} of {len(images)} images have no label file, such as {own[0].name}. {cure}"
            )
            return splits
    source.warn_of(sorted(doubtful), "images have no label file, and count as healthy")
    return splits
