from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dinodental
from dinodental.cli.options import Classes, Device, Images, Labels, MovedBackbone, Patient, Task


def evaluate(
    model: Annotated[Path, Argument(metavar="RUN|PREDICTIONS", help="A run folder, or what predict wrote.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for scores.json.")],
    data: Annotated[str | None, Argument(metavar="DATA", help="A folder or a label file.")] = None,
    split: Annotated[str | None, Option(metavar="S", help="train, val, test or all. By default val.")] = None,
    task: Task = None,
    device: Device = "auto",
    backbone: MovedBackbone = None,
    classes: Classes = None,
    patient: Patient = None,
    images: Images = None,
    labels: Labels = None,
) -> None:
    """Score a run, or anyone's predictions, against labels."""
    dinodental.evaluate(
        model,
        data,
        out,
        split=split,
        task=task,
        device=device,
        backbone=backbone,
        classes=classes,
        patient=patient,
        images=images,
        labels=labels,
    )
