"""Training the second look, after the first network: one network for the smallest lesions, and a copy of it, trained
further, for each larger class. One network for both loses on the small ones, and a new one learns far less."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from detectron2.config import CfgNode
from torch import nn

from dinodental.console import progress
from dinodental.data.loading.batches import Batches
from dinodental.data.loading.lesion_crops import CropSample, mask_targets, random_crop
from dinodental.data.loading.symmetry import turnable_classes
from dinodental.errors import UserError, some
from dinodental.images.class_maps import with_objects
from dinodental.inference.model import Model
from dinodental.modeling.lesion_network import ENCODER, MASK_STRIDE, Crops, LesionNetwork
from dinodental.modeling.names import weights_for
from dinodental.modeling.precision import autocast, choose_device
from dinodental.modeling.weight_files import locate
from dinodental.run import RunInfo
from dinodental.runtime.second_look import CROP
from dinodental.runtime.spec import LookSpec
from dinodental.structures.records import Record
from dinodental.structures.task_names import SEMANTIC
from dinodental.threads import ahead
from dinodental.training.label_sizes import MIN_OBJECTS
from dinodental.training.look_patches import Candidate, Patches, candidates_in, gather, gather_soft, soft_certainties
from dinodental.training.solver import Schedule, build_optimizer

FEWEST_STEPS, FEWEST_LESIONS = 200, 50  # of a class; with less of either, it would not learn enough to help
MOST_STEPS_A_LESION = 12  # that is labelled; a few are fitted long before the recipe's steps are over
ALIKE = 2  # a class whose median is so many times the smallest class's is a larger one
FEWEST_LARGER = 150  # lesions that such a class needs for a network of its own, with soft labels; 50 hardly gained
LARGER_LENGTH = 2 / 3  # its steps are the small ones' times this, and times its share of all the lesions
BATCH = 48  # crops in a step
SOLVER = {"OPTIMIZER": "muon", "BASE_LR": 2e-3, "ENCODER_LR_FACTOR": 0.2, "WARMUP_ITERS": 50, "EPOCH_LIMIT": 0}
MAX_NORM = 5.0
NO_LESSON = (
    f"There is no second look: it needs {FEWEST_STEPS} steps, and {FEWEST_LESIONS} small lesions with no side or jaw."
)


class Subject(NamedTuple):
    """What one network of the second look is to learn, and for how long."""

    spec: LookSpec
    labels: list[int]  # of its classes, among the set's
    steps: int

    def patches(self, records: Sequence[Record], candidates: Sequence[list[Candidate]], batches: Batches) -> Patches:
        own = gather(records, candidates, self.labels, self.spec.lesion_size)
        if not batches.pool:
            return own
        return own.with_share(gather_soft(batches.pool, self.labels, self.spec.lesion_size), batches.pool_share)


@dataclass(frozen=True)
class Lesson:
    """What a training's second look is to learn from."""

    cfg: CfgNode
    subjects: list[Subject]  # the smallest lesions first
    records: list[Record]  # with their lesions as objects
    weights: str  # that its encoder starts from

    @classmethod
    def of(
        cls,
        cfg: CfgNode,
        records: Sequence[Record],
        names: Sequence[str],
        first_steps: int,
        pool: Sequence[Record] = (),
    ) -> Self | None:
        """None if the config asks for no second look, or if it could not help. A model has labelled the ``pool``."""
        if (steps := round(cfg.SECOND_LOOK.LENGTH * first_steps)) < FEWEST_STEPS:
            return None
        records = list(map(with_objects, records))
        subjects = _subjects(cfg, records, names, steps, pool)
        return cls(cfg, subjects, records, _first_weights(cfg)) if subjects else None

    @property
    def specs(self) -> tuple[LookSpec, ...]:
        return tuple(subject.spec for subject in self.subjects)

    @property
    def text(self) -> str:
        names, steps = [name for spec in self.specs for name in spec.classes], sum(own.steps for own in self.subjects)
        return f"A second look at each finding of {some(names, 6)} is trained last, for {steps} steps."

    def taught(self, model: Model, info: RunInfo, batches: Batches) -> list[LesionNetwork]:
        """Networks that have learnt from the findings of ``model``, which is of that run and saw those batches."""
        for record in self.records:
            batches.require_unchanged(record.path)
        records = [self.records[i] for i in np.random.default_rng(self.cfg.SEED).permutation(len(self.records))]
        searched = max(1, self.cfg.SECOND_LOOK.MAX_VIEWS // (1 + info.window_count))
        candidates = candidates_in(records[:searched], model)
        networks: list[LesionNetwork] = []
        for subject in self.subjects:
            torch.manual_seed(self.cfg.SEED)
            network = LesionNetwork(len(subject.labels), self.weights)
            if networks:
                network.start_from(networks[0])
            networks.append(self.train(network, subject, subject.patches(records, candidates, batches)))
        return networks

    def batch(self, subject: Subject, patches: Patches, step: int) -> Crops:
        rng = np.random.default_rng([self.cfg.SEED, step])
        drawn = rng.choice(len(patches.patches), BATCH, p=patches.chances)
        return _stacked([random_crop(patches.patches[index], rng) for index in drawn], subject.labels)

    def train(self, network: LesionNetwork, subject: Subject, patches: Patches) -> LesionNetwork:
        cfg, steps, device = self.cfg.clone(), subject.steps, choose_device(self.cfg.MODEL.DEVICE)
        cfg.SOLVER.update(SOLVER, MAX_ITER=steps, LR_SCHEDULER_NAME="WarmupPolyLR")
        network.to(device).train()
        optimizer, schedule = build_optimizer(cfg, network, muon_in_encoder=True), Schedule.from_config(cfg, steps)
        batches = ahead(lambda step: self.batch(subject, patches, step), range(steps))
        with progress(f"Training the second look at {some(subject.spec.classes)}", steps) as update:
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


def _subjects(
    cfg: CfgNode, records: Sequence[Record], names: Sequence[str], steps: int, pool: Sequence[Record]
) -> list[Subject]:
    """The lesions are shown every way up, so they must have no side or jaw. What the larger ones gain is mostly a
    better box, so a segmenter goes without their networks."""
    planned, turnable = cfg.INPUT.WINDOWS.CLASSES, turnable_classes(cfg, names)
    sizes = {label: _relative_sizes(records, label) for label, name in enumerate(names) if name in (planned or names)}
    medians = {label: float(np.median(own)) for label, own in sizes.items() if len(own) >= MIN_OBJECTS}
    learnable = [label for label in medians if len(sizes[label]) >= FEWEST_LESIONS and label in turnable]
    if not (small := [label for label in learnable if medians[label] < ALIKE * min(medians.values())]):
        return []

    def subject(labels: list[int], steps: float) -> Subject:
        spec = LookSpec(classes=tuple(names[label] for label in labels), lesion_size=min(1, *medians.values()))
        return Subject(spec, labels, min(round(steps), MOST_STEPS_A_LESION * sum(len(sizes[own]) for own in labels)))

    if not planned or cfg.TASK == SEMANTIC:
        return [subject(small, steps)]
    counts = {label: len(sizes[label]) + soft_certainties(pool, [label]).sum() for label in learnable}
    larger = [label for label in learnable if label not in small and counts[label] >= FEWEST_LARGER]
    steps_a_lesion = LARGER_LENGTH * steps / sum(map(len, sizes.values()))
    subjects = subject(small, steps), *(subject([label], steps_a_lesion * len(sizes[label])) for label in larger)
    return [own for own in subjects if own.steps >= FEWEST_STEPS]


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
