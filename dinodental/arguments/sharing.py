"""The arguments of ``share``."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from dinodental.arguments.common import Data, DataArguments


@dataclass(frozen=True)
class ShareArguments(DataArguments):
    data: Data
    out: Annotated[str | Path, Option(metavar="DIR", help="A new folder for the set that can leave the clinic.")]
    _: KW_ONLY
    key: Annotated[
        str | Path | None, Option(metavar="CSV", help="The key back to the names. By default DIR.key.csv, beside DIR.")
    ] = None
    keep: Annotated[
        Sequence[str] | None, Option(metavar="COLUMN", help="A --metadata column that goes along, such as site.")
    ] = None
