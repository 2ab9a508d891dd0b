"""What a model remembers of the images that it met in training, so that it is never scored on them unawares.

It holds no name. An image is a salted digest of its file and a perceptual hash, and a patient is a salted digest of
their id. Whoever can guess an id can test it against those, so the patients are left out of ONNX and predictions files.
"""

import hashlib
from collections.abc import Iterable
from typing import Annotated, NotRequired, Self, TypedDict

from pydantic import BaseModel, ConfigDict, Field

DIGITS = 20  # hexadecimal, of a digest
LEFT_OUT = "left_out"  # in place of a split, for a training image that was set aside as a leak


class SeenImage(TypedDict):
    split: str
    digest: str
    hash: Annotated[str, Field(pattern=r"^[0-9a-f]{36}$")]  # perceptual, by which a copy that was saved anew is known
    copy: NotRequired[str]  # a digest of the file with its name, where the set has the same file twice
    leak: NotRequired[str]  # for a held-out image, why it does not count as unseen
    patients: NotRequired[list[str]]  # from the labels or options, and from the DICOM header


def salted(salt: str, text: str) -> str:
    return hashlib.sha256(f"{salt} {text}".encode(errors="backslashreplace")).hexdigest()[:DIGITS]


def salt_for(digests: Iterable[str]) -> str:
    """Differs for every set of files, and is the same when a training is repeated."""
    return salted("salt", " ".join(sorted(digests)))


class Memory(BaseModel):
    """One run's."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    salt: str
    images: tuple[SeenImage, ...]
    inherited: tuple[SeenImage, ...] = ()  # its unlabelled images, and the training images of its teacher or start

    @property
    def trained_on(self) -> list[SeenImage]:
        return [image for image in (*self.images, *self.inherited) if image["split"] == "train"]

    def without_patients(self) -> Self:
        def bare(images: Iterable[SeenImage]) -> tuple[object, ...]:
            return tuple({key: value for key, value in image.items() if key != "patients"} for image in images)

        return self.model_copy(update={"images": bare(self.images), "inherited": bare(self.inherited)})
