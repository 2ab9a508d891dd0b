"""The process behind the page's Train button: ``python -m dinodental.server.loop.job WORKSPACE DEVICE [BACKBONE...]``.

It trains the model that the ledger names, judges it, and leaves its outcome in a file. It stops at a checkpoint when
its standard input closes, which also happens when the server is killed.
"""

import os
import signal
import sys
import threading
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from dinodental.console import reporting_progress
from dinodental.errors import UserError
from dinodental.files import holding, write_json
from dinodental.run import Run
from dinodental.server.loop.ledger import KnownModel, Ledger, Outcome, Training
from dinodental.workspace.format import IMAGES, MODELS, read_description

PROGRESS, OUTCOME, LOG = ".progress", ".outcome", "training.log"
STOP_SECONDS = 15  # for the step in hand; after that it stops without a new checkpoint
CHECKPOINT_SECONDS = 60


def _stop_with_server() -> None:
    os.read(sys.stdin.fileno(), 1)
    for pause in (0, STOP_SECONDS):
        time.sleep(pause)
        signal.raise_signal(signal.SIGTERM)


def _first_options(workspace: Path, ledger: Ledger, training: Training) -> dict[str, Any]:
    start = ledger.named(training.start)
    init = start.location(workspace) if start else None
    settings: dict[str, Any] = {"SOLVER.CHECKPOINT_SECONDS": CHECKPOINT_SECONDS}
    if training.steps:
        settings |= {"SOLVER.MAX_ITER": training.steps, "TEST.EVAL_PERIOD": training.steps}
    replan = bool(init and Run(init).config().INPUT.PLAN)  # the first plan was made from very few labels
    task = read_description(workspace).task
    return {"task": task, "config": training.recipe, "init": init, "replan": replan, "overrides": settings}


def _trained(workspace: Path, ledger: Ledger, training: Training, options: dict[str, Any]) -> KnownModel:
    from dinodental.api.training import train
    from dinodental.server.loop.judging import judge

    run = Run(workspace / MODELS / training.name)
    first = {} if run.exists() else _first_options(workspace, ledger, training)
    train(workspace, run.folder, resume=True, device=options["device"], **first)
    info = run.info()
    model = KnownModel(
        name=training.name,
        task=info.task,
        classes=info.classes,
        recipe=training.recipe,
        trained=datetime.now(UTC).replace(microsecond=0),
        labelled=sum(image["split"] == "train" for image in info.images),
        unlabelled=info.unlabelled,
    )
    return model.model_copy(update={"judgement": judge(workspace, model, Ledger.read(workspace), options)})


def _outcome(workspace: Path, options: dict[str, Any]) -> Outcome:
    """Someone may remove an image that the training is using. It then goes on from its checkpoint without it."""
    ledger = Ledger.read(workspace)
    assert ledger.training
    while True:
        images = set(os.listdir(workspace / IMAGES))
        try:
            return Outcome(name=ledger.training.name, model=_trained(workspace, ledger, ledger.training, options))
        except UserError as error:
            if images <= set(os.listdir(workspace / IMAGES)):
                return Outcome(name=ledger.training.name, error=str(error))


def main(folder: str, device: str, *backbones: str) -> None:
    models, written = Path(folder) / MODELS, 0.0

    def report(title: str, done: int, total: int, seconds_left: float) -> None:
        nonlocal written
        if time.monotonic() > written + 1:
            written = time.monotonic()
            write_json(models / PROGRESS, {"title": title, "done": done, "total": total, "left": round(seconds_left)})

    threading.Thread(target=_stop_with_server, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(10)  # the page comes first
    with holding(models / ".lock", 4 * STOP_SECONDS, "another training is using it."), reporting_progress(report):
        outcome = _outcome(Path(folder), {"device": device, "backbone": list(backbones) or None})
        write_json(models / OUTCOME, outcome.model_dump(mode="json"))


if __name__ == "__main__":
    main(*sys.argv[1:])
