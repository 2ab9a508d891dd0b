"""Keeping a training apart from the images that will judge it, and writing down what it has seen."""

from collections.abc import Sequence

from dinodental.data.splits.grouping import Grouping
from dinodental.data.splits.patients import anonymised_records
from dinodental.data.splits.recall import patient_digests, seen_by
from dinodental.data.unlabelled import Pool
from dinodental.run import RunInfo
from dinodental.run_privacy import seen_images
from dinodental.runtime.memory import LEFT_OUT, Memory, SeenImage, salt_for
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


def _remembered(salt: str, pool: Pool) -> list[SeenImage]:
    marks = [pool.fingerprints[record.path] for record in pool.records]
    files = [{"file": "", "split": "train", "digest": own.digest, "hash": own.perceptual_hash()} for own in marks]
    return seen_images(salt, files, [patient_digests(salt, [record.patient]) for record in pool.records])


def remembering(
    spec: ModelSpec, dataset: Dataset, grouping: Grouping, earlier: Sequence[Memory], pool: Pool
) -> ModelSpec:
    """The spec with the memory of a training on this set and this pool. ``earlier`` has those of the run that it
    starts from and of its teacher. Of the second of two with different salts, it knows the pictures alone."""
    marks, anonymised = grouping.fingerprints, {record.path for record in anonymised_records(dataset.records)}
    salt = earlier[0].salt if earlier else salt_for(mark.digest for mark in marks.values())
    files = [
        {"file": r.name, "split": split, "digest": marks[r.path].digest, "hash": marks[r.path].perceptual_hash()}
        for split, records in dataset.splits.items()
        for r in records
    ]
    patients = [
        patient_digests(salt, [grouping.patients[r.path], *([] if r.path in anonymised else r.header_patients)])
        for r in dataset.records
    ]
    images = seen_images(salt, files, patients)
    known = {(i["digest"], *i.get("patients", ())) for i in images if i["split"] == "train"}
    others = [*(image for memory in earlier for image in memory.trained_on), *_remembered(salt, pool)]
    inherited = [i for key, i in {(i["digest"], *i.get("patients", ())): i for i in others}.items() if key not in known]

    def with_memory() -> ModelSpec:
        return spec.model_copy(update={"seen": (Memory(salt=salt, images=tuple(images), inherited=tuple(inherited)),)})

    # Held-out images that leak are marked, so that they are known without their patients and the training images.
    leaks = seen_by(RunInfo(with_memory()), held_out(dataset), grouping)
    for record, image in zip(dataset.records, images, strict=True):
        if record.path in leaks and image["split"] != "train":
            image["leak"] = leaks[record.path]
    return with_memory()
