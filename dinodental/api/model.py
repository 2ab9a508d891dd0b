"""A trained model, as ``load`` returns it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.modeling import META_ARCH_REGISTRY
from detectron2.utils import comm
from PIL import Image
from torch import nn

from dinodental.console import track
from dinodental.data.images import ImageSource, read_image
from dinodental.data.records import Category, Record
from dinodental.errors import UserError
from dinodental.evaluation.predictions import Scores
from dinodental.modeling.names import weights_for
from dinodental.modeling.precision import autocast, choose_device
from dinodental.modeling.saved import find_encoder, load_weights
from dinodental.modeling.weight_files import read_weights
from dinodental.run import Run, RunInfo
from dinodental.tasks import Task, get_task

SHOWN_FROM = 0.5  # the score from which a finding is drawn, where the run has no threshold of its own


@dataclass
class Model:
    """A network with what it needs to read images. ``predict``, ``draw``, ``classes`` and ``task`` are public."""

    cfg: CfgNode
    network: nn.Module
    info: RunInfo

    @property
    def task(self) -> str:
        return self.info.task

    @property
    def classes(self) -> list[str]:
        return self.info.classes

    def predict(self, image: ImageSource, *, threshold: float | None = None) -> Any:
        """The task's prediction for a path, a Pillow image or an RGB array, in that image's pixels."""
        task = get_task(self.task)
        with torch.no_grad(), autocast(self.cfg, next(self.network.parameters()).device):
            prediction = task.predict(self.network, self.cfg, read_image(image), self.classes)
        return prediction if threshold is None else task.limit(prediction, threshold)

    def draw(self, image: ImageSource, prediction: Any, *, threshold: float | None = None) -> Image.Image:
        """The picture that the ``predict`` command would make of ``prediction``."""
        return get_task(self.task).draw(read_image(image), prediction, thresholds(self.info, threshold))[0]


def thresholds(info: RunInfo, given: float | None) -> dict[str, float]:
    return {name: info.thresholds.get(name, SHOWN_FROM) if given is None else given for name in info.classes}


def categories(info: RunInfo) -> list[Category]:
    return [Category(name, number) for name, number in zip(info.classes, info.class_ids, strict=True)]


def build_network(cfg: CfgNode) -> nn.Module:
    """The model of a resolved config, on its device, with pretrained weights in the encoder alone."""
    device = choose_device(cfg.MODEL.DEVICE)
    if cfg.MODEL.META_ARCHITECTURE not in META_ARCH_REGISTRY:
        raise UserError(f"MODEL.META_ARCHITECTURE: no model is registered as {cfg.MODEL.META_ARCHITECTURE}.")
    return META_ARCH_REGISTRY.get(cfg.MODEL.META_ARCHITECTURE)(cfg).to(device)


def require_same_base(network: nn.Module, cfg: CfgNode, run: Run, info: RunInfo) -> None:
    """Unless the run holds its whole encoder, as a fine-tuned one does."""
    if (
        run.config().MODEL.ENCODER.TUNING != "finetune"
        and find_encoder(network)[1].base_digest != info.base_weights["digest"]
    ):
        raise UserError(
            f"{cfg.MODEL.ENCODER.WEIGHTS}: these are not the base weights that {run.folder} was trained on (the digest "
            f"differs). Give the original {info.base_weights['name']} with --backbone."
        )


def saved_weights(path: str | Path) -> tuple[Run, Path]:
    """The run and the weight file that a run folder, or a weight file in one, stands for."""
    path = Path(path)
    run = Run(path.parent if path.is_file() and path.suffix == ".safetensors" else path)
    run.info()
    if run.folder == path and not run.best_weights.exists():
        raise UserError(
            f"{run.best_weights}: is missing. If training stopped before it validated, go on with --resume."
        )
    return run, run.best_weights if run.folder == path else path


def load(run: str | Path, *, device: str = "auto", backbone: str | Path | None = None) -> Model:
    """Opens a run folder with its best weights, or with the weight file in it that ``run`` names.

    ``backbone`` says where the base weights of a frozen or LoRA run are, if they have moved.
    """
    folder, weights = saved_weights(run)
    return open_model(folder, weights, folder.config(), device, backbone)


def open_model(run: Run, weights: Path, cfg: CfgNode, device: str, backbone: str | Path | None = None) -> Model:
    info, encoder = run.info(), cfg.MODEL.ENCODER
    cfg.MODEL.DEVICE = device
    if encoder.TUNING == "finetune" or encoder.WEIGHTS == "random":  # the run holds every tensor
        encoder.WEIGHTS = "random"
    elif backbone:
        encoder.WEIGHTS = weights_for(str(backbone))
    network = build_network(cfg)
    require_same_base(network, cfg, run, info)
    load_weights(network, read_weights(weights), weights)
    return Model(cfg, network.eval(), info)


def score_model(model: Model, task: Task, records: Sequence[Record], classes: Sequence[str]) -> Scores:
    """Each device predicts its share of the images; the main one returns the scores, and the others nothing."""
    share = list(enumerate(records))[comm.get_rank() :: comm.get_world_size()]
    compared = [
        (index, task.compare(record, model.predict(record.path), len(classes)))
        for index, record in (track(share, "Scoring") if comm.is_main_process() else share)
    ]
    gathered = sorted((pair for part in comm.gather(compared) for pair in part), key=lambda pair: pair[0])
    return task.score([item for _, item in gathered], classes) if comm.is_main_process() else {}
