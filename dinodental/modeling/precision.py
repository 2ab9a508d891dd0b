"""Devices and mixed precision. Weights, box coordinates, scores and losses are always fp32."""

import torch
from detectron2.config import CfgNode

from dinodental.errors import UserError


def choose_device(name: str) -> torch.device:
    """``auto`` is the GPU where there is one. A bare number is that GPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(f"cuda:{name}" if name.isdecimal() else name)
    except RuntimeError:
        raise UserError(f"--device {name}: is not a device. Give cpu, cuda, cuda:1 or auto.") from None
    backend = getattr(torch, device.type, None)
    if not hasattr(backend, "device_count") or (device.index or 0) >= backend.device_count():  # type: ignore[union-attr]
        raise UserError(f"--device {name}: PyTorch finds no such device on this machine. Use --device cpu.")
    return device


def has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast(cfg: CfgNode, device: torch.device) -> torch.autocast:
    """bf16 where it is fast and fp32 elsewhere; never fp16, in which DINOv3's activations overflow."""
    return torch.autocast(device.type, torch.bfloat16, enabled=cfg.SOLVER.AMP.ENABLED and has_fast_bf16(device))


def full_precision(tensor: torch.Tensor) -> torch.autocast:
    """Suspends autocast on the tensor's device."""
    return torch.autocast(tensor.device.type, enabled=False)
