"""Pairing the images of a predictions file with labelled images, by name."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from dinodental.data.formats.metadata import original_path
from dinodental.errors import UserError, some
from dinodental.images.layout import folded_parts, shared_ending
from dinodental.structures.records import Record


def match_names(
    names: Iterable[str], records: Sequence[Record], others: Sequence[Record], source: Path, required: bool = True
) -> dict[Path, str]:
    """For each of ``records`` that has one, the name that ends most like its path.

    A name may lack the image's extension, and may be the one under which the image was uploaded to a workspace. It is
    not taken if it ends more like one of ``others``, the set's images that are not being scored: ``train/1.jpg`` is no
    prediction for ``val/1.jpg``.
    """
    scored = {record.path for record in records}
    images: dict[str, list[tuple[tuple[str, ...], Path]]] = {}
    for path, original in {record.path: original_path(record) for record in (*others, *records)}.items():
        for parts in {folded_parts(own) for name in (path, original) for own in (name, name.with_suffix(""))}:
            images.setdefault(parts[-1], []).append((parts, path))
    claims: dict[Path, list[tuple[int, str]]] = {}
    for name in names:
        parts = folded_parts(name) or ("",)
        fits = [(shared_ending(parts, image), path) for image, path in images.get(parts[-1], [])]
        best = sorted({(fit, path) for fit, path in fits if fit == max(fits)[0] and path in scored})
        if len(best) > 1:
            raise UserError(f"{source}: {name} could be {best[0][1]} or {best[1][1]}. Predict on their common folder.")
        for fit, path in best:
            claims.setdefault(path, []).append((fit, name))
    for path, claimants in claims.items():
        if Counter(fit for fit, _ in claimants)[max(claimants)[0]] > 1:
            first, second = sorted(claimants)[-2:]
            raise UserError(f"{source}: both {first[1]} and {second[1]} could be {path}. Keep one of them.")
    if required and not claims:
        raise UserError(
            f"{source}: has none of the images to score, such as {records[0].name}. Check DATA and --split."
        )
    return {path: max(claimants)[1] for path, claimants in claims.items()}


def require_all(names: Mapping[Path, str], records: Sequence[Record], source: Path) -> None:
    if missing := [record.name for record in records if record.path not in names]:
        raise UserError(
            f"{source}: lacks {len(missing)} of the images to score ({some(missing)}). Predict on them too."
        )
