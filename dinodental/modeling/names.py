"""What ``--backbone`` means: a short name, a timm name, a Hugging Face repository or a local file."""

import re
from pathlib import Path
from typing import Any

import timm
from detectron2.config import CfgNode

from dinodental.errors import UserError, suggestion
from dinodental.files import read_json
from dinodental.modeling.weight_files import Weights, is_repository, locate, read_weights
from dinodental.modeling.weight_layouts import to_timm_keys

# Short name: timm's architecture, and the repository of the weights where that is not timm's own.
SHORT_NAMES: dict[str, tuple[str, str | None]] = {
    "dinov3-s": ("vit_small_patch16_dinov3_qkvb", "facebook/dinov3-vits16-pretrain-lvd1689m"),
    "dinov3-s+": ("vit_small_plus_patch16_dinov3_qkvb", "facebook/dinov3-vits16plus-pretrain-lvd1689m"),
    "dinov3-b": ("vit_base_patch16_dinov3_qkvb", "facebook/dinov3-vitb16-pretrain-lvd1689m"),
    "dinov3-l": ("vit_large_patch16_dinov3_qkvb", "facebook/dinov3-vitl16-pretrain-lvd1689m"),
    "dinov2-s": ("vit_small_patch14_dinov2", "facebook/dinov2-small"),
    "dinov2-b": ("vit_base_patch14_dinov2", "facebook/dinov2-base"),
    "dinov2-l": ("vit_large_patch14_dinov2", "facebook/dinov2-large"),
    "resnet50": ("resnet50.a1_in1k", None),
}
WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".pkl", ".tar")


def resolve_encoder(encoder: CfgNode) -> None:
    """Fills in ARCHITECTURE, ARGS and WEIGHTS of ``MODEL.ENCODER`` from its NAME, as far as they are empty."""
    if not encoder.ARCHITECTURE:
        encoder.ARCHITECTURE, weights, args = _look_up(encoder.NAME)
        encoder.WEIGHTS = encoder.WEIGHTS or weights
        encoder.ARGS.update({**args, **encoder.ARGS})
    if not timm.is_model(encoder.ARCHITECTURE):
        raise UserError(f"MODEL.ENCODER.ARCHITECTURE: timm has no model named {encoder.ARCHITECTURE}.")
    encoder.WEIGHTS = encoder.WEIGHTS or _timm_repository(encoder.ARCHITECTURE)
    if encoder.WEIGHTS != "random" and Path(encoder.WEIGHTS).exists():
        encoder.WEIGHTS = str(Path(encoder.WEIGHTS).absolute())


def weights_for(name: str) -> str:
    """The file or repository of the weights that ``--backbone NAME`` stands for."""
    if Path(name).exists():
        return name
    architecture, weights, _ = _look_up(name)
    return weights or _timm_repository(architecture)


def _look_up(name: str) -> tuple[str, str, dict[str, Any]]:
    """The architecture, the weights (empty for timm's own) and the arguments."""
    if name.lower() in SHORT_NAMES:
        architecture, repository = SHORT_NAMES[name.lower()]
        return architecture, repository or "", {}
    for architecture, repository in SHORT_NAMES.values():
        if name == repository:
            return architecture, name, {}
    if timm.is_model(timm_name := name.removeprefix("timm/")):
        return timm_name, "", {}
    if Path(name).exists() or name.endswith(WEIGHT_SUFFIXES) or is_repository(name):
        architecture, args = _recognise(locate(name), name)
        return architecture, name, args
    hint = suggestion(name, SHORT_NAMES) or " Give a short name such as dinov3-b, a timm name, a repository or a file."
    raise UserError(f"--backbone {name}: is not a known encoder or an existing file.{hint}")


def _timm_repository(architecture: str) -> str:
    try:
        pretrained = timm.get_pretrained_cfg(architecture)
    except RuntimeError:
        raise UserError(f"--backbone {architecture}: timm has no weights under that tag.") from None
    if not pretrained or not pretrained.hf_hub_id:
        raise UserError(f"--backbone {architecture}: has no published weights. Add --set MODEL.ENCODER.WEIGHTS=FILE.")
    return str(pretrained.hf_hub_id)


def _count(weights: Weights, prefix: str) -> int:
    return len({match[1] for key in weights if (match := re.match(rf"{prefix}\.(\d+)\.", key))})


def _recognise(file: Path, name: str) -> tuple[str, dict[str, Any]]:
    """The architecture of a weight file, from the config.json beside it or from the shapes of its tensors."""
    sidecar = file.with_name("config.json")
    described = read_json(sidecar) if sidecar.is_file() else {}
    described = described if isinstance(described, dict) else {}
    if timm.is_model(str(described.get("architecture"))):
        return described["architecture"], described.get("model_args", {})
    weights = to_timm_keys(read_weights(file))
    if "layer1.0.conv1.weight" in weights:
        kind = ("layer1.0.conv3.weight" in weights, _count(weights, "layer3"))
        depths = {(False, 2): 18, (False, 6): 34, (True, 6): 50, (True, 23): 101, (True, 36): 152}
        if kind in depths:
            return f"resnet{depths[kind]}", {}
    if "patch_embed.proj.weight" in weights and {"blocks.0.gamma_1", "blocks.0.ls1.gamma"} & weights.keys():
        return _recognise_dino(weights, described)
    raise UserError(
        f"{name}: is not DINOv3, DINOv2 or a ResNet, the kinds that are known by their tensors.\n"
        f"Name its architecture: --backbone NAME --set MODEL.ENCODER.WEIGHTS={name}"
    )


def _recognise_dino(weights: Weights, described: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    width, _, patch, _ = weights["patch_embed.proj.weight"].shape
    gated = next(
        (weights[key] for key in ("blocks.0.mlp.fc1_g.weight", "blocks.0.mlp.w1.weight") if key in weights), None
    )
    hidden = len(weights.get("blocks.0.mlp.fc1.weight", ()) if gated is None else gated) or 4 * width
    head_width = 4 * len(weights["rope_embed.periods"]) if "rope_embed.periods" in weights else 64
    registers = next((weights[k] for k in ("reg_token", "storage_tokens", "register_tokens") if k in weights), None)
    args = {
        "embed_dim": width,
        "depth": _count(weights, "blocks"),
        "num_heads": described.get("num_attention_heads", max(1, width // head_width)),
        "mlp_ratio": hidden / width,
        "patch_size": patch,
    }
    if "pos_embed" in weights:
        args["img_size"] = int(weights["pos_embed"].shape[1] ** 0.5) * patch
        return f"vit_small_patch14_{'' if registers is None else 'reg4_'}dinov2", args
    args["num_reg_tokens"] = 0 if registers is None else registers.shape[1]
    biased = any(key.endswith(("q_bias", "qkv.bias")) for key in weights)
    return f"vit_small{'' if gated is None else '_plus'}_patch16_dinov3{'_qkvb' if biased else ''}", args
