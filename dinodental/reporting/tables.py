"""Scores as tables: a row for the whole set and one for each class."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dinodental.evaluation.evaluator import (
    ABOUT,
    COUNTS,
    DIFFERENCES,
    FALSE_PER_IMAGE,
    FOLDS,
    FOREGROUND,
    INTERVALS,
    MEAN_NAMES,
    NOT_GROUPS,
    SUBGROUPS,
    THRESHOLDS,
    Scores,
    is_count,
)
from dinodental.evaluation.study import SIZES
from dinodental.images.class_maps import BACKGROUND

OVERALL, WITH_BACKGROUND = "all classes", "all, with the background"
MAIN = "main"  # the section of the task's own scores; each other group is a section
AT_THRESHOLD = ("lesions", "images", "by_patient", "by_tooth", "by_size")
PREFIXES = {"bbox": "box ", "segm": "mask ", "lesions": "lesion ", "images": "image "}
PREFIXES |= {"by_patient": "patient ", "by_tooth": "tooth ", "by_size": "sensitivity, "}
WORDS = {
    FALSE_PER_IMAGE: "false per image",
    "sensitivity_undecoded": "sensitivity, undecoded",
    "precision_undecoded": "precision, undecoded",
    **{f"sensitivity_{size}": f"{size.replace('_', ' ')} px" for size in SIZES},
    **{f"{key}{FOREGROUND}": f"{key} without the background" for key in ("mIoU", "mDice", "precision", "recall")},
}
PER_CLASS = {mean: measure for measure, mean in MEAN_NAMES.items()}
LEADING = ("labelled", "threshold", *COUNTS)
MAX_CLASSES = 6  # that a summary names one by one


@dataclass(frozen=True)
class Cell:
    group: str
    key: str
    value: Any  # what the scores hold under the key

    def text(self, number: float | None, sign: str = "") -> str:
        decimals = 0 if is_count(self.key) else 2 if self.key.startswith(FALSE_PER_IMAGE) else 1
        return "–" if number is None else f"{number:{sign}.{decimals}f}"

    def span(self, interval: Sequence[float] | None, sign: str = "") -> str:
        """An interval of no width would claim a certainty that there is not."""
        if not interval or is_count(self.key) or interval[1] - interval[0] < 1e-9:
            return ""
        return f"({self.text(interval[0], sign)} to {self.text(interval[1], sign)})"


type Table = dict[str, dict[str, Cell]]  # by row and then by column


class Entry(NamedTuple):
    text: str
    note: str = ""  # such as its interval

    def __str__(self) -> str:
        return f"{self.text} {self.note}".strip()


type Grid = dict[str, dict[str, Entry]]  # a table as text, by row and then by column


def columns(table: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The numbers that the scores rest on come first."""
    names = dict.fromkeys(column for row in table.values() for column in row)
    return [*(name for name in LEADING if name in names), *(name for name in names if name not in LEADING)]


def is_crowded(grid: Grid) -> bool:
    """Whether a page has no room for the intervals beside their scores."""
    noted = {column for row in grid.values() for column, own in row.items() if own.note}
    return 2 * len(noted) + len(columns(grid)) > 14


def measure_name(group: str, key: str) -> str:
    measure, dash, name = key.partition("-")
    return ("" if measure == FALSE_PER_IMAGE else PREFIXES.get(group, "")) + WORDS.get(measure, measure) + dash + name


def cells(scores: Scores) -> Iterator[Cell]:
    for group in (group for group in scores if group not in NOT_GROUPS):
        yield from (Cell(group, key, value) for key, value in scores[group].items())


def entry(scores: Scores, group: str, key: str) -> Entry:
    cell = Cell(group, key, scores.get(group, {}).get(key))
    return Entry(cell.text(cell.value), cell.span(scores[INTERVALS].get(group, {}).get(key)))


def sections(scores: Scores) -> dict[str, Table]:
    """Without what only repeats: the mean of one class, and the patients where each is an image."""
    tables: dict[str, Table] = {}
    for cell in cells(scores):
        measure, _, row = cell.key.partition("-")
        section = cell.group if cell.group in (*AT_THRESHOLD, "teeth") else MAIN
        if not row and measure + FOREGROUND in scores[cell.group]:
            row = WITH_BACKGROUND
        measure = measure.removesuffix(FOREGROUND)
        measure = PER_CLASS.get(measure, measure)
        column = measure_name(cell.group, measure) if section == MAIN else WORDS.get(measure, measure)
        tables.setdefault(section, {OVERALL: {}}).setdefault(row or OVERALL, {})[column] = cell
    for section, table in tables.items():
        if WITH_BACKGROUND in table:
            for row in (BACKGROUND, WITH_BACKGROUND):  # last
                table[row] = table.pop(row)
        if section in AT_THRESHOLD and len(table) == 2:
            del table[OVERALL]
    if scores[ABOUT]["unit"] != "patient":
        tables.pop("by_patient", None)
    return tables


def marked(row: str, about: Mapping[str, Any]) -> str:
    return f"{row} *" if row in about["few"] else row


def grids(scores: Scores) -> dict[str, Grid]:
    about, result = scores[ABOUT], {}
    for section, table in sections(scores).items():
        grid: Grid = {}
        for row, own in table.items():
            entries = grid[marked(row, about)] = {}
            if section == MAIN and row in about.get("labelled", {}):
                entries["labelled"] = Entry(str(about["labelled"][row]))
            if (
                section == ("lesions" if "lesions" in scores else "images")
                and row in scores[THRESHOLDS]
                and not about["folds"]
            ):
                entries["threshold"] = Entry(f"{scores[THRESHOLDS][row]:.3g}")
            entries |= {column: entry(scores, cell.group, cell.key) for column, cell in own.items()}
            if section == "by_size" and row != OVERALL:
                for column, sizes in zip(entries, about["sizes"].values(), strict=True):
                    text, span = entries[column]
                    entries[column] = Entry(text, f"{span} of {sizes[row]}" if sizes[row] else "")
        result[section] = grid
    return result


def key_scores(scores: Scores, headline: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """The group and key of the few scores that subgroups and folds are held against each other on."""
    own = {"bbox": "AP50", "sem_seg": "Dice", "classification": "AUC"}
    level = "by_tooth" if "by_tooth" in scores else "images"
    measures = [*own.items(), ("lesions", "sensitivity"), ("lesions", FALSE_PER_IMAGE)]
    measures += [(level, "sensitivity"), (level, "specificity")]
    names = [name for name, count in scores[ABOUT].get("labelled", {}).items() if count]
    endings = [f"-{name}" for name in names] if len(names) <= MAX_CLASSES else [""]
    keys = [(group, measure + ending) for ending in endings for group, measure in measures]
    return [(group, key) for group, key in dict.fromkeys([*headline, *keys]) if key in scores.get(group, {})]


def score_name(group: str, key: str) -> str:
    measure, _, name = key.partition("-")
    return f"{name}: {measure_name(group, measure)}" if name else measure_name(group, measure)


def _side_by_side(parts: Mapping[str, Scores], keys: Sequence[tuple[str, str]]) -> Grid:
    grid = {"images": {name: Entry(str(own[ABOUT]["images"])) for name, own in parts.items()}}
    if any(own[ABOUT]["unit"] == "patient" for own in parts.values()):
        grid["patients"] = {name: Entry(str(own[ABOUT]["units"])) for name, own in parts.items()}
    return grid | {score_name(*key): {name: entry(own, *key) for name, own in parts.items()} for key in keys}


def fold_grid(scores: Scores, keys: Sequence[tuple[str, str]]) -> Grid:
    return _side_by_side({"pooled": scores, **scores[FOLDS]}, keys)


def subgroup_grid(scores: Scores, column: str, keys: Sequence[tuple[str, str]]) -> Grid:
    grid, reference = _side_by_side(scores[SUBGROUPS][column], keys), scores[ABOUT]["by"][column]["reference"]
    for value, differences in scores[DIFFERENCES][column].items():
        for group, key in keys:
            if own := differences.get(group, {}).get(key):
                cell = Cell(group, key, own["difference"])
                difference = Entry(cell.text(cell.value, "+"), cell.span(own["interval"], "+"))
                grid[score_name(group, key)][f"{value} vs {reference}"] = difference
    return grid


def aligned(rows: Sequence[tuple[str, dict[str, str]]]) -> str:
    """Named rows under the columns that they have between them."""
    columns = list(dict.fromkeys(column for _, row in rows for column in row))
    rows = [("", {column: column for column in columns}), *rows]
    first = max(len(name) for name, _ in rows)
    widths = {column: max(len(row.get(column, "")) for _, row in rows) + 2 for column in columns}
    return "\n".join(
        (name.ljust(first) + "".join(row.get(column, "").rjust(widths[column]) for column in columns)).rstrip()
        for name, row in rows
    )
