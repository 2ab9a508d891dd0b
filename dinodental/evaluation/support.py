"""How many cases and patients a score rests on, and whether they are enough to claim a difference."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from dinodental.data.checks import FEW_INSTANCES, FEW_PATIENTS
from dinodental.evaluation.evaluator import FALSE_PER_IMAGE, Evaluator


class Support(NamedTuple):
    units: int  # the patients who have a case; images, where patients are unknown
    cases: int  # the lesions, teeth or images that the score counts

    @classmethod
    def of(cls, cases: np.ndarray, units: np.ndarray) -> "Support":
        """From the number of cases in each image, and each image's patient."""
        return cls(len(set(units[cases > 0])), int(cases.sum()))

    @property
    def too_few(self) -> bool:
        return self.units < FEW_PATIENTS or self.cases < FEW_INSTANCES

    @property
    def facts(self) -> dict[str, int]:
        """As it is written beside a difference."""
        return {"units": self.units, "cases": self.cases, "too_few": self.too_few}


type SupportFinder = Callable[[str, str], Support]  # by a score's group and key


def weakest(supports: Iterable[Support]) -> Support:
    return min(supports, key=lambda support: (not support.too_few, support))


def too_few(evaluator: Evaluator, units: np.ndarray) -> dict[str, dict[str, int]]:
    """The classes whose scores rest on too few instances or patients, with those counts."""
    supports = zip(evaluator.classes, (Support.of(column, units) for column in evaluator.counts.T), strict=True)
    return {name: {"instances": own.cases, "units": own.units} for name, own in supports if own.too_few}


def support_finder(evaluator: Evaluator, thresholds: np.ndarray, units: np.ndarray) -> SupportFinder:
    """A proportion rests on its trials, and any other score on the labels of its class. An AUC also needs images
    without the class."""
    proportions, classes = evaluator.proportions(thresholds), list(evaluator.classes)

    def support(group: str, key: str) -> Support:
        measure, _, name = key.partition("-")
        shares = proportions.get(group, {})
        if trials := [shares[own].trials for own in (key, *(f"{key}-{each}" for each in classes)) if own in shares]:
            return Support.of(np.sum(trials, 0), units)
        if measure == FALSE_PER_IMAGE or not classes:
            return Support.of(np.ones(len(units)), units)
        if name not in classes:
            return Support.of(evaluator.counts.sum(1), units)
        positives = Support.of(evaluator.counts[:, classes.index(name)], units)
        return weakest([positives, support("images", f"specificity-{name}")]) if measure == "AUC" else positives

    return support
