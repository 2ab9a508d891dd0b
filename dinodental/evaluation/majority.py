"""What readers mark, which of their marks are the same lesion, and what most of them mark."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dinodental.evaluation.regions import closest_pairs
from dinodental.structures.outlines import box_overlaps


class Marks(NamedTuple):
    """What one reader marks in one image."""

    labels: np.ndarray  # (K,)
    boxes: np.ndarray | None  # (K, 4); None for classes of the whole image

    def take(self, kept: np.ndarray) -> "Marks":
        return Marks(self.labels[kept], None if self.boxes is None else self.boxes[kept])


def partners(a: Marks, b: Marks, overlap: float) -> tuple[list[int], list[int]]:
    """Pairs the marks that the two share, one to one, and returns their indices in each."""
    alike = (a.labels[:, None] == b.labels).astype(float)
    return closest_pairs(
        alike if a.boxes is None or b.boxes is None else alike * box_overlaps(a.boxes, b.boxes), overlap
    )


def unmatched(a: Marks, b: Marks, overlap: float) -> np.ndarray:
    """The indices of the marks of ``a`` that ``b`` lacks."""
    return np.setdiff1d(np.arange(len(a.labels)), partners(a, b, overlap)[0])


def _votes(readers: Sequence[Marks], overlap: float) -> tuple[Marks, np.ndarray]:
    """Every lesion that any of the readers marks, at the mean of their boxes, and how many of them mark it."""
    groups: list[list[tuple[int, np.ndarray]]] = []  # the label and box from each reader who marks a lesion

    def merged() -> Marks:
        boxes = np.reshape([np.mean([box for _, box in group], 0) for group in groups], (-1, 4))
        return Marks(np.array([group[0][0] for group in groups], int), None if readers[0].boxes is None else boxes)

    for reader in readers:
        joins = dict(zip(*partners(reader, merged(), overlap), strict=True))
        for index, label in enumerate(reader.labels.tolist()):
            mark = label, np.zeros(4) if reader.boxes is None else reader.boxes[index]
            if index in joins:
                groups[joins[index]].append(mark)
            else:
                groups.append([mark])
    return merged(), np.array([len(group) for group in groups], int)


def against_majority(reader: Marks, voters: Sequence[Marks], overlap: float) -> tuple[Marks, Marks]:
    """Returns the reader's marks and what more than half of the voters mark.

    A lesion that exactly half of them mark is in neither, so that marking it and leaving it both count for nothing.
    """
    lesions, votes = _votes(voters, overlap)
    majority, tied = lesions.take(2 * votes > len(voters)), lesions.take(2 * votes == len(voters))
    others = unmatched(reader, majority, overlap)
    excused = others[partners(reader.take(others), tied, overlap)[0]]
    return reader.take(np.setdiff1d(np.arange(len(reader.labels)), excused)), majority
