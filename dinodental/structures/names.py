"""Comparing, sorting and searching the names of files and classes."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from dinodental.errors import UserError

# Persian and Indic names need the two joiners, U+200C and U+200D, between letters, so only other ones go.
INVISIBLE = re.compile(
    r"[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
    r"|(?<![\u0600-\u0dff])[\u200c\u200d]|[\u200c\u200d](?![\u0600-\u0dff])"
)
IGNORE_NAMES = ("ignore", "ignored", "ignoreregion", "ignoredregion", "ignoredregions", "dontcare")


def natural(name: str) -> list[str]:
    """A key that sorts ``T2`` before ``T10``."""
    return [part.zfill(12) if part.isdecimal() else part for part in re.split(r"(\d+)", name_key(name))]


def visible(text: str) -> str:
    """Without control characters and the invisible ones that come with pasted text. Tabs and line ends stay."""
    return text if text.isprintable() else INVISIBLE.sub("", text)


def clean_name(text: str) -> str:
    """A class's name with nothing invisible in it, and with single, plain spaces."""
    return " ".join(visible(text).split())


def name_key(text: str) -> str:
    """The form in which names of files and classes are compared: no case, one kind of space, one kind of accent."""
    return unicodedata.normalize("NFC", clean_name(text)).casefold()


def is_background(name: str) -> bool:
    return name_key(name).strip("_") == "background"


def is_ignore(name: str) -> bool:
    """Whether annotation tools give this name to regions that are neither learnt nor scored."""
    return re.sub(r"[ _-]", "", name_key(name)) in IGNORE_NAMES


def is_class(name: str) -> bool:
    """Of shapes and mask values. A whole image may well be of the class ``background``."""
    return not (is_background(name) or is_ignore(name))


def _spellings(name: str) -> set[str]:
    """The name's bare letters, digits and signs; and the same with any one letter of a long word left out."""
    decomposed = unicodedata.normalize("NFKD", name).casefold()
    plain = "".join(letter for letter in decomposed if unicodedata.category(letter) not in ("Mn", "Cf"))
    words = re.findall(r"[^\W\d_]+|\d+(?:[.,]\d+)?|[+<>]|(?<!\w)-(?=\d)|-(?![\w ])", plain)
    spellings = {"".join(words) or name}
    for number, word in enumerate(words):
        if word.isalpha() and len(word) >= 5:
            first = 1 if word.startswith("a") else 0  # atypical is no slip for typical
            shortened = (word[:place] + word[place + 1 :] for place in range(first, len(word)))
            spellings |= {"".join([*words[:number], short, *words[number + 1 :]]) for short in shortened}
    return spellings


def lookalikes(names: Sequence[str]) -> list[list[int]]:
    """The places of those names that differ only in punctuation, accents, the width of letters or a slip of one."""
    groups: list[set[int]] = []
    spelt: dict[str, set[int]] = {}
    for place, name in enumerate(names):
        for spelling in _spellings(name):
            spelt.setdefault(spelling, set()).add(place)
    for places in (places for places in spelt.values() if len(places) > 1):
        touching = [group for group in groups if group & places]
        groups = [*(group for group in groups if not group & places), places.union(*touching)]
    return sorted(map(sorted, groups))


def patient_in(name: str, pattern: str) -> str | None:
    """``name`` is a path within a set. Its folders are searched where its file's name has no patient."""
    try:
        regex = re.compile(pattern)
    except re.error as error:
        raise UserError(f"--patient {pattern}: is not a regular expression ({error}).") from None
    if not regex.groups:
        raise UserError(f"--patient {pattern}: needs a group in brackets around the patient's id, like '(p\\d+)_'.")
    return (match[1] or None) if (match := regex.search(Path(name).name) or regex.search(name)) else None
