"""Which of two models is better: judged class by class, with one 5% risk of a false win over all the tests."""

from collections.abc import Sequence
from typing import NamedTuple

from dinodental.evaluation.bootstrap import holm
from dinodental.evaluation.evaluator import FALSE_PER_IMAGE, Scores
from dinodental.evaluation.exact import LEVEL

A, B, MIXED, UNDECIDED, UNFAIR = "a", "b", "mixed", "undecided", "unfair"
# The measures on which each class is tested, as far as the task has them, besides its sensitivity.
MEASURES = (
    *(("bbox", "AP"), ("segm", "AP"), ("lesions", "FROC")),
    *(("sem_seg", "Dice"), ("classification", "AP"), ("classification", "AUC")),
)

type Key = tuple[str, str]  # a score's group and key


class Win(NamedTuple):
    """A score on which one model is better by more than the noise."""

    model: str  # A or B
    group: str
    key: str
    p: float  # corrected for all the tests of the verdict
    traded: bool  # it is a higher sensitivity that comes with more false findings


def _is_traded(result: Scores, group: str, key: str) -> bool:
    measure, _, name = key.partition("-")
    if measure != "sensitivity":
        return False
    if group == "lesions":
        more_false = result[group][f"{FALSE_PER_IMAGE}-{name}"]["difference"]
    else:
        more_false = -(result[group][f"specificity-{name}"]["difference"] or 0)
    return more_false * result[group][key]["difference"] > 0


def find_wins(result: Scores, headline: Sequence[Key], classes: Sequence[str], subgroups: int = 1) -> list[Win]:
    """``result`` has the paired differences. The headline scores share half of the risk by Holm's method, and the
    classes' tests share the other half. ``subgroups`` is the number of subgroups of which this is one."""
    measures = (*MEASURES, ("lesions" if "lesions" in result else "images", "sensitivity"))
    by_class = [(group, f"{measure}-{name}") for name in classes for group, measure in measures]
    wins = []
    for family in (headline, by_class):
        tests = [(group, key) for group, key in family if result.get(group, {}).get(key, {}).get("p") is not None]
        for (group, key), p in zip(tests, holm([result[g][k]["p_uncorrected"] for g, k in tests]), strict=True):
            if (p := 2 * subgroups * p) < 1 - LEVEL:
                model = B if result[group][key]["difference"] > 0 else A
                wins.append(Win(model, group, key, p, _is_traded(result, group, key)))
    return wins


def verdict_of(wins: Sequence[Win]) -> str:
    """A lower threshold alone finds more, so a traded win makes no model the better one. It does keep the other model
    from being called better, since that one misses more as it is set."""
    if all(win.traded for win in wins):
        return UNDECIDED
    return MIXED if len({win.model for win in wins}) > 1 else wins[0].model
