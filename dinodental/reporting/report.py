"""``report.html``, and the files beside it."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from dinodental.console import say
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.evaluator import ABOUT, CONFUSION, FOLDS, SUBGROUPS, Scores
from dinodental.evaluation.scores import score
from dinodental.evaluation.thresholds import OperatingPoint
from dinodental.files import write_json
from dinodental.outputs.report_folder import writing_report
from dinodental.reporting import figures, score_files, tables, wording
from dinodental.reporting.advice import likely_causes
from dinodental.reporting.card import write_card
from dinodental.reporting.examples import worst_mistakes
from dinodental.reporting.methods import methods
from dinodental.reporting.pages import render, write_page
from dinodental.run import Run
from dinodental.structures.task_names import DESCRIPTIONS

FILES = ("scores.json", "report.html", "scores.csv", "cases.csv")  # those that every report has


class Result(dict[str, Any]):
    """The content of ``scores.json``."""

    def rows(self) -> list[dict[str, Any]]:
        """A dict a score, with the columns of ``scores.csv``."""
        return score_files.score_rows(self)

    def _repr_html_(self) -> str:
        about = self[ABOUT]
        notes = [wording.LEARNT_NOTHING] if about.get("learnt_nothing") else []
        notes += [*wording.summary(self), f"In brackets: {wording.resampling(about)}.", *wording.cautions(about)]
        notes += about["warnings"]
        return render("notebook.html", grids=tables.grids(self), notes=notes)


def _figures(
    folder: Path, scores: Scores, assessment: Assessment, point: OperatingPoint, run: Run | None
) -> Mapping[str, Any]:
    """Writes them, and returns them under the page's names."""
    curves = figures.curve_figures(assessment.evaluator.curves(point.array(assessment)), assessment.classes)
    sizes = [figures.size_figure(scores)] if len(scores[ABOUT]["sizes"]) > 1 else []
    forests = figures.forest_figures(scores, tables.key_scores(scores, assessment.headline.shown))
    training = figures.training_figures(run, assessment.headline) if run else []
    figures.write_figures(folder / "figures", [*curves, *sizes, *forests.values(), *training])
    return {"curves": curves, "sizes": sizes, "forests": forests, "training": training}


def _write_report(
    folder: Path, scores: Scores, assessment: Assessment, point: OperatingPoint, run: Run | None, causes: list[str]
) -> None:
    about, headline = scores[ABOUT], assessment.headline.shown
    keys = tables.key_scores(scores, headline)
    score_files.write_score_files(folder, scores, assessment, point.array(assessment))
    if run and folder == run.validation:
        write_card(run.folder / "model_card.md", scores, assessment)
    write_page(  # last, as it marks a finished run
        folder / "report.html",
        "report.html",
        scores=scores,
        about=about,
        task=DESCRIPTIONS.get(about["task"], about["task"]),
        wording=wording,
        causes=causes,
        headline={tables.measure_name(*key): tables.entry(scores, *key) for key in headline},
        grids=tables.grids(scores),
        folds=tables.fold_grid(scores, keys) if FOLDS in scores else None,
        subgroups={column: tables.subgroup_grids(scores, column, keys) for column in scores.get(SUBGROUPS, {})},
        confusion=tables.confusion_grid(scores[CONFUSION]),
        examples=worst_mistakes(assessment, point),
        methods=methods(assessment, about),
        **_figures(folder, scores, assessment, point, run),
    )


def report(
    assessment: Assessment, point: OperatingPoint, out: Path | None, run: Run | None, command: str | None = None
) -> Result:
    """Prints the scores and returns them. In ``out``, it writes them with their page; if that is the run's own
    ``val``, also the run's model card. Where the user chose ``out``, only files that ``command`` wrote are replaced."""
    scores, causes = Result(score(assessment, point)), []
    say(wording.score_text(scores, assessment.headline.shown))
    if scores[ABOUT]["learnt_nothing"]:
        causes = likely_causes(assessment.described, figures.history(run, "total_loss")[1] if run else [])
        say("\n- ".join([f"{wording.LEARNT_NOTHING} Likely causes:", *causes]))
    if not out:
        return scores
    with writing_report(out, command) if command else nullcontext(out) as folder:
        write_json(folder / "scores.json", scores)
        if not assessment.classes:  # a pre-training has pictures instead
            return scores
        _write_report(folder, scores, assessment, point, run, causes)
    say(f"The report is {out / 'report.html'}, and the scores are in scores.json beside it.")
    return scores
