"""``add``: images into a workspace, with their labels as a signed reading."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, cast

from dinodental.arguments import takes
from dinodental.arguments.adding import AddArguments
from dinodental.console import say, track, warn
from dinodental.data import formats
from dinodental.data.formats.classes import ClassRules
from dinodental.data.formats.for_workspace import marks_of
from dinodental.data.formats.metadata import with_metadata
from dinodental.data.formats.opening import DataOptions, open_with_problems, report_problems
from dinodental.errors import UserError, some
from dinodental.images.exact import read_exact
from dinodental.images.inputs import find_images
from dinodental.images.layout import name_within
from dinodental.images.reading import is_image
from dinodental.structures.names import patient_in
from dinodental.structures.records import IGNORED, Dataset, Record
from dinodental.structures.reviews import Review, Signature
from dinodental.structures.task_names import CLASSIFY, DESCRIPTIONS, IN_WORDS
from dinodental.workspace.classes import WHOLE_IMAGE, Task
from dinodental.workspace.proposals import Proposals, Propose, unexamined
from dinodental.workspace.storage import Workspace
from dinodental.workspace.stored import Reading

NO_LABELS = "none"  # for --labels
NO_READER = "imported"
READER_LENGTH = 200


class Incoming(NamedTuple):
    """What DATA holds."""

    dataset: Dataset  # it has no classes and no records if there are no labels
    bare: list[Record]  # the images of which the labels say nothing


class Added(NamedTuple):
    """What became of one image."""

    name: str
    id: str = ""  # none if it failed
    is_new: bool = False
    note: str = ""  # what became of its labels, or why it failed


def has_labels(arguments: AddArguments) -> bool:
    """An archive's folders are mostly patients or years, so they are classes only where the user says so."""
    if arguments.labels or not arguments.data:
        return str(arguments.labels) != NO_LABELS or not arguments.data
    path = Path(arguments.data)
    if not path.is_dir():
        return not is_image(path)
    try:
        return arguments.task in WHOLE_IMAGE or formats.has_label_files(Path(os.path.abspath(path)), arguments.metadata)
    except UserError as error:
        raise UserError(f"{error}\nTo take in the images alone, give `dinodental add` --labels {NO_LABELS}.") from None


def _read_bare(arguments: AddArguments) -> Incoming:
    records = [Record(image.path, image.name, (0, 0)) for image in find_images([arguments.data or ""])]
    dataset = Dataset(str(arguments.data), "images", [], {"train": records}, ())
    if arguments.metadata:
        dataset, problems = with_metadata(dataset, Path(os.path.abspath(arguments.metadata)), arguments.patient)
        report_problems(problems)
    return Incoming(replace(dataset, splits={}), dataset.records)


def read_incoming(arguments: AddArguments) -> Incoming:
    """Raises the labels' errors, before anything is added."""
    if not has_labels(arguments):
        return _read_bare(arguments)
    options = DataOptions.of(arguments, ClassRules.read(arguments.classes, arguments.variant))
    dataset, notes = open_with_problems(arguments.data, options)
    doubts = [problem for problem in dataset.problems if "count as healthy" in problem.message]
    doubtful = {file for problem in doubts for file in problem.files}  # a signature would vouch for the guess
    records = [record for record in dataset.records if record.path not in doubtful]
    bare = [record for record in dataset.records if record.path in doubtful]
    taken = {path for r in dataset.records for path in (r.path, r.mask and r.mask.path)}
    if dataset.format != "workspace":
        others = {file for problem in dataset.problems if "left out" in problem.message for file in problem.files}
        root = Path(os.path.abspath(arguments.images or dataset.source))
        bare += [Record(file, name_within(file, root), (0, 0)) for file in sorted(others - taken) if is_image(file)]
    paths = {record.path for record in bare}
    told = [p for p in dataset.problems if p.severity == "error" or not (p.files and paths.issuperset(p.files))]
    report_problems([problem for problem in told if "--reader does not apply" not in problem.message])
    for note in notes:
        say(note)
    if dataset.splits.keys() - {"train"}:
        warn(f"{dataset.source}: a workspace has no splits, so its val and test images may be trained on from there.")
    return Incoming(replace(dataset, splits={"train": records}), bare)


def _class_names(workspace: Workspace, dataset: Dataset, asked: str | None) -> list[str]:
    """The workspace's name for each of the set's classes, once it has those that it lacked."""
    own = workspace.description
    if not dataset.classes:
        return []
    task = asked or own.task or dataset.tasks[0]
    if task not in dataset.tasks:
        raise UserError(f"{dataset.source}: has labels for {some(dataset.tasks, 5)}, and not for {task}.")
    workspace.add_classes(cast(Task, task), [new for new in dataset.classes if not own.now_called(new.name)])
    return [workspace.description.now_called(name) or name for name in dataset.names]


def _add_labelled(workspace: Workspace, record: Record, names: list[str], reader: str, patient: str) -> Added:
    description, image = workspace.description, read_exact(record.path, record.name)
    marks = marks_of(record, names, description.task or "", reader)
    if record.unreviewed:
        proposals = Proposals("the model that wrote its label file", "", 0, Review(findings=marks))
        entry, is_new = workspace.add(image, lambda _: proposals, patient)
        return Added(record.name, entry["id"], is_new, "has a model's labels, which wait for a review" * is_new)
    entry, is_new = workspace.add(image, unexamined, patient)
    ignores = bool(record.ignored) or bool(record.mask and IGNORED in record.mask.labels.values())
    known = {name for label, name in enumerate(names) if label not in record.unknown}
    reading = Reading(
        findings=marks,
        reviewed=None if ignores else Signature(by=reader, at=datetime.now(UTC).replace(microsecond=0)),
        model=next((proposal.model for proposal in record.proposals), ""),
        unknown=[] if description.task == CLASSIFY else sorted(set(description.names) - known),
    )
    return Added(record.name, entry["id"], is_new, workspace.take_reading(entry["id"], image, reader, reading))


def add_to(workspace: Workspace, incoming: Incoming, arguments: AddArguments, propose: Propose) -> Iterator[Added]:
    """``propose`` is for the images with no labels. One that fails holds up no other."""
    reader = str(arguments.reader or "").strip()[:READER_LENGTH] or NO_READER
    names = _class_names(workspace, incoming.dataset, arguments.task)
    work = [(record, True) for record in incoming.dataset.records] + [(record, False) for record in incoming.bare]
    for record, is_labelled in track(work, "Adding images"):
        try:
            patient = (arguments.patient and patient_in(record.name, arguments.patient)) or record.patient or ""
            if is_labelled:
                added = _add_labelled(workspace, record, names, reader, patient)
            else:
                entry, is_new = workspace.add(read_exact(record.path, record.name), propose, patient)
                added = Added(record.name, entry["id"], is_new)
            if patient:
                workspace.give_patient(added.id, patient)
        except UserError as error:
            added = Added(record.name, note=str(error))
        yield added


@takes(AddArguments)
def add(arguments: AddArguments) -> list[str]:
    """Returns why each image that failed did so."""
    if arguments.task not in (None, *DESCRIPTIONS):
        raise UserError(f"--task {arguments.task}: should be {IN_WORDS}.")
    folder = Path(arguments.workspace)
    if arguments.data and folder.resolve().is_relative_to(Path(arguments.data).resolve()):
        raise UserError(f"{folder}: lies within {arguments.data}, and would be read as data. Keep the two apart.")
    incoming = read_incoming(arguments)
    if not incoming.dataset.classes and (arguments.task or arguments.classes):
        raise UserError(f"{arguments.data}: has no labels for --task or --classes. The page of `serve` asks for both.")
    with Workspace.opened(folder) as workspace:
        results = list(add_to(workspace, incoming, arguments, unexamined))
        waiting = sum(not entry["reviewed"] for entry in workspace.entries())
    done = [result for result in results if result.id]
    new = sum(result.is_new for result in done)
    say(f"Added {new} images to {folder}; {len(done) - new} were there already.")
    for note, count in Counter(result.note for result in done if result.note).items():
        say(f"  {count} of them: each {note}.")
    say(f"{waiting} images wait for a review. `dinodental serve --workspace {folder}` opens the workspace.")
    return [result.note for result in results if not result.id]
