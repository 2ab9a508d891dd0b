"""The arguments of ``predict`` and ``export``."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dinodental.arguments.common import Device, Gpus, MovedBackbone

Teeth = Annotated[
    str | Path | None,
    Option(
        metavar="panoramic|photo|RUN",
        help="A shipped model for teeth, or a run that finds them, to list findings by tooth.",
    ),
]
Tiles = Annotated[bool, Option("--tiles", help="Also look at four overlapping tiles, for small lesions.")]
Flip = Annotated[
    bool | None, Option("--flip/--no-flip", help="Look at the mirror image too; by default as the run does.")
]


@dataclass(frozen=True)
class PredictArguments:
    run: Annotated[str | Path, Argument(metavar="RUN|ONNX", help="A run folder, or an exported file.")]
    inputs: Annotated[
        Sequence[str | Path], Argument(metavar="IMAGE|FOLDER...", help="Folders are searched to any depth.")
    ]
    out: Annotated[str | Path, Option(metavar="DIR", help="The folder for the findings and their pictures.")]
    _: KW_ONLY
    threshold: Annotated[float | None, Option(metavar="X", help="Keep and draw what scores at least this.")] = None
    teeth: Teeth = None
    tiles: Tiles = False
    flip: Flip = None
    universal: Annotated[bool, Option("--universal", help="Show Universal tooth numbers, not FDI.")] = False
    save_labels: Annotated[
        str | None, Option(metavar="yolo|labelme", help="Also write the findings as a set to correct and train on.")
    ] = None
    structure: Annotated[bool, Option("--structure", help="Also draw Caries-DETR's structure map and anchors.")] = False
    dicom: Annotated[bool, Option("--dicom", help="Also write each DICOM image's results into its study.")] = False
    metadata: Annotated[
        str | Path | None, Option(metavar="CSV", help="A table with each file's spacing, in millimetres a pixel.")
    ] = None
    resume: Annotated[bool, Option("--resume", help="Go on with an unfinished predict in --out.")] = False
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the results in --out. By default new images are added to them.")
    ] = False
    device: Device = "auto"
    gpus: Gpus = 1
    backbone: MovedBackbone = None


@dataclass(frozen=True)
class ExportArguments:
    run: Annotated[str | Path, Argument(metavar="RUN", help="A run folder, or a folder of runs.")]
    out: Annotated[str | Path, Option(metavar="FILE", help="The .onnx file to write.")]
    backbone: MovedBackbone = None
    int8: Annotated[bool, Option("--int8", help="Keep the encoder in 8 bits: smaller, and for a ViT faster.")] = False
    data: Annotated[
        Sequence[str | Path] | str | Path | None,
        Option(metavar="SET", help="With --int8, the set to calibrate and score on, if the run's own has moved."),
    ] = None
