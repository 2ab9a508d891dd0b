"""Classification: a linear layer on the global feature of the encoder's last block."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY
from detectron2.structures import ImageList
from torch import Tensor, nn
from torch.nn import functional as F

from dinodental.modeling.encoder import Encoder, build_encoder
from dinodental.modeling.precision import full_precision, send
from dinodental.modeling.unknown import OUT_OF_REACH, unknown_classes
from dinodental.structures.task_names import MULTILABEL


@META_ARCH_REGISTRY.register()
class LinearClassifier(nn.Module):
    """Takes dicts with ``image`` and, in training, ``labels``: a 0 or 1 a class. In evaluation it gives
    ``probabilities``, which add up to one unless it is ``multilabel``."""

    handles_unknown = True

    @configurable
    def __init__(self, *, encoder: Encoder, class_count: int, multilabel: bool) -> None:
        super().__init__()
        self.encoder, self.multilabel = encoder, multilabel
        self.classifier = nn.Linear(encoder.width, class_count)
        nn.init.normal_(self.classifier.weight, std=0.002)  # starts undecided, so early steps leave the encoder whole

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        return {
            "encoder": build_encoder(cfg, pooled=True),
            "class_count": cfg.MODEL.CLASSIFIER.NUM_CLASSES,
            "multilabel": cfg.TASK == MULTILABEL,
        }

    def forward(self, inputs: list[dict[str, Tensor]]) -> Any:
        device = self.classifier.weight.device
        features = self.encoder.pooled(
            ImageList.from_tensors([item["image"].to(device) for item in inputs]).tensor.float()
        )
        with full_precision(features):
            logits = self.classifier(features.float())
        if not self.training:
            logits = logits.cpu().double()  # so that near-certain images keep their order
            return [{"probabilities": row} for row in (logits.sigmoid() if self.multilabel else logits.softmax(1))]
        logits = logits.masked_fill(unknown_classes(inputs, logits.shape[1], device), OUT_OF_REACH)
        targets = send(torch.stack([item["labels"] for item in inputs]).float(), device)
        loss = F.binary_cross_entropy_with_logits if self.multilabel else F.cross_entropy
        return {"loss_cls": loss(logits, targets)}
