"""Started by torchrun: trains each model, with rank 1 seeing no object, and saves each rank's weights."""

import os
import sys
from dataclasses import replace
from pathlib import Path

from helpers import DETR, TASKS, train_tiny

from dinodental.data.loading.batches import Batches
from dinodental.modeling.saved import save_weights
from dinodental.training.trainer import Trainer

data, out = map(Path, sys.argv[1:])
rank, sample, fit = int(os.environ["RANK"]), Batches.sample, Trainer.fit
SETTINGS = {"SOLVER.AMP.ENABLED": False, "SOLVER.MAX_ITER": 3}
if rank:
    Batches.sample = lambda self, record, *rest: sample(self, replace(record, annotations=()), *rest)

for name in (*TASKS[1:], "detr"):  # instance has all the parts of detect
    path = out / f"{name}{rank}.safetensors"
    Trainer.fit = lambda self, start, path=path: (fit(self, start), save_weights(self.model, path))
    options = {"config": "caries-detr-quick"} if name == "detr" else {"task": name}
    train_tiny(
        data / ("folders" if name == "classify" else "polygons"),
        out / name,
        SETTINGS | {"TEST.KEEP_BEST": name != "multilabel"} | (DETR if name == "detr" else {}),
        unlabelled=out / "bare" if name == "multilabel" else None,
        **options,
    )

if rank:
    Trainer.run_step = lambda self: sys.exit("rank 1 gives up")
train_tiny(data / "polygons", out / "failing", {"SOLVER.MAX_ITER": 10**6}, task="multilabel")
