"""One timm runtime for every task: RGB pixels in, four feature maps or one global feature out."""

import math
from functools import partial
from typing import Any, Self

import timm
import torch
from detectron2.config import CfgNode
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional as F

from dinodental.errors import UserError
from dinodental.modeling.names import resolve_encoder
from dinodental.modeling.tuning import apply_tuning
from dinodental.modeling.weight_files import digest_weights
from dinodental.modeling.weight_layouts import load_pretrained

TOKEN_STRIDE = 16
STAGE_STRIDES = (4, 8, 16, 32)
FEW_TOKENS = 1100


class Encoder(nn.Module):
    """A timm model behind its own normalisation. Images are (N, 3, H, W) RGB floats from 0 to 255, of any size."""

    mean: Tensor
    std: Tensor
    channels: list[int]  # of the four maps
    width: int  # of the global feature

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.tuning = "finetune"
        self.base_digest: str | None = None  # of the pretrained weights
        self.base_keys: set[str] = set()  # the tensors that stay as they were loaded, which a run need not store
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(model.pretrained_cfg[name]).view(3, 1, 1) * 255, persistent=False)

    def normalise(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std

    def maps(self, images: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def pooled(self, images: Tensor) -> Tensor:
        raise NotImplementedError

    def train(self, mode: bool = True) -> Self:
        """Batch norm keeps its pretrained statistics: a few large images a device are too few to estimate them."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.eval()
        return self


class TokenEncoder(Encoder):
    """A plain ViT. Whatever its patch size, a token stands for 16 / ``scale`` pixels of the input."""

    def __init__(self, model: Any, scale: float = 1.0, pooling: str = "token") -> None:
        super().__init__(model)
        self.scale, self.pooling = scale, pooling
        self.blocks = [math.ceil(len(model.blocks) * quarter / 4) - 1 for quarter in (1, 2, 3, 4)]
        self.channels = [model.embed_dim] * 4
        self.width = model.embed_dim * (2 if pooling == "both" else 1)
        if type(model) is VisionTransformer and model.pos_embed is not None:
            model._pos_embed = partial(_add_positions, model)

    def _prepare(self, images: Tensor) -> Tensor:
        grid = [max(1, round(side * self.scale / TOKEN_STRIDE)) for side in images.shape[-2:]]
        size = [count * patch for count, patch in zip(grid, self.model.patch_embed.patch_size, strict=True)]
        if list(images.shape[-2:]) != size:
            images = F.interpolate(images, size, mode="bilinear", antialias=True)
        # On a CPU, two bf16 matrix products beat the fused attention kernel, and are small enough for few tokens.
        fused = images.is_cuda or not torch.is_autocast_enabled("cpu") or math.prod(grid) > FEW_TOKENS
        for block in self.model.blocks:
            block.attn.fused_attn = fused
        return self.normalise(images)

    def maps(self, images: Tensor) -> list[Tensor]:
        """The patch tokens after a quarter, a half, three quarters and all of the blocks, without prefix tokens."""
        distinct = sorted(set(self.blocks))
        maps = self.model.forward_intermediates(self._prepare(images), distinct, norm=True, intermediates_only=True)
        return [maps[distinct.index(block)] for block in self.blocks]

    def pooled(self, images: Tensor) -> Tensor:
        tokens = self.model.forward_features(self._prepare(images))
        features = {"token": tokens[:, 0], "mean": tokens[:, self.model.num_prefix_tokens :].mean(1)}
        norm = getattr(self.model, "fc_norm", nn.Identity())
        return torch.cat([norm(value) for key, value in features.items() if self.pooling in (key, "both")], 1)


def _add_positions(vit: Any, patches: Tensor) -> Tensor:
    """timm's step of the same purpose, but resizing the positions without antialiasing, as DINOv2 was trained."""
    count, height, width, _ = patches.shape
    own = 0 if vit.no_embed_class else vit.num_prefix_tokens
    grid = vit.pos_embed[:, own:].unflatten(1, vit.patch_embed.grid_size).permute(0, 3, 1, 2)
    patches = patches + F.interpolate(grid, (height, width), mode="bicubic").permute(0, 2, 3, 1)
    tokens = [token for token in (vit.cls_token, vit.reg_token) if token is not None]
    prefix = torch.cat([vit.pos_embed[:, :0], *tokens], 1) + (vit.pos_embed[:, :own] if own else 0)
    return torch.cat([prefix.expand(count, -1, -1), patches.flatten(1, 2)], 1)


class StageEncoder(Encoder):
    """A CNN or a hierarchical transformer, whose stages give the maps at strides 4, 8, 16 and 32."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        last_at = {stage["reduction"]: index for index, stage in enumerate(model.feature_info)}
        self.stages = [last_at[stride] for stride in STAGE_STRIDES]
        self.channels = [model.feature_info[index]["num_chs"] for index in self.stages]
        self.width = model.head_hidden_size

    def maps(self, images: Tensor) -> list[Tensor]:
        return self.model.forward_intermediates(self.normalise(images), self.stages, intermediates_only=True)

    def pooled(self, images: Tensor) -> Tensor:
        return self.model(self.normalise(images))


def _create(cfg: CfgNode) -> Encoder:
    args = {"num_classes": 0, **cfg.ARGS}
    if timm.models.is_model_in_modules(cfg.ARCHITECTURE, ("vision_transformer", "eva", "deit")):
        return TokenEncoder(timm.create_model(cfg.ARCHITECTURE, dynamic_img_size=True, **args), cfg.SCALE, cfg.POOLING)
    return StageEncoder(timm.create_model(cfg.ARCHITECTURE, **args))


def build_encoder(config: CfgNode, pooled: bool = False) -> Encoder:
    """The encoder of ``MODEL.ENCODER``, loaded and set up for its tuning mode; ``pooled`` is how it will be used."""
    cfg = config.MODEL.ENCODER.clone()
    cfg.defrost()
    resolve_encoder(cfg)
    try:
        encoder = _create(cfg)
    except (KeyError, TypeError, AttributeError, AssertionError, RuntimeError) as error:
        raise UserError(
            f"--backbone {cfg.NAME}: cannot be built as a plain ViT or with stages at strides 4 to 32 "
            f"({type(error).__name__}: {error}). Check MODEL.ENCODER.ARGS, or choose another."
        ) from None
    if cfg.WEIGHTS != "random":
        load_pretrained(encoder.model, cfg.WEIGHTS)
        encoder.base_digest = digest_weights(encoder.model.state_dict())
    encoder.tuning = apply_tuning(encoder.model, cfg)
    if encoder.base_digest and encoder.tuning != "finetune":
        encoder.base_keys = {key for key in encoder.state_dict() if "lora_" not in key}
    _freeze_unused(encoder, pooled, cfg.NAME)
    return encoder.train()


def _freeze_unused(encoder: Encoder, pooled: bool, name: str) -> None:
    """Freezes what the task never reaches, such as the last norm of a stage model, as distributed training requires."""
    images = torch.zeros(1, 3, 64, 96)
    trainable = [parameter for parameter in encoder.parameters() if parameter.requires_grad]
    with torch.enable_grad():
        try:
            outputs = [encoder.eval().pooled(images)] if pooled else encoder.eval().maps(images)
        except (AttributeError, AssertionError, RuntimeError, TypeError) as error:
            raise UserError(
                f"--backbone {name}: cannot give features at any input size ({error}). Choose another."
            ) from None
        gradients = torch.autograd.grad([x.sum() for x in outputs], trainable, allow_unused=True) if trainable else ()
    for parameter, gradient in zip(trainable, gradients, strict=True):
        parameter.requires_grad_(gradient is not None)
