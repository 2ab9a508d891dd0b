"""The run folder and its format."""

import hashlib
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dinodental.errors import UserError
from dinodental.files import file_digest, holding, read_json, read_text, write_json, write_text
from dinodental.images.layout import REPORTS
from dinodental.run_privacy import public_settings, without_folders, without_names
from dinodental.runtime.familiarity import Familiarity
from dinodental.runtime.memory import Memory, SeenImage
from dinodental.runtime.spec import JSON_KEYS, Calibration, ModelSpec
from dinodental.structures.names import natural
from dinodental.structures.records import Category
from dinodental.version import VERSION

if TYPE_CHECKING:  # a config needs Detectron2, which the light wheel lacks, so it is imported only where it is read
    from detectron2.config import CfgNode

FORMAT_VERSION = 3
HEADING = "# The config of a dinodental run.\n"  # tells it from a user's, where a run was killed as it began
FOLD_OPTIONS = "folds.json"  # in the folder of a cross-validation
SHIPPED = Path(__file__).parent / "pretrained"
LOCK_SECONDS = 6  # that a killed run's data loaders may take to let go


def installed_versions() -> dict[str, str]:
    import detectron2

    libraries = {name: version(name) for name in ("torch", "timm", "peft")}
    return {"dinodental": VERSION, **libraries, "detectron2": detectron2.__version__}


@dataclass
class RunInfo:
    """The content of ``run.json``, in which the spec's keys stand beside the others. An ONNX file has only a spec."""

    spec: ModelSpec
    seed: int = 0
    base_weights: dict[str, str | None] = field(default_factory=dict)  # name and digest
    left_out: int = 0  # the training images that were set aside as leaks
    unlabelled: int = 0  # the images without labels that it learnt from
    unlabelled_left_out: dict[str, int] = field(default_factory=dict)  # and those that it did not, by the reason
    keeps_leaks: bool = False  # whether they were trained on instead, by --keep-leaks
    labels_digest: str = ""
    outlines_digest: str | None = None  # of the polygons and masks
    class_rules: dict[str, Any] | None = None  # the content of --classes
    patient: str | None = None  # the pattern of --patient
    made_splits: list[str] = field(default_factory=list)  # those that the run made, rather than found in the data
    recipe: dict[str, Any] = field(default_factory=dict)  # the settings that a methods paragraph names
    plan_summary: dict[str, Any] | None = None  # the plan's scale, window, region and cost, with their reasons
    unplanned: dict[str, Any] = field(default_factory=dict)  # the recipe's values of config keys that the plan changed
    other_thresholds: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # by another weight file's digest
    steps: int = 0  # as of the last checkpoint
    best: dict[str, Any] | None = None  # step and score of model.safetensors
    training_seconds: float = 0.0
    versions: dict[str, str] = field(default_factory=dict)
    workspaces: tuple[Path, ...] = ()  # that it or an earlier run learnt from; these are kept in private.json

    @property
    def task(self) -> str:
        return self.spec.task

    @property
    def classes(self) -> list[str]:
        return list(self.spec.classes)

    @property
    def categories(self) -> list[Category]:
        return self.spec.categories

    @property
    def thresholds(self) -> dict[str, float]:
        return dict(self.spec.thresholds)

    @property
    def sensitivity(self) -> float:
        return self.spec.sensitivity

    @property
    def chosen_on(self) -> Mapping[str, Any] | None:
        return self.spec.chosen_on

    @property
    def window_count(self) -> int:
        """How many of the plan's windows a typical image takes."""
        return (self.plan_summary or {}).get("cost", {}).get("windows", 0)

    @property
    def images(self) -> list[SeenImage]:
        """What it remembers of its own set's images; in an ensemble, each member's in turn."""
        return [image for memory in self.spec.seen for image in memory.images]

    @property
    def inherited(self) -> list[SeenImage]:
        return [image for memory in self.spec.seen for image in memory.inherited]


class Run:
    """The paths of a run's files, and access to the two that describe it."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.info_file = self.folder / "run.json"
        self.config_file = self.folder / "config.yaml"
        self.best_weights = self.folder / "model.safetensors"
        self.last_weights = self.folder / "last.safetensors"
        self.checkpoint = self.folder / "checkpoint.pth"
        self.old_familiarity = self.folder / "familiarity.json"  # of version 2; run.json now holds it
        self.private_file = self.folder / "private.json"  # names and paths, which are not to be passed on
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
        was_begun = self.config_file.is_file() and read_text(self.config_file).startswith(HEADING)
        for path in (
            *([] if was_begun else [self.config_file, self.private_file]),
            *(self.validation / name for name in ("scores.json", *REPORTS["scores.json"])),
            self.best_weights,
            self.last_weights,
            self.checkpoint,
            self.metrics,
            self.old_familiarity,
            self.folder / "model_card.md",
        ):
            if path.exists():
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
            if content.pop("format_version") < 3:
                content = self._as_version_3(without_names(content))
            memory = {key: content.pop(key) for key in Memory.model_fields if key in content}
            content["seen"] = [memory] if memory else []
            own = {key: value for key, value in content.items() if key not in JSON_KEYS}
            workspaces = tuple(map(Path, self.private().get("workspaces", [])))
            return RunInfo(ModelSpec.from_json(content), **own, workspaces=workspaces)
        except (TypeError, KeyError, ValueError):
            raise UserError(f"{self.info_file}: is damaged, or is not from dinodental.") from None

    def _as_version_3(self, content: dict[str, Any]) -> dict[str, Any]:
        """Versions 1 and 2 kept a part of the spec in the config, and the familiarity in a file of its own."""
        from dinodental.config import spec_of

        cfg, summary = self.config(), content.pop("plan", None)
        spec = spec_of(cfg, list(map(Category, content["classes"], content["class_ids"])))
        if self.old_familiarity.exists():
            try:
                spec = spec.with_familiarity(Familiarity.model_validate(read_json(self.old_familiarity)))
            except ValueError:
                cure = "Restore it, or remove it to go without that check."
                raise UserError(f"{self.old_familiarity}: is damaged. {cure}") from None
        unplanned: dict[str, Any] = {}
        if cfg.MODEL.PROPOSAL_GENERATOR.NAME == "IgnoringRPN":
            unplanned["MODEL.PROPOSAL_GENERATOR.NAME"] = "RPN"
        if cfg.INPUT.PLAN and cfg.INPUT.WINDOWS.ZOOM:
            unplanned["TEST.FLIP"] = False
            if cfg.MODEL.ROI_HEADS.IOU_THRESHOLDS == [0.3]:
                unplanned["MODEL.ROI_HEADS.IOU_THRESHOLDS"] = [0.5]
        others = {digest: [{"flip": spec.flip, **own}] for digest, own in content.get("other_thresholds", {}).items()}
        return spec.to_json() | content | {"plan_summary": summary, "unplanned": unplanned, "other_thresholds": others}

    def info_for(self, weights: Path) -> RunInfo:
        """``info``, with the thresholds that were saved for that weight file if any were."""
        info = self.info()
        if weights != self.best_weights and info.other_thresholds:
            for chosen in info.other_thresholds.get(file_digest(weights), ()):
                info = replace(info, spec=info.spec.with_calibration(Calibration(**chosen)))
        return info

    def save_calibration(self, weights: Path, chosen: Calibration) -> None:
        """Keeps thresholds for one weight file, and for the views that they were chosen with."""
        with self.locked():
            info = self.info()
            if weights == self.best_weights:
                info.spec = info.spec.with_calibration(chosen)
            else:
                spec = self.info_for(weights).spec.with_calibration(chosen)
                info.other_thresholds[file_digest(weights)] = [own.model_dump() for own in spec.calibrations]
            self.save_info(info)

    def config(self) -> "CfgNode":
        """The config with the paths that it had on this computer, where ``private.json`` has them."""
        from dinodental.config import flatten, load_config, override

        cfg = load_config(self.config_file)
        settings, paths = dict(flatten(cfg)), self.private().get("config", {})
        unedited = {
            key: own["here"] for key, own in paths.items() if not settings[key] or settings[key] == own["public"]
        }
        override(cfg, unedited, str(self.private_file))
        return cfg

    def save_info(self, info: RunInfo) -> None:
        own = {key: value for key, value in vars(info).items() if key not in ("spec", "workspaces")}
        if name := info.base_weights.get("name"):
            own["base_weights"] = info.base_weights | {"name": without_folders(name)}
        spec = info.spec.to_json()
        memory: dict[str, Any] = next(iter(spec.pop("seen")), {})  # a run has one, whose keys stand beside the others
        write_json(self.info_file, {"format_version": FORMAT_VERSION, **spec, **own, **memory})
        self.old_familiarity.unlink(missing_ok=True)

    def save_config(self, cfg: "CfgNode") -> None:
        """Writes the config without its paths, which go into ``private.json``."""
        from dinodental.config import dump_config, flatten, override

        settings, cfg = dict(flatten(cfg)), cfg.clone()
        override(cfg, public := public_settings(settings), str(self.config_file))
        write_text(self.config_file, HEADING + dump_config(cfg))
        self.save_private(config={key: {"public": value, "here": settings[key]} for key, value in public.items()})

    def private(self) -> dict[str, Any]:
        """The content of ``private.json``. A run that was passed on has none."""
        content = read_json(self.private_file) if self.private_file.is_file() else {}
        folders = content.get("workspaces", []) if isinstance(content, dict) else None
        if not (isinstance(folders, list) and all(isinstance(folder, str) for folder in folders)):
            raise UserError(f"{self.private_file}: is damaged. Remove it; the run works without it.")
        return content

    def save_private(self, **values: Any) -> None:
        """Adds those of the values that are not empty."""
        if given := {key: value for key, value in values.items() if value}:
            write_json(self.private_file, self.private() | given)


def find_run(name: str | Path) -> Path:
    """A path as it is, or the folder of a shipped run by its name, where nothing of that name is here."""
    shipped = {folder.parent.name: folder.parent for folder in SHIPPED.glob("*/run.json")}
    return Path(name) if Path(name).exists() else shipped.get(str(name), Path(name))


def shipped_run(name: str | Path) -> Run | None:
    """The shipped run that this is the name, the folder or the ONNX file of."""
    path = find_run(name).resolve()
    return Run(path.with_suffix("")) if path.parent == SHIPPED.resolve() else None


def find_model(name: str | Path) -> Path:
    """What predicts under that name. For a shipped run that is its student, an ONNX file that needs no download."""
    run = shipped_run(name)
    return run.folder.with_suffix(".onnx") if run else Path(name)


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


def model_digest(run: str | Path) -> str:
    """Of an exported file, or of the weights and config of a run or of each in a folder. They may be moved."""
    path = find_model(run)
    patterns = ("model.safetensors", "config.yaml", "*/model.safetensors", "*/config.yaml")
    files = [path] if path.is_file() else sorted(file for pattern in patterns for file in path.glob(pattern))
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as opened:
            digest.update(hashlib.file_digest(opened, "sha256").digest())
    return digest.hexdigest()
