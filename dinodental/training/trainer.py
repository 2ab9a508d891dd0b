"""The training step, on Detectron2's ``TrainerBase``."""

import gc
import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.engine import TrainerBase
from detectron2.utils import comm
from torch import Tensor, nn

from dinodental.console import warn
from dinodental.data.loading.batches import Batches, Sample
from dinodental.errors import UserError, some
from dinodental.modeling.precision import autocast, send, trains_in_fp16
from dinodental.modeling.private_runtime import stop_workers
from dinodental.modeling.saved import find_encoder
from dinodental.training.cpu import tuned_cpu
from dinodental.training.memory import MemorySaver, is_out_of_memory
from dinodental.training.methods import Method
from dinodental.training.sharing import Share, add_up_gradients, copy_first_weights
from dinodental.training.solver import Schedule, build_optimizer

type Losses = dict[str, float]

# TrainerBase logs every exception before raising it, which would print a traceback for a user's mistake.
logging.getLogger("detectron2.engine.train_loop").addHandler(logging.NullHandler())


class Trainer(TrainerBase):
    """Trains any model that takes a list of samples and returns a dict of losses.

    No step is skipped: one that runs out of memory, or overflows in fp16, is taken again on all devices.
    """

    def __init__(self, cfg: CfgNode, model: nn.Module, batches: Batches, method: Method | None = None) -> None:
        super().__init__()
        self.cfg, self.model, self.batches, self.method = cfg, model, batches, method or Method()
        self.device = next(model.parameters()).device
        self.memory = MemorySaver(cfg, find_encoder(model)[1])
        self.scaler = torch.GradScaler(enabled=trains_in_fp16(cfg, self.device))
        self.optimizer = build_optimizer(cfg, model)
        schedule = Schedule.from_config(cfg, batches.steps_per_epoch)
        self.schedule = replace(schedule, second_stage=self.method.second_stage(schedule.steps))
        self.loader: Iterator[list[Sample] | UserError] = iter(())
        copy_first_weights(model)

    def fit(self, start: int = 0) -> None:
        self.method.prepare(start, self.schedule.steps, self.batches)
        self._load_from(start)
        self.model.train()
        try:
            with tuned_cpu():
                self.train(start, self.schedule.steps)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            raise self.memory.outside_the_passes(self.iter + 1) from None
        finally:
            stop_workers(self.loader)

    def _load_from(self, step: int) -> None:
        stop_workers(self.loader)
        steps, workers = range(step, self.schedule.steps), self.cfg.DATALOADER.NUM_WORKERS
        self.loader = self.batches.load(steps, workers, pinned=self.device.type == "cuda")

    def run_step(self) -> None:
        if self.method.prepare(self.iter, self.schedule.steps, self.batches):
            self._load_from(self.iter)
        batch = next(self.loader)
        if isinstance(batch, UserError):
            raise batch
        share = Share.of(batch, self.model, self._seed(rank=0))
        losses, norm = self._finite_gradients(share)
        rate = self.schedule.set_rates(self.optimizer, self.iter)
        self.optimizer.step()
        self.storage.put_scalars(total_loss=sum(losses.values()), grad_norm=norm, **losses)
        self.storage.put_scalar("lr", rate, smoothing_hint=False)

    def _finite_gradients(self, share: Share) -> tuple[Losses, float]:
        """Leaves the whole batch's clipped gradient in the model, and returns its losses and its norm."""
        while True:
            losses = self._gradients_that_fit(share)
            if math.isfinite(sum(losses.values())):
                add_up_gradients(self.model)
                norm = self._clip()
                if math.isfinite(norm):
                    return losses, norm
                if self.scaler.get_scale() > 1:  # it has just halved its scale
                    continue
            if not self.scaler.is_enabled():
                raise UserError(
                    f"The loss is not finite at step {self.iter + 1}, on {some(share.files, 8)}.\n"
                    "Check those images and their labels, or lower SOLVER.BASE_LR. The last checkpoint is kept."
                )
            self.scaler = torch.GradScaler(enabled=False)
            warn(
                f"step {self.iter + 1} is not finite in fp16, and this GPU has no bf16. "
                "Training goes on in fp32, which is slower and takes more memory."
            )

    def _clip(self) -> float:
        clip = self.cfg.SOLVER.CLIP_GRADIENTS
        self.scaler.unscale_(self.optimizer)
        self.scaler.update()
        limit = clip.CLIP_VALUE if clip.ENABLED else math.inf
        return nn.utils.clip_grad_norm_(self.model.parameters(), limit, clip.NORM_TYPE).item()

    def _gradients_that_fit(self, share: Share) -> Losses:
        """Leaves this device's part of the gradient in the model, and returns the whole batch's losses."""
        parts = comm.all_gather(self._try_gradients(share))
        while None in parts:
            if not self.memory.save_more(len(share.samples)):
                raise self.memory.exhausted(self.iter + 1)
            gc.collect()  # the failed pass's activations
            parts = comm.all_gather(self._try_gradients(share))
        totals: Losses = defaultdict(float)
        for part in parts:
            for name, loss in part.items():
                totals[name] += loss
        return totals

    def _try_gradients(self, share: Share) -> Losses | None:
        """None if the device runs out of memory."""
        try:
            return self._gradients(share)
        except FloatingPointError:  # a detector meets the NaN in its boxes, before there is a loss
            return {"loss": math.nan}
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            return None

    def _gradients(self, share: Share) -> Losses:
        torch.manual_seed(self._seed(comm.get_rank()))
        self.optimizer.zero_grad()
        totals: dict[str, Tensor] = {}
        for piece, weight in share.pieces(self.memory.pieces):
            samples = [{**sample, "image": send(sample["image"], self.device)} for sample in piece]
            losses = {name: weight * loss for name, loss in self._losses(samples).items()}
            self.scaler.scale(torch.stack(list(losses.values())).sum()).backward()
            for name, loss in losses.items():
                totals[name] = totals.get(name, 0) + loss.detach()
        return dict(zip(totals, torch.stack(list(totals.values())).tolist(), strict=True))

    def _losses(self, samples: list[Sample]) -> dict[str, Tensor]:
        with torch.autocast("cuda", torch.float16) if self.scaler.is_enabled() else autocast(self.cfg, self.device):
            return self.method.losses(self.model, samples)

    def _seed(self, rank: int) -> int:
        return int(np.random.SeedSequence([self.cfg.SEED, self.iter, rank]).generate_state(1)[0])
