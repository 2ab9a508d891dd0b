"""A suite's table, as Markdown, CSV and HTML, and its plot."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dinodental.benchmark.cells import Cell
from dinodental.benchmark.suite import Row, Suite
from dinodental.data.tables.table import write_table
from dinodental.errors import some, suggestion
from dinodental.evaluation.evaluator import ABOUT, INTERVALS, Scores
from dinodental.files import write_text
from dinodental.outputs.report_folder import writing_report
from dinodental.reporting import tables
from dinodental.reporting.pages import data_url, markdown, write_page
from dinodental.reporting.plots import plot_resolution
from dinodental.reporting.score_files import is_optimistic
from dinodental.training.task import get_task

READING = (
    "Ours: the mean over the finished seeds and folds. In brackets, the mean of their 95% intervals, which are "
    "bootstrapped over patients, or over images where patients are unknown. After ±, the standard deviation between "
    "seeds and folds, where there are several."
)
OPTIMISTIC = "† Optimistic: the split that was scored also chose the best epoch, or was trained on."
FEW = "* The class, or one in the mean, has too few instances or patients for a reliable score."
PREDICTED = "These rows are other tools' predictions, which we only score: "
PAPER = "Paper: the figure that the paper prints, from its own training and splits. We did not measure it."


@dataclass(frozen=True)
class Result:
    """One score of one row."""

    name: str
    paper: float | None
    mean: float | None = None
    low: float | None = None
    high: float | None = None
    spread: float | None = None
    optimistic: bool = False
    few: bool = False

    @classmethod
    def of(cls, score: str, row: Row, runs: Sequence[Scores]) -> "Result":
        group, _, key = score.partition(".")
        name = tables.measure_name(group, key)
        runs = [run for run in runs if run.get(group, {}).get(key) is not None]
        if not runs:
            return cls(name, row.paper.get(score))
        values, spans = [run[group][key] for run in runs], [run[INTERVALS][group][key] for run in runs]
        low, high = np.mean(spans, 0).tolist() if all(spans) else (None, None)
        spread = float(np.std(values, ddof=1)) if len(values) > 1 else None
        optimistic = any(is_optimistic(run[ABOUT], group in tables.AT_THRESHOLD) for run in runs)
        scarce = {own for run in runs for own in run[ABOUT]["few"]}
        class_name = key.partition("-")[2]
        few = class_name in scarce if class_name else bool(scarce)
        return cls(name, row.paper.get(score), float(np.mean(values)), low, high, spread, optimistic, few)

    def __str__(self) -> str:
        if self.mean is None:
            return "–"
        text = f"{self.mean:.1f}"
        if self.low is not None:
            text += f" ({self.low:.1f} to {self.high:.1f})"
        if self.spread is not None:
            text += f" ± {self.spread:.1f}"
        if self.optimistic:
            text += " †"
        if self.few:
            text += " *"
        return text


class Outcome(NamedTuple):
    row: Row
    results: list[Result]
    status: str


def _plot(rows: Sequence[Outcome]) -> bytes:
    panels: dict = {}
    for row, results, _ in rows:
        model = " ".join(name for heading, name in row.names.items() if heading in ("Model", "Tuning")) or "Model"
        size = re.search(r"\d+", row.names.get("Size", ""))
        for side, value in zip(
            panels.setdefault(row.names["Data"], ({}, {})), (results[0].mean, results[0].paper), strict=True
        ):
            sizes, values = side.setdefault(model, ([], []))
            sizes.append(int(size[0]) if size else len(sizes))
            values.append(np.nan if value is None else value)
    return plot_resolution(panels, " or ".join(dict.fromkeys(results[0].name for _, results, _ in rows)))


def _outcome(row: Row, cells: Sequence[Cell], statuses: Sequence[str]) -> Outcome:
    own = [(cell, status) for cell, status in zip(cells, statuses, strict=True) if cell.row is row]
    runs = [cell.scores() for cell, status in own if status == "done"]
    remarks = list(dict.fromkeys(status for _, status in own if status != "done"))
    if runs:
        remarks.insert(0, f"{len(runs)} of {len(own)} done" if remarks else "done")
    scores = row.scores or [".".join(pair) for pair in get_task(row.settings["task"]).headline.keys]
    if runs:
        known = [f"{cell.group}.{cell.key}" for cell in tables.cells(runs[0])]
        remarks += [f"there is no score {score}.{suggestion(score, known)}" for score in scores if score not in known]
    return Outcome(row, [Result.of(score, row, runs) for score in scores], "; ".join(remarks))


def _lines(outcome: Outcome, has_paper: bool) -> Iterator[list[str]]:
    """A line a score. Only the first has the row's names and status."""
    names, status = list(outcome.row.names.values()), outcome.status
    for result in outcome.results:
        figures = [str(result)]
        if has_paper:
            figures.append("–" if result.paper is None else f"{result.paper:g}")
        yield [*names, result.name, *figures, status]
        names, status = [""] * len(names), ""


def _notes(suite: Suite, results: Sequence[Result], has_paper: bool) -> list[str]:
    marks = {OPTIMISTIC: any(r.optimistic for r in results), FEW: any(r.few for r in results), PAPER: has_paper}
    notes = [READING, *(note for note, applies in marks.items() if applies)]
    if predicted := [" / ".join(row.names.values()) for row in suite.rows if "predictions" in row.settings]:
        notes.append(f"{PREDICTED}{some(predicted)}.")
    return notes + suite.notes


def _write_csv(path: Path, axes: list[str], outcomes: Sequence[Outcome]) -> None:
    columns = ("score", "ours", "low", "high", "spread", "optimistic", "too_few", "paper", "status")
    figures = [
        [*row.names.values(), r.name, r.mean, r.low, r.high, r.spread, int(r.optimistic), int(r.few), r.paper, status]
        for row, results, status in outcomes
        for r in results
    ]
    write_table(path, [[*map(str.lower, axes), *columns], *figures])


def write_results(suite: Suite, cells: Sequence[Cell], statuses: Sequence[str], out: Path) -> str:
    """Writes the table's files, and returns the Markdown."""
    outcomes = [_outcome(row, cells, statuses) for row in suite.rows]
    results = [result for outcome in outcomes for result in outcome.results]
    has_paper, axes = any(result.paper is not None for result in results), list(suite.rows[0].names)
    header = [*axes, "Score", "Ours", "Paper", "Status"] if has_paper else [*axes, "Score", "Ours", "Status"]
    lines = [line for outcome in outcomes for line in _lines(outcome, has_paper)]
    notes, name = _notes(suite, results, has_paper), suite.path.stem

    grid = [f"| {' | '.join(map(markdown, line))} |" for line in (header, ["---"] * len(header), *lines)]
    text = "\n".join([f"# {markdown(suite.title)}", "", *grid, "", *(f"- {markdown(note)}" for note in notes), ""])
    content = {"title": suite.title, "header": header, "rows": lines, "labels": len(axes) + 1, "notes": notes}
    png = _plot(outcomes) if suite.plot else None
    with writing_report(out, f"benchmark {name}") as folder:
        write_text(folder / f"{name}.md", text)
        _write_csv(folder / f"{name}.csv", axes, outcomes)
        if png:
            (folder / f"{name}.png").write_bytes(png)
        write_page(folder / f"{name}.html", "benchmark.html", plot=png and data_url(png, "png"), **content)
    return text
