"""An image's findings as the review page shows them, a person corrects them, and a workspace stores them."""

from collections import defaultdict
from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator

from dinodental.structures.records import Box, Size
from dinodental.structures.task_names import CLASSIFY, MULTILABEL

Text = Annotated[str, Field(max_length=200)]
Score = Annotated[float, Field(ge=0, le=1)]
Ring = Annotated[list[tuple[float, float]], Field(min_length=3)]
type Entry = dict[str, Any]  # all that the page holds of an image until it is opened


class Checked(BaseModel):
    """Refuses unknown keys and numbers that are not finite."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True)


class Mark(Checked):
    """A tooth or a finding, in the original's pixels. A class of the whole image has no box."""

    id: Text = ""  # by which two windows' edits are merged; a review gives one to each mark that has none
    name: str = Field(alias="class")
    score: Score | None = None  # none for a mask's region, and for a class that a person chose
    passes: bool = True  # whether it reaches the threshold of the run that found it
    box: Box | None = None
    outline: list[Ring] = []  # a ring within another is a hole
    tooth: Text | None = None  # a tooth's own name, or that of the tooth that a finding lies on
    state: Literal["proposed", "accepted", "rejected"] = "proposed"
    origin: Literal["model", "corrected", "drawn"] = "model"
    by: Text = ""  # who accepted or rejected it

    def require_within(self, size: Size) -> None:
        if self.box is None:
            raise ValueError(f"a {self.name} has no box")
        x0, y0, x1, y1 = self.box
        points = [(x0, y0), (x1, y1), *(point for ring in self.outline for point in ring)]
        if x1 <= x0 or y1 <= y0 or not all(-1 <= x <= size[0] + 1 and -1 <= y <= size[1] + 1 for x, y in points):
            raise ValueError(f"a {self.name} has no area, or lies outside the image")


class Signature(Checked):
    by: Text = Field(min_length=1)
    at: AwareDatetime


class Review(Checked):
    """All that a person may change of one image. Once it is ``reviewed``, its accepted marks are its labels."""

    revision: int = Field(default=0, ge=0)  # rises with each saved edit
    turn: int = Field(default=0, ge=0, lt=8)  # clockwise quarter turns of the picture, plus 4 if it was mirrored first
    teeth: list[Mark] = []
    findings: list[Mark] = []
    patient: Text = ""  # as typed on the page, never from a header
    reviewed: Signature | None = None

    @model_validator(mode="after")
    def _teeth_have_their_own_names(self) -> Self:
        names = [tooth.tooth for tooth in self.teeth if tooth.state != "rejected"]
        if not all(names) or len(set(names)) < len(names):
            raise ValueError("each tooth needs a number of its own")
        return self

    @model_validator(mode="after")
    def _marks_have_their_own_ids(self) -> Self:
        marks = [*self.teeth, *self.findings]
        for place, mark in enumerate(marks):
            mark.id = mark.id or f"m{place}"
        if len({mark.id for mark in marks}) < len(marks):
            raise ValueError("each mark needs an id of its own")
        return self

    def summary(self) -> Entry:
        """The part of an entry that the list of images is captioned and sorted by.

        Findings that differ only in their scores are one row, which keeps a list of thousands small.
        """
        scores = defaultdict(list)
        for finding in self.findings:
            scores[finding.name, finding.state, finding.passes].append(finding.score)
        return self.model_dump(include={"revision", "turn", "patient"}) | {
            "findings": [[*kind, own] for kind, own in scores.items()],
            "teeth": sum(tooth.state != "rejected" for tooth in self.teeth),
            "reviewed": self.reviewed is not None,
        }

    def require_edit_of(self, earlier: "Review") -> None:
        """Raises ValueError if this turns the picture, or keeps a signature on marks that its reader did not see."""
        if self.turn != earlier.turn:
            raise ValueError("an edit cannot turn the picture")
        is_changed = (self.teeth, self.findings) != (earlier.teeth, earlier.findings)
        if is_changed and self.reviewed and self.reviewed == earlier.reviewed:
            raise ValueError(f"the signature of {self.reviewed.by} cannot stay on marks that were changed")

    def require_fit(self, task: str | None, classes: Collection[str], size: Size) -> None:
        """Raises ValueError unless these could be the labels of an image of that size, in a set of that task."""
        if task is None and self.reviewed:
            raise ValueError("nothing can be signed until the workspace has classes")
        for finding in self.findings:
            if finding.name not in classes:
                raise ValueError(f"{finding.name} is not one of the workspace's classes")
        if task not in (CLASSIFY, MULTILABEL):
            for mark in (*self.teeth, *self.findings):
                mark.require_within(size)
        accepted = [finding for finding in self.findings if finding.state == "accepted"]
        if task == CLASSIFY and self.reviewed and len(accepted) != 1:
            raise ValueError("a reviewed image needs exactly one class")
