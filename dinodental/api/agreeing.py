"""``agreement``: how far readers, human or not, mark the same."""

from pathlib import Path

from dinodental.arguments import takes
from dinodental.arguments.scoring import AgreementArguments
from dinodental.evaluation.agreement import agreement_scores
from dinodental.evaluation.detection import FOUND_FROM
from dinodental.evaluation.evaluator import Scores
from dinodental.files import require_ours
from dinodental.reporting.agreement import FILES, report_agreement
from dinodental.studies.readers import read_readers


@takes(AgreementArguments)
def agreement(arguments: AgreementArguments) -> Scores:
    out = Path(arguments.out)
    require_ours(out, "agreement.json", FILES)
    result = agreement_scores(read_readers(arguments), arguments.match_iou or FOUND_FROM)
    report_agreement(result, out)
    return result
