from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import config, write

from dinodental.data.loading.batches import Batches
from dinodental.data.loading.tilting import TiltedRecord, are_outlined
from dinodental.data.loading.windows import WindowSampler
from dinodental.structures.outlines import bounds, rasterise, to_rle
from dinodental.structures.records import IGNORED, Annotation, Record
from dinodental.training.task import get_task

SIZE = (160, 120)
LESION = [np.array([[60.0, 45], [100, 40], [104, 58], [90, 78], [66, 70]])]
UNSURE = [np.array([[30.0, 50], [50, 50], [50, 70], [30, 70]])]
RECTANGLE = [np.array([[60.0, 40], [104, 40], [104, 78], [60, 78]])]


def photo(folder, outline=LESION, colour=(255, 0, 0)):
    """The lesion is in ``colour``, and a region to ignore is dark grey."""
    image = np.zeros((*SIZE[::-1], 3), np.uint8)
    image[rasterise(LESION, SIZE, SIZE)], image[rasterise(UNSURE, SIZE, SIZE)] = colour, 80
    write(folder / "a.png", image)
    lesion, unsure = Annotation(0, bounds(LESION), outline), Annotation(IGNORED, bounds(UNSURE))
    return Record(folder / "a.png", "a.png", SIZE, (lesion,), ignored=(unsure,))


def samples(record, task, settings, names=("Caries",), with_pool=True):
    sizes = {"MIN_SIZE_TRAIN": [120], "MAX_SIZE_TRAIN": 160, "MIN_SIZE_TEST": 120, "MAX_SIZE_TEST": 160}
    pool = {"SHARE": 0, "TILTED": 1.0}
    cfg = config({"TASK": task, "SOLVER.IMS_PER_BATCH": 1, "UNLABELLED": pool, "INPUT": sizes | settings})
    batches = Batches(cfg, [record], names, get_task(task).targets)
    if with_pool:
        batches.mix_in([record], lambda path: None)
    return [batches[step][0] for step in range(20)]


def count_of_views(samples):
    return len({sample["image"].numpy().tobytes() for sample in samples})


@pytest.mark.parametrize("outline", [LESION, to_rle(LESION, SIZE)], ids=["polygon", "mask"])
@pytest.mark.parametrize(
    "settings",
    [{"SCALE_RANGE": [0.7, 1.5]}, {"CROP": {"ENABLED": True, "SIZE": [100, 130]}, "TURN_PHOTOS": True}],
    ids=["whole", "crop"],
)
def test_boxes_masks_and_ignored_regions_follow_the_pixels(tmp_path, outline, settings):
    widths = set()
    for sample in samples(photo(tmp_path, outline), "instance", settings):
        red, green, _ = sample["image"].int()
        lesion, boxes = red - green > 127, sample["instances"].gt_boxes.tensor
        rows, columns = torch.nonzero(lesion).T
        np.testing.assert_allclose(boxes[0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=2)
        frame = torch.tensor([[0.0, 0, *lesion.shape[::-1]]])
        shown = torch.nn.functional.interpolate(lesion[None, None].float(), (200, 200), mode="bilinear")[0] > 0.5
        assert (sample["instances"].gt_masks.crop_and_resize(frame, 200) != shown).sum() < 0.08 * shown.sum()
        assert ((green > 40) != sample["ignore_mask"]).sum() <= 0.15 * sample["ignore_mask"].sum()
        widths.add(round(float(boxes[0, 2] - boxes[0, 0])))
    assert len(widths) > 8


def test_a_window_shows_what_lies_beyond_its_upright_edge():
    image = np.random.default_rng(0).integers(256, size=(*SIZE[::-1], 3), dtype=np.uint8)
    record, quarter = Record(Path("a.png"), "a.png", SIZE), np.array([[0.0, 1], [-1, 0]])
    for flipped, part in ((False, image[30:90, 70:90]), (True, image[30:90, 89:69:-1])):
        window = TiltedRecord(record, SIZE, (50, 50), (60, 20), flipped, quarter)
        assert (window.image(image) == np.rot90(part)).all()


@pytest.mark.parametrize(
    ("task", "names", "changes"),
    [
        ("detect", ["Caries"], {"outline": None}),
        ("detect", ["Caries"], {"outline": RECTANGLE}),
        ("detect", ["Caries"], {"outline": to_rle(RECTANGLE, SIZE)}),
        ("detect", ["Caries"], {"colour": (255, 255, 255)}),
        ("detect", ["18", "28"], {}),
        ("detect", ["Maxillary caries"], {}),
        ("semantic", ["Caries"], {}),
    ],
    ids=["box", "box as a polygon", "box as a mask", "radiograph", "sides", "jaw", "semantic"],
)
def test_what_has_no_shape_or_has_a_way_up_is_not_tilted(tmp_path, task, names, changes):
    record = photo(tmp_path, **changes)
    assert count_of_views(samples(record, task, {}, names)) == 2  # itself and its mirror image


def test_photos_are_tilted_only_once_unlabelled_ones_join(tmp_path):
    before, after = (samples(photo(tmp_path), "detect", {}, with_pool=own) for own in (0, 1))
    assert count_of_views(before) == 2 and count_of_views(after) > 10


def test_a_soft_label_keeps_its_certainty_in_a_turned_mosaic_and_draws_no_window(tmp_path):
    record = photo(tmp_path)
    record = replace(record, annotations=(*record.annotations, Annotation(1, bounds(UNSURE), UNSURE, certainty=0.25)))
    settings = {"WINDOWS": {"ZOOM": 1.0, "SIZE": 160, "SHARE": 1}}
    shown = [sample["instances"] for sample in samples(record, "instance", settings, ("Caries", "Cavity"))]
    pairs = {pair for own in shown for pair in zip(own.gt_classes.tolist(), own.gt_certainties.tolist(), strict=True)}
    assert pairs == {(0, 1), (1, 0.25)}
    (places,) = WindowSampler(config({"INPUT": settings}), [record], ["Caries", "Cavity"]).places[frozenset()]
    assert bounds(UNSURE) not in places.lesions


def test_a_set_is_tilted_as_a_whole_or_not_at_all(tmp_path):
    outlined, boxed = photo(tmp_path), photo(tmp_path, outline=None)
    healthy = replace(outlined, annotations=())
    assert are_outlined([healthy, boxed, *[outlined] * 10])
    assert not any(map(are_outlined, ([healthy], [healthy, boxed], [boxed, *[outlined] * 8])))
