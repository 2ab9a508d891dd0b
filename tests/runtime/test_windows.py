import cv2
import numpy as np
import pytest
import torch
from helpers import config, model_of

from dinodental.runtime.placement import WINDOW_OVERLAP, window_starts
from dinodental.structures.orientation import UNCHANGED

WINDOWED = {"MIN_SIZE_TEST": 200, "MAX_SIZE_TEST": 300, "CROP": {"ENABLED": True, "SIZE": [64, 96]}}


def blob_finder(pixels):
    """Each bright region, with a full mask."""
    stats = cv2.connectedComponentsWithStats((pixels[0] > 127).byte().numpy())[2][1:]
    boxes = torch.tensor([[x, y, x + w, y + h] for x, y, w, h, _ in stats]).reshape(-1, 4).float()
    count = len(boxes)
    labels, masks = torch.zeros(count, dtype=torch.long), torch.ones(count, 28, 28)
    return {"boxes": boxes, "scores": torch.full((count,), 0.8), "labels": labels, "masks": masks}


def test_a_detector_that_trained_on_crops_predicts_in_windows_of_their_size():
    shapes = set()
    model = model_of(lambda p: (shapes.add(p.shape), blob_finder(p))[1], "detect", config({"INPUT": WINDOWED}), ["a"])
    model.predict(np.zeros((400, 600, 3), np.uint8))
    assert shapes == {(3, 64, 96)}


@pytest.mark.parametrize("seed", range(25))
def test_an_object_on_a_windows_edge_comes_out_once_and_whole(seed):
    rng, image = np.random.default_rng(seed), np.zeros((200, 300, 3), np.uint8)
    boxes = []
    for left in (0, 150):  # from a few pixels to more than a window
        size = rng.integers(3, rng.choice([15, 140]), 2)
        corner = rng.integers(0, (148, 200) - size) + np.array([left, 0])
        boxes.append([*corner, *corner + size])
        image[boxes[-1][1] : boxes[-1][3], boxes[-1][0] : boxes[-1][2]] = 255
    found = model_of(blob_finder, "instance", config({"INPUT": WINDOWED}), ["a"]).predict(image, flip=bool(seed % 2))
    assert sorted(found.boxes.tolist()) == boxes and found.scores.tolist() == pytest.approx([0.8, 0.8])
    assert ((found.mask(0) | found.mask(1)) != (image[..., 0] > 0)).sum() <= 0.03 * (image[..., 0] > 0).sum()


def views_of(model, image):
    return [vote.view for vote in model.predictor.votes(image, UNCHANGED, image.shape[1::-1])[0]]


def planned(**plan):
    return config({"INPUT": {"MIN_SIZE_TEST": 100, "MAX_SIZE_TEST": 150, "WINDOWS": {"ZOOM": 4, "SIZE": 140, **plan}}})


@pytest.mark.parametrize("seed", range(20))
def test_a_lesion_anywhere_among_the_plans_windows_comes_out_once_and_whole(seed):
    rng, image = np.random.default_rng(seed), np.zeros((400, 600, 3), np.uint8)
    size = rng.integers(2, 17, 2)
    edge = rng.choice(window_starts(600, 140, WINDOW_OVERLAP)[1:])  # which it lies across
    x, y = edge - rng.integers(1, size[0]), rng.integers(0, 400 - size[1])
    image[y : y + size[1], x : x + size[0]] = 255
    found = model_of(blob_finder, "instance", planned(), ["a"]).predict(image, threshold=0.3)
    np.testing.assert_allclose(found.boxes, [[x, y, x + size[0], y + size[1]]], atol=0.5)


def test_windows_go_only_where_the_whole_view_finds_something():
    image, model = np.zeros((400, 600, 3), np.uint8), model_of(blob_finder, "detect", planned(HOSTS="a"), ["a"])
    assert len(views_of(model, image)) == 1
    image[20:60, 20:60] = image[340:380, 500:560] = 255
    _, first, second = (view.window for view in views_of(model, image))
    assert (first[:2] <= 20).all() and (second[2:] >= (560, 380)).all()


def test_a_finding_outside_the_plans_region_gets_a_window_too():
    image, cfg = np.zeros((400, 600, 3), np.uint8), planned(REGION=[0, 0, 0.2, 0.2])
    image[301:311, 501:511] = 255
    found = model_of(blob_finder, "detect", cfg, ["a"]).predict(image)
    np.testing.assert_allclose(found.boxes, [[501, 301, 511, 311]], atol=0.3)


@pytest.mark.parametrize(("always", "asked"), [(True, None), (False, True), (True, True)])
def test_the_mirror_image_is_looked_at_once_in_the_same_region_and_with_less_zoom(always, asked):
    cfg = planned(REGION=[0, 0, 0.2, 0.2])
    cfg.TEST.FLIP = always
    views = views_of(
        model_of(blob_finder, "detect", cfg, ["a"]).with_views(flip=asked), np.zeros((400, 600, 3), np.uint8)
    )
    assert [view.orientation.mirrored for view in views] == [False, False, True, True]
    whole = [0, 0, 600, 400]
    assert [view.window.tolist() for view in views] == [whole, [0, 0, 140, 140], whole, [0, 0, 175, 175]]


@pytest.mark.parametrize("seed", range(20))
def test_a_lesion_on_the_edge_of_the_mirror_images_windows_comes_out_once_and_whole(seed):
    rng, image = np.random.default_rng(seed), np.zeros((400, 600, 3), np.uint8)
    size = rng.integers(6, 17, 2)
    edge = 600 - round(rng.choice(window_starts(480, 140, WINDOW_OVERLAP)[1:]) / 0.8)
    x, y = edge - rng.integers(1, size[0]), rng.integers(0, 400 - size[1])
    image[y : y + size[1], x : x + size[0]] = 255
    found = model_of(blob_finder, "instance", planned(), ["a"]).predict(image, threshold=0.3, flip=True)
    np.testing.assert_allclose(found.boxes, [[x, y, x + size[0], y + size[1]]], atol=0.5)
    assert found.scores[0] > 0.75  # so both looks have voted for it


def test_a_whole_view_in_which_a_lesion_is_a_speck_hardly_lowers_its_score():
    image = np.zeros((400, 600, 3), np.uint8)
    image[20:50, 20:50] = 255  # a fifth of one window's side, and 7.5 pixels of the whole view
    model = model_of(lambda pixels: blob_finder(pixels * (pixels.shape[1] == 140)), "detect", planned(), ["a"])
    assert model.predict(image).scores.tolist() == pytest.approx([0.8 * 16 / 17])


@pytest.mark.parametrize(("zoom", "expected"), [(1.01, [0.9, 0.7, 0.6, 0.8 * 2 / 3]), (0, [0.9, 0.8, 0.7, 0.6])])
def test_a_plan_lowers_a_second_box_on_a_lesion_and_leaves_neighbouring_teeth_alone(zoom, expected):
    outputs = {
        "boxes": torch.tensor([[10.0, 10, 30, 30], [20, 10, 40, 30]] * 2),  # an IoU of a third
        "scores": torch.tensor([0.9, 0.8, 0.7, 0.6]),
        "labels": torch.tensor([0, 0, 1, 1]),
    }
    model = model_of(lambda pixels: outputs, "detect", planned(ZOOM=zoom, CLASSES=["Caries"]), ["Caries", "Tooth"])
    whole, _ = model.predictor.glance(np.zeros((100, 150, 3), np.uint8))
    assert model.predictor.fuse(whole, (150, 100), model.spec, None).scores.tolist() == pytest.approx(expected)
