"""Runs ``predict`` unbroken, killed twice, and on two ranks with torchrun's variables, and prints the exit statuses.

The processes are forked from this one, so that torch is imported once.
"""

import json
import os
import signal
import socket
import sys
import time
from multiprocessing import get_context
from pathlib import Path

from dinodental import load
from dinodental.cli import main
from dinodental.inference.image_files import ImageFiles

run, folder = sys.argv[1], Path(sys.argv[2])
load(run, device="cpu")  # which makes the imports that wait for a first model
write, predict = ImageFiles.write, ImageFiles.predict


def command(out, *options, kill_at=None, rank=None):
    def write_and_die(self, key, image, *arguments):
        result = write(self, key, image, *arguments)
        if image.stem == str(kill_at):  # with its pictures written, and its result not
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    def predict_in_turn(self, read):
        with (folder / f"rank{rank}.log").open("a") as log:
            log.write(".")
        while not (folder / f"rank{1 - rank}.log").exists():
            time.sleep(0.01)
        return predict(self, read)

    ImageFiles.write = write_and_die
    if rank is not None:
        ImageFiles.predict = predict_in_turn
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", MASTER_ADDR="127.0.0.1")
    sys.argv = ["dinodental", "predict", run, str(folder / "in"), "--out", str(folder / out), *options]
    sys.argv += ["--device", "cpu", "--save-labels", "yolo", "--threshold", "0.1"]
    main()


def start(*arguments, **options):
    process = get_context("fork").Process(target=command, args=arguments, kwargs=options, daemon=True)
    process.start()
    return process


def status(process):
    process.join(120)
    return process.exitcode


statuses = {"unbroken": [status(start("unbroken"))]}
statuses["killed"] = [
    status(start("killed", kill_at=2)),
    status(start("killed", "--resume", kill_at=5)),
    status(start("killed", "--resume")),
]
with socket.create_server(("127.0.0.1", 0)) as free:
    os.environ["MASTER_PORT"] = str(free.getsockname()[1])
statuses["ranks"] = [status(process) for process in [start("ranks", rank=0), start("ranks", rank=1)]]
print(json.dumps(statuses))
