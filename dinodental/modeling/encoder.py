"""One timm runtime for every task: RGB pixels in, four feature maps or one global feature out."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import timm
import torch
from detectron2.config import CfgNode
from timm.models.beit import Beit
from timm.models.hrnet import HighResolutionNet
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional as F

from dinodental.errors import UserError
from dinodental.modeling.internals import fit_beit, resize_positions_as_dinov2, set_fused_attention
from dinodental.modeling.names import resolve_encoder
from dinodental.modeling.tracing import scaled
from dinodental.modeling.tuning import apply_tuning
from dinodental.modeling.weight_files import digest_weights
from dinodental.modeling.weight_layouts import load_pretrained

TOKEN_STRIDE = 16
STAGE_STRIDES = (4, 8, 16, 32)
FEW_TOKENS = 1100
RESIZING_VITS = ("vision_transformer", "eva", "deit", "uniperceiver")  # the families that can resize their positions


def padded(images: Tensor) -> Tensor:
    """With black added at the right and below, up to a multiple of the coarsest stride."""
    height, width = images.shape[-2:]
    return F.pad(images, (0, -width % STAGE_STRIDES[-1], 0, -height % STAGE_STRIDES[-1]))


class Encoder(nn.Module):
    """A timm model behind its own normalisation. Images are (N, 3, H, W) RGB floats from 0 to 255.

    ``maps`` of a model with stages wants ``padded`` images; all else takes any size.
    """

    mean: Tensor
    std: Tensor
    channels: list[int]  # of the four maps
    width: int  # of the global feature

    def __init__(self, model: Any, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.model = model
        self.tuning, self.pooling = "finetune", "mean"
        self.batch_statistics = False
        self.base_digest: str | None = None  # of the pretrained weights
        self.base_keys: set[str] = set()  # the tensors that stay as they were loaded, which a run need not store
        for name, values in (("mean", mean), ("std", std)):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)

    def normalise(self, images: Tensor) -> Tensor:
        return (images / 255 - self.mean) / self.std

    def maps(self, images: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def pooled(self, images: Tensor) -> Tensor:
        raise NotImplementedError

    @property
    def probe(self) -> nn.Module:
        """For a forward hook: ``maps`` and ``pooled`` each call it once, and it gives features with channels last."""
        raise NotImplementedError

    def economise(self, recompute: bool, compile: bool) -> None:
        """Activation checkpointing, and ``torch.compile`` on each block, which leaves the weights' names alone."""
        if compile:
            self._compile_blocks()
        if recompute:
            try:
                self.model.set_grad_checkpointing(True)
            except (AssertionError, AttributeError):
                raise UserError("SOLVER.RECOMPUTE: timm cannot do that for this encoder. Leave it out.") from None

    def _compile_blocks(self) -> None:
        raise UserError("SOLVER.COMPILE: is for plain ViTs, such as DINOv3. Leave it out.")

    def train(self, mode: bool = True) -> Self:
        """Batch norm usually keeps its pretrained statistics: a few images a device are too few to estimate them."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.train(mode and self.batch_statistics and any(own.requires_grad for own in module.parameters()))
        return self


class TokenEncoder(Encoder):
    """A plain ViT. Whatever its patch size, a token stands for 16 / ``scale`` pixels of the input."""

    def __init__(self, model: Any, mean: Sequence[float], std: Sequence[float], scale: float, pooling: str) -> None:
        super().__init__(model, mean, std)
        if pooling == "auto":  # a norm after pooling marks the models that were trained on the mean of their patches
            pooling = "token" if model.num_prefix_tokens and isinstance(model.fc_norm, nn.Identity) else "mean"
        self.scale, self.pooling = scale, pooling
        self.blocks = [math.ceil(len(model.blocks) * quarter / 4) - 1 for quarter in (1, 2, 3, 4)]
        self.channels = [model.embed_dim] * 4
        self.width = model.embed_dim * (2 if pooling == "both" else 1)
        if type(model) is VisionTransformer and model.pos_embed is not None:
            resize_positions_as_dinov2(model)

    @property
    def probe(self) -> nn.Module:
        return self.model.blocks[self.blocks[2]]

    def _compile_blocks(self) -> None:
        for block in self.model.blocks:
            block.compile(dynamic=True)

    def _prepare(self, images: Tensor) -> Tensor:
        grid = [scaled(side, self.scale / TOKEN_STRIDE) for side in images.shape[-2:]]
        size = [count * patch for count, patch in zip(grid, self.model.patch_embed.patch_size, strict=True)]
        if torch.jit.is_tracing() or list(images.shape[-2:]) != size:
            images = F.interpolate(images, size, mode="bilinear", antialias=True)
        # On a CPU, two bf16 matrix products beat the fused attention kernel, and are small enough for few tokens.
        fused = images.is_cuda or not torch.is_autocast_enabled("cpu") or math.prod(grid) > FEW_TOKENS
        set_fused_attention(self.model, fused)
        if isinstance(self.model, Beit):
            fit_beit(self.model, (grid[0], grid[1]))
        return self.normalise(images)

    def maps(self, images: Tensor) -> list[Tensor]:
        """The patch tokens after a quarter, a half, three quarters and all of the blocks, without prefix tokens."""
        distinct = sorted(set(self.blocks))
        maps = self.model.forward_intermediates(self._prepare(images), distinct, norm=True, intermediates_only=True)
        return [maps[distinct.index(block)] for block in self.blocks]

    def pooled(self, images: Tensor) -> Tensor:
        tokens = self.model.forward_features(self._prepare(images))
        features = {"token": tokens[:, 0], "mean": tokens[:, self.model.num_prefix_tokens :].mean(1)}
        return torch.cat(
            [self.model.fc_norm(value) for key, value in features.items() if self.pooling in (key, "both")], 1
        )


class StageEncoder(Encoder):
    """A CNN or a hierarchical transformer, whose stages give the maps at strides 4, 8, 16 and 32."""

    def __init__(self, model: Any, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__(model, mean, std)
        last_at = {stage["reduction"]: index for index, stage in enumerate(model.feature_info)}
        self.stages = [last_at[stride] for stride in STAGE_STRIDES]
        self.channels = [model.feature_info[index]["num_chs"] for index in self.stages]
        self.width = getattr(model, "head_hidden_size", model.num_features)  # timm 1.0.24's PoolFormer lacks the first
        self.tap = nn.Identity()

    @property
    def probe(self) -> nn.Module:
        return self.tap

    def keep_stages(self, count: int) -> None:
        """Removes the later stages, after which ``maps`` gives so many."""
        self.stages, self.channels = self.stages[:count], self.channels[:count]
        self.model.prune_intermediate_layers(self.stages)

    def maps(self, images: Tensor) -> list[Tensor]:
        maps = self._stages(self.normalise(images))
        self.tap(maps[2].permute(0, 2, 3, 1))
        return maps

    def pooled(self, images: Tensor) -> Tensor:
        return self.tap(self.model(self.normalise(padded(images))))

    def _stages(self, normalised: Tensor) -> list[Tensor]:
        return self.model.forward_intermediates(normalised, self.stages, intermediates_only=True)


class BranchEncoder(StageEncoder):
    """HRNet, whose four parallel branches are the maps."""

    def __init__(self, model: Any, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__(model, mean, std)
        self.channels = list(model.stage4_cfg["num_channels"])

    def _stages(self, normalised: Tensor) -> list[Tensor]:
        net = self.model
        stem = net.act1(net.bn1(net.conv1(normalised)))
        return net.stages(net.act2(net.bn2(net.conv2(stem))))


def _create(cfg: CfgNode) -> Encoder:
    def in_family(*modules: str) -> bool:
        return timm.models.is_model_in_modules(cfg.ARCHITECTURE, modules)

    args = {"num_classes": 0, **cfg.ARGS}
    if in_family(*RESIZING_VITS):
        args["dynamic_img_size"] = True
    elif in_family("swin_transformer", "swin_transformer_v2"):
        args["strict_img_size"] = False
    model = timm.create_model(cfg.ARCHITECTURE, **args)
    if in_family(*RESIZING_VITS, "beit"):
        return TokenEncoder(model, cfg.MEAN, cfg.STD, cfg.SCALE, cfg.POOLING)
    return (BranchEncoder if isinstance(model, HighResolutionNet) else StageEncoder)(model, cfg.MEAN, cfg.STD)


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
    encoder.batch_statistics = cfg.BATCH_STATISTICS and encoder.tuning == "finetune"
    if encoder.base_digest and encoder.tuning != "finetune":
        encoder.base_keys = {key for key in encoder.state_dict() if "lora_" not in key}
    _freeze_unused(encoder, pooled, cfg.NAME)
    if cfg.FROZEN_STAGES and isinstance(encoder, StageEncoder):
        for parameter in _reached(encoder, lambda images: encoder.maps(images)[: cfg.FROZEN_STAGES]):
            parameter.requires_grad_(False)
    return encoder.train()


def _reached(encoder: Encoder, outputs_of: Callable[[Tensor], list[Tensor]]) -> set[nn.Parameter]:
    """The trainable parameters that those outputs depend on."""
    trainable = [parameter for parameter in encoder.eval().parameters() if parameter.requires_grad]
    with torch.enable_grad():
        total = torch.stack([output.sum() for output in outputs_of(torch.zeros(1, 3, 64, 96))]).sum()
        gradients = torch.autograd.grad(total, trainable, allow_unused=True) if total.requires_grad else ()
    return {parameter for parameter, gradient in zip(trainable, gradients, strict=False) if gradient is not None}


def _freeze_unused(encoder: Encoder, pooled: bool, name: str) -> None:
    """Freezes what the task never reaches, such as the last norm of a stage model, as distributed training requires."""
    try:
        used = _reached(encoder, (lambda images: [encoder.pooled(images)]) if pooled else encoder.maps)
    except (AttributeError, AssertionError, RuntimeError, TypeError) as error:
        raise UserError(
            f"--backbone {name}: cannot give features at any input size ({error}). Choose another."
        ) from None
    for parameter in encoder.parameters():
        parameter.requires_grad_(parameter in used)
