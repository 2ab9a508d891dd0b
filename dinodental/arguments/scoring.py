"""The arguments of ``evaluate``, ``compare``, ``agreement`` and ``audit``."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dinodental.arguments.common import Data, DataArguments, Device, MovedBackbone, Sensitivity, Task
from dinodental.arguments.predicting import Flip, Tiles
from dinodental.errors import UserError

Model = Annotated[str | Path, Argument(metavar="RUN|PREDICTIONS", help="A run folder, an ONNX file or predictions.")]
Sources = Annotated[
    Sequence[str | Path] | str | Path | None, Argument(metavar="DATA...", help="Folders or label files.")
]
MatchIou = Annotated[
    float | None, Option(metavar="X", help="The overlap (IoU) of boxes from which two lesions are one, like 0.1.")
]


def _require_share(option: str, value: float | None, example: float) -> None:
    if value is not None and not 0 < value <= 1:
        raise UserError(f"{option} {value:g}: must be above 0 and at most 1, like {example}.")


@dataclass(frozen=True, kw_only=True)
class ScoringArguments(DataArguments):
    split: Annotated[str | None, Option(metavar="S", help="train, val, test or all. By default val.")] = None
    task: Task = None
    device: Device = "auto"
    match_iou: MatchIou = None
    by: Annotated[
        Sequence[str] | str | None, Option(metavar="COLUMN", help="Also score each subgroup of this --metadata column.")
    ] = None
    teeth: Annotated[
        str | Path | None,
        Option(metavar="panoramic|photo|RUN", help="Finds the teeth to count by, where the labels have none."),
    ] = None
    keep_leaks: Annotated[
        bool, Option("--keep-leaks", help="Score a published split whole, even what a model was trained on.")
    ] = False
    tiles: Tiles = False
    flip: Flip = None
    backbone: MovedBackbone = None

    def __post_init__(self) -> None:
        _require_share("--match-iou", self.match_iou, 0.1)


@dataclass(frozen=True)
class EvaluateArguments(ScoringArguments):
    model: Model
    data: Sources
    out: Annotated[str | Path | None, Option(metavar="DIR", help="The folder for report.html and scores.json.")] = None
    _: KW_ONLY
    sensitivity: Sensitivity = None
    save_thresholds: Annotated[
        bool, Option("--save-thresholds", help="Choose the thresholds anew on val, and keep them in the run or runs.")
    ] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_share("--sensitivity", self.sensitivity, 0.9)
        if self.save_thresholds and self.keep_leaks:
            raise UserError("--save-thresholds needs images that the model has not seen. Leave --keep-leaks out.")


@dataclass(frozen=True)
class CompareArguments(ScoringArguments):
    a: Annotated[str | Path, Argument(metavar="A", help="A run folder, an ONNX file or predictions.")]
    b: Annotated[str | Path, Argument(metavar="B", help="Another.")]
    data: Sources
    out: Annotated[str | Path | None, Option(metavar="DIR", help="The folder for report.html and comparison.json.")] = (
        None
    )


@dataclass(frozen=True)
class AgreementArguments(DataArguments):
    readers: Annotated[
        Sequence[str | Path],
        Argument(metavar="READER READER...", help="Each reader's labels of the same images, or a run, or predictions."),
    ]
    out: Annotated[str | Path, Option(metavar="DIR", help="The folder for report.html and agreement.json.")]
    _: KW_ONLY
    match_iou: MatchIou = None
    threshold: Annotated[
        float | None, Option(metavar="X", help="For models' findings. By default a run's own, and 0.5 for a file.")
    ] = None
    split: Annotated[str | None, Option(metavar="S", help="Only this split of the first labels.")] = None
    device: Device = "auto"
    backbone: MovedBackbone = None

    def __post_init__(self) -> None:
        _require_share("--match-iou", self.match_iou, 0.1)
        _require_share("--threshold", self.threshold, 0.5)


@dataclass(frozen=True)
class AuditArguments(DataArguments):
    model: Model
    data: Data
    out: Annotated[str | Path, Option(metavar="DIR", help="The folder for report.html and audit.csv.")]
    _: KW_ONLY
    split: Annotated[
        str | None, Option(metavar="S", help="By default all that a run was not trained on; for predictions, val.")
    ] = None
    device: Device = "auto"
    backbone: MovedBackbone = None
