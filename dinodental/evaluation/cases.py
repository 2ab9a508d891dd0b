"""Cases: the images, patients or teeth that are each labelled positive or negative for a class, and predicted so."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dinodental.evaluation.evaluator import COUNTS, Evaluator, Proportion, defined_mean, named_proportions, ratio
from dinodental.structures.predictions import Findings


@dataclass(frozen=True)
class Tally:
    """What each of N images adds to the four counts of C classes."""

    classes: Sequence[str]
    counts: np.ndarray  # (4, N, C), in the order of COUNTS

    def _shares(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        tp, fp, fn, tn = self.counts
        return {"sensitivity": (tp, tp + fn), "specificity": (tn, tn + fp), "PPV": (tp, tp + fp), "NPV": (tn, tn + fn)}

    def proportions(self) -> dict[str, Proportion]:
        return named_proportions(self._shares(), self.classes)

    def values(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """A class that no case is labelled with is left out of the means."""
        shares = {
            name: 100 * ratio(weights @ successes, weights @ trials)
            for name, (successes, trials) in self._shares().items()
        }
        absent = np.isnan(shares["sensitivity"])
        values = {measure: defined_mean(np.where(absent, np.nan, own)) for measure, own in shares.items()}
        for measure, own in (*zip(COUNTS, weights @ self.counts, strict=True), *shares.items()):
            values |= {f"{measure}-{name}": own[:, index] for index, name in enumerate(self.classes)}
        return values


@dataclass(frozen=True)
class Cases:
    """The arrays have a row for each of M cases and a column a class."""

    classes: Sequence[str]
    images: np.ndarray  # (M,): the image that each case is resampled with
    labelled: np.ndarray
    predicted: np.ndarray
    known: np.ndarray  # False where the image's set does not label the class
    scores: np.ndarray  # the highest of the case's findings; NaN where there is none

    def joined(self, groups: np.ndarray) -> "Cases":
        """A case for each group, which is positive if any of its members is."""
        _, first, group = np.unique(groups, return_index=True, return_inverse=True)

        def highest(values: np.ndarray) -> np.ndarray:
            result = values[first]
            np.fmax.at(result, group, values)
            return result

        arrays = self.labelled & self.known, self.predicted & self.known, self.known, self.scores
        return Cases(self.classes, self.images[first], *map(highest, arrays))

    def tally(self, image_count: int) -> Tally:
        sick, sound = self.labelled & self.known, ~self.labelled & self.known
        cells = sick & self.predicted, sound & self.predicted, sick & ~self.predicted, sound & ~self.predicted
        counts = np.zeros((len(cells), image_count, len(self.classes)))
        for own, cell in zip(counts, cells, strict=True):
            np.add.at(own, self.images, cell)
        return Tally(self.classes, counts)


@dataclass(frozen=True)
class Outcome:
    """One image at the thresholds."""

    truth: Findings
    found: np.ndarray  # for each labelled object, whether it counts as found
    shown: Findings


class CaseEvaluator(Evaluator):
    """Of a task that has classes."""

    def by_image(self, thresholds: np.ndarray) -> np.ndarray:
        return np.broadcast_to(thresholds, self.counts.shape)

    @abstractmethod
    def cases(self, thresholds: np.ndarray) -> Cases:
        """The images."""

    def answers(self, thresholds: np.ndarray) -> np.ndarray:
        """(N, C): the classes that the model gives each image."""
        return self.cases(thresholds).predicted


class LesionEvaluator(CaseEvaluator):
    """Of a task that says where things are."""

    @abstractmethod
    def outcomes(self, thresholds: np.ndarray) -> list[Outcome]: ...
