"""Necks: from an encoder's four maps to a pyramid of one width at strides 4, 8, 16 and 32.

With ``finest`` at 1, a neck leaves out stride 4.
"""

from collections.abc import Sequence

import torch
from timm.layers import LayerNorm2d
from torch import Tensor, nn
from torch.nn import functional as F

from dinodental.modeling.encoder import STAGE_STRIDES, TOKEN_STRIDE


def conv_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Convolution, group norm and ReLU. Group norm keeps an image's result independent of its batch."""
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.GroupNorm(max(1, outputs // 8), outputs), nn.ReLU(inplace=True))


def resized(features: Tensor, size: Sequence[int]) -> Tensor:
    if not torch.jit.is_tracing() and features.shape[-2:] == tuple(size):
        return features
    return F.interpolate(features, tuple(size), mode="bilinear")


def channel_norm(channels: int) -> nn.Module:
    return LayerNorm2d(channels, eps=1e-5)  # PyTorch's epsilon, with which stored runs were trained


class SimpleFeaturePyramid(nn.Module):
    """Our reading of the paper's neck, after ViTDet (Li et al., 2022): each map is projected and rescaled alone."""

    def __init__(self, inputs: Sequence[int], channels: int, finest: int = 0) -> None:
        super().__init__()
        half, quarter = channels // 2, channels // 4
        rescalers: list[tuple[list[nn.Module], int]] = [
            (
                [
                    nn.ConvTranspose2d(channels, half, 2, 2),
                    channel_norm(half),
                    nn.GELU(),
                    nn.ConvTranspose2d(half, quarter, 2, 2),
                ],
                quarter,
            ),
            ([nn.ConvTranspose2d(channels, half, 2, 2)], half),
            ([], channels),
            ([nn.MaxPool2d(2)], channels),
        ]
        self.projections = nn.ModuleList(nn.Conv2d(width, channels, 1) for width in inputs[finest:])
        self.levels = nn.ModuleList(
            nn.Sequential(
                *layers,
                nn.Conv2d(width, channels, 1, bias=False),
                channel_norm(channels),
                nn.Conv2d(channels, channels, 3, padding=1, bias=False),
                channel_norm(channels),
            )
            for layers, width in rescalers[finest:]
        )

    def forward(self, maps: list[Tensor], images: Tensor) -> list[Tensor]:
        grid = [side // TOKEN_STRIDE for side in images.shape[-2:]]
        steps = zip(maps[-len(self.levels) :], self.projections, self.levels, strict=True)
        return [level(resized(project(features), grid)) for features, project, level in steps]


class DetailPyramid(nn.Module):
    """Our neck for a ViT. All four maps reach every level, and a few convolutions on the image itself add the detail
    that is finer than a token, which is where small lesions are."""

    def __init__(self, inputs: Sequence[int], channels: int, detail: int, finest: int = 0) -> None:
        super().__init__()
        self.finest, self.strides = finest, STAGE_STRIDES[finest:]
        self.fuse = conv_block(sum(inputs), 2 * channels, kernel=1)
        self.semantics = nn.ModuleList(nn.Conv2d(2 * channels, channels, 1) for _ in self.strides)
        self.stem = nn.ModuleList(
            [
                nn.Sequential(conv_block(3, detail // 2, stride=2), conv_block(detail // 2, detail, stride=2)),
                conv_block(detail, 2 * detail, stride=2),
            ]
        )
        self.details = nn.ModuleList(nn.Conv2d(width, channels, 1) for width in (detail, 2 * detail)[finest:])
        self.levels = nn.ModuleList(conv_block(channels, channels) for _ in self.strides)

    def forward(self, maps: list[Tensor], images: Tensor) -> list[Tensor]:
        fused = self.fuse(torch.cat(maps, 1).contiguous(memory_format=torch.channels_last))
        sizes = [[side // stride for side in images.shape[-2:]] for stride in self.strides]
        levels = [resized(project(fused), size) for project, size in zip(self.semantics, sizes, strict=True)]
        detail = images.contiguous(memory_format=torch.channels_last)
        for index, stage in enumerate(self.stem, -self.finest):
            detail = stage(detail)
            if index >= 0:
                levels[index] = levels[index] + self.details[index](detail)
        return [block(level) for block, level in zip(self.levels, levels, strict=True)]


class FeaturePyramid(nn.Module):
    """The FPN (Lin et al., 2017), for encoders that have stages."""

    def __init__(self, inputs: Sequence[int], channels: int, finest: int = 0) -> None:
        super().__init__()
        inputs = inputs[finest:]
        # The norm puts every family's stages on one scale; some come out in the hundreds.
        self.laterals = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, channels, 1, bias=False), channel_norm(channels)) for width in inputs
        )
        self.levels = nn.ModuleList(nn.Conv2d(channels, channels, 3, padding=1) for _ in inputs)

    def forward(self, maps: list[Tensor], images: Tensor) -> list[Tensor]:
        merged = self._project(maps[-len(self.levels) :], images)
        for index in reversed(range(len(merged) - 1)):
            merged[index] = merged[index] + F.interpolate(merged[index + 1], merged[index].shape[-2:])
        return [level(features) for level, features in zip(self.levels, merged, strict=True)]

    def _project(self, maps: list[Tensor], images: Tensor) -> list[Tensor]:
        return [lateral(features) for lateral, features in zip(self.laterals, maps, strict=True)]


class TokenFeaturePyramid(FeaturePyramid):
    """The FPN for a ViT, whose maps all have one size: each is resized to its level's after its projection."""

    def _project(self, maps: list[Tensor], images: Tensor) -> list[Tensor]:
        sizes = [[side // stride for side in images.shape[-2:]] for stride in STAGE_STRIDES[-len(maps) :]]
        return list(map(resized, super()._project(maps, images), sizes))


class NarrowPyramid(nn.Module):
    """A top-down path for a small encoder with stages. It has no norm that looks at the whole image, so a place gives
    the same features in a training window as in the image, and no 3 x 3 convolution at stride 4, which is dear."""

    def __init__(self, inputs: Sequence[int], channels: int, finest: int = 0) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(nn.Conv2d(width, channels, 1) for width in inputs[finest:])
        self.levels = nn.ModuleList(
            nn.Identity() if stride == 4 else nn.Conv2d(channels, channels, 3, padding=1)
            for stride in STAGE_STRIDES[finest : len(inputs)]
        )

    def forward(self, maps: list[Tensor], images: Tensor) -> list[Tensor]:
        levels: list[Tensor] = []
        for features, lateral, level in zip(reversed(maps), self.laterals[::-1], self.levels[::-1], strict=False):
            merged = lateral(features)
            if levels:
                merged = merged.add_(F.interpolate(levels[0], scale_factor=2.0, mode="bilinear"))
            levels.insert(0, level(merged).relu_())
        return levels
