"""One training step of a tiny model, with no run folder."""

from dataclasses import replace

import torch
from detectron2.utils.events import EventStorage
from helpers import DETR, TINY, TINY_VIT, read

from dinodental.config import find_config, load_config, override
from dinodental.data.loading.batches import Batches
from dinodental.training.building import build_network
from dinodental.training.task import get_task
from dinodental.training.trainer import Trainer

SETTINGS = {**TINY, "MODEL.ENCODER.ARGS": {**TINY_VIT, "depth": 1}, "SOLVER.MAX_ITER": 1}
FP32 = {"SOLVER.AMP.ENABLED": False}
RESNET = {"MODEL.ENCODER.ARGS": {"layers": [1, 1, 1, 1], "channels": [8, 8, 8, 8]}}
MODELS = {  # every kind: its task, its config, and the settings that make it tiny
    "mask-rcnn": ("instance", "default", {}),
    "cascade-rcnn": ("detect", "caries_detr/cascade_rcnn", RESNET),
    "retinanet": ("detect", "caries_detr/retinanet", RESNET | {"MODEL.RETINANET.NUM_CONVS": 1}),
    "upernet": ("semantic", "default", {}),
    "classifier": ("multilabel", "default", {}),
    "caries-detr": ("instance", "caries-detr-quick", DETR),
    "pretrainer": ("pretrain", "caries-detr-quick", DETR),
}


def uneven_records(data):
    """Four images, with 9, 0, 1 and 3 objects."""
    pairs = zip(read(data).splits["train"], (9, 0, 1, 3), strict=False)
    return [replace(record, annotations=record.annotations[:count]) for record, count in pairs]


def tiny_trainer(records, task, config, settings):
    """Its first batch is loaded, in ``trainer.first``."""
    cfg = load_config(find_config(config, task))
    sizes = {"INPUT.MIN_SIZE_TRAIN": [48], "INPUT.MAX_SIZE_TRAIN": 96, "SOLVER.IMS_PER_BATCH": 4}
    override(cfg, SETTINGS | sizes | settings | {"TASK": task}, "test")
    default = get_task(task).architecture
    cfg.MODEL.META_ARCHITECTURE = default if task == "pretrain" else cfg.MODEL.META_ARCHITECTURE or default
    get_task(task).configure(cfg, 2)
    torch.manual_seed(0)
    trainer = Trainer(cfg, build_network(cfg), Batches(cfg, records, ["Tooth", "Caries"], get_task(task).targets))
    trainer.first = trainer.batches[0]
    trainer.loader = iter([trainer.first])
    return trainer


def take_step(trainer):
    """The losses, and the gradient before clipping as one vector."""
    trainer.cfg.SOLVER.CLIP_GRADIENTS.ENABLED = False
    with EventStorage() as trainer.storage:
        trainer.run_step()
    losses = {name: value for name, (value, _) in trainer.storage.latest().items() if name.startswith("loss")}
    return losses, torch.cat([p.grad.flatten() for p in trainer.model.parameters() if p.requires_grad])
