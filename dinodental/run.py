"""The run folder and its format."""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import detectron2
from detectron2.config import CfgNode

from dinodental.config import dump_config, load_config
from dinodental.errors import UserError
from dinodental.files import holding, read_json, read_text, write_json, write_text
from dinodental.structures.names import natural
from dinodental.structures.records import Category

FORMAT_VERSION = 2  # version 1 has fewer keys, and the defaults of the others mean what it did
HEADING = "# The config of a dinodental run.\n"  # tells it from a user's, where a run was killed as it began
RESAVED = 8  # bits by which the sketch of one image may change when it is saved anew
FOLD_OPTIONS = "folds.json"  # in the folder of a cross-validation
SHIPPED = Path(__file__).parent / "pretrained"
LOCK_SECONDS = 6  # that a killed run's data loaders may take to let go


def installed_versions() -> dict[str, str]:
    names = ("dinodental", "torch", "timm", "peft")
    return {**{name: version(name) for name in names}, "detectron2": detectron2.__version__}


@dataclass
class RunInfo:
    """The content of ``run.json``."""

    task: str
    classes: list[str]
    class_ids: list[int]  # the user's ids, in the order of ``classes``
    seed: int
    base_weights: dict[str, str | None]  # name and digest
    images: list[dict[str, str]]  # file, split, digest and sketch
    labels_digest: str
    outlines_digest: str | None = None  # of the polygons and masks
    class_rules: dict[str, Any] | None = None  # the content of --classes
    patient: str | None = None
    inherited: list[dict[str, str]] = field(default_factory=list)  # the training images of the runs it started from
    made_splits: list[str] = field(default_factory=list)  # those that the run made, rather than found in the data
    data: str = ""  # the folder's name, for the report
    recipe: dict[str, Any] = field(default_factory=dict)  # the settings that a methods paragraph names
    plan: dict[str, Any] | None = None  # the scale, window and region, with their reasons; config.yaml has their keys
    sensitivity: float = 0.0  # that the thresholds were chosen for; 0 for best F1
    chosen_on: dict[str, Any] | None = None  # the name and the digests of the images that chose them, if not val
    thresholds: dict[str, float] = field(default_factory=dict)  # by class, for pictures and tables
    other_thresholds: dict[str, dict[str, Any]] = field(default_factory=dict)  # those three, by a weight file's digest
    steps: int = 0  # as of the last checkpoint
    best: dict[str, Any] | None = None  # step and score of model.safetensors
    training_seconds: float = 0.0
    versions: dict[str, str] = field(default_factory=installed_versions)
    format_version: int = FORMAT_VERSION

    @property
    def categories(self) -> list[Category]:
        return [Category(name, number) for name, number in zip(self.classes, self.class_ids, strict=True)]

    def split_finder(self, inherited: bool = False) -> Callable[[str, str, str], str | None]:
        """Gives the split of an image by its name, digest and sketch. With ``inherited``, it is train wherever this
        run or one before it was trained on the image or a copy, whatever other split it also was in."""
        images = self.inherited + self.images if inherited else self.images
        by_digest = {image["digest"]: image["split"] for image in reversed(images)}  # train comes first, and wins
        by_name: dict[str, list[dict[str, str]]] = {}
        for image in images:
            by_name.setdefault(image["file"], []).append(image)

        def split_of(name: str, digest: str, sketch: str) -> str | None:
            namesakes = by_name.get(name, [])
            same = [image["split"] for image in namesakes if image["digest"] == digest]
            alike = [i["split"] for i in namesakes if (int(i["sketch"], 16) ^ int(sketch, 16)).bit_count() <= RESAVED]
            splits = list(filter(None, (*same, by_digest.get(digest), *alike)))
            return "train" if inherited and "train" in splits else next(iter(splits), None)

        return split_of


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Run:
    """The paths of a run's files, and access to the two that describe it."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.info_file = self.folder / "run.json"
        self.config_file = self.folder / "config.yaml"
        self.best_weights = self.folder / "model.safetensors"
        self.last_weights = self.folder / "last.safetensors"
        self.checkpoint = self.folder / "checkpoint.pth"
        self.familiarity = self.folder / "familiarity.json"
        self.metrics = self.folder / "metrics.json"
        self.validation = self.folder / "val"
        self.report = self.validation / "report.html"

    def exists(self) -> bool:
        return self.info_file.is_file()

    def require_unused(self) -> None:
        if self.exists():
            raise UserError(
                f"{self.folder}: already holds a run. Add --resume to continue it, or choose another --out."
            )
        for path in (
            self.config_file,
            self.validation / "scores.json",
            self.best_weights,
            self.last_weights,
            self.checkpoint,
            self.metrics,
            self.familiarity,
            self.folder / "model_card.md",
        ):
            if path.exists() and not (path == self.config_file and read_text(path).startswith(HEADING)):
                raise UserError(f"{path}: would be overwritten by the run. Choose another --out.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other trainings out. A folder that was made for it and is still empty is removed again."""
        is_new, busy = not self.folder.exists(), "another training is using it. Wait for that, or choose another --out."
        with holding(self.folder / ".lock", LOCK_SECONDS, busy):
            try:
                yield
            finally:
                if is_new and {path.name for path in self.folder.iterdir()} <= {".lock"}:
                    shutil.rmtree(self.folder, ignore_errors=True)

    def info(self) -> RunInfo:
        if not self.exists():
            cause = "it has no run.json" if self.folder.exists() else "it does not exist"
            raise UserError(f"{self.folder}: is not a run folder ({cause}). Give the --out folder of a training.")
        content = read_json(self.info_file)
        try:
            if content["format_version"] > FORMAT_VERSION:
                raise UserError(f"{self.info_file}: was written by a newer dinodental. Upgrade to open it.")
            return RunInfo(**content | {"format_version": FORMAT_VERSION})
        except (TypeError, KeyError):
            raise UserError(f"{self.info_file}: is damaged, or is not from dinodental.") from None

    def info_for(self, weights: Path) -> RunInfo:
        """With the thresholds that were saved for that weight file, if any were."""
        info = self.info()
        if weights == self.best_weights or not info.other_thresholds:
            return info
        return replace(info, **info.other_thresholds.get(_digest(weights), {}))

    def save_thresholds(self, weights: Path, **chosen: Any) -> None:
        """``chosen`` has the ``thresholds``, ``sensitivity`` and ``chosen_on`` of one weight file."""
        with self.locked():
            info = self.info()
            if weights == self.best_weights:
                info = replace(info, **chosen)
            else:
                info.other_thresholds[_digest(weights)] = chosen
            self.save_info(info)

    def config(self) -> CfgNode:
        return load_config(self.config_file)

    def save_info(self, info: RunInfo) -> None:
        write_json(self.info_file, asdict(info))

    def save_config(self, cfg: CfgNode) -> None:
        write_text(self.config_file, HEADING + dump_config(cfg))


def find_run(name: str | Path) -> Path:
    """A path as it is, or the folder of a shipped run by its name, where nothing of that name is here."""
    shipped = {folder.parent.name: folder.parent for folder in SHIPPED.glob("*/run.json")}
    return Path(name) if Path(name).exists() else shipped.get(str(name), Path(name))


def member_runs(path: str | Path) -> list[Run]:
    """The runs in a folder of runs, which is an ensemble. Any other path has none."""
    found = [] if Run(path).exists() else [file.parent for file in Path(path).glob("[!.]*/run.json")]
    return [Run(folder) for folder in sorted(found, key=lambda folder: natural(folder.name))]


def saved_weights(path: str | Path) -> tuple[Run, Path]:
    """The run and the weight file that a run folder, or a weight file in one, stands for."""
    path = find_run(path)
    if members := member_runs(path):
        raise UserError(f"{path}: is a folder of runs, and this takes one. Name one, such as {members[0].folder}.")
    run = Run(path.parent if path.is_file() and path.suffix == ".safetensors" else path)
    run.info()
    if run.folder == path and not run.best_weights.exists():
        raise UserError(
            f"{run.best_weights}: is missing. If training stopped before it validated, go on with --resume."
        )
    return run, run.best_weights if run.folder == path else path
