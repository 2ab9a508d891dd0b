"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dinodental.errors import UserError

DATA_PANEL, SPLIT_PANEL = "Reading the data", "Making splits"

Task = Annotated[
    str | None,
    Option(metavar="T", help="detect, instance, semantic, classify or multilabel; by default from the labels."),
]
Device = Annotated[str, Option(metavar="D", help="cpu, cuda, cuda:1 and so on; auto takes a GPU if there is one.")]
MovedBackbone = Annotated[
    str | None, Option(metavar="FILE", help="Where the base weights of a frozen or LoRA run are, if they have moved.")
]
Classes = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="A YAML file that names, renames, merges and drops classes.", rich_help_panel=DATA_PANEL
    ),
]
Patient = Annotated[
    str | None,
    Option(metavar="REGEX", help="Its first group finds the patient in a file's name.", rich_help_panel=DATA_PANEL),
]
Images = Annotated[
    Path | None, Option(metavar="DIR", help="The images, if they are not by their labels.", rich_help_panel=DATA_PANEL)
]
Labels = Annotated[Path | None, Option(metavar="PATH", help="The label file or folder.", rich_help_panel=DATA_PANEL)]
Variant = Annotated[
    str | None,
    Option(metavar="NAME", help="Another labelling of a public set, such as teeth.", rich_help_panel=DATA_PANEL),
]
Data = Annotated[str | None, Argument(metavar="DATA", help="A folder or a label file.")]
Split = Annotated[str | None, Option(metavar="S", help="train, val, test or all. By default val.")]
Sensitivity = Annotated[
    float | None, Option(metavar="X", help="Choose thresholds for this sensitivity on val, like 0.9, not for best F1.")
]

Out = Annotated[Path, Option(metavar="RUN", help="The run folder to make.")]
Backbone = Annotated[
    str | None, Option(metavar="B", help="dinov3-b, dinov2-s, resnet50, a timm name, a repository or a file.")
]
Size = Annotated[str | None, Option(metavar="N|WxH", help="The longer side, or the frame to fit in.")]
Epochs = Annotated[int | None, Option(metavar="N", help="Passes over the training images.")]
Batch = Annotated[int | None, Option(metavar="N", help="Images in a step, over all devices.")]
Seed = Annotated[int | None, Option(metavar="N", help="Fixes the split, the order and the new weights.")]
TrainingDevice = Annotated[str | None, Option(metavar="D", help="cpu or cuda; by default a GPU if there is one.")]
Gpus = Annotated[int, Option(metavar="N", help="How many GPUs to train on.")]
Init = Annotated[Path | None, Option(metavar="RUN", help="Start from this run's weights and recipe.")]
Resume = Annotated[bool, Option("--resume", help="Go on from the last checkpoint in --out.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Set any config key.")]
TestFraction = Annotated[
    float | None, Option(metavar="X", help="Also hold out this share as test.", rich_help_panel=SPLIT_PANEL)
]
Fold = Annotated[
    str | None, Option(metavar="I/K", help="Validate on fold I of K, from 1/5 to 5/5.", rich_help_panel=SPLIT_PANEL)
]
RandomSplit = Annotated[
    bool,
    Option("--random-split", help="Split at random as the paper does, leaks and all.", rich_help_panel=SPLIT_PANEL),
]


def parse_settings(settings: list[str] | None) -> dict[str, str]:
    overrides = {}
    for setting in settings or []:
        key, equals, value = setting.partition("=")
        if not equals:
            raise UserError(f"--set {setting}: should be KEY=VALUE, like SOLVER.BASE_LR=1e-4.")
        overrides[key.strip()] = value.strip()
    return overrides
