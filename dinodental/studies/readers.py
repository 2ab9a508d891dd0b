"""``agreement``'s readers: sets of labels, runs and predictions, brought to the same images and classes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dinodental.arguments.scoring import AgreementArguments
from dinodental.data.formats.opening import DataOptions, open_dataset
from dinodental.data.splits.grouping import Grouping
from dinodental.data.splits.patients import patients_of
from dinodental.errors import UserError, some
from dinodental.evaluation.agreement import Marks, Reading
from dinodental.evaluation.assessment import seen_by
from dinodental.evaluation.cohort import cohort_of
from dinodental.evaluation.detection import labelled_findings
from dinodental.evaluation.evaluator import DEFAULT_THRESHOLD
from dinodental.images.class_maps import with_objects
from dinodental.images.layout import SPLITS, list_files
from dinodental.images.reading import is_image
from dinodental.inference.model import Model
from dinodental.inference.task import Localising, Thresholded
from dinodental.outputs.findings_file import FindingsFile
from dinodental.outputs.matching import match_names
from dinodental.outputs.prediction_files import covered, holds_predictions
from dinodental.run import FOLD_OPTIONS, find_run, member_runs
from dinodental.runtime.onnx_backend import is_exported
from dinodental.structures.names import name_key
from dinodental.structures.records import Dataset, Record
from dinodental.studies.out_of_fold import fold_thresholds
from dinodental.studies.scoring import Scorable, rules_for, run_of
from dinodental.training.task import get_task


class Reader(NamedTuple):
    """In its own classes."""

    classes: list[str]
    marks: list[Marks]  # of each image


def _path_and_reader(given: str | Path) -> tuple[Path, str | None]:
    """``FILE:NAME`` is one of the readers in a file that has several."""
    path, (file, _, name) = find_run(given), str(given).rpartition(":")
    if path.exists():
        return path, None
    if file and Path(file).exists():
        return Path(file), name
    raise UserError(f"{given}: there are no such labels, run or predictions. Check the path.")


def _is_model(path: Path) -> bool:
    """A set of labels may have runs saved in it, and is no ensemble for that."""
    if member_runs(path):
        return (path / FOLD_OPTIONS).is_file() or not any(map(is_image, list_files(path)))
    return bool(run_of(path)) or is_exported(path) or holds_predictions(path)


def _open(arguments: AgreementArguments) -> dict[str, Dataset | Scorable]:
    """By the shortest names that tell them apart."""
    given = [_path_and_reader(reader) for reader in arguments.readers]
    if len(given) < 2:
        raise UserError("agreement takes two or more readers, like `agreement ana/ ben/ --out DIR`.")
    rules = rules_for([path for path, _ in given], arguments.classes, arguments.variant)
    options = DataOptions.of(arguments, rules if rules.names else replace(rules, strict=False))
    names = [reader or path.resolve().name for path, reader in given]
    if len(set(names)) < len(names):
        names = list(map(str, arguments.readers))
    if len(set(names)) < len(names):
        raise UserError(f"{max(names, key=names.count)}: is given twice. Give each reader once.")
    sources: dict[str, Dataset | Scorable] = {}
    for (path, reader), name in zip(given, names, strict=True):
        if _is_model(path):
            sources[name] = Scorable(path, arguments.device)
        else:
            sources[name] = open_dataset(path, replace(options, reader=reader))
    return sources


def _base(sources: Sequence[Dataset | Scorable]) -> Dataset:
    """The set whose images all readers are matched to: the first labels, or else those that a COCO file lists."""
    for source in sources:
        if isinstance(source, Dataset):
            return source
    for file in (source.source for source in sources if isinstance(source, Scorable)):
        if isinstance(file, FindingsFile) and file.images and all("width" in own for own in file.images.values()):
            records = [Record(Path(name), name, (own["width"], own["height"])) for name, own in file.images.items()]
            return Dataset(str(file.path), "coco", file.classes or [], {"train": records}, ("detect",))
    raise UserError("agreement needs a reader that lists the images: give labels, or a predictions.json, as one.")


def _counterparts(base: Dataset, records: Sequence[Record], other: Dataset) -> dict[Path, Record]:
    """The other set's record of each image that it has."""
    own = {record.path.as_posix(): record for record in other.records}
    names = match_names(own, records, base.records, Path(other.source))
    for record in records:
        if record.path in names and (size := own[names[record.path]].size) != record.size:
            raise UserError(f"{names[record.path]}: is {size[0]} x {size[1]}, unlike {record.path}. Label one size.")
    return {path: own[name] for path, name in names.items()}


def _labelled(record: Record, dataset: Dataset) -> Marks:
    if "detect" not in dataset.tasks:
        return Marks(np.array(sorted(record.labels), int), None)
    objects = labelled_findings(with_objects(record), dataset.names, masks=False)
    return Marks(objects.labels, objects.boxes)


def _predicted(
    name: str, model: Scorable, base: Dataset, records: Sequence[Record], threshold: float | None, notes: list[str]
) -> Reader:
    split = next(split for split, own in base.splits.items() if records[0].path in {record.path for record in own})
    dataset, predictions = model.predict(base, [record.path for record in records], split)
    task, marks, unfamiliar = get_task(model.tasks[0]), [], 0
    usual, by_image = dict.fromkeys(dataset.names, threshold or DEFAULT_THRESHOLD), {}
    if isinstance(model.source, Model):
        usual |= model.source.thresholds(threshold)
    elif model.folds and not threshold:
        by_image = fold_thresholds(model.folds, records)
    elif isinstance(task, Thresholded) and task.name != "semantic" and not threshold:
        notes.append(f"{name} counts from a score of {DEFAULT_THRESHOLD}. Give --threshold, or the run for its own.")
    for record, prediction in zip(records, predictions, strict=True):
        thresholds = usual | by_image.get(record.path, {})
        unfamiliar += prediction.unfamiliar
        shown: Any = task.above(prediction, thresholds) if isinstance(task, Thresholded) else prediction
        if isinstance(task, Localising):
            objects = task.objects(shown)
            marks.append(Marks(objects.labels, objects.boxes))
        else:
            marks.append(Marks(shown.labels, None))
    if unfamiliar:
        notes.append(f"{unfamiliar} of these images are unfamiliar to {name}: unlike those that it learnt from.")
    return Reader(model.info.classes if model.info else dataset.names, marks)


def _joined(readers: dict[str, Reader], notes: list[str]) -> tuple[list[str], dict[str, list[Marks]]]:
    """All the readers' classes, by name, and their marks in those."""
    classes: dict[str, str] = {}
    for reader in readers.values():
        classes |= {name_key(name): name for name in reader.classes if name_key(name) not in classes}
    marks = {}
    for name, reader in readers.items():
        own = list(map(name_key, reader.classes))
        others = {name_key(each) for other in readers.values() if other is not reader for each in other.classes}
        if not others.intersection(own):
            raise UserError(
                f"{name}: has only {some(reader.classes, 6)}, which no other reader has. Rename with --classes."
            )
        if lacking := [spelling for key, spelling in classes.items() if key not in own]:
            notes.append(
                f"{name} has no class {some(lacking, 6)}, and counts as never marking it. --classes can drop it."
            )
        places = np.array([list(classes).index(key) for key in own], int)
        marks[name] = [Marks(places[labels], boxes) for labels, boxes in reader.marks]
    return list(classes.values()), marks


def read_readers(arguments: AgreementArguments) -> Reading:
    sources, notes = _open(arguments), []
    base, split = _base(list(sources.values())), (arguments.split or "all").lower()
    if not (records := base.records if split == "all" else base.splits.get(SPLITS.get(split, split))):
        raise UserError(f"{base.source}: has no split named {split}. Choose from {', '.join([*base.splits, 'all'])}.")
    labelled = {name: _counterparts(base, records, own) for name, own in sources.items() if isinstance(own, Dataset)}
    shared = [record for record in records if all(record.path in own for own in labelled.values())]
    for source in sources.values():
        if shared and isinstance(source, Scorable) and not isinstance(source.source, Model):
            shared = covered(source.source, shared, base.records)
    if not shared:
        raise UserError(f"{base.source}: has no image that all the readers have. Give fewer readers at a time.")
    if len(shared) < len(records):
        notes.append(f"{len(records) - len(shared)} images are left out, since not every reader has them.")
    readers = {}
    for name, source in sources.items():
        if isinstance(source, Dataset):
            readers[name] = Reader(source.names, [_labelled(labelled[name][r.path], source) for r in shared])
            continue
        readers[name] = _predicted(name, source, base, shared, arguments.threshold, notes)
        if source.info and source.info.images:
            cohort = cohort_of(base, shared, split, "", Grouping.of(shared, arguments.patient), arguments.patient)
            if seen := seen_by(source.info, shared, cohort):
                notes.append(f"{name} was trained on {len(seen)} of these images or their patients, which flatters it.")
    patients = patients_of(shared, arguments.patient)
    units = np.unique(
        [patient or str(r.path) for patient, r in zip(patients, shared, strict=True)], return_inverse=True
    )[1]
    return Reading(*_joined(readers, notes), units, "patient" if any(patients) else "image", notes)
