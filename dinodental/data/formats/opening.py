"""From what the user gave as DATA to one set."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

from dinodental.console import say, warn
from dinodental.data import formats
from dinodental.data.formats import catalog, public_catalog
from dinodental.data.formats.classes import ClassRules, align, join_classes
from dinodental.data.formats.metadata import with_metadata
from dinodental.data.formats.options import DataOptions
from dinodental.data.formats.replaced import with_later_labels
from dinodental.errors import UserError, some
from dinodental.files import listed
from dinodental.structures.names import name_key
from dinodental.structures.problems import by_kind, summarise
from dinodental.structures.records import Category, Dataset, Problem, Record
from dinodental.workspace.patients import codes_of

LISTS_ALL = "`dinodental inspect --out DIR` lists them all."

public_catalog.register_all()


def read_dataset(data: str | Path | None, options: DataOptions) -> Dataset:
    """A folder, a label file or a name in Detectron2's catalog, with its problems listed and its own classes."""
    rules = options.rules
    if isinstance(data, str) and options.root:
        return public_catalog.read(data, rules, options.root)
    if isinstance(data, str) and not Path(data).exists() and catalog.is_registered(data):
        return public_catalog.read(data, rules) if public_catalog.is_public(data) else catalog.read_catalog(data)
    return formats.read(data, options)


def report_problems(problems: Sequence[Problem]) -> None:
    """Raises the errors, or else prints the warnings by kind."""
    if errors := [problem for problem in problems if problem.severity == "error"]:
        more = f"\n{len(errors) - 1} more, in {some(dict.fromkeys(e.file.name for e in errors[1:]))}. {LISTS_ALL}"
        raise UserError(f"{errors[0]}{more if errors[1:] else ''}")
    texts = [text for group in by_kind(problems) for text in summarise(group)]
    for text in texts:
        warn(text)
    if len(texts) < len(problems):
        warn(LISTS_ALL)


def _check_rules(datasets: Sequence[Dataset], rules: ClassRules) -> None:
    """Refuses options that none of the sets has a use for."""
    if rules.strict and rules.ignored and all(dataset.format != "masks" for dataset in datasets):
        raise UserError(f"{rules.origin}: `ignore` is for the values of mask files. For classes, use `drop`.")
    varied = {public.title for public in formats.public.PUBLIC_SETS if public.variants}
    if rules.strict and rules.variant and not any(dataset.title in varied for dataset in datasets):
        raise UserError(f"--variant {rules.variant}: {datasets[0].source} is not a public set that has variants.")


def open_with_problems(data: str | Path | None, options: DataOptions) -> tuple[Dataset, list[str]]:
    """The set with its problems listed, even errors, and the notes that opening it would print."""
    dataset = read_dataset(data, options)
    _check_rules([dataset], options.rules)
    notes = [dataset.legend] if dataset.legend else []
    if dataset.classes:
        dataset = options.rules.apply(dataset)
    if options.metadata:
        dataset, unfit = with_metadata(dataset, options.metadata, options.patient)
        dataset.problems.extend(unfit)
    return dataset, notes


def open_dataset(given: Sequence[str | Path] | str | Path | None, options: DataOptions) -> Dataset:
    """Reads a set, or reads several and joins them. It prints their warnings and raises their errors."""
    sources: Sequence[str | Path | None] = [*listed(given)] or [None]
    datasets = [read_dataset(data, options) for data in sources]
    for dataset in datasets:
        report_problems(dataset.problems)
        if not dataset.records:
            raise UserError(f"{dataset.source}: holds no labelled image.")
        if dataset.legend:
            say(dataset.legend)
    _check_rules(datasets, options.rules)
    dataset = options.rules.apply(datasets[0]) if len(datasets) == 1 else _joined(datasets, options.rules)
    if options.metadata:
        dataset, problems = with_metadata(dataset, options.metadata, options.patient)
        report_problems(problems)
    return dataset


def _joined(datasets: Sequence[Dataset], rules: ClassRules) -> Dataset:
    rules = replace(rules, elsewhere=tuple(name for dataset in datasets for name in dataset.names))
    datasets = [_named_apart(rules.apply(dataset)) for dataset in datasets]
    datasets = _with_patient_codes(datasets)
    unsplit = [() if "val" in dataset.splits else dataset.splits.get("train", ()) for dataset in datasets]
    datasets = [replace(d, unsplit=frozenset(r.path for r in own)) for d, own in zip(datasets, unsplit, strict=True)]
    return join_datasets(datasets, with_later_labels)


def _with_patient_codes(datasets: list[Dataset]) -> list[Dataset]:
    """Gives the DICOM files of the other sets the codes that their patients have in a workspace among them."""
    codes = next(iter(codes_of(folder for dataset in datasets for folder in dataset.workspaces)), None)
    if not codes:
        return datasets

    def with_code(record: Record) -> Record:
        return replace(
            record, header_patient=codes.of(record.header_patient) or None, uncoded_patient=record.header_patient
        )

    def coded(dataset: Dataset) -> Dataset:
        return replace(dataset, splits={split: list(map(with_code, own)) for split, own in dataset.splits.items()})

    return [dataset if dataset.workspaces else coded(dataset) for dataset in datasets]


def _named_apart(dataset: Dataset) -> Dataset:
    """Two sets may have the same file names and the same patient numbers, for other people."""

    def renamed(record: Record) -> Record:
        patient = record.patient and (f"{dataset.title} {record.patient}" if dataset.title else record.patient)
        return replace(record, name=f"{Path(dataset.source).name}/{record.name}", patient=patient)

    return replace(dataset, splits={split: list(map(renamed, rs)) for split, rs in dataset.splits.items()})


def _concatenated(a: Dataset, b: Dataset) -> Dataset:
    return replace(
        a, splits={split: a.splits.get(split, []) + b.splits.get(split, []) for split in a.splits | b.splits}
    )


def join_datasets(datasets: Sequence[Dataset], join: Callable[[Dataset, Dataset], Dataset] = _concatenated) -> Dataset:
    """Several sets as one, with classes joined by name. A class that a set lacks is unknown for its images."""
    classes: list[Category] = []
    for dataset in datasets:
        classes, _ = join_classes(classes, dataset.classes)
    parts = []
    for dataset in datasets:
        unknown = frozenset(i for i, c in enumerate(classes) if name_key(c.name) not in map(name_key, dataset.names))
        if unknown:
            names = some((classes[index].name for index in sorted(unknown)), 6)
            say(f"{dataset.source} does not label {names}: in its images they are unknown, not absent.")
        splits = {
            split: [replace(record, unknown=unknown | record.unknown) for record in records]
            for split, records in align(dataset, classes).splits.items()
        }
        parts.append(replace(dataset, splits=splits))
    first, source = reduce(join, parts), ", ".join(dataset.source for dataset in datasets)
    common = [task for task in first.tasks if all(task in dataset.tasks for dataset in datasets)]
    if not common:
        raise UserError(f"{source}: the labels of these sets serve no common task.")
    tasks = sorted(common, key=lambda task: not all(dataset.suits(task) for dataset in datasets))
    rules = first.class_rules
    if rules and "named" in rules:
        rules = {**rules, "named": {k: v for d in datasets for k, v in (d.class_rules or {})["named"].items()}}
    workspaces = tuple(folder for dataset in datasets for folder in dataset.workspaces)
    unlabelled, reserved = (
        tuple(r for own in datasets for r in getattr(own, key)) for key in ("unlabelled", "reserved")
    )
    first = replace(first, workspaces=workspaces, unlabelled=unlabelled, reserved=reserved)
    return replace(first, source=source, classes=classes, tasks=tuple(tasks), class_rules=rules)
