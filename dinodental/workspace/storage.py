"""Changing a workspace. A method returns once its change is on disk."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import numpy as np

from dinodental.console import track, warn
from dinodental.errors import UserError
from dinodental.files import holding, write_json
from dinodental.images.exact import ExactImage, read_exact
from dinodental.images.reading import read_image, read_pixels
from dinodental.structures.images import DentalImage
from dinodental.structures.records import Category
from dinodental.structures.reviews import Entry, Review
from dinodental.workspace.classes import Description, Task
from dinodental.workspace.folder import prepare
from dinodental.workspace.format import (
    DESCRIPTION,
    IMAGES,
    NAME_LENGTH,
    plain_name,
)
from dinodental.workspace.patients import PatientCodes
from dinodental.workspace.pictures import Pictures, digest_of, first_copy
from dinodental.workspace.proposals import Proposals, Propose
from dinodental.workspace.review_files import Missing, ReviewFiles
from dinodental.workspace.settling import draft_of
from dinodental.workspace.stored import ANYONE, SETTLED, Reading, StoredImage, Viewer
from dinodental.workspace.turning import turn_directions, turn_image, with_new_ids, with_new_proposals
from dinodental.workspace.yardstick import Yardstick


class Stale(UserError):
    """An edit of a revision that is no longer the newest."""


class Invalid(UserError):
    """An edit that could not be an image's labels."""


class Workspace:
    """An image's id is a digest of its pixels, so an image that is dropped in again keeps its corrections.

    The methods that take ``propose`` are for one thread at a time. The others do not wait for the model.
    """

    def __init__(self, folder: Path, description: Description) -> None:
        self.folder, self.description = folder, description
        self._reviews, self._lock = ReviewFiles(folder, description), threading.Lock()
        self.changes, self.cursor = self._reviews.index.changes, self._reviews.index.cursor
        self._pictures, entries = Pictures(folder), self.entries()
        self.codes = PatientCodes(folder, is_in_use=any(entry.get("header_code") for entry in entries))
        self._yardstick = Yardstick(entries if description.trains else ())
        for entry in entries:
            if "damage" in entry:
                warn(f"{entry['damage']['cause']} The page offers both.")
        if older := [entry["id"] for entry in entries if "damage" not in entry and entry["copies"] is None]:
            for key in track(older, "Upgrading the workspace"):
                self._upgrade(key)

    @classmethod
    @contextmanager
    def opened(cls, folder: Path, description: Description | None = None) -> Iterator[Self]:
        """Keeps other servers out. ``description`` is that of the model, if there is one."""
        if folder.exists() and not (folder / DESCRIPTION).exists() and any(folder.glob("[!.]*")):
            raise UserError(f"{folder}: holds other files, and is not a workspace. Choose a new --workspace.")
        with holding(
            folder / ".lock", 0, "another `serve` is using it, or an `add`. Stop that, or choose another --workspace."
        ):
            workspace = cls(folder, prepare(folder, description))
            try:
                yield workspace
            finally:
                with workspace._lock:
                    workspace._reviews.save_cache()

    def entries(self) -> list[Entry]:
        return self.changes()["changed"]

    def stored(self, key: str) -> StoredImage:
        with self._lock:
            return self._reviews.read(key)

    def picture(self, key: str) -> Path:
        """The image as a browser can show it."""
        return self._pictures.shown(self._copy(key))

    def thumbnail(self, key: str) -> Path:
        return self._pictures.thumbnail(self._copy(key))

    def add(self, image: ExactImage, propose: Propose, patient: str = "") -> tuple[Entry, bool]:
        """The image's entry, and whether it is new. ``patient`` is a code for it, if it is.

        The review is written last, so an image is either in the workspace whole or not at all.
        """
        key = digest_of(image.pixels)
        with suppress(Missing):
            return self._reviews.entry(key), False
        if known := next((entry for entry in self.entries() if key in (entry.get("copies") or ())), None):
            return known, False
        proposals = propose(image)
        self._pictures.remove(key)  # what a crash may have left
        stored = self._new(image, proposals, self._pictures.save(image, key))
        stored.patient = patient[-NAME_LENGTH:] or stored.patient
        with self._lock:
            known = {"id": key, "patient": stored.patient, "header_code": stored.header_code}
            stored.yardstick = self.description.trains and self._yardstick.takes(known)
            return self._reviews.write(key, stored), True

    def propose_anew(self, key: str, propose: Propose) -> None:
        """Gives an image new proposals, unless someone has worked on it by the time that they are made."""
        before = self.stored(key)
        image = read_image(self._copy(key), before.name)
        directions = turn_directions(before.patient_orientation, before.turn)
        proposals = propose(replace(image, facts=replace(image.facts, patient_orientation=directions)))
        with self._lock:
            if not (stored := self._reviews.read(key)).readings and stored.turn == before.turn:
                proposals = proposals._replace(review=with_new_ids(proposals.review, stored.revision + 1))
                changes = proposals.as_stored() | {"revision": stored.revision + 1}
                self._reviews.write(key, stored.model_copy(update=changes))

    def start_yardstick(self) -> None:
        """Makes it a workspace that trains. No patient is set aside who has labels that began as proposals."""
        with self._lock:
            if self.description.trains:
                return
            self._yardstick, entries = Yardstick(), [own for own in self.entries() if "damage" not in own]
            prompted = [own for own in entries if own["touched"] and self._reviews.read(own["id"]).reading.model]
            for entry in self._yardstick.deal(entries, barred=prompted):
                changes = {"yardstick": True, "revision": entry["revision"] + 1}
                self._reviews.write(entry["id"], self._reviews.read(entry["id"]).model_copy(update=changes))
        self._describe(lambda own: own.model_copy(update={"trains": True}))

    def settle(self, key: str, revision: int) -> None:
        """Joins the readers' readings into a draft of the settled one, which takes the place of any earlier draft."""
        with self._lock:
            self._require_newest(key, revision)
            if len(readings := (stored := self._reviews.read(key)).independent_readings()) < 2:
                raise Invalid(f"{stored.name}: has no two signed readings to settle.")
            draft = draft_of(readings, self.description.task)
            changes = {"current": SETTLED, "revision": revision + 1}
            self._reviews.write(key, stored.with_reading(SETTLED, draft).model_copy(update=changes))

    def save(self, key: str, review: Review, viewer: Viewer = ANYONE) -> int:
        """``review`` has the revision that it was made from. Returns the new revision."""
        with self._lock:
            stored = self._reviews.read(key)
            revised = review.model_copy(update={"revision": review.revision + 1})
            if revised == stored.review_for(viewer):  # it is sent again, since the answer was lost
                return revised.revision
            self._require_newest(key, review.revision)
            with _refusing(stored):
                review.require_fit(self.description.task, self.description.names, stored.size)
                review.require_edit_of(stored.review_for(viewer))
            entry = self._reviews.write(key, stored.with_review(revised, viewer))
            if review.reviewed and self.description.trains:  # by then, a typed patient code is whole
                self._yardstick.note(entry, stored.yardstick)
            return revised.revision

    def take_reading(self, key: str, image: ExactImage, reader: str, reading: Reading) -> str:
        """Takes in labels that were made elsewhere on ``image``. Returns what became of them, unless it had them."""
        is_as_it_came = digest_of(image.pixels) == key
        with self._lock:
            stored = self._reviews.read(key)
            if stored.has_had(reader, reading):
                return ""
            if stored.turn if is_as_it_came else not np.array_equal(read_pixels(self._copy(key)), image.pixels):
                return "is turned otherwise in the workspace, so its labels were not taken"
            with _refusing(stored):
                review = Review(findings=reading.findings, reviewed=reading.reviewed)
                review.require_fit(self.description.task, self.description.names, stored.size)
            revised, outcome = stored.with_outside_reading(reader, reading)
            if revised is not stored:
                self._reviews.write(key, revised)
            return outcome

    def give_patient(self, key: str, patient: str) -> None:
        """An image that has a patient code keeps it."""
        with self._lock:
            if not (stored := self._reviews.read(key)).patient:
                changes = {"patient": patient[-NAME_LENGTH:], "revision": stored.revision + 1}
                self._reviews.write(key, stored.model_copy(update=changes))

    def add_classes(self, task: Task, classes: Sequence[Category]) -> None:
        self._describe(lambda own: own.with_classes(task, classes))

    def rename_class(self, old: str, new: str, may_merge: bool = False) -> None:
        self._describe(lambda own: own.renamed(old, new, may_merge))

    def _describe(self, change: Callable[[Description], Description]) -> None:
        with self._lock:
            try:
                description = change(self.description)
            except ValueError as error:
                raise Invalid(f"{self.folder.name}: {error}.") from None
            if description != self.description:
                write_json(self.folder / DESCRIPTION, description.model_dump())
                self._reviews.describe_as(description)
                self.description = description

    def turn(self, key: str, review: Review, propose: Propose, viewer: Viewer = ANYONE) -> Review:
        """Examines the image again as ``review.turn`` has it. The marks of ``review`` are turned already."""
        stored = self.stored(key)
        self._require_newest(key, review.revision)
        if viewer.blind and stored.readings.keys() - {stored.known_as(viewer.reader)}:
            raise Invalid(f"{stored.name}: others have read it as it is, so it cannot be turned while reading blind.")
        path = first_copy(self.folder, key)
        first = read_exact(path, stored.name)
        first = replace(first, facts=replace(first.facts, patient_orientation=stored.patient_orientation))
        image = turn_image(first, review.turn)
        with _refusing(stored):
            review.require_fit(self.description.task, self.description.names, image.facts.size)
        proposals = propose(image)
        proposals = proposals._replace(review=with_new_ids(proposals.review, review.revision + 1))
        file = self._pictures.save(image, f"{key}_{review.turn}") if review.turn else path.name
        review = with_new_proposals(
            review, Review() if viewer.blind or stored.yardstick else proposals.review, self.description.task
        )
        copies = sorted({*(stored.copies or ()), digest_of(image.pixels)} - {key})
        changes = proposals.as_stored() | {"file": file, "size": image.facts.size, "copies": copies}
        with self._lock:
            self._require_newest(key, review.revision - 1)
            self._reviews.write(key, stored.model_copy(update=changes).with_review(review, viewer))
        self._pictures.remove(key, keep=(key, Path(file).stem))
        return review

    def restore(self, key: str, propose: Propose) -> None:
        """Replaces a damaged review by its last good state, or with none by new proposals."""
        with self._lock:
            if self._reviews.restore(key):
                return
        picture = self._copy(key)
        image = read_image(picture)
        stored = self._new(image, propose(image), picture.name)
        with self._lock:
            self._reviews.set_aside(key)
            self._reviews.write(key, stored)

    def remove(self, key: str, revision: int) -> None:
        with self._lock:
            self._require_newest(key, revision)
            self._reviews.remove(key)
            self._pictures.remove(key)

    def _new(self, image: DentalImage, proposals: Proposals, file: str) -> StoredImage:
        facts = image.facts
        known = {key: getattr(facts, key) for key in ("size", "patient_orientation", "spacing")}
        known |= {"name": plain_name(facts.name), "header_code": self.codes.of(facts.patient), "copies": []}
        known["class_changes"] = len(self.description.class_changes)
        stored = StoredImage.model_validate(
            {"file": file, "added": datetime.now(UTC), **known, **proposals.as_stored()}
        )
        return stored.with_review(proposals.review)

    def _upgrade(self, key: str) -> None:
        """Version 1 compressed a JPEG again, so that its copy's pixels are not those that gave the id."""
        stored, copies = self._reviews.read(key), set()
        with suppress(UserError):  # the page tells of a copy that is missing or damaged
            copies = {digest_of(read_pixels(self._copy(key)))} if stored.file.endswith(".jpg") else set()
        self._reviews.write(key, stored.model_copy(update={"copies": sorted(copies - {key})}))

    def _copy(self, key: str) -> Path:
        path = self.folder / IMAGES / self._reviews.entry(key)["file"]
        if not path.is_file():
            raise Missing(f"{path}: is missing. Restore it, or remove the image and add it again.")
        return path

    def _require_newest(self, key: str, revision: int) -> None:
        entry = self._reviews.entry(key)
        if revision != entry["revision"]:
            raise Stale(f"{entry['name']}: was changed in another window meanwhile.")


@contextmanager
def _refusing(stored: StoredImage) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Invalid(f"{stored.name}: {error}.") from None
