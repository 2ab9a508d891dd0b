"""``demo``: the whole path from labels to pictures, on drawn data."""

import shlex
import shutil
import sys
from itertools import count
from pathlib import Path

from dinodental.api.evaluating import evaluate
from dinodental.api.predicting import predict_folder
from dinodental.api.training import train
from dinodental.console import say
from dinodental.data.drawn import write_mouths
from dinodental.errors import UserError
from dinodental.structures.task_names import CLASSIFY, LOCALISING
from dinodental.training.task import get_task

COUNTS = {"train": 102, "val": 9, "test": 9}


def run_demo(out: Path | None, task: str) -> None:
    get_task(task)
    folders = (Path("runs", "demo" if number == 1 else f"demo-{number}") for number in count(1))
    out = out or next(folder for folder in folders if not folder.exists())
    data, run, scores, pictures = (out / name for name in ("data", "run", "scores", "predictions"))
    for folder in (data, run, scores, pictures):
        if folder.exists():
            raise UserError(f"{folder}: already exists. Remove it, or choose another --out.")
    say(f"1/4 Drawing {sum(COUNTS.values())} mouths with teeth and lesions in {data}")
    write_mouths(data, COUNTS, class_folders=task == CLASSIFY)
    say("\n2/4 Training. The first time, this downloads DINOv2-small (88 MB)")
    train(data, run, task=task, config="quick", size=256 if task in LOCALISING else 192, epochs=2)
    say("\n3/4 Scoring on mouths that the model has not seen")
    evaluate(run, data, scores, split="test")
    say("\n4/4 Predicting")
    predict_folder(run, [data / "test"], pictures)
    command = "dinodental" if shutil.which("dinodental") else shlex.join([sys.executable, "-m", "dinodental"])
    say(
        "\nThis data is drawn, so these scores say nothing about real teeth.\n"
        f"The pictures are in {pictures / 'overlays'}. To train on your own labelled folder:\n"
        f"  {command} train YOUR_FOLDER --task {task} --config quick --out runs/first"
    )
