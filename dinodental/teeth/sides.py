"""Where the patient's right and left lie in a picture."""

from dataclasses import dataclass
from itertools import product
from typing import Literal

from dinodental.structures.orientation import Orientation

type Edge = Literal["left", "top", "right", "bottom"]

EDGES: tuple[Edge, ...] = ("left", "top", "right", "bottom")  # clockwise
OPPOSITE = {"L": "R", "R": "L", "F": "H", "H": "F"}  # DICOM's directions: left, right, foot and head
UPRIGHT = ("L", "F")  # a panoramic radiograph as dentists read it, with the patient's left on the right


@dataclass(frozen=True)
class Sides:
    """The edges of the file's own picture at which the patient's right and left lie."""

    right: Edge
    left: Edge
    assumed: bool  # no header says so

    @classmethod
    def of(cls, orientation: Orientation, assumed: bool) -> "Sides":
        """``orientation`` is the change that makes the picture upright."""
        right = orientation.turns + 2 * orientation.mirrored
        return cls(EDGES[right % 4], EDGES[(right + 2) % 4], assumed)


def orientation_in_header(directions: tuple[str, str] | None) -> Orientation | None:
    """The change that makes a picture upright, from DICOM's Patient Orientation.

    It is None unless the picture is a frontal view, whose axes lead to the patient's side and to the head or foot.
    """
    if not directions or not {directions[0][0], directions[1][0]} <= OPPOSITE.keys():
        return None
    for turns, mirrored in product(range(4), (False, True)):
        rightward, downward = directions[0][0], directions[1][0]
        for _ in range(turns):
            rightward, downward = downward, OPPOSITE[rightward]
        if (OPPOSITE[rightward] if mirrored else rightward, downward) == UPRIGHT:
            return Orientation(turns, mirrored)
    return None
