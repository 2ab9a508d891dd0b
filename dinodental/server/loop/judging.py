"""Holding a new model against the one in use, on a workspace's yardstick."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dinodental.api.comparing import compare
from dinodental.api.evaluating import evaluate
from dinodental.evaluation.evaluator import ABOUT, VERDICT
from dinodental.evaluation.verdict import MEASURES, UNDECIDED, B
from dinodental.files import read_json
from dinodental.reporting import tables, wording
from dinodental.run import Run
from dinodental.server.loop.ledger import CurvePoint, Judgement, KnownModel, Ledger, Row
from dinodental.training.task import get_task
from dinodental.workspace.format import read_description

ON_CURVE = 4  # earlier models that are scored again, since the yardstick has grown; the one in use costs nothing more


def _rows(scores: Mapping[str, Any], model: KnownModel) -> list[Row]:
    """Of a comparison, or of one model's scores."""

    def row(name: str, value: Any) -> Row:
        if isinstance(value, Mapping):
            return Row(name=name, before=value["a"], after=value["b"], interval=value["interval"])
        return Row(name=name, after=value)

    group, key = get_task(model.task).headline.shown[0]
    rows = [row("All classes", scores[group][key])]
    for name in model.classes:
        keys = ((group, f"{measure}-{name}") for group, measure in MEASURES)
        if own := next(((group, key) for group, key in keys if key in scores.get(group, {})), None):
            measure = tables.measure_name(own[0], own[1].partition("-")[0])
            rows.append(row(f"{name}, {measure}", scores[own[0]][own[1]]))
    return rows


def _earlier_points(workspace: Path, ledger: Ledger, device: str) -> list[CurvePoint]:
    description = read_description(workspace)
    earlier = [own for own in ledger.models if own.trained and own.name != ledger.in_use]
    earlier = [own for own in earlier if own.classes == description.names and own.location(workspace).exists()]
    points = []
    for index in np.unique(np.linspace(0, len(earlier) - 1, min(ON_CURVE, len(earlier))).round().astype(int)):
        model = earlier[index]
        score = _rows(evaluate(model.location(workspace), workspace, split="val", device=device), model)[0].after
        points += [] if score is None else [CurvePoint(model=model.name, labelled=model.labelled, score=score)]
    return points


def judge(workspace: Path, model: KnownModel, ledger: Ledger, options: Mapping[str, Any]) -> Judgement:
    """``options`` are ``device`` and ``backbone``. With no model in use, the new one wins unless it learnt nothing."""
    folder, rival = model.location(workspace), ledger.named(ledger.in_use)
    if rival and rival.fits(read_description(workspace)):
        scores = compare(rival.location(workspace), folder, workspace, split="val", out=folder / "against", **options)
        verdict, text = str(scores[VERDICT]), scores[ABOUT]["verdict"]
    else:
        scores, rival = read_json(Run(folder).validation / "scores.json"), None
        verdict, text = (UNDECIDED, wording.LEARNT_NOTHING) if scores[ABOUT]["learnt_nothing"] else (B, "")
    rows, curve = _rows(scores, model), _earlier_points(workspace, ledger, options["device"])
    for own, score in ((rival, rows[0].before), (model, rows[0].after)):
        if own and own.trained and score is not None and own.classes == model.classes:
            curve.append(CurvePoint(model=own.name, labelled=own.labelled, score=score))
    return Judgement(
        against=rival.name if rival else "",
        verdict=verdict,
        text=text,
        images=scores[ABOUT]["images"],
        measure=tables.measure_name(*get_task(model.task).headline.shown[0]),
        rows=rows,
        curve=sorted(curve, key=lambda point: point.labelled),
    )
