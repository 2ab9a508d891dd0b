"""Keeping a training apart from the images that will judge it, and writing down what it has seen."""

from dinodental.data.splits.grouping import Grouping
from dinodental.data.splits.patients import anonymised_records
from dinodental.data.splits.recall import patient_digests, seen_by
from dinodental.run import RunInfo
from dinodental.run_privacy import seen_images
from dinodental.runtime.memory import LEFT_OUT, Memory, salt_for
from dinodental.runtime.spec import ModelSpec
from dinodental.structures.records import Dataset, Record


def held_out(dataset: Dataset) -> list[Record]:
    return [
        record for split, records in dataset.splits.items() if split not in ("train", LEFT_OUT) for record in records
    ]


def leaking(dataset: Dataset, grouping: Grouping) -> list[Record]:
    """The training images that share a patient, a photo or a part of one with a val or test image."""
    paths = {record.path for record in held_out(dataset)}
    groups, parts = {grouping.groups[path] for path in paths}, grouping.overlapping(paths)
    return [r for r in dataset.splits["train"] if grouping.groups[r.path] in groups or r.path in parts]


def remembering(spec: ModelSpec, dataset: Dataset, grouping: Grouping, earlier: Memory | None) -> ModelSpec:
    """The spec with the memory of a training on this set. ``earlier`` is that of the run that it starts from."""
    marks, anonymised = grouping.fingerprints, {record.path for record in anonymised_records(dataset.records)}
    salt = earlier.salt if earlier else salt_for(mark.digest for mark in marks.values())
    files = [
        {"file": r.name, "split": split, "digest": marks[r.path].digest, "hash": marks[r.path].perceptual_hash()}
        for split, records in dataset.splits.items()
        for r in records
    ]
    patients = [
        patient_digests(salt, [grouping.patients[r.path], None if r.path in anonymised else r.header_patient])
        for r in dataset.records
    ]
    images = seen_images(salt, files, patients)
    known = {(i["digest"], *i.get("patients", ())) for i in images if i["split"] == "train"}
    inherited = [i for i in earlier.trained_on if (i["digest"], *i.get("patients", ())) not in known] if earlier else []

    def with_memory() -> ModelSpec:
        return spec.model_copy(update={"seen": (Memory(salt=salt, images=tuple(images), inherited=tuple(inherited)),)})

    # Held-out images that leak are marked, so that they are known without their patients and the training images.
    leaks = seen_by(RunInfo(with_memory()), held_out(dataset), grouping)
    for record, image in zip(dataset.records, images, strict=True):
        if record.path in leaks and image["split"] != "train":
            image["leak"] = leaks[record.path]
    return with_memory()
