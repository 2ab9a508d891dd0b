"""Where the patient's right and left lie in a picture."""

from dataclasses import dataclass
from itertools import product
from typing import Literal

from dinodental.structures.orientation import Orientation

type Edge = Literal["left", "top", "right", "bottom"]

EDGES: tuple[Edge, ...] = ("left", "top", "right", "bottom")  # clockwise
OPPOSITE = str.maketrans("LRAPHF", "RLPAFH")  # of DICOM's directions: left, right, front, back, head and foot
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


def directions_after(directions: tuple[str, str], change: Orientation) -> tuple[str, str]:
    """Where rightward and downward lead in a picture once it has been changed."""
    rightward, downward = directions
    for _ in range(change.turns):
        rightward, downward = downward, rightward.translate(OPPOSITE)
    return rightward.translate(OPPOSITE) if change.mirrored else rightward, downward


def orientation_in_header(directions: tuple[str, str] | None) -> Orientation | None:
    """The change that makes a picture upright, from DICOM's Patient Orientation.

    It is None unless the picture is a frontal view, whose axes lead to the patient's side and to the head or foot.
    """
    if not directions:
        return None
    main = directions[0][0], directions[1][0]
    changes = (Orientation(turns, mirrored) for turns, mirrored in product(range(4), (False, True)))
    return next((change for change in changes if directions_after(main, change) == UPRIGHT), None)
