"""One folder a class, under split folders or not."""

from dataclasses import replace
from pathlib import Path

from dinodental.data.formats.classes import join_classes, numbered
from dinodental.data.formats.source import Source
from dinodental.images.layout import common_folder, is_structural, set_root, split_of
from dinodental.images.reading import is_image
from dinodental.structures.records import Dataset
from dinodental.structures.task_names import FOR_ONE_CLASS


def _class_of(folder: Path, root: Path) -> str | None:
    """The first folder below the root that names no split; any folders within it are the class's too."""
    return next((part for part in folder.relative_to(root).parts if not is_structural(part)), None)


def find(top: Path, files: list[Path]) -> list[Source]:
    folders = {path.parent for path in files if is_image(path)}
    roots = set()
    for folder in folders:  # a set begins above a split folder that has class folders in it
        for above in folder.parents:
            if (
                above != top
                and split_of(above, above.parent)
                and above.is_relative_to(top)
                and _class_of(folder, above)
            ):
                roots.add(set_root(above, top))
    named = {set_root(folder, top) for folder in folders} - {top}
    if named and not roots:
        common = common_folder(named)
        roots.add(common.parent if common in named else common)
    return [Source(read, root) for root in sorted(roots)]


def class_names(source: Source) -> list[str]:
    return sorted(
        {name for folder in {image.parent for image in source.images} if (name := _class_of(folder, source.root))}
    )


def read(source: Source) -> Dataset:
    named = {image: _class_of(image.parent, source.root) for image in source.images}
    source.warn_of(
        [image for image, name in named.items() if not name], "images are in no class folder, and were left out"
    )
    names = class_names(source)
    classes, places = join_classes([], numbered(names))
    labels = {name: places[index] for index, name in enumerate(names)}
    records = [
        (split_of(image.parent, source.root), replace(record, tags=(labels[name],)))
        for image, name in named.items()
        if name and (record := source.record(image))
    ]
    return source.dataset("folders", classes, records, FOR_ONE_CLASS)
