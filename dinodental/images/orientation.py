"""Labels that were drawn on an image as it is stored, turned upright with it. EXIF's 5 to 8 are the quarter turns."""

from dataclasses import replace

import numpy as np
from pycocotools import mask as coco_mask

from dinodental.structures.outlines import encode_patch
from dinodental.structures.records import Annotation, Record

# Each is a transposition, and then a reversal of x, of y, of both or of neither.
REVERSED = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


def turn_mask(mask: np.ndarray, orientation: int) -> np.ndarray:
    if orientation not in REVERSED:
        return mask
    across, down = REVERSED[orientation]
    return np.ascontiguousarray(mask.T[:: -1 if down else 1, :: -1 if across else 1])


def turn_annotation(annotation: Annotation, record: Record) -> Annotation:
    def turned(points: np.ndarray) -> np.ndarray:
        return np.where(REVERSED[record.orientation], record.size - points[:, ::-1], points[:, ::-1])

    outline = annotation.outline
    if isinstance(outline, dict):
        outline = encode_patch(turn_mask(coco_mask.decode(outline), record.orientation), 0, 0, record.size)
    elif outline:
        outline = [turned(points) for points in outline]
    x0, y0, x1, y1 = np.sort(turned(np.reshape(annotation.box, (2, 2))), axis=0).ravel().tolist()
    return replace(annotation, box=(x0, y0, x1, y1), outline=outline)
