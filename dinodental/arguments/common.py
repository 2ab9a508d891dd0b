"""Arguments that several commands share."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dinodental.structures.task_names import IN_WORDS

PANEL = "Reading the data"

Data = Annotated[str | Path | None, Argument(metavar="DATA", help="A folder or a label file.")]
Task = Annotated[
    str | None,
    Option(metavar="T", help=f"{IN_WORDS}; by default from the labels."),
]
Device = Annotated[str, Option(metavar="D", help="cpu, cuda, cuda:1 and so on; auto takes a GPU if there is one.")]
Gpus = Annotated[int, Option(metavar="N", help="How many GPUs to use.")]
MovedBackbone = Annotated[
    Sequence[str | Path] | str | Path | None,
    Option(metavar="FILE", help="The base weights of a frozen or LoRA run, if they have moved. Can be repeated."),
]
Patient = Annotated[
    str | None,
    Option(metavar="REGEX", help="Its first group finds the patient in a file's name.", rich_help_panel=PANEL),
]
Sensitivity = Annotated[
    float | None, Option(metavar="X", help="Choose thresholds for this sensitivity on val, like 0.9, not for best F1.")
]
Size = Annotated[
    str | int | Sequence[int] | None, Option(metavar="N|WxH", help="The longer side, or the frame to fit in.")
]


@dataclass(frozen=True, kw_only=True)
class DataArguments:
    """Of every command that takes DATA."""

    classes: Annotated[
        str | Path | None,
        Option(metavar="FILE", help="YAML that names, renames, merges and drops classes.", rich_help_panel=PANEL),
    ] = None
    patient: Patient = None
    metadata: Annotated[
        str | Path | None,
        Option(metavar="CSV", help="A table of each image's patient, site, age and so on.", rich_help_panel=PANEL),
    ] = None
    images: Annotated[
        str | Path | None,
        Option(metavar="DIR", help="The images, if they are not by their labels.", rich_help_panel=PANEL),
    ] = None
    labels: Annotated[
        str | Path | None,
        Option(metavar="PATH", help="The label file or folder; `folders` for class folders.", rich_help_panel=PANEL),
    ] = None
    reader: Annotated[
        str | int | None,
        Option(metavar="NAME", help="Whose labels to read, where several readers gave them.", rich_help_panel=PANEL),
    ] = None
    variant: Annotated[
        str | None,
        Option(metavar="NAME", help="Another labelling of a public set, such as teeth.", rich_help_panel=PANEL),
    ] = None


@dataclass(frozen=True)
class InspectArguments(DataArguments):
    data: Data
    out: Annotated[str | Path | None, Option(metavar="DIR", help="Also write a page with the labels drawn.")] = None
    _: KW_ONLY
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False
    config: Annotated[str | Path | None, Option(metavar="NAME|FILE", help="The recipe to measure objects for.")] = None
    size: Size = None
