"""Records as plain values, for what a run must have again when it is resumed."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from dinodental.structures.records import Annotation, MaskFile, Proposal, Record

type Plain = dict[str, Any]


def _plain_shape(shape: Annotation) -> Plain:
    outline = [part.tolist() for part in shape.outline] if isinstance(shape.outline, list) else shape.outline
    plain = {"label": int(shape.label), "box": list(map(float, shape.box)), "outline": outline, "layer": shape.layer}
    return plain | ({"certainty": shape.certainty} if shape.certainty < 1 else {})


def _shape(plain: Plain) -> Annotation:
    outline = list(map(np.array, plain["outline"])) if isinstance(plain["outline"], list) else plain["outline"]
    return Annotation(plain["label"], tuple(plain["box"]), outline, plain["layer"], plain.get("certainty", 1.0))


def plain_labels(record: Record) -> Plain:
    """Its shapes and tags, with nothing that names the image."""
    return {
        "annotations": list(map(_plain_shape, record.annotations)),
        "ignored": list(map(_plain_shape, record.ignored)),
        "tags": list(map(int, record.tags)),
        "unknown": sorted(map(int, record.unknown)),
    }


def label_fields(plain: Plain) -> dict[str, Any]:
    """The fields of a record that ``plain_labels`` kept."""
    shapes = {key: tuple(map(_shape, plain[key])) for key in ("annotations", "ignored")}
    return shapes | {"tags": tuple(plain["tags"]), "unknown": frozenset(plain["unknown"])}


def plain_record(record: Record) -> Plain:
    """What a training needs of it. The patient is left out, as the run remembers a digest of that."""
    mask = record.mask
    return plain_labels(record) | {
        "path": str(record.path.absolute()),
        "name": record.name,
        "size": record.size,
        "mask": mask and [str(mask.path.absolute()), list(mask.labels.items()), mask.orientation],
        "orientation": record.orientation,
        "patient_orientation": record.patient_orientation,
        "proposals": list(map(asdict, record.proposals)),
    }


def record_of(plain: Plain) -> Record:
    mask = plain["mask"]
    return Record(
        Path(plain["path"]),
        plain["name"],
        tuple(plain["size"]),
        mask=mask and MaskFile(Path(mask[0]), dict(mask[1]), mask[2]),
        orientation=plain["orientation"],
        patient_orientation=plain["patient_orientation"] and tuple(plain["patient_orientation"]),
        proposals=tuple(Proposal(**own | {"box": own["box"] and tuple(own["box"])}) for own in plain["proposals"]),
        **label_fields(plain),
    )
