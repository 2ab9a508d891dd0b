"""The second look's geometry, with networks whose answers are known."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from helpers import config, model_of
from PIL import Image

from dinodental.runtime import second_look
from dinodental.runtime.second_look import CROP, SecondLook, cut
from dinodental.runtime.spec import LookSpec
from dinodental.structures.orientation import UNCHANGED, Orientation

SIZE, SPEC = (300, 200), LookSpec(classes=("caries",), lesion_size=0.06)
CFG = config({"INPUT": {"MIN_SIZE_TEST": 200, "MAX_SIZE_TEST": 300}})


def bright_spot(crops, boxes):
    """Boxes and marks what is bright in each crop. The score is 0.9, or 0.01 if nothing is."""
    marked = crops[..., 0] > 127
    rectangles = np.array([cv2.boundingRect(own.view(np.uint8)) for own in marked], float)
    found, is_any = np.hstack([rectangles[:, :2], rectangles[:, :2] + rectangles[:, 2:]]), marked.any((1, 2))[:, None]
    return {"scores": np.where(is_any, 0.9, 0.01), "boxes": np.where(is_any, found, boxes), "masks": marked[:, None]}


def spotted(*boxes):
    image = np.zeros((*SIZE[::-1], 3), np.uint8)
    for x0, y0, x1, y1 in boxes:
        image[y0:y1, x0:x1] = 255
    return image


def looking_twice(model):
    return replace(model.with_spec(model.spec.with_second_look((SPEC,))), crop_backends={0: [bright_spot]})


def mixed(first, second):
    return first ** (1 / 2) * second ** (1 / 3)


def at_boxes(look, boxes, scores, labels):
    return look.at_findings(boxes, scores, labels, np.zeros((len(boxes), 0, 0)))[:2]


@pytest.mark.parametrize("seed", range(10))
def test_a_cut_is_a_part_of_the_resized_image_and_black_beyond_it(seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, 256, (60, 80, 3), np.uint8)
    padded = np.asarray(Image.fromarray(np.pad(image, ((40, 40), (40, 40), (0, 0)))).resize((80, 70), Image.BILINEAR))
    x, y = rng.integers(10, 49), rng.integers(10, 39)
    part = cut(image, np.array([x, y, x + 20, y + 20]) * 2.0 - 40, 20)
    assert np.abs(part.astype(int) - padded[y : y + 20, x : x + 20]).max() <= 1


def test_a_cut_far_larger_than_its_image_takes_no_large_canvas(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 300 * 200)
    part = cut(spotted((0, 0, 300, 200)), np.array([-500.0, -600, 1100, 1000]), 16)[..., 0]
    assert cv2.boundingRect((part > 127).view(np.uint8)) == (5, 6, 3, 2)


@pytest.mark.parametrize("seed", range(16))
def test_a_box_moves_onto_its_lesion_anywhere_and_any_way_up(seed):
    rng, upright = np.random.default_rng(seed), Orientation(seed % 4, seed % 8 >= 4)
    sides = rng.integers(5, 16, 2) * 2
    corner = rng.choice([np.zeros(2, int), SIZE - sides, rng.integers(0, (SIZE - sides) // 2) * 2])
    lesion = np.append(corner, corner + sides)
    image, box = spotted(lesion)[:: 1 + seed // 8, :: 1 + seed // 8], lesion + rng.uniform(-4, 4, 4)
    look = SecondLook([(SPEC, bright_spot)], ["Caries"], image, SIZE, upright)
    boxes, scores = at_boxes(look, box[None], np.array([0.1]), np.array([0]))
    np.testing.assert_allclose(boxes[0], lesion, atol=0.8)
    assert scores.tolist() == pytest.approx([mixed(0.1, 0.9)])


@pytest.mark.parametrize("seed", range(8))
def test_a_findings_mask_is_the_mean_of_both_looks_each_in_its_place(seed):
    image = spotted((100, 60, 140, 80), (100, 80, 120, 100))  # an L, of which the first look has the left half
    look = SecondLook([(SPEC, bright_spot)], ["Caries"], image, SIZE, Orientation(seed % 4, seed >= 4))
    first = np.array([[90.0, 55, 120, 105]]), np.array([0.5]), np.array([0]), np.full((1, 28, 28), 0.6)
    (box,), _, (mask,) = look.at_findings(*first)
    np.testing.assert_allclose(box, [100, 60, 140, 100], atol=1)
    np.testing.assert_allclose(mask[7::14, 7::14], [[1, 1 / 1.6], [1, 0]], atol=0.01)


def test_a_score_falls_where_the_views_disagree_on_the_box():
    def shifting(crops, boxes):  # to the crop's right, which in half of the views is the image's left
        return bright_spot(crops, boxes) | {"boxes": boxes + np.ptp(boxes[:, ::2]) * np.array([0.25, 0, 0.25, 0])}

    lesion = np.array([[100.0, 60, 120, 80]])
    look = SecondLook([(SPEC, shifting)], ["Caries"], spotted((100, 60, 120, 80)), SIZE, UNCHANGED)
    boxes, scores = at_boxes(look, lesion, np.array([0.5]), np.array([0]))
    np.testing.assert_allclose(boxes, lesion, atol=1e-3)
    assert scores.tolist() == pytest.approx([mixed(0.5, 0.9 * (15 / 25) ** 3)], abs=1e-4)


def test_a_turned_radiograph_is_shown_with_its_teeth_upright():
    shapes = set()

    def recording(crops, boxes):
        shapes.add("tall" if np.ptp(boxes[0, 1::2]) > np.ptp(boxes[0, ::2]) else "wide")
        return bright_spot(crops, boxes)

    look = SecondLook([(SPEC, recording)], ["Caries"], spotted(), SIZE, Orientation(1))
    at_boxes(look, np.array([[50.0, 50, 80, 60]]), np.array([0.5]), np.array([0]))
    assert shapes == {"tall"}


def test_it_reorders_the_lesions_and_leaves_other_classes_alone():
    boxes = [[20.0, 20, 40, 40], [200, 120, 220, 140], [190, 110, 230, 150]]
    outputs = {"boxes": boxes, "scores": [0.6, 0.2, 0.3], "labels": [1, 1, 0], "masks": np.ones((3, 28, 28))}
    model = looking_twice(model_of(lambda _: outputs, "instance", CFG, ["Tooth", "Caries"]))
    found = model.predict(spotted((200, 120, 220, 140)))
    by_corner = dict(zip(found.boxes[:, 0].round().tolist(), found.scores.tolist(), strict=True))
    assert by_corner == pytest.approx({20: mixed(0.6, 0.01), 200: mixed(0.2, 0.9), 190: 0.3})
    assert found.scores.tolist() == sorted(found.scores, reverse=True)
    assert len(model.predict(spotted((200, 120, 220, 140)), threshold=0.25)) == 2  # the lesion rose above it


def test_only_the_surest_lesions_get_one_and_an_image_may_have_none(monkeypatch):
    monkeypatch.setattr(second_look, "MOST_LESIONS", 1)
    look = SecondLook([(SPEC, bright_spot)], ["Caries"], spotted(), SIZE, UNCHANGED)
    boxes = np.array([[20.0, 20, 40, 40], [90, 20, 99, 40]])
    assert at_boxes(look, boxes, np.array([0.2, 0.4]), np.zeros(2, int))[1] == pytest.approx([0.2, mixed(0.4, 0.01)])
    assert at_boxes(look, boxes, np.array([0.04, 0.02]), np.zeros(2, int))[1].tolist() == [0.04, 0.02]
    assert [len(part) for part in at_boxes(look, boxes[:0], np.zeros(0), np.zeros(0, int))] == [0, 0]


def test_surer_cavities_do_not_take_the_places_of_the_caries(monkeypatch):
    monkeypatch.setattr(second_look, "MOST_LESIONS", 1)
    networks = [(SPEC, bright_spot), (LookSpec(classes=("Cavity",), lesion_size=0.06), bright_spot)]
    look = SecondLook(networks, ["Cavity", "Caries"], spotted(), SIZE, UNCHANGED)
    scores = at_boxes(look, np.tile([20.0, 20, 40, 40], (3, 1)), np.array([0.8, 0.9, 0.2]), np.array([0, 0, 1]))[1]
    assert scores == pytest.approx([0.8, mixed(0.9, 0.01), mixed(0.2, 0.01)])


def test_an_ensembles_members_judge_their_own_classes():
    def constant(*scores):
        return lambda crops, boxes: {"scores": np.tile(scores, (len(crops), 1)), "boxes": boxes, "masks": masks(crops)}

    def masks(crops):
        return np.zeros((len(crops), 2, CROP, CROP))

    networks = [(SPEC, constant(0.2)), (LookSpec(classes=("Cavity", "Caries"), lesion_size=0.04), constant(0.9, 0.6))]
    look = SecondLook(networks, ["Caries", "Tooth", "Cavity"], spotted(), SIZE, UNCHANGED)
    scores = at_boxes(look, np.tile([20.0, 20, 40, 40], (3, 1)), np.full(3, 0.5), np.arange(3))[1]
    assert scores == pytest.approx([mixed(0.5, 0.4), 0.5, mixed(0.5, 0.9)])


@pytest.mark.parametrize("seed", range(8))
def test_a_masks_regions_become_a_mean_of_both_looks(seed, monkeypatch):
    monkeypatch.setattr(second_look, "OUTLINE_AT", 2)
    rng, planes = np.random.default_rng(seed), np.zeros((3, 100, 150), np.float32)  # at half the image's size
    x, y = rng.choice([0, 30, 60]), rng.choice([0, 40, 90])
    planes[2, y : y + 10, x : x + 6], planes[2, 50:56, 120:126] = 0.4, 1
    planes[1] = 0.5 * (1 - planes[2])
    planes[0] = 1 - planes[1] - planes[2]
    image = spotted((2 * x, 2 * y, 2 * x + 20, 2 * y + 20))  # the lesion is wider than the first look has it
    SecondLook([(SPEC, bright_spot)], ["Tooth", "Caries"], image, SIZE, Orientation(seed % 4)).at_regions(planes, [1])
    expected = np.zeros((100, 150))
    expected[y : y + 10, x : x + 10], expected[50:56, 120:126] = 0.25, 0.75
    expected[y : y + 10, x : x + 6] += 0.4 * 0.75
    np.testing.assert_allclose(planes[2], expected, atol=0.05)
    np.testing.assert_allclose(planes.sum(0), 1, atol=1e-4)
    assert planes[1, y + 5, x + 3] == pytest.approx(planes[0, y + 5, x + 3], abs=1e-4)


def test_a_region_takes_the_score_of_its_surest_pixel_up_to_its_outline():
    planes = np.zeros((2, 200, 300), np.float32)
    planes[1, 16:44, 16:44], planes[1, 20:40, 20:40], planes[1, 25:35, 25:35] = 0.2, 0.4, 1
    planes[1, 120:140, 20:40], planes[1, 128:132, 28:32] = 0.2, 0.4
    planes[1, 120:140, 200:220] = 0.8  # which the second look does not see
    planes[0] = 1 - planes[1]
    image = spotted((20, 20, 40, 40), (20, 120, 40, 140))
    SecondLook([(SPEC, bright_spot)], ["Caries"], image, SIZE, UNCHANGED).at_regions(planes, [0])
    found = planes[1, [30, 22, 17, 122, 130], [30, 22, 17, 22, 210]]
    assert found == pytest.approx([1, 1, 0.75 * 0.2, 0.75 * 0.4 + 0.25, 0.75 * 0.8], abs=1e-3)
    np.testing.assert_allclose(planes.sum(0), 1, atol=1e-4)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0], [1, 2, 0]])
def test_a_region_grows_over_its_tooth_and_not_over_a_likelier_lesion(order):
    planes, names = torch.zeros(3, 200, 300), np.array(["Caries", "Cavity", "Tooth"])[order].tolist()
    planes[0, 50:70, 40:100], planes[0, 50:70, 60:80], planes[1, 50:70, 80:100] = 0.2, 0.9, 0.7
    planes[2] = 1 - planes.sum(0)
    cfg = CFG.clone()
    cfg.INPUT.WINDOWS.update(ZOOM=1.0, ONE_PASS=True, CLASSES=["Caries", "Cavity"])
    outputs = {"probabilities": torch.cat([torch.zeros(1, 200, 300), planes[order]])}
    mask = looking_twice(model_of(lambda _: outputs, "semantic", cfg, names)).predict(spotted((40, 50, 100, 70))).mask
    assert [names[value - 1] for value in mask[60, 30:100:20]] == ["Tooth", "Caries", "Caries", "Cavity"]


def test_a_threshold_keeps_or_drops_a_lesion_whole_across_the_edge_of_its_tooth():
    lesion, tooth = torch.zeros(200, 300), torch.linspace(-4.5, 5.5, 300).clamp(0, 1).expand(200, 300)
    lesion[50:70, 130:170] = 0.2
    outputs = {"probabilities": torch.stack([(1 - lesion) * (1 - tooth), lesion, (1 - lesion) * tooth])}
    cfg = CFG.clone()
    cfg.INPUT.WINDOWS.update(ZOOM=1.0, ONE_PASS=True, CLASSES=["Caries"])
    model = looking_twice(model_of(lambda _: outputs, "semantic", cfg, ["Caries", "Tooth"]))
    prediction = model.predict(spotted((130, 50, 170, 70)))  # 0.4 against 0.3 each, at the edge
    areas = [np.count_nonzero(prediction.above(own).mask == 1) for own in (0.3, 0.45, 0.5, 0.55, 0.6)]
    assert areas == [800, 800, 800, 800, 0]


def test_a_segmenter_loses_a_false_region_and_gains_a_faint_one():
    lesion = torch.zeros(200, 300)
    lesion[20:40, 20:40], lesion[120:140, 200:220] = 0.35, 0.12
    model = model_of(lambda _: {"probabilities": torch.stack([1 - lesion, lesion])}, "semantic", CFG, ["Caries"])
    image = spotted((200, 120, 220, 140))
    assert model.predict(image, threshold=0.3).mask[[30, 130], [30, 210]].tolist() == [1, 0]
    assert looking_twice(model).predict(image, threshold=0.3).mask[[30, 130], [30, 210]].tolist() == [0, 1]
    lesion[:] = 0
    assert not looking_twice(model).predict(image).mask.any()
