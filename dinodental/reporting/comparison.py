"""What ``compare`` prints and writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dinodental.console import recorded_warnings, say
from dinodental.evaluation import bootstrap
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.comparison import differences
from dinodental.evaluation.evaluator import ABOUT, SUBGROUPS, VERDICT, WINS, Scores
from dinodental.evaluation.proposals import own_proposals, warn_of_proposals
from dinodental.evaluation.scores import counted
from dinodental.evaluation.support import too_few
from dinodental.evaluation.thresholds import OperatingPoint, about
from dinodental.evaluation.verdict import UNFAIR, Key, find_wins, verdict_of
from dinodental.files import write_json
from dinodental.outputs.report_folder import writing_report
from dinodental.reporting import tables, wording
from dinodental.reporting.examples import largest_differences
from dinodental.reporting.pages import render, write_page
from dinodental.reporting.score_files import Row, write_rows
from dinodental.reporting.tables import Entry
from dinodental.reporting.verdict import p_text, verdict_text

FILES = ("comparison.json", "report.html", "comparison.csv")  # those that every comparison has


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
            rows.append(row | {"low": low, "high": high, "p": cell.value["p"], "too_few": int(cell.value["too_few"])})
        return rows

    def entries(self, group: str, key: str) -> dict[str, Entry]:
        """One score's row in a table."""
        entry = self[group][key]
        cell, p = tables.Cell(group, key, entry), entry["p"]
        is_win = any((win["group"], win["key"]) == (group, key) for win in self[WINS])
        return {
            "A": Entry(cell.text(entry["a"])),
            "B": Entry(cell.text(entry["b"])),
            "B − A": tables.difference_entry(key, entry, self[ABOUT]["unit"]),
            "p": Entry("–" if p is None else p_text(p).removeprefix("p ").removeprefix("= "), is_claim=is_win),
        }

    def _repr_html_(self) -> str:
        facts = self[ABOUT]
        notes = [f"A is {facts['a']}, and B is {facts['b']}.", facts["verdict"], *wording.cautions(facts)]
        grids = {tables.MAIN: _grids(self)[tables.MAIN]}
        return render("notebook.html", grids=grids, notes=[*notes, *facts["warnings"]])


def _grids(result: Comparison) -> dict[str, tables.Grid]:
    return {
        section: {
            f"{column}, {tables.marked(name, result[ABOUT])}": result.entries(row[column].group, row[column].key)
            for column in tables.columns(table)
            for name, row in table.items()
            if column in row
        }
        for section, table in tables.sections(result).items()
    }


def _subgroup_grids(parts: dict[str, Comparison], keys: Sequence[Key]) -> dict[str, tables.Grid]:
    return {
        tables.score_name(group, key): {
            v: own.entries(group, key) for v, own in parts.items() if key in own.get(group, {})
        }
        for group, key in keys
    }


def compared(
    pair: Sequence[Assessment], points: Sequence[OperatingPoint], names: tuple[str, str], subgroups: int = 1
) -> Comparison:
    """The differences and the verdict, on the whole cohort or on one of so many ``subgroups``."""
    cohort, thresholds = pair[0].cohort, [point.array(one) for one, point in zip(pair, points, strict=True)]
    scores: Scores = differences([one.study for one in pair], thresholds, cohort.units, subgroups)
    a, b = (about(one, point) for one, point in zip(pair, points, strict=True))
    proposed = dict(zip("ab", map(own_proposals, pair, thresholds), strict=True))
    unfair = [model.upper() for model, one in zip("ab", pair, strict=True) if one.trained_on or proposed[model]]
    wins = [] if unfair else find_wins(scores, pair[0].headline.shown, pair[0].classes, subgroups)
    result = Comparison({VERDICT: UNFAIR if unfair else verdict_of(wins), WINS: [win._asdict() for win in wins]})
    result |= scores
    result[ABOUT] = {
        "a": names[0],
        "b": names[1],
        "task": pair[0].task,
        **cohort.about,
        "match_iou": a["match_iou"],
        "resamples": bootstrap.COMPARISON_RESAMPLES,
        "few": too_few(pair[0].evaluator, cohort.units),
        **{fact: list(dict.fromkeys(a[fact] + b[fact])) for fact in ("optimistic", "trained_on", "unfamiliar")},
        "unfair": unfair,
        "own_proposals": proposed,
        **{fact: a[fact] or b[fact] for fact in ("blind", "training_split")},
    }
    result[ABOUT]["verdict"] = verdict_text(result, wins, pair[0].headline.shown[0])
    return result


def _write(folder: Path, result: Comparison, pair: Sequence[Assessment], points: Sequence[OperatingPoint]) -> None:
    parts, counts = result.get(SUBGROUPS, {}), [counted(one, p.array(one)) for one, p in zip(pair, points, strict=True)]
    write_json(folder / "comparison.json", result)
    write_rows(folder / "comparison.csv", result.rows())
    rows = [
        {"column": column, "subgroup": value} | row
        for column in parts
        for value, own in parts[column].items()
        for row in own.rows()
    ]
    write_rows(folder / "subgroups.csv", rows)
    keys = tables.key_scores({**result, ABOUT: counts[0]}, pair[0].headline.shown)
    write_page(
        folder / "report.html",
        "comparison.html",
        about=result[ABOUT],
        wording=wording,
        grids=_grids(result),
        teeth={letter: own["teeth"] for letter, own in zip("AB", counts, strict=True) if "teeth" in own},
        subgroups={column: _subgroup_grids(own, keys) for column, own in parts.items()},
        examples=largest_differences(pair, points),
    )


def report_comparison(pair: Sequence[Assessment], names: tuple[str, str], out: Path | None) -> Comparison:
    points = list(map(OperatingPoint.of, pair))
    result, headline = compared(pair, points, names), pair[0].headline.shown
    for column, groups in pair[0].subgroups.items():
        result.setdefault(SUBGROUPS, {})[column] = {
            value: compared([one.subset(images) for one in pair], points, names, len(groups))
            for value, images in groups.items()
        }
    facts = result[ABOUT]
    for one, own in zip(pair, facts["own_proposals"].values(), strict=True):
        if own or not any(facts["own_proposals"].values()):
            warn_of_proposals(one, own)
    facts["warnings"] = recorded_warnings()
    rows = {
        tables.measure_name(cell.group, cell.key) + (" *" if cell.key.partition("-")[2] in facts["few"] else ""): (
            result.entries(cell.group, cell.key)
        )
        for cell in tables.cells(result)
        if cell.group == headline[0][0]
    }
    lines = [f"A is {names[0]}, and B is {names[1]}.", wording.grid_text(rows)]
    for column, parts in result.get(SUBGROUPS, {}).items():
        for name, grid in _subgroup_grids(parts, headline).items():
            lines += [f"By {column}, {name}:", wording.grid_text(grid)]
    say("\n".join([*lines, *wording.cautions(facts), facts["verdict"]]))
    if out:
        with writing_report(out, "compare") as folder:
            _write(folder, result, pair, points)
        say(f"The report is {out / 'report.html'}, and the figures are in comparison.json beside it.")
    return result
