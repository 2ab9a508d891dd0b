"""What a run remembers of its patients, for ``--resume`` and ``--init``: their pattern, and their table."""

from dataclasses import replace
from pathlib import Path

from dinodental.console import say, warn
from dinodental.data.formats.metadata import NoRowFits, with_metadata
from dinodental.data.formats.opening import report_problems
from dinodental.run import Run
from dinodental.structures.names import patient_in
from dinodental.training.preparation import Data


def with_remembered_options(data: Data, run: Run) -> Data:
    """Adds the run's ``--patient`` and ``--metadata`` where the user gave none, if they fit any of the images."""
    dataset, pattern, table = data.dataset, run.info().patient, run.private().get("metadata")
    if pattern and not data.patient and any(patient_in(r.name, pattern) for r in dataset.records):
        say(f"Using --patient {pattern}, as {run.folder} did.")
        data = replace(data, patient=pattern)
    if data.metadata or not table:
        return data
    if not (table := Path(table)).is_file():
        warn(f"{run.folder} had --metadata {table}, which is gone. It knows its own images' patients, but no others.")
        return data
    try:
        dataset, problems = with_metadata(dataset, table, data.patient)
    except NoRowFits:  # it is the table of another set
        return data
    say(f"Using --metadata {table}, as {run.folder} did.")
    report_problems(problems)
    return replace(data, dataset=dataset, metadata=table)
