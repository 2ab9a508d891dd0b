from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dinodental.cli import options
from dinodental.errors import require_detectron2


def compare(
    a: Annotated[Path, Argument(metavar="A", help="A run folder, an ONNX file or predictions.")],
    b: Annotated[Path, Argument(metavar="B", help="Another.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for report.html and comparison.json.")],
    data: options.Data = None,
    split: options.Split = None,
    task: options.Task = None,
    device: options.Device = "auto",
    classes: options.Classes = None,
    patient: options.Patient = None,
    images: options.Images = None,
    labels: options.Labels = None,
    variant: options.Variant = None,
) -> None:
    """Tell whether two models differ by more than noise."""
    arguments = dict(locals())
    require_detectron2()
    from dinodental.api import comparing

    comparing.compare(**arguments)
