"""Mask R-CNN's mask head with group norm, with which it learns in fewer steps."""

import math
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling.roi_heads.mask_head import ROI_MASK_HEAD_REGISTRY, MaskRCNNConvUpsampleHead
from torch import Tensor, nn
from torch.nn import functional as F

GROUPS = 32


class RoiGroupNorm(nn.GroupNorm):
    """Detectron2's ``GN``, for any number of channels. Torch's own export fails on an image with no findings."""

    def __init__(self, channels: int) -> None:
        super().__init__(math.gcd(GROUPS, channels), channels)

    def forward(self, features: Tensor) -> Tensor:
        if not torch.jit.is_tracing():
            return super().forward(features)
        shape = [int(side) for side in features.shape[1:]]
        group_size = math.prod(shape) // self.num_groups
        normalised = F.layer_norm(features.reshape(-1, group_size), [group_size], eps=self.eps).reshape(-1, *shape)
        return normalised * self.weight[:, None, None] + self.bias[:, None, None]


@ROI_MASK_HEAD_REGISTRY.register()
class GroupNormMaskHead(MaskRCNNConvUpsampleHead):
    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: ShapeSpec) -> dict[str, Any]:
        return super().from_config(cfg, input_shape) | {"conv_norm": RoiGroupNorm}
