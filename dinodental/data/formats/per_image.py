"""What VOC, LabelMe and Supervisely share: a file for each image, whose objects name their classes."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dinodental.console import track
from dinodental.data.formats.shapes import MALFORMED, Collector, ImageLabels, Shape, describe
from dinodental.data.formats.source import Source, stem_key
from dinodental.errors import UserError
from dinodental.files import JSON_MEGABYTES, read_bytes
from dinodental.images.layout import common_folder, list_files, set_root, split_of
from dinodental.images.reading import is_image
from dinodental.structures.names import name_key
from dinodental.structures.records import Dataset, Size

LABEL_FILE_FOLDERS = ("annotations", "ann", "labels", "label", "annotation", "xml", "xmls", "json", "jsons")


@dataclass(frozen=True)
class PerImageFormat:
    name: str
    suffix: str
    load: Callable[[Path], ImageLabels | None]  # None for a file of another kind
    shape: Callable[[Any, Size], Shape]
    forgives_one_side: bool = False  # whether a wrong width or height alone is passed over, if the objects fit
    in_drawing_order: bool = False  # whether later shapes cover earlier ones
    key: bytes = b""  # that each of its files has; searching for it spares parsing another format's

    def holds(self, path: Path) -> bool:
        try:
            return self.key in read_bytes(path, JSON_MEGABYTES) and self.load(path) is not None
        except (UserError, *MALFORMED):
            return False

    def pairs(self, source: Source, files: Iterable[Path]) -> dict[Path, Path]:
        """Each image's label file: the one beside it or in the folder that goes with its own. The files of a folder
        that goes with none are for the images that alone have their stems."""
        label_files = {stem_key(path): path for path in files}
        folders = source.label_folders(source.images, source.image_folder or source.root, LABEL_FILE_FOLDERS)
        pairs = source.pair(source.images, {folder: folder for folder in folders}, label_files)
        pairs |= source.pair([image for image in source.images if image not in pairs], folders, label_files)
        placed = {path.parent for path in pairs.values()} | folders.keys()
        loose = [path for path in label_files.values() if path.parent not in placed]
        uses = Counter(name_key(path.stem) for path in (*source.images, *loose))
        alone = {name_key(path.stem): path for path in loose if uses[name_key(path.stem)] == 2}
        return {image: alone[name_key(image.stem)] for image in source.images if name_key(image.stem) in alone} | pairs

    def find(self, top: Path, files: list[Path], read: Callable[[Source], Dataset]) -> list[Source]:
        label_files = [path for path in files if path.suffix.lower() == self.suffix]
        if not label_files:
            return []
        probe = Source(read, top)
        probe.images = list(filter(is_image, files))
        by_folders: dict[tuple[Path, Path], list[Path]] = {}
        for image, label_file in self.pairs(probe, label_files).items():
            by_folders.setdefault((image.parent, label_file.parent), []).append(label_file)
        ours = [folders for folders, members in by_folders.items() if any(map(self.holds, members))]
        roots = {set_root(common_folder(folders), top) for folders in ours}
        if len(roots) > 1 and all(images == labels and not split_of(images, top) for images, labels in ours):
            roots = {set_root(common_folder(roots), top)}  # a folder a patient, labelled in place
        return [Source(read, root) for root in sorted(roots) if not roots & set(root.parents)]

    def read(
        self, source: Source, declared: Sequence[str] = (), listed: Callable[[Path], str | None] = lambda _: None
    ) -> Dataset:
        """``declared`` names come first, in their order. ``listed`` gives the split that a list puts an image in."""
        files = [p for p in list_files(source.label_folder or source.root) if p.suffix.lower() == self.suffix]
        pairs = self.pairs(source, files)
        unlabelled = [image for image in source.images if image not in pairs]
        source.warn_of(unlabelled, f"images have no {self.suffix} label file, and were left out")
        for other in (
            i.with_suffix(suffix) for i in unlabelled for suffix in {".txt", ".xml", ".json"} - {self.suffix}
        ):
            if other.is_file():
                source.error(other, f"is in another format than the set's other labels ({self.name}). Convert it.")
        strays = sorted(set(files) - set(pairs.values()))
        source.warn_of(list(filter(self.holds, strays)), "label files have no image")
        collector = Collector(source, self.shape, self.forgives_one_side, self.in_drawing_order)
        for image in track(sorted(pairs), "Reading labels"):
            path = pairs[image]
            try:
                if (labels := self.load(path)) is None:
                    raise ValueError(f"is not a {self.name} file, as the others are. Remove it")
            except UserError as error:
                source.fail(path, error)
            except MALFORMED as error:
                source.error(path, f"{describe(error)}.")
            else:
                collector.add(image, replace(labels, split=listed(image)), path)
        return collector.dataset(self.name, declared)
