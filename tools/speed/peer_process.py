"""The peers' side of peers.py, which runs this with their environment's Python: ``peer_process.py CLASSES IMAGE...``.

For each line ``NAME<tab>WORK`` on standard input it does that work once, and prints its seconds and what it found.
Weights are random. With those, a tool's usual threshold would leave it no mask to make, so each gets the threshold that
leaves it FINDINGS.
"""

import json
import os
import sys
import time
from contextlib import redirect_stdout
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from PIL import Image

FINDINGS, BATCH = 10, 2
ONNX_FOLDER = os.environ.get("PEER_ONNX_FOLDER")
# Beside ONNX Runtime, PyTorch only prepares the image and the masks, and its idle threads would spin on the cores.
THREADS = 1 if ONNX_FOLDER else int(os.environ.get("OMP_NUM_THREADS", "1"))


def objects(side: int) -> tuple[torch.Tensor, torch.Tensor]:
    """FINDINGS boxes in a row, as fractions (centre x, centre y, width, height), and their masks."""
    boxes = torch.tensor([[(number + 0.5) / FINDINGS, 0.5, 0.09, 0.2] for number in range(FINDINGS)])
    places = (torch.arange(side) + 0.5) / side
    across, down = ((places - boxes[:, axis, None]).abs() < boxes[:, axis + 2, None] / 2 for axis in (0, 1))
    return boxes, down[:, :, None] & across[:, None, :]


def threshold_for(scores: Any) -> float:
    ranked = sorted(map(float, scores), reverse=True)
    return (ranked[FINDINGS - 1] + ranked[FINDINGS]) / 2


class Yolo:
    SIDE = 640

    def __init__(self, size: str, classes: int, images: list[str]) -> None:
        from ultralytics import YOLO
        from ultralytics.cfg import get_cfg
        from ultralytics.nn.tasks import SegmentationModel

        self.network = SegmentationModel(f"yolo11{size}-seg.yaml", nc=classes, verbose=False).train()
        self.network.args = get_cfg()
        self.optimizer = torch.optim.AdamW(self.network.parameters(), 0)
        boxes, masks = objects(self.SIDE // 4)
        self.batch = {
            "img": torch.rand(BATCH, 3, self.SIDE, self.SIDE),
            "batch_idx": torch.arange(BATCH).repeat_interleave(FINDINGS).float(),
            "cls": torch.zeros(BATCH * FINDINGS, 1),
            "bboxes": boxes.repeat(BATCH, 1),
            "masks": (masks * torch.arange(1, FINDINGS + 1)[:, None, None]).amax(0).repeat(BATCH, 1, 1),
        }
        self.tool = YOLO(f"yolo11{size}-seg.yaml")
        self.tool.model = SegmentationModel(f"yolo11{size}-seg.yaml", nc=classes, verbose=False)
        self.tool.model.args = self.network.args.__dict__
        for module in self.tool.model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1
        pixels = np.array(Image.open(images[0]).convert("RGB").resize((self.SIDE, self.SIDE)))
        with torch.no_grad():  # with batch norm's first statistics, every place would get the same score
            self.tool.model.train()(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255)
        # A little lower, in case the best scores are all 1.
        self.thresholds = {image: 0.9999 * threshold_for(self._found(image, 1e-9, 30).boxes.conf) for image in images}
        if ONNX_FOLDER:
            self.tool.model.task = "segment"
            self.tool.model.pt_path = os.path.join(ONNX_FOLDER, f"yolo11{size}-seg.pt")  # which names the exported file
            self.tool = YOLO(self.tool.export(format="onnx", imgsz=self.SIDE, simplify=False), task="segment")

    def _found(self, image: str, threshold: float, limit: int) -> Any:
        return self.tool.predict(image, conf=threshold, imgsz=self.SIDE, max_det=limit, verbose=False)[0]

    def predict(self, image: str) -> int:
        return len(self._found(image, self.thresholds[image], FINDINGS))

    def step(self) -> None:
        self.network(self.batch)[0].sum().backward()
        self.optimizer.step()
        self.optimizer.zero_grad()


class RfDetr:
    def __init__(self, classes: int, images: list[str]) -> None:
        from rfdetr import RFDETRSegNano
        from rfdetr.config import SegmentationTrainConfig
        from rfdetr.models.lwdetr import build_criterion_from_config, build_model_from_config

        self.tool = RFDETRSegNano(pretrain_weights=None, num_classes=classes, device="cpu")
        settings, training = self.tool.model_config, SegmentationTrainConfig(dataset_dir=".")
        self.network = build_model_from_config(settings, training).train()
        self.criterion = build_criterion_from_config(settings, training)[0].train()
        self.optimizer = torch.optim.AdamW(self.network.parameters(), 0)
        boxes, masks = objects(settings.resolution)
        self.images = torch.rand(BATCH, 3, settings.resolution, settings.resolution)
        self.targets = [{"boxes": boxes, "masks": masks, "labels": torch.zeros(FINDINGS, dtype=torch.long)}] * BATCH
        self.thresholds = {image: threshold_for(self.tool.predict(image, 0).confidence) for image in images}

    def predict(self, image: str) -> int:
        return len(self.tool.predict(image, self.thresholds[image]))

    def step(self) -> None:
        losses = self.criterion(self.network(self.images, self.targets), self.targets)
        weights = self.criterion.weight_dict
        torch.stack([loss * weights[name] for name, loss in losses.items() if name in weights]).sum().backward()
        self.optimizer.step()
        self.optimizer.zero_grad()


PEERS: dict[str, Any] = {
    "YOLO11n-seg": partial(Yolo, "n"),
    "YOLO11s-seg": partial(Yolo, "s"),
    "RF-DETR-Seg Nano": RfDetr,
}


@cache
def peer(name: str) -> Any:
    torch.manual_seed(0)
    return PEERS[name](int(sys.argv[1]), sys.argv[2:])


if __name__ == "__main__":
    torch.set_flush_denormal(True)  # as our trainer does: random weights must not slow the peers
    for line in sys.stdin:
        name, work = line.rstrip("\n").split("\t")
        with redirect_stdout(sys.stderr):
            tool = peer(name)
            torch.set_num_threads(THREADS)  # Ultralytics sets its own number
            began = time.perf_counter()
            found = tool.step() if work == "step" else tool.predict(work)
        print(json.dumps([time.perf_counter() - began, found]), flush=True)
