"""--tiles and --flip."""

import cv2
import numpy as np
import pytest
import torch
from helpers import TASKS, config, model_of, noise, refused

import dinodental

CFG = config({"INPUT": {"MIN_SIZE_TEST": 100, "MAX_SIZE_TEST": 200}})
SIDED = ["left", "right"]


def spots(*boxes):
    image = np.zeros((200, 400, 3), np.uint8)
    for x0, y0, x1, y1 in boxes:
        image[y0:y1, x0:x1] = 255
    return image


def spot_finder(pixels):
    """Finds bright regions of at least 3 x 3 pixels, names them by their side, and fills each mask's left half."""
    stats = cv2.connectedComponentsWithStats((pixels[0] > 127).byte().numpy())[2][1:]
    boxes = torch.tensor([[x, y, x + w, y + h] for x, y, w, h, area in stats if area >= 9]).reshape(-1, 4).float()
    masks = (torch.arange(28) < 14).float().expand(len(boxes), 28, 28)
    return {
        "boxes": boxes,
        "scores": torch.full((len(boxes),), 0.8),
        "labels": (boxes[:, 0] > 100).long(),
        "masks": masks,
    }


def test_tiles_find_what_is_too_small_for_the_whole_and_add_no_pieces():
    image = spots((20, 20, 24, 26), (140, 60, 270, 140))

    def run(pixels):
        return {**(found := spot_finder(pixels)), "labels": found["labels"] * 0}

    image[20:26, 20:25] = 255
    image[24:26] = 0
    whole, tiled = (model_of(run, "detect", CFG, ["a"]).predict(image, tiles=tiles) for tiles in (False, True))
    assert len(whole) == 1 and tiled.scores.tolist() == pytest.approx([0.8, 0.4])
    np.testing.assert_allclose(tiled.boxes, [[140, 60, 270, 140], [20, 20, 25, 24]], atol=1.3)


def test_a_mirror_image_votes_with_its_sides_swapped():
    image = spots((40, 40, 80, 100), (300, 100, 360, 160))
    found = model_of(spot_finder, "instance", CFG, SIDED).predict(image, flip=True)
    assert (found.names, found.boxes.tolist()) == (SIDED, [[40, 40, 80, 100], [300, 100, 360, 160]])
    assert found.scores.tolist() == pytest.approx([0.8, 0.8]) and found.mask(0)[70, 75] == found.mask(0)[70, 45]
    with refused("the mirror image of left is none"):
        model_of(spot_finder, "detect", CFG, ["left", "other"]).predict(image, flip=True)


def test_masks_and_classes_are_mirrored_back():
    image = spots((40, 40, 80, 100))

    def by_pixel(pixels):
        bright, left = pixels[0] > 127, torch.arange(pixels.shape[2]) < 100
        return {"probabilities": torch.stack([~bright, bright & left, bright & ~left]).float()}

    for tiles in (False, True):
        mask = model_of(by_pixel, "semantic", CFG, SIDED).predict(image, tiles=tiles, flip=True).mask
        assert (mask != image[..., 0] // 255).sum() <= 8

    def by_image(pixels):
        return {"probabilities": by_pixel(pixels)["probabilities"][1:].amax((1, 2))}

    assert model_of(by_image, "classify", CFG, SIDED).predict(image, flip=True).probabilities.tolist() == [1, 0]


@pytest.mark.parametrize("task", TASKS)
def test_the_command_takes_both(tmp_path, runs, mouths, command, task):
    status, _, error = command("predict", runs(task), mouths() / "val", "--flip", "--tiles", "--out", tmp_path)
    if task in ("classify", "multilabel"):
        assert status == 2 and "judges whole images" in error
        assert dinodental.load(runs(task)).predict(noise(), flip=True).probabilities.shape == (2,)
    else:
        assert status == 0 and len(list(tmp_path.glob("overlays/*/*.jpg"))) == 3
