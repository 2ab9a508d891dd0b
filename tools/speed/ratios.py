#!/usr/bin/env python
"""Times the product against its baselines, in turns, and prints the table of docs/performance.md.

tools/speed/ratios.py [ROW...] [--intervals PREDICTIONS.json DATA]
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import large_images
import models
import scoring
import torch
from detectron2.utils.file_io import PathManager
from timing import Contest

ROWS: dict[str, Callable[[], Contest]] = {
    "sample": large_images.sample,
    "masks": large_images.masks,
    "step": models.training_step,
    "depthwise": models.depthwise,
    "attention": models.attention,
    "detr": models.detr,
    "adapters": models.adapters,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", choices=list(ROWS))
    parser.add_argument(
        "--intervals", nargs=2, type=Path, help="Also time 1,000 resamples of these predictions on val."
    )
    args = parser.parse_args()
    PathManager.set_logging(False)  # or iopath prints a traceback about its telemetry
    rows = {name: ROWS[name] for name in args.rows or ROWS}
    rows |= {"intervals": partial(scoring.intervals, *args.intervals)} if args.intervals else {}
    print(
        f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads\n\n"
        "| Work | Ours | Baseline | Times as fast | |\n|---|---|---|---|---|"
    )
    for name, prepare in rows.items():
        contest = prepare()
        ours, baseline, ratio = contest.run()
        print(f"| {name} | {ours:.3f} s | {baseline:.3f} s | {ratio:.2f} | {contest.note} |", flush=True)
