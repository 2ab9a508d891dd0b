"""What predicting and scoring need of a task. ``training.task`` adds what training needs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from dinodental.evaluation.evaluator import Evaluator, Headline
from dinodental.reporting.canvas import Picture
from dinodental.reporting.overlays import Overlay, draw_tags
from dinodental.runtime.second_look import SecondLook
from dinodental.runtime.spec import MemberSpec, ModelSpec, WindowPlan
from dinodental.runtime.views import Vote
from dinodental.structures.predictions import Findings, Prediction
from dinodental.structures.records import Category, Record, Size


class Writer[P](Protocol):
    """Writes a ``predict`` folder's data files."""

    def entry(self, name: str, stem: str, size: Size, prediction: P) -> Any:
        """One image's share of them as plain JSON data, which may wait on disk. It keeps nothing."""

    def write(self, entries: Iterable[Any]) -> None: ...


@runtime_checkable
class Thresholded[P](Protocol):
    """A task whose predictions have scores that a threshold applies to."""

    def above(self, prediction: P, thresholds: Mapping[str, float]) -> P: ...


@runtime_checkable
class Localising[P](Protocol):
    """A task that says where things are."""

    def objects(self, prediction: P) -> Findings: ...


class PredictionTask[P, M](ABC):
    """``P`` is the prediction for one image, and ``M`` what is kept of it once it is matched with the labels."""

    name: str
    headline: Headline
    prediction_type: type = Prediction
    files: tuple[str, ...]  # that its writer makes; {stem} is an image's
    shown_note: str  # tells the reader of the pictures what they show

    def usable_views(self, member: MemberSpec) -> MemberSpec:
        """The member without the views that this task cannot fuse. By default only the whole image is left."""
        whole = member.preprocessing.model_copy(update={"window": None})
        return member.model_copy(update={"preprocessing": whole, "plan": WindowPlan(), "frame": None})

    @abstractmethod
    def fuse(self, votes: Sequence[Vote], size: Size, spec: ModelSpec, second_look: SecondLook | None) -> P:
        """Makes one prediction of all the votes on an image of ``size``."""

    @abstractmethod
    def match(self, record: Record, prediction: P, classes: Sequence[str]) -> M:
        """All that scores and pictures need of one image, small enough to keep for a whole set."""

    @abstractmethod
    def evaluator(self, matches: Sequence[M], classes: Sequence[str]) -> Evaluator: ...

    @abstractmethod
    def draw(self, picture: Picture, prediction: P) -> Overlay: ...

    def draw_labels(self, picture: Picture, record: Record, classes: Sequence[str]) -> Overlay:
        return draw_tags(picture, record.labels, classes)

    def draw_match(
        self, picture: Picture, record: Record, match: M, classes: Sequence[str], thresholds: Mapping[str, float]
    ) -> tuple[Overlay, Overlay]:
        """Draws the labels and the prediction for a report. Only a task that judges whole images needs it."""
        raise NotImplementedError

    @abstractmethod
    def writer(self, folder: Path, classes: Sequence[Category]) -> Writer[P]: ...
