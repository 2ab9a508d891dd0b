import numpy as np
import pytest
import torch
from detectron2.structures import Boxes, Instances
from helpers import TINY, config, mask_set, read, write

from dinodental.data.loading import batches as loading
from dinodental.data.loading import cache
from dinodental.data.loading.batches import Batches
from dinodental.modeling.rcnn import _with_ignored
from dinodental.training.building import build_network
from dinodental.training.task import get_task

SIZES = {"MIN_SIZE_TRAIN": [50], "MAX_SIZE_TRAIN": 75, "MIN_SIZE_TEST": 50, "MAX_SIZE_TEST": 75}
PLAN = {"INPUT": {**SIZES, "WINDOWS": {"ZOOM": 4, "SIZE": 96, "SHARE": 1}}, "SOLVER.IMS_PER_BATCH": 2}


def spotted(root, task, settings=PLAN, size=(200, 300)):
    """Batches of black images whose white squares are the labels."""
    rng, masks = np.random.default_rng(0), np.zeros((3, *size), np.uint8)
    for mask in masks:
        for y in range(10, 170, 45):
            x = rng.integers(0, 280)
            mask[y : y + 16, x : x + 16] = 255
    mask_set(root, masks)
    for number, mask in enumerate(masks):
        write(root / f"images/{number}.png", mask)
    dataset = get_task(task).prepare(read(root))
    return Batches(config(settings), dataset.records, dataset.names, get_task(task).targets)


def test_every_lesion_in_a_mosaic_is_an_object_or_ignored_and_its_mask_fits(tmp_path):
    batches, cut, whole = spotted(tmp_path, "instance"), 0, 0
    for sample in (sample for step in range(12) for sample in batches[step]):
        white, instances = sample["image"][0] > 127, sample["instances"]
        for mask, box in zip(instances.gt_masks.tensor if len(instances) else [], instances.gt_boxes, strict=True):
            assert white[mask].float().mean() > 0.85 and (box[2:] - box[:2]).min() > 10
        for x0, y0, x1, y1 in torch.cat([instances.gt_boxes.tensor, sample["ignore"]]).tolist():
            white[int(y0) : int(y1) + 1, int(x0) : int(x1) + 1] = False
        assert not white.any()
        cut, whole = cut + len(sample["ignore"]), whole + len(instances)
    assert cut > 3 and whole > 24


def test_a_mosaics_class_map_follows_its_pixels(tmp_path):
    for sample in (sample for step in range(8) for sample in spotted(tmp_path, "semantic")[step]):
        assert ((sample["image"][0] > 127) != (sample["sem_seg"] == 1)).float().mean() < 0.01


@pytest.mark.parametrize(("share", "count"), [(0, 1), (1, 4)])
def test_the_share_of_mosaics_decides_how_many_windows_a_sample_has(tmp_path, share, count):
    batches, rng = spotted(tmp_path, "semantic", PLAN | {"INPUT.MOSAICS": share}), np.random.default_rng(0)
    assert {len(batches.windows.cells(batches.records[0], rng)) for _ in range(20)} == {count}


def test_an_anchor_on_an_ignored_object_is_neither_object_nor_background():
    keys = {"MODEL.META_ARCHITECTURE": "RCNN", "MODEL.PROPOSAL_GENERATOR.NAME": "IgnoringRPN", "MODEL.DEVICE": "cpu"}
    boxes = torch.tensor([[0.0, 0, 10, 10], [20, 20, 30, 30], [50, 50, 60, 60]])
    instances = Instances((64, 64), gt_boxes=Boxes(boxes[:1]), gt_classes=torch.tensor([0]))
    truth = _with_ignored({"instances": instances, "ignore": boxes[1:2]})
    (labels,), _ = build_network(config(TINY | keys)).proposal_generator.label_and_sample_anchors(
        [Boxes(boxes)], [truth]
    )
    assert labels.tolist() == [1, -1, 0]


def test_a_large_image_is_decoded_once_and_the_cache_changes_no_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "LARGE", 1000)
    reads, read_pixels = [], loading.read_pixels
    monkeypatch.setattr(loading, "read_pixels", lambda path, **k: (reads.append(path), read_pixels(path, **k))[1])
    cached = spotted(tmp_path, "semantic", {"INPUT": SIZES})
    images = [cached[step][0]["image"] for step in range(5)]
    assert len(reads) == 3
    bare = spotted(tmp_path, "semantic", {"INPUT": SIZES, "DATALOADER.CACHE_MEGABYTES": 0})
    assert all(torch.equal(bare[step][0]["image"], image) for step, image in enumerate(images)) and len(reads) > 9
