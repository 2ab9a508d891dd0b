"""The paired differences between two models' scores on the same images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dinodental.evaluation import bootstrap
from dinodental.evaluation.evaluator import Evaluator, Scores, is_count
from dinodental.evaluation.support import support_finder, weakest
from dinodental.structures.names import name_key


def differences(
    evaluators: Sequence[Evaluator], thresholds: Sequence[np.ndarray], units: np.ndarray, subgroups: int = 1
) -> Scores:
    """B minus A, for each score that both models have. One that rests on too few cases gets no interval and no p.

    ``p`` is corrected for the number of classes with that measure, and for the ``subgroups`` of which this is one.
    """
    models = list(zip(evaluators, thresholds, strict=True))
    a, b = (bootstrap.point_scores(*model) for model in models)
    draws_a, draws_b = (bootstrap.resample(*model, units, bootstrap.COMPARISON_RESAMPLES) for model in models)
    support_a, support_b = (support_finder(*model, units) for model in models)
    result: Scores = {}
    for group in (group for group in a if group in b):
        spelling = {name_key(key): key for key in b[group]}
        families: dict[tuple[str, str], list[dict[str, Any]]] = {}
        for key in (key for key in a[group] if name_key(key) in spelling and not is_count(key)):
            other = spelling[name_key(key)]
            first, second, draws = a[group][key], b[group][other], draws_b[group][other] - draws_a[group][key]
            support = weakest([support_a(group, key), support_b(group, other)])
            entry = result.setdefault(group, {})[key] = {
                "a": first,
                "b": second,
                "difference": None if first is None or second is None else second - first,
                "interval": None if support.too_few else bootstrap.interval(draws, support.units),
                "p": None if support.too_few else bootstrap.p_value(draws, support.units),
                **support.facts,
            }
            if entry["p"] is not None:
                families.setdefault(key.partition("-")[:2], []).append(entry)
        for family in families.values():
            for entry, corrected in zip(family, bootstrap.holm([entry["p"] for entry in family]), strict=True):
                entry.update(p_uncorrected=entry["p"], p=min(1.0, subgroups * corrected))
    return result
