"""The paper's three ways to adapt an encoder (section 3.3): frozen, fine-tuned and LoRA."""

import re
from functools import partial
from typing import Any

from detectron2.config import CfgNode
from torch import Tensor, nn
from torch.nn import functional as F

from dinodental.errors import UserError

ATTENTION_LAYERS = re.compile(r".*\.attn\.(qkv|q|kv|proj)")
MLP_LAYERS = re.compile(r".*\.mlp\.(fc1|fc1_g|fc1_x|fc2)")


def apply_tuning(model: nn.Module, cfg: CfgNode) -> str:
    """Sets what trains in a timm model, and returns the mode, which ``auto`` takes from the kind of model."""
    linear = [name for name, module in model.named_modules() if isinstance(module, nn.Linear)]
    attention = list(filter(ATTENTION_LAYERS.fullmatch, linear))
    tuning = cfg.TUNING if cfg.TUNING != "auto" else "lora" if attention else "finetune"
    model.requires_grad_(tuning == "finetune")
    if tuning == "lora":
        if not attention:
            raise UserError(f"--tuning lora: adapts attention layers, and {cfg.NAME} has none. Use finetune or frozen.")
        layers = [name for name in linear if name in attention or MLP_LAYERS.fullmatch(name)]
        blocks = list(dict.fromkeys(name.rsplit(".", 2)[0] for name in layers))
        adapted = blocks[-cfg.LORA_BLOCKS :]
        _add_adapters(model, [n for n in layers if n.rsplit(".", 2)[0] in adapted], cfg.LORA_RANK, cfg.LORA_ALPHA)
    return tuning


def _add_adapters(model: nn.Module, layers: list[str], rank: int, alpha: float) -> None:
    from peft import LoraConfig, inject_adapter_in_model  # takes seconds to import, and only LoRA needs it

    for module in model.modules():
        if hasattr(module, "qkv_bias_separate"):
            module.qkv_bias_separate = True  # type: ignore[assignment]  # or timm reads qkv.weight, past the adapter
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=alpha, target_modules=layers), model)
    for layer in map(model.get_submodule, layers):
        layer.forward = partial(_adapted, layer)  # type: ignore[method-assign]


def _adapted(layer: Any, x: Tensor) -> Tensor:
    """What peft's layer computes, with the adapter added in place: its own makes three copies of the output."""
    rows = x.flatten(0, -2)
    output = layer.base_layer(rows)
    low_rank = F.linear(rows, layer.lora_A.default.weight) * layer.scaling["default"]
    return output.addmm_(low_rank, layer.lora_B.default.weight.T.to(output.dtype)).unflatten(0, x.shape[:-1])


def merge_adapters(model: nn.Module) -> None:
    """Adds each adapter into its layer's weights and removes it, after which the model can only predict."""
    layers: list[tuple[str, Any]] = [pair for pair in model.named_modules() if hasattr(pair[1], "lora_A")]
    for name, layer in layers:
        layer.merge()
        parent, _, child = name.rpartition(".")
        setattr(model.get_submodule(parent), child, layer.base_layer)
        if child == "qkv" and hasattr(model.get_submodule(parent), "qkv_bias_separate"):
            model.get_submodule(parent).qkv_bias_separate = False  # type: ignore[assignment]
