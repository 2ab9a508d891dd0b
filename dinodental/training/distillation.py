"""Distillation: another run labels the unlabelled images, and shows the student's encoder which places are alike."""

from dataclasses import dataclass

import torch
from detectron2.config import CfgNode
from torch import Tensor, nn
from torch.nn import functional as F

from dinodental.data.loading.batches import Batches, Sample
from dinodental.errors import UserError, some
from dinodental.inference.model import Model
from dinodental.modeling.backend import TorchBackend
from dinodental.modeling.encoder import STAGE_STRIDES, StageEncoder
from dinodental.modeling.saved import find_encoder
from dinodental.run import Run, saved_weights
from dinodental.structures.names import name_key
from dinodental.structures.task_names import DETECT, INSTANCE
from dinodental.training.building import open_model
from dinodental.training.self_training import SelfTraining

EVERY = 4  # of so many samples, the teacher's encoder sees one, as it takes about as long as the student's whole step


def require_fitting_teacher(run: Run, task: str, classes: list[str]) -> None:
    info = run.info()
    if info.task != task and (info.task, task) != (INSTANCE, DETECT):
        raise UserError(f"--teacher {run.folder}: is a run for {info.task}, and cannot teach {task}. Give its --task.")
    if sorted(map(name_key, info.classes)) != sorted(map(name_key, classes)):
        raise UserError(
            f"--teacher {run.folder}: has the classes {some(info.classes, 6)}, and the data has {some(classes, 6)}. "
            "Make them the same with --classes."
        )


def open_teacher(cfg: CfgNode) -> Model:
    run, weights = saved_weights(cfg.TEACHER.RUN)
    return open_model(run, weights, run.config(), cfg.MODEL.DEVICE)


def affinities(features: Tensor) -> Tensor:
    """The cosine between the centred features of each pair of places of a (C, H, W) map. Two encoders' can be compared
    whatever their widths, so the student needs no extra layer."""
    rows = features.float().flatten(1).T
    rows = F.normalize(rows - rows.mean(0), dim=1)
    return rows @ rows.T


@dataclass
class Distillation(SelfTraining):
    model: Model  # the teacher

    def second_stage(self, steps: int) -> int:
        return 0

    def teacher(self, batches: Batches, steps: int) -> Model:
        return self.model

    def losses(self, network: nn.Module, samples: list[Sample]) -> dict[str, Tensor]:
        encoder, weight = find_encoder(network)[1], self.cfg.TEACHER.FEATURE_WEIGHT
        if not (weight and isinstance(encoder, StageEncoder)):
            return network(samples)
        probed: list[Tensor] = []
        with encoder.probe.register_forward_hook(lambda module, inputs, output: probed.append(output)):
            losses = network(samples)
        total = probed[0].new_zeros((), dtype=torch.float32)
        for sample, features in zip(samples, probed[0], strict=True):
            if sample["place"].slot % EVERY == 0 and features.ndim == 3:  # a classifier has no map
                total = total + self._feature_loss(sample["image"], features.permute(2, 0, 1))
        return losses | {"loss_teacher": weight * EVERY * total / len(samples)}

    def _feature_loss(self, image: Tensor, features: Tensor) -> Tensor:
        """``features`` are the student's at stride 16, of the (3, H, W) image with the batch's padding."""
        (backend,), (member,) = self.model.backends, self.model.spec.members
        assert isinstance(backend, TorchBackend)
        height, width = image.shape[-2:]
        shown = min(member.whole_size((width, height)), (width, height))
        sides = [max(1, round(side / STAGE_STRIDES[-1])) * STAGE_STRIDES[-1] for side in reversed(shown)]
        with torch.no_grad():
            pixels = F.interpolate(image[None].float(), sides, mode="bilinear", antialias=True)
            theirs = find_encoder(backend.network)[1].maps(pixels)[-1][0]
        own = features[:, : -(-height // STAGE_STRIDES[2]), : -(-width // STAGE_STRIDES[2])]
        own = F.interpolate(own[None].float(), theirs.shape[-2:], mode="bilinear")[0]
        return F.mse_loss(affinities(own), affinities(theirs))
