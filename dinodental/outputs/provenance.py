"""What predictions carry of the model that made them: its thresholds, and which images it was trained on.

``predictions.json`` has it under ``info.model``. Beside a CSV or masks, it is in ``model.json``.
"""

from pathlib import Path

from dinodental.errors import UserError
from dinodental.files import read_json, write_json
from dinodental.outputs.findings_file import FindingsFile, FindingsWriter
from dinodental.outputs.prediction_files import DATA_FILES, PredictionsFile
from dinodental.runtime.spec import ModelSpec

MODEL_FILE = "model.json"


def add_provenance(writer: object, spec: ModelSpec, folder: Path) -> None:
    """Has the writer of a folder's predictions include the spec, or else writes that beside them.

    It goes without patients, and without the summary of the training images' features.
    """
    members = tuple(member.model_copy(update={"familiarity": None}) for member in spec.members)
    content = spec.shareable().model_copy(update={"members": members, "other_views": ()}).to_json()
    if isinstance(writer, FindingsWriter):
        writer.model = content
    elif spec.classes:
        write_json(folder / MODEL_FILE, content, indent=None)


def read_provenance(predictions: PredictionsFile) -> ModelSpec | None:
    """None for another tool's predictions, and for those of an earlier release."""
    if isinstance(predictions, FindingsFile):
        path, content = predictions.path, predictions.info.get("model")
    else:
        path = predictions.path.with_name(MODEL_FILE)
        content = read_json(path) if predictions.path.name in DATA_FILES and path.is_file() else None
    if not (isinstance(content, dict) and "seen" in content):
        return None
    try:
        return ModelSpec.from_json(content)
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{path}: its description of the model is damaged. Predict again.") from None
