"""All that a workspace knows of one image: its facts, the model's proposals, and each reader's reading."""

from statistics import fmean
from typing import Any, NamedTuple, Self

from pydantic import AwareDatetime, Field, PositiveInt, model_validator

from dinodental.structures.images import Spacing
from dinodental.structures.names import name_key
from dinodental.structures.orientation import Orientation
from dinodental.structures.reviews import Checked, Mark, Review, Signature, Text
from dinodental.teeth.sides import Sides

SETTLED = "(settled)"  # in place of a reader's name, for the reading that joins several others


class Viewer(NamedTuple):
    """Who looks at an image. A blind reader sees neither proposals nor anybody else's marks."""

    reader: str = ""
    blind: bool = False


ANYONE = Viewer()


class Marks(Checked):
    teeth: list[Mark] = Field(default_factory=list)
    findings: list[Mark] = Field(default_factory=list)


class Reading(Marks):
    """One person's marks, with the proposals as that person left them."""

    reviewed: Signature | None = None
    turn: int = Field(default=0, ge=0, lt=8)  # of the picture that the marks lie on
    model: str = ""  # whose proposals it began with
    corrects: list[str] = Field(default_factory=list)  # the other readers whose marks it began with
    blind: bool = False  # whether it was begun without proposals and other readers' marks in view
    unknown: list[str] = Field(default_factory=list)  # the classes that it says nothing about


class StoredImage(Checked):
    """The content of a file in ``reviews/``."""

    name: str  # as it was uploaded
    file: str = Field(pattern=r"^\w+\.(jpg|png|tif)$")  # the copy in ``images/``, as it is turned now
    size: tuple[PositiveInt, PositiveInt]
    added: AwareDatetime
    copies: list[str] | None = None  # the digests of stored copies, where they differ from the id; version 1 had none
    patient_orientation: tuple[str, str] | None = None  # DICOM's, of the image before any turn
    spacing: Spacing | None = None  # likewise
    header_code: str = ""  # of the patient that its DICOM header named
    yardstick: bool = False  # it judges models, so it is never trained on, and is read without proposals
    class_changes: int = Field(default=0, ge=0)  # how many of the workspace's it has had

    model: str  # the run that made the proposals; empty if none has examined it
    message: str  # why it could not judge the image, if so
    doubt: float  # from 0 to 1: how near its least sure answer came to the threshold
    teeth_message: str = ""  # why it has no tooth numbers, if the model for teeth does not know such an image
    sides: Sides | None = None
    proposals: Marks = Marks()  # as the model made them

    revision: int = Field(default=0, ge=0)  # these three are as in a ``Review``
    turn: int = Field(default=0, ge=0, lt=8)
    patient: Text = ""
    readings: dict[str, Reading] = Field(default_factory=dict)  # the newest of each reader, by name
    current: str | None = None  # whose reading the page shows, and gives the labels once it is signed
    history: list[Reading] = Field(default_factory=list)  # every reading that was ever signed, the oldest first

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, content: Any) -> Any:
        if not (isinstance(content, dict) and "review" in content):
            return content
        facts = {key: value for key, value in content.items() if key != "review"}
        return _upgraded(facts, Review.model_validate(content["review"]))

    @model_validator(mode="after")
    def _current_reading_exists(self) -> Self:
        if self.current is not None and self.current not in self.readings:
            raise ValueError(f"it has no reading of {self.current}")
        return self

    @property
    def reading(self) -> Reading:
        """The current one. Until someone edits the image, it has the proposals, or on the yardstick nothing."""
        if self.current is not None:
            return self.readings[self.current]
        if self.yardstick:
            return Reading(turn=self.turn, blind=True)
        return Reading(**dict(self.proposals), turn=self.turn, model=self.model)

    def _reading_for(self, viewer: Viewer) -> Reading:
        if not viewer.blind:
            return self.reading
        own = self.readings.get(self.known_as(viewer.reader))
        if not own or own.turn != self.turn:
            return Reading(turn=self.turn, blind=True)
        teeth, findings = ([m for m in marks if m.state != "proposed"] for marks in (own.teeth, own.findings))
        return own.model_copy(update={"teeth": teeth, "findings": findings})

    def review_for(self, viewer: Viewer) -> Review:
        """What the page shows and edits."""
        own, facts = self._reading_for(viewer), {"revision": self.revision, "turn": self.turn, "patient": self.patient}
        return Review.model_validate({"teeth": own.teeth, "findings": own.findings, "reviewed": own.reviewed} | facts)

    @property
    def review(self) -> Review:
        return self.review_for(ANYONE)

    @property
    def patient_keys(self) -> set[str]:
        """What its patient is known by: the name that was typed, and the header's code."""
        return {name_key(self.patient), self.header_code} - {""}

    def known_as(self, reader: str) -> str:
        """The name under which that reader's reading is kept, whatever its case and spacing."""
        return next((name for name in self.readings if name_key(name) == name_key(reader)), reader)

    def with_reading(self, reader: str, reading: Reading) -> Self:
        """It takes the place of that reader's last one only, and joins the history if it is signed."""
        history = [*self.history, reading] if reading.reviewed else self.history
        readings = self.readings | {self.known_as(reader): reading}
        return self.model_copy(update={"readings": readings, "history": history})

    def with_review(self, review: Review, viewer: Viewer = ANYONE) -> Self:
        """Changed marks become the reading of whoever signed them, or else of the viewer, or else of the last one.

        Where there are several readers' readings, they stay as they are, and the marks become the settled reading.
        A blind reading does not displace another reader's, unless it is signed and that one is not.
        """
        revised = self.model_copy(update={key: getattr(review, key) for key in ("revision", "turn", "patient")})
        if revised.review_for(viewer) == review and revised.reading.turn == review.turn:
            return revised
        shown, own = self._reading_for(viewer), self.readings.get(self.known_as(viewer.reader))
        if viewer.blind:
            name, corrects = self.known_as(viewer.reader), shown.corrects
        elif (
            self.current == SETTLED or len(self.independent_readings()) > 1 or (own and own.blind and own is not shown)
        ):
            name, corrects = SETTLED, []
        else:
            name = self.known_as(review.reviewed.by if review.reviewed else viewer.reader or self.current or "")
            corrects = [*shown.corrects, *([] if self.current is None else [self.current])]
        corrects = [other for other in dict.fromkeys(corrects) if other != name]
        reading = Reading(
            **{key: getattr(review, key) for key in ("teeth", "findings", "reviewed", "turn")},
            model=shown.model if shown.turn == review.turn or shown.blind else self.model,
            corrects=corrects,
            blind=shown.blind and not corrects and name != SETTLED,
        )
        leads = not viewer.blind or self.current is None or (review.reviewed and not self.reading.reviewed)
        return revised.with_reading(name, reading).model_copy(update={"current": name if leads else self.current})

    def has_had(self, reader: str, reading: Reading) -> bool:
        """Whether that reader has those very labels, or signed them at some time."""

        def labels(own: Reading) -> list[Any]:
            return [(mark.name, mark.box, mark.outline) for mark in own.findings if mark.state == "accepted"]

        earlier = [own for own in self.history if own.reviewed and name_key(own.reviewed.by) == name_key(reader)]
        if not reading.reviewed and self.known_as(reader) in self.readings:
            earlier.append(self.readings[self.known_as(reader)])
        return labels(reading) in map(labels, earlier)

    def with_outside_reading(self, reader: str, reading: Reading) -> tuple[Self, str]:
        """Also says what became of it. It displaces nobody else's work, and nothing that the history lacks."""
        name = self.known_as(reader)
        if name in self.readings and not (self.readings[name].reviewed and reading.reviewed):
            return self, f"has other work of {name} in the workspace, so its labels were not taken"
        revised = self.with_reading(name, reading.model_copy(update={"turn": self.turn}))
        if self.current not in (None, name):
            return revised, "keeps another reader's marks as its labels, with this reading beside them"
        unsigned = "has regions to ignore, which a workspace cannot hold, so its labels wait for a review"
        revised = revised.model_copy(update={"current": name, "revision": self.revision + 1})
        return revised, f"has labels signed by {name}" if reading.reviewed else unsigned

    def signed_readings(self) -> dict[str, Reading]:
        """Those of the picture as it is turned now."""
        return {name: own for name, own in self.readings.items() if own.reviewed and own.turn == self.turn}

    @property
    def labels(self) -> dict[str, Reading]:
        """The reading that trains, under its reader's name, if there is one."""
        return {name: own for name, own in self.signed_readings().items() if name == self.current}

    def independent_readings(self) -> dict[str, Reading]:
        """The readers' signed readings that nobody has gone on from."""
        corrected = {name for reading in self.readings.values() for name in reading.corrects} - {self.current}
        return {name: own for name, own in self.signed_readings().items() if name not in {SETTLED, *corrected}}


def _assumed_sides(review: Review) -> Sides | None:
    """Version 1 did not store them, and never read them from a header. The teeth's numbers tell what it assumed."""
    teeth = [(tooth.tooth[0], tooth.box[0]) for tooth in review.teeth if tooth.tooth and tooth.box]
    right, left = ([x for quadrant, x in teeth if quadrant in side] for side in ("1458", "2367"))
    return Sides.of(Orientation(mirrored=fmean(right) > fmean(left)), assumed=True) if right and left else None


def _upgraded(facts: dict[str, Any], review: Review) -> dict[str, Any]:
    """Version 1 had one review of an image, and did not keep what a proposal was before a person corrected it."""
    teeth, findings = (
        [mark.model_copy(update={"state": "proposed", "by": ""}) for mark in marks if mark.origin == "model"]
        for marks in (review.teeth, review.findings)
    )
    proposals = Marks(teeth=teeth, findings=findings)
    stored = StoredImage.model_validate({"sides": _assumed_sides(review), **facts, "proposals": proposals})
    reader = next((mark.by for mark in reversed([*review.teeth, *review.findings]) if mark.by), "")
    if (teeth, findings, None) != (review.teeth, review.findings, review.reviewed):
        stored.proposals = Marks()  # on their own, the teeth that are left may repeat a number
    return dict(stored.with_review(review, Viewer(reader))) | {"proposals": proposals}
