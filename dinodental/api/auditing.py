"""``audit``: the labels that are likeliest to be wrong."""

from pathlib import Path

from dinodental.arguments import takes
from dinodental.arguments.scoring import AuditArguments
from dinodental.console import recording_warnings
from dinodental.data.formats.opening import DataOptions, open_dataset
from dinodental.evaluation.audit import doubts
from dinodental.outputs.report_folder import require_room
from dinodental.reporting.audit import FILES, report_audit
from dinodental.run import find_run
from dinodental.studies.scoring import rules_for
from dinodental.studies.unseen import assess_unseen


@takes(AuditArguments)
@recording_warnings()
def audit(arguments: AuditArguments) -> None:
    model, out = find_run(arguments.model), Path(arguments.out)
    require_room(out, "audit", FILES)
    rules = rules_for([model], arguments.classes, arguments.variant)
    dataset = open_dataset(arguments.data, DataOptions.of(arguments, rules))
    assessment = assess_unseen(model, dataset, arguments)
    report_audit(doubts(assessment), assessment, len(dataset.records), out)
