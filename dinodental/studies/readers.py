"""``agreement``'s readers: sets of labels, runs and predictions, brought to the same images and classes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dinodental.arguments.scoring import AgreementArguments
from dinodental.console import warn
from dinodental.data.formats.annotators import Annotators
from dinodental.data.formats.opening import DataOptions, open_dataset
from dinodental.data.formats.replaced import same_images
from dinodental.data.splits.grouping import Grouping
from dinodental.data.splits.patients import patients_of
from dinodental.data.splits.recall import seen_by
from dinodental.errors import UserError, some
from dinodental.evaluation.agreement import Reading
from dinodental.evaluation.detection import labelled_findings
from dinodental.evaluation.majority import Marks
from dinodental.evaluation.proposals import proposals_in
from dinodental.images.class_maps import with_objects
from dinodental.images.layout import SPLITS, list_files
from dinodental.images.reading import is_image
from dinodental.inference.model import Model
from dinodental.inference.task import Localising, Thresholded
from dinodental.outputs.findings_file import FindingsFile
from dinodental.outputs.matching import match_names
from dinodental.outputs.prediction_files import covered, holds_predictions
from dinodental.run import find_run
from dinodental.runtime.spec import DEFAULT_THRESHOLD
from dinodental.structures.names import name_key
from dinodental.structures.records import Dataset, Record
from dinodental.structures.task_names import DETECT, SEMANTIC
from dinodental.studies.out_of_fold import fold_thresholds
from dinodental.studies.scoring import Scorable, rules_for
from dinodental.studies.sources import open_source
from dinodental.training.task import get_task


class Reader(NamedTuple):
    """One reader's marks, in its own classes."""

    classes: list[str]
    marks: dict[Path, Marks]  # of each image that it has read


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
    kind = open_source(path).kind
    if kind == "ensemble":
        return not any(map(is_image, list_files(path)))
    return kind != "predictions" or holds_predictions(path)


def _names_readers(dataset: Dataset, wanted: str) -> bool:
    """A set that names none has the warning that ``--reader`` does not apply."""
    return not set(Annotators(wanted).problems(Path(dataset.source))) & set(dataset.problems)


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
    keys = [(path.resolve(), name_key(reader or "")) for path, reader in given]
    if len(set(keys)) < len(keys):
        raise UserError(f"{names[keys.index(max(keys, key=keys.count))]}: is given twice. Give each reader once.")
    sources: dict[str, Dataset | Scorable] = {}
    for (path, reader), name in zip(given, names, strict=True):
        source = sources[name] = (
            Scorable(path, arguments.device, arguments.backbone)
            if _is_model(path)
            else open_dataset(path, replace(options, reader=reader))
        )
        if reader and not (isinstance(source, Dataset) and _names_readers(source, reader)):
            raise UserError(f"{path}: does not say who read its images, so it has no reader {reader}. Give it alone.")
    return sources


def _base(sources: Sequence[Dataset | Scorable]) -> Dataset:
    """The set whose images all readers are matched to: the first labels, or else those that a COCO file lists."""
    for source in sources:
        if isinstance(source, Dataset):
            return source
    for file in (source.source for source in sources if isinstance(source, Scorable)):
        if isinstance(file, FindingsFile) and file.images and all("width" in own for own in file.images.values()):
            records = [Record(Path(name), name, (own["width"], own["height"])) for name, own in file.images.items()]
            return Dataset(str(file.path), "coco", file.classes or [], {"train": records}, (DETECT,))
    raise UserError("agreement needs a reader that lists the images: give labels, or a predictions.json, as one.")


def _counterparts(base: Dataset, records: Sequence[Record], other: Dataset) -> dict[Path, Record]:
    """The other set's record of each image that it has. A workspace may know different images by one name, so its
    images are paired by their pixels."""
    if "workspace" in (base.format, other.format):
        return same_images(records, other.records)
    own = {record.path.as_posix(): record for record in other.records}
    names = match_names(own, records, base.records, Path(other.source), required=False)
    for record in records:
        if record.path in names and (size := own[names[record.path]].size) != record.size:
            raise UserError(f"{names[record.path]}: is {size[0]} x {size[1]}, unlike {record.path}. Label one size.")
    return {path: own[name] for path, name in names.items()}


def _labelled(record: Record, dataset: Dataset) -> Marks:
    if DETECT not in dataset.tasks:
        return Marks(np.array(sorted(record.labels), int), None)
    objects = labelled_findings(with_objects(record), dataset.names, masks=False)
    return Marks(objects.labels, objects.boxes)


def _predicted(name: str, model: Scorable, base: Dataset, records: Sequence[Record], threshold: float | None) -> Reader:
    split = next(split for split, own in base.splits.items() if records[0].path in {record.path for record in own})
    dataset, predictions = model.predict(base, [record.path for record in records], split)
    task, marks, unfamiliar = get_task(model.tasks[0]), {}, 0
    usual, by_image = dict.fromkeys(dataset.names, threshold or DEFAULT_THRESHOLD), {}
    if model.info:
        usual |= {} if threshold else model.info.thresholds
    elif model.folds and not threshold:
        by_image = fold_thresholds(model.folds, records)
    elif isinstance(task, Thresholded) and task.name != SEMANTIC and not threshold:
        warn(f"{name} counts from a score of {DEFAULT_THRESHOLD}. Give --threshold, or the run for its own.")
    for record, prediction in zip(records, predictions, strict=True):
        thresholds = usual | by_image.get(record.path, {})
        unfamiliar += prediction.unfamiliar
        shown: Any = task.above(prediction, thresholds) if isinstance(task, Thresholded) else prediction
        if isinstance(task, Localising):
            objects = task.objects(shown)
            marks[record.path] = Marks(objects.labels, objects.boxes)
        else:
            marks[record.path] = Marks(shown.labels, None)
    if unfamiliar:
        warn(f"{unfamiliar} of these images are unfamiliar to {name}: unlike those that it learnt from.")
    return Reader(model.source.classes if isinstance(model.source, Model) else dataset.names, marks)


def _joined(readers: dict[str, Reader], records: Sequence[Record]) -> tuple[list[str], dict[str, dict[int, Marks]]]:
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
            warn(f"{name} has no class {some(lacking, 6)}, and counts as never marking it. --classes can drop it.")
        places = np.array([list(classes).index(key) for key in own], int)
        read = {image: reader.marks[r.path] for image, r in enumerate(records) if r.path in reader.marks}
        marks[name] = {image: Marks(places[labels], boxes) for image, (labels, boxes) in read.items()}
    return list(classes.values()), marks


def _people(
    base: Dataset, records: list[Record], sources: dict[str, Dataset | Scorable], is_whole: bool
) -> tuple[Dataset, list[Record], dict[str, Reader]]:
    """Each set's marks. If the ``records`` are the whole base, both gain the images that only later sets have."""
    people: dict[str, Reader] = {}
    for name, source in ((name, own) for name, own in sources.items() if isinstance(own, Dataset)):
        own = _counterparts(base, records, source) if people else {record.path: record for record in records}
        paired = {record.path for record in own.values()}
        if is_whole and (more := [record for record in source.records if record.path not in paired]):
            own |= {record.path: record for record in more}
            bare = [record.relabel({}) for record in more]
            base = replace(base, splits=base.splits | {"train": [*base.splits.get("train", ()), *bare]})
            records = records + bare
        if count := sum(len(proposals_in(record)) for record in own.values()):
            warn(f"{count} marks of {name} are a model's proposals, accepted unchanged, which lifts the agreement.")
        people[name] = Reader(source.names, {path: _labelled(record, source) for path, record in own.items()})
    return base, records, people


def read_readers(arguments: AgreementArguments) -> Reading:
    """Brings the readers' marks together, on the images that two or more of them have read."""
    sources = _open(arguments)
    base, split = _base(list(sources.values())), (arguments.split or "all").lower()
    if not (records := base.records if split == "all" else base.splits.get(SPLITS.get(split, split))):
        raise UserError(f"{base.source}: has no split named {split}. Choose from {', '.join([*base.splits, 'all'])}.")
    base, records, readers = _people(base, records, sources, split == "all")
    models = {name: source for name, source in sources.items() if isinstance(source, Scorable)}
    for name, model in models.items():
        own = records if isinstance(model.source, Model) else covered(model.source, records, base.records)
        if own and model.info and model.info.images and own[0].path.is_file():
            seen = seen_by(model.info, own, Grouping.of(own, arguments.patient, base.records))
            if seen:
                warn(
                    f"{name} was trained on {len(seen)} of these images or their patients, and is not compared on them."
                )
            own = [record for record in own if record.path not in seen]
        readers[name] = _predicted(name, model, base, own, arguments.threshold) if own else Reader([], {})
    shared = [record for record in records if sum(record.path in own.marks for own in readers.values()) > 1]
    for name, reader in readers.items():
        if not any(record.path in reader.marks for record in shared):
            raise UserError(f"{name}: has read no image that another of these readers has read.")
    if len(shared) < len(records):
        warn(f"{len(records) - len(shared)} images are left out, since only one reader has read them.")
    patients = patients_of(shared, arguments.patient)
    names = [patient or str(record.path) for patient, record in zip(patients, shared, strict=True)]
    classes, marks = _joined({name: readers[name] for name in sources}, shared)
    units, unit = np.unique(names, return_inverse=True)[1], "patient" if any(patients) else "image"
    return Reading(classes, marks, units, unit, list(models), shared).comparable()
