"""The images of a ``predict`` call with their output names."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from dinodental.console import warn
from dinodental.errors import UserError, some
from dinodental.images.layout import list_files
from dinodental.images.reading import FORMAT_NAMES, is_image, passed_over, read_image
from dinodental.structures.images import DentalImage, Spacing
from dinodental.structures.measurements import has_panoramic_shape
from dinodental.structures.names import name_key
from dinodental.structures.records import Size

STEM_BYTES = 250  # a name has 255 at most, and an extension follows
OUTPUT_SUFFIXES = (".jpg", ".png", ".txt", ".json")


@dataclass(frozen=True)
class InputImage:
    path: Path
    name: str  # its path from the folder that all inputs share
    stem: str  # the name without its extension, or with it where two images would otherwise share their outputs
    spacing: tuple[float, float] | None = None  # a pixel's width and height in millimetres, as the user gave them

    def read(self, needed: Callable[[Size], Size]) -> DentalImage:
        """A header's spacing goes before the user's. ``needed`` is as for ``read_image``."""
        image = read_image(self.path, self.name, needed)
        if image.facts.spacing or not self.spacing:
            return image
        spacing = Spacing(*self.spacing, panoramic=has_panoramic_shape(image.facts.size, *self.spacing))
        return replace(image, facts=replace(image.facts, spacing=spacing))


def find_images(inputs: Sequence[str | Path], is_output: Callable[[Path], bool] = lambda _: False) -> list[InputImage]:
    """``is_output`` tells the files and folders to skip."""
    paths: list[Path] = []
    folders = []
    for given in inputs:
        path = Path(os.path.abspath(given))
        if not os.path.lexists(path):
            raise UserError(f"{given}: there is no such image or folder. Check the path.")
        found = _images_in(path) if path.is_dir() else [path]
        if not found and not is_output(path):
            raise UserError(f"{given}: holds no {FORMAT_NAMES} image.")
        if found := [file for file in found if not is_output(file)]:
            paths += found
            folders.append(path if path.is_dir() else path.parent)
    if not paths:
        raise UserError(f"{some(inputs)}: holds only what predict wrote. Give the original images.")
    if len({folder.anchor.casefold() for folder in folders}) > 1:
        raise UserError(f"{some(inputs)}: are on different drives. Give each drive's images an --out of their own.")
    top = os.path.commonpath(folders)
    names = {path: PurePosixPath(path.relative_to(top).as_posix()) for path in paths}
    stems = _stems(list(names.values()))
    return [InputImage(path, str(name), stem) for (path, name), stem in zip(names.items(), stems, strict=True)]


def _images_in(folder: Path) -> list[Path]:
    files = list_files(folder)
    for problem in passed_over(folder, files):
        warn(str(problem))
    return [file for file in files if is_image(file)]


def _stems(names: Sequence[PurePosixPath]) -> list[str]:
    """No two give one file, even on a disk that does not tell case apart, and none gives a folder's name."""
    bare = [str(name).removesuffix(name.suffix) for name in names]
    uses = Counter(name_key(form) for name, own in zip(names, bare, strict=True) for form in {str(name), own})
    folders = {name_key(str(parent)) for name in names for parent in name.parents}
    taken = {folder.removesuffix(end) for folder in folders for end in OUTPUT_SUFFIXES if folder.endswith(end)}
    stems = []
    for name, own in zip(names, bare, strict=True):
        wanted, ending = own if uses[name_key(own)] == 1 else str(name), 0
        while name_key(stem := _shortened(wanted, "_" * ending)) in taken:
            ending += 1
        taken.add(name_key(stem))
        stems.append(stem)
    return stems


def _shortened(stem: str, ending: str) -> str:
    folder, slash, name = stem.rpartition("/")
    while name and len(os.fsencode(name + ending)) > STEM_BYTES:
        name = name[:-1]
    return folder + slash + name + ending
