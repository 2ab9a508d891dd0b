"""Training the second look, after the first network. It learns from that network's findings, from the lesions, and from
the soft labels of unlabelled images."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self, cast

import numpy as np
import torch
from detectron2.config import CfgNode
from torch import nn

from dinodental.console import progress, track
from dinodental.data.loading.batches import Batches
from dinodental.data.loading.lesion_crops import CropSample, Patch, mask_targets, patches_of, random_crop
from dinodental.data.loading.symmetry import turnable_classes
from dinodental.errors import UserError, some
from dinodental.images.class_maps import with_objects
from dinodental.images.reading import read_image
from dinodental.inference.model import Model
from dinodental.inference.task import Localising
from dinodental.modeling.lesion_network import ENCODER, MASK_STRIDE, Crops, LesionNetwork
from dinodental.modeling.names import weights_for
from dinodental.modeling.precision import autocast, choose_device
from dinodental.modeling.weight_files import locate
from dinodental.run import RunInfo
from dinodental.runtime.second_look import CROP, FOUND_FROM, MOST_LESIONS
from dinodental.runtime.spec import LookSpec
from dinodental.structures.images import DentalImage
from dinodental.structures.records import Annotation, Record
from dinodental.threads import ahead
from dinodental.training.label_sizes import MIN_OBJECTS
from dinodental.training.solver import Schedule, build_optimizer

FEWEST_STEPS, FEWEST_LESIONS = 200, 50  # of a class; with less of either, it would not learn enough to help
ALIKE = 2  # a class whose median is so many times the smallest class's gains nothing, and gets no second look
MOST_PATCHES = 8000  # each of lesions, findings and soft labels; a patch takes 100 kB
LESION_WEIGHT = 0.15  # a finding is drawn in proportion to its score, and a labelled lesion as if it had this one
BATCH = 48  # crops in a step
SOLVER = {"OPTIMIZER": "muon", "BASE_LR": 2e-3, "ENCODER_LR_FACTOR": 0.2, "WARMUP_ITERS": 50, "EPOCH_LIMIT": 0}
MAX_NORM = 5.0
NO_LESSON = (
    f"There is no second look: it needs {FEWEST_STEPS} steps, and {FEWEST_LESIONS} small lesions with no side or jaw."
)


@dataclass(frozen=True)
class Lesson:
    """What a training's second look is to learn, and for how long."""

    cfg: CfgNode
    spec: LookSpec
    labels: list[int]  # of its classes, among the set's
    records: list[Record]  # with their lesions as objects
    steps: int
    weights: str  # that its encoder starts from

    @classmethod
    def of(cls, cfg: CfgNode, records: Sequence[Record], names: Sequence[str], first_steps: int) -> Self | None:
        """None if the config asks for no second look, or if it could not help. It is shown lesions every way up, so
        they must have no side or jaw."""
        steps, turnable = round(cfg.SECOND_LOOK.LENGTH * first_steps), turnable_classes(cfg, names)
        if steps < FEWEST_STEPS:
            return None
        lesions, records = cfg.INPUT.WINDOWS.CLASSES or names, list(map(with_objects, records))
        sizes = {label: _relative_sizes(records, label) for label, name in enumerate(names) if name in lesions}
        medians = {label: float(np.median(own)) for label, own in sizes.items() if len(own) >= MIN_OBJECTS}
        small = [label for label, median in medians.items() if median < ALIKE * min(medians.values())]
        labels = [label for label in small if len(sizes[label]) >= FEWEST_LESIONS and label in turnable]
        if not labels:
            return None
        spec = LookSpec(classes=tuple(names[label] for label in labels), lesion_size=min(1, *medians.values()))
        return cls(cfg, spec, labels, records, steps, _first_weights(cfg))

    @property
    def text(self) -> str:
        return f"A second look at each finding of {some(self.spec.classes, 6)} is trained last, for {self.steps} steps."

    def lesions_in(self, record: Record) -> list[Annotation]:
        return [own for own in record.annotations if own.label in self.labels]

    def findings_in(self, model: Model, record: Record, image: DentalImage) -> list[tuple[Annotation, float]]:
        """The surest, true or false, each with its score."""
        prediction = model.above(model.examine(image), model.thresholds(FOUND_FROM))
        found = cast(Localising, model.definition).objects(prediction)
        surest = np.flatnonzero(np.isin(found.labels, list({*self.labels} - record.unknown)))[:MOST_LESIONS]
        return [(Annotation(found.labels[i], tuple(found.boxes[i])), found.scores[i]) for i in surest]

    def gather(self, model: Model, views: int) -> tuple[list[Patch], np.ndarray]:
        """The patches, and the chance of each to be drawn. ``model`` takes so many ``views`` of a typical image.

        Most crops are round its findings, since those are all that the second look will be shown.
        """
        order = np.random.default_rng(self.cfg.SEED).permutation(len(self.records))
        searched = max(1, self.cfg.SECOND_LOOK.MAX_VIEWS // views)
        counts = np.array([len(self.lesions_in(self.records[index])) for index in order])
        wanted = (np.arange(len(order)) < searched) | ((counts > 0) & (counts.cumsum() <= MOST_PATCHES))
        records, model = [self.records[i] for i in order[wanted]], model.with_spec(model.spec.with_views(False, False))
        on_lesions: list[Patch] = []
        on_findings: list[Patch] = []
        scores: list[float] = []
        images = ahead(read_image, (record.path for record in records))
        for place, (record, image) in enumerate(zip(track(records, "Gathering lesions"), images, strict=True)):
            lesions = self.lesions_in(record)
            found = self.findings_in(model, record, image) if place < searched and len(scores) < MOST_PATCHES else []
            centres = [*lesions, *(finding for finding, _ in found)]
            patches = list(patches_of(record, image.pixels, self.labels, centres, self.spec.lesion_size))
            on_lesions += patches[: len(lesions)]
            on_findings += patches[len(lesions) :]
            scores += [score for _, score in found]
        weights = np.append(np.full(len(on_lesions), LESION_WEIGHT), scores)
        return on_lesions + on_findings, weights / weights.sum()

    def gather_soft(self, pool: Batches) -> tuple[list[Patch], np.ndarray]:
        """The patches and chances of the pool's lesions. Hard labels give none: those lowered a segmenter's score."""
        counts = np.array([len(self.lesions_in(record)) for record in pool.records])
        records = list(compress(pool.records, (counts > 0) & (counts.cumsum() <= MOST_PATCHES)))
        certainties = np.array([lesion.certainty for record in records for lesion in self.lesions_in(record)])
        if (certainties == 1).all():
            return [], np.zeros(0)
        for record in records:
            pool.require_unchanged(record.path)
        patches: list[Patch] = []
        images = ahead(read_image, (record.path for record in records))
        for record, image in zip(track(records, "Gathering soft labels"), images, strict=True):
            patches += patches_of(record, image.pixels, self.labels, self.lesions_in(record), self.spec.lesion_size)
        weights = np.sqrt(certainties)
        return patches, weights / weights.sum()

    def batch(self, patches: Sequence[Patch], chances: np.ndarray, step: int) -> Crops:
        rng = np.random.default_rng([self.cfg.SEED, step])
        samples = [random_crop(patches[index], rng) for index in rng.choice(len(patches), BATCH, p=chances)]
        return _stacked(samples, self.labels)

    def train(self, patches: Sequence[Patch], chances: np.ndarray, device: torch.device) -> LesionNetwork:
        cfg = self.cfg.clone()
        cfg.SOLVER.update(SOLVER, MAX_ITER=self.steps, LR_SCHEDULER_NAME="WarmupPolyLR")
        torch.manual_seed(cfg.SEED)
        network = LesionNetwork(len(self.labels), self.weights).to(device).train()
        optimizer, schedule = build_optimizer(cfg, network, muon_in_encoder=True), Schedule.from_config(cfg, self.steps)
        batches = ahead(lambda step: self.batch(patches, chances, step), range(self.steps))
        with progress("Training the second look", self.steps) as update:
            for step, batch in enumerate(batches):
                with autocast(cfg, device):
                    loss = torch.stack(list(network.losses(Crops(*(own.to(device) for own in batch))).values())).sum()
                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(network.parameters(), MAX_NORM, error_if_nonfinite=True)
                schedule.set_rates(optimizer, step)
                optimizer.step()
                update(step + 1, f"loss {loss.item():.3f}")
        return network.eval()

    def taught(self, model: Model, info: RunInfo, batches: Batches) -> LesionNetwork:
        """A second look that has learnt from the findings of ``model``, which is of that run and saw those batches."""
        for record in self.records:
            batches.require_unchanged(record.path)
        patches, chances = self.gather(model, 1 + info.window_count)
        if batches.pool:
            soft, soft_chances = self.gather_soft(batches.pool)
            share = batches.pool_share if soft else 0
            patches, chances = patches + soft, np.append((1 - share) * chances, share * soft_chances)
        return self.train(patches, chances, choose_device(self.cfg.MODEL.DEVICE))


def _relative_sizes(records: Sequence[Record], label: int) -> list[float]:
    """The root of each such object's share of its image's area."""
    boxes = ((own.box, record.size) for record in records for own in record.annotations if own.label == label)
    return [((x1 - x0) * (y1 - y0) / (width * height)) ** 0.5 for (x0, y0, x1, y1), (width, height) in boxes]


def _first_weights(cfg: CfgNode) -> str:
    """They are fetched now, so that a training does not fail for them at its end."""
    if cfg.SECOND_LOOK.WEIGHTS == "random" or (not cfg.SECOND_LOOK.WEIGHTS and cfg.MODEL.ENCODER.WEIGHTS == "random"):
        return "random"
    try:
        return str(locate(cfg.SECOND_LOOK.WEIGHTS or weights_for(ENCODER)))
    except UserError as error:
        cure = "Give their file with --set SECOND_LOOK.WEIGHTS=FILE, or go without it by --set SECOND_LOOK.LENGTH=0."
        raise UserError(
            f"The second look starts from {ENCODER}'s weights. {str(error).split('. ')[0]}.\n{cure}"
        ) from None


def _stacked(samples: Sequence[CropSample], labels: Sequence[int]) -> Crops:
    most = max(1, *(len(sample.labels) for sample in samples))
    lesions, places = np.zeros((len(samples), most, 4), np.float32), np.full((len(samples), most), -1)
    certainties = np.ones(places.shape, np.float32)
    for row, sample in enumerate(samples):
        certainties[row, : len(sample.labels)] = sample.certainties
        lesions[row, : len(sample.labels)] = sample.lesions
        places[row, : len(sample.labels)] = np.searchsorted(labels, sample.labels)
    masks, known = zip(*(mask_targets(sample, labels, CROP // MASK_STRIDE) for sample in samples), strict=True)
    images, boxes = np.stack([own.image for own in samples]), np.array([own.boxes for own in samples], np.float32)
    return Crops(
        *map(torch.from_numpy, (images, boxes, lesions, places, certainties, np.stack(masks), np.stack(known)))
    )
