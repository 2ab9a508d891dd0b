"""From what the user gave as DATA to one checked set."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dinodental.console import say, warn
from dinodental.data import catalog, formats
from dinodental.data.classes import ClassRules, align
from dinodental.data.mask_files import value_name
from dinodental.data.records import Dataset, Record
from dinodental.errors import UserError, some

WARNINGS_SHOWN = 20


@dataclass(frozen=True)
class DataOptions:
    """The options of every command that takes DATA."""

    rules: ClassRules = field(default_factory=ClassRules)
    images: str | Path | None = None
    labels: str | Path | None = None


def open_dataset(data: str | Path | None, options: DataOptions) -> Dataset:
    """Reads a folder, a label file or a name in Detectron2's catalog; prints its warnings and raises its errors."""
    if isinstance(data, str) and not Path(data).exists() and catalog.is_registered(data):
        dataset = catalog.read_catalog(data)
    else:
        dataset = formats.read(data, options.images, options.labels, options.rules)
    errors = [problem for problem in dataset.problems if problem.severity == "error"]
    if errors:
        more = f"\n{len(errors) - 1} more like it, in {some(dict.fromkeys(e.file.name for e in errors[1:]))}."
        raise UserError(f"{errors[0]}{more if errors[1:] else ''}")
    for problem in dataset.problems[:WARNINGS_SHOWN]:
        warn(str(problem))
    if rest := dataset.problems[WARNINGS_SHOWN:]:
        warn(f"{len(rest)} more warnings, in {some(dict.fromkeys(problem.file.name for problem in rest))}.")
    if not dataset.records:
        raise UserError(f"{dataset.source}: holds no labelled image.")
    if dataset.format == "masks":
        names = {c.id: options.rules.names.get(c.id, c.name) for c in dataset.classes}
        meanings = [f"{value_name(v)} is {'a class' if name == value_name(v) else name}" for v, name in names.items()]
        meanings += [f"{value_name(value)} is ignored" for value in sorted(options.rules.ignored)]
        say(f"In the masks, value 0 is background, {', '.join(meanings)}. --classes can change that.")
    elif options.rules.strict and options.rules.ignored:
        raise UserError(f"{options.rules.origin}: `ignore` is for the values of mask files. For classes, use `drop`.")
    return options.rules.apply(dataset)


def join_datasets(datasets: Sequence[Dataset]) -> Dataset:
    """Several sets as one. They must have the same classes, or one set's findings would be healthy in another."""
    first = datasets[0]
    splits: dict[str, list[Record]] = {}
    for dataset in datasets:
        aligned = align(dataset, first.classes)
        if not len(aligned.classes) == len(first.classes) == len(dataset.classes):
            raise UserError(
                f"{dataset.source}: has other classes ({some(dataset.names, 6)}) than {first.source} "
                f"({some(first.names, 6)}). Sets that train together must have the same; --classes can make them so."
            )
        for split, records in aligned.splits.items():
            splits.setdefault(split, []).extend(records)
    tasks = tuple(task for task in first.tasks if all(task in dataset.tasks for dataset in datasets))
    source = ", ".join(dataset.source for dataset in datasets)
    if not tasks:
        raise UserError(f"{source}: the labels of these sets serve no common task.")
    return replace(first, source=source, splits=splits, tasks=tasks)
