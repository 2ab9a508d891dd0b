"""The ``index.html`` of a ``predict`` folder, and scores as a table for the terminal."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment

from dinodental.evaluation.counts import MEAN_NAMES
from dinodental.evaluation.predictions import CONFUSION, Scores
from dinodental.files import write_text

GROUP_NAMES = {"bbox": "box", "segm": "mask"}


@dataclass(frozen=True)
class Card:
    name: str
    picture: str  # relative to the page
    summary: str


def write_index(folder: Path, cards: list[Card], failures: list[str], note: str) -> None:
    template = Environment(autoescape=True).from_string((files(__package__) / "index.html").read_text("utf-8"))
    write_text(folder / "index.html", template.render(cards=cards, failures=failures, note=note))


def _aligned(rows: list[tuple[str, dict[str, str]]]) -> str:
    """Named rows under the columns that they have between them."""
    columns = list(dict.fromkeys(column for _, row in rows for column in row))
    rows = [("", {column: column for column in columns}), *rows]
    first = max(len(name) for name, _ in rows)
    widths = {column: max(len(row.get(column, "")) for _, row in rows) + 2 for column in columns}
    return "\n".join(
        (name.ljust(first) + "".join(row.get(column, "").rjust(widths[column]) for column in columns)).rstrip()
        for name, row in rows
    )


def score_table(scores: Scores) -> str:
    """A row for the whole set and one for each class, a column for each score; a dash where one is undefined."""
    rows: dict[str | None, dict[str, str]] = {None: {}}
    groups = {group: values for group, values in scores.items() if group != CONFUSION}
    per_class_name = {mean: measure for measure, mean in MEAN_NAMES.items()}
    for group, values in groups.items():
        for key, value in values.items():
            measure, dash, name = key.partition("-")
            measure = per_class_name.get(measure, measure)
            column = f"{GROUP_NAMES[group]} {measure}" if group in GROUP_NAMES else measure
            rows.setdefault(name if dash else None, {})[column] = "-" if value is None else f"{value:.1f}"
    text = _aligned([(name or "all classes", row) for name, row in rows.items()])
    if CONFUSION in scores:
        counts = [(name, {key: str(count) for key, count in row.items()}) for name, row in scores[CONFUSION].items()]
        text += f"\nImages by true class (rows) and prediction (columns):\n{_aligned(counts)}"
    return text
