#!/usr/bin/env python
"""Times instance runs, by default one of the `quick` recipe, beside its peers: in turns, on an otherwise idle machine.

tools/speed/peers.py PEERS_PYTHON DATA [--run RUN]... [--threads N] [--peer NAME]...

PEERS_PYTHON is the Python of an environment that has `ultralytics` and `rfdetr`. Keep that apart from ours: Ultralytics
is under the AGPL. DATA is a set with polygons; its first val images are predicted. Beside ONNX files, YOLO runs in
ONNX Runtime too, in fp32, where it takes a thread for each core.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import cv2
import torch
from detectron2.utils.events import EventStorage
from peer_process import BATCH, FINDINGS, PEERS, threshold_for
from timing import predicting, recipe, take_step

import dinodental
from dinodental.arguments.training import Recipe
from dinodental.data.formats.opening import DataOptions, open_dataset
from dinodental.data.loading.batches import Batches
from dinodental.inference.model import Model
from dinodental.runtime.spec import WindowPlan
from dinodental.structures.records import Dataset
from dinodental.training.building import build_network
from dinodental.training.plan import make_plan
from dinodental.training.recipes import build_settings
from dinodental.training.task import get_task
from dinodental.training.trainer import Trainer

type Timed = Callable[[str], float]  # from an image's path, or "step", to seconds

# No telemetry and no downloads.
QUIET = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
QUIET |= {"NO_ALBUMENTATIONS_UPDATE": "1", "CUDA_VISIBLE_DEVICES": ""}


def theirs(process: Any, name: str, work: str) -> float:
    print(name, work, sep="\t", file=process.stdin, flush=True)
    if not (answer := process.stdout.readline()):
        raise SystemExit(f"{name} failed; its error is above.")
    seconds, found = json.loads(answer)
    if found is not None and not FINDINGS / 2 <= found <= 2 * FINDINGS:
        raise SystemExit(f"{name} made {found} masks, and should make about {FINDINGS}.")
    return seconds


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def prediction(model: Model, images: list[str]) -> Timed:
    """From the file to masks in the image's pixels."""
    thresholds = {image: threshold_for([*model.predict(image).scores, *[0] * (FINDINGS + 1)]) for image in images}

    def masks(image: str) -> list:
        findings = model.predict(image, threshold=thresholds[image])
        return [findings.mask(index) for index in range(len(findings))]

    return lambda image: seconds_of(partial(masks, image))


def our_predictions(dataset: Dataset, run: Path | None, images: list[str]) -> dict[str, Timed]:
    name = run.name if run else "Ours"
    if run:
        model, plan = dinodental.load(run, device="cpu"), f"{name}, the whole plan"
    else:  # random weights find no teeth for the windows to follow, so these cover all the lesions' region
        overrides = {"MODEL.ENCODER.WEIGHTS": "random", "INPUT.WINDOWS.HOSTS": ()}
        planned = make_plan(build_settings(Recipe(config="quick", device="cpu", overrides=overrides), dataset), dataset)
        cfg, count = planned.settings.cfg, (planned.summary or {})["cost"]["windows"]
        model, plan = predicting(cfg, build_network(cfg), dataset.names), f"Ours, with all {count} windows"
    if not any(member.plan.adds_windows for member in model.spec.members):
        return {name: prediction(model, images)}
    members = tuple(member.model_copy(update={"plan": WindowPlan()}) for member in model.spec.members)
    one_view = model.with_spec(model.spec.model_copy(update={"members": members, "flip": False}))
    return {f"{name}, one view": prediction(one_view, images), plan: prediction(model, images)}


def our_step(dataset: Dataset) -> Timed:
    """As for the peers, the batch is loaded beforehand."""
    cfg = recipe("quick", "instance", len(dataset.names), SOLVER={"IMS_PER_BATCH": BATCH, "BASE_LR": 0})
    batches = Batches(cfg, dataset.splits["train"], dataset.names, get_task("instance").targets)
    trainer = Trainer(cfg, build_network(cfg).train(), batches)
    trainer.loader, trainer.storage = repeat(batches[0]), EventStorage()
    return lambda _: seconds_of(partial(take_step, trainer))


def contest(title: str, ours: dict[str, Timed], peers: dict[str, Timed], rounds: list[str]) -> None:
    """Prints the median seconds of each, and the median of each peer's seconds over ours, after a round to warm up."""
    everyone = ours | peers

    def rested(timed: Timed, work: str) -> float:
        time.sleep(0.2)  # the other's threads spin for a while after their work
        return timed(work)

    times = [{name: rested(timed, work) for name, timed in everyone.items()} for work in (rounds[0], *rounds)][1:]
    seconds = {name: statistics.median(own[name] for own in times) for name in everyone}
    columns = [f"Times as fast as {name} ({seconds[name]:.3f} s)" for name in peers]
    print(f"\n| {title} | Seconds | {' | '.join(columns)} |\n{'|---' * (len(peers) + 2)}|")
    for name in ours:
        ratios = [statistics.median(own[peer] / own[name] for own in times) for peer in peers]
        print(f"| {name} | {seconds[name]:.3f} | {' | '.join(f'{ratio:.2f}' for ratio in ratios)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", metavar="PEERS_PYTHON")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--run", type=Path, action="append", help="A run, whose windows follow what it finds.")
    parser.add_argument("--images", type=int, default=5)
    parser.add_argument("--steps", type=int, default=3, help="0 leaves training out.")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--peer", action="append", choices=PEERS, help="By default, all of them.")
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(args.threads)
    torch.set_num_threads(args.threads)
    is_onnx, *others = {run.suffix == ".onnx" for run in args.run or ()} or {False}
    if others:
        parser.error("Give runs or ONNX files, since the peers must have the same runtime.")
    torch.manual_seed(0)
    cv2.setNumThreads(0)
    dataset = open_dataset(args.data, DataOptions())
    images = [str(record.path) for record in dataset.splits["val"][: args.images]]
    command = [args.python, str(Path(__file__).with_name("peer_process.py")), str(len(dataset.names)), *images]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory() as settings,
        subprocess.Popen(
            command,
            env=os.environ | QUIET | {"YOLO_CONFIG_DIR": settings, "PEER_ONNX_FOLDER": settings * is_onnx},
            **pipes,
        ) as process,
    ):
        peers: dict[str, Timed] = {name: partial(theirs, process, name) for name in args.peer or PEERS}
        ours = {name: own for run in args.run or [None] for name, own in our_predictions(dataset, run, images).items()}
        contest("A prediction from the file", ours, peers, images)
        if args.steps:
            contest(f"A training step of {BATCH} images", {"Ours": our_step(dataset)}, peers, ["step"] * args.steps)


if __name__ == "__main__":
    main()
