"""A record's labels as the marks of a workspace. ``workspace.py`` goes the other way."""

from collections.abc import Sequence

import numpy as np

from dinodental.images.class_maps import with_objects
from dinodental.images.reading import size_of
from dinodental.structures.outlines import decode_patch, encode_patch, to_rle, trace
from dinodental.structures.records import Annotation, Box, Record, Size
from dinodental.structures.reviews import Mark
from dinodental.workspace.classes import WHOLE_IMAGE


def _rings(annotation: Annotation, size: Size) -> list[np.ndarray]:
    """One polygon within the image stays as it is. Any other outline is traced along the edges of its pixels."""
    outline = annotation.outline
    if outline is None:
        return []
    if isinstance(outline, list) and len(outline) == 1 and ((outline[0] >= 0) & (outline[0] <= size)).all():
        return outline
    pixels, x0, y0 = decode_patch(to_rle(outline, size))
    if not pixels.size:
        return []
    patch = pixels.repeat(2, 0).repeat(2, 1)  # or tracing would fill the inner corners
    rings = trace(encode_patch(patch, 0, 0, size_of(patch)), tolerance=0, holes=True)
    return [ring / 2 + (x0, y0) for ring in rings]


def marks_of(record: Record, names: Sequence[str], task: str, reader: str) -> list[Mark]:
    """``names`` are the workspace's for the record's labels. A model's unreviewed labels stay proposals."""
    shapes: list[tuple[int, Box | None, list[np.ndarray]]]
    if task in WHOLE_IMAGE:
        shapes = [(label, None, []) for label in sorted(record.labels - record.only_ignored)]
    else:
        shapes = [(own.label, own.box, _rings(own, record.size)) for own in with_objects(record).annotations]
    scores = {(proposal.label, proposal.box): proposal.score for proposal in record.proposals}
    verdict = {} if record.unreviewed else {"state": "accepted", "by": reader}
    return [
        Mark.model_validate(
            {
                "id": f"m{place}",
                "class": names[label],
                "box": box,
                "outline": [ring.tolist() for ring in rings],
                "score": scores.get((label, box)),
                "origin": "model" if record.unreviewed or (label, box) in scores else "drawn",
            }
            | verdict
        )
        for place, (label, box, rings) in enumerate(shapes)
    ]
