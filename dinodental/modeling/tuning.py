"""The paper's three ways to adapt an encoder (section 3.3): frozen, fine-tuned and LoRA."""

import re

from detectron2.config import CfgNode
from torch import nn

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
        _add_adapters(model, [*attention, *filter(MLP_LAYERS.fullmatch, linear)], cfg.LORA_RANK, cfg.LORA_ALPHA)
    return tuning


def _add_adapters(model: nn.Module, layers: list[str], rank: int, alpha: float) -> None:
    from peft import LoraConfig, inject_adapter_in_model  # takes seconds to import, and only LoRA needs it

    for module in model.modules():
        if hasattr(module, "qkv_bias_separate"):
            module.qkv_bias_separate = True  # type: ignore[assignment]  # or timm reads qkv.weight, past the adapter
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=alpha, target_modules=layers), model)
    for name in layers:  # or peft copies each bf16 input to fp32, only for autocast to copy it back
        model.get_submodule(name).cast_input_dtype_enabled = False  # type: ignore[assignment]
