from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dinodental.cli.options import Device, MovedBackbone
from dinodental.errors import UserError, require_detectron2


def predict(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    inputs: Annotated[list[Path], Argument(metavar="IMAGE|FOLDER...", help="Folders are searched to any depth.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the findings and their pictures.")],
    threshold: Annotated[float | None, Option(metavar="X", help="Keep and draw what scores at least this.")] = None,
    structure: Annotated[
        bool, Option("--structure", help="Also draw Caries-DETR's structure map and anchors.")
    ] = False,
    device: Device = "auto",
    backbone: MovedBackbone = None,
) -> None:
    """Run a trained model on images, and draw what it finds."""
    require_detectron2()
    from dinodental.api.predicting import predict_folder

    if failures := predict_folder(run, inputs, out, threshold, device, backbone, structure):
        raise UserError("\n".join(["These images could not be read; all others are done.", *failures]))
