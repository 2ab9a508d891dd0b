"""Several processes, signals, a full disk and a shared folder."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
import torch
from helpers import REPOSITORY, TASKS, TINY, figures, refused, train_tiny
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dinodental
from dinodental import run as run_module
from dinodental.data.drawn import write_mouths
from dinodental.errors import Stopped
from dinodental.training.trainer import Trainer

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(REPOSITORY / "tests")}


def test_two_ranks_train_every_model_to_equal_weights_and_score_as_one(tmp_path, mouths):
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=localhost:0",
        "--local-addr=127.0.0.1",
    ]
    write_mouths(tmp_path / "bare", {"train": 3}, seed=5)
    script = [REPOSITORY / "tests/training/two_ranks.py", mouths().parent, tmp_path]
    done = subprocess.run([*torchrun, *script], capture_output=True, text=True, env=ENVIRONMENT, timeout=300)
    assert done.returncode != 0 and "rank 1 gives up" in done.stderr, (
        done.stderr
    )  # its last act, which must stop rank 0 too
    assert done.stdout.count("The run is in") == len(TASKS)
    for name in (*TASKS[1:], "detr"):
        torch.testing.assert_close(
            *(load_file(tmp_path / f"{name}{rank}.safetensors") for rank in (0, 1)), atol=0, rtol=0
        )
        sharded = json.loads((tmp_path / name / "metrics.json").read_text().splitlines()[-1])
        alone = dinodental.evaluate(tmp_path / name, mouths(name))
        group = next(iter(alone))
        assert figures(tmp_path / name / "val")["confusion"] == alone["confusion"]
        for key, value in alone[group].items():
            assert sharded.get(f"{group}/{key}") == pytest.approx(value, abs=0.01), (name, key)


def test_a_run_that_is_killed_twice_ends_as_one_that_is_left_alone(tmp_path, mouths):
    settings = {
        **TINY,
        "SOLVER.MAX_ITER": 40,
        "TEST.EVAL_PERIOD": 20,
        "SOLVER.CHECKPOINT_SECONDS": 0,
        "DATALOADER.NUM_WORKERS": 1,
    }
    whole, run = train_tiny(mouths(), tmp_path / "whole", settings), tmp_path / "killed"
    script = f"from helpers import *; train_tiny({str(mouths())!r}, {str(run)!r}, {settings!r}, resume=True)"
    for steps in (3, 22):
        process = subprocess.Popen([sys.executable, "-c", script], env=ENVIRONMENT)
        while process.poll() is None and not (
            (run / "run.json").exists() and json.loads((run / "run.json").read_text())["steps"] >= steps
        ):
            time.sleep(0.005)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    train_tiny(mouths(), run, settings, resume=True)
    for name in ("last.safetensors", "model.safetensors"):
        assert (run / name).read_bytes() == (whole / name).read_bytes()


def at_step(monkeypatch, step, action):
    run_step = Trainer.run_step
    monkeypatch.setattr(Trainer, "run_step", lambda self: (self.iter == step and action(), run_step(self)))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_step_and_leaves_a_checkpoint(tmp_path, mouths, monkeypatch, command, number):
    before = signal.getsignal(number)
    at_step(monkeypatch, 1, lambda: os.kill(os.getpid(), number))
    with pytest.raises(Stopped, match="after step 2"):
        train_tiny(mouths(), tmp_path, {"SOLVER.MAX_ITER": 6}, task="multilabel")
    assert signal.getsignal(number) == before
    at_step(monkeypatch, 3, lambda: os.kill(os.getpid(), number))
    status, printed, _ = command("train", mouths(), "--out", tmp_path, "--resume")
    assert status == 128 + number and "Resuming at step 2" in printed and "Stopped after step 4" in printed


def test_a_full_disk_keeps_the_last_checkpoint(tmp_path, mouths, monkeypatch, capsys):
    def fill(path, content):
        path.write_text("part")
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, refused("cannot be written .No space left"):
        at_step(patch, 3, lambda: patch.setattr(type(tmp_path), "write_bytes", fill))
        train_tiny(mouths(), tmp_path, {"SOLVER.MAX_ITER": 6}, task="multilabel")
    dinodental.train(mouths(), tmp_path, resume=True)
    assert "Resuming at step 3" in capsys.readouterr().out and not list(tmp_path.glob(".*.partial"))


def test_a_kill_at_either_end_of_a_run_can_be_resumed(tmp_path, mouths, runs):
    (tmp_path / "config.yaml").write_text((runs("multilabel") / "config.yaml").read_text())  # before run.json
    report = train_tiny(mouths(), tmp_path, task="multilabel", resume=True) / "val/report.html"
    report.unlink()  # after the last checkpoint
    assert dinodental.train(mouths(), tmp_path, resume=True) and report.exists()


def test_two_trainings_cannot_share_a_folder(tmp_path, mouths, monkeypatch):
    def second():
        with refused("another training is using it"):
            dinodental.train(mouths(), tmp_path, resume=True)

    monkeypatch.setattr(run_module, "LOCK_SECONDS", 0.1)
    at_step(monkeypatch, 1, second)
    assert json.loads((train_tiny(mouths(), tmp_path, task="multilabel") / "run.json").read_text())["steps"] == 2


@pytest.mark.parametrize(("room", "file"), [(0, "metrics.json"), (None, "events.out")])
def test_a_disk_that_fills_under_the_logs_gets_a_message(tmp_path, mouths, monkeypatch, capsys, room, file):
    """The system itself refuses to let a file grow past ``room`` bytes. None leaves room for ``metrics.json`` alone."""
    resource = pytest.importorskip("resource")
    limits, threads, failures = resource.getrlimit(resource.RLIMIT_FSIZE), set(threading.enumerate()), []

    def fill():
        size = next(tmp_path.glob("events.out*")).stat().st_size if room is None else room
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))

    monkeypatch.setattr(threading, "excepthook", failures.append)
    settings = {"SOLVER.MAX_ITER": 4, "TEST.EVAL_PERIOD": 2, "SOLVER.CHECKPOINT_PERIOD": 1}
    with monkeypatch.context() as patch, refused(f"{file}.*: cannot be written .*--resume"):
        at_step(patch, 2, fill)
        try:
            train_tiny(mouths(), tmp_path, settings, task="multilabel")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not failures and set(threading.enumerate()) <= threads
    dinodental.train(mouths(), tmp_path, resume=True)
    logged = [json.loads(line) for line in (tmp_path / "metrics.json").read_text().splitlines()]
    shown = EventAccumulator(str(tmp_path)).Reload().Scalars("total_loss")
    assert [event.step for event in shown] == [line["iteration"] for line in logged] == [0, 1, 2, 3]
    assert [event.value for event in shown] == pytest.approx([line["total_loss"] for line in logged])
