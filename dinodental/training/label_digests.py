"""Digests of a set's labels, by which ``--resume`` knows that they are unchanged."""

import hashlib

from dinodental.images.class_maps import class_map
from dinodental.structures.records import Dataset


def digest_labels(dataset: Dataset) -> str:
    """A digest of the classes and boxes."""
    labels = [
        (
            sorted(record.labels),
            [(a.label, [round(value, 1) for value in a.box]) for a in (*record.annotations, *record.ignored)],
        )
        for record in dataset.records
    ]
    return hashlib.sha256(repr(labels).encode()).hexdigest()


def digest_outlines(dataset: Dataset) -> str:
    """A digest of the polygons and of the masks' pixels, which saving a mask anew does not change."""
    digest = hashlib.sha256()
    for record in dataset.records:
        if record.mask:
            digest.update(class_map(record).tobytes())
        for outline in (annotation.outline or [] for annotation in (*record.annotations, *record.ignored)):
            shape = outline["counts"] if isinstance(outline, dict) else [part.round(1).tolist() for part in outline]
            digest.update(repr(shape).encode())
    return digest.hexdigest()
