"""One model's predictions held against the labels of a cohort, and what leaks between that and its training."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from PIL.Image import Image

from dinodental.data.splits.grouping import Grouping
from dinodental.data.splits.recall import seen_by, splits_in_run
from dinodental.evaluation.by_tooth import Teeth, labelled_teeth
from dinodental.evaluation.cases import CaseEvaluator
from dinodental.evaluation.cohort import Cohort
from dinodental.evaluation.evaluator import Evaluator, Headline
from dinodental.evaluation.study import Study
from dinodental.run import RunInfo
from dinodental.structures.records import Record


class Fold(NamedTuple):
    """The run that predicted an image, where several did a share each."""

    name: str
    info: RunInfo


@dataclass(frozen=True)
class Assessment:
    name: str
    task: str
    headline: Headline
    classes: list[str]
    cohort: Cohort
    records: list[Record]
    matches: Sequence[Any]  # the task's, one a record; only the main process has them
    build_evaluator: Callable[[Sequence[Any]], Evaluator]
    draw: Callable[[Record, Any, Mapping[str, float]], tuple[tuple[Image, str], ...]]  # the labels and the prediction
    info: RunInfo | None  # None for another tool's predictions, and where there are folds
    members: Sequence[RunInfo] = ()  # of an ensemble
    folds: Mapping[Path, Fold] = field(default_factory=dict)
    has_thresholds: bool = True  # False where ``info`` has none that fit, as when the predictions' classes are merged
    found_teeth: Mapping[Path, Teeth] = field(default_factory=dict)  # by --teeth, where the labels have none
    subgroups: Mapping[str, Mapping[str, list[int]]] = field(default_factory=dict)  # images by column and value

    @property
    def described(self) -> RunInfo | None:
        """The run whose training a report tells of: of several, the first."""
        return next(iter([*self.members, *(fold.info for fold in self.folds.values())]), self.info)

    @cached_property
    def evaluator(self) -> Evaluator:
        return self.build_evaluator(self.matches)

    @cached_property
    def study(self) -> Evaluator:
        """The evaluator with the counts by patient, tooth and size, where the task has classes."""
        if not isinstance(self.evaluator, CaseEvaluator):
            return self.evaluator
        teeth = [self.found_teeth.get(record.path) or labelled_teeth(record, self.classes) for record in self.records]
        return Study(self.evaluator, self.cohort.patients(self.records), teeth)

    def subset(self, images: Sequence[int]) -> "Assessment":
        records, matches = [self.records[index] for index in images], [self.matches[index] for index in images]
        cohort = replace(self.cohort, paths=[record.path for record in records], left_out={})
        return replace(self, cohort=cohort, records=records, matches=matches, subgroups={})

    @cached_property
    def by_fold(self) -> dict[str, list[int]]:
        """The images of each fold."""
        images: dict[str, list[int]] = {fold.name: [] for fold in self.folds.values()}
        for index, record in enumerate(self.records if self.folds else ()):
            images[self.folds[record.path].name].append(index)
        return {name: own for name, own in images.items() if own}

    @cached_property
    def splits(self) -> list[str]:
        """The splits in which the run had those of the images that it knows."""
        return list(splits_in_run(self.cohort.grouping, self.records, self.info).values())

    @cached_property
    def digests(self) -> set[str]:
        return {self.cohort.grouping.fingerprints[path].digest for path in self.cohort.paths}

    @cached_property
    def trained_on(self) -> list[str]:
        """The scored images that the model was trained on, or on whose patients it was."""
        seen = seen_by_model(self.info, self.folds, self.records, self.cohort.grouping)
        return [record.name for record in self.records if record.path in seen]


def seen_by_model(
    info: RunInfo | None, folds: Mapping[Path, Fold], records: Sequence[Record], grouping: Grouping
) -> dict[Path, str]:
    """Why each record that is not new to its model is not. With ``folds``, its model is the fold that predicts it."""
    seen = seen_by(info, records, grouping)
    for fold in {fold.name: fold for fold in folds.values()}.values():
        seen |= seen_by(
            fold.info, [r for r in records if r.path in folds and folds[r.path].name == fold.name], grouping
        )
    return seen
