"""What ``--backbone`` means: a short name, a timm name, a Hugging Face repository or a local file."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
from detectron2.config import CfgNode
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, OPENAI_CLIP_MEAN, OPENAI_CLIP_STD
from timm.models import PretrainedCfg

from dinodental.errors import UserError, suggestion
from dinodental.files import read_json
from dinodental.modeling import mscan, uniperceiver
from dinodental.modeling.downloads import BIOMEDCLIP, PUBLISHED_FILES, UNGATED, is_cached
from dinodental.modeling.weight_files import Weights, is_repository, locate, read_weights
from dinodental.modeling.weight_layouts import to_timm_keys

# Short name: timm's architecture, and where the authors' weights are, unless timm's own are used.
SHORT_NAMES: dict[str, tuple[str, str | None]] = {
    "dinov3-s": ("vit_small_patch16_dinov3_qkvb", "facebook/dinov3-vits16-pretrain-lvd1689m"),
    "dinov3-s+": ("vit_small_plus_patch16_dinov3_qkvb", "facebook/dinov3-vits16plus-pretrain-lvd1689m"),
    "dinov3-b": ("vit_base_patch16_dinov3_qkvb", "facebook/dinov3-vitb16-pretrain-lvd1689m"),
    "dinov3-l": ("vit_large_patch16_dinov3_qkvb", "facebook/dinov3-vitl16-pretrain-lvd1689m"),
    "dinov2-s": ("vit_small_patch14_dinov2", "facebook/dinov2-small"),
    "dinov2-b": ("vit_base_patch14_dinov2", "facebook/dinov2-base"),
    "dinov2-l": ("vit_large_patch14_dinov2", "facebook/dinov2-large"),
    "mobilenetv4-s": ("mobilenetv4_conv_small.e2400_r224_in1k", None),
    "resnet18": ("resnet18.a1_in1k", None),
    "resnet50": ("resnet50.a1_in1k", None),
    "resnet101": ("resnet101.a1_in1k", None),
    "resnext101": ("resnext101_32x4d.gluon_in1k", None),
    "resnest101": ("resnest101e.in1k", None),
    "convnext-atto": ("convnext_atto.d2_in1k", None),
    "convnext-b": ("convnext_base.fb_in22k_ft_in1k", None),
    "regnetx-8gf": ("regnetx_080.pycls_in1k", None),
    "efficientnet-b4": ("efficientnet_b4.ra2_in1k", None),
    "hrnet-w48": ("hrnet_w48.ms_in1k", None),
    "poolformer-s12": ("poolformer_s12.sail_in1k", None),
    "twins-s": ("twins_svt_small.in1k", None),
    "swin-b": ("swin_base_patch4_window7_224.ms_in22k_ft_in1k", None),
    "swin-l": ("swin_large_patch4_window12_384.ms_in22k_ft_in1k", None),
    "swinv2-b": ("swinv2_base_window8_256.ms_in1k", None),
    "vit-b": ("vit_base_patch16_224.orig_in21k_ft_in1k", None),
    "augreg-l": ("vit_large_patch16_384.augreg_in21k_ft_in1k", None),
    "deit-b": ("deit_base_patch16_224.fb_in1k", None),
    "deit3-b": ("deit3_base_patch16_224.fb_in1k", None),
    "mae-b": ("vit_base_patch16_224.mae", None),
    "beit-b": ("beit_base_patch16_224.in22k_ft_in22k", None),
    "mscan-t": ("mscan_tiny", PUBLISHED_FILES["mscan_tiny"]),
    "uniperceiver-b": ("uniperceiver_base", PUBLISHED_FILES["uniperceiver_base"]),
}
# Encoders that come within a larger model: the prefix of their keys there, the authors' ViT-B, and their pixel mean
# and deviation.
WRAPPED = {
    "mocov3": ("base_encoder.", PUBLISHED_FILES["mocov3"], (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)),
    "biomedclip": ("visual.trunk.", BIOMEDCLIP, (OPENAI_CLIP_MEAN, OPENAI_CLIP_STD)),
}
WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".pkl", ".tar")
RESOLVED_KEYS = ("ARCHITECTURE", "WEIGHTS", "ARGS", "MEAN", "STD")  # of MODEL.ENCODER


class Choice(NamedTuple):
    architecture: str
    weights: str = ""  # empty for timm's own
    args: dict[str, Any] | None = None
    statistics: tuple[tuple[float, ...], ...] = ()  # mean and deviation, where they are not timm's


def resolve_encoder(encoder: CfgNode) -> None:
    """Fills in those of the RESOLVED_KEYS that ``MODEL.ENCODER`` leaves empty, from its NAME."""
    statistics: tuple[tuple[float, ...], ...] = ()
    if not encoder.ARCHITECTURE:
        choice = _look_up(encoder.NAME, encoder.WEIGHTS)
        encoder.ARCHITECTURE, encoder.WEIGHTS = choice.architecture, encoder.WEIGHTS or choice.weights
        encoder.ARGS.update({**(choice.args or {}), **encoder.ARGS})
        statistics = choice.statistics
    pretrained = _pretrained(encoder.ARCHITECTURE)
    encoder.WEIGHTS = encoder.WEIGHTS or _timm_repository(encoder.ARCHITECTURE)
    if encoder.WEIGHTS != "random" and Path(encoder.WEIGHTS).exists():
        encoder.WEIGHTS = str(Path(encoder.WEIGHTS).absolute())
    if not all(encoder.STD):
        encoder.MEAN, encoder.STD = (tuple(map(float, s)) for s in statistics or (pretrained.mean, pretrained.std))


def weights_for(name: str) -> str:
    """The file or repository of the weights that ``--backbone NAME`` stands for."""
    if Path(name).exists():
        return name
    choice = _look_up(name)
    return choice.weights or _timm_repository(choice.architecture)


def _look_up(name: str, weights: str = "") -> Choice:
    if name.lower() in SHORT_NAMES:
        architecture, repository = SHORT_NAMES[name.lower()]
        if repository in UNGATED and not is_cached(repository):  # who has Meta's copy needs no second one
            repository = UNGATED[repository]
        return Choice(architecture, repository or "")
    if name.lower() in WRAPPED:
        _, published, statistics = WRAPPED[name.lower()]
        is_own = weights not in ("", "random")
        choice = _recognise(weights) if is_own else Choice("vit_base_patch16_224", published)
        return choice._replace(statistics=statistics)
    for architecture, repository in SHORT_NAMES.values():
        if name == repository:
            return Choice(architecture, name)
    if (
        not Path(name).is_file()
        and timm.is_model(timm_name := name.removeprefix("timm/"))
        and not name.endswith(WEIGHT_SUFFIXES)
    ):
        return Choice(timm_name)
    if Path(name).exists() or name.endswith(WEIGHT_SUFFIXES) or is_repository(name):
        return _recognise(name)
    hint = suggestion(name, SHORT_NAMES) or " Give a short name such as dinov3-b, a timm name, a repository or a file."
    raise UserError(f"--backbone {name}: is not a known encoder or an existing file.{hint}")


def _pretrained(architecture: str) -> PretrainedCfg:
    try:
        if timm.is_model(architecture):
            return timm.get_pretrained_cfg(architecture) or PretrainedCfg()
    except RuntimeError:
        pass
    raise UserError(f"--backbone {architecture}: timm has no model, or no weights, of that name.")


def _timm_repository(architecture: str) -> str:
    if not (repository := _pretrained(architecture).hf_hub_id):
        raise UserError(f"--backbone {architecture}: has no published weights. Add --set MODEL.ENCODER.WEIGHTS=FILE.")
    return str(repository)


def _count(weights: Weights, prefix: str) -> int:
    return len({match[1] for key in weights if (match := re.match(rf"{prefix}\.(\d+)\.", key))})


def _recognise(source: str) -> Choice:
    """The encoder in a weight file, from the config.json beside it or from the shapes of its tensors."""
    file = locate(source)
    sidecar = file.with_name("config.json")
    described = read_json(sidecar) if sidecar.is_file() else {}
    described = described if isinstance(described, dict) else {}
    if timm.is_model(str(described.get("architecture"))):
        own = described.get("pretrained_cfg", {})
        statistics = (own["mean"], own["std"]) if {"mean", "std"} <= own.keys() else ()
        return Choice(described["architecture"], source, described.get("model_args"), statistics)
    stored = read_weights(file)
    if mscan.is_published(stored):
        return Choice("mscan_tiny", source)
    if uniperceiver.is_published(stored):
        return Choice("uniperceiver_base", source)
    weights = to_timm_keys(stored)
    statistics = next((own for prefix, _, own in WRAPPED.values() if any(prefix in key for key in stored)), ())
    if "layer1.0.conv1.weight" in weights:
        kind = ("layer1.0.conv3.weight" in weights, _count(weights, "layer3"))
        depths = {(False, 2): 18, (False, 6): 34, (True, 6): 50, (True, 23): 101, (True, 36): 152}
        if kind in depths:
            return Choice(f"resnet{depths[kind]}", source, None, statistics)
    is_dino = (
        {"blocks.0.gamma_1", "blocks.0.ls1.gamma"} & weights.keys()
        and ("pos_embed" not in weights or weights.get("patch_embed.proj.weight", torch.empty(0)).shape[-1] == 14)
        and not any("relative_position" in key for key in weights)
    )
    if "patch_embed.proj.weight" in weights and (is_dino or statistics):
        architecture, args = _describe_vit(weights, described)
        return Choice("vit_base_patch16_224" if statistics else architecture, source, args, statistics)
    raise UserError(
        f"{source}: is not DINOv3, DINOv2, a ResNet or another encoder that is known by its tensors.\n"
        f"Name its architecture: --backbone NAME --set MODEL.ENCODER.WEIGHTS={source}"
    )


def _describe_vit(weights: Weights, described: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The DINO architecture that the tensors fit, and the arguments that give it their sizes."""
    width, _, patch, _ = weights["patch_embed.proj.weight"].shape
    gated = {"blocks.0.mlp.fc1_g.weight", "blocks.0.mlp.w1.weight"} & weights.keys()
    hidden = len(weights.get(min(gated, default="blocks.0.mlp.fc1.weight"), ())) or 4 * width
    head_width = 4 * len(weights["rope_embed.periods"]) if "rope_embed.periods" in weights else 64
    registers = sum(
        weights[key].shape[1] for key in {"reg_token", "storage_tokens", "register_tokens"} & weights.keys()
    )
    args = {
        "embed_dim": width,
        "depth": _count(weights, "blocks"),
        "num_heads": described.get("num_attention_heads", max(1, width // head_width)),
        "mlp_ratio": hidden / width,
        "patch_size": patch,
    }
    if "pos_embed" in weights:
        args["img_size"] = int(weights["pos_embed"].shape[1] ** 0.5) * patch
        return f"vit_small_patch14_{'reg4_' if registers else ''}dinov2", args
    biased = any(key.endswith(("q_bias", "qkv.bias")) for key in weights)
    architecture = f"vit_small{'_plus' if gated else ''}_patch16_dinov3{'_qkvb' if biased else ''}"
    return architecture, {**args, "num_reg_tokens": registers}
