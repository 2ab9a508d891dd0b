"""The arguments of ``serve``."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dinodental.arguments.common import Device, MovedBackbone
from dinodental.arguments.predicting import Flip, Teeth, Tiles


@dataclass(frozen=True)
class ServeArguments:
    run: Annotated[
        str | Path | None,
        Argument(metavar="RUN", help="A run folder, an exported file, panoramic or photo; none to label by hand."),
    ] = None
    _: KW_ONLY
    workspace: Annotated[
        str | Path | None,
        Option(metavar="DIR", help="Where images and corrections are kept; by default workspaces/ and the run's name."),
    ] = None
    config: Annotated[
        str | Path | None,
        Option(metavar="NAME|FILE", help="The recipe that the page trains with; by default the model's own, or quick."),
    ] = None
    teeth: Teeth = None
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any free one.")] = 8000
    host: Annotated[
        str | None, Option(metavar="H", help="Listen on this address, such as 0.0.0.0, with a token for every route.")
    ] = None
    watch: Annotated[
        str | Path | None, Option(metavar="DIR", help="Examine each image in this folder, and each that arrives.")
    ] = None
    dicom_port: Annotated[
        int | None, Option(metavar="N", min=0, max=65535, help="Receive DICOM images from this computer on this port.")
    ] = None
    dicom_from: Annotated[
        Sequence[str] | None,
        Option(metavar="HOST", help="Another computer that may send, by name or address. Can be repeated."),
    ] = None
    send: Annotated[
        str | None, Option(metavar="TITLE@HOST:PORT", help="Return the results for DICOM images to this archive.")
    ] = None
    tiles: Tiles = False
    flip: Flip = None
    device: Device = "auto"
    backbone: MovedBackbone = None
