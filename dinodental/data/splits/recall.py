"""Finding, among a set's images, those that a model remembers: the same files, copies of them, and their patients'."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dinodental.console import warn
from dinodental.data.splits.duplicates import Fingerprint, with_patients
from dinodental.data.splits.grouping import Grouping
from dinodental.run import RunInfo
from dinodental.run_privacy import patient_digest
from dinodental.runtime.memory import Memory, SeenImage, salted
from dinodental.structures.records import Record
from dinodental.workspace.patients import PatientCodes, codes_of, with_codes

TRAINED_ON, SAME_PATIENT = "trained_on", "same_patient"  # why an image does not count as unseen
RESAVED = 8  # bits by which the perceptual hash of an image may change when it is saved anew
REMEMBERED = "\0"  # starts a patient who is known only by the digest that follows
SERIAL_DIGITS = 4  # an id of so few digits and nothing else is a serial number, which every study starts anew


class Finder:
    """Looks images up among some that a model remembers."""

    def __init__(self, salt: str, images: Sequence[SeenImage]) -> None:
        self.salt, self.images = salt, images
        self.by_digest = {image["digest"]: image for image in reversed(images)}
        self.by_digest |= {image["copy"]: image for image in images if "copy" in image}
        self.hashes = np.frombuffer(bytes.fromhex("".join(image["hash"] for image in images)), np.uint16)

    def same_file(self, mark: Fingerprint, name: str = "") -> SeenImage | None:
        known = self.by_digest
        return known.get(salted(self.salt, mark.digest + name)) or known.get(salted(self.salt, mark.digest))

    def find(self, mark: Fingerprint, name: str = "") -> SeenImage | None:
        """The same file, or else the likest picture that it may be a copy of, also in a mirror."""
        if (image := self.same_file(mark, name)) or not self.images or not mark.pattern.any():
            return image
        own = np.array([np.frombuffer(bytes.fromhex(mark.perceptual_hash(flip)), np.uint16) for flip in (False, True)])
        distances = np.bitwise_count(own[:, None] ^ self.hashes.reshape(len(self.images), -1)).sum(2).min(0)
        return self.images[int(distances.argmin())] if distances.min() <= RESAVED else None


def _known(grouping: Grouping, records: Iterable[Record], memory: Memory) -> dict[Path, SeenImage]:
    finder, marks = Finder(memory.salt, memory.images), grouping.fingerprints
    return {r.path: own for r in records if r.path in marks and (own := finder.find(marks[r.path], r.name))}


def splits_in_run(grouping: Grouping, records: Sequence[Record], info: RunInfo | None) -> dict[Path, str]:
    """The split in which a run had each of the records that it knows. In an ensemble, any member's train counts."""
    splits: dict[Path, str] = {}
    for memory in info.spec.seen if info else ():
        known = _known(grouping, records, memory)
        splits |= {path: image["split"] for path, image in known.items() if splits.get(path) != "train"}
    return splits


def patient_digests(salt: str, patients: Iterable[str | None]) -> set[str]:
    return {p[1:] if p.startswith(REMEMBERED) else patient_digest(salt, p) for p in patients if p}


def with_remembered_patients(grouping: Grouping, records: Sequence[Record], info: RunInfo | None) -> Grouping:
    """Gives the images whose patient is unknown the one that the run had for them, as from a table given only then."""
    if not (info and info.spec.seen) or all(grouping.patients.values()):
        return grouping
    memory = info.spec.seen[0]
    named = {patient_digest(memory.salt, own): own for own in grouping.patients.values() if own}
    patients = dict(grouping.patients)
    for path, image in _known(
        grouping, (record for record in records if not patients.get(record.path)), memory
    ).items():
        if digests := image.get("patients"):
            patients[path] = next((named[own] for own in digests if own in named), REMEMBERED + digests[0])

    def joined(groups: dict[Path, int]) -> dict[Path, int]:
        numbers = with_patients(np.array(list(groups.values())), [patients[path] for path in groups])
        return dict(zip(groups, numbers.tolist(), strict=True))

    return replace(
        grouping, patients=patients, groups=joined(grouping.groups), split_groups=joined(grouping.split_groups)
    )


def _of_trained_patients(
    grouping: Grouping, records: Sequence[Record], memory: Memory, codes: Sequence[PatientCodes], is_own_set: bool
) -> set[Path]:
    """In a set that shares no image with the run, patient 1 is someone else. ``codes`` are those of the workspaces
    that it was trained on, whose patients it knows by their codes alone."""
    trained = {digest for image in memory.trained_on for digest in image.get("patients", ())}
    paths: set[Path] = set()
    serial: set[Path] = set()
    for record in records:
        for patient in filter(None, (grouping.patients.get(record.path), *record.header_patients)):
            if patient_digests(memory.salt, with_codes(patient, codes)) & trained:
                is_serial = patient.isdecimal() and len(patient) <= SERIAL_DIGITS
                (serial if is_serial and not is_own_set else paths).add(record.path)
    if serial - paths:
        warn(
            f"{len(serial - paths)} images have a patient number that a model's training had too. They are taken for "
            "other people's, as the two sets share no image. If they are the same people, give the training set too."
        )
    return paths


def seen_by(info: RunInfo | None, records: Sequence[Record], grouping: Grouping) -> dict[Path, str]:
    """For each of the records that a model, or a run that it started from, has seen: TRAINED_ON or SAME_PATIENT.

    The grouping's other images count too, since one of them may tie a record to a patient who was trained on.
    """
    marks, copies, same_patient = grouping.fingerprints, set(), set()
    codes = codes_of(info.workspaces if info else ())
    for memory in info.spec.seen if info else ():
        finder, known = Finder(memory.salt, memory.trained_on), _known(grouping, records, memory)
        trained = {path for path, mark in marks.items() if finder.find(mark)}
        copies |= trained
        same_patient |= _of_trained_patients(grouping, records, memory, codes, is_own_set=bool(trained or known))
        for path, image in known.items():
            if "leak" in image:
                (copies if image["leak"] == TRAINED_ON else same_patient).add(path)
    photos, groups = {grouping.duplicates[p] for p in copies}, {grouping.groups.get(p) for p in copies | same_patient}
    parts = grouping.overlapping(copies)
    return {
        path: TRAINED_ON if grouping.duplicates[path] in photos or path in parts else SAME_PATIENT
        for path in (record.path for record in records if record.path in marks)
        if grouping.groups[path] in groups or path in parts
    }
