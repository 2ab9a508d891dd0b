"""``train``: from labelled folders to a run."""

from collections.abc import Sequence
from pathlib import Path

from dinodental.arguments import takes
from dinodental.arguments.training import TrainArguments
from dinodental.data.formats.classes import ClassRules
from dinodental.data.formats.opening import DataOptions, open_datasets
from dinodental.run import Run, member_runs
from dinodental.structures.records import Dataset
from dinodental.studies.folds import train_folds, with_kept_options
from dinodental.training.devices import Devices
from dinodental.training.preparation import start_training
from dinodental.training.recipes import recipe_of


@takes(TrainArguments)
def train(arguments: TrainArguments) -> Path:
    """Trains on ``data`` and returns the run folder ``out``. The arguments are the ``train`` command's options."""
    arguments = with_kept_options(arguments)
    run, rules, data = Run(arguments.out), ClassRules.read(arguments.classes, arguments.variant), arguments.data
    begun = next(iter(member_runs(run.folder)), run) if arguments.folds else run
    if not (arguments.resume and begun.exists()):
        run.require_unused()
    elif arguments.classes is None:
        rules = ClassRules.saved_with(begun)
    sources: Sequence[str | Path | None] = [data] if isinstance(data, str | Path) else data or [None]
    dataset = open_datasets(sources, DataOptions.of(arguments, rules))
    if arguments.folds:
        train_folds(train_one, dataset, arguments, arguments.folds)
    else:
        train_one(dataset, arguments)
    return run.folder


def train_one(dataset: Dataset, arguments: TrainArguments) -> None:
    run, devices = Run(arguments.out), Devices(arguments.gpus)
    start_training(dataset, run, recipe_of(arguments), devices, arguments.resume, arguments.patient)
