"""``images.csv``: whether each input of a ``predict`` was assessed."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from dinodental.data.tables.table import read_table, write_table
from dinodental.errors import UserError, some
from dinodental.outputs.matching import match_names
from dinodental.structures.records import Record

FILE = "images.csv"
OK, UNFAMILIAR, UNREADABLE = "ok", "unfamiliar", "unreadable"


class ImageStatus(NamedTuple):
    file: str
    status: str
    message: str


def write_statuses(folder: Path, rows: Iterable[tuple[str, str, str]]) -> None:
    write_table(folder / FILE, [ImageStatus._fields, *rows])


def read_statuses(folder: Path) -> list[ImageStatus]:
    """No rows from a folder that has no such file, or another tool's of that name."""
    try:
        table = read_table(folder / FILE)
    except UserError:
        return []
    if tuple(table.header[:3]) != ImageStatus._fields:
        return []
    return [ImageStatus(*cells[:3]) for _, cells in table.rows]


def failures(statuses: Iterable[ImageStatus]) -> list[str]:
    """A line for each image that has no results."""
    return [f"{row.file}: {row.message}" for row in statuses if row.status == UNREADABLE]


def summary(statuses: Sequence[ImageStatus], folder: Path) -> str:
    done = len(statuses) - len(failures(statuses))
    lines = [f"Predicted {done} of {len(statuses)} images. To review, open {folder / 'index.html'}"]
    if unfamiliar := [row.file for row in statuses if row.status == UNFAMILIAR]:
        lines.append(
            f"Unfamiliar to the model, and so not assessed: {len(unfamiliar)} of {done} ({some(unfamiliar)}). "
            f"{folder / FILE} says why."
        )
    return "\n".join(lines)


def with_status(folder: Path, status: str, records: Sequence[Record], others: Sequence[Record]) -> dict[Path, str]:
    """The message of each record that got this status when it was predicted. ``others`` are the rest of their set."""
    rows = {row.file: row for row in read_statuses(folder)}
    if all(row.status != status for row in rows.values()):
        return {}
    own = {path: rows[name] for path, name in match_names(rows, records, others, folder / FILE).items()}
    return {path: row.message or row.status for path, row in own.items() if row.status == status}
