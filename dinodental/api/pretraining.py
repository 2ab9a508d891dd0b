"""``pretrain``: a project's self-supervised task on unlabelled photos, through the usual training."""

from dataclasses import replace

from detectron2.utils import comm

from dinodental.api.predicting import predict_images
from dinodental.arguments import takes
from dinodental.arguments.predicting import PredictArguments
from dinodental.arguments.training import PretrainArguments
from dinodental.console import say
from dinodental.errors import UserError, some
from dinodental.images.inputs import find_images
from dinodental.images.reading import image_size
from dinodental.run import Run, saved_weights
from dinodental.structures.records import Dataset, Record
from dinodental.structures.task_names import PRETRAIN
from dinodental.training.devices import Devices
from dinodental.training.preparation import Data, start_training

DEFAULT_RECIPE = "caries-detr"
PICTURES = 12


@takes(PretrainArguments)
def pretrain(recipe: PretrainArguments) -> None:
    run, out, inputs, resume = Run(recipe.out), recipe.out, recipe.images, recipe.resume
    if not (resume and run.exists()):
        run.require_unused()
        if recipe.init and saved_weights(recipe.init)[0].info().task != PRETRAIN:
            raise UserError(f"{recipe.init}: is not a pre-training, and `pretrain --init` takes only those.")
        recipe = recipe if recipe.init else replace(recipe, config=recipe.config or DEFAULT_RECIPE)
    records = [Record(image.path, image.name, image_size(image.path)) for image in find_images(inputs)]
    dataset = Dataset(some(inputs), "images", [], {"train": records}, (PRETRAIN,))
    start_training(Data(dataset, recipe.patient), run, replace(recipe, task=PRETRAIN), Devices(recipe.gpus), resume)
    if not comm.is_main_process():
        return
    held_out = set(run.private().get("splits", {}).get("val", ()))
    photos = [record.path for record in records if record.name in held_out][:PICTURES]
    pictures = PredictArguments(out, photos or [records[0].path], run.validation, device=recipe.device or "auto")
    predict_images(replace(pictures, overwrite=True), find_images(pictures.inputs))
    say(f"To see what it has learnt, open {run.validation / 'index.html'}")
    say(f"To start from it: dinodental train DATA --init {out} --out RUN")
