"""``export``: a run, or an ensemble, as one ONNX file."""

from pathlib import Path

from dinodental.api.comparing import compare
from dinodental.arguments import takes
from dinodental.arguments.predicting import ExportArguments
from dinodental.console import say
from dinodental.data.formats.opening import DataOptions, open_dataset
from dinodental.errors import UserError
from dinodental.files import listed, replacing
from dinodental.run import Run, find_model, shipped_run
from dinodental.runtime.onnx_backend import is_exported, open_exported
from dinodental.studies.models import load_model
from dinodental.studies.scoring import rules_for
from dinodental.training.export import write_onnx

CALIBRATION_IMAGES = 32  # at most


@takes(ExportArguments)
def export(arguments: ExportArguments) -> None:
    run, out = Path(arguments.run), Path(arguments.out)
    if not is_exported(out):
        raise UserError(f"--out {out}: should be a file name that ends in .onnx.")
    if is_exported(run):
        raise UserError(f"{run}: is exported already. Give the run folder.")
    if out.exists():
        try:
            open_exported(out, "cpu")
        except UserError:
            raise UserError(
                f"{out}: would be overwritten, but `export` did not write it. Choose another --out."
            ) from None
    if shipped_run(run):
        with replacing(out) as temporary:
            temporary.write_bytes(find_model(run).read_bytes())
        say(f"Wrote {out}, a copy of the shipped file.{' It is small already, and stays in fp32.' * arguments.int8}")
        return
    model = load_model(run, "cpu", arguments.backbone, share_weights=False)
    if not model.classes:
        raise UserError(f"{run}: is a pre-training, which predicts no findings. Export a run that starts from it.")
    data = _data_of(arguments) if arguments.int8 else []
    dataset = open_dataset(data, DataOptions(rules=rules_for([run], None, None))) if data else None
    records = dataset.splits.get("train", dataset.records) if dataset else []
    images = [record.path for record in records[:: len(records) // CALIBRATION_IMAGES + 1]]
    write_onnx(model.with_spec(model.spec.shareable()), run, out, arguments.int8, images)
    if arguments.int8:
        say(_cost(run, out, data, arguments) if data else "`compare` tells what that costs on your images.")


def _data_of(arguments: ExportArguments) -> list[str | Path]:
    """The given set, or else the run's own if that is still where it was."""
    if arguments.data:
        return listed(arguments.data)
    own = Run(arguments.run).private().get("data", [])
    return own if all(Path(path).exists() for path in own) else []


def _cost(run: Path, out: Path, data: list[str | Path], arguments: ExportArguments) -> str:
    """Prints the comparison of the run with the file. The file is whole by now, so a failure here is only told."""
    try:
        compare(run, out, data, split="val", device="cpu", backbone=arguments.backbone)
    except UserError as error:
        return f"What int8 costs could not be measured. {error}"
    return "B − A is what int8 changes on val."
