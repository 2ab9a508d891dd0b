import numpy as np
import pytest
import torch
from helpers import train_tiny

import dinodental
from dinodental.modeling.mask_boxes import fitted_to_masks, with_margin
from dinodental.runtime.findings import paste_mask
from dinodental.structures.outlines import bounds

BOX, MARGIN = torch.tensor([[100.0, 200, 200, 400]]), 0.2  # the mask covers 80, 160, 220, 440, in cells of 5 x 10
LIMITS = torch.tensor([1000.0, 1000])


def block(probability=1.0):
    """From 90, 220 to 180, 420: beyond the box on the left and below."""
    mask = torch.zeros(1, 28, 28)
    mask[:, 6:26, 2:20] = probability
    return mask


@pytest.mark.parametrize(
    ("probability", "expected"),
    [(1.0, [92.5, 215, 185, 415]), (0.5, [96.25, 207.5, 192.5, 407.5]), (0.2, [100, 200, 200, 400])],
)
def test_a_box_moves_towards_its_mask_as_far_as_that_is_sure(probability, expected):
    boxes, _ = fitted_to_masks(BOX, block(probability), MARGIN, LIMITS)
    assert boxes[0].tolist() == pytest.approx(expected, abs=1e-3)


def test_a_box_stays_within_the_image():
    boxes, _ = fitted_to_masks(BOX - 100, block(), MARGIN, torch.tensor([1000.0, 305]))
    assert boxes[0].tolist() == pytest.approx([0, 115, 85, 305], abs=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_a_mask_stays_where_it_is_in_the_image(seed):
    rng = np.random.default_rng(seed)
    (x0, y0), (x1, y1), mask = rng.integers(5, 12, 2), rng.integers(16, 23, 2), torch.zeros(1, 28, 28)
    mask[:, y0:y1, x0:x1] = 1
    box = torch.tensor([[*rng.uniform(100, 200, 2), *rng.uniform(250, 400, 2)]]).float()
    moved, masks = fitted_to_masks(box, mask, MARGIN, LIMITS)
    before = paste_mask(mask[0].numpy(), with_margin(box, MARGIN)[0].tolist(), (500, 500))
    after = paste_mask(masks[0].numpy(), moved[0].tolist(), (500, 500))
    np.testing.assert_allclose(bounds(after), bounds(before), atol=2)


def test_rounding_cannot_make_the_box_of_an_undecided_mask_jump():
    masks = 0.5 + 1e-4 * torch.randn(20, 28, 28, generator=torch.Generator().manual_seed(0))
    boxes, _ = fitted_to_masks(BOX.expand(20, -1), masks, MARGIN, LIMITS)
    assert np.ptp(boxes.numpy(), axis=0).max() < 0.1


def test_no_findings_and_a_box_without_area_are_kept_as_they_are():
    boxes, masks = fitted_to_masks(BOX[:0], block()[:0], MARGIN, LIMITS)
    assert (boxes.shape, masks.shape) == ((0, 4), (0, 28, 28))
    boxes, masks = fitted_to_masks(torch.full((1, 4), 7.0), block(), MARGIN, LIMITS)
    assert boxes[0].tolist() == pytest.approx([7] * 4, abs=1e-3) and masks.isfinite().all()


def test_a_runs_boxes_grow_where_its_masks_fill_their_margins(tmp_path, mouths):
    run = train_tiny(mouths(), tmp_path / "run", {"MODEL.ROI_MASK_HEAD.MARGIN": MARGIN})
    (backend,), image = dinodental.load(run).backends, np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    bias = backend.network.roi_heads.mask_head.predictor.bias.data
    bias.fill_(-20)
    plain = backend(image)["boxes"]
    bias.fill_(20)
    reach = 0.75 * MARGIN * np.tile(plain[:, 2:] - plain[:, :2], 2) * (-1, -1, 1, 1)
    assert len(plain)
    np.testing.assert_allclose(backend(image)["boxes"], (plain + reach).clip(0, (96, 64, 96, 64)), atol=1e-3)
