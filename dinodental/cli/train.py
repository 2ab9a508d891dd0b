from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dinodental
from dinodental.cli.options import Classes, Images, Labels, Patient, Task
from dinodental.errors import UserError


def train(
    out: Annotated[Path, Option(metavar="RUN", help="The run folder to make.")],
    data: Annotated[list[str] | None, Argument(metavar="DATA...", help="A folder or a label file.")] = None,
    task: Task = None,
    config: Annotated[
        str | None, Option(metavar="NAME|FILE", help="quick for a laptop's CPU, dinodental for the paper's, or a file.")
    ] = None,
    backbone: Annotated[
        str | None, Option(metavar="B", help="dinov3-b, dinov2-s, resnet50, a timm name, a repository or a file.")
    ] = None,
    tuning: Annotated[str | None, Option(metavar="MODE", help="frozen, lora or finetune.")] = None,
    size: Annotated[str | None, Option(metavar="N|WxH", help="The longer side, or the frame to fit in.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="Passes over the training images.")] = None,
    batch: Annotated[int | None, Option(metavar="N", help="Images in a step, over all devices.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Fixes the split, the order and the new weights.")] = None,
    device: Annotated[str | None, Option(metavar="D", help="cpu or cuda; by default a GPU if there is one.")] = None,
    gpus: Annotated[int, Option(metavar="N", help="How many GPUs to train on.")] = 1,
    init: Annotated[Path | None, Option(metavar="RUN", help="Start from this run's weights and recipe.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the last checkpoint in --out.")] = False,
    settings: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Set any config key.")] = None,
    classes: Classes = None,
    patient: Patient = None,
    images: Images = None,
    labels: Labels = None,
) -> None:
    """Train a model on a folder of labelled images."""
    overrides = {}
    for setting in settings or []:
        key, equals, value = setting.partition("=")
        if not equals:
            raise UserError(f"--set {setting}: should be KEY=VALUE, like SOLVER.BASE_LR=1e-4.")
        overrides[key.strip()] = value.strip()
    dinodental.train(
        data,
        out,
        task=task,
        config=config,
        backbone=backbone,
        tuning=tuning,
        size=size,
        epochs=epochs,
        batch=batch,
        seed=seed,
        device=device,
        gpus=gpus,
        init=init,
        resume=resume,
        overrides=overrides,
        classes=classes,
        patient=patient,
        images=images,
        labels=labels,
    )
