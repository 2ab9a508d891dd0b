import numpy as np
import pytest
import torch
from helpers import config, model_of

FRAME = (0.2, 0.3, 0.8, 0.7)


def finds_white(score_of_width):
    """A detector of the white rectangle, whose score depends on the share of the width that it takes."""

    def run(image):
        rows, columns = torch.nonzero(image[0] > 127).T
        box = torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]).float()
        score = score_of_width(float(box[2] - box[0]) / image.shape[2])
        return {"boxes": box[None], "scores": torch.tensor([score]), "labels": torch.zeros(1, dtype=torch.long)}

    sizes = {"STRETCH": True, "MIN_SIZE_TEST": 200, "MAX_SIZE_TEST": 200}
    return model_of(run, "detect", config({"INPUT": sizes, "TEST.FRAME": {"ENABLED": True, "BOX": FRAME}}), ["Tooth"])


@pytest.mark.parametrize("seed", range(5))
def test_the_second_look_has_the_findings_in_the_frame_and_counts_only_if_it_is_surer(seed):
    rng, image = np.random.default_rng(seed), np.zeros((500, 1000, 3), np.uint8)
    x, y = rng.integers(200, 400), rng.integers(150, 220)
    image[y : y + 130, x : x + 400] = 255
    for score_of_width, score in ((lambda width: width, 0.6), (lambda width: 1 - width, 0.6), (lambda width: 0.2, 0.2)):
        for flip in (False, True):
            model = finds_white(score_of_width)
            found = model.predict(image, flip=flip)
            assert found.scores == pytest.approx([score], abs=0.02)
            assert found.boxes[0] == pytest.approx([x, y, x + 400, y + 130], abs=4)
