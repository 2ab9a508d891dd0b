"""Classes that tell left from right or one jaw from the other, and what becomes of them in a mirror or a turn."""

import re
from collections.abc import Sequence

from dinodental.structures.names import name_key

FDI = re.compile(r"(?<!\d)([1-4][1-8]|[5-8][1-5])(?!\d)")
NUMBERED = re.compile(r"(?:tooth|teeth|quadrant|class|value|t|q)?[\s_#-]*\d+")
SIGNS = re.compile(r"(?<![a-z])([lr])(\s*[+-])([\s,;_]*)([lr])(\s*[+-])")
SIDE_WORD = re.compile(r"(?<![a-z])(left|right|[ul][lr](?=\d))(?![a-z])")
JAW_WORD = re.compile(r"(?<![a-z])(upper|lower|maxill|mandib)")
OPPOSITE = {"left": "right", "right": "left", "ul": "ur", "ur": "ul", "ll": "lr", "lr": "ll"}
MIRRORED_QUADRANT = dict(zip("12345678", "21436587", strict=True))


def flipped_classes(names: Sequence[str]) -> dict[int, int]:
    """For each class, the class that it is after a horizontal flip.

    A sided class whose counterpart is missing has no entry, nor has one that is numbered in another system than FDI:
    images that show such a class must not be flipped.
    """
    folded = [name_key(name) for name in names]
    numbered = [name for name in folded if NUMBERED.fullmatch(name)]
    other_system = sum(not FDI.search(name) for name in numbered) >= 4  # quadrants, or Universal numbers
    mirror = {}
    for index, name in enumerate(folded):
        if other_system and name in numbered:
            continue
        other = SIGNS.sub(r"\1\5\3\4\2", name)
        other = SIDE_WORD.sub(lambda match: OPPOSITE[match[0]], other)
        other = FDI.sub(lambda match: MIRRORED_QUADRANT[match[0][0]] + match[0][1], other)
        if other in folded:
            mirror[index] = folded.index(other)
    return mirror


def has_jaw(name: str) -> bool:
    return bool(JAW_WORD.search(name_key(name)))
