"""Depthwise convolutions whose gradients stay on a CPU's fast kernels.

PyTorch has none for the weights of a kernel that is over three columns wide, nor for a strided input in bf16.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

WIDEST = 3  # columns of a kernel, whose gradient is found at once

type Pair = tuple[int, int]


def _gradient(which: int, output: Tensor, inputs: Tensor, weight: Tensor, stride: Pair, padding: Pair) -> Tensor:
    """Of the inputs (0) or of the weight (1), from that of the output."""
    wanted = [index == which for index in range(3)]
    settings = (None, stride, padding, (1, 1), False, (0, 0), len(weight), wanted)
    return torch.ops.aten.convolution_backward(output, inputs, weight, *settings)[which]


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, stride: Pair, padding: Pair) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.stride, ctx.padding = stride, padding
        return F.conv2d(inputs, weight, None, stride, padding, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, output: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (inputs, weight), stride, (above, beside) = ctx.saved_tensors, ctx.stride, ctx.padding
        of_inputs = None
        if ctx.needs_input_grad[0]:
            dtype = output.dtype if stride == (1, 1) else torch.float32
            of_inputs = _gradient(0, output.to(dtype), inputs.to(dtype), weight.to(dtype), stride, ctx.padding)
        padded, span = F.pad(inputs, (beside, beside, above, above)), (output.shape[3] - 1) * stride[1]
        strips = [
            _gradient(1, output, padded[..., index * WIDEST :][..., : span + strip.shape[3]], strip, stride, (0, 0))
            for index, strip in enumerate(weight.split(WIDEST, 3))
        ]
        return of_inputs, torch.cat(strips, 3), None, None


class DepthwiseConv2d(nn.Conv2d):
    """Gives what ``nn.Conv2d`` gives, and leaves a GPU and prediction to it."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not (self.training and inputs.is_cpu and self.weight.requires_grad):
            return super().forward(inputs)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else inputs.dtype
        outputs = _Depthwise.apply(inputs.to(dtype), self.weight.to(dtype), self.stride, self.padding)
        return outputs if self.bias is None else outputs + self.bias.to(dtype)[:, None, None]


def speed_up_depthwise(model: nn.Module) -> None:
    for conv in model.modules():
        if type(conv) is nn.Conv2d and conv.groups == conv.in_channels == conv.out_channels:
            is_plain = conv.dilation == (1, 1) and conv.padding_mode == "zeros" and isinstance(conv.padding, tuple)
            if is_plain and (conv.kernel_size[1] > WIDEST or conv.stride != (1, 1)):
                conv.__class__ = DepthwiseConv2d
