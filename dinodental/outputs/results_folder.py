"""The folder that ``predict`` writes: its lock, which files in it are ours, and replacing those and no others."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path

from dinodental.data.formats import unreviewed
from dinodental.errors import UserError
from dinodental.files import holding, read_text, write_json, write_text
from dinodental.images.layout import MANIFEST, name_within, predicted_files

DATASET = "dataset"  # of --save-labels. The user corrects it, so it is never listed as ours nor replaced
LOCK_SECONDS = 2  # that a killed predict may take to end


def locked(out: Path) -> AbstractContextManager[None]:
    busy = "another predict is writing there. Wait for that, or choose another --out."
    return holding(out / ".predict.lock", LOCK_SECONDS, busy)


def own_outputs(out: Path, inputs: Sequence[str | Path]) -> Callable[[Path], bool]:
    """Tells ``out`` itself, the files that predict wrote in it, and the copies in any predict's ``dataset``, unless
    that or a folder in it was asked for."""
    out = out.resolve()
    written = {out, *(out / name for name in predicted_files(out))}
    asked = [Path(given).resolve() for given in inputs if Path(given).is_dir()]

    @cache
    def holds_copies(folder: Path) -> bool:
        if folder.name == DATASET and (folder / unreviewed.LIST).exists() and (folder.parent / MANIFEST).exists():
            return not any(given.is_relative_to(folder) for given in asked)
        return folder != folder.parent and holds_copies(folder.parent)

    def is_output(path: Path) -> bool:
        path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
        return path in written or holds_copies(path.parent)

    return is_output


def _top(name: str) -> str:
    return name.partition("/")[0]


def require_room(out: Path, names: Iterable[str]) -> None:
    """Refuses to write any of these files, or into their folders, where an earlier predict did not."""
    earlier, names = set(predicted_files(out)), set(names)
    for name in sorted({*names, *map(_top, names)} - {*earlier, *map(_top, earlier)}):
        if os.path.lexists(out / name):
            raise UserError(
                f"{out / name}: is not from an earlier predict, and could be overwritten. Choose another --out."
            )


def files_in(folder: Path) -> list[str]:
    return sorted(name_within(parent / name, folder) for parent, _, names in folder.walk() for name in names)


def move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _add_to_dataset(new: Path, dataset: Path) -> None:
    """Adds the files that the set lacks. Those that it has may hold the user's corrections, and stay."""
    if not dataset.exists():
        move(new, dataset)
        return
    added = [name for name in files_in(new) if name != unreviewed.LIST and not os.path.lexists(dataset / name)]
    listing = dataset / unreviewed.LIST
    lines = read_text(listing).splitlines() if listing.exists() else [unreviewed.HEADING.strip()]
    names = {" ".join(name.split()) for name in added}  # as the list spells them
    written = read_text(new / unreviewed.LIST).splitlines()
    lines = list(dict.fromkeys([*lines, *(line for line in written if line.partition("  ")[2] in names)]))
    write_text(listing, "".join(f"{line}\n" for line in lines))  # first, so that none ever passes for a person's
    for name in added:
        move(new / name, dataset / name)


def replace_results(out: Path, new: Path, files: Sequence[str]) -> None:
    """Moves ``files`` from ``new``. Those that are not there stay from an earlier call, or were moved before a kill.

    The outdated results all go first, so that two models' never lie mixed. The page and the tables are the first to
    go and the last to come, so that they never describe a folder that is half there.
    """
    names = {name for name in files if _top(name) != DATASET} | {MANIFEST}
    waiting = {name for name in names if (new / name).exists()}
    require_room(out, waiting)
    earlier = set(predicted_files(out))
    write_json(out / MANIFEST, sorted(earlier | names), indent=None)
    outdated = earlier - (names - waiting)
    for name in sorted(outdated, key=lambda name: "/" in name):
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            (out / name).unlink()
    for folder in sorted({parent for name in outdated for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):  # it is not empty
            (out / folder).rmdir()
    if (new / DATASET).exists():
        _add_to_dataset(new / DATASET, out / DATASET)
    for name in sorted(waiting, key=lambda name: "/" not in name):
        move(new / name, out / name)
    write_json(out / MANIFEST, sorted(names), indent=None)
