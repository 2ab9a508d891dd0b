"""Adding, renaming and merging a workspace's classes.

A change is one line in ``workspace.json``, so it is made whole or not at all. Each image's file counts the changes that
it has had, and gets the later ones whenever it is read.
"""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field

from dinodental.structures.names import clean_name, is_class, name_key
from dinodental.structures.records import Category
from dinodental.structures.reviews import Checked
from dinodental.structures.task_names import CLASSIFY, MULTILABEL
from dinodental.workspace.stored import Marks, Reading, StoredImage

FORMAT_VERSION = 2
NAME_LENGTH = 100
WHOLE_IMAGE = (CLASSIFY, MULTILABEL)

type Task = Literal["detect", "instance", "semantic", "classify", "multilabel"]


class ClassChange(Checked):
    old: str | None = None  # none where a class is added
    new: str
    merges: bool = False  # whether ``new`` was a class already


class Description(Checked):
    """The content of ``workspace.json``. Its methods raise ValueError for a change that cannot be made."""

    format_version: int = FORMAT_VERSION
    task: Task | None = None  # none until someone says what is to be marked
    classes: list[Category] = Field(default_factory=list)
    class_changes: list[ClassChange] = Field(default_factory=list)
    trains: bool = False  # whether it keeps a yardstick

    @property
    def names(self) -> list[str]:
        return [category.name for category in self.classes]

    def find(self, name: str) -> str | None:
        """The class of that name, whatever its case and spacing."""
        return next((own for own in self.names if name_key(own) == name_key(name)), None)

    def now_called(self, name: str) -> str | None:
        """As ``find``, but also by a name that the class had earlier."""
        for change in () if self.find(name) else self.class_changes:
            name = change.new if name_key(change.old or "") == name_key(name) else name
        return self.find(name)

    def with_classes(self, task: Task, wanted: Sequence[Category]) -> Self:
        """Adds those that it lacks. Each keeps its id unless that is taken."""
        if self.task not in (None, task):
            raise ValueError(f"the workspace is for {self.task}, and not for {task}")
        own = self.model_copy(update={"task": task})
        for category in wanted:
            if not own.find(name := own._checked(category.name)):
                ids = {other.id for other in own.classes}
                added = Category(name, max(ids) + 1 if category.id in ids else category.id)
                own = own._with([*own.classes, added], ClassChange(new=name))
        if not own.classes:
            raise ValueError("a workspace needs at least one class")
        return own

    def renamed(self, old: str, new: str, may_merge: bool) -> Self:
        if old not in self.names:
            raise ValueError(f"{old} is not one of the workspace's classes")
        other = self.find(new := self._checked(new))
        if other in (None, old):
            classes = [Category(new, own.id) if own.name == old else own for own in self.classes]
            return self._with(classes, ClassChange(old=old, new=new))
        if not may_merge:
            raise ValueError(f"{other} is a class already")
        return self._with(
            [own for own in self.classes if own.name != old], ClassChange(old=old, new=other, merges=True)
        )

    def _with(self, classes: list[Category], change: ClassChange) -> Self:
        return self.model_copy(update={"classes": classes, "class_changes": [*self.class_changes, change]})

    def _checked(self, name: str) -> str:
        name = clean_name(name)
        if not 0 < len(name) <= NAME_LENGTH:
            raise ValueError(f"a class's name needs 1 to {NAME_LENGTH} characters")
        if self.task not in WHOLE_IMAGE and not is_class(name):
            raise ValueError(f"{name} cannot be a class, as label files use that name for what is no object")
        return name


def _apply(change: ClassChange, marks: Marks, task: Task | None) -> None:
    for finding in marks.findings:
        finding.name = change.new if finding.name == change.old else finding.name
    if not isinstance(marks, Reading) or not marks.reviewed or task == CLASSIFY:
        return
    unknown = set(marks.unknown)
    is_unknown = change.old is None or (change.old in unknown and (change.new in unknown or not change.merges))
    marks.unknown = sorted(unknown - {change.old, change.new} | ({change.new} if is_unknown else set()))


def catch_up(stored: StoredImage, description: Description) -> None:
    """Gives an image the changes since it was written. Nobody who signed it before then looked for an added class."""
    if changes := description.class_changes[stored.class_changes :]:
        stored.history = [reading.model_copy(deep=True) for reading in stored.history]  # version 1's share their marks
        for change in changes:
            for marks in (stored.proposals, *stored.readings.values(), *stored.history):
                _apply(change, marks, description.task)
    stored.class_changes = len(description.class_changes)
