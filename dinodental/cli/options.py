"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

DATA_PANEL = "Reading the data"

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
