"""The CSV files beside a report."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dinodental.data.tables.table import write_table
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.bootstrap import plain
from dinodental.evaluation.cases import Cases
from dinodental.evaluation.evaluator import (
    ABOUT,
    CONFUSION,
    DIFFERENCES,
    FOLDS,
    INTERVALS,
    SUBGROUPS,
    THRESHOLDS,
    Scores,
)
from dinodental.evaluation.study import Study
from dinodental.evaluation.summary import BEST_EPOCH
from dinodental.reporting import tables

type Row = dict[str, Any]


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    """With no rows there is no file, not even an earlier call's."""
    if rows:
        write_table(path, [list(rows[0]), *(row.values() for row in rows)])
    else:
        path.unlink(missing_ok=True)


def is_optimistic(about: Mapping[str, Any], at_threshold: bool) -> bool:
    is_unfair = about["trained_on"] or about.get("own_proposals")
    return bool(is_unfair or BEST_EPOCH in about["optimistic"] or (at_threshold and about["optimistic"]))


def score_rows(scores: Scores) -> list[Row]:
    about, rows = scores[ABOUT], []
    for cell in tables.cells(scores):
        measure, _, name = cell.key.partition("-")
        low, high = scores[INTERVALS][cell.group][cell.key] or (None, None)
        at_threshold = cell.group in tables.AT_THRESHOLD
        rows.append(
            {
                "group": cell.group,
                "measure": measure,
                "class": name,
                "value": cell.value,
                "low": low,
                "high": high,
                "threshold": scores[THRESHOLDS].get(name) if at_threshold and not about["cross_fitted"] else None,
                "too_few": int(name in about["few"]),
                "optimistic": int(is_optimistic(about, at_threshold)),
            }
        )
    return rows


def _subgroup_rows(scores: Scores) -> Iterator[Row]:
    for column, parts in scores.get(SUBGROUPS, {}).items():
        for value, own in parts.items():
            head = {"column": column, "subgroup": value, "images": own[ABOUT]["images"]}
            for cell, row in zip(tables.cells(own), score_rows(own), strict=True):
                difference = scores[DIFFERENCES][column].get(value, {}).get(cell.group, {}).get(cell.key, {})
                low, high = difference.get("interval") or (None, None)
                tail = {"difference": difference.get("difference"), "difference_low": low, "difference_high": high}
                tail["difference_too_few"] = int(difference["too_few"]) if difference else None
                yield head | row | {"reference": scores[ABOUT]["by"][column]["reference"]} | tail


def _case_rows(assessment: Assessment, cases: Cases, teeth: Sequence[str] = ()) -> Iterator[Row]:
    """A row a case and class, but for a class that the image's set does not label.

    Of the metadata it has only the columns that ``--by`` names, since a table of patients may hold anything.
    """
    records, patients = assessment.records, assessment.cohort.patients(assessment.records)
    columns = [column for column in assessment.subgroups if column != "patient"]
    unfamiliar = set(assessment.evaluator.unfamiliar)
    for case, label in np.argwhere(cases.known):
        record = records[cases.images[case]]
        row: Row = {"file": record.name, "patient": patients[cases.images[case]]}
        if teeth:
            row["tooth"] = teeth[case]
        row["class"] = cases.classes[label]
        row["labelled"], row["predicted"] = int(cases.labelled[case, label]), int(cases.predicted[case, label])
        row["score"] = plain(cases.scores[case, label])
        row["status"] = "unfamiliar" if cases.images[case] in unfamiliar else "ok"
        if assessment.folds:
            row["fold"] = assessment.folds[record.path].name
        yield row | {f"metadata_{c}" if c.casefold() in row else c: record.metadata.get(c) for c in columns}


def write_score_files(folder: Path, scores: Scores, assessment: Assessment, thresholds: np.ndarray) -> None:
    write_rows(folder / "scores.csv", score_rows(scores))
    if confusion := scores[CONFUSION]:
        header = ["true class", *next(iter(confusion.values()))]
        write_table(folder / "confusion.csv", [header, *([name, *row.values()] for name, row in confusion.items())])
    write_rows(folder / "subgroups.csv", list(_subgroup_rows(scores)))
    folds = scores.get(FOLDS, {})
    write_rows(folder / "folds.csv", [{"fold": name} | row for name, own in folds.items() for row in score_rows(own)])
    if isinstance(study := assessment.study, Study):
        write_rows(folder / "cases.csv", list(_case_rows(assessment, study.inner.cases(thresholds))))
        teeth = study.breakdown(thresholds).teeth
        write_rows(folder / "tooth_cases.csv", list(_case_rows(assessment, teeth.cases, teeth.names)) if teeth else [])
