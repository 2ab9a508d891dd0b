"""Caries-DETR (the paper's section 3.3). With TSQI and LDLR off it is plain DINO."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.modeling import META_ARCH_REGISTRY
from detectron2.structures import Boxes, Instances
from PIL import Image
from torch import Tensor, nn
from torchvision.ops import batched_nms, box_convert

from dinodental.modeling.precision import full_precision, send
from dinodental.modeling.tracing import at_most, size_tensor

from .attention import Levels
from .boxes import corners
from .denoising import Denoising, NoisyQueries, hidden_pairs
from .features import Features, build_deformable_encoder, transformer_sizes
from .losses import TERMS, Match, Output, SetLoss, Target, hungarian
from .masks import MaskHead
from .pictures import draw_anchors
from .structure import StructureBranch, StructureQueries, on_all_levels
from .transformer import Decoder, Head

FINEST_ANCHOR = 0.05  # the side of a position's first box, as a fraction of the image; it doubles with each level


@dataclass(frozen=True)
class Selection:
    """The K positions that become queries."""

    proposals: Output  # of every position
    chosen: Tensor  # (N, K) indices, the best first
    content: Tensor  # (N, K, width)
    structure: list[Tensor]  # P_str of each image; empty without TSQI
    finest: Tensor  # the neck's finest level


def take(values: Tensor, chosen: Tensor) -> Tensor:
    return values[torch.arange(len(values), device=values.device)[:, None], chosen]


def duplicates_last(ranking: Tensor, boxes: Tensor, labels: Tensor, overlap: float, among: int) -> Tensor:
    """Ranks the distinct boxes among the best before all others, or many copies of each tooth crowd the lesions out."""
    best = ranking.topk(at_most(ranking.shape[1], among)).indices
    table = take(torch.cat([corners(boxes), ranking[..., None], labels[..., None].float()], 2), best)
    flags = []
    for rows in table.cpu():  # one wait for the batch, where the device's NMS has two an image
        distinct = batched_nms(rows[:, :4], rows[:, 4], rows[:, 5], overlap)
        flags.append(torch.zeros_like(rows[:, 4]).scatter(0, distinct, 1.0))
    is_distinct = torch.zeros_like(ranking).scatter(1, best, send(torch.stack(flags), ranking.device)) > 0
    return torch.where(is_distinct, ranking + ranking.amax(1, keepdim=True) + 1, ranking)


@META_ARCH_REGISTRY.register()
class CariesDETR(nn.Module):
    """Takes Detectron2's dicts. Gives losses in training, and otherwise ``instances`` at the input's size. With
    MODEL.MASK_ON they have ``pred_masks``: (R, 1, 28, 28) probabilities within their boxes."""

    handles_unknown = True

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        self.settings = detr = cfg.MODEL.CARIES_DETR
        width, classes = cfg.MODEL.PYRAMID.CHANNELS, cfg.MODEL.ROI_HEADS.NUM_CLASSES
        self.score_threshold, self.max_detections = cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST, cfg.TEST.DETECTIONS_PER_IMAGE
        self.features = Features(cfg)
        self.deformable = build_deformable_encoder(cfg)
        self.proposer = nn.Sequential(nn.Linear(width, width), Head(width, classes))
        if detr.TSQI:
            self.branch = StructureBranch(width, detr.BRANCH_CHANNELS, detr.BRANCH_READS_ENCODER)
            self.tsqi = StructureQueries(width)
        else:
            self.content = nn.Embedding(detr.QUERIES, width)
        self.denoising = Denoising(width, classes, detr.DENOISING_QUERIES, detr.LABEL_NOISE, detr.BOX_NOISE)
        self.decoder = Decoder(*transformer_sizes(cfg), detr.DECODER_LAYERS, classes)
        self.loss = SetLoss(detr.LOSS_WEIGHTS, detr.IOU_AWARE)
        self.mask_head = MaskHead(width, detr.MASK_CHANNELS) if cfg.MODEL.MASK_ON else None

        # What training and --init ask of a model.
        heads = [f"{name}.classes." for name, module in self.named_modules() if isinstance(module, Head)]
        self.output_layers = (*heads, "denoising.labels.")
        self.fresh_start_note = (
            "The structure branch is not pre-trained. To do that, run `dinodental pretrain PHOTOS --out RUN` with this "
            "--config, then add --init RUN here."
            if detr.LIPP and (detr.TSQI or detr.BRANCH_READS_ENCODER)  # or no part of it would carry over
            else None
        )

    def loss_count(self, sample: dict[str, Any]) -> int:
        """Every loss is divided by the number of objects."""
        return len(sample["instances"])

    def forward(self, inputs: list[dict[str, Any]]) -> Any:
        images = [item["image"] for item in inputs]
        memory, levels, selection = self.encode(images)
        if not self.training:
            return [{"instances": found} for found in self.predict(images, memory, levels, selection)]
        targets = [as_target(item) for item in inputs]
        noisy = self.denoising(targets, [item["place"] for item in inputs if "place" in item])
        outputs, queries = self.decode(memory, levels, selection, noisy)
        objects = max(1, sum(map(self.loss_count, inputs)))
        with full_precision(memory):
            losses, matches = self.losses(selection, outputs, noisy, targets, objects)
        if self.mask_head:
            maps = self.mask_head.maps(selection.finest, memory, levels)
            total = self.mask_head.loss(maps, inputs, queries, outputs[-1].boxes, with_first_group(matches, noisy))
            losses["loss_mask"] = self.settings.MASK_WEIGHT * total / objects
        return losses

    def encode(self, images: Sequence[Tensor]) -> tuple[Tensor, Levels, Selection]:
        maps, levels = self.features(images)
        memory = self.deformable(maps, levels)

        # Two stages: every position proposes a class and a box, and the best become the decoder's queries.
        logits, change = self.proposer(memory)
        sides = (FINEST_ANCHOR * 2.0**levels.level)[None, :, None].expand_as(levels.centres)
        boxes = (torch.cat([levels.centres, sides], 2).logit(eps=1e-2) + change).sigmoid()
        scores, structure = logits.sigmoid().amax(2), []  # S_sem
        if self.settings.TSQI:
            structure = self.branch(maps[0], memory, levels)
            scores = self.tsqi.hybrid_scores(scores, on_all_levels(structure, levels))
        count = at_most(scores.shape[1], self.settings.QUERIES)
        ranking = scores.detach().masked_fill(levels.padding, -torch.inf)
        if self.settings.NMS_IOU:
            ranking = duplicates_last(ranking, boxes.detach(), logits.argmax(2), self.settings.NMS_IOU, 8 * count)
        chosen = ranking.topk(count).indices
        if self.settings.TSQI:
            content = self.tsqi(take(levels.centres, chosen), take(scores, chosen))
        else:
            content = self.content.weight[:count].expand(len(images), -1, -1)
        return memory, levels, Selection(Output(logits, boxes, ~levels.padding), chosen, content, structure, maps[0])

    def decode(
        self, memory: Tensor, levels: Levels, selection: Selection, noisy: NoisyQueries | None
    ) -> tuple[list[Output], Tensor]:
        """Each decoder layer's output and the last one's queries: the denoising ones, and then the selected ones."""
        _, boxes, valid = (take(part, selection.chosen) for part in selection.proposals)
        content, anchors, group = selection.content, boxes.detach().logit(eps=1e-4), selection.chosen.new_empty(0)
        if noisy:
            pairs = ((noisy.content, content), (noisy.anchors, anchors), (noisy.valid, valid))
            (content, anchors, valid), group = (torch.cat(pair, 1) for pair in pairs), noisy.group
        outputs = self.decoder(content, anchors, hidden_pairs(group, valid), memory, levels)
        return [Output(logits, boxes, valid) for logits, boxes, _ in outputs], outputs[-1][2]

    def losses(
        self, selection: Selection, outputs: list[Output], noisy: NoisyQueries, targets: list[Target], objects: int
    ) -> tuple[dict[str, Tensor], list[Match]]:
        """Each term for the proposals, and summed over the layers for the matching and the denoising queries; and the
        last layer's matches."""
        detr, split = self.settings, len(noisy.group)
        # DINO teaches only the chosen proposals. With several matches an object, every position learns.
        copies, proposals = detr.PROPOSAL_MATCHES, selection.proposals
        proposals = proposals if copies > 1 else Output(*(take(part, selection.chosen) for part in proposals))
        proposal_matches = hungarian(proposals, targets, detr.MATCHING_COSTS, copies)

        # The layers are matched and scored together, as so many more images.
        layers, repeated = [torch.cat(parts) for parts in zip(*outputs, strict=True)], targets * len(outputs)
        denoised = Output(*(part[:, :split] for part in layers))
        found = Output(*(part[:, split:] for part in layers))
        matches = hungarian(found, repeated, detr.MATCHING_COSTS)
        totals = {
            "_proposal": self.loss(proposals, targets, proposal_matches, objects * copies),
            "": self.loss(found, repeated, matches, objects, detr.LDLR_SENSITIVITY if detr.LDLR else None),
            "_denoising": self.loss(denoised, repeated, noisy.matches * len(outputs), objects * noisy.group_count),
        }
        losses = {
            f"loss_{term}{stage}": value
            for stage, total in totals.items()
            for term, value in zip(TERMS, total, strict=True)
        }
        return losses, matches[-len(targets) :]

    def predict(self, images: list[Tensor], memory: Tensor, levels: Levels, selection: Selection) -> list[Instances]:
        outputs, queries = self.decode(memory, levels, selection, None)
        each = zip(*outputs[-1], images, strict=True)
        results = [self.findings(Output(*parts), image.shape[1:]) for *parts, image in each]
        if self.mask_head:
            maps = self.mask_head.maps(selection.finest, memory, levels)
            for index, (found, sources) in enumerate(results):
                logits = self.mask_head(maps[index], images[index], queries[index][sources], found.pred_boxes.tensor)
                found.pred_masks = logits.sigmoid()[:, None]
        return [found for found, _ in results]

    def findings(self, output: Output, size: Sequence[int]) -> tuple[Instances, Tensor]:
        """The best (query, class) pairs of one image, whose ``size`` is (height, width), and the query of each."""
        logits, boxes, valid = output
        queries, labels = torch.nonzero((logits.sigmoid() > self.score_threshold) & valid[:, None], as_tuple=True)
        scores, boxes = logits[queries, labels].sigmoid(), corners(boxes[queries]).clamp(0, 1)
        order = (
            batched_nms(boxes, scores, labels, self.settings.NMS_IOU)
            if self.settings.NMS_IOU
            else scores.argsort(descending=True)
        )
        kept = order[: self.max_detections]
        pixels = Boxes(boxes[kept] * size_tensor([[size[1], size[0]] * 2], boxes))
        return Instances(tuple(size), pred_boxes=pixels, scores=scores[kept], pred_classes=labels[kept]), queries[kept]

    @property
    def structure_drawer(self) -> Callable[[np.ndarray, Tensor], Image.Image] | None:
        """For ``predict --structure``."""
        return self._draw_structure if self.settings.TSQI else None

    def _draw_structure(self, image: np.ndarray, resized: Tensor) -> Image.Image:
        _, levels, selection = self.encode([resized])
        points = take(levels.centres, selection.chosen)[0]
        return draw_anchors(image, selection.structure[0].cpu().numpy(), points.cpu().numpy())


def as_target(sample: dict[str, Any]) -> Target:
    instances = sample["instances"]
    height, width = instances.image_size

    def fractions(boxes: Tensor) -> Tensor:
        return box_convert(boxes.float().cpu() / torch.tensor([width, height] * 2), "xyxy", "cxcywh")

    target = Target(instances.gt_classes.cpu(), fractions(instances.gt_boxes.tensor), sample.get("unknown", ()))
    target = target._replace(ignore_mask=sample.get("ignore_mask"))
    if "ignore" in sample:
        return target._replace(cut_labels=sample["ignore_classes"].long(), cut_boxes=fractions(sample["ignore"]))
    return target


def with_first_group(matches: Sequence[Match], noisy: NoisyQueries) -> list[Match]:
    """The queries that learn masks: each object's own, and one denoising query, whose box is near from the start."""
    joined = []
    for match, positives in zip(matches, noisy.matches, strict=True):
        count = len(positives.queries) // noisy.group_count
        queries = torch.cat([match.queries + len(noisy.group), positives.queries[:count]])
        joined.append(Match(queries, torch.cat([match.objects, positives.objects[:count]])))
    return joined
