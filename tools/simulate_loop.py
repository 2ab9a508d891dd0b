#!/usr/bin/env python
"""Plays a dentist who takes a folder of bare images round the app's loop, through the HTTP API.

tools/simulate_loop.py DATA OUT [--config NAME|FILE] [--steps N] [--rounds 3] [--images 30] [--random]

DATA's training images go into an empty workspace without their labels, and those labels are what the dentist sees. Each
round's model is scored on DATA's val images, which the workspace never has.
"""

import argparse
import json
import os
import random
import re
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean
from typing import Any

import httpx
import numpy as np

import dinodental
from dinodental.data.formats.opening import DataOptions, open_dataset
from dinodental.structures.outlines import box_overlaps
from dinodental.structures.records import Record

GOOD, NEAR = 0.5, 0.1  # the IoU from which a proposal is left as it is, and from which it is moved and not drawn anew
READER = "simulated"


@contextmanager
def serving(workspace: Path, config: str) -> Iterator[httpx.Client]:
    token = secrets.token_hex(16)
    command = [
        sys.executable,
        "-m",
        "dinodental",
        "serve",
        "--workspace",
        str(workspace),
        "--port",
        "0",
        "--config",
        config,
    ]
    with subprocess.Popen(
        command, env=os.environ | {"DINODENTAL_TOKEN": token}, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            address = next(found[0] for line in server.stdout or () if (found := re.search(r"http://\S+/", line)))
            hooks = {"response": [lambda answer: answer.is_error and sys.exit(answer.read().decode())]}
            headers = {"Authorization": f"Bearer {token}"}
            yield httpx.Client(base_url=address, headers=headers, timeout=None, trust_env=False, event_hooks=hooks)
        finally:
            server.terminate()


def correct(review: dict[str, Any], truth: Record, classes: list[str]) -> int:
    """Edits the review until it agrees with the labels, and counts the actions: each mark that is drawn, moved,
    given another class or rejected is one. Signing accepts the rest."""
    marks = [mark for mark in (*review["teeth"], *review["findings"]) if mark["passes"]]
    overlaps = box_overlaps(np.array([own.box for own in truth.annotations]), np.array([mark["box"] for mark in marks]))
    is_same = np.array([[classes[own.label] == mark["class"] for mark in marks] for own in truth.annotations], bool)
    is_same, missed, actions = is_same.reshape(overlaps.shape), set(range(len(overlaps))), 0
    is_finding = np.array([mark in review["findings"] for mark in marks], bool)
    is_lesion = np.array([classes[own.label] != "Tooth" for own in truth.annotations], bool)
    changeable = is_lesion[:, None] & is_finding
    for fits, cost in (
        (is_same & (overlaps >= GOOD), 0),
        (changeable & (overlaps >= GOOD), 1),
        (is_same & (overlaps >= NEAR), 1),
    ):
        for row, column in sorted(np.argwhere(fits).tolist(), key=lambda pair: -overlaps[*pair]):
            if row in missed and (mark := marks[column])["state"] == "proposed":
                own, actions = truth.annotations[row], actions + cost
                mark.update(state="accepted", by=READER)
                mark.update({"class": classes[own.label], "box": own.box, "origin": "corrected"} if cost else {})
                missed.remove(row)
    wrong = [mark for mark in marks if mark["state"] == "proposed"]
    for mark in wrong:
        mark.update(state="rejected", by=READER)
    for row in missed:
        own = truth.annotations[row]
        drawn = {"id": f"d{row}", "class": classes[own.label], "box": own.box, "origin": "drawn"}
        review["findings"].append(drawn | {"state": "accepted", "by": READER})
    review["reviewed"] = {"by": READER, "at": datetime.now(UTC).isoformat()}
    return actions + len(wrong) + len(missed)


def wait(client: httpx.Client, is_done: Any) -> dict[str, Any]:
    time.sleep(3)  # for the background to notice its work
    while not is_done(state := client.get("models").json()):
        time.sleep(2)
    return state


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("out", type=Path, metavar="OUT", help="The workspace to make.")
    parser.add_argument("--config", default="quick")
    for name, default in (("steps", 600), ("rounds", 3), ("images", 30)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--random", action="store_true", help="Pass over the suggested order, but for the yardstick.")
    args = parser.parse_args()
    dataset = open_dataset(args.data, DataOptions())
    with serving(args.out, args.config) as client:
        truths = {}
        for record in dataset.splits["train"]:
            truths[client.post("images", files={"image": (record.name, record.path.read_bytes())}).json()["id"]] = (
                record
            )
        client.post("classes", json={"task": "detect", "names": dataset.names})
        aside = {entry["id"] for entry in client.get("images").json()["changed"] if entry["yardstick"]}
        for number in range(1, args.rounds + 1):
            began = time.monotonic()
            if not args.random:
                wait(client, lambda state: not state["waiting"])
            waited, order = time.monotonic() - began, client.get("next").json()
            if args.random:
                others = iter(random.Random(number).sample(sorted(set(order) - aside), len(set(order) - aside)))
                order = [key if key in aside else next(others) for key in order]
            actions = {}
            for key in order[: args.images]:
                review = client.get(f"images/{key}").json()
                actions[key] = correct(review, truths[key], dataset.names)
                client.put(f"images/{key}", json=review)
            began = time.monotonic()
            client.post("training", json={"steps": args.steps})
            state = wait(client, lambda state: not state["training"] or state["training"]["state"] != "running")
            if state["training"]:
                sys.exit(state["training"]["error"])
            trained, model = time.monotonic() - began, state["models"][-1]
            client.post("models/use", json={"name": model["name"]})  # the dentist takes one that is offered
            scores = dinodental.evaluate(args.out / "models" / model["name"], args.data, split="val")["bbox"]
            result = {
                "round": number,
                "actions an image": fmean(actions.values()),
                "without the yardstick": fmean(count for key, count in actions.items() if key not in aside),
                "objects an image": fmean(len(truths[key].annotations) for key in actions),
                "minutes for the order": waited / 60,
                "minutes of training": trained / 60,
                "verdict": model["judgement"]["verdict"],
                **{name: scores[f"AP-{name}"] for name in dataset.names},
            }
            print("RESULT", json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
