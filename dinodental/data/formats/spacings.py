"""The ``spacing`` column of ``predict --metadata``, for images whose files do not tell their pixels' size."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dinodental.console import warn
from dinodental.data.formats.metadata import with_metadata
from dinodental.data.tables.columns import column_key
from dinodental.errors import UserError
from dinodental.images.inputs import InputImage
from dinodental.structures.records import Dataset, Record

NUMBER = r"(\d*[.,]?\d+(?:e-?\d+)?) ?(?:mm)?"
CELL = re.compile(rf"{NUMBER}(?: ?[x×] ?{NUMBER})?", re.IGNORECASE)
SMALLEST, LARGEST = 0.001, 2.0  # millimetres; a value outside them is in micrometres, or in dots per inch


def _parse(cell: str, table: Path, name: str) -> tuple[float, float]:
    if match := CELL.fullmatch(cell):
        x, y = (float(text.replace(",", ".")) for text in (match[1], match[2] or match[1]))
        if min(x, y) >= SMALLEST and max(x, y) <= LARGEST:
            return x, y
    raise UserError(
        f"{table}: the spacing of {name} is {cell}. It should be a pixel's size in millimetres, from {SMALLEST} to "
        f"{LARGEST:g}, such as 0.1; or its width and height, such as 0.1x0.12."
    )


def with_spacings(images: Sequence[InputImage], table: Path) -> list[InputImage]:
    """The images, each with the spacing that its row gives. A blank cell gives none."""
    records = [Record(image.path, image.name, (0, 0)) for image in images]
    dataset, problems = with_metadata(Dataset("", "images", [], {"train": records}, ()), table, None)
    for problem in problems:
        warn(str(problem))
    rows = ({column_key(name): cell for name, cell in record.metadata.items()} for record in dataset.records)
    cells = [row.get("spacing") for row in rows]
    if not any(cells):
        raise UserError(f"{table}: has no column `spacing` with a value for these images. Add one, in millimetres.")
    return [
        replace(image, spacing=_parse(cell, table, image.name)) if cell else image
        for image, cell in zip(images, cells, strict=True)
    ]
