"""``evaluate``: the scores of a run, or of a predictions file, against labels."""

from pathlib import Path

from dinodental.api.model import Model, categories, load, saved_weights, score_model
from dinodental.api.recipes import require_task
from dinodental.console import say, warn
from dinodental.data.classes import ClassRules, align
from dinodental.data.layout import SPLITS, fold
from dinodental.data.opening import DataOptions, open_dataset
from dinodental.data.records import Category, Dataset, Record
from dinodental.data.splits import digest_images, patient_of
from dinodental.errors import UserError, some
from dinodental.evaluation.prediction_files import open_predictions
from dinodental.evaluation.predictions import Scores
from dinodental.files import write_json
from dinodental.reporting.pages import score_table
from dinodental.run import Run, RunInfo
from dinodental.tasks import get_task


def evaluate(
    model: str | Path,
    data: str | Path | None,
    out: str | Path | None = None,
    *,
    split: str | None = None,
    task: str | None = None,
    device: str = "auto",
    backbone: str | Path | None = None,
    classes: str | Path | None = None,
    patient: str | None = None,
    images: str | Path | None = None,
    labels: str | Path | None = None,
) -> Scores:
    """Scores a run folder or a predictions file, and writes ``scores.json`` in ``out`` if that is given."""
    path, rules = Path(model), ClassRules.read(classes)
    if not path.exists():
        raise UserError(f"{path}: there is no such run folder or predictions file. Check the path.")
    if Run(path).exists() or path.suffix == ".safetensors":
        rules = rules if classes else ClassRules.saved_with(saved_weights(path)[0])
        dataset = open_dataset(data, DataOptions(rules, images, labels))
        scores = evaluate_model(load(path, device=device, backbone=backbone), dataset, split, task, patient)
    else:
        scores = _evaluate_file(path, open_dataset(data, DataOptions(rules, images, labels)), split, task, patient)
    report(scores, out)
    return scores


def report(scores: Scores, out: str | Path | None) -> None:
    say(score_table(scores))
    if out is not None:
        write_json(Path(out, "scores.json"), scores)
        say(f"The scores are in {Path(out, 'scores.json')}")


def evaluate_model(
    model: Model, dataset: Dataset, split: str | None = None, task: str | None = None, patient: str | None = None
) -> Scores:
    served = (model.task, "detect") if model.task == "instance" else (model.task,)
    chosen = get_task(_choose_task(task, served, dataset, "This run"))
    dataset = chosen.prepare(_aligned(dataset, categories(model.info), "the run"))
    records = _choose_records(dataset, split, model.info)
    _announce(records, dataset, chosen.name, patient)
    return score_model(model, chosen, records[1], dataset.names)


def _evaluate_file(path: Path, dataset: Dataset, split: str | None, task: str | None, patient: str | None) -> Scores:
    predictions = open_predictions(path)
    own = (
        predictions.classes
        or dataset.numbering.get(_split_name(split) or "val")
        or next(iter(dataset.numbering.values()))
    )
    # --classes applies to the predictions too, unless they have the new names already, as a run's own do.
    renamed = predictions.classes and {fold(category.name) for category in own} <= set(map(fold, dataset.names))
    classes, places = ClassRules(content={} if renamed else dataset.class_rules or {}, strict=False).map(own)
    chosen = get_task(_choose_task(task, predictions.tasks, dataset, str(predictions.path)))
    dataset = chosen.prepare(_aligned(dataset, classes, str(predictions.path)))
    records = _choose_records(dataset, split, None)
    found = predictions.read(records[1], dataset, {category.id: places.get(i) for i, category in enumerate(own)})
    _announce(records, dataset, chosen.name, patient)
    compared = [chosen.compare(r, p, len(dataset.classes)) for r, p in zip(records[1], found, strict=True)]
    return chosen.score(compared, dataset.names)


def _choose_task(asked: str | None, served: tuple[str, ...], dataset: Dataset, subject: str) -> str:
    if asked and get_task(asked).name not in served:
        raise UserError(f"{subject} cannot be scored as {asked}, only as {' or '.join(served)}.")
    task = asked or next((name for name in served if dataset.suits(name)), served[0])
    require_task(dataset, task)
    return task


def _aligned(dataset: Dataset, classes: list[Category], owner: str) -> Dataset:
    aligned = align(dataset, classes)
    unknown = aligned.names[len(classes) :]
    if len(unknown) == len(dataset.classes):
        raise UserError(
            f"{dataset.source}: has none of the classes of {owner} ({some((c.name for c in classes), 6)}); "
            f"it has {some(unknown, 6)}. Rename them with --classes."
        )
    if unknown:
        warn(f"{dataset.source}: has classes that {owner} lacks, and they count as missed: {some(unknown, 6)}.")
    return aligned


def _split_name(split: str | None) -> str | None:
    return SPLITS.get(split.lower(), split.lower()) if split else None


def _choose_records(dataset: Dataset, split: str | None, info: RunInfo | None) -> tuple[str, list[Record]]:
    """The images to score, with a few words on what they are."""
    asked, splits = _split_name(split), dataset.splits
    sides: dict[Path, str | None] = {}
    if info:
        known = {image["digest"]: image["split"] for image in reversed(info.images)}  # train comes first, and wins
        wanted = splits.get(asked or "val", dataset.records) if "val" in splits else dataset.records
        sides = {path: known.get(digest) for path, digest in digest_images(wanted).items()}
    is_runs_own = "train" in sides.values() and 2 * sum(map(bool, sides.values())) > len(sides)
    if "val" not in splits and asked in (None, "val", "train") and is_runs_own:
        records = [record for record in dataset.records if sides[record.path] == (asked or "val")]
        if not records:
            raise UserError(f"{dataset.source}: the run was trained on these images. To score them, give --split all.")
        return f"the run's own {asked or 'val'} split", records
    if asked == "all" or (asked is None and "val" not in splits):
        what, records = "all splits" if asked else "all, as there is no val split", dataset.records
    elif (asked or "val") in splits:
        what, records = f"the {asked or 'val'} split", splits[asked or "val"]
    else:
        raise UserError(f"{dataset.source}: has no split named {split}. Choose from {', '.join([*splits, 'all'])}.")
    if trained := [record.name for record in records if sides.get(record.path) == "train"]:
        warn(f"the run was trained on {len(trained)} of these images, which flatters the scores: {some(trained)}.")
    return what, records


def _announce(chosen: tuple[str, list[Record]], dataset: Dataset, task: str, patient: str | None) -> None:
    what, records = chosen
    patients = f" of {len({patient_of(record, patient) for record in records})} patients" if patient else ""
    say(f"Scoring {task} on {len(records)} images{patients} from {dataset.source} ({what})")
