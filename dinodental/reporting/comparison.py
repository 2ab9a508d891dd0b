"""What ``compare`` prints and writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dinodental.console import say
from dinodental.evaluation import bootstrap
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.comparison import differences, p_text, verdict
from dinodental.evaluation.evaluator import ABOUT, SUBGROUPS, Scores
from dinodental.evaluation.scores import counted
from dinodental.evaluation.summary import too_few
from dinodental.evaluation.thresholds import OperatingPoint, about
from dinodental.files import write_json
from dinodental.reporting import tables, wording
from dinodental.reporting.pages import render, write_page
from dinodental.reporting.report import EXAMPLES, Example, draw_example
from dinodental.reporting.score_files import Row, write_rows
from dinodental.reporting.tables import Entry

FILES = ("report.html", "comparison.csv", "subgroups.csv")  # beside comparison.json


class Comparison(dict[str, Any]):
    """The content of ``comparison.json``."""

    def rows(self) -> list[Row]:
        """A dict a score, with the columns of ``comparison.csv``."""
        rows = []
        for cell in tables.cells(self):
            measure, _, name = cell.key.partition("-")
            low, high = cell.value["interval"] or (None, None)
            row = {"group": cell.group, "measure": measure, "class": name}
            row |= {key: cell.value[key] for key in ("a", "b", "difference")}
            rows.append(
                row | {"low": low, "high": high, "p": cell.value["p"], "too_few": int(name in self[ABOUT]["few"])}
            )
        return rows

    def _repr_html_(self) -> str:
        facts = self[ABOUT]
        notes = [f"A is {facts['a']}, and B is {facts['b']}.", facts["verdict"], *wording.cautions(facts)]
        return render("notebook.html", grids={tables.MAIN: _grids(self)[tables.MAIN]}, notes=notes)


def _entries(cell: tables.Cell) -> dict[str, Entry]:
    entry = cell.value
    return {
        "A": Entry(cell.text(entry["a"])),
        "B": Entry(cell.text(entry["b"])),
        "B − A": Entry(cell.text(entry["difference"], "+"), cell.span(entry["interval"], "+")),
        "p": Entry("–" if entry["p"] is None else p_text(entry["p"]).removeprefix("p ").removeprefix("= ")),
    }


def _grids(result: Scores) -> dict[str, tables.Grid]:
    return {
        section: {
            f"{column}, {tables.marked(name, result[ABOUT])}": _entries(row[column])
            for column in tables.columns(table)
            for name, row in table.items()
            if column in row
        }
        for section, table in tables.sections(result).items()
    }


def _subgroup_grid(parts: dict[str, Scores], keys: Sequence[tuple[str, str]]) -> tables.Grid:
    return {
        f"{tables.score_name(group, key)}, {value}": _entries(tables.Cell(group, key, own[group][key]))
        for group, key in keys
        for value, own in parts.items()
        if key in own.get(group, {})
    }


def _examples(pair: Sequence[Assessment], points: Sequence[OperatingPoint]) -> list[Example]:
    first, second = (one.evaluator.mistakes(point.array(one)) for one, point in zip(pair, points, strict=True))
    gaps, examples = np.abs(first - second).sum(1), []
    for index in np.argsort(-gaps, kind="stable")[: min(2 * EXAMPLES, np.count_nonzero(gaps))]:
        pairs = [draw_example(one, point, index) for one, point in zip(pair, points, strict=True)]
        labels = pairs[int(second[index, 0] > first[index, 0])][0]  # with the misses of the one that has more
        examples.append(Example.of(pair[0].records[index].name, {"Labels": labels, "A": pairs[0][1], "B": pairs[1][1]}))
    return examples


def _compared(pair: Sequence[Assessment], points: Sequence[OperatingPoint], names: tuple[str, str]) -> Comparison:
    cohort, thresholds = pair[0].cohort, [point.array(one) for one, point in zip(pair, points, strict=True)]
    result = Comparison(differences([one.study for one in pair], thresholds, cohort.units))
    a, b = (about(one, point) for one, point in zip(pair, points, strict=True))
    group, key = pair[0].headline.shown[0]
    result[ABOUT] = facts = {
        "a": names[0],
        "b": names[1],
        "task": pair[0].task,
        **cohort.about,
        "match_iou": a["match_iou"],
        "resamples": bootstrap.COMPARISON_RESAMPLES,
        "few": too_few(pair[0].evaluator, cohort.units),
        **{fact: list(dict.fromkeys(a[fact] + b[fact])) for fact in ("optimistic", "trained_on", "unfamiliar")},
        "unfair": [letter for letter, one in zip("AB", pair, strict=True) if one.trained_on],
        "blind": a["blind"] or b["blind"],
    }
    facts["verdict"] = verdict(result[group][key], tables.measure_name(group, key), facts)
    return result


def _write(out: Path, result: Comparison, pair: Sequence[Assessment], points: Sequence[OperatingPoint]) -> None:
    parts, counts = result.get(SUBGROUPS, {}), [counted(one, p.array(one)) for one, p in zip(pair, points, strict=True)]
    write_json(out / "comparison.json", result)
    write_rows(out / "comparison.csv", result.rows())
    rows = [
        {"column": column, "subgroup": value} | row
        for column in parts
        for value, own in parts[column].items()
        for row in own.rows()
    ]
    write_rows(out / "subgroups.csv", rows)
    keys = tables.key_scores({**result, ABOUT: counts[0]}, pair[0].headline.shown)
    write_page(
        out / "report.html",
        "comparison.html",
        about=result[ABOUT],
        wording=wording,
        grids=_grids(result),
        teeth={letter: own["teeth"] for letter, own in zip("AB", counts, strict=True) if "teeth" in own},
        subgroups={column: _subgroup_grid(own, keys) for column, own in parts.items()},
        examples=_examples(pair, points),
    )


def report_comparison(pair: Sequence[Assessment], names: tuple[str, str], out: Path | None) -> Comparison:
    points = list(map(OperatingPoint.of, pair))
    result, headline = _compared(pair, points, names), pair[0].headline.shown
    for column, groups in pair[0].subgroups.items():
        result.setdefault(SUBGROUPS, {})[column] = {
            value: _compared([one.subset(images) for one in pair], points, names) for value, images in groups.items()
        }
    rows = {
        tables.measure_name(cell.group, cell.key)
        + (" *" if cell.key.partition("-")[2] in result[ABOUT]["few"] else ""): _entries(cell)
        for cell in tables.cells(result)
        if cell.group == headline[0][0]
    }
    lines = [f"A is {names[0]}, and B is {names[1]}.", wording.grid_text(rows)]
    for column, parts in result.get(SUBGROUPS, {}).items():
        lines += [f"By {column}:", wording.grid_text(_subgroup_grid(parts, headline))]
    say("\n".join([*lines, *wording.cautions(result[ABOUT]), result[ABOUT]["verdict"]]))
    if out:
        _write(out, result, pair, points)
        say(f"The report is {out / 'report.html'}, and the figures are in comparison.json beside it.")
    return result
