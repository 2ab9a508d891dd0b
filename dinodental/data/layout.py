"""What folder and file names mean: which files count, which split they are in, and where a set begins."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
IMAGE_FOLDERS = frozenset({"images", "image", "img", "imgs"})
LABEL_FOLDERS = frozenset({"labels", "label", "annotations", "masks", "mask"})
FILLER_WORDS = frozenset({"data", "set", "split"})


def is_output(folder: Path) -> bool:
    """Whether ``train`` or ``predict`` wrote the folder."""
    return (folder / "run.json").is_file() or ((folder / "index.html").is_file() and (folder / "overlays").is_dir())


def _is_junk(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def list_files(root: Path) -> list[Path]:
    """All files below ``root``, sorted, without hidden files, archive litter and dinodental's own outputs."""
    found: list[Path] = []
    for parent, folders, names in os.walk(root, followlinks=True):
        here = Path(parent)
        above = {folder.resolve() for folder in (here, *here.parents)}  # a link to one of these is a loop
        folders[:] = [
            name
            for name in folders
            if not (_is_junk(name) or is_output(here / name) or (here / name).resolve() in above)
        ]
        found += [here / name for name in names if not _is_junk(name)]
    return sorted(found)


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.lower())


def split_named(name: str) -> str | None:
    """The split in a name such as ``valid``, ``train2017`` or ``instances_val.json``, if it names just one."""
    named = {SPLITS[word] for word in words(name) if word in SPLITS}
    return named.pop() if len(named) == 1 else None


def is_structural(name: str) -> bool:
    """Whether a folder's name tells only of a split or a kind of file, and so not of a set or a class."""
    found = set(words(name))
    return bool(found - FILLER_WORDS) and found <= {*SPLITS, *IMAGE_FOLDERS, *LABEL_FOLDERS, *FILLER_WORDS}


def split_of(folder: Path, root: Path) -> str | None:
    """The split that the folders from ``root`` down to ``folder`` name."""
    parts = folder.relative_to(root).parts if folder.is_relative_to(root) else ()
    return next(filter(None, (split_named(part) for part in parts if is_structural(part))), None)


def set_root(folder: Path, top: Path) -> Path:
    """Climbs out of folders such as ``train/images``, but not above ``top``."""
    while folder != top and is_structural(folder.name):
        folder = folder.parent
    return folder


def label_folder(folder: Path, top: Path, names: Sequence[str]) -> Path:
    """Where the labels of a folder's images are: under one of ``names`` beside the nearest ``images``, or with them."""
    for parent in (folder, *folder.parents):
        if parent == top:
            break
        if parent.name.lower() in IMAGE_FOLDERS:
            siblings = {path.name.lower(): path for path in parent.parent.iterdir() if path.is_dir()}
            if sibling := next(filter(None, map(siblings.get, names)), None):
                return sibling / folder.relative_to(parent)
    return folder


def paired_root(images: Path, labels: Path, top: Path) -> Path:
    """The root of the set that has these two folders."""
    return set_root(Path(os.path.commonpath([images, labels])), top)


def name_within(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def fold(text: str) -> str:
    """The form in which names of files and classes are compared: no case, and macOS's accents as everyone else's."""
    return unicodedata.normalize("NFC", text).strip().casefold()


def folded_parts(name: str | PurePath) -> tuple[str, ...]:
    """The parts of a path that a label file gives, whichever system wrote it."""
    return tuple(part for part in PurePosixPath(fold(str(name)).replace("\\", "/")).parts if part != "..")


def shared_ending(a: tuple[str, ...], b: tuple[str, ...]) -> int:
    pairs = zip(reversed(a), reversed(b), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


class ImageIndex:
    """Finds the image that a label file means by a name, a relative path or a path on another machine."""

    def __init__(self, images: Iterable[Path], root: Path) -> None:
        self.root = root
        self.by_name: dict[str, list[Path]] = {}
        for path in images:
            for key in (fold(path.name), fold(path.stem)):
                self.by_name.setdefault(key, []).append(path)

    def find(self, name: str, label_file: Path, split: str | None) -> Path:
        """Raises LookupError, with the cause, where no image or more than one fits."""
        parts = folded_parts(name)

        def fit(path: Path) -> tuple[int, bool, int, bool]:
            return (
                shared_ending(folded_parts(path), parts),
                split is not None and split_of(path.parent, self.root) == split,
                len(os.path.commonpath([path.parent, label_file.parent])),
                name.endswith(path.name),
            )

        ranked = sorted(self.by_name.get(parts[-1], []) if parts else [], key=fit, reverse=True)
        if not ranked:
            raise LookupError(f"the image {name} is not under {self.root}. Add it, or name its folder with --images")
        if len(ranked) > 1 and fit(ranked[0]) == fit(ranked[1]):
            raise LookupError(f"{name} could be {ranked[0]} or {ranked[1]}. Name the right folder with --images")
        return ranked[0]
