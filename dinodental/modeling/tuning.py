"""The paper's three ways to adapt an encoder (section 3.3): frozen, fine-tuned and LoRA."""

import re
from itertools import pairwise
from typing import Any, cast

from detectron2.config import CfgNode
from timm.layers import BatchNormAct2d
from timm.models import EfficientNet, MobileNetV3
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from dinodental.errors import UserError
from dinodental.modeling.depthwise import DepthwiseConv2d, speed_up_depthwise
from dinodental.modeling.internals import add_adapter_in_place, set_qkv_as_layer

ATTENTION_LAYERS = re.compile(r".*\.attn\.(qkv|q|kv|proj)")
MLP_LAYERS = re.compile(r".*\.mlp\.(fc1|fc1_g|fc1_x|fc2)")


def apply_tuning(model: nn.Module, cfg: CfgNode) -> str:
    """Sets what trains in a timm model, and returns the mode, which ``auto`` takes from the kind of model."""
    linear = [name for name, module in model.named_modules() if isinstance(module, nn.Linear)]
    attention = list(filter(ATTENTION_LAYERS.fullmatch, linear))
    tuning = cfg.TUNING
    if tuning == "auto":
        tuning = "lora" if attention else "finetune"
    model.requires_grad_(tuning == "finetune")
    if tuning == "finetune":
        speed_up_depthwise(model)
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

    set_qkv_as_layer(model, True)
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=alpha, target_modules=layers), model)
    for name in layers:
        add_adapter_in_place(model.get_submodule(name))


def merge_adapters(model: nn.Module) -> None:
    """Adds each adapter into its layer's weights and removes it, after which the model can only predict."""
    adapted = [name.removesuffix(".lora_A") for name, _ in model.named_modules() if name.endswith(".lora_A")]
    for name in adapted:
        layer: Any = model.get_submodule(name)
        layer.merge()
        model.set_submodule(name, layer.get_base_layer())
    if adapted:
        set_qkv_as_layer(model, False)


def _fold_batch_norms(model: nn.Module) -> None:
    """In timm's MobileNets and EfficientNets, a norm is declared right after the convolution that it follows."""
    for parent in list(model.modules()):
        for (conv_name, conv), (name, norm) in pairwise(list(parent.named_children())):
            if type(conv) in (nn.Conv2d, DepthwiseConv2d) and isinstance(norm, BatchNormAct2d):
                parent.add_module(conv_name, fuse_conv_bn_eval(cast(nn.Conv2d, conv), norm))
                parent.add_module(name, norm.act)


def for_prediction(network: nn.Module) -> nn.Module:
    """Merges its adapters and its norms into the weights beside them, after which the network can only predict."""
    merge_adapters(network.eval())
    for encoder in [module for module in network.modules() if isinstance(module, MobileNetV3 | EfficientNet)]:
        _fold_batch_norms(encoder)
    return network
