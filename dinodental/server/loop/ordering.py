"""What to label next."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest

import numpy as np

from dinodental.structures.reviews import Entry
from dinodental.workspace.yardstick import EVERY, patient_keys

PICKED = 100  # images that are chosen for their variety; by then there is a model


def most_varied(features: np.ndarray, is_labelled: np.ndarray, count: int) -> list[int]:
    """Picks rows one by one, each so that all rows come as near as they can to a picked or labelled one (facility
    location). Picking the farthest instead would give the blurred and the odd."""
    rows = features - features.mean(0)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-9)
    likeness = rows @ rows.T
    covered, is_free, picked = likeness[is_labelled].max(0, initial=0), ~is_labelled, []
    for _ in range(min(count, int(is_free.sum()))):
        best = int(np.where(is_free, (likeness - covered).clip(min=0).sum(1), -1).argmax())
        covered, is_free[best] = np.maximum(covered, likeness[best]), False
        picked.append(best)
    return picked


def _spread(ranked: Sequence[Entry], labelled: Sequence[Entry]) -> list[Entry]:
    """Every patient gets a turn before any gets a second."""
    turns, keyed = Counter(patient_keys(entry)[0] for entry in labelled), []
    for entry in ranked:
        keyed.append((turns[patient := patient_keys(entry)[0]], entry))
        turns[patient] += 1
    return [entry for _, entry in sorted(keyed, key=lambda pair: pair[0])]


def suggested(entries: Sequence[Entry], features: Mapping[str, np.ndarray], model: str) -> list[str]:
    """The ids of the images that wait, the most useful first: those that ``model`` is least sure of, or with none the
    most varied. The yardstick's come at every fifth place, in the order of their ids, which is random."""
    entries = sorted((entry for entry in entries if "damage" not in entry), key=lambda entry: entry["id"])
    learnt = [entry for entry in entries if not entry["yardstick"]]
    waiting = [entry for entry in learnt if not entry["reviewed"]]
    if model:
        waiting.sort(key=lambda entry: (entry["model"] != model, -entry["doubt"]))
    elif described := [entry for entry in learnt if entry["id"] in features]:
        rows = np.array([features[entry["id"]] for entry in described])
        is_labelled = np.array([entry["reviewed"] for entry in described])
        places = {described[row]["id"]: place for place, row in enumerate(most_varied(rows, is_labelled, PICKED))}
        waiting.sort(key=lambda entry: places.get(entry["id"], PICKED))
    waiting = _spread(waiting, [entry for entry in learnt if entry["reviewed"]])
    aside = [entry for entry in entries if entry["yardstick"]]
    yardstick = _spread([own for own in aside if not own["reviewed"]], [own for own in aside if own["reviewed"]])
    groups = (waiting[start : start + EVERY - 1] for start in range(0, len(waiting), EVERY - 1))
    turns = zip_longest(groups, ([entry] for entry in yardstick), fillvalue=())
    return [entry["id"] for group, judged in turns for entry in chain(group, judged)]
