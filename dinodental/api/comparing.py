"""``compare``: whether one model is better than another by more than the noise."""

from pathlib import Path

from dinodental.arguments import takes
from dinodental.arguments.scoring import CompareArguments
from dinodental.console import recording_warnings
from dinodental.data.formats.opening import DataOptions, open_dataset
from dinodental.evaluation.evaluator import Scores
from dinodental.outputs.report_folder import require_room
from dinodental.reporting.comparison import FILES, report_comparison
from dinodental.run import find_run
from dinodental.studies.scoring import Scorable, Scoring, assess, rules_for


@takes(CompareArguments)
@recording_warnings()
def compare(arguments: CompareArguments) -> Scores:
    """Holds two models against each other, and writes ``comparison.json`` and the report in ``out`` if given."""
    a, b, out = find_run(arguments.a), find_run(arguments.b), Path(arguments.out) if arguments.out else None
    if out:
        require_room(out, "compare", FILES)
    rules = rules_for([a, b], arguments.classes, arguments.variant)
    dataset = open_dataset(arguments.data, DataOptions.of(arguments, rules))
    scorables = [Scorable(path, arguments.device, arguments.backbone) for path in (a, b)]
    for scorable in scorables:
        scorable.use_views(arguments.tiles, arguments.flip)
    pair = assess(scorables, dataset, Scoring.of(arguments))
    return report_comparison(pair, (a.name, b.name) if a.name != b.name else (str(a), str(b)), out)
