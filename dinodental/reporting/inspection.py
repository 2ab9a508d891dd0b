"""What ``inspect`` prints and returns, and its page."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from dinodental.console import say
from dinodental.data.checks import instance_counts
from dinodental.data.splits.grouping import Grouping
from dinodental.errors import some
from dinodental.files import write_json
from dinodental.outputs.report_folder import require_room, writing_report
from dinodental.reporting.canvas import Picture
from dinodental.reporting.examples import Example, example_picture
from dinodental.reporting.overlays import Overlay
from dinodental.reporting.pages import write_page
from dinodental.reporting.tables import aligned
from dinodental.reporting.triage import harm_rank, warned_images
from dinodental.structures.problems import EXAMPLES, Problem, by_kind, summarise
from dinodental.structures.records import Dataset, Record, Size

TINY = 8  # pixels on a side, which is half a ViT's token
SAMPLES = 12


@dataclass(frozen=True)
class Inspection:
    dataset: Dataset
    grouping: Grouping
    problems: list[Problem]
    notes: list[str]  # on how the labels were read, and on the plan
    plan: dict[str, Any] | None
    training_size: Size
    object_sizes: dict[int, list[float]]  # by class

    @cached_property
    def kinds(self) -> list[list[Problem]]:
        """The problems by kind, the most harmful first, with their files named from the set's folder."""

        def within(file: Path) -> Path:
            root = Path(self.dataset.source)
            if file == root:
                return Path(file.name)
            return file.relative_to(root) if file.is_relative_to(root) else file

        problems = sorted(self.problems, key=harm_rank)
        return by_kind(replace(p, file=within(p.file), files=tuple(map(within, p.files))) for p in problems)

    @cached_property
    def content(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        dataset = self.dataset
        return {
            "format": dataset.format,
            "public_set": dataset.title,
            "tasks": list(dataset.tasks),
            "classes": dataset.names,
            "patients": len(set(filter(None, self.grouping.patients.values()))) or None,
            "metadata": list(dict.fromkeys(column for record in dataset.records for column in record.metadata)),
            "splits": {split: _counts(records, dataset.names) for split, records in dataset.splits.items()},
            "training_size": list(self.training_size),
            "object_sizes": {
                dataset.names[label]: {"median": float(np.median(own)), "tiny_share": float(np.less(own, TINY).mean())}
                for label, own in sorted(self.object_sizes.items())
            },
            "plan": self.plan,
            "problems": [entry for group in self.kinds for entry in _entries(group)],
        }

    @property
    def summary(self) -> str:
        dataset, patients, columns = self.dataset, self.content["patients"], self.content["metadata"]
        sentences = [
            f"Format: {dataset.format}{f', laid out as {dataset.title}' if dataset.title else ''}.",
            f"Tasks: {', '.join((f'{dataset.tasks[0]} (the default)', *dataset.tasks[1:]))}.",
            f"Patients: {patients}." if patients else "Patients are unknown; --metadata or --patient can name them.",
        ]
        if columns:
            sentences.append(f"Metadata: {some(columns, 12)}.")
        return "\n".join([" ".join(sentences), *self.notes])

    @property
    def rows(self) -> list[tuple[str, dict[str, str]]]:
        splits, sizes = self.content["splits"], self.content["object_sizes"]
        rows = [
            (heading, {split: f"{own[key]:,}" for split, own in splits.items()})
            for heading, key in (("images", "images"), ("with no labels", "empty_images"))
        ]
        for name in self.dataset.names:
            row = {split: f"{own['instances'][name]:,}" for split, own in splits.items()}
            if size := sizes.get(name):
                row |= {"median size": f"{size['median']:.0f} px", f"under {TINY} px": f"{size['tiny_share']:.0%}"}
            rows.append((name, row))
        return rows

    @property
    def sizes_note(self) -> str:
        counted = "objects" if any(record.annotations for record in self.dataset.records) else "images"
        size = "{} x {}".format(*self.training_size)
        sizes = f" A size is the side of a square as large as the box, with images fitted into {size} for training."
        return f"The classes' counts are of {counted}.{sizes if self.object_sizes else ''}"


def _counts(records: list[Record], names: list[str]) -> dict[str, Any]:
    counts = instance_counts(records)
    return {
        "images": len(records),
        "empty_images": sum(not record.labels for record in records),
        "instances": {name: counts[label] for label, name in enumerate(names)},
    }


def _entries(group: list[Problem]) -> list[dict[str, str]]:
    return [
        {"file": str(own.file), "severity": own.severity, "kind": problem.kind, "message": own.message}
        for problem in group
        for own in problem.by_file()
    ]


def _samples(inspection: Inspection) -> list[Record]:
    """Of the readable images, one of each split, of the turned ones, and of each class from the rarest; then any."""
    readable = inspection.grouping.fingerprints
    splits = [[record for record in own if record.path in readable] for own in inspection.dataset.splits.values()]
    records = [record for own in splits for record in own]
    shuffled = [records[index] for index in np.random.default_rng(0).permutation(len(records))]
    turned = [record for record in shuffled if record.orientation > 1]
    chosen = {record.path: record for record in [own[0] for own in splits if own] + turned[:2]}
    for label, _ in reversed(instance_counts(shuffled).most_common()):
        if not any(label in record.labels for record in chosen.values()):
            record = next(record for record in shuffled if label in record.labels)
            chosen[record.path] = record
    for record in shuffled:
        if len(chosen) >= SAMPLES:
            break
        chosen[record.path] = record
    return list(chosen.values())


def _gallery(inspection: Inspection) -> list[tuple[Record, str]]:
    """The images that a problem is about, each with its kind, and then the samples."""
    readable = [record for record in inspection.dataset.records if record.path in inspection.grouping.fingerprints]
    warned = warned_images(inspection.problems, readable)[:SAMPLES]
    shown = {record.path for record, _ in warned}
    return [*warned, *((record, "") for record in _samples(inspection) if record.path not in shown)]


def write_inspection(
    inspection: Inspection, draw_labels: Callable[[Picture, Record, list[str]], Overlay], out: Path
) -> None:
    dataset, rows = inspection.dataset, inspection.rows
    require_room(out, "inspect", ["inspection.json", "index.html"])
    examples = [
        Example.of(record.name, {fault: draw_labels(example_picture(record), record, dataset.names)})
        for record, fault in _gallery(inspection)
    ]
    with writing_report(out, "inspect") as folder:
        write_json(folder / "inspection.json", inspection.content)
        write_page(
            folder / "index.html",
            "inspection.html",
            name=Path(dataset.source).name,
            summary=inspection.summary,
            rows=rows,
            columns=list(dict.fromkeys(column for _, row in rows for column in row)),
            sizes=inspection.sizes_note,
            kinds=[_entries(group) for group in inspection.kinds],
            shown=EXAMPLES,
            examples=examples,
        )


def show(inspection: Inspection, as_json: bool, out: str | Path | None) -> None:
    if as_json:
        say(json.dumps(inspection.content, indent=2))
        return
    problems = inspection.content["problems"]
    errors = sum(problem["severity"] == "error" for problem in problems)
    told = [f"{group[0].severity.capitalize()}: {text}" for group in inspection.kinds for text in summarise(group)]
    lines = [inspection.dataset.source, inspection.summary, "", aligned(inspection.rows), inspection.sizes_note, ""]
    lines += [*told, f"Errors, which stop training: {errors}. Warnings: {len(problems) - errors}."]
    if out:
        lines.append(f"To see the labels drawn, and every problem, open {Path(out, 'index.html')}")
    elif len(told) < len(problems):
        lines.append("--json and --out list them all.")
    say("\n".join(lines))
