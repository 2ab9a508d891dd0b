"""What a folder of runs knows as a whole: its classes, its thresholds and the images that it has seen."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from pydantic import TypeAdapter

from dinodental.console import warn
from dinodental.errors import UserError, some
from dinodental.files import file_digest, read_json, write_json
from dinodental.run import Run, RunInfo
from dinodental.runtime.spec import DEFAULT_THRESHOLD, Calibration, ModelSpec
from dinodental.structures.names import name_key
from dinodental.studies.sources import Source

THRESHOLDS_FILE = "thresholds.json"  # of ``evaluate --save-thresholds``, in the folder of runs


def _members_digests(source: Source) -> list[str]:
    return sorted(map(file_digest, source.weights))


def save_calibrations(source: Source, calibrations: Sequence[Calibration]) -> None:
    """Keeps thresholds that were chosen on the ensemble's own predictions. They hold for exactly these members."""
    content = {"members": _members_digests(source), "views": [own.model_dump(mode="json") for own in calibrations]}
    write_json(source.path / THRESHOLDS_FILE, content)


def saved_calibrations(source: Source) -> list[Calibration]:
    if not (path := source.path / THRESHOLDS_FILE).is_file():
        return []
    content = read_json(path)
    try:
        if content["members"] == _members_digests(source):
            return TypeAdapter(list[Calibration]).validate_python(content["views"])
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{path}: is damaged. Remove it, and choose the thresholds again.") from None
    warn(f"{path}: was chosen for other members, and is not used. Choose again with `evaluate --save-thresholds`.")
    return []


def _pooled_thresholds(source: Source, spec: ModelSpec) -> dict[str, float] | None:
    """Those that were chosen on the out-of-fold predictions of all the folds, with their default views."""
    pooled = Run(source.path).validation / "scores.json"
    scores = read_json(pooled) if pooled.is_file() else None
    thresholds = scores.get("thresholds") if isinstance(scores, dict) else None
    return thresholds if set(thresholds or ()) == set(spec.classes) else None


def _by_rule(source: Source, spec: ModelSpec, members: Sequence[ModelSpec], flip: bool) -> Calibration | None:
    """Thresholds for an ensemble that has predicted no unseen image, from those of its members.

    For a sensitivity it takes the lowest, since averaged scores are less extreme than any one member's.
    """
    chosen = [member.calibration_for(flip, tiles=False) for member in members]
    if flip != spec.flip and not all(chosen):
        return None
    own = [calibration or member.calibration for calibration, member in zip(chosen, members, strict=True)]
    values = [{name_key(name): value for name, value in one.thresholds.items()} for one in own]
    names = spec.classes if any(values) else ()
    sensitivity = min(one.sensitivity for one in own)
    combine = min if sensitivity else fmean
    combined = {name: combine([one.get(name_key(name), DEFAULT_THRESHOLD) for one in values]) for name in names}
    pooled = _pooled_thresholds(source, spec) if flip == spec.flip and not sensitivity else None
    return Calibration(flip=flip, thresholds=pooled or combined, sensitivity=sensitivity)


def _joint_spec(source: Source, members: Sequence[ModelSpec]) -> ModelSpec:
    first = members[0]
    for run, spec in zip(source.runs, members, strict=True):
        if spec.task != first.task or sorted(map(name_key, spec.classes)) != sorted(map(name_key, first.classes)):
            raise UserError(
                f"{source.path}: its runs cannot be one ensemble. {source.runs[0].folder.name} is {first.task} of "
                f"{some(first.classes)}, and {run.folder.name} is {spec.task} of {some(spec.classes)}."
            )
    spec = ModelSpec.ensemble(members)
    by_rule = [_by_rule(source, spec, members, flip) for flip in (spec.flip, not spec.flip)]
    for calibration in filter(None, (*by_rule, *saved_calibrations(source))):
        spec = spec.with_calibration(calibration)
    return spec


def joint_info(source: Source, infos: Sequence[RunInfo]) -> RunInfo:
    """The first run's description, with the ensemble's spec, which remembers what every member has seen."""
    spec = _joint_spec(source, [info.spec for info in infos])
    if source.kind == "folds" and not Run(source.path).report.exists():
        warn(f"{source.path}: its folds are not finished, and only {len(infos)} vote. Go on with `train --resume`.")
    return replace(
        infos[0],
        spec=spec,
        recipe={**infos[0].recipe, "members": len(infos)},
        training_seconds=sum(info.training_seconds for info in infos),
        workspaces=tuple(folder for info in infos for folder in info.workspaces),
    )
