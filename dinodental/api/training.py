"""``train``: from labelled folders to a run."""

import os
from pathlib import Path

from dinodental.arguments import takes
from dinodental.arguments.training import TrainArguments
from dinodental.console import recording_warnings
from dinodental.data.formats.classes import ClassRules
from dinodental.data.formats.opening import DataOptions, open_dataset
from dinodental.files import listed
from dinodental.run import Run, member_runs, saved_weights
from dinodental.studies.pooling import pool_folds
from dinodental.training.devices import Devices
from dinodental.training.folds import train_folds, with_kept_options
from dinodental.training.preparation import Data, start_training
from dinodental.training.recipes import recipe_of, settings_of
from dinodental.training.remembered import with_remembered_options


@takes(TrainArguments)
@recording_warnings()
def train(arguments: TrainArguments) -> Path:
    """Trains on ``data`` and returns the run folder ``out``. The arguments are the ``train`` command's options."""
    arguments = with_kept_options(arguments)
    run = Run(arguments.out)
    begun = next(iter(member_runs(run.folder)), run) if arguments.folds else run
    if not (is_resumed := arguments.resume and begun.exists()):
        run.require_unused()
    data = _open_data(arguments, begun if is_resumed else None)
    if not arguments.folds:
        start_training(data, run, recipe_of(arguments), Devices(arguments.gpus), arguments.resume)
        return run.folder
    with run.locked():
        folds = train_folds(data, arguments, arguments.folds)
        device = arguments.device or settings_of(arguments).get("MODEL.DEVICE", "auto")
        pool_folds(folds, data.dataset, data.patient, device)
    return run.folder


def _open_data(arguments: TrainArguments, resumed: Run | None) -> Data:
    """Reads the data as the run that is resumed, or started from, has read it, unless the user says otherwise."""
    rules = ClassRules.read(arguments.classes, arguments.variant)
    options = DataOptions.of(arguments, ClassRules.saved_with(resumed) if resumed and not arguments.classes else rules)
    earlier = resumed or (saved_weights(arguments.init)[0] if arguments.init else None)
    dataset = open_dataset(arguments.data, options)
    folders = tuple(Path(folder) for folder in listed(arguments.unlabelled))
    paths = [] if arguments.images or arguments.labels else [os.path.abspath(own) for own in listed(arguments.data)]
    data = Data(dataset, arguments.patient, options.metadata, None, arguments.keep_leaks, folders, paths)
    return with_remembered_options(data, earlier) if earlier else data
