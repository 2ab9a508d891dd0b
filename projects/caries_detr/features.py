"""From images to the neck's four levels: the part that pre-training and detection share."""

from collections.abc import Sequence

import torch
from detectron2.config import CfgNode
from torch import Tensor, nn
from torch.nn import functional as F

from dinodental.modeling.backbone import token_pyramid
from dinodental.modeling.encoder import TokenEncoder, build_encoder, padded
from dinodental.modeling.tracing import size_tensor

from .attention import Levels
from .transformer import DeformableEncoder


def _projection(inputs: int, width: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, width, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.GroupNorm(max(1, width // 8), width))


class Features(nn.Module):
    """The backbone and DINO's neck: strides 8, 16 and 32 projected to one width, and 64 made from the last.

    A ViT gets those strides from its feature pyramid.
    """

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        self.encoder, width = build_encoder(cfg), cfg.MODEL.PYRAMID.CHANNELS
        self.pyramid = token_pyramid(cfg, self.encoder, finest=1) if isinstance(self.encoder, TokenEncoder) else None
        inputs = [width] * 3 if self.pyramid else self.encoder.channels[1:]
        self.projections = nn.ModuleList(_projection(channels, width) for channels in inputs)
        self.coarsest = _projection(inputs[-1], width, kernel=3, stride=2)

    def _levels(self, images: Tensor) -> list[Tensor]:
        images = padded(images.float())
        maps = self.encoder.maps(images)
        maps = self.pyramid(maps, self.encoder.normalise(images)) if self.pyramid else maps[1:]
        return [*(project(x) for project, x in zip(self.projections, maps, strict=True)), self.coarsest(maps[-1])]

    def forward(self, images: Sequence[Tensor]) -> tuple[list[Tensor], Levels]:
        """Images of different sizes pass through one by one and are padded afterwards, since a ViT's attention and a
        group norm would both see padding."""
        images = [image.to(self.encoder.mean.device) for image in images]
        if all(image.shape == images[0].shape for image in images[1:]):
            maps = self._levels(torch.stack(images))
        else:
            maps = [_stacked(level) for level in zip(*(self._levels(image[None]) for image in images), strict=True)]
        return maps, Levels.of(maps, size_tensor([image.shape[:0:-1] for image in images], self.encoder.mean))


def _stacked(maps: Sequence[Tensor]) -> Tensor:
    height, width = (max(features.shape[axis] for features in maps) for axis in (2, 3))
    return torch.cat([F.pad(x, (0, width - x.shape[3], 0, height - x.shape[2])) for x in maps])


def transformer_sizes(cfg: CfgNode) -> tuple[int, int, int, int]:
    detr = cfg.MODEL.CARIES_DETR
    return cfg.MODEL.PYRAMID.CHANNELS, detr.HEADS, detr.POINTS, detr.FEEDFORWARD


def build_deformable_encoder(cfg: CfgNode) -> DeformableEncoder:
    return DeformableEncoder(*transformer_sizes(cfg), cfg.MODEL.CARIES_DETR.ENCODER_LAYERS)
