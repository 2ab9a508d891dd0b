from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dinodental.cli.options import Device, MovedBackbone
from dinodental.errors import UserError, require_detectron2


def predict(
    run: Annotated[Path, Argument(metavar="RUN|ONNX", help="A run folder, or an exported file.")],
    inputs: Annotated[list[Path], Argument(metavar="IMAGE|FOLDER...", help="Folders are searched to any depth.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the findings and their pictures.")],
    threshold: Annotated[float | None, Option(metavar="X", help="Keep and draw what scores at least this.")] = None,
    teeth: Annotated[
        Path | None, Option(metavar="RUN", help="A run that finds teeth, to list findings by tooth.")
    ] = None,
    tiles: Annotated[bool, Option("--tiles", help="Also look at four overlapping tiles, for small lesions.")] = False,
    flip: Annotated[bool, Option("--flip", help="Also look at the mirror image.")] = False,
    universal: Annotated[bool, Option("--universal", help="Show Universal tooth numbers, not FDI.")] = False,
    save_labels: Annotated[
        str | None, Option(metavar="yolo|labelme", help="Also write the findings as a set to correct and train on.")
    ] = None,
    structure: Annotated[
        bool, Option("--structure", help="Also draw Caries-DETR's structure map and anchors.")
    ] = False,
    device: Device = "auto",
    backbone: MovedBackbone = None,
) -> None:
    """Run a trained model on images, and draw what it finds."""
    arguments = dict(locals())
    require_detectron2()
    from dinodental.api.predicting import predict_folder

    if failures := predict_folder(**arguments):
        raise UserError("\n".join(["These images could not be read; all others are done.", *failures]))
