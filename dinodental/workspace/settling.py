"""Joining several readers' marks into one draft, in which a person decides what they differ on."""

from collections.abc import Mapping
from itertools import count

import numpy as np

from dinodental.structures.outlines import box_overlaps
from dinodental.structures.reviews import Mark, Review
from dinodental.structures.task_names import CLASSIFY
from dinodental.workspace.stored import Reading

SAME_MARK = 0.3  # the IoU from which two readers mean one thing; they draw a lesion's edge very differently


def _likeness(a: Mark, b: Mark, are_teeth: bool) -> float:
    """Teeth with FDI numbers must have the same one. Other teeth's names only count them."""
    if a.name != b.name or (are_teeth and (a.tooth or "").isdecimal() and a.tooth != b.tooth):
        return 0
    return box_overlaps(np.array([a.box]), np.array([b.box])).item() if a.box and b.box else 1


def _joined(marks: Mapping[str, list[Mark]], are_teeth: bool) -> list[Mark]:
    """What all readers marked is accepted as the first drew it. The rest is proposed, by those who marked it."""
    groups: list[dict[str, Mark]] = []
    for reader, own in marks.items():
        own = [mark for mark in own if mark.state == "accepted"]
        firsts = [next(iter(group.values())) for group in groups]
        pairs = [(_likeness(a, b, are_teeth), i, j) for i, a in enumerate(firsts) for j, b in enumerate(own)]
        free = set(range(len(own)))
        for likeness, place, index in sorted(pairs, reverse=True):
            if likeness >= SAME_MARK and index in free and reader not in groups[place]:
                groups[place][reader] = own[index]
                free.remove(index)
        groups += [{reader: own[index]} for index in sorted(free)]
    joined = []
    for group in groups:
        state, by = "accepted" if len(group) == len(marks) else "proposed", ", ".join(group)[:200]
        changes = {"id": "", "state": state, "by": by, "score": None, "passes": True}
        joined.append(next(iter(group.values())).model_copy(update=changes))
    return joined


def _with_own_names(teeth: list[Mark]) -> list[Mark]:
    """A second tooth with one FDI number is rejected, and can be taken back. Other teeth get a free name."""
    names, used = {tooth.tooth for tooth in teeth}, set()
    free = (name for number in count(1) if (name := f"T{number}") not in names)
    for tooth in teeth:
        if tooth.tooth in used and (tooth.tooth or "").isdecimal():
            tooth.state = "rejected"
        elif tooth.tooth in used:
            tooth.tooth = next(free)
        used.add(tooth.tooth)
    return teeth


def draft_of(readings: Mapping[str, Reading], task: str | None) -> Reading:
    teeth = _with_own_names(_joined({name: own.teeth for name, own in readings.items()}, are_teeth=True))
    findings = _joined({name: own.findings for name, own in readings.items()}, are_teeth=False)
    review = Review(teeth=teeth, findings=findings[:1] if task == CLASSIFY else findings)  # which gives them ids
    model, turn = next((own.model for own in readings.values() if own.model), ""), next(iter(readings.values())).turn
    return Reading(teeth=review.teeth, findings=review.findings, turn=turn, model=model)
