"""The paired differences between two models' scores on the same images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dinodental.evaluation import bootstrap
from dinodental.evaluation.evaluator import FALSE_PER_IMAGE, Evaluator, Scores, is_count
from dinodental.structures.names import name_key


def _support(evaluator: Evaluator, units: np.ndarray, key: str) -> int:
    """How many patients a score rests on: for most scores, those who have what is scored."""
    measure, _, name = key.partition("-")
    if measure in ("specificity", "NPV", FALSE_PER_IMAGE) or not evaluator.classes:
        return len(set(units))
    counts = (
        evaluator.counts[:, evaluator.classes.index(name)] if name in evaluator.classes else evaluator.counts.sum(1)
    )
    return len(set(units[counts > 0]))


def differences(evaluators: Sequence[Evaluator], thresholds: Sequence[np.ndarray], units: np.ndarray) -> Scores:
    """B minus A for each score that both have. A class's ``p`` is corrected over the classes of its measure."""
    models, count = list(zip(evaluators, thresholds, strict=True)), int(units.max()) + 1
    a, b = (bootstrap.point_scores(*model) for model in models)
    draws_a, draws_b = (bootstrap.resample(*model, units, bootstrap.COMPARISON_RESAMPLES) for model in models)
    result: Scores = {}
    for group in (group for group in a if group in b):
        spelling = {name_key(key): key for key in b[group]}
        families: dict[str, list[dict[str, Any]]] = {}
        for key, other in (
            (key, spelling[name_key(key)]) for key in a[group] if name_key(key) in spelling and not is_count(key)
        ):
            first, second, draws = a[group][key], b[group][other], draws_b[group][other] - draws_a[group][key]
            support = _support(evaluators[0], units, key)
            entry = result.setdefault(group, {})[key] = {
                "a": first,
                "b": second,
                "difference": None if first is None or second is None else second - first,
                "interval": bootstrap.interval(draws, max(support, min(count, 2))),
                "p": bootstrap.p_value(draws, support),
            }
            if "-" in key and entry["p"] is not None:
                families.setdefault(key.partition("-")[0], []).append(entry)
        for family in families.values():
            for entry, adjusted in zip(family, bootstrap.holm([entry["p"] for entry in family]), strict=True):
                entry.update(p_uncorrected=entry["p"], p=adjusted)
    return result


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def verdict(entry: dict[str, Any], measure: str, about: dict[str, Any]) -> str:
    """One sentence."""
    sample = f"{about['units']} {about['unit']}s"
    if about["unfair"]:
        models = " and ".join(about["unfair"])
        return f"There is no fair verdict, since the training of {models} saw some of these images or their patients."
    low, high = entry["interval"] or (0, 0)
    if entry["p"] is None or (entry["p"] >= 1 - bootstrap.LEVEL and low == high != 0):
        return f"There is too little here ({sample}) to compare A and B on {measure}."
    figures = f"B − A = {entry['difference']:+.1f}, 95% interval {low:+.1f} to {high:+.1f}, {p_text(entry['p'])}"
    if entry["p"] >= 1 - bootstrap.LEVEL:
        return f"These {sample} cannot tell A and B apart on {measure}: the difference may be noise ({figures})."
    winner, loser = "BA" if entry["difference"] > 0 else "AB"
    caveat = ", though some of its classes have too few examples to be sure of" if about["few"] else ""
    return (
        f"{winner} is better than {loser} on {measure}, by more than the noise in these {sample} ({figures}){caveat}."
    )
