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
PAGE_WIDTH, CELL_PADDING = 84, 2  # in characters: what an A4 page leaves beside the rows' names
TOO_FEW = "too few to tell"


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
    is_claim: bool = False  # a difference that is more than noise, whose row a page shows in bold

    def __str__(self) -> str:
        return f"{self.text} {self.note}".strip()


type Grid = dict[str, dict[str, Entry]]  # a table as text, by row and then by column


def columns(table: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The numbers that the scores rest on come first."""
    names = dict.fromkeys(column for row in table.values() for column in row)
    return [*(name for name in LEADING if name in names), *(name for name in names if name not in LEADING)]


def _width(grid: Grid, column: str, stacked: bool) -> float:
    """In characters. A heading wraps between its words, and a note is in smaller type, beside or below its score."""
    entries = [row[column] for row in grid.values() if column in row]
    widths = [(max if stacked else sum)((len(own.text), 0.8 * len(own.note))) for own in entries]
    return CELL_PADDING + max(*widths, *map(len, column.split()), 1)


def is_crowded(grid: Grid) -> bool:
    """Whether a page has no room for the intervals beside their scores."""
    return sum(_width(grid, column, stacked=False) for column in columns(grid)) > PAGE_WIDTH


def column_runs(grid: Grid) -> list[list[str]]:
    """The columns in runs that each fit a printed page. A table that is wider goes on below."""
    runs: list[list[str]] = [[]]
    used = 0.0
    for column in columns(grid):
        width = _width(grid, column, stacked=True)
        if runs[-1] and used + width > PAGE_WIDTH:
            runs.append([])
            used = 0
        runs[-1].append(column)
        used += width
    return runs


def difference_entry(key: str, difference: Mapping[str, Any], unit: str) -> Entry:
    """A difference with its interval; or, where there are too few cases to claim one, their count."""
    cell = Cell("", key, difference["difference"])
    if difference["too_few"] and cell.value is not None:
        return Entry(TOO_FEW, f"({difference['cases']} in {counted_as(difference['units'], unit)})")
    return Entry(cell.text(cell.value, "+"), cell.span(difference["interval"], "+"))


def counted_as(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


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
                and not about["cross_fitted"]
            ):
                entries["threshold"] = Entry(f"{scores[THRESHOLDS][row]:.3g}")
            entries |= {column: entry(scores, cell.group, cell.key) for column, cell in own.items()}
            if section == "by_size" and row != OVERALL:
                for column, sizes in zip(entries, about["sizes"].values(), strict=True):
                    text, span, _ = entries[column]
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


def _sizes(about: Mapping[str, Any]) -> dict[str, Entry]:
    patients = {"patients": Entry(str(about["units"]))} if about["unit"] == "patient" else {}
    return {"images": Entry(str(about["images"])), **patients}


def fold_grid(scores: Scores, keys: Sequence[tuple[str, str]]) -> Grid:
    grid: Grid = {}
    for name, own in {"pooled": scores, **scores[FOLDS]}.items():
        for row, cell in (_sizes(own[ABOUT]) | {score_name(*key): entry(own, *key) for key in keys}).items():
            grid.setdefault(row, {})[name] = cell
    return grid


def confusion_grid(confusion: Scores) -> Grid:
    return {name: {c: Entry(f"{n:,}" if n else "·") for c, n in row.items()} for name, row in confusion.items()}


def subgroup_grids(scores: Scores, column: str, keys: Sequence[tuple[str, str]]) -> dict[str, Grid]:
    """A table for each score, with a row for each subgroup, so that any number of subgroups fits a page."""
    parts, reference = scores[SUBGROUPS][column], scores[ABOUT]["by"][column]["reference"]

    def row(value: str, group: str, key: str) -> dict[str, Entry]:
        entries = _sizes(parts[value][ABOUT]) | {"score": entry(parts[value], group, key)}
        if own := scores[DIFFERENCES][column].get(value, {}).get(group, {}).get(key):
            entries[f"minus {reference}"] = difference_entry(key, own, scores[ABOUT]["unit"])
        return entries

    return {score_name(*key): {value: row(value, *key) for value in parts} for key in keys}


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
