"""The checkpoint that ``--resume`` goes on from. It holds tensors and plain values only, and is loaded safely."""

import io
import json
import pickle
import signal
import threading
import time
from typing import Any

import torch
from detectron2.engine import HookBase
from detectron2.utils import comm

from dinodental.data.loading.batches import STOP_SIGNALS
from dinodental.errors import Stopped, UserError
from dinodental.files import read_text, replacing, write_text
from dinodental.modeling.saved import load_weights, own_weights, save_weights
from dinodental.run import Run, RunInfo
from dinodental.training.trainer import Trainer


def is_due(trainer: Trainer, *periods: int) -> bool:
    """Whether the step that just ended is a stage's last, or completes one of the periods. A period of 0 is never."""
    done = trainer.iter + 1
    ends = (trainer.schedule.second_stage, trainer.max_iter)
    return done in ends or any(period and done % period == 0 for period in periods)


class Checkpoints(HookBase):
    """Saves the checkpoint, ``last.safetensors`` and ``run.json`` at each of the periods, after so many seconds, and
    at the end. Ctrl-C or SIGTERM ends the training after the present step and a checkpoint; a second one, at once."""

    def __init__(self, run: Run, info: RunInfo, periods: tuple[int, ...], seconds: float) -> None:
        self.run, self.info, self.periods, self.seconds = run, info, periods, seconds
        self.signal = 0
        self.handlers: dict[int, Any] = {}

    def before_train(self) -> None:
        self.saved = time.monotonic()
        self.began = self.saved - self.info.training_seconds
        if threading.current_thread() is threading.main_thread():
            self.handlers = {number: signal.signal(number, self._ask_to_stop) for number in STOP_SIGNALS}

    def _ask_to_stop(self, number: int, frame: Any) -> None:
        if self.signal and comm.get_world_size() == 1:  # torchrun passes on what its processes have had already
            raise Stopped("Stopped at once. --resume goes on from the checkpoint before.", number)
        self.signal = number

    def after_train(self) -> None:
        for number, handler in self.handlers.items():
            signal.signal(number, handler)

    def after_step(self) -> None:
        stop = max(comm.all_gather(self.signal))
        is_late = time.monotonic() - self.saved >= self.seconds
        if comm.is_main_process() and (stop or is_late or is_due(self.trainer, *self.periods)):
            self._save()
        if stop:
            comm.synchronize()
            raise Stopped(f"Stopped after step {self.trainer.iter + 1}. Add --resume to go on from there.", stop)

    def _save(self) -> None:
        self.info.steps = self.trainer.iter + 1
        self.info.training_seconds = round(time.monotonic() - self.began, 2)
        save_weights(self.trainer.model, self.run.last_weights)
        state = {
            "model": own_weights(self.trainer.model),
            "optimizer": self.trainer.optimizer.state_dict()["state"],
            "method": self.trainer.method.state(),
            "steps": self.info.steps,
            "training_seconds": self.info.training_seconds,
        }
        buffer = io.BytesIO()  # so that a full disk is an OSError, not an error from inside torch
        torch.save(state, buffer)
        with replacing(self.run.checkpoint) as temporary:
            temporary.write_bytes(buffer.getbuffer())
        self.run.save_info(self.info)
        self.saved = time.monotonic()


def restore(trainer: Trainer, run: Run, info: RunInfo) -> int:
    """Puts the trainer and ``info`` back as they were at the checkpoint, and returns the steps done by then."""
    if not run.checkpoint.exists():
        if info.steps:
            raise UserError(
                f"{run.checkpoint}: is missing, so the run cannot go on. Start a new one with --init {run.folder}."
            )
        return 0
    try:
        state: dict[str, Any] = torch.load(run.checkpoint, map_location="cpu", weights_only=True)
        load_weights(trainer.model, state["model"], run.checkpoint)
        trainer.optimizer.load_state_dict({**trainer.optimizer.state_dict(), "state": state["optimizer"]})
        trainer.method.restore(state.get("method", {}))
        info.steps, info.training_seconds = state["steps"], state["training_seconds"]
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, TypeError, ValueError):
        raise UserError(f"{run.checkpoint}: is damaged. Start a new run with --init {run.folder}.") from None
    return info.steps


def trim_metrics(run: Run, steps: int) -> None:
    """Removes from ``metrics.json`` the steps that will be done again, and a last line that was cut short."""
    if run.metrics.exists():
        lines = [line for line in read_text(run.metrics).splitlines(keepends=True) if line.endswith("\n")]
        write_text(run.metrics, "".join(line for line in lines if json.loads(line)["iteration"] < steps))
