from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dinodental
from dinodental.cli import options


def evaluate(
    model: Annotated[Path, Argument(metavar="RUN|PREDICTIONS", help="A run folder, an ONNX file or predictions.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for report.html and scores.json.")],
    data: options.Data = None,
    split: options.Split = None,
    task: options.Task = None,
    sensitivity: options.Sensitivity = None,
    save_thresholds: Annotated[
        bool, Option("--save-thresholds", help="Choose the thresholds anew on val, and keep them in the run.")
    ] = False,
    device: options.Device = "auto",
    backbone: options.MovedBackbone = None,
    classes: options.Classes = None,
    patient: options.Patient = None,
    images: options.Images = None,
    labels: options.Labels = None,
    variant: options.Variant = None,
) -> None:
    """Score a run, or anyone's predictions, against labels."""
    dinodental.evaluate(**locals())
