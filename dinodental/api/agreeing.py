"""``agreement``: how far readers, human or not, mark the same."""

from pathlib import Path

from dinodental.arguments import takes
from dinodental.arguments.scoring import AgreementArguments
from dinodental.console import recording_warnings
from dinodental.evaluation.detection import FOUND_FROM
from dinodental.evaluation.evaluator import Scores
from dinodental.outputs.report_folder import require_room
from dinodental.reporting.agreement import FILES, report_agreement
from dinodental.studies.readers import read_readers


@takes(AgreementArguments)
@recording_warnings()
def agreement(arguments: AgreementArguments) -> Scores:
    out = Path(arguments.out)
    require_room(out, "agreement", FILES)
    return report_agreement(read_readers(arguments), arguments.match_iou or FOUND_FROM, out)
