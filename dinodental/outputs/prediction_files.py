"""Opening whatever ``predict`` or another tool wrote: its folder, or the data file in it."""

from collections.abc import Sequence
from pathlib import Path

from dinodental.errors import UserError
from dinodental.files import read_json
from dinodental.images.layout import list_files
from dinodental.images.reading import is_image
from dinodental.outputs.findings_file import FindingsFile
from dinodental.outputs.images_file import UNREADABLE, with_status
from dinodental.outputs.masks_folder import MasksFolder
from dinodental.outputs.matching import match_names
from dinodental.outputs.probabilities_file import ProbabilitiesFile
from dinodental.outputs.ultralytics import LabelsFolder, ResultsFile, has_confidences, label_files
from dinodental.structures.records import Record

DATA_FILES = ("predictions.json", "predictions.csv", "masks")

type PredictionsFile = FindingsFile | MasksFolder | ProbabilitiesFile | LabelsFolder


def open_predictions(path: Path) -> PredictionsFile:
    inside = [path / name for name in DATA_FILES if (path / name).exists()]
    if len(inside) > 1:
        raise UserError(f"{path}: holds {' and '.join(file.name for file in inside)}. Name the one to score.")
    if not inside and (path / "labels").is_dir():  # Ultralytics' folder, with its pictures beside that
        return LabelsFolder(path / "labels")
    path = inside[0] if inside else path
    if path.is_dir() and any(map(is_image, list_files(path))) and not has_confidences(path):
        return MasksFolder(path)
    if path.is_dir() and label_files(path):
        return LabelsFolder(path)
    if path.suffix.lower() in (".csv", ".tsv"):
        return ProbabilitiesFile(path)
    if path.suffix.lower() == ".json":
        return ResultsFile(path)
    raise UserError(
        f"{path}: is neither a run folder nor predictions (a .json or .csv file, or a folder of masks or label files)."
    )


def holds_predictions(path: Path) -> bool:
    """Rather than labels: it has scores, or is laid out as ``predict`` writes."""
    if path.is_dir():
        has_masks = (path / "masks").is_dir() and (path / "classes.json").is_file() and not (path / "images").exists()
        return has_masks or any((path / name).is_file() for name in DATA_FILES) or has_confidences(path)
    if path.suffix.lower() != ".json":
        return path.name == "predictions.csv"
    content = read_json(path)
    entries = content.get("annotations") if isinstance(content, dict) else content
    first = entries[0] if isinstance(entries, list) and entries else None
    return path.name == "predictions.json" or (isinstance(first, dict) and "score" in first)


def listed_images(predictions: PredictionsFile) -> list[str] | None:
    """None for a file that leaves out the images with no finding."""
    match predictions:
        case FindingsFile(images=dict() as names) | MasksFolder(files=names) | ProbabilitiesFile(rows=names):
            return list(names)
    return None


def unreadable(predictions: PredictionsFile, records: Sequence[Record], others: Sequence[Record]) -> list[Record]:
    """Those of the records that ``predict`` could not read. ``others`` are the rest of their set."""
    paths = with_status(predictions.path.parent, UNREADABLE, records, others)
    return [record for record in records if record.path in paths]


def covered(predictions: PredictionsFile, records: Sequence[Record], others: Sequence[Record]) -> list[Record]:
    """Those of the records that were predicted. ``others`` are the rest of their set."""
    failed = {record.path for record in unreadable(predictions, records, others)}
    names = listed_images(predictions)
    if names is None:
        return [record for record in records if record.path not in failed]
    paths = match_names(names, records, others, predictions.path)
    return [record for record in records if record.path in paths and record.path not in failed]
