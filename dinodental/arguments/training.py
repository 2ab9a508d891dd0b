"""The arguments of ``train`` and ``pretrain``."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dinodental.arguments.common import (
    DataArguments,
    Gpus,
    Patient,
    Sensitivity,
    Size,
    Task,
)
from dinodental.errors import UserError

PANEL = "Making splits"

Out = Annotated[str | Path, Option(metavar="RUN", help="The run folder to make.")]
Resume = Annotated[bool, Option("--resume", help="Go on from the last checkpoint in --out.")]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The arguments that shape a config. ``None`` leaves the config's own value."""

    task: Task = None
    config: Annotated[
        str | Path | None,
        Option(metavar="NAME|FILE", help="quick or fast (for a CPU), dinodental, caries-detr or a file."),
    ] = None
    backbone: Annotated[
        str | Path | None,
        Option(metavar="B", help="dinov3-b, dinov2-s, resnet50, a timm name, a repository or a file."),
    ] = None
    tuning: Annotated[str | None, Option(metavar="MODE", help="frozen, lora or finetune.")] = None
    size: Size = None
    epochs: Annotated[int | None, Option(metavar="N", help="Passes over the training images.")] = None
    batch: Annotated[int | None, Option(metavar="N", help="Images in a step, over all devices.")] = None
    seed: Annotated[int | None, Option(metavar="N", help="Fixes the split, the order and the new weights.")] = None
    device: Annotated[str | None, Option(metavar="D", help="cpu or cuda; by default a GPU if there is one.")] = None
    init: Annotated[str | Path | None, Option(metavar="RUN", help="Start from this run's weights and recipe.")] = None
    replan: Annotated[bool, Option("--replan", help="With --init, plan anew from these labels.")] = False
    overrides: Annotated[Mapping[str, Any] | None, Option("--set", metavar="KEY=VALUE", help="Set any config key.")] = (
        None
    )


@dataclass(frozen=True)
class TrainArguments(DataArguments, Recipe):
    data: Annotated[
        Sequence[str | Path] | str | Path | None, Argument(metavar="DATA...", help="Folders or label files.")
    ]
    out: Out
    _: KW_ONLY
    unlabelled: Annotated[
        Sequence[str | Path] | str | Path | None,
        Option(metavar="DIR", help="Also learn from these images, which have no labels. May be repeated."),
    ] = None
    teacher: Annotated[
        str | Path | None, Option(metavar="RUN", help="Learn from this run too, as a small model does from a large.")
    ] = None
    gpus: Gpus = 1
    resume: Resume = False
    test_fraction: Annotated[
        float | None, Option(metavar="X", help="Also hold out this share as test.", rich_help_panel=PANEL)
    ] = None
    fold: Annotated[
        str | None, Option(metavar="I/K", help="Validate on fold I of K, from 1/5 to 5/5.", rich_help_panel=PANEL)
    ] = None
    folds: Annotated[
        int | None,
        Option(metavar="K", help="Cross-validate: train all K folds, and pool their scores.", rich_help_panel=PANEL),
    ] = None
    random_split: Annotated[
        bool, Option("--random-split", help="Split at random as the paper does, leaks and all.", rich_help_panel=PANEL)
    ] = False
    keep_leaks: Annotated[
        bool,
        Option(
            "--keep-leaks", help="Keep a published split, though it shares patients or copies.", rich_help_panel=PANEL
        ),
    ] = False
    sensitivity: Sensitivity = None

    def __post_init__(self) -> None:
        if self.folds is not None and self.folds < 2:
            raise UserError(f"--folds {self.folds}: must be at least 2, like 5.")
        if self.replan and self.size is not None:
            raise UserError("--replan makes a plan, and --size turns it off. Give one of the two.")
        if self.folds and self.fold:
            raise UserError("--folds trains every fold, and --fold only one. Give one of the two.")


@dataclass(frozen=True)
class PretrainArguments(Recipe):
    images: Annotated[Sequence[str | Path], Argument(metavar="IMAGES...", help="Folders of photos, with no labels.")]
    out: Out
    _: KW_ONLY
    config: Annotated[
        str | Path | None, Option(metavar="NAME|FILE", help="caries-detr, caries-detr-quick or a file.")
    ] = None
    gpus: Gpus = 1
    resume: Resume = False
    patient: Patient = None
