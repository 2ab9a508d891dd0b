from typing import Annotated

from typer import Argument, Option

import dinodental
from dinodental.cli import options


def train(
    out: options.Out,
    data: Annotated[list[str] | None, Argument(metavar="DATA...", help="A folder or a label file.")] = None,
    task: options.Task = None,
    config: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="quick (for a CPU), dinodental, caries-detr, caries-detr-quick or a file."),
    ] = None,
    backbone: options.Backbone = None,
    tuning: Annotated[str | None, Option(metavar="MODE", help="frozen, lora or finetune.")] = None,
    size: options.Size = None,
    epochs: options.Epochs = None,
    batch: options.Batch = None,
    seed: options.Seed = None,
    device: options.TrainingDevice = None,
    gpus: options.Gpus = 1,
    init: options.Init = None,
    resume: options.Resume = False,
    settings: options.Settings = None,
    classes: options.Classes = None,
    patient: options.Patient = None,
    images: options.Images = None,
    labels: options.Labels = None,
    variant: options.Variant = None,
    test_fraction: options.TestFraction = None,
    fold: options.Fold = None,
    random_split: options.RandomSplit = False,
    sensitivity: options.Sensitivity = None,
) -> None:
    """Train a model on a folder of labelled images."""
    arguments = dict(locals())
    dinodental.train(overrides=options.parse_settings(arguments.pop("settings")), **arguments)
