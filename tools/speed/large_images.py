"""Reading a 20-megapixel photo for training, and encoding its masks."""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import torch
from detectron2.data import DatasetMapper
from detectron2.data.transforms import ResizeShortestEdge
from detectron2.layers import paste_masks_in_image
from PIL import Image
from pycocotools import mask as coco_mask
from timing import Contest, recipe, require

from dinodental.data import drawn
from dinodental.data.formats import catalog
from dinodental.data.loading.batches import Batches
from dinodental.images.reading import resize
from dinodental.runtime.findings import paste_mask
from dinodental.structures.outlines import bounds
from dinodental.structures.records import Annotation, Record
from dinodental.training.task import get_task

SIZE = (5472, 3648)
FOLDER = tempfile.TemporaryDirectory()


def drawn_record(size: tuple[int, int], seed: int = 0) -> Record:
    """A drawn mouth, with a sensor's grain so that the file is as large as a camera's."""
    rng = np.random.default_rng(seed)
    image, objects = drawn.draw_mouth(rng, decayed=True)
    pixels = resize(image, size).clip(0, 249) + rng.integers(0, 7, (*size[::-1], 1), np.uint8)
    Image.fromarray(pixels).save(path := Path(FOLDER.name, f"{size[0]}-{seed}.jpg"), quality=90)
    outlines = [(label, [points * np.divide(size, drawn.SIZE)]) for label, points in objects]
    return Record(path, path.name, size, tuple(Annotation(label, bounds(own), own) for label, own in outlines))


def sample() -> Contest:
    record, cfg = drawn_record(SIZE), recipe("dinodental", "instance", 2, **{"INPUT.RANDOM_FLIP": "none"})
    batches, (item,) = Batches(cfg, [record], drawn.CLASSES, get_task("instance").targets), catalog.to_dicts([record])
    mapper = DatasetMapper(
        True, augmentations=[ResizeShortestEdge(800, 1333, "choice")], image_format="RGB", use_instance_mask=True
    )
    ours, theirs = batches.sample(record, [0]), mapper(item)
    require((ours["image"].float() - theirs["image"]).abs().mean() < 1, "the pixels")
    first, second = (own["instances"].gt_boxes.tensor for own in (ours, theirs))
    require(torch.allclose(first, second, atol=0.01), "the boxes")
    return Contest(
        lambda: batches.sample(record, [0]),
        lambda: mapper(item),
        15,
        f"a file of {record.path.stat().st_size / 1e6:.1f} MB",
    )


def masks() -> Contest:
    """Boxes from a lesion's size to a tooth's."""
    torch.manual_seed(0)
    corners = torch.rand(100, 2) * (torch.tensor(SIZE) - 1200)
    boxes = torch.cat([corners, corners + 60 + torch.rand(100, 2) * 1100], 1)
    squares = torch.nn.functional.interpolate(torch.randn(100, 1, 4, 4) * 4 + 2, 28, mode="bicubic")[:, 0].sigmoid()

    def ours() -> list:
        return [paste_mask(square.numpy(), box.tolist(), SIZE) for square, box in zip(squares, boxes, strict=True)]

    def baseline() -> list:
        return [
            coco_mask.encode(np.asfortranarray(m.numpy(), np.uint8))
            for m in paste_masks_in_image(squares, boxes, SIZE[::-1])
        ]

    tracemalloc.start()
    found, peak = ours(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    require(np.diagonal(coco_mask.iou(found, baseline(), [0] * 100)).min() > 0.999, "the masks")
    return Contest(ours, baseline, 3, f"ours peaks at {peak / 1e6:.0f} MB")
