"""Random changes to how an image looks, which leave everything in its place."""

import cv2
import numpy as np
from detectron2.config import CfgNode

from dinodental.images.colour import has_colour
from dinodental.images.reading import size_of

TINT, SATURATION, BLUR, NOISE = 0.1, 0.3, 1.2, 6.0  # at most; the last two are in pixels and in grey levels
SHADING_GRID = 4  # the points along each side at which the shading is drawn


def random_appearance(image: np.ndarray, cfg: CfgNode, rng: np.random.Generator) -> np.ndarray:
    """``cfg`` is the config's INPUT node."""
    image = random_exposure(random_shading(image, cfg.SHADING, rng), cfg.INTENSITY, rng)
    return random_degradation(image, rng) if cfg.DEGRADE else image


def random_shading(image: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Brightens some parts and darkens others, smoothly. X-ray machines differ in how far they even that out."""
    if not strength:
        return image
    grid = 1 + rng.uniform(-strength, strength, (SHADING_GRID, SHADING_GRID)).astype(np.float32)
    gain = cv2.resize(grid, size_of(image), interpolation=cv2.INTER_CUBIC)
    return np.rint(image * gain[..., None]).clip(0, 255).astype(np.uint8)


def random_exposure(image: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Changes gamma, contrast and brightness by one curve for all channels, so that grey stays grey."""
    if not strength:
        return image
    gamma, contrast, brightness = 1 + rng.uniform(-strength, strength, 3)
    curve = ((np.linspace(0, 1, 256) ** gamma - 0.5) * contrast + 0.5) * brightness
    return np.rint(curve.clip(0, 1) * 255).astype(np.uint8)[image]


def random_degradation(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Changes the colours of a photo, and blurs some images or adds noise, as another camera or sensor would."""
    colours = image.astype(np.float32)
    if has_colour(image):
        saturation, tint = 1 + rng.uniform(-SATURATION, SATURATION), 1 + rng.uniform(-TINT, TINT, (3, 1))
        colours = cv2.transform(colours, tint * (saturation * np.eye(3) + (1 - saturation) / 3))
    if rng.random() < 1 / 3:
        colours = cv2.GaussianBlur(colours, (0, 0), rng.uniform(0.3, BLUR))
    if rng.random() < 1 / 3:
        colours += rng.uniform(0, NOISE) * rng.standard_normal((*image.shape[:2], 1), np.float32)
    return np.rint(colours).clip(0, 255).astype(np.uint8)
