"""The papers' public sets: how each download is known, and what a general reader must be told about it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dinodental.data.formats import coco, dentex, folders, masks, supervisely, voc, yolo
from dinodental.data.formats.classes import ClassRules
from dinodental.data.formats.label_maps import read_label_map
from dinodental.data.formats.source import Part, Source
from dinodental.errors import UserError
from dinodental.files import JSON_MEGABYTES, read_bytes, read_text
from dinodental.images.layout import set_root, split_of
from dinodental.structures.names import name_key
from dinodental.structures.records import Dataset, Problem, Record


@dataclass(frozen=True)
class Download:
    """The files below a folder, in which a set is searched for by its marker files."""

    top: Path
    files: list[Path]

    def matching(self, pattern: str) -> list[Path]:
        """The files whose paths end like the pattern, in any letter case."""
        regex = re.compile(f"/(?:{pattern})$", re.IGNORECASE)
        return [path for path in self.files if regex.search(path.as_posix())]

    def above(self, paths: Iterable[Path], levels: int = 0) -> list[Path]:
        """The distinct folders so many levels above the files' own, as far as they are within the top."""
        return sorted({root for path in paths if (root := path.parents[levels]).is_relative_to(self.top)})


@dataclass(frozen=True)
class PublicSet:
    name: str  # in Detectron2's catalogs
    title: str
    find: Callable[[Download, str], Iterator[Source]]  # for a variant, or "" for the default
    splits: Sequence[str]
    variants: Sequence[str] = ()  # the default first

    def sources(self, download: Download, variant: str | None) -> list[Source]:
        found = [replace(s, title=self.title) for s in self.find(download, variant if variant in self.variants else "")]  # type: ignore[arg-type]
        if found and variant and self.variants and variant not in self.variants:
            raise UserError(f"--variant {variant}: {self.title} has {', '.join(self.variants)}.")
        return found


def _mentions(path: Path, *words: str) -> bool:
    content = read_bytes(path, JSON_MEGABYTES).lower()
    return all(word.encode() in content for word in words)


def _each_record(dataset: Dataset, change: Callable[[str, Record], Record]) -> Dataset:
    return replace(dataset, splits={split: [change(split, r) for r in rs] for split, rs in dataset.splits.items()})


def _oralxrays(download: Download, variant: str) -> Iterator[Source]:
    files = download.matching(r"annotations/instances_(train|val|test)2017\.json")
    for root in download.above(files, 1):
        own = sorted((path for path in files if path.parents[1] == root), key=lambda path: "train" not in path.name)
        if _mentions(own[-1], "porcelain crown", "ceramic bridge"):
            yield Source(coco.read, root, own)


def _dentex(download: Download, variant: str) -> Iterator[Source]:
    """The test labels are another task's, in LabelMe's format, and are not read."""
    subset = {"teeth": "quadrant_enumeration", "quadrants": "quadrant"}.get(variant, "quadrant_enumeration_disease")
    for train in download.matching(rf"train_{subset}\.json"):
        # The archives unpack side by side, each perhaps into a folder of its own name.
        root = set_root(train.parents[1], download.top) if train.parent != download.top else download.top
        parts, labels, problems = [Part("train", train.parent, train)], [train], []
        images = [p for p in download.matching(r"xrays/val_\d+\.png") if p.is_relative_to(root)]
        val = [path for path in download.matching(r"validation_triple\.json") if path.is_relative_to(root)]
        if subset.endswith("disease") and images and val:  # only its diseased teeth are labelled
            parts.append(Part("val", images[0].parent, val[0]))
            labels.append(val[0])
        elif subset.endswith("disease") and (images or val):
            message = "has no val split, which takes both validation_data and the separate validation_triple.json."
            problems.append(Problem(root, "warning", message))
        yield Source(dentex.read, root, labels, parts=parts, problems=problems)


ADCD_FOLDERS = {"train": "train", "val": "valid", "test": "test", "external": "test_alte_cabinete/Ext-validation"}
ADCD_REPAIR = {number: number for number in range(14)} | {1: 2, 2: 1, 5: 6, 6: 5, 11: 12, 12: 13}


def _adcd_order(repair: bool, dataset: Dataset) -> Dataset:
    def is_odd(split: str, record: Record) -> bool:
        return split in ("train", "val") and record.path.stem.isdecimal() and 101 <= int(record.path.stem) <= 199

    message = (
        "users report that train and valid files 101 to 199 number the classes otherwise, and 1 to 30 in a third way. "
        + (
            "101 to 199 were renumbered."
            if repair
            else "All are read as published; --variant repaired mends the former."
        )
    )
    dataset.problems.append(Problem(Path(dataset.source), "warning", message))
    return _each_record(dataset, lambda split, r: r.relabel(ADCD_REPAIR) if repair and is_odd(split, r) else r)


def _adcd(download: Download, variant: str) -> Iterator[Source]:
    for legend in download.matching(r"legend\.txt"):
        if _mentions(legend, "implant", "obturation"):
            pairs = re.findall(r"""\(\s*["'“](.+?)["'”]\s*,\s*(\d+)\s*\)""", read_text(legend))
            names = {int(number): name for name, number in pairs}
            if sorted(names) != sorted(ADCD_REPAIR) or len(set(pairs)) != len(names):
                raise UserError(f"""{legend}: should name ADCD's classes 0 to 13 once each, as in ("Implant", 0).""")
            places = {split: legend.parent / folder for split, folder in ADCD_FOLDERS.items()}
            parts = [Part(split, place / "images", place / "labels") for split, place in places.items()]
            finish = partial(_adcd_order, variant == "repaired")
            yield Source(yolo.read, legend.parent, parts=parts, names=names, finish=finish)


def _cariesxrays(download: Download, variant: str) -> Iterator[Source]:
    label_files = download.matching(r"\d{6}\.xml")
    if any(_mentions(path, "<name>decay</name>") for path in label_files[:20]):
        for source in voc.find(download.top, download.files):
            if any(path.is_relative_to(source.root) for path in label_files[:1] + label_files[-1:]):
                yield source


def _alphadent_patients(merge: bool, dataset: Dataset) -> Dataset:
    if merge:
        rules = {"merge": {"Caries": [name for name in dataset.names if name_key(name).startswith("caries")]}}
        dataset = dataset.relabel(*ClassRules(content=rules).map(dataset.classes))
    matches = {record.path: re.match(r"(p\d+)_", record.path.name) for record in dataset.records}
    if odd := tuple(path for path, match in matches.items() if not match):
        message = "images are not named like p001_F_51_001.jpg, so their patients are unknown"
        dataset.problems.append(Problem(odd[0].parent, "warning", message, odd))
    return _each_record(dataset, lambda _, r: replace(r, patient=match[1]) if (match := matches[r.path]) else r)


def _alphadent(download: Download, variant: str) -> Iterator[Source]:
    for path in download.matching(r"yolo_seg_train\.yaml"):
        if _mentions(path, "abrasion", "caries"):
            yield Source(yolo.read, path.parent, [path], finish=partial(_alphadent_patients, variant == "merged"))


DENTALAI_CLASSES = ("Caries", "Cavity", "Crack", "Tooth")


def _dentalai(download: Download, variant: str) -> Iterator[Source]:
    words = [f'"{name.lower()}"' for name in DENTALAI_CLASSES]
    for meta in download.matching(r"meta\.json"):
        if _mentions(meta, *words):
            yield Source(supervisely.read, meta.parent)
    for root in download.above(download.matching(r"train/_annotations\.coco\.json"), 1):
        files = sorted(root.glob("*/_annotations.coco.json"), key=lambda path: path.parent.name != "train")
        if _mentions(files[0], *words):
            yield Source(coco.read, root, files)
    for root in download.above(download.matching(r"train/\d+_jpg\.rf\.\w+_mask\.png"), 1):
        if {*map(name_key, read_label_map(root).values.values())} >= {*map(name_key, DENTALAI_CLASSES)}:
            yield Source(masks.read, root)
        elif "dentalai" in root.name.lower() and not read_label_map(root).values:
            doubt = "has no _classes.csv, so values 1 to 4 are taken for Caries, Cavity, Crack, Tooth. Check 2 and 3."
            names = dict(enumerate(DENTALAI_CLASSES, 1))
            yield Source(masks.read, root, names=names, problems=[Problem(root, "warning", doubt)])


DISEASES = {"caries": "Caries", "impacted": "Impacted tooth", "periodontitis": "Periodontitis"}


def _multicenter(download: Download, variant: str) -> Iterator[Source]:
    """Each disease is a set of its own, since an image has masks for one only."""
    parts: dict[tuple[Path, str], list[Part]] = {}
    for folder in download.above(download.matching(r"(train|test[1-4])/img/\d+\.png"), 1):
        root = set_root(folder, download.top)
        for word in DISEASES:
            if word in root.name.lower() and variant in ("", word) and (folder / "mask").is_dir():
                part = Part(split_of(folder, root) or "train", folder / "img", folder / "mask")
                parts.setdefault((root, word), []).append(part)
    for (root, word), own in parts.items():
        yield Source(masks.read, root, parts=own, names={255: DISEASES[word]})


def _dc1000(download: Download, variant: str) -> Iterator[Source]:
    """The patches in ``train`` are left out: they are cut from these radiographs."""
    kind = "colors" if variant == "severity" else "labels"
    names = {102: "Shallow caries", 153: "Medium caries", 255: "Deep caries"} if kind == "colors" else {255: "Caries"}
    for root in download.above(download.matching(r"org_(train|test)_dataset/images/[^/]+"), 2):
        train, test = root / "org_train_dataset", root / "org_test_dataset"
        parts = [Part("train", train / "images", train / f"{kind}_clean"), Part("test", test / "images", test / kind)]
        yield Source(masks.read, root, parts=parts, names=names)


def _mtmd(download: Download, variant: str) -> Iterator[Source]:
    images = download.above(download.matching(r"m-M3\(L[+-], ?R[+-]\)/cate\d+-[^/]+"), 1)
    for root in sorted({set_root(folder, download.top) for folder in images}):
        # Other sets borrow its classes and names, but unlike it they come split.
        if root in images or re.search(r"m-?tm", root.name, re.IGNORECASE):
            yield Source(folders.read, root)


PUBLIC_SETS = (
    PublicSet("oralxrays9", "OralXrays-9", _oralxrays, ("train", "val")),
    PublicSet("dentex", "DENTEX", _dentex, ("train", "val"), tuple(dentex.LEVELS)),
    PublicSet("adcd", "ADCD", _adcd, tuple(ADCD_FOLDERS), ("published", "repaired")),
    PublicSet("cariesxrays", "CariesXrays", _cariesxrays, ("train", "val")),
    PublicSet("alphadent", "AlphaDent", _alphadent, ("train", "val"), ("published", "merged")),
    PublicSet("dentalai", "DentalAI", _dentalai, ("train", "val", "test")),
    PublicSet("multicenter", "the multi-center set", _multicenter, ("train", "test"), tuple(DISEASES)),
    PublicSet("dc1000", "DC1000", _dc1000, ("train", "test"), ("binary", "severity")),
    PublicSet("mtmd", "MTMD", _mtmd, ("train",)),
)


def find(top: Path, files: list[Path], variant: str | None) -> list[Source]:
    return [source for public in PUBLIC_SETS for source in public.sources(Download(top, files), variant)]
