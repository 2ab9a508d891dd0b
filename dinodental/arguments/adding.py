"""The arguments of ``add``."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dinodental.arguments.common import DataArguments, Task


@dataclass(frozen=True)
class AddArguments(DataArguments):
    data: Annotated[str | Path | None, Argument(metavar="DATA", help="A folder, a label file or one image.")]
    _: KW_ONLY
    workspace: Annotated[str | Path, Option(metavar="DIR", help="The workspace, which is made if it is new.")]
    task: Task = None
    reader: Annotated[
        str | int | None,
        Option(metavar="NAME", help="Who signs the labels; and whose are taken, where the files name readers."),
    ] = None
