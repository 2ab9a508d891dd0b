"""A folder of labels as entries in Detectron2's catalogs."""

from pathlib import Path

from dinodental.arguments import checked
from dinodental.data.formats import catalog, public_catalog
from dinodental.data.formats.classes import ClassRules
from dinodental.data.formats.opening import DataOptions, open_dataset


@checked
def register_dataset(
    name: str, path: str | Path, *, classes: str | Path | None = None, variant: str | None = None
) -> list[str]:
    """Registers each split of the set at ``path`` as ``<name>_<split>``, and returns those names."""
    dataset = open_dataset(Path(path), DataOptions(ClassRules.read(classes, variant)))
    public_catalog.give_way(name)
    return catalog.register(name, dataset)
