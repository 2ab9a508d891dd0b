"""``evaluate``: the scores of a run, or of a predictions file, with their report."""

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
from dinodental.run import Run, find_run, saved_weights
from dinodental.runtime.spec import Calibration
from dinodental.studies.out_of_fold import folds_beside
from dinodental.studies.scoring import Scorable, assess, rules_for, run_of, teeth_model


@takes(EvaluateArguments)
@recording_warnings()
def evaluate(arguments: EvaluateArguments) -> Scores:
    """Scores a run, an exported file or predictions, and writes ``scores.json`` and the report in ``out`` if given."""
    model, out = find_run(arguments.model), Path(arguments.out) if arguments.out else None
    run, sensitivity = run_of(model), arguments.sensitivity or 0.0
    if arguments.save_thresholds and not run:
        raise UserError(f"--save-thresholds: {model} is not a run folder, so there is nowhere to save them.")
    if out:
        if (Run(out.absolute().parent).exists() and out.name == "val") or folds_beside(out):
            raise UserError(f"{out}: holds a run's own scores. Choose another --out.")
        require_room(out, "evaluate", FILES)
    rules = rules_for([model], arguments.classes, arguments.variant)
    dataset = open_dataset(arguments.data, DataOptions.of(arguments, rules))
    scorables = [Scorable(model, arguments.device, arguments.backbone)]
    shared, teeth = (
        (arguments.task, arguments.patient, arguments.match_iou),
        teeth_model(arguments.teeth, arguments.device),
    )
    (assessment,) = assess(scorables, dataset, arguments.split, *shared, arguments.columns, teeth)
    if not (sensitivity or arguments.save_thresholds):
        return report(assessment, OperatingPoint.of(assessment), out, run, "evaluate")
    on_val = arguments.split is None or assessment.cohort.split == "val" or assessment.folds
    chooser = assessment if on_val else assess(scorables, dataset, None, *shared)[0]
    if {*chooser.cohort.paths} & {*assessment.cohort.paths}:
        point = OperatingPoint.cross_fitted(chooser, sensitivity)
    else:
        point = OperatingPoint.chosen_on(chooser, sensitivity, optimistic=False)
    if not point.thresholds:
        warn(f"{model} has no scores to choose thresholds by, so its masks are scored as they are.")
    if arguments.save_thresholds:
        _save(point, chooser, sensitivity, model)
    return report(assessment, point, out, run, "evaluate")


def _save(point: OperatingPoint, chooser: Assessment, sensitivity: float, model: Path) -> None:
    run, weights = saved_weights(model)
    thresholds = {name: point.thresholds[name] for name in run.info().classes if name in point.thresholds}
    name = f"{chooser.cohort.data}, {chooser.cohort.description}{matching(chooser)}"
    chosen_on = {"name": name, "digests": sorted(chooser.digests)}
    views = chooser.info.spec.calibration if chooser.info else Calibration()
    chosen = views.model_copy(update={"thresholds": thresholds, "sensitivity": sensitivity, "chosen_on": chosen_on})
    run.save_calibration(weights, chosen)
    say(f"The new thresholds of {weights.name} are saved in {run.info_file}")
