"""Which images a ``predict`` folder has results for, and with what settings, so that a later call can add to it."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Any, Self

from dinodental.console import track
from dinodental.errors import UserError
from dinodental.files import file_digest, read_json, write_json
from dinodental.images.inputs import InputImage
from dinodental.structures.names import name_key

FILE = "review/catalogue.json"
KEY_DIGITS = 12  # hexadecimal, so that the page's JavaScript holds a key exactly


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()


@dataclass(frozen=True)
class Listed:
    """One image of the folder."""

    name: str
    stem: str
    source: str  # a digest of its path, since the folder may be sent on
    stamp: list[int]  # its size and time of change; empty if it could not be opened
    content: str  # a digest of the file
    spacing: list[float]  # that the user gave it, if any

    @property
    def key(self) -> int:
        """Names its files in ``review/``. No other image, and no other version of this one, has the same."""
        return int(_digest(f"{self.stem}\n{self.name}\n{self.content}\n{self.spacing}")[:KEY_DIGITS], 16)


def _examined(image: InputImage, earlier: Mapping[str, Listed]) -> Listed:
    """A file whose size and time are as before is not read again."""
    source = _digest(str(image.path))
    try:
        status = image.path.stat()
        stamp, before = [status.st_size, status.st_mtime_ns], earlier.get(source)
        if before and before.stamp == stamp:
            content = before.content
        else:
            content = file_digest(image.path) if image.path.is_file() else ""  # reading a pipe would never end
    except OSError:  # which reading it will report
        stamp, content = [], ""
    return Listed(image.name, image.stem, source, stamp, content, list(image.spacing or ()))


def _other_names(image: InputImage) -> Iterator[tuple[str, str]]:
    """Names and stems for an image, from its own to ever longer ones: first with the folders above it."""
    yield from ((image.name, image.stem), (image.name, image.name))
    above = image.path.parts[1 : -len(Path(image.name).parts)]
    for folder in chain(("/".join(above[start:]) for start in reversed(range(len(above)))), count(2)):
        yield f"{folder}/{image.name}", f"{folder}/{image.stem}"


@dataclass(frozen=True)
class Catalogue:
    settings: Mapping[str, Any]
    images: Sequence[Listed] = ()

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """None if the folder has none, or a damaged one."""
        try:
            content = read_json(folder / FILE)
            return cls(dict(content["settings"]), [Listed(**image) for image in content["images"]])
        except (UserError, KeyError, TypeError, ValueError):
            return None

    def write(self, folder: Path) -> None:
        write_json(folder / FILE, asdict(self), indent=None)

    def keys_of(self, images: Sequence[InputImage]) -> list[int]:
        sources = {_digest(str(image.path)) for image in images}
        return [listed.key for listed in self.images if listed.source in sources]

    def with_images(self, images: Sequence[InputImage]) -> tuple[Self, dict[int, InputImage]]:
        """Returns the catalogue with these inputs, and the inputs by their keys and under their names in it.

        An input takes the place of a listed image if it has the same path, or the same name and content. Any other is
        new, and gets a longer name if its own is taken: another day's ``1.jpg`` is another patient's.
        """
        listed, by_source = {own.name: own for own in self.images}, {own.source: own for own in self.images}
        examined = [_examined(image, by_source) for image in track(images, "Checking images")]
        sources = {own.source for own in examined}
        moved = {(own.name, own.content): own for own in self.images if own.content and own.source not in sources}
        stems, inputs = {name_key(own.stem) for own in self.images}, {}
        for image, own in zip(images, examined, strict=True):
            if earlier := by_source.get(own.source) or moved.get((own.name, own.content)):
                name, stem = earlier.name, earlier.stem
            else:
                name, stem = next(
                    (n, s) for n, s in _other_names(image) if n not in listed and name_key(s) not in stems
                )
                stems.add(name_key(stem))
            listed[name] = replace(own, name=name, stem=stem)
            inputs[listed[name].key] = replace(image, name=name, stem=stem)
        return replace(self, images=list(listed.values())), inputs
