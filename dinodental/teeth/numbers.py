"""FDI numbers: the quadrant (1 to 4, or 5 to 8 for primary teeth), then the place from the midline."""

import re
from collections.abc import Sequence

from dinodental.structures.names import name_key
from dinodental.teeth.laterality import FDI

NUMBER = re.compile(r"(?:tooth|fdi|t)?[\s_#-]*(\d+)")


def _arch(right: int, left: int, teeth: int) -> tuple[int, ...]:
    return (*range(10 * right + teeth, 10 * right, -1), *range(10 * left + 1, 10 * left + teeth + 1))


# From the patient's right, which is the left of a radiograph: upper and lower, permanent and then primary.
ARCHES = (_arch(1, 2, 8), _arch(4, 3, 8), _arch(5, 6, 5), _arch(8, 7, 5))
UNIVERSAL = {number: str(place) for place, number in enumerate(ARCHES[0] + ARCHES[1][::-1], 1)} | {
    number: chr(place) for place, number in enumerate(ARCHES[2] + ARCHES[3][::-1], ord("A"))
}


def fdi_numbers(classes: Sequence[str]) -> dict[int, int]:
    """The number of each class that is one. None is, if any numbered class cannot be FDI's, as Universal 9 cannot."""
    digits = {label: match[1] for label, name in enumerate(classes) if (match := NUMBER.fullmatch(name_key(name)))}
    return {label: int(text) for label, text in digits.items()} if all(map(FDI.fullmatch, digits.values())) else {}


def plain_teeth(classes: Sequence[str]) -> list[int]:
    """The classes that stand for any tooth."""
    return [label for label, name in enumerate(classes) if name_key(name) in ("tooth", "teeth")]
