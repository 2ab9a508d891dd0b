"""``evaluate``: the scores of a run, or of a predictions file, with their report."""

from dataclasses import replace
from pathlib import Path

from dinodental.arguments import takes
from dinodental.arguments.scoring import EvaluateArguments
from dinodental.console import recording_warnings, say, warn
from dinodental.data.formats.opening import DataOptions, open_dataset
from dinodental.errors import UserError
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.evaluator import Scores
from dinodental.evaluation.thresholds import OperatingPoint, matching
from dinodental.outputs.report_folder import require_room
from dinodental.reporting.report import FILES, report
from dinodental.run import Run
from dinodental.run_privacy import chosen_on
from dinodental.runtime.spec import Calibration
from dinodental.structures.records import Dataset
from dinodental.studies.ensembles import THRESHOLDS_FILE, save_calibrations, saved_calibrations
from dinodental.studies.out_of_fold import folds_beside
from dinodental.studies.scoring import AllSeen, Scorable, Scoring, assess, rules_for
from dinodental.studies.sources import Source, open_source


@takes(EvaluateArguments)
@recording_warnings()
def evaluate(arguments: EvaluateArguments) -> Scores:
    """Scores a run, an exported file or predictions, and writes ``scores.json`` and the report in ``out`` if given."""
    source, out = open_source(arguments.model), Path(arguments.out) if arguments.out else None
    if arguments.save_thresholds and not source.runs:
        raise UserError(f"--save-thresholds: {source.path} is not a run folder, so there is nowhere to save them.")
    if (arguments.tiles or arguments.flip is not None) and not source.is_model:
        raise UserError(f"{source.path}: is predicted already. Give --tiles and --flip to `predict`.")
    if out:
        if (Run(out.absolute().parent).exists() and out.name == "val") or folds_beside(out):
            raise UserError(f"{out}: holds a run's own scores. Choose another --out.")
        require_room(out, "evaluate", FILES)
    rules = rules_for([source.path], arguments.classes, arguments.variant)
    dataset = open_dataset(arguments.data, DataOptions.of(arguments, rules))
    scorable, scoring = Scorable(source.path, arguments.device, arguments.backbone), Scoring.of(arguments)
    chooses = bool(arguments.sensitivity or arguments.save_thresholds)
    scorable.use_views(arguments.tiles, arguments.flip, uses_thresholds=not chooses)
    (assessment,) = assess([scorable], dataset, scoring)
    if not chooses:
        return report(assessment, OperatingPoint.of(assessment), out, source.run, "evaluate")
    chooser = _chooser(assessment, scorable, dataset, scoring)
    # For other views alone, a model keeps the sensitivity that it promises.
    is_other_view = arguments.tiles or arguments.flip is not None
    sensitivity = arguments.sensitivity or (scorable.info.sensitivity if scorable.info and is_other_view else 0.0)
    if {*chooser.cohort.paths} & {*assessment.cohort.paths}:
        point = OperatingPoint.cross_fitted(chooser, sensitivity)
    else:
        point = OperatingPoint.chosen_on(chooser, sensitivity, optimistic=False)
    if not point.thresholds:
        warn(f"{source.path} has no scores to choose thresholds by, so its masks are scored as they are.")
    if arguments.save_thresholds:
        _save(point, chooser, sensitivity, source)
    return report(assessment, point, out, source.run, "evaluate")


def _chooser(assessment: Assessment, scorable: Scorable, dataset: Dataset, scoring: Scoring) -> Assessment:
    """The images that choose the thresholds: val; or the scored ones, if the model was trained on all of val."""
    if scoring.split is None or assessment.cohort.split == "val" or assessment.folds:
        return assessment
    try:
        return assess([scorable], dataset, replace(scoring, split=None, by=(), teeth=None))[0]
    except AllSeen:
        if assessment.trained_on:
            raise
        return assessment


def _save(point: OperatingPoint, chooser: Assessment, sensitivity: float, source: Source) -> None:
    assert chooser.info
    spec = chooser.info.spec
    chosen = Calibration(
        flip=spec.flip,
        tiles=spec.tiles,
        thresholds={name: point.thresholds[name] for name in spec.classes if name in point.thresholds},
        sensitivity=sensitivity,
        chosen_on=chosen_on(
            f"images given to `evaluate` ({chooser.cohort.description}){matching(chooser)}", chooser.digests
        ),
    )
    if source.run:
        source.run.save_calibration(source.weights[0], chosen)
    else:
        others = [own for own in saved_calibrations(source) if (own.flip, own.tiles) != (chosen.flip, chosen.tiles)]
        save_calibrations(source, [*others, chosen])
    say(f"The new thresholds are saved in {source.run.info_file if source.run else source.path / THRESHOLDS_FILE}")
