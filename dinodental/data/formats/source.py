"""What every reader starts from, and the steps that readers share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from dinodental.data.formats.annotators import Annotators
from dinodental.data.formats.classes import ClassRules
from dinodental.data.formats.no_class import separate
from dinodental.errors import UserError
from dinodental.images.layout import (
    SPLITS,
    ImageIndex,
    label_folder,
    list_files,
    name_within,
    set_root,
    split_named,
    split_of,
)
from dinodental.images.orientation import turn_annotation
from dinodental.images.reading import is_image, read_header
from dinodental.structures.names import clean_name, is_background, is_class, name_key
from dinodental.structures.records import Annotation, Category, Dataset, Problem, Record, Size
from dinodental.structures.task_names import FOR_BOXES, FOR_OUTLINES

type Placed = tuple[str | None, Record]  # with its split, if the set names one


def bare_record(image: Path, name: str) -> Record:
    """What the image's header tells, with no labels."""
    facts = read_header(image)
    return Record(
        image,
        name,
        facts.size,
        orientation=facts.exif_orientation,
        header_patient=facts.patient,
        patient_orientation=facts.patient_orientation,
    )


class Part(NamedTuple):
    """A folder of images, for a set whose layout does not speak for itself."""

    split: str
    images: Path
    labels: Path


@dataclass
class Source:
    """One set on disk, as a format's ``find`` or the user's options describe it, and its problems so far."""

    read: Callable[["Source"], Dataset]
    root: Path
    labels: list[Path] = field(default_factory=list)  # the files that describe the set, if the format has any
    image_folder: Path | None = None  # --images
    label_folder: Path | None = None  # --labels, where that is a folder
    rules: ClassRules = field(default_factory=ClassRules)  # readers use its names and its ignored values
    problems: list[Problem] = field(default_factory=list)
    annotators: Annotators = field(default_factory=Annotators)
    turned: list[Path] = field(default_factory=list)  # images whose labels are in their stored frame

    # What the description of a public set may add.
    title: str | None = None
    parts: Sequence[Part] = ()  # if given, no other image belongs to the set
    names: Mapping[int, str] = field(default_factory=dict)  # by YOLO id or mask value
    finish: Callable[[Dataset], Dataset] = lambda dataset: dataset

    @cached_property
    def images(self) -> list[Path]:
        folders = [part.images for part in self.parts] or [self.image_folder or self.root]
        return [path for folder in folders for path in list_files(folder) if is_image(path)]

    @cached_property
    def index(self) -> ImageIndex:
        return ImageIndex(self.images, self.image_folder or self.root)

    def part_of(self, folder: Path) -> Part | None:
        return next((part for part in self.parts if folder.is_relative_to(part.images)), None)

    def split_of(self, image: Path) -> str | None:
        part = self.part_of(image.parent)
        return part.split if part else split_of(image.parent, self.image_folder or self.root)

    def warn(self, file: Path, message: str) -> None:
        self.problems.append(Problem(file, "warning", message))

    def error(self, file: Path, message: str) -> None:
        self.problems.append(Problem(file, "error", message))

    def warn_of(self, files: Sequence[Path], what: str) -> None:
        """One warning for many files with the same fault."""
        if files:
            self.problems.append(Problem(files[0].parent, "warning", what, tuple(files)))

    def fail(self, file: Path, error: UserError) -> None:
        self.error(file, str(error).removeprefix(f"{file}: "))

    def record(self, image: Path) -> Record | None:
        """The image's record, as yet without labels; or None, and an error, if it is unreadable."""
        try:
            return bare_record(image, name_within(image, self.image_folder or self.root))
        except UserError as error:
            self.fail(image, error)
            return None

    def frame(self, record: Record, declared: tuple[float, float]) -> Size:
        """The size of the frame that the labels are in: the upright image, or the stored one where only that fits.

        A declared side of 0 says nothing. Raises ValueError where neither fits.
        """
        width, height = record.size
        for frame in ((width, height), (height, width))[: 2 if record.orientation > 4 else 1]:
            if all(side in (0, true) for side, true in zip(declared, frame, strict=True)):
                if frame != record.size:
                    self.turned.append(record.path)
                return frame
        raise ValueError(
            f"{record.path.name} is declared as {declared[0]:g} x {declared[1]:g}, but upright it is "
            f"{width} x {height}. Export the labels again from these images"
        )

    def label_folders(self, images: Iterable[Path], top: Path, names: Sequence[str]) -> dict[Path, Path]:
        """The folder of labels for each folder of images."""

        def labels_of(folder: Path) -> Path:
            if part := self.part_of(folder):
                return part.labels / folder.relative_to(part.images)
            if self.label_folder:
                return self.label_folder / folder.relative_to(top)
            return label_folder(folder, self.root, names)

        return {folder: labels_of(folder) for folder in {image.parent for image in images}}

    def pair(
        self, images: Iterable[Path], folders: Mapping[Path, Path], files: Mapping[tuple[Path, str], Path]
    ) -> dict[Path, Path]:
        """The label file of each image that has one. ``files`` go by their ``stem_key``."""
        owners: dict[Path, Path] = {}
        for image in images:
            folder = folders[image.parent]
            file = files.get((folder, name_key(image.name))) or files.get((folder, name_key(image.stem)))
            if file and owners.setdefault(file, image) != image:
                self.error(
                    file, f"could belong to {owners[file].name} or to {image.name}. Rename or remove one of them."
                )
        return {image: file for file, image in owners.items()}

    def dataset(
        self, format: str, classes: list[Category], records: Iterable[Placed], tasks: tuple[str, ...]
    ) -> Dataset:
        """Sorts (split, record) pairs into splits. A set that names none is ``train``, or what its folder is called."""
        records = list(records)
        self.problems += self.annotators.problems(self.root)
        if any(split for split, _ in records):
            self.warn_of([r.path for split, r in records if not split], "images are in no split, and count as train")
        self.warn_of(self.turned, "images have an EXIF orientation that their labels lack, so the labels were turned")
        if self.turned:
            unsure = [r.path for _, r in records if r.orientation in (2, 3, 4) or (r.orientation > 4 and _is_square(r))]
            self.warn_of(unsure, "images have an EXIF orientation that keeps their size; check that their labels fit")
        splits: dict[str, list[Record]] = {"train": [], "val": [], "test": []}
        for split, record in records:
            splits.setdefault(split or SPLITS.get(self.root.name.lower(), "train"), []).append(record)
        splits = {split: members for split, members in splits.items() if members}
        classes = [replace(category, name=clean_name(category.name)) for category in classes]
        return Dataset(str(self.root), format, classes, splits, tasks, self.problems, title=self.title)

    def dataset_of_shapes(
        self, format: str, classes: list[Category], records: Iterable[Placed], in_drawing_order: bool = False
    ) -> Dataset:
        """As ``dataset``, for boxes and outlines. Background and regions to ignore are taken out of the classes."""
        kept = [label for label, category in enumerate(classes) if is_class(category.name)]
        places = {label: place for place, label in enumerate(kept)}
        records = list(records)
        if len(kept) < len(classes) or in_drawing_order:
            records = [(split, separate(r, classes, in_drawing_order).relabel(places)) for split, r in records]
        if cut := [category.name for category in classes if is_background(category.name)]:
            self.warn(self.root, f"{cut[0]} is not read as a class. Any such shapes cut holes in the objects below.")
        tasks = object_tasks((record for _, record in records), self.root, self.problems)
        return self.dataset(format, [classes[label] for label in kept], records, tasks)


def _is_square(record: Record) -> bool:
    return record.size[0] == record.size[1]


def annotated(record: Record, shapes: Iterable[tuple[Annotation | None, bool]], frame: Size) -> Record:
    """The record with those shapes that are not None. They are in ``frame``, and each says whether it is ignored."""
    kept = [(s if frame == record.size else turn_annotation(s, record), is_ignored) for s, is_ignored in shapes if s]
    objects = tuple(shape for shape, is_ignored in kept if not is_ignored)
    return replace(record, annotations=objects, ignored=tuple(shape for shape, is_ignored in kept if is_ignored))


def stem_key(path: Path) -> tuple[Path, str]:
    """What pairs an image with its label: the folder and the stem, never a position in a list."""
    return path.parent, name_key(path.stem)


def split_of_file(path: Path, root: Path) -> str | None:
    return split_named(path.stem) or split_of(path.parent, root)


def group_label_files(read: Callable[[Source], Dataset], paths: Iterable[Path], top: Path) -> list[Source]:
    """Files under one root are one set if each is another split, and otherwise a set each."""
    by_root: dict[Path, list[Path]] = {}
    for path in paths:
        by_root.setdefault(set_root(path.parent, top), []).append(path)
    sources = []
    for root, members in by_root.items():
        splits = {split_of_file(path, root) for path in members}
        members.sort(key=lambda path: split_of_file(path, root) != "train")  # the first file's class ids lead
        together = len(splits) == len(members) and None not in splits
        sources += [Source(read, root, members)] if together else [Source(read, root, [path]) for path in members]
    return sources


def object_tasks(records: Iterable[Record], root: Path, problems: list[Problem]) -> tuple[str, ...]:
    """The tasks that boxes or outlines serve: ``instance`` first where most objects have outlines."""
    records = list(records)
    annotations = [annotation for record in records for annotation in record.annotations]
    if ignored := sum(len(record.ignored) for record in records):
        message = (
            f"{ignored} shapes are neither learnt nor scored, as they are marked ignore, difficult or iscrowd 1. "
            "To use them as objects, remove that mark."
        )
        problems.append(Problem(root, "warning" if annotations else "error", message))
    if annotations and all(max(annotation.box) <= 2 for annotation in annotations):
        problems.append(
            Problem(root, "error", "all its boxes lie within two pixels of the corner. Give pixels, not fractions.")
        )
    outlined = [annotation.outline is not None for annotation in annotations]
    if 0 < sum(outlined) < len(outlined):
        message = f"{outlined.count(False)} of {len(outlined)} objects have no outline; as masks, they are rectangles."
        problems.append(Problem(root, "warning", message))
    if outlined and 2 * sum(outlined) >= len(outlined):
        return FOR_OUTLINES
    return FOR_BOXES
