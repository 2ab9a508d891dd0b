"""The coded concepts of a report: the standard's where it has one, and else those of our private scheme."""

import hashlib

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from dinodental.structures.names import name_key

SCHEME = "99DINODENTAL"
CARIES = Code("80967001", "SCT", "Dental caries")
CARIES_NAMES = ("caries", "dental caries", "tooth decay")
NOT_ASSESSED = Code("NOT_ASSESSED", SCHEME, "Not assessed")
TEETH_ONLY = Code("TEETH_ONLY", SCHEME, "Searched for teeth only")
AT_DETECTOR = Code("AT_DETECTOR", SCHEME, "Measured at the detector")
PROCEDURE = Code("363679005", "SCT", "Imaging procedure")

QUADRANTS = ("maxillary right", "maxillary left", "mandibular left", "mandibular right")
FRONT = ("central incisor", "lateral", "canine")
PERMANENT = (*FRONT, "first premolar", "second premolar", "first molar", "second molar", "third molar")
PRIMARY = (*FRONT, "first molar", "second molar")


def long_string(text: str) -> str:
    """A user's text as DICOM's LO can hold it: 64 bytes, on one line, with no backslash."""
    return " ".join(text.replace("\\", "/").split()).encode(errors="replace")[:64].decode(errors="ignore")


def class_code(name: str) -> Code:
    """A private code is a digest of the class's name, so every model gives one class the same code."""
    if name_key(name) in CARIES_NAMES:
        return CARIES
    digest = hashlib.sha256(name_key(name).encode(errors="replace")).hexdigest()
    return Code(digest[:12].upper(), SCHEME, long_string(name))


def tooth_code(name: str) -> Code:
    """The code in CID 4018 or CID 4019 for an FDI number. A tooth with no number, such as T3, is just a tooth."""
    if not name.isdecimal():
        return codes.SCT.Tooth
    quadrant, place = int(name[0]) - 1, int(name[1]) - 1
    group, kinds = (codes.CID4018, PERMANENT) if quadrant < 4 else (codes.CID4019, PRIMARY)
    words = f"{QUADRANTS[quadrant % 4]} {kinds[place]}"
    return next(code for code in group.concepts.values() if words in code.meaning.lower())
