import numpy as np
import pytest
import torch
from helpers import config

from dinodental.inference.specks import lower_specks, without_specks


def test_a_speck_goes_to_the_class_beneath_it_and_a_thin_lesion_stays():
    plan = {"ZOOM": 2, "MIN_AREA": 10, "CLASSES": ["Caries"]}
    cfg = config({"INPUT": {"MIN_SIZE_TEST": 32, "MAX_SIZE_TEST": 32, "WINDOWS": plan}})
    probabilities = torch.tensor([0.0, 0.0, 1.0]).view(3, 1, 1).repeat(1, 64, 64)
    for rows, columns in ((slice(5, 8), slice(5, 8)), (slice(30, 31), slice(10, 22))):
        probabilities[:, rows, columns] = torch.tensor([0.0, 0.95, 0.05]).view(3, 1, 1)
    cleaned = without_specks(probabilities, (640, 640), cfg, ["Caries", "Tooth"])
    assert (cleaned.argmax(0) == 1).nonzero().tolist() == [[30, column] for column in range(10, 22)]
    assert cleaned[:, 6, 6].tolist() == pytest.approx([0, 0.45, 0.55])  # nine pixels, where one half needs ten
    assert torch.allclose(cleaned.sum(0), torch.ones(64, 64))


@pytest.mark.parametrize(("area", "lowest", "highest"), [(3, 0.1, 0.2), (9, 0.4, 0.5), (10, 0.5, 0.6), (18, 0.95, 1)])
def test_a_sure_regions_score_follows_its_area(area, lowest, highest):
    plane = np.zeros((5, 30), np.float32)
    plane[2, 4 : 4 + area] = 0.99
    lower_specks(plane, min_area=10)
    assert np.count_nonzero((plane >= lowest) & (plane < highest)) == np.count_nonzero(plane) == area
