"""``predict``: a folder of findings, pictures and a page."""

import os
import signal
from collections.abc import Sequence
from pathlib import Path

from dinodental.arguments import takes
from dinodental.arguments.predicting import PredictArguments
from dinodental.console import say, warn
from dinodental.data.formats.spacings import with_spacings
from dinodental.errors import Stopped, UserError, require_detectron2
from dinodental.images.dicom import is_dicom
from dinodental.images.inputs import InputImage, find_images
from dinodental.inference.charting import Charting, require_teeth
from dinodental.inference.folder import FolderJob, Group
from dinodental.inference.image_files import structure_drawer
from dinodental.inference.model import Model
from dinodental.inference.task import Localising, Thresholded
from dinodental.outputs import images_file
from dinodental.outputs.catalogue import Catalogue
from dinodental.outputs.results_folder import DATASET, own_outputs
from dinodental.outputs.staging import read_result, stored_result
from dinodental.studies.models import load_model
from dinodental.teeth.numbers import fdi_numbers


@takes(PredictArguments)
def predict_folder(arguments: PredictArguments) -> list[str]:
    """Writes the folder, and returns a message for each image that could not be read. Under ``torchrun`` every
    process must call it, and the first gets the messages."""
    if arguments.threshold is not None and not 0 <= arguments.threshold <= 1:
        raise UserError(f"--threshold {arguments.threshold:g}: must be from 0 to 1.")
    out = Path(arguments.out)
    images = find_images(arguments.inputs, own_outputs(out, arguments.inputs))
    if arguments.dicom and not any(is_dicom(image.path) for image in images):
        raise UserError("--dicom: none of the images is a DICOM file, so there is no study to add to. Leave it out.")
    if arguments.metadata:
        images = with_spacings(images, Path(arguments.metadata))
    if arguments.gpus == 1 and int(os.environ.get("WORLD_SIZE", "1")) == 1:
        predict_images(arguments, images)
    elif not _predict_on_several_devices(arguments, images):
        return []
    results = (read_result(out / stored_result(key)) for key in (Catalogue.read(out) or Catalogue({})).keys_of(images))
    statuses = [images_file.ImageStatus(own.name, own.status, own.message) for own in results if own]
    if arguments.save_labels:
        say(f"The labels and copies of their images are in {out / DATASET}. Correct them, then train on it.")
    if arguments.dicom:
        say(f"The DICOM results are in {out / 'dicom'}. They name the patients, so pass the rest on without them.")
    say(images_file.summary(statuses, out))
    return images_file.failures(statuses)


def _predict_on_several_devices(arguments: PredictArguments, images: Sequence[InputImage]) -> bool:
    """Returns whether this is the main process."""
    require_detectron2("--gpus and torchrun need PyTorch")
    from detectron2.utils import comm

    from dinodental.training.devices import Devices, join_torchrun

    devices = Devices(arguments.gpus)
    join_torchrun(arguments.device)
    devices.check(arguments.device)
    devices.launch(_predict_share, arguments, images)
    return comm.is_main_process()


def _predict_share(arguments: PredictArguments, images: Sequence[InputImage]) -> None:
    from detectron2.utils import comm

    predict_images(arguments, images, comm)


def predict_images(arguments: PredictArguments, images: Sequence[InputImage], group: Group | None = None) -> None:
    """Does one process's part. All the processes of ``group`` must call it."""
    model = load_model(arguments.run, arguments.device, arguments.backbone, arguments.threshold)
    model = model.with_views(arguments.tiles, arguments.flip, uses_thresholds=arguments.threshold is None)
    teeth = model if model.finds_teeth else None
    if arguments.teeth:
        teeth = load_model(arguments.teeth, arguments.device, arguments.backbone)
    _check(model, teeth, arguments)
    try:
        FolderJob(Charting(model, teeth, arguments.threshold), arguments, group).run(images)
    except OSError as error:
        raise UserError(f"{arguments.out}: cannot be written ({error.strerror}).") from None
    except KeyboardInterrupt:
        raise Stopped("Stopped. The same command goes on from here.", signal.SIGINT) from None


def _check(model: Model, teeth: Model | None, arguments: PredictArguments) -> None:
    name = arguments.run
    if arguments.structure and not structure_drawer(model):
        raise UserError(f"--structure: {name} has no structure map. That takes a Caries-DETR run with TSQI on.")
    if arguments.save_labels and not isinstance(model.definition, Localising):
        raise UserError(f"--save-labels: {name} is a {model.task} run, which judges whole images. Leave it out.")
    if arguments.dicom and not model.classes:
        raise UserError(f"--dicom: {name} is a pre-training, which finds nothing. Leave it out.")
    require_teeth(model, teeth, name, arguments.teeth)
    if arguments.universal and not (teeth and fdi_numbers(teeth.classes)):
        raise UserError(f"--universal: {arguments.teeth or name} finds no FDI numbers to show that way.")
    if arguments.threshold is not None and not isinstance(model.definition, Thresholded):
        warn(f"--threshold has no effect on a {model.task} run, which takes the likeliest class.")
