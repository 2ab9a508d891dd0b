"""``export``: a run, or an ensemble, as one ONNX file."""

from pathlib import Path

from dinodental.arguments import takes
from dinodental.arguments.predicting import ExportArguments
from dinodental.errors import UserError
from dinodental.runtime.onnx_backend import is_exported, open_exported
from dinodental.studies.models import load_model
from dinodental.training.export import write_onnx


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
    model = load_model(run, "cpu", arguments.backbone, share_weights=False)
    if not model.classes:
        raise UserError(f"{run}: is a pre-training, which predicts no findings. Export a run that starts from it.")
    write_onnx(model.with_spec(model.spec.shareable()), run, out, arguments.int8)
