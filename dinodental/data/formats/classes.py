"""Matching classes by name, and the ``--classes`` file that names, renames, merges and drops them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dinodental.errors import UserError, some, suggestion
from dinodental.files import read_yaml
from dinodental.images.mask_files import COLOUR
from dinodental.run import Run
from dinodental.structures.names import clean_name, is_class, name_key
from dinodental.structures.records import Category, Dataset


def parse_names(names: Any, origin: Path | str) -> dict[int, str]:
    """Names by id, from a YAML list or mapping."""
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names) if isinstance(names, list) else ())
    if not pairs or not all(str(key).isdecimal() and isinstance(name, str) and name.strip() for key, name in pairs):
        raise UserError(f"{origin}: `names` should be a list of class names, or lines like `0: Caries`.")
    return {int(key): clean_name(name) for key, name in pairs}


def numbered(names: Sequence[str]) -> list[Category]:
    """Classes that have no ids get their places, or their names where those are all numbers."""
    are_numbers = all(name.isdecimal() for name in names)
    return [Category(name, int(name) if are_numbers else place) for place, name in enumerate(names)]


def join_classes(first: Sequence[Category], second: Sequence[Category]) -> tuple[list[Category], dict[int, int]]:
    """``first`` followed by the classes that only ``second`` has, and the place there of each of ``second``."""
    joined = list(first)
    places = {name_key(category.name): index for index, category in enumerate(joined)}
    for category in second:
        if name_key(category.name) not in places:
            taken = {other.id for other in joined}
            places[name_key(category.name)] = len(joined)
            joined.append(Category(category.name, max(taken) + 1) if category.id in taken else category)
    return joined, {index: places[name_key(category.name)] for index, category in enumerate(second)}


def align(dataset: Dataset, classes: Sequence[Category]) -> Dataset:
    """The set with ``classes`` as its first classes, in their order."""
    return dataset.relabel(*join_classes(classes, dataset.classes))


@dataclass(frozen=True)
class ClassRules:
    """A ``--classes`` file. Its parts apply in the order names and ignore, rename and merge, drop."""

    origin: str = ""
    content: dict[str, Any] = field(default_factory=dict)
    strict: bool = True  # whether naming a class that the set lacks is an error; not so for a run's saved rules
    known: tuple[str, ...] = ()  # the names that a run's rules and classes go by
    elsewhere: tuple[str, ...] = ()  # the classes of the other sets that the rules are for

    @classmethod
    def read(cls, path: str | Path | None, variant: str | None = None) -> "ClassRules":
        chosen = {"variant": variant.lower()} if variant else {}
        if path is None:
            return cls(content=chosen)
        content = {key.lower(): value for key, value in read_yaml(Path(path)).items()}
        for key in content.keys() - {"names", "ignore", "rename", "merge", "drop"}:
            raise UserError(f"{path}: `{key}` is not one of names, ignore, rename, merge and drop.")
        return cls(str(path), content | chosen)

    @classmethod
    def saved_with(cls, run: Run) -> "ClassRules":
        info = run.info()
        content = dict(info.class_rules or {})
        return cls(str(run.info_file), content, strict=False, known=(*info.classes, *content.get("named", {})))

    @property
    def variant(self) -> str | None:
        """Which of a public set's labellings is meant. It is kept with the rules, so that a run remembers it."""
        return self.content.get("variant")

    @property
    def names(self) -> dict[int, str]:
        return parse_names(self.content["names"], self.origin) if "names" in self.content else {}

    @property
    def ignored(self) -> set[int]:
        """The mask values whose pixels are neither learnt from nor scored."""
        values = self._list(self.content.get("ignore", []), "ignore")
        if not all(re.fullmatch(r"[1-9]\d*|#[0-9a-fA-F]{6}", value) for value in values):
            raise UserError(f"{self.origin}: `ignore` should list mask values above 0, like [255] or ['#ff00ff'].")
        return {COLOUR + int(value[1:], 16) if value.startswith("#") else int(value) for value in values}

    def _list(self, value: Any, part: str) -> list[str]:
        items = [value] if isinstance(value, str) else value
        if not isinstance(items, list) or not all(isinstance(item, str) and item.strip() for item in items):
            raise UserError(f"{self.origin}: `{part}` should give class names, and gives {value!r}.")
        return items

    def _renames(self) -> list[tuple[str, str]]:
        rename, merge = self.content.get("rename", {}), self.content.get("merge", {})
        if not isinstance(rename, dict) or not all(isinstance(new, str) and new.strip() for new in rename.values()):
            raise UserError(f"{self.origin}: `rename` should have lines like `old name: new name`.")
        if not isinstance(merge, dict):
            raise UserError(f"{self.origin}: `merge` should have lines like `new name: [one class, another]`.")
        pairs = [*rename.items(), *((old, new) for new, olds in merge.items() for old in self._list(olds, "merge"))]
        if len({name_key(old) for old, _ in pairs}) < len({(name_key(old), new) for old, new in pairs}):
            raise UserError(f"{self.origin}: gives one class two new names. Keep one.")
        return pairs

    def _require(self, names: Sequence[str], known: Sequence[str]) -> None:
        for name in names:
            if self.strict and name_key(name) not in map(name_key, (*known, *self.elsewhere)):
                hint = suggestion(name, known) or f" It has {some(known, 10)}."
                raise UserError(f"{self.origin}: the data has no class named {name!r}.{hint}")

    def settled(self, classes: Sequence[Category]) -> "ClassRules":
        """The rules with ``names`` tied to these classes' present names, since another set has other ids."""
        if not self.strict or not self.names:
            return self
        if unknown := self.names.keys() - {category.id for category in classes} - self._not_classes():
            ids = some((category.id for category in classes), 10)
            raise UserError(
                f"{self.origin}: names the id {min(unknown)}, but the data's ids are {ids}. Write `id: name` lines."
            )
        named = {category.name: self.names[category.id] for category in classes if category.id in self.names}
        return replace(self, content={**self.content, "named": named})

    def _not_classes(self) -> set[int]:
        return {number for number, name in self.names.items() if not is_class(name)}

    def map(self, classes: Sequence[Category]) -> tuple[list[Category], dict[int, int]]:
        """Under ``settled`` rules: the new classes, and the place there of each old one that is kept.

        Classes that end with one name become one class, with the id of the first.
        """
        renames, drop = self._renames(), self._list(self.content.get("drop", []), "drop")
        names = [self.content.get("named", {}).get(category.name, category.name) for category in classes]
        self._require([old for old, _ in renames], names)
        self._require(list(filter(is_class, drop)), names + [new for _, new in renames])
        new_names, dropped = {name_key(old): new for old, new in renames}, set(map(name_key, drop))
        kept = {
            index: Category(new_names.get(name_key(name), name), category.id)
            for index, (name, category) in enumerate(zip(names, classes, strict=True))
            if not {name_key(name), name_key(new_names.get(name_key(name), name))} & dropped
        }
        joined, places = join_classes([], list(kept.values()))
        return joined, {old: places[position] for position, old in enumerate(kept)}

    def apply(self, dataset: Dataset) -> Dataset:
        rules = self.settled(dataset.classes)
        classes, places = rules.map(dataset.classes)
        if not classes:
            raise UserError(f"{self.origin or dataset.source}: has no class left to learn or score.")
        numbering = {split: dataset.numbering.get(split, dataset.classes) for split in dataset.splits}
        return replace(dataset.relabel(classes, places), numbering=numbering, class_rules=rules.content or None)
