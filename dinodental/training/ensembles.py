"""What a folder of runs knows as a whole: its classes, its thresholds and the images that it has seen."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dinodental.console import warn
from dinodental.errors import UserError, some
from dinodental.evaluation.evaluator import DEFAULT_THRESHOLD, THRESHOLDS
from dinodental.files import read_json
from dinodental.run import FOLD_OPTIONS, Run, RunInfo
from dinodental.structures.names import name_key


def _thresholds(folder: Path, infos: Sequence[RunInfo]) -> dict[str, float]:
    """Those chosen on the pooled predictions of folds, or else the mean of the members'."""
    pooled = Run(folder).validation / "scores.json"
    scores = read_json(pooled) if pooled.is_file() else None
    if isinstance(scores, dict) and set(scores.get(THRESHOLDS) or ()) == set(infos[0].classes):
        return scores[THRESHOLDS]
    own = [{name_key(name): value for name, value in info.thresholds.items()} for info in infos]
    names = infos[0].classes if any(own) else []
    return {name: float(np.mean([one.get(name_key(name), DEFAULT_THRESHOLD) for one in own])) for name in names}


def joint_info(folder: Path, members: Sequence[Run]) -> RunInfo:
    """An image that any member was trained on counts as trained on."""
    first, *_ = infos = [member.info() for member in members]
    for member, info in zip(members, infos, strict=True):
        if info.task != first.task or sorted(map(name_key, info.classes)) != sorted(map(name_key, first.classes)):
            raise UserError(
                f"{folder}: its runs cannot be one ensemble. {members[0].folder.name} is {first.task} of "
                f"{some(first.classes)}, and {member.folder.name} is {info.task} of {some(info.classes)}."
            )
    if (folder / FOLD_OPTIONS).is_file() and not Run(folder).report.exists():
        warn(f"{folder}: its folds are not finished, and only {len(members)} vote. Go on with `train --resume`.")
    images: dict[tuple[str, str], dict[str, str]] = {}
    for image in (image for info in infos for image in info.images):
        if image["split"] == "train" or (image["file"], image["digest"]) not in images:
            images[image["file"], image["digest"]] = image
    return replace(
        first,
        images=list(images.values()),
        inherited=[image for info in infos for image in info.inherited],
        thresholds=_thresholds(folder, infos),
        recipe={**first.recipe, "members": len(members)},
        training_seconds=sum(info.training_seconds for info in infos),
    )
