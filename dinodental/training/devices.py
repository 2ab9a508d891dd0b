"""Starting a process for each device: through Detectron2's ``launch``, or as one of those that ``torchrun`` started."""

import atexit
import gc
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from detectron2.engine import launch
from detectron2.utils import comm
from torch import distributed

from dinodental.data.loading.batches import STOP_SIGNALS
from dinodental.errors import Stopped, UserError
from dinodental.modeling.precision import choose_device
from dinodental.modeling.private_runtime import release_gloo_group


def join_torchrun(device: str) -> None:
    """NCCL between GPUs, and gloo between CPUs. Without ``torchrun`` this does nothing."""
    if int(os.environ.get("WORLD_SIZE", "1")) > 1 and not distributed.is_initialized():
        on_gpu = choose_device(device).type == "cuda"
        if on_gpu:
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        distributed.init_process_group("nccl" if on_gpu else "gloo")
        atexit.register(leave_group)


def leave_group() -> None:
    """Ends gloo's threads, which abort the process if they free a tensor while Python shuts down.

    They end only with the last reference to their group, so destroying the group is not enough.
    """
    if distributed.is_initialized():
        gc.collect()  # a finished trainer, whose hooks refer back to it
        release_gloo_group()
        distributed.destroy_process_group()


def _pass_on(number: int, frame: Any) -> None:
    """The launching process waits, with the run's lock, until the others have written their checkpoint."""
    for child in multiprocessing.active_children():
        if child.pid:
            os.kill(child.pid, number)


def _stoppable(work: Callable[..., None], *arguments: Any) -> None:
    """A launched process's work. PyTorch would report one that was interrupted as one that succeeded."""
    status = 0
    try:
        work(*arguments)
    except KeyboardInterrupt as stop:
        status = 128 + (stop.signal if isinstance(stop, Stopped) else signal.SIGINT)
    leave_group()  # not after an error, when the others may still be waiting for this process
    if status:
        sys.exit(status)


@dataclass(frozen=True)
class Devices:
    """The arguments of Detectron2's ``launch``."""

    gpus: int = 1
    machines: int = 1
    machine_rank: int = 0
    url: str = "auto"

    def launch(self, work: Callable[..., None], *arguments: Any) -> None:
        if self.gpus * self.machines == 1:
            return work(*arguments)
        handlers = {number: signal.signal(number, _pass_on) for number in STOP_SIGNALS}
        try:
            launch(_stoppable, self.gpus, self.machines, self.machine_rank, self.url, args=(work, *arguments))
        except torch.multiprocessing.ProcessExitedException as error:
            if error.exit_code - 128 not in STOP_SIGNALS:
                raise
            raise Stopped("Stopped. Add --resume to go on from the last checkpoint.", error.exit_code - 128) from None
        except torch.multiprocessing.ProcessRaisedException as error:  # which holds only the text of the traceback
            _, is_users, message = str(error).rpartition(f"{UserError.__module__}.UserError: ")
            if not is_users:
                raise
            raise UserError(message.strip()) from None
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def check(self, name: str, batch: int = 0) -> None:
        if self.gpus < 1:
            raise UserError(f"--gpus {self.gpus}: must be at least 1. For a CPU, give --device cpu.")
        choose_device(name)
        launched = self.gpus * self.machines
        if launched > 1 and comm.get_world_size() > 1:
            raise UserError(f"--gpus {self.gpus}: torchrun has started the processes already. Leave --gpus out.")
        if launched > 1 and torch.cuda.device_count() < self.gpus:
            raise UserError(f"--gpus {self.gpus}: PyTorch finds {torch.cuda.device_count()} GPUs on this machine.")
        count = launched * comm.get_world_size()
        if count > 1 and name not in ("auto", "cuda") and (launched > 1 or name != "cpu"):
            raise UserError(f"--device {name}: does not go with several GPUs. Choose them with CUDA_VISIBLE_DEVICES.")
        if batch % count:
            raise UserError(
                f"--batch {batch}: cannot be shared equally among {count} devices. Give a multiple of {count}."
            )
