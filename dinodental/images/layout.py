"""What folder and file names mean: which files count, which split they are in, and where a set begins."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath
from urllib.parse import unquote

from dinodental.errors import UserError
from dinodental.files import read_json
from dinodental.images.reading import OTHER_PICTURE_SUFFIXES
from dinodental.structures.names import name_key

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
NNUNET_SPLITS = {"tr": "train", "val": "val", "ts": "test"}
IMAGE_FOLDERS = frozenset({"images", "image", "img", "imgs", "jpegimages", "jepgimages", "input"})
LABEL_FOLDERS = frozenset({"labels", "label", "annotations", "ann", "masks", "mask", "segmentationclass"})
FILLER_WORDS = frozenset({"data", "set", "split"})
RUN_TOGETHER = {
    **{f"{kind}{short}": f"{kind}_{split}" for kind in ("images", "labels") for short, split in NNUNET_SPLITS.items()},
    **{f"{split}annot": f"{split}_annot" for split in SPLITS},
}
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{6,8}__|^[0-9a-f]{8}-")  # which Label Studio puts before a file's name
MANIFEST = "review/files.json"  # lists what `predict` wrote in its folder
REPORTS = {  # each command's own file, its page, and the rest
    "inspection.json": ("index.html",),
    "scores.json": (
        *("report.html", "figures", "scores.csv", "confusion.csv", "cases.csv", "tooth_cases.csv"),
        *("subgroups.csv", "folds.csv"),
    ),
    "comparison.json": ("report.html", "figures", "comparison.csv", "subgroups.csv"),
    "agreement.json": ("report.html", "agreement.csv", "disagreements.csv"),
    "audit.csv": ("report.html",),
}


def predicted_files(folder: Path) -> list[str]:
    """What an earlier ``predict`` wrote in the folder, as paths from it."""
    try:
        names = read_json(folder / MANIFEST)
    except UserError:  # there is none, or it is damaged
        return []
    names = [name for name in names if isinstance(name, str)] if isinstance(names, list) else []
    return [name for name in names if not Path(name).is_absolute() and ".." not in Path(name).parts]


def _reports(names: Sequence[str]) -> set[str]:
    """What the other commands wrote in a folder that has these files."""
    return {name for mark, others in REPORTS.items() if {mark, others[0]} <= set(names) for name in (mark, *others)}


def is_junk(name: str) -> bool:
    return name.startswith((".", "~$")) or name == "__MACOSX"


def list_files(root: Path) -> list[Path]:
    """All files below ``root``, sorted, without hidden files, archive litter and dinodental's own outputs."""
    return sorted(walk_files(root))


def walk_files(root: Path, skips: Callable[[Path], bool] = lambda folder: False) -> Iterator[Path]:
    """The files of ``list_files`` one by one and in no order, without the folders that ``skips`` names."""
    for parent, folders, names in os.walk(root, followlinks=True):
        here = Path(parent)
        above = {folder.resolve() for folder in (here, *here.parents)}  # a link to one of these is a loop
        ours = {name.partition("/")[0] for name in predicted_files(here)} | _reports(names)
        folders[:] = [
            name
            for name in folders
            if not (
                is_junk(name)
                or name in ours
                or skips(here / name)
                or (here / name / "run.json").is_file()
                or (here / name).resolve() in above
            )
        ]
        yield from (here / name for name in names if not is_junk(name) and name not in ours)


def spaced(name: str) -> str:
    """In lower case, and with nnU-Net's ``imagesTr`` and CamVid's ``trainannot`` as two words."""
    name = name.lower()
    return RUN_TOGETHER.get(name, name)


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", spaced(name))


def split_named(name: str) -> str | None:
    """The split in a name such as ``valid``, ``train2017`` or ``instances_val.json``, if it names just one."""
    named = {SPLITS[word] for word in words(name) if word in SPLITS}
    return named.pop() if len(named) == 1 else None


def folder_split(name: str) -> str | None:
    """Stricter, since folders are also named for people and classes: not ``Val Jones`` or ``cold_test_positive``."""
    own = [word for word in words(name) if word not in FILLER_WORDS | IMAGE_FOLDERS | LABEL_FOLDERS]
    if len(own) > 1 and (" " in name or not {own[0], own[-1]} & (SPLITS.keys() - {"dev", "eval"})):
        return None
    return split_named(name)


def is_structural(name: str) -> bool:
    """Whether a folder's name tells of a split or only of a kind of file, and so not of a set or a class."""
    found = set(words(name)) - FILLER_WORDS
    return bool(folder_split(name)) or (bool(found) and found <= {*IMAGE_FOLDERS, *LABEL_FOLDERS, *SPLITS})


def split_of(folder: Path, root: Path) -> str | None:
    """The split that the folders from ``root`` down to ``folder`` name."""
    parts = folder.relative_to(root).parts if folder.is_relative_to(root) else ()
    return next(filter(None, map(folder_split, parts)), None)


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
        if word := next((word for word in words(parent.name) if word in IMAGE_FOLDERS), None):
            siblings = {path.name.lower(): path for path in parent.parent.iterdir() if path.is_dir()}
            wanted = (parent.name.lower().replace(word, name) for name in names)  # train_images has train_masks
            if sibling := next(filter(None, map(siblings.get, wanted)), None):
                return sibling / folder.relative_to(parent)
    return folder


def common_folder(folders: Iterable[Path]) -> Path:
    """Unlike ``os.path.commonpath``, it also takes folders on two drives."""
    levels = zip(*(folder.parts for folder in folders), strict=False)
    return Path(*(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)))


def paired_root(images: Path, labels: Path, top: Path) -> Path:
    """The root of the set that has these two folders."""
    return set_root(common_folder([images, labels]), top)


def name_within(path: Path, root: Path) -> str:
    if path.anchor != root.anchor:  # on another drive, which no relative path reaches
        return path.as_posix()
    return Path(os.path.relpath(path, root)).as_posix()


def folded_parts(name: str | PurePath) -> tuple[str, ...]:
    """The parts of a path that a label file gives, whichever system wrote it."""
    return tuple(part for part in PurePosixPath(name_key(str(name)).replace("\\", "/")).parts if part != "..")


def shared_ending(a: tuple[str, ...], b: tuple[str, ...]) -> int:
    pairs = zip(reversed(a), reversed(b), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def url_path(name: str) -> str:
    """The path in a URL, still encoded; or the name itself, if it is none. Label Studio has two forms of its own."""
    if local := re.search(r"/data/local-files/?\?d=/*([^&]*)", name):
        return f"/{local[1]}"
    if uploaded := re.search(r"/data/upload/(?:\d+/)?([^?]*)", name):
        return uploaded[1]
    remote = re.match(r"[a-z][a-z0-9]+://[^/]*(/[^?#]*)", name, re.IGNORECASE)
    return remote[1] if remote else name


def _as_uploaded(name: str) -> str:
    """A file's name as Label Studio's server keeps it."""
    return re.sub(r"[^\w.-]", "", name_key(name).replace(" ", "_"))


class ImageIndex:
    """Finds the image that a label file means by a name, a relative path, a URL or a path on another machine."""

    def __init__(self, images: Iterable[Path], root: Path) -> None:
        self.root = root
        self.by_name: dict[str, list[Path]] = {}
        for path in images:
            for key in (name_key(path.name), name_key(path.stem)):
                self.by_name.setdefault(key, []).append(path)
        folders = {path.parent for paths in self.by_name.values() for path in paths}
        self.splits = {folder: split_of(folder, root) for folder in folders}
        self.folder_names = {name_key(folder.name) for folder in folders}

    def _could_be(self, path: Path, name: str, split: str | None) -> bool:
        """Whether a file of the right name is in a folder that fits: another patient's ``front.jpg`` is no stand-in."""
        parts, own_split = folded_parts(name), self.splits[path.parent]
        named = next(filter(None, map(split_named, reversed(parts[-3:-1]))), None)
        shares_folder = bool(shared_ending(folded_parts(path.parent), parts[:-1]))
        expected = named or (split if split in self.splits.values() and not shares_folder else None)
        if expected and own_split and expected != own_split:
            return False
        if shares_folder:
            return True
        is_foreign = parts[0] == "/" or parts[0].endswith(":")
        is_plain = path.parent == self.root or is_structural(path.parent.name)
        return len(parts) == 1 or (parts[-2] not in self.folder_names and (is_foreign or is_plain))

    @cached_property
    def _uploads(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in sorted({path for paths in self.by_name.values() for path in paths}):
            name = _as_uploaded(unquote(path.name))
            for key in {name, UPLOAD_PREFIX.sub("", name)}:
                found.setdefault(key, []).append(path)
        return found

    def _closest(self, name: str, namesakes: Sequence[Path], label_file: Path, split: str | None) -> list[Path]:
        parts = folded_parts(name)

        def fit(path: Path) -> tuple[int, bool, int, bool]:
            return (
                shared_ending(folded_parts(path.parent), parts[:-1]) + (name_key(path.name) == parts[-1]),
                split is not None and self.splits[path.parent] == split,
                len(common_folder([path.parent, label_file.parent]).parts),
                name.endswith(path.name),
            )

        fits = {path: fit(path) for path in namesakes if self._could_be(path, name, split)}
        closest = max(fits.values(), default=None)
        return [path for path in fits if fits[path] == closest]

    def best(self, name: str, label_file: Path, split: str | None, uploaded: bool = False) -> list[Path]:
        """The images that fit the name best. If they were ``uploaded``, either name may have gained a prefix."""
        path = url_path(name)
        for spelling in dict.fromkeys((path, unquote(path))):
            namesakes = self.by_name.get(folded_parts(spelling)[-1], []) if folded_parts(spelling) else []
            if found := self._closest(spelling, namesakes, label_file, split):
                return found
        if not (uploaded and (parts := folded_parts(unquote(path)))):
            return []
        own = _as_uploaded(parts[-1])
        originals = self._uploads.get(UPLOAD_PREFIX.sub("", own), [])
        namesakes = self._uploads.get(own) or [other for other in originals if not UPLOAD_PREFIX.match(other.name)]
        # The export's own `images` says nothing of where the originals are.
        return self._closest(unquote(path).removeprefix("images/"), namesakes, label_file, split)

    def find(self, name: str, label_file: Path, split: str | None, uploaded: bool = False) -> Path:
        """Raises LookupError, with the cause, where no image or more than one fits."""
        found = self.best(name, label_file, split, uploaded)
        if not found and PurePosixPath(name).suffix.lower() in OTHER_PICTURE_SUFFIXES:
            raise LookupError(f"the image {name} is in a format that is not read. Save it as PNG, and rename it here")
        if not found:
            raise LookupError(f"the image {name} is not under {self.root}. Add it, or name its folder with --images")
        if len(found) > 1:
            raise LookupError(f"{name} could be {found[0]} or {found[1]}. Name the right folder with --images")
        return found[0]
