"""Position embeddings at any input size, for the ViTs in which timm resizes them differently or not at all."""

from functools import lru_cache, partial
from typing import Any

import torch
from timm.models.beit import gen_relative_position_index
from torch import Tensor
from torch.nn import functional as F

CLASS_RELATIONS = 3  # the last rows of BEiT's table: from, to and of the class token


def add_positions(vit: Any, patches: Tensor) -> Tensor:
    """timm's step of the same purpose, but resizing the positions without antialiasing, as DINOv2 was trained."""
    count, height, width, _ = patches.shape
    own = 0 if vit.no_embed_class else vit.num_prefix_tokens
    grid = vit.pos_embed[:, own:].unflatten(1, vit.patch_embed.grid_size).permute(0, 3, 1, 2)
    patches = patches + F.interpolate(grid, (height, width), mode="bicubic").permute(0, 2, 3, 1)
    tokens = [token for token in (vit.cls_token, vit.reg_token) if token is not None]
    prefix = torch.cat([vit.pos_embed[:, :0], *tokens], 1) + (vit.pos_embed[:, :own] if own else 0)
    return torch.cat([prefix.expand(count, -1, -1), patches.flatten(1, 2)], 1)


def fit_beit(beit: Any, grid: tuple[int, int]) -> None:
    """Makes BEiT's attention layers use their tables of relative positions resized to a grid of tokens."""
    beit.patch_embed.strict_img_size = False
    beit.patch_embed.img_size = None
    for block in beit.blocks:
        block.attn._get_rel_pos_bias = partial(_relative_bias, block.attn, grid)


@lru_cache(maxsize=1)
def _relative_index(grid: tuple[int, int], device: torch.device) -> Tensor:
    return gen_relative_position_index(grid).to(device)


def _relative_bias(attention: Any, grid: tuple[int, int]) -> Tensor:
    table = attention.relative_position_bias_table
    offsets = table[:-CLASS_RELATIONS].T.unflatten(1, [2 * side - 1 for side in attention.window_size])
    offsets = F.interpolate(offsets[None], [2 * side - 1 for side in grid], mode="bilinear")[0]
    return torch.cat([offsets.flatten(1), table[-CLASS_RELATIONS:].T], 1)[None, :, _relative_index(grid, table.device)]
