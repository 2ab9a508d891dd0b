"""``predict``: a folder of findings, pictures and a page."""

import signal
from collections.abc import Sequence
from pathlib import Path

from detectron2.utils import comm

from dinodental.arguments import takes
from dinodental.arguments.predicting import PredictArguments
from dinodental.console import say, warn
from dinodental.errors import Stopped, UserError
from dinodental.images.inputs import InputImage, find_images
from dinodental.inference.charting import Charting, require_teeth
from dinodental.inference.folder import FolderJob
from dinodental.inference.image_files import structure_drawer
from dinodental.inference.model import Model
from dinodental.inference.task import Localising, Thresholded
from dinodental.outputs import images_file
from dinodental.outputs.results_folder import DATASET, own_outputs
from dinodental.teeth.numbers import fdi_numbers
from dinodental.training.building import load_model
from dinodental.training.devices import Devices, join_torchrun


@takes(PredictArguments)
def predict_folder(arguments: PredictArguments) -> list[str]:
    """Writes the folder, and returns a message for each image that could not be read. Under ``torchrun`` every
    process must call it, and the first gets the messages."""
    if arguments.threshold is not None and not 0 <= arguments.threshold <= 1:
        raise UserError(f"--threshold {arguments.threshold:g}: must be from 0 to 1.")
    out, devices = Path(arguments.out), Devices(arguments.gpus)
    images = find_images(arguments.inputs, own_outputs(out, arguments.inputs))
    join_torchrun(arguments.device)
    devices.check(arguments.device)
    devices.launch(predict_images, arguments, images, True)
    if not comm.is_main_process():
        return []
    statuses = images_file.read_statuses(out)
    if arguments.save_labels:
        say(f"The labels and copies of their images are in {out / DATASET}. Correct them, then train on it.")
    say(images_file.summary(statuses, out))
    return images_file.failures(statuses)


def predict_images(arguments: PredictArguments, images: Sequence[InputImage], shared: bool) -> None:
    """One process's part."""
    model = load_model(arguments.run, arguments.device, arguments.backbone, arguments.threshold)
    teeth = model if model.finds_teeth else None
    if arguments.teeth:
        teeth = load_model(arguments.teeth, arguments.device)
    _check(model, teeth, arguments)
    try:
        FolderJob(Charting(model, teeth, arguments.threshold), arguments, shared).run(images)
    except OSError as error:
        raise UserError(f"{arguments.out}: cannot be written ({error.strerror}).") from None
    except KeyboardInterrupt:
        raise Stopped("Stopped. Add --resume to go on from here.", signal.SIGINT) from None


def _check(model: Model, teeth: Model | None, arguments: PredictArguments) -> None:
    name = arguments.run
    if arguments.structure and not structure_drawer(model):
        raise UserError(f"--structure: {name} has no structure map. That takes a Caries-DETR run with TSQI on.")
    for option, given in (("tiles", arguments.tiles), ("save-labels", arguments.save_labels)):
        if given and not isinstance(model.definition, Localising):
            raise UserError(f"--{option}: {name} is a {model.task} run, which judges whole images. Leave it out.")
    require_teeth(model, teeth, name, arguments.teeth)
    if arguments.universal and not (teeth and fdi_numbers(teeth.classes)):
        raise UserError(f"--universal: {arguments.teeth or name} finds no FDI numbers to show that way.")
    model.predictor(flip=arguments.flip)  # which refuses classes that have no mirror image
    if arguments.threshold is not None and not isinstance(model.definition, Thresholded):
        warn(f"--threshold has no effect on a {model.task} run, which takes the likeliest class.")
