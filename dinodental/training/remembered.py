"""What a run remembers of its patients, for ``--resume`` and ``--init``: their pattern, and their table."""

from dataclasses import replace

from dinodental.console import say, warn
from dinodental.data.formats.metadata import NoRowFits, with_metadata
from dinodental.data.formats.opening import report_problems
from dinodental.run import Run
from dinodental.structures.names import patient_in
from dinodental.training.preparation import Data


def with_remembered_patients(data: Data, run: Run) -> Data:
    """Adds the run's ``--patient`` and ``--metadata`` where the user gave none, if they fit any of the images."""
    dataset, pattern, table = data.dataset, run.info().patient, run.metadata_file()
    if pattern and not data.patient and any(patient_in(r.name, pattern) for r in dataset.records):
        say(f"Using --patient {pattern}, as {run.folder} did.")
        data = replace(data, patient=pattern)
    if data.metadata or not table:
        return data
    if not table.is_file():
        warn(f"{run.folder} was trained with --metadata {table}, which is no longer there. Give it again.")
        return data
    try:
        dataset, problems = with_metadata(dataset, table, data.patient)
    except NoRowFits:  # it is the table of another set
        return data
    say(f"Using --metadata {table}, as {run.folder} did.")
    report_problems(problems)
    return replace(data, dataset=dataset, metadata=table)
