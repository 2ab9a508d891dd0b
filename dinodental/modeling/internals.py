"""Every place where the encoder relies on a part of timm, peft or PyTorch that is not public.

Each changes one object of ours, never a library's class. After an upgrade, ``tests/modeling/test_internals.py`` says
which of them no longer holds.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import torch
from timm.layers import RotaryEmbeddingDinoV3
from timm.models.beit import gen_relative_position_index
from torch import Tensor, nn
from torch.nn import functional as F

CLASS_RELATIONS = 3  # the last rows of BEiT's table: from, to and of the class token


def resize_positions_as_dinov2(vit: Any) -> None:
    """Without antialiasing, as DINOv2 was trained. timm's ViT has no option for that."""
    vit._pos_embed = partial(_add_positions, vit)


def _bicubic(grid: Tensor, size: tuple[int, int]) -> Tensor:
    if not torch.jit.is_tracing():
        return F.interpolate(grid, size, mode="bicubic")
    # As two matrix products, since onnxruntime's own resizing of so many channels takes a tenth of a prediction.
    down, across = (
        F.interpolate(torch.eye(old)[None, None], (new, old), mode="bicubic")
        for new, old in zip(size, map(int, grid.shape[2:]), strict=True)
    )
    return down @ grid @ across.transpose(2, 3)


def _add_positions(vit: Any, patches: Tensor) -> Tensor:
    count, height, width, _ = patches.shape
    prefix_positions = 0 if vit.no_embed_class else vit.num_prefix_tokens
    grid = vit.pos_embed[:, prefix_positions:].unflatten(1, vit.patch_embed.grid_size).permute(0, 3, 1, 2)
    patches = patches + _bicubic(grid, (height, width)).permute(0, 2, 3, 1)
    if not vit.num_prefix_tokens:
        return patches.flatten(1, 2)
    prefix = torch.cat([token for token in (vit.cls_token, vit.reg_token) if token is not None], 1)
    if prefix_positions:
        prefix = prefix + vit.pos_embed[:, :prefix_positions]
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


def set_fused_attention(vit: Any, fused: bool) -> None:
    """timm's public switch is for the whole process, and is read only when a model is built."""
    for block in vit.blocks:
        block.attn.fused_attn = fused


def set_qkv_as_layer(model: nn.Module, as_layer: bool) -> None:
    """Unless it calls ``qkv`` as a layer, an attention with separate biases reads the weight, past any adapter."""
    attentions: list[Any] = [module for module in model.modules() if hasattr(module, "qkv_bias_separate")]
    for attention in attentions:
        attention.qkv_bias_separate = as_layer


def add_adapter_in_place(layer: Any) -> None:
    """The result is that of peft's own ``forward``, which makes three copies of the output."""
    layer.forward = partial(_adapted, layer)


def _adapted(layer: Any, x: Tensor) -> Tensor:
    rows = x.flatten(0, -2)
    output = layer.base_layer(rows)
    low_rank = F.linear(rows, layer.lora_A.default.weight) * layer.scaling["default"]
    return output.addmm_(low_rank, layer.lora_B.default.weight.T.to(output.dtype)).unflatten(0, x.shape[:-1])


@contextmanager
def traceable_rotations(model: nn.Module) -> Iterator[None]:
    """timm computes DINOv3's sines and cosines from sizes that it has made plain numbers, which a trace freezes."""
    ropes = [module for module in model.modules() if isinstance(module, RotaryEmbeddingDinoV3)]
    for rope in ropes:
        rope.get_embed = partial(_rotations, rope)
    try:
        yield
    finally:
        for rope in ropes:
            del rope.get_embed


def _rotations(rope: Any, shape: Any = None) -> Tensor:
    rows, columns = ((torch.arange(side) + 0.5) / side * 2 - 1 for side in shape)
    places = torch.stack(torch.meshgrid(rows, columns, indexing="ij"), -1).flatten(0, 1)
    angles = (2 * torch.pi * places[..., None] / rope.periods).flatten(1).tile(2)
    return torch.cat([angles.sin(), angles.cos()], -1)


def omitted_input(graph: Any) -> Any:
    """What stands for an optional input that an ONNX operator is not given."""
    return graph.op("prim::Constant").setType(torch._C.OptionalType.ofTensor())
