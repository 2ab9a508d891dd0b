from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dinodental.cli import options
from dinodental.errors import require_detectron2


def pretrain(
    images: Annotated[list[Path], Argument(metavar="IMAGES...", help="Folders of photos; no labels are needed.")],
    out: options.Out,
    config: Annotated[str | None, Option(metavar="NAME|FILE", help="caries-detr, caries-detr-quick or a file.")] = None,
    backbone: options.Backbone = None,
    size: options.Size = None,
    epochs: options.Epochs = None,
    batch: options.Batch = None,
    seed: options.Seed = None,
    device: options.TrainingDevice = None,
    gpus: options.Gpus = 1,
    init: options.Init = None,
    resume: options.Resume = False,
    settings: options.Settings = None,
    patient: options.Patient = None,
) -> None:
    """Pre-train Caries-DETR's structure branch on unlabelled photos."""
    require_detectron2()
    from dinodental.api import pretraining, recipes

    overrides = options.parse_settings(settings)
    recipe = recipes.Recipe(None, config, backbone, None, size, epochs, batch, seed, device, init, overrides)
    pretraining.pretrain(images, out, recipe, gpus, resume, patient)
