import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from detectron2.structures import BitMasks, Boxes, Instances
from helpers import config, mask_set, noise, read, write, yolo_set

from dinodental.data.loading.appearance import random_exposure, random_shading
from dinodental.data.loading.batches import Batches
from dinodental.data.loading.targets import class_map_in
from dinodental.data.loading.transforms import TransformedRecord
from dinodental.data.loading.turning import turned
from dinodental.images.class_maps import class_map
from dinodental.runtime.resizing import input_size
from dinodental.structures.outlines import bounds
from dinodental.structures.records import IGNORED, Annotation, Record
from dinodental.training.task import get_task

SIZES = {"INPUT.MIN_SIZE_TRAIN": [100], "INPUT.MAX_SIZE_TRAIN": 200, "SOLVER.IMS_PER_BATCH": 1}
JITTER = {"INPUT.SCALE_RANGE": [0.7, 1.5], "INPUT.CROP.ENABLED": True, "INPUT.CROP.SIZE": [80, 120]}


def batches(dataset, task, values=None):
    task = get_task(task)
    cfg = config({**SIZES, **(values or {})})
    task.configure(cfg, len(dataset.classes))
    return Batches(cfg, task.prepare(dataset).records, dataset.names, task.targets)


def white_square(root, kind):
    """A black image with one white object, labelled as a polygon or a mask."""
    image = np.zeros((50, 100), np.uint8)
    image[10:30, 30:60] = 255
    if kind == "mask":
        write(mask_set(root, [image]) / "images/0.png", image)
    else:
        write(yolo_set(root, ["0 0.3 0.2 0.6 0.2 0.6 0.6 0.3 0.6"], "[Tooth]") / "images/train/0.png", image)
    return read(root)


@pytest.mark.parametrize("kind", ["polygon", "mask"])
def test_targets_follow_the_pixels_through_any_scale_crop_and_flip(tmp_path, kind):
    dataset = white_square(tmp_path, kind)
    objects, pixels, seen = batches(dataset, "instance", JITTER), batches(dataset, "semantic", JITTER), 0
    for step in range(40):
        (sample,), (dense,) = objects[step], pixels[step]
        assert ((dense["image"][0] > 127) != dense["sem_seg"].bool()).float().mean() < 0.02
        rows, columns = torch.nonzero(sample["image"][0] > 127).T
        if len(sample["instances"]):
            seen += 1
            boxes = sample["instances"].gt_boxes.tensor
            np.testing.assert_allclose(
                boxes[0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1.01
            )
            assert sample["instances"].gt_masks.crop_and_resize(boxes, 8).all()
    assert seen > 20


@pytest.mark.parametrize("seed", range(10))
def test_polygons_drawn_in_a_window_are_that_part_of_the_enlarged_class_map(seed):
    rng = np.random.default_rng(seed)
    outlines = [[rng.uniform(0, 100, (3, 2))] for _ in range(7)]
    shapes = [Annotation(label, bounds(own), own) for label, own in zip([0, 1] * 3 + [IGNORED], outlines, strict=True)]
    record = Record(Path("a.png"), "a.png", (100, 100), annotations=tuple(shapes[:-1]), ignored=(shapes[-1],))
    (x, y), flipped = rng.integers(60, 140, 2).tolist(), bool(seed % 2)
    expected = class_map(record, (400, 300))[y : y + 120, x : x + 160]
    drawn = class_map_in(TransformedRecord(record, (400, 300), (x, y), (160, 120), flipped))
    assert len(np.unique(expected)) > 1 and (drawn != (expected[:, ::-1] if flipped else expected)).mean() < 0.01


@pytest.mark.parametrize("task", ["detect", "semantic", "multilabel"])
@pytest.mark.parametrize(("names", "sides"), [("['18', '28']", {0, 1}), ("['18', '17']", {0})])
def test_a_flip_swaps_sided_classes_or_does_not_happen(tmp_path, task, names, sides):
    image = np.zeros((50, 100), np.uint8)
    image[:, :50] = 255
    write(yolo_set(tmp_path, ["0 0.25 0.5 0.5 1"], names) / "images/train/0.png", image)
    source, seen = batches(read(tmp_path), task), set()
    for step in range(12):
        (sample,) = source[step]
        flipped = int(sample["image"][0, 0, 0] == 0)
        seen.add(flipped)
        if task == "detect":
            assert sample["instances"].gt_classes.tolist() == [flipped]
        else:
            assert (sample["sem_seg"].max() - 1 if task == "semantic" else sample["labels"].int().argmax()) == flipped
    assert seen == sides


@pytest.mark.parametrize(
    ("colour", "names", "flip", "corners"),
    [
        ((255, 9, 9), "[Tooth]", "horizontal", 8),
        ((255, 255, 255), "[Tooth]", "horizontal", 2),
        ((255, 9, 9), "[Tooth, '18', '28']", "horizontal", 2),
        ((255, 9, 9), "[Upper_molar, Lower_molar]", "horizontal", 2),
        ((255, 9, 9), "[Caries links, Caries rechts]", "none", 1),
    ],
)
def test_photos_with_no_way_up_are_turned_with_their_targets(tmp_path, colour, names, flip, corners):
    image = np.zeros((50, 100, 3), np.uint8)
    image[5:20, 10:40] = colour
    write(yolo_set(tmp_path, ["0 0.1 0.1 0.4 0.1 0.4 0.4 0.1 0.4"], names) / "images/train/0.png", image)
    dataset, values, seen = read(tmp_path), {"INPUT.TURN_PHOTOS": True, "INPUT.RANDOM_FLIP": flip}, set()
    objects, pixels = batches(dataset, "instance", values), batches(dataset, "semantic", values)
    for step in range(48):
        (sample,), (dense,) = objects[step], pixels[step]
        assert ((dense["image"][0] > 127) != dense["sem_seg"].bool()).float().mean() < 0.01
        rows, columns = torch.nonzero(sample["image"][0] > 127).T
        boxes = sample["instances"].gt_boxes.tensor
        np.testing.assert_allclose(boxes[0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1.01)
        assert sample["instances"].gt_masks.crop_and_resize(boxes, 8).all()
        assert sample["instances"].image_size == sample["image"].shape[1:]
        seen.add(tuple(boxes[0].tolist()))
    assert len(seen) == corners


def test_a_warp_moves_the_class_map_with_the_pixels(tmp_path):
    dataset = white_square(tmp_path, "mask")
    plain, warped = (batches(dataset, "semantic", {"INPUT.WARP": warp}) for warp in (False, True))
    for step in range(12):
        (sample,), (before,) = warped[step], plain[step]
        wrong = (sample["image"][0] > 127) != sample["sem_seg"].bool()
        assert wrong.sum() < 0.03 * sample["sem_seg"].sum() < (sample["sem_seg"] != before["sem_seg"]).sum()


@pytest.mark.parametrize(("zoom", "hosts", "is_warped"), [(0, [], False), (2, [], True), (2, ["upper jaw"], False)])
def test_only_unlabelled_images_are_warped_and_only_where_every_class_is_small(tmp_path, zoom, hosts, is_warped):
    windows = {"ZOOM": zoom, "SIZE": 96, "SHARE": 0, "HOSTS": hosts}
    own = batches(white_square(tmp_path, "mask"), "semantic", {"INPUT.WINDOWS": windows})
    own.mix_in([replace(own.records[0], path=shutil.copy(own.records[0].path, tmp_path / "b.png"))], lambda _: None)
    slanted = set()
    for step in range(16):
        (sample,) = own[step]
        rows, columns = torch.nonzero(sample["sem_seg"]).T
        if len(rows) < len(rows.unique()) * len(columns.unique()):
            slanted.add(Path(sample["file_name"]).name)
    assert slanted == ({"b.png"} if is_warped else set())


@pytest.mark.parametrize(("zoom", "shapes"), [(0, 1), (2, 2)])
def test_with_small_lesions_all_photos_turn_alike_once_unlabelled_ones_join(tmp_path, zoom, shapes):
    image = np.full((50, 100, 3), (255, 9, 9), np.uint8)
    write(yolo_set(tmp_path, ["0 0.5 0.5 0.2 0.2"]) / "images/train/0.png", image)
    values = {"INPUT.WINDOWS": {"ZOOM": zoom, "SIZE": 96, "SHARE": 0}, "SOLVER.IMS_PER_BATCH": 4}
    own = batches(read(tmp_path), "detect", values)

    def are_upright():
        return {frozenset(sample["image"].shape[1] < sample["image"].shape[2] for sample in own[n]) for n in range(12)}

    assert are_upright() == {frozenset([True])}
    own.mix_in([replace(own.records[0], path=shutil.copy(own.records[0].path, tmp_path / "b.png"))], lambda _: None)
    assert [len(step) for step in are_upright()] == [1] * shapes


def test_ignored_objects_and_bit_masks_turn_with_the_image():
    mask = torch.zeros(1, 4, 6, dtype=torch.bool)
    mask[0, 0, 3:] = True
    box = torch.tensor([[3.0, 0, 6, 1]])
    objects = Instances((4, 6), gt_boxes=Boxes(box), gt_classes=torch.tensor([0]), gt_masks=BitMasks(mask))
    sample = turned({"image": mask, "ignore_mask": mask[0], "ignore": box, "instances": objects}, 1)
    assert sample["ignore"].tolist() == sample["instances"].gt_masks.get_bounding_boxes().tensor.tolist()
    assert sample["ignore"].tolist() == [[0, 0, 1, 3]]
    assert sample["ignore_mask"].nonzero().tolist() == [[0, 0], [1, 0], [2, 0]]


def test_an_epoch_shows_every_image_and_rare_classes_more_often(tmp_path):
    dataset = read(yolo_set(tmp_path, ["0 0.5 0.5 0.2 0.2"] + ["1 0.5 0.5 0.2 0.2"] * 10 + [""] * 5))
    plain, rare = batches(dataset, "detect"), batches(dataset, "detect", {"DATALOADER.REPEAT_THRESHOLD": 0.5625})
    assert sorted(plain.order(0)) == sorted(plain.order(1)) == list(range(16))
    assert plain.order(0).tolist() != plain.order(1).tolist()
    draws = np.bincount(np.concatenate([rare.order(epoch) for epoch in range(200)]))
    assert draws[0] / draws[1:].mean() == pytest.approx(3, rel=0.05)  # sqrt(0.5625 / (1 / 16))


def test_batches_do_not_depend_on_the_workers(mouths):
    source = batches(read(mouths()), "detect", {**JITTER, "INPUT.INTENSITY": 0.2})
    for (alone,), (helped,) in zip(source.load(range(3, 7), 0), source.load(range(3, 7), 2), strict=True):
        assert torch.equal(alone["image"], helped["image"])


def test_a_crop_of_a_large_mask_is_the_same_from_the_cache(tmp_path, monkeypatch):
    mask = np.random.default_rng(0).integers(2, size=(300, 200), dtype=np.uint8) * 255
    source = batches(read(mask_set(tmp_path, [mask])), "semantic", JITTER)
    expected = [source[step][0]["sem_seg"] for step in range(30)]
    monkeypatch.setattr("dinodental.data.loading.cache.LARGE", 0)
    assert all(torch.equal(source[step][0]["sem_seg"], own) for step, own in enumerate(expected))


def test_crops_can_favour_a_tiny_lesion(tmp_path):
    mask = np.zeros((100, 200), np.uint8)
    mask[3:5, 190:192] = 255
    dataset, crop = read(mask_set(tmp_path, [mask])), {"INPUT.CROP.ENABLED": True, "INPUT.CROP.SIZE": [32, 32]}
    sources = [batches(dataset, "semantic", {**crop, "INPUT.CROP.FOREGROUND": share}) for share in (0, 1)]
    plain, favoured = (sum(bool(source[step][0]["sem_seg"].any()) for step in range(20)) for source in sources)
    assert plain < 3 and favoured == 20


def test_exposure_keeps_grey_grey():
    grey = np.dstack([noise()[..., 0]] * 3)
    changed = random_exposure(grey, 0.3, np.random.default_rng(0))
    assert (changed != grey).any() and (changed == changed[..., :1]).all()


def test_shading_is_smooth_uneven_and_keeps_grey_grey():
    shaded = random_shading(np.full((200, 300, 3), 100, np.uint8), 0.2, np.random.default_rng(0)).astype(int)
    assert (shaded == shaded[..., :1]).all() and 70 < shaded.min() < 90 and 110 < shaded.max() < 130
    assert max(np.abs(np.diff(shaded, axis=axis)).max() for axis in (0, 1)) <= 2


def test_sizes():
    assert input_size((5472, 3648), 800, 1333, False) == (1200, 800)
    assert input_size((1000, 3000), 800, 1333, False) == (444, 1333)
    assert input_size((300, 200), 640, 640, False) == (640, 427)
    assert input_size((300, 200), 256, 512, True) == (512, 256)
