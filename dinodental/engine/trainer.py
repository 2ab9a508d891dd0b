"""The training step, on Detectron2's ``TrainerBase``."""

import logging
import math
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.engine import TrainerBase
from detectron2.utils import comm
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from dinodental.data.batches import Batches, Sample
from dinodental.engine.cpu import tuned_cpu
from dinodental.engine.solver import Schedule, build_optimizer
from dinodental.errors import UserError, some
from dinodental.modeling.precision import autocast

# TrainerBase logs every exception before raising it, which would print a traceback for a user's mistake.
logging.getLogger("detectron2.engine.train_loop").addHandler(logging.NullHandler())


class Trainer(TrainerBase):
    """Trains any model that takes a list of samples and returns a dict of losses."""

    def __init__(self, cfg: CfgNode, model: nn.Module, batches: Batches) -> None:
        super().__init__()
        self.cfg, self.model, self.batches = cfg, model, batches
        self.device = next(model.parameters()).device
        self.optimizer = build_optimizer(cfg, model)
        self.schedule = Schedule.from_config(cfg, batches.steps_per_epoch)
        self.parallel = DistributedDataParallel(model, broadcast_buffers=False) if comm.get_world_size() > 1 else None
        self.loader: Iterator[list[Sample]] = iter(())

    def fit(self, start: int = 0) -> None:
        self.loader = self.batches.load(range(start, self.schedule.steps), self.cfg.DATALOADER.NUM_WORKERS)
        self.model.train()
        try:
            with tuned_cpu():
                self.train(start, self.schedule.steps)
        except (MemoryError, RuntimeError) as error:
            if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "allocate memory" not in str(error):
                raise
            raise UserError(
                f"Step {self.iter + 1} ran out of memory. Lower --size or --batch, or add --resume and split each "
                f"batch with --set SOLVER.ACCUMULATE={2 * self.cfg.SOLVER.ACCUMULATE}. The last checkpoint is kept."
            ) from None

    def run_step(self) -> None:
        solver, batch = self.cfg.SOLVER, next(self.loader)
        torch.manual_seed(int(np.random.SeedSequence([self.cfg.SEED, self.iter, comm.get_rank()]).generate_state(1)[0]))
        rate = self.schedule.learning_rate(self.iter)
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["factor"]

        self.optimizer.zero_grad()
        totals: dict[str, Any] = {}
        size = math.ceil(len(batch) / solver.ACCUMULATE)
        for start in range(0, len(batch), size):
            piece, is_last = batch[start : start + size], start + size >= len(batch)
            with self.parallel.no_sync() if self.parallel and not is_last else nullcontext():
                losses = {name: loss * len(piece) / len(batch) for name, loss in self._losses(piece).items()}
                torch.stack(list(losses.values())).sum().backward()
            totals = {name: totals.get(name, 0) + loss.item() for name, loss in losses.items()}

        clip = solver.CLIP_GRADIENTS
        limit = clip.CLIP_VALUE if clip.ENABLED else math.inf
        norm = nn.utils.clip_grad_norm_(self.model.parameters(), limit, clip.NORM_TYPE).item()
        if not math.isfinite(norm + sum(totals.values())):
            raise self._diverged(batch)
        self.optimizer.step()
        self.storage.put_scalars(total_loss=sum(totals.values()), grad_norm=norm, **totals)
        self.storage.put_scalar("lr", rate, smoothing_hint=False)

    def _losses(self, samples: list[Sample]) -> dict[str, torch.Tensor]:
        try:
            with autocast(self.cfg, self.device):
                return (self.parallel or self.model)(samples)
        except FloatingPointError:  # a detector meets the NaN in its boxes, before there is a loss
            raise self._diverged(samples) from None

    def _diverged(self, samples: list[Sample]) -> UserError:
        return UserError(
            f"The loss is not finite at step {self.iter + 1}, on {some((s['file_name'] for s in samples), 8)}.\n"
            "Check those images and their labels, or lower SOLVER.BASE_LR. The last checkpoint is kept."
        )
