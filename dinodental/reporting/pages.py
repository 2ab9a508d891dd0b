"""The ``index.html`` of a ``predict`` folder, and scores as a table for the terminal."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment

from dinodental.evaluation.predictions import Scores
from dinodental.files import write_text


@dataclass(frozen=True)
class Card:
    name: str
    picture: str  # relative to the page
    summary: str


def write_index(folder: Path, cards: list[Card], failures: list[str], note: str) -> None:
    template = Environment(autoescape=True).from_string((files(__package__) / "index.html").read_text("utf-8"))
    write_text(folder / "index.html", template.render(cards=cards, failures=failures, note=note))


def score_table(scores: Scores) -> str:
    """A row for the whole set and one for each class, a column for each score; a dash where one is undefined."""
    rows: dict[str | None, dict[str, str]] = {None: {}}
    for group, values in scores.items():
        for key, value in values.items():
            measure, dash, name = key.partition("-")
            measure = {"mIoU": "IoU", "mDice": "Dice", "mAP": "AP"}.get(measure, measure)
            column = f"{group} {measure}" if len(scores) > 1 else measure
            rows.setdefault(name if dash else None, {})[column] = "-" if value is None else f"{value:.1f}"
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    width = max(len(name or "all classes") for name in rows)
    lines = [
        ("", {column: column for column in columns}),
        *((name or "all classes", row) for name, row in rows.items()),
    ]
    return "\n".join(
        (name.ljust(width) + "".join(row.get(column, "").rjust(max(len(column), 5) + 2) for column in columns)).rstrip()
        for name, row in lines
    )
