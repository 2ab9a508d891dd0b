import cv2
import numpy as np
import pytest
import torch
from helpers import config, model_of
from scipy import ndimage
from scipy.special import expit

from dinodental.runtime.small_components import area_opening, lower_small_components


def test_a_small_component_goes_to_the_class_beneath_it_and_a_thin_lesion_stays():
    plan = {"ZOOM": 2, "MIN_AREA": 10, "CLASSES": ["Caries"]}
    cfg = config({"INPUT": {"MIN_SIZE_TEST": 32, "MAX_SIZE_TEST": 32, "WINDOWS": plan}})
    probabilities = torch.tensor([0.0, 0.0, 1.0]).view(3, 1, 1).repeat(1, 64, 64)
    for rows, columns in ((slice(5, 8), slice(5, 8)), (slice(30, 31), slice(10, 22))):
        probabilities[:, rows, columns] = torch.tensor([0.0, 0.95, 0.05]).view(3, 1, 1)
    lower_small_components(probabilities.numpy(), (640, 640), model_of(None, "semantic", cfg, ["Caries", "Tooth"]).spec)
    assert (probabilities.argmax(0) == 1).nonzero().tolist() == [[30, column] for column in range(10, 22)]
    assert probabilities[:, 6, 6].tolist() == pytest.approx([0, 0.45, 0.55])  # nine pixels, where one half needs ten
    assert torch.allclose(probabilities.sum(0), torch.ones(64, 64))


@pytest.mark.parametrize(("area", "score"), [(3, 0.15), (9, 0.45), (10, 0.5), (18, 0.9), (20, 0.99)])
def test_a_sure_regions_score_follows_its_area(area, score):
    plane = np.zeros((5, 30), np.float32)
    plane[2, 4 : 4 + area] = 0.99
    area_opening(plane, min_area=10)
    assert np.count_nonzero((plane >= score) & (plane < score + 0.05)) == np.count_nonzero(plane) == area


@pytest.mark.parametrize("seed", range(10))
def test_at_any_threshold_a_region_stays_whole_or_goes_whole(seed):
    rng = np.random.default_rng(seed)
    before = expit(30 * cv2.GaussianBlur(rng.standard_normal((80, 80), np.float32), None, 3) - 3)
    after, removed = before.copy(), 0
    area_opening(after, min_area=60)
    for threshold in (step / 100 for step in range(5, 96)):
        regions, count = ndimage.label(before >= threshold, np.ones((3, 3)))
        kept, areas = (ndimage.sum(plane >= threshold, regions, range(1, count + 1)) for plane in (after, before))
        assert ((kept == 0) | (kept == areas)).all() and kept[areas > 120 * threshold].all()
        removed += (kept == 0).sum()
    assert removed
