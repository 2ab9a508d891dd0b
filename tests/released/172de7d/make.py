"""Makes the files beside it. Run it with release 172de7d, from this folder.

The encoders are random and the mouths are drawn. ``expected.json`` has what that release predicted and trained.
"""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

from PIL import Image

import dinodental

HERE = Path(__file__).parent
FIRST = runpy.run_path(str(HERE.parent / "make.py"))
SIZES = {"INPUT": {"MIN_SIZE_TRAIN": [48], "MAX_SIZE_TRAIN": 64, "MIN_SIZE_TEST": 48, "MAX_SIZE_TEST": 64}}
RUNS = {  # the first two have a plan with windows, and look at the mirror image
    "instance": ("instance", {"SOLVER.IMS_PER_BATCH": 6}),
    "semantic": ("semantic", {"INPUT.CROP.SIZE": [48, 48]}),
    "ensemble/first": ("multilabel", {}),
    "ensemble/second": ("multilabel", {"SEED": 1, "INPUT.MIN_SIZE_TEST": 32}),
}
EXPORTED = ("semantic", "ensemble")


def summary(model):
    """Some numbers of the prediction, without and with tiles; the thresholds; and which images are unfamiliar."""
    image, result = HERE.parent / "mouths/val/images/mouth000.jpg", list(model.thresholds().values())
    for tiles in (False, model.task != "multilabel"):
        found = model.predict(image, tiles=tiles)
        if model.task == "multilabel":
            result += found.probabilities.tolist()
        elif model.task == "semantic":
            result += [(found.mask == value).mean() for value in range(3)] + [found.mask[:48, :64].mean() / 4]
        else:
            result += [*(found.boxes[:3] / 100).ravel(), *found.scores[:3], *found.labels[:3], found.mask(0).mean()]
    result += [found.unfamiliar, model.predict(Image.radial_gradient("L")).unfamiliar]
    return list(map(float, result))


def resumed_loss(run):
    dinodental.train(HERE / "mouths", run, resume=True, overrides={"SOLVER.MAX_ITER": 22})
    return json.loads((run / "metrics.json").read_text().splitlines()[-1])["total_loss"]


if __name__ == "__main__":
    from dinodental.data.drawn import write_mouths

    write_mouths(HERE / "mouths", {"train": 16, "val": 2})
    for path in HERE.glob("mouths/*/images/*"):
        Image.open(path).resize((128, 96)).save(path)
    for name, (task, settings) in RUNS.items():
        overrides = FIRST["TINY"] | SIZES | settings | {"TEST.EVAL_PERIOD": 20}
        run = dinodental.train("mouths", name, task=task, config="quick", overrides=overrides)
        extras = ["events.*", ".lock", "model_card.md", *(["checkpoint.pth", "last.*"] if name != "instance" else [])]
        for extra in (path for pattern in extras for path in run.glob(pattern)):
            extra.unlink()
        shutil.rmtree(run / "val")
    for name in EXPORTED:
        subprocess.run([sys.executable, "-m", "dinodental", "export", name, "--out", f"{name}.onnx"], check=True)
    expected = {name: summary(dinodental.load(name)) for name in ("instance", *EXPORTED)}
    expected["loss"] = resumed_loss(copy := shutil.copytree(HERE / "instance", HERE / "copy"))
    shutil.rmtree(copy)
    (HERE / "expected.json").write_text(json.dumps(expected) + "\n")
