"""Which pictures of a set are masks, and whose: by the names of folders, and of files."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from dinodental.images.layout import FILLER_WORDS, IMAGE_FOLDERS, SPLITS, folder_split, spaced
from dinodental.structures.names import name_key

MASK_WORDS = (  # best first
    *(
        "masks",
        "mask",
        "labels",
        "label",
        "annotations",
        "segmentationclass",
        "segmentationclasspng",
        "annotation",
        "ann",
        "annot",
        "gt",
    ),
    *("gts", "groundtruth", "truth", "segmentation", "segmentations", "seg", "segs", "targets", "manual"),
    *("colors", "colours", "segmentationobject", "segmentationobjectpng"),
)
IMAGE_WORDS = IMAGE_FOLDERS | {"inputs", "original", "originals", "radiographs", "xrays", "xray", "photos", "scans"}
IDLE_WORDS = FILLER_WORDS | {"ground", "dir"}
MASK_SUFFIX = re.compile(r"[_.-]mask$")
MASK_IN_STEM = re.compile(r"(?<![a-z])(masks?|seg|segmentation|gt|label|anno?|annotation)(?![a-z])")
IMAGE_IN_STEM = re.compile(r"(?<![a-z])(image|img)(?![a-z])|_0000$")  # nnU-Net numbers an image's channels


def is_preview(picture: Path) -> bool:
    """Whether it is one of the pictures in which LabelMe shows the labels on their image."""
    return picture.stem == "label_viz" or picture.parent.name.endswith(("ClassVisualization", "ObjectVisualization"))


def _tokens(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", spaced(name))


def _kind(folder: Path) -> str | None:
    """``masks`` or ``images``, by the last word that tells; but ``mask_images`` holds masks."""
    told = [word for word in _tokens(folder.name) if word in MASK_WORDS or word in IMAGE_WORDS]
    if not told:
        return None
    return "masks" if told[-1] in MASK_WORDS or {"mask", "masks"} & set(told) else "images"


def _qualifiers(folder: Path) -> set[str]:
    """What ``train_images_cut`` and ``train_masks_cut`` share."""
    return {SPLITS.get(word, word) for word in _tokens(folder.name)} - {*MASK_WORDS, *IMAGE_WORDS, *IDLE_WORDS}


def _rank(folder: Path) -> int:
    ranks = [MASK_WORDS.index(word) for word in _tokens(folder.name) if word in MASK_WORDS]
    return min(ranks, default=len(MASK_WORDS))


class MaskFolders:
    """The folders of masks below ``top``. ``wanted`` is the name of those to read, where there is a choice."""

    def __init__(self, top: Path, pictures: Sequence[Path], wanted: str | None = None) -> None:
        self.wanted = wanted
        self.filled = {picture.parent for picture in pictures}
        self.children: dict[Path, list[Path]] = {}
        below = {above for folder in self.filled for above in (folder, *folder.parents) if top in above.parents}
        for folder in sorted(below):
            self.children.setdefault(folder.parent, []).append(folder)
        self.all: set[Path] = set()  # whether they are read or not
        self.choices: dict[Path, list[Path]] = {}  # for a folder of images; several, where nothing tells which
        for folder in sorted({top, *below}):
            if self.all.isdisjoint((folder, *folder.parents)):
                self._pair_within(folder)

    def _is_wanted(self, folder: Path) -> bool:
        own = [word for word in _tokens(folder.name) if word not in SPLITS]
        return self.wanted is not None and own == [word for word in _tokens(self.wanted) if word not in SPLITS]

    def _pair_within(self, parent: Path) -> None:
        children = self.children.get(parent, [])
        masks = [child for child in children if _kind(child) == "masks" or self._is_wanted(child)]
        images = [child for child in children if child not in masks and _kind(child) == "images"]
        images += [  # train/ beside train_masks/
            child
            for child in children
            if not _kind(child) and folder_split(child.name) and _qualifiers(child) in map(_qualifiers, masks)
        ]
        if not images and parent in self.filled:
            masks = [mask for mask in masks if not _qualifiers(mask) or self._is_wanted(mask)]
            if found := self._candidates(parent, masks):
                self.all.update(masks)
                self.choices[parent] = sorted(found, key=_rank)[:1]
        elif images:
            self.all.update(masks)
            self._pair_siblings(images, masks)

    def _pair_siblings(self, images: list[Path], masks: list[Path]) -> None:
        free = [mask for mask in masks if _qualifiers(mask) not in map(_qualifiers, images)]
        has_plain_pair = False
        for folder in sorted(images, key=lambda folder: len(_qualifiers(folder))):
            own = _qualifiers(folder)
            if has_plain_pair and any(word.isalpha() and word not in SPLITS for word in own):
                continue  # images_cut/ beside images/ has the same pictures again
            same = sorted((mask for mask in masks if _qualifiers(mask) == own), key=_rank)
            others = [mask for mask in free if folder_split(mask.name) == folder_split(folder.name)]
            found = self._candidates(folder, same if self.wanted else same[:1]) or self._candidates(folder, others)
            if found:
                self.choices[folder] = found
                has_plain_pair = has_plain_pair or not own

    def _candidates(self, images: Path, masks: Iterable[Path]) -> list[Path]:
        """A folder that only has a folder for each reader or each labelling stands for those."""
        found = []
        for mask in masks:
            inner = self.children.get(mask, [])
            mirrored = {child.name for child in inner} & {child.name for child in self.children.get(images, [])}
            found += inner if images in self.filled and mask not in self.filled and not mirrored else [mask]
        return [mask for mask in found if self._is_wanted(mask)] if self.wanted else found

    def is_among_masks(self, picture: Path) -> bool:
        return not self.all.isdisjoint(picture.parents)

    def name_of(self, mask: Path) -> str:
        """What ``wanted`` would have to be for this mask to be read."""
        folder = next(above for above in mask.parents if above in self.all)
        inner = [choice for choices in self.choices.values() for choice in choices if choice.parent == folder]
        return mask.relative_to(folder).parts[0] if inner else folder.name

    def of(self, folder: Path) -> Path:
        """Where the masks of a folder's images are: with them, if in no folder of their own."""
        for above in (folder, *folder.parents):
            if above in self.choices:
                return self.choices[above][0] / folder.relative_to(above)
        return folder


def _without(word: re.Pattern[str], stem: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", word.sub("", stem)))


class ImageNames:
    """The images of one folder, by the names that their masks may have."""

    def __init__(self, images: Iterable[Path]) -> None:
        self.exact: dict[str, list[Path]] = {}
        self.loose: dict[str, list[Path]] = {}
        for image in images:
            for name in {name_key(image.stem), name_key(image.name)}:
                self.exact.setdefault(name, []).append(image)
            self.loose.setdefault(_without(IMAGE_IN_STEM, name_key(image.stem)), []).append(image)

    def owners(self, mask: Path) -> list[Path]:
        """For ``a.png``, ``a_mask.png`` or ``a_mask_2.png``, the image ``a``; for ``mask_1.png``, ``image_1``."""
        stem = name_key(mask.stem)
        words = list(MASK_IN_STEM.finditer(stem))
        before = stem[: words[-1].start()].rstrip(" _.-") if words else stem
        return self.exact.get(stem) or self.exact.get(before) or self.loose.get(_without(MASK_IN_STEM, stem), [])


def masks_among(pictures: Sequence[Path]) -> set[Path]:
    """Those that are named as masks, and lie with their images."""
    named = {picture for picture in pictures if MASK_IN_STEM.search(name_key(picture.stem))}
    sure = {picture for picture in named if MASK_SUFFIX.search(name_key(picture.stem))}
    by_folder: dict[Path, list[Path]] = {picture.parent: [] for picture in named}
    for picture in pictures:
        if picture.parent in by_folder and picture not in named:
            by_folder[picture.parent].append(picture)
    names = {folder: ImageNames(images) for folder, images in by_folder.items()}
    return sure | {picture for picture in named if names[picture.parent].owners(picture)}
