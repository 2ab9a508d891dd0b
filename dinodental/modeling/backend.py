"""The PyTorch backend: it runs a network on one view, and gives its outputs as arrays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import get_ident

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.modeling import GeneralizedRCNN
from PIL import Image
from torch import Tensor, nn

from dinodental.errors import DeviceMemoryError
from dinodental.modeling.abilities import DrawsStructure
from dinodental.modeling.encoder import StageEncoder
from dinodental.modeling.precision import autocast
from dinodental.modeling.rcnn import detect
from dinodental.modeling.saved import find_encoder
from dinodental.runtime.views import FEATURES, Outputs


def _task_outputs(network: nn.Module, image: Tensor, mask_margin: float) -> dict[str, Tensor]:
    """Turns Detectron2's forms of output, ``instances`` and ``sem_seg``, into plain tensors."""
    is_rcnn = isinstance(network, GeneralizedRCNN)
    result = {"instances": detect(network, image, mask_margin)} if is_rcnn else network([{"image": image}])[0]
    if "sem_seg" in result:
        return {"probabilities": result["sem_seg"].softmax(0)}
    if "instances" not in result:
        return result
    found = result["instances"]
    outputs = {"boxes": found.pred_boxes.tensor.float(), "scores": found.scores.float(), "labels": found.pred_classes}
    return outputs | ({"masks": found.pred_masks[:, 0].float()} if found.has("pred_masks") else {})


class TorchBackend:
    """Called with an (H, W, 3) uint8 RGB array, it predicts. ``tensors`` is the part that is exported."""

    def __init__(self, network: nn.Module, cfg: CfgNode) -> None:
        self.network, self.cfg = network, cfg
        self.probe = find_encoder(network)[1].probe

    def __call__(self, image: np.ndarray) -> Outputs:
        try:
            with torch.no_grad(), autocast(self.cfg, next(self.network.parameters()).device):
                outputs = self.tensors(torch.from_numpy(image.copy()).permute(2, 0, 1))
        except torch.OutOfMemoryError as error:
            raise DeviceMemoryError from error
        return {name: (t.float() if t.is_floating_point() else t).cpu().numpy() for name, t in outputs.items()}

    @contextmanager
    def concurrently(self, most: int) -> Iterator[int]:
        """A ViT adapts itself to each image's size, so only an encoder with stages can take several at once."""
        is_able = next(self.network.parameters()).is_cpu and isinstance(find_encoder(self.network)[1], StageEncoder)
        cores = torch.get_num_threads()
        threads = min(most, cores) if is_able else 1
        torch.set_num_threads(cores // threads)
        try:
            yield threads
        finally:
            torch.set_num_threads(cores)

    def tensors(self, image: Tensor) -> dict[str, Tensor]:
        """The network's outputs for a (3, H, W) image, and the mean of the encoder's normalised features."""
        probed: dict[int, Tensor] = {}  # by thread, as the hook sees the others' passes too
        with self.probe.register_forward_hook(lambda module, inputs, output: probed.update({get_ident(): output})):
            outputs = _task_outputs(self.network, image, self.cfg.MODEL.ROI_MASK_HEAD.MARGIN)
        rows = probed[get_ident()].float()[0, None].flatten(0, -2)
        rows = rows - rows.mean(1, keepdim=True)
        return outputs | {FEATURES: (rows / (rows.square().mean(1, keepdim=True) + 1e-5).sqrt()).mean(0)}

    @property
    def structure_drawer(self) -> Callable[[np.ndarray, np.ndarray], Image.Image] | None:
        """Draws Caries-DETR's structure map from a picture and the network's input, if the network has one."""
        if not (isinstance(self.network, DrawsStructure) and (draw := self.network.structure_drawer)):
            return None
        return torch.no_grad()(lambda picture, image: draw(picture, torch.tensor(image).permute(2, 0, 1)))
