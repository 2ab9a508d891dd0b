"""An encoder and its neck, as a Detectron2 backbone."""

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import Tensor, nn

from dinodental.modeling.encoder import STAGE_STRIDES, Encoder, TokenEncoder, build_encoder, padded
from dinodental.modeling.pyramids import (
    DetailPyramid,
    FeaturePyramid,
    NarrowPyramid,
    SimpleFeaturePyramid,
    TokenFeaturePyramid,
)

LEVELS = {"p2": 4, "p3": 8, "p4": 16, "p5": 32, "p6": 64, "p7": 128}


class EncoderPyramid(Backbone):
    """Takes (N, 3, H, W) RGB images from 0 to 255, and gives the levels p2 to p7."""

    def __init__(self, encoder: Encoder, neck: nn.Module, channels: int, finest: int) -> None:
        super().__init__()
        self.strides = dict(list(LEVELS.items())[finest:])
        self.encoder, self.neck, self.channels = encoder, neck, channels

    @property
    def size_divisibility(self) -> int:
        return STAGE_STRIDES[-1]

    def output_shape(self) -> dict[str, ShapeSpec]:
        return {name: ShapeSpec(channels=self.channels, stride=stride) for name, stride in self.strides.items()}

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        images = padded(images.float())
        if isinstance(self.neck, NarrowPyramid):  # which, like a small encoder, is much faster with channels last
            images = images.contiguous(memory_format=torch.channels_last)
        pixels = self.encoder.normalise(images) if isinstance(self.neck, DetailPyramid) else images
        levels = self.neck(self.encoder.maps(images), pixels)
        # fp32, because ROIAlign casts its boxes to the features' type, and bf16 moves them by many pixels.
        levels = [level.float() for level in levels]
        return dict(zip(self.strides, [*levels, levels[-1][..., ::2, ::2], levels[-1][..., ::4, ::4]], strict=True))


def token_pyramid(cfg: CfgNode, encoder: TokenEncoder, finest: int = 0) -> nn.Module:
    pyramid = cfg.MODEL.PYRAMID
    if pyramid.FPN:
        return TokenFeaturePyramid(encoder.channels, pyramid.CHANNELS, finest)
    if pyramid.DETAIL_CHANNELS:
        return DetailPyramid(encoder.channels, pyramid.CHANNELS, pyramid.DETAIL_CHANNELS, finest)
    return SimpleFeaturePyramid(encoder.channels, pyramid.CHANNELS, finest)


@BACKBONE_REGISTRY.register()
def build_encoder_pyramid(cfg: CfgNode, input_shape: ShapeSpec | None = None) -> EncoderPyramid:
    encoder, channels = build_encoder(cfg), cfg.MODEL.PYRAMID.CHANNELS
    finest = STAGE_STRIDES.index(cfg.MODEL.PYRAMID.FINEST_STRIDE)
    if isinstance(encoder, TokenEncoder):
        return EncoderPyramid(encoder, token_pyramid(cfg, encoder, finest), channels, finest)
    neck = NarrowPyramid if cfg.MODEL.PYRAMID.NARROW else FeaturePyramid
    return EncoderPyramid(encoder, neck(encoder.channels, channels, finest), channels, finest)
