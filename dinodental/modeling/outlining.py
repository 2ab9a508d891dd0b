"""A box becomes an outline, by SAM 2.1 (Ravi et al., 2024) on a crop round it."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from dinodental.errors import UserError
from dinodental.images.reading import size_of
from dinodental.modeling.precision import choose_device
from dinodental.runtime.resizing import resize_part
from dinodental.structures.outlines import ellipse, encode_patch, trace
from dinodental.structures.records import Box, Polygons

REPOSITORY = "facebook/sam2.1-hiera-tiny"
SIDE = 512  # half of SAM's own, which takes a quarter of the time; the crop makes up for it
MARGIN, SMALLEST_CROP = 0.5, 32  # of the box's side, on each side; and in pixels
SLIVER = 0.1  # of the box: a mask that fills less has missed the object
STRAY = 0.2  # of the largest part: smaller ones are dropped

type Click = tuple[float, float, bool]  # x, y, and whether it is on the object


def load_sam() -> Any:
    from transformers import Sam2Config, Sam2Model, logging

    logging.set_verbosity_error()  # it would warn that the weights also have a part for videos
    logging.disable_progress_bar()
    try:
        config: Any = Sam2Config.from_pretrained(REPOSITORY)
        config.prompt_encoder_config.image_size = SIDE
        config.vision_config.backbone_feature_sizes = [[SIDE // stride] * 2 for stride in (4, 8, 16)]
        return Sam2Model.from_pretrained(REPOSITORY, config=config, use_safetensors=True)
    except OSError:
        raise UserError(f"{REPOSITORY}: could not be downloaded. Check the connection to huggingface.co.") from None


def _main_parts(mask: np.ndarray) -> np.ndarray:
    _, parts, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    areas = stats[:, cv2.CC_STAT_AREA]
    return mask & (areas >= STRAY * areas[1:].max(initial=0))[parts]


class Outliner:
    """It keeps the last crop's features, so that a click costs little. It is for one thread at a time."""

    def __init__(self, network: Any, device: str = "auto") -> None:
        self.device = choose_device(device)
        self.network = network.to(self.device).eval()
        self._crop, self._features = np.zeros(0), None

    @torch.no_grad()
    def _logits(self, crop: np.ndarray, box: np.ndarray, points: np.ndarray, are_on: Sequence[bool]) -> np.ndarray:
        """All is in the pixels of the crop, which is SIDE wide and high."""
        if not np.array_equal(crop, self._crop):
            normalised = (crop / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD
            pixels = torch.tensor(normalised, dtype=torch.float32, device=self.device).permute(2, 0, 1)
            self._crop, self._features = crop, self.network.get_image_embeddings(pixels[None])
        prompts = {"input_boxes": torch.tensor(box).float()}
        if len(points):
            prompts |= {"input_points": torch.tensor(points).float(), "input_labels": torch.tensor(are_on).long()}
        batched = {name: prompt[None, None].to(self.device) for name, prompt in prompts.items()}
        masks = self.network(image_embeddings=self._features, multimask_output=False, **batched).pred_masks
        return masks[0, 0, 0].cpu().numpy()

    def __call__(self, image: np.ndarray, box: Box, clicks: Sequence[Click] = ()) -> Polygons:
        """The outline within the box, which grows to hold the clicks on the object. Where SAM finds next to nothing,
        it is the inscribed ellipse."""
        size, points = size_of(image), np.reshape([click[:2] for click in clicks], (-1, 2))
        corners = np.concatenate([np.reshape(box, (2, 2)), points[[bool(click[2]) for click in clicks]]]).clip(0, size)
        low, high = corners.min(0), corners.max(0)
        half = np.maximum((high - low) * (0.5 + MARGIN), SMALLEST_CROP / 2)
        start, end = np.floor((low + high) / 2 - half).clip(0, size), np.ceil((low + high) / 2 + half).clip(0, size)
        scale, crop = SIDE / (end - start), resize_part(image, np.append(start, end), (SIDE, SIDE))
        prompt = ((np.array([low, high]) - start) * scale).ravel()
        logits = self._logits(crop, prompt, (points - start) * scale, [click[2] for click in clicks])
        logits = cv2.resize(logits, (end - start).astype(int).tolist(), interpolation=cv2.INTER_LINEAR)
        (x0, y0), (x1, y1) = (np.rint(corner - start).astype(int).tolist() for corner in (low, high))
        mask = np.ascontiguousarray(logits[y0:y1, x0:x1] > 0)
        if mask.sum() > (0 if clicks else SLIVER * mask.size):
            x, y = (np.add(start, (x0, y0))).astype(int).tolist()
            if rings := trace(encode_patch(_main_parts(mask), x, y, size)):
                return rings
        return [ellipse((low + high) / 2, (high - low) / 2).round(2)]
