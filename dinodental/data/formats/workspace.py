"""The workspace of ``serve`` as a data set. The reviewed images are its records, and its yardstick is val."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dinodental.data.formats.source import Source, object_tasks
from dinodental.errors import UserError
from dinodental.structures.names import name_key
from dinodental.structures.outlines import checked_annotation, encode_patch, rasterise
from dinodental.structures.records import Annotation, Dataset, Polygons, Proposal, Record, Rle, Size
from dinodental.structures.reviews import Mark
from dinodental.structures.task_names import CLASSIFY, DETECT, FOR_ONE_CLASS, MULTILABEL
from dinodental.teeth.numbers import fdi_numbers, plain_teeth
from dinodental.workspace.classes import Description
from dinodental.workspace.format import DESCRIPTION, IMAGES, is_workspace, read_description, read_stored, review_files
from dinodental.workspace.stored import Reading, StoredImage
from dinodental.workspace.turning import turn_directions

WHOLE_IMAGE_TASKS = {CLASSIFY: FOR_ONE_CLASS, MULTILABEL: (MULTILABEL,)}


def find(top: Path, files: list[Path]) -> list[Source]:
    ours = [file for file in files if file.name == DESCRIPTION and is_workspace(file.parent)]
    return [Source(read, file.parent, [file]) for file in ours]


def _outline(mark: Mark, size: Size) -> Polygons | Rle | None:
    """Several rings become a mask, since polygons can have no holes."""
    rings = [np.array(ring) for ring in mark.outline]
    if len(rings) < 2:
        return rings or None
    points = np.concatenate(rings).clip(0, size)
    x, y = np.floor(points.min(0)).astype(int).tolist()
    width, height = (np.ceil(points.max(0)).astype(int) - (x, y)).tolist()
    if not (width and height):
        return None
    layers = [rasterise([ring - (x, y)], (width, height), (width, height)) for ring in rings]
    return encode_patch(np.logical_xor.reduce(layers), x, y, size)


def _labelled(reading: Reading, classes: Sequence[str]) -> list[tuple[int, Mark]]:
    """The accepted marks with their labels. Teeth count only in a set that has classes for them."""
    numbered = {str(number): label for label, number in fdi_numbers(classes).items()}
    any_tooth = next(iter(plain_teeth(classes)), None)
    pairs = [(numbered.get(tooth.tooth or "", any_tooth), tooth) for tooth in reading.teeth]
    pairs += [(classes.index(finding.name), finding) for finding in reading.findings]
    return [(label, mark) for label, mark in pairs if label is not None and mark.state == "accepted"]


def _proposals(reading: Reading, marks: Sequence[tuple[int, Mark]]) -> tuple[Proposal, ...]:
    """The marks that were accepted as the model made them. The teeth may be a second model's."""
    model, _, teeth_model = reading.model.partition(", with teeth by ")
    return tuple(
        Proposal(teeth_model if teeth_model and mark in reading.teeth else model, label, mark.box, mark.score)
        for label, mark in marks
        if mark.origin == "model"
    )


def _bare(folder: Path, stored: StoredImage) -> Record:
    return Record(
        folder / IMAGES / stored.file,
        stored.name,
        stored.size,
        patient=name_key(stored.patient) or None,
        header_patient=stored.header_code or None,
        patient_orientation=turn_directions(stored.patient_orientation, stored.turn),
    )


def _record(
    source: Source, path: Path, stored: StoredImage, reading: Reading, description: Description
) -> Record | None:
    record = source.record(source.root / IMAGES / stored.file)
    if record is None:
        return None
    if record.size != stored.size:
        source.error(record.path, f"is not the image that {path.name} describes, as its size differs. Restore it.")
        return None
    marks = _labelled(reading, description.names)
    record = replace(_bare(source.root, stored), orientation=record.orientation, proposals=_proposals(reading, marks))
    unknown = frozenset(label for label, name in enumerate(description.names) if name in reading.unknown)
    record = replace(record, unknown=unknown)
    if description.task in WHOLE_IMAGE_TASKS:
        return replace(record, tags=tuple(sorted({label for label, _ in marks})))

    def annotation(label: int, mark: Mark) -> Annotation | None:
        outline = _outline(mark, stored.size)
        return checked_annotation(label, mark.box, outline, stored.size, lambda what: source.warn(path, f"{what}."))

    return replace(record, annotations=tuple(filter(None, (annotation(label, mark) for label, mark in marks))))


def _tasks(task: str, records: Sequence[Record], source: Source) -> tuple[str, ...]:
    """The task of the run that was served comes first."""
    if task in WHOLE_IMAGE_TASKS:
        return WHOLE_IMAGE_TASKS[task]
    tasks = object_tasks(records, source.root, [] if task == DETECT else source.problems)
    return (task, *(other for other in tasks if other != task))


def _is_of(record: Record, patients: set[str]) -> bool:
    return bool({record.patient, record.header_patient} & patients)


def read(source: Source) -> Dataset:
    description, placed, waiting = read_description(source.root), [], 0
    bare: list[Record] = []
    reserved: list[Record] = []
    followers: list[Path] = []
    set_aside: set[str] = set()  # the yardstick's patients, whose names may have been typed on other images later
    for path in review_files(source.root):
        try:
            stored = read_stored(path, description)
        except UserError as error:
            source.fail(path, error)
            continue
        set_aside |= stored.patient_keys if stored.yardstick else set()
        readings = stored.signed_readings() if source.annotators.wanted else stored.labels
        if not readings:
            waiting += 1
            (reserved if stored.yardstick else bare).append(_bare(source.root, stored))
            continue
        reading = source.annotators.choose(source.root / IMAGES / stored.file, readings)
        if reading and (record := _record(source, path, stored, reading, description)):
            followers += [record.path] if source.annotators.wanted and reading.corrects else []
            placed.append(("val" if stored.yardstick else "train", record))
    if not source.annotators.wanted:
        tied = {record.path for split, record in placed if split == "train" and _is_of(record, set_aside)}
        source.warn_of(sorted(tied), "images are not trained on, as their patients have other images in the yardstick")
        placed = [(split, record) for split, record in placed if record.path not in tied]
    source.warn_of(followers, "images were read from another reader's marks, not blind, which flatters their agreement")
    if not placed:
        source.error(source.root, "has no reviewed image. In `dinodental serve`, mark some as reviewed.")
    elif waiting:
        source.warn(source.root, f"{waiting} of its images are not marked as reviewed, so they give no labels.")
    uses = Counter(name_key(record.name) for _, record in placed)
    placed = [(s, r if uses[name_key(r.name)] == 1 else replace(r, name=f"{r.path.stem}/{r.name}")) for s, r in placed]
    tasks = _tasks(description.task or DETECT, [record for _, record in placed], source)
    unlabelled = tuple(record for record in bare if not _is_of(record, set_aside))
    dataset = source.dataset("workspace", description.classes, placed, tasks)
    return replace(dataset, workspaces=(source.root,), unlabelled=unlabelled, reserved=tuple(reserved))


def unlabelled_in(folder: Path) -> tuple[Record, ...]:
    return read(Source(read, folder)).unlabelled
