"""The public sets by name, in Detectron2's catalogs. Nothing is read until a name is asked for."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from detectron2.data import DatasetCatalog, MetadataCatalog

from dinodental.data import formats
from dinodental.data.formats import catalog
from dinodental.data.formats.classes import ClassRules
from dinodental.data.formats.public import PUBLIC_SETS, Download, PublicSet
from dinodental.data.formats.source import Source
from dinodental.errors import UserError, some
from dinodental.images.layout import list_files
from dinodental.structures.records import Dataset

ROOT_VARIABLE = "DETECTRON2_DATASETS"


class Entry(NamedTuple):
    public: PublicSet
    variant: str | None
    split: str | None  # None for the whole set


NAMES = {
    "_".join(filter(None, (public.name, variant, split))): Entry(public, variant, split)
    for public in PUBLIC_SETS
    for variant in (None, *public.variants)
    for split in (None, *public.splits)
}


def locate(name: str, root: Path | None = None) -> Source:
    """The set's download, wherever it lies under ``root``, which is by default Detectron2's folder of sets."""
    public, variant, _ = NAMES[name]
    root = Path(os.path.abspath(root or os.path.expanduser(os.environ.get(ROOT_VARIABLE, "datasets"))))
    found = public.sources(Download(root, list_files(root)), variant)
    if not found:
        raise UserError(f"{name}: {public.title} is not under {root}. Unpack it there, or set {ROOT_VARIABLE}.")
    if len(found) > 1 and public.name == "dentalai":  # its masks are the poorest form
        found = sorted(found, key=lambda source: source.read is formats.masks.read)[:1]
    if len(found) > 1:
        raise UserError(f"{name}: could be {some(source.root for source in found)}. Give one of these folders.")
    return found[0]


def read(name: str, rules: ClassRules, root: Path | None = None) -> Dataset:
    public, variant, split = NAMES[name]
    if variant := variant or (rules.variant if rules.variant in public.variants else None):
        rules = replace(rules, content={**rules.content, "variant": variant})
    dataset = formats.read_source(locate("_".join(filter(None, (public.name, variant))), root), rules)
    if split and split not in dataset.splits:
        raise UserError(f"{name}: {dataset.source} has no {split} split, only {' and '.join(dataset.splits)}.")
    return replace(dataset, splits={split: dataset.splits[split]}) if split else dataset


def _load(name: str) -> list[dict[str, Any]]:
    dataset = read(name, ClassRules())
    for error in (problem for problem in dataset.problems if problem.severity == "error"):
        raise UserError(str(error))
    MetadataCatalog.get(name).set(**catalog.metadata_of(dataset))
    return catalog.to_dicts(dataset.records)


def register_all() -> None:
    for name in NAMES.keys() - set(DatasetCatalog.list()):
        DatasetCatalog.register(name, partial(_load, name))


def is_public(name: str) -> bool:
    """Whether the name is still ours: a user may have registered a set of their own under it."""
    return name in DatasetCatalog and getattr(DatasetCatalog[name], "func", None) is _load


def give_way(name: str) -> None:
    """Frees a public set's names, for a user's own set of that name."""
    for taken in [key for key, entry in NAMES.items() if key in (name, f"{name}_{entry.split}") and is_public(key)]:
        DatasetCatalog.remove(taken)
        MetadataCatalog.pop(taken, None)
