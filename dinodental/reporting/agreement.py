"""What ``agreement`` prints and writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dinodental.console import recorded_warnings, say, warn
from dinodental.data.tables.table import write_table
from dinodental.evaluation.agreement import MAJORITY, PAIRS, READERS, Reading, agreement_scores
from dinodental.evaluation.evaluator import ABOUT, INTERVALS
from dinodental.files import write_json
from dinodental.outputs.report_folder import writing_report
from dinodental.reporting import wording
from dinodental.reporting.disagreements import Disagreements
from dinodental.reporting.pages import write_page
from dinodental.reporting.score_files import Row, write_rows
from dinodental.reporting.tables import MAX_CLASSES, Cell, Entry, Grid
from dinodental.teeth.odontogram import tooth_labels

FILES = ("agreement.json", "report.html", "agreement.csv", "disagreements.csv")
MEASURES = ("F1", "kappa")
EACH_OTHER = "each other person"


def _grid(rows: Sequence[Mapping[str, Any]], columns: Mapping[str, str]) -> Grid:
    """A row for each reader or pair. ``columns`` gives the key under each heading."""

    def entry(row: Mapping[str, Any], key: str) -> Entry:
        cell = Cell("", key, row[key])
        return Entry(cell.text(cell.value), cell.span(row[INTERVALS][key]))

    return {
        row.get("name") or f"{row['a']} and {row['b']}": {
            "images": Entry(str(row["images"])),
            **{heading: entry(row, key) for heading, key in columns.items()},
        }
        for row in rows
    }


def _rows(pairs: Sequence[Mapping[str, Any]]) -> list[Row]:
    rows = []
    for pair in pairs:
        for key, span in pair[INTERVALS].items():
            (measure, _, name), (low, high) = key.partition("-"), span or (None, None)
            head = {"a": pair["a"], "b": pair["b"], "measure": measure, "class": name}
            rows.append(head | {"value": pair[key], "low": low, "high": high, "images": pair["images"]})
    return rows


def report_agreement(reading: Reading, overlap: float, out: Path) -> dict[str, Any]:
    result, classes, teeth = agreement_scores(reading, overlap), reading.classes, tooth_labels(reading.classes)
    about, pairs = result[ABOUT], [*result[PAIRS], *result.get(MAJORITY, ())]
    lesions = [name for label, name in enumerate(classes) if label not in teeth]
    if teeth and lesions:
        warn("the teeth lift the F1 of all classes together, so read that of each lesion.")
    about["warnings"] = recorded_warnings()
    overall = {measure: measure for measure in MEASURES}
    leading = {f"F1, {name}": f"F1-{name}" for name in lesions[:MAX_CLASSES] if len(classes) > 1}
    readers, disagreements = _grid(result[READERS], leading | overall), Disagreements(reading, overlap)
    with writing_report(out, "agreement") as folder:
        write_json(folder / "agreement.json", result)
        means = [{"a": own["name"], "b": EACH_OTHER, **own} for own in result[READERS]]
        write_rows(folder / "agreement.csv", _rows([*pairs, *means]))
        write_table(folder / "disagreements.csv", disagreements.table())
        write_page(
            folder / "report.html",
            "agreement.html",
            about=about,
            resampling=wording.resampling(about),
            readers=readers,
            pairs=_grid(result[PAIRS], leading | overall),
            majority=_grid(result.get(MAJORITY, ()), leading | overall),
            by_class={
                name: _grid(pairs, {measure: f"{measure}-{name}" for measure in MEASURES})
                for name in (*lesions, *(classes[label] for label in teeth))
                if len(classes) > 1
            },
            marked={reader: {c: Entry(str(n)) for c, n in own.items()} for reader, own in about["marked"].items()},
            examples=disagreements.examples(),
        )
    f1 = f"lesions, at an IoU of {about['match_iou']:g}" if about["match_iou"] else "the images' classes"
    lines = [f"In percent. F1 is on {f1}; kappa is on images.", wording.grid_text(_grid(pairs, overall))]
    lines += [f"The mean against {EACH_OTHER}:", wording.grid_text(readers, [])]
    say("\n".join([*lines, f"In brackets: {wording.resampling(about)}."]))
    say(f"The report is {out / 'report.html'}. Beside it are agreement.json and disagreements.csv.")
    return result
