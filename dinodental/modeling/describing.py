"""Describing whole images by an encoder as it was pretrained, to tell which of them are alike."""

from collections.abc import Callable

import numpy as np
import torch
from detectron2.config import CfgNode

from dinodental.images.reading import resize
from dinodental.modeling.encoder import build_encoder
from dinodental.modeling.precision import choose_device

SIDE = 192  # enough for the kind of view, the light and the state of the mouth


def describer(cfg: CfgNode, device: str) -> Callable[[np.ndarray], np.ndarray]:
    """A function from an (H, W, 3) uint8 image to its global features, by the config's encoder."""
    cfg, chosen = cfg.clone(), choose_device(device)
    cfg.MODEL.ENCODER.update(TUNING="frozen", POOLING="both", SCALE=1.0)
    encoder = build_encoder(cfg, pooled=True).to(chosen).eval()

    @torch.no_grad()
    def describe(image: np.ndarray) -> np.ndarray:
        pixels = torch.tensor(resize(image, (SIDE, SIDE)), device=chosen).permute(2, 0, 1).float()
        return encoder.pooled(pixels[None])[0].cpu().numpy()

    return describe
