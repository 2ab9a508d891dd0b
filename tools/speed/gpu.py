#!/usr/bin/env python
"""Times a training step and a prediction of each kind of model on a GPU, and prints the table of docs/performance.md.

tools/speed/gpu.py [CONFIG...]
"""

import argparse
import gc
import statistics
import time
from collections.abc import Callable
from itertools import repeat

import torch
from detectron2.utils.events import EventStorage
from large_images import drawn_record
from timing import predicting, recipe, take_step

from dinodental.data import drawn
from dinodental.data.loading.batches import Batches
from dinodental.images.reading import read_image
from dinodental.training.building import build_network
from dinodental.training.task import get_task
from dinodental.training.trainer import Trainer

SIZE, WARM_UP, ROUNDS = (1333, 800), 2, 5
ROWS = [
    ("default", "instance"),
    ("default", "semantic"),
    ("default", "multilabel"),
    ("dinodental/mask_rcnn_dinov3_b_frozen", "instance"),
    ("dinodental/mask_rcnn_dinov3_l_lora", "instance"),
    ("dinodental/mask_rcnn_dinov3_l_finetune", "instance"),
    ("dinodental/upernet_dinov3_l_lora", "semantic"),
    ("caries-detr", "detect"),
    ("caries-detr-dinov3", "detect"),
    ("caries-detr-swin-l", "detect"),
    ("caries_detr/cascade_rcnn", "detect"),
    ("caries_detr/retinanet", "detect"),
    ("quick", "instance"),
    ("fast", "instance"),
]


def measured(work: Callable[[], object]) -> str:
    """Two cells: the median time, and the most memory that tensors took."""
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    times = []
    for _ in range(WARM_UP + ROUNDS):
        began = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return f"{1000 * statistics.median(times[WARM_UP:]):.0f} ms | {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB"


def row(name: str, task: str) -> str:
    cfg, record = recipe(name, task, len(drawn.CLASSES), "cuda"), drawn_record(SIZE)
    network, batches = build_network(cfg), Batches(cfg, [record], drawn.CLASSES, get_task(task).targets)
    trainer = Trainer(cfg, network, batches)
    trainer.loader, trainer.storage = repeat(batches[0]), EventStorage()
    training = measured(lambda: take_step(trainer))
    trainer.optimizer.zero_grad()
    trainer.optimizer.state.clear()
    model, image = predicting(cfg, network, list(drawn.CLASSES)), read_image(record.path)
    return f"| `{name}` | {task} | {batches.batch_size} | {training} | {measured(lambda: model.examine(image))} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", choices=list(dict(ROWS)))
    wanted = parser.parse_args().configs or dict(ROWS)
    print(
        f"PyTorch {torch.__version__}, {torch.cuda.get_device_name()}\n\n"
        "| Config | Task | Batch | A training step | Its memory | A prediction | Its memory |\n" + "|---" * 7 + "|"
    )
    for name, task in ROWS:
        if name in wanted:
            print(row(name, task), flush=True)
