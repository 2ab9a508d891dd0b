"""Our faster forms of library code give the library's results."""

import copy

import pytest
import torch
from detectron2.layers import ROIAlign
from helpers import TINY, config

from dinodental.modeling.depthwise import speed_up_depthwise
from dinodental.modeling.encoder import build_encoder
from dinodental.modeling.mask_head import RoiGroupNorm
from dinodental.modeling.roi_align import RowROIAlign
from dinodental.modeling.tuning import merge_adapters
from dinodental.modeling.upernet import GridPool
from dinodental.training.muon import orthogonalised


@pytest.mark.parametrize("samples", [0, 1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_roi_align_equals_torchvisions_in_value_and_gradient(samples, seed):
    torch.manual_seed(seed)
    features = torch.randn(2, 5, 19, 31, requires_grad=True)
    corners = torch.rand(40, 2, 2) * torch.tensor([170, 120]) - 20  # also past every edge
    boxes = torch.cat([torch.randint(2, (40, 1)), corners.sort(1).values.flatten(1)], 1)
    boxes[0, 3:] = boxes[0, 1:3]  # no area
    stock = ROIAlign((7, 3), 0.25, samples, aligned=True)
    ours, theirs = RowROIAlign(stock)(features, boxes), stock(features, boxes)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    upstream = torch.randn_like(theirs)
    gradients = [torch.autograd.grad(output, features, upstream)[0] for output in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(("channels", "groups"), [(64, 32), (48, 16), (5, 1)])
def test_a_traced_group_norm_equals_torchs_for_any_number_of_rois(channels, groups):
    torch.manual_seed(0)
    ours, theirs = RoiGroupNorm(channels), torch.nn.GroupNorm(groups, channels)
    theirs.weight, theirs.bias = map(torch.nn.init.normal_, (ours.weight, ours.bias))
    traced = torch.jit.trace(ours, torch.randn(2, channels, 3, 4))
    for count in (0, 5):
        features = torch.randn(count, channels, 3, 4)
        torch.testing.assert_close(traced(features), theirs(features))


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_muon_points_along_the_singular_vectors_with_values_near_one(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-3, rtol=0)
    assert values.diag().min() > 0.6
    assert values.diag().max() < 1.25


def test_adapters_can_be_limited_to_the_last_blocks():
    blocks = build_encoder(config({**TINY, "MODEL.ENCODER.LORA_BLOCKS": 1})).model.blocks
    assert [any(p.requires_grad for p in block.parameters()) for block in blocks] == [False, True]


def test_merged_adapters_give_the_same_features_with_no_extra_layer():
    encoder, images = build_encoder(config(TINY)).eval(), torch.rand(1, 3, 48, 80) * 255
    for name, parameter in encoder.named_parameters():
        if "lora_B" in name or name.endswith("_bias"):
            torch.nn.init.normal_(parameter, std=0.1)
    before = encoder.pooled(images)
    merge_adapters(encoder)
    torch.testing.assert_close(encoder.pooled(images), before, atol=1e-4, rtol=0)
    assert not any("lora" in key for key in encoder.state_dict())


@pytest.mark.parametrize("cells", [1, 2, 3, 6])
def test_grid_pooling_equals_pytorchs(cells):
    for size in ((2, 3), (7, 13), (12, 32)):
        features = torch.randn(2, 3, *size)
        torch.testing.assert_close(GridPool(cells)(features), torch.nn.AdaptiveAvgPool2d(cells)(features))


@pytest.mark.parametrize("in_bf16", [False, True])
@pytest.mark.parametrize(("kernel", "stride"), [(5, 1), (5, 2), (3, 2), (7, 1), (7, 2)])
def test_depthwise_gradients_are_pytorchs(kernel, stride, in_bf16):
    torch.manual_seed(kernel + stride)
    stock = torch.nn.Conv2d(6, 6, kernel, stride, kernel // 2, groups=6, bias=kernel == 7)
    speed_up_depthwise(ours := copy.deepcopy(stock))
    assert type(ours) is not type(stock)
    for size in ((9, 12), (8, 11), (2, 1)):
        inputs, results = torch.randn(2, 6, *size).to(memory_format=torch.channels_last).requires_grad_(), []
        for conv in (ours, stock):
            with torch.autocast("cpu", enabled=in_bf16 and conv is ours):
                output = conv(inputs).float()
            results.append([output, *torch.autograd.grad(output.square().sum(), (inputs, *conv.parameters()))])
        for own, theirs in zip(*results, strict=True):
            assert (own - theirs).norm() < (0.02 if in_bf16 else 1e-5) * theirs.norm()
