from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dinodental.cli.options import MovedBackbone
from dinodental.errors import require_detectron2


def export(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    out: Annotated[Path, Option(metavar="FILE", help="The .onnx file to write.")],
    backbone: MovedBackbone = None,
) -> None:
    """Write a model as ONNX, which runs without PyTorch or Detectron2."""
    require_detectron2()
    from dinodental.api import exporting

    exporting.export(run, out, backbone)
