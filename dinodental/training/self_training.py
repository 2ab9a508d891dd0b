"""Self-training: a model labels the unlabelled images with all its views, and learns from harsh views of them.

Labelling them in a round or two, and not at every step, can afford the windows that small lesions need.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from detectron2.config import CfgNode
from detectron2.utils import comm
from torch import nn

from dinodental.console import say, track
from dinodental.data.loading.batches import Batches
from dinodental.data.splits.duplicates import require_unchanged
from dinodental.data.unlabelled import Pool, images_within, left_out_text
from dinodental.images.reading import read_image
from dinodental.inference.model import Model
from dinodental.run import RunInfo
from dinodental.runtime.familiarity import MAX_IMAGES
from dinodental.structures.names import name_key
from dinodental.structures.orientation import UNCHANGED
from dinodental.structures.record_json import Plain, label_fields, plain_labels
from dinodental.structures.records import Record
from dinodental.teeth.laterality import flipped_classes
from dinodental.teeth.sides import orientation_in_header
from dinodental.threads import ahead
from dinodental.training.building import as_model, with_second_look
from dinodental.training.methods import Method
from dinodental.training.second_look import Lesson
from dinodental.training.summarising import summarise_images
from dinodental.training.task import get_task

FEWEST_IMAGES = 6  # that can tell another kind of image from theirs, though not yet a single odd one
# A model that has hardly been trained finds little to label. So the first stage takes so many steps at least, or of a
# short training this share. There are no more rounds than can each take so many.
FIRST_STEPS, FIRST_SHARE = 400, 0.75
DECODED_FROM = 0.1  # the score from which a tooth takes part in decoding the numbers
LEARNT, UNFAMILIAR, UNCERTAIN = "learnt", "unfamiliar", "uncertain"
STATE = ("rounds", "labels", "outcomes")


@dataclass
class SelfTraining(Method):
    cfg: CfgNode
    network: nn.Module
    info: RunInfo  # in which it counts the images
    pool: Pool
    rounds: int = field(default=0, init=False)  # that have begun
    labels: dict[str, Plain] = field(default_factory=dict, init=False)  # the last round's, by each image's digest
    outcomes: dict[str, str] = field(default_factory=dict, init=False)  # LEARNT, or why not, likewise

    def restarts(self, steps: int) -> tuple[int, ...]:
        """Each round's first step."""
        share, rounds = self.cfg.UNLABELLED.START, self.cfg.UNLABELLED.ROUNDS
        fewest = min(FIRST_STEPS, int(FIRST_SHARE * steps)) if share else 0
        first = min(max(round(share * steps), fewest), steps - 1)
        rounds = max(1, min(rounds, (steps - first) // FIRST_STEPS))
        return tuple(first + (steps - first) * number // rounds for number in range(rounds))

    def prepare(self, step: int, steps: int, batches: Batches) -> bool:
        restarts, marks = self.restarts(steps), self.pool.fingerprints
        due = bisect_right(restarts, step)
        if not (due and self.pool.records):
            return False
        if due > self.rounds:
            self.network.eval()
            self._label(self.teacher(batches, restarts[0]), self.part(due - 1, len(restarts)), batches.records)
            self.network.train()
            self.rounds = due
        elif batches.pool or not self.labels:
            return False
        known = ((record, self.labels.get(marks[record.path].digest)) for record in self.pool.records)
        if records := [replace(record, **label_fields(labels)) for record, labels in known if labels]:
            batches.mix_in(records, lambda path: require_unchanged(path, marks[path]), restarts[0])
        return bool(records)

    def part(self, number: int, rounds: int) -> Sequence[Record]:
        """A round's images. If its share of the views cannot label the whole pool, it goes on where the last ended."""
        records = self.pool.records
        count = min(len(records), images_within(self.cfg.UNLABELLED.MAX_VIEWS // rounds, self.info.window_count))
        return [records[(number * count + place) % len(records)] for place in range(count)]

    def teacher(self, batches: Batches, steps: int) -> Model:
        """The network as it is. It looks at the mirror image too, if it was trained on those. Where the recipe has a
        second look, it gets that of a training of so many steps. Each device trains its own, where it would wait."""
        classes = self.info.classes
        flip = self.cfg.INPUT.RANDOM_FLIP == "horizontal" and len(flipped_classes(classes)) == len(classes)
        model = as_model(self.network, self.cfg, replace(self.info, spec=self.info.spec.with_views(flip, tiles=False)))
        if not (lesson := Lesson.of(self.cfg, batches.records, classes, steps)):
            return model
        network = lesson.taught(model, self.info, batches.require_unchanged)
        return with_second_look(model, lesson.spec, network, self.cfg)

    def _label(self, model: Model, part: Sequence[Record], labelled: Sequence[Record]) -> None:
        """Each device predicts its share of the images, and all of them get all the labels."""
        labeller = get_task(self.info.task).labeller()
        if len(labelled) >= FEWEST_IMAGES:
            summary = summarise_images(model, labelled, min(len(labelled), MAX_IMAGES), self.cfg)
            model = model.with_spec(model.spec.with_familiarity(summary))
        own_classes = list(map(name_key, self.info.classes))
        ours = {label: own_classes.index(name_key(name)) for label, name in enumerate(model.classes)}
        share, kept = list(enumerate(part))[comm.get_rank() :: comm.get_world_size()], []
        images = ahead(read_image, (record.path for _, record in share))
        for (index, record), image in zip(track(share, "Labelling the unlabelled images"), images, strict=True):
            prediction = model.examine(image, orientation_in_header(record.patient_orientation) or UNCHANGED)
            if model.numbers_teeth:
                prediction = model.above(prediction, model.thresholds(DECODED_FROM))
            if not prediction.unfamiliar:
                kept.append((index, labeller.keep(record, prediction)))
        found = dict(sorted(pair for own in comm.all_gather(kept) for pair in own))
        theirs = [record.relabel({new: old for old, new in ours.items()}) for record in labelled]
        records = [record.relabel(ours) for record in labeller.label([*found.values()], theirs)] if found else []
        digests = {record.path: self.pool.fingerprints[record.path].digest for record in part}
        self.labels = {digests[record.path]: plain_labels(record) for record in records} or self.labels
        outcomes = {digests[own.path]: UNCERTAIN if i in found else UNFAMILIAR for i, own in enumerate(part)}
        outcomes |= {digests[record.path]: LEARNT for record in records}
        say(f"The model has labelled {len(records)} images, to learn from.{left_out_text(_left_out(outcomes))}")
        self._count(outcomes)

    def _count(self, outcomes: dict[str, str]) -> None:
        """Over all rounds. An image that any has learnt from is not left out."""
        self.outcomes |= {digest: own for digest, own in outcomes.items() if self.outcomes.get(digest) != LEARNT}
        self.info.unlabelled = sum(outcome == LEARNT for outcome in self.outcomes.values())
        self.info.unlabelled_left_out = {k: n for k, n in (self.pool.left_out | _left_out(self.outcomes)).items() if n}

    def state(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in STATE}

    def restore(self, state: dict[str, Any]) -> None:
        for key in STATE & state.keys():
            setattr(self, key, state[key])


def _left_out(outcomes: dict[str, str]) -> dict[str, int]:
    return {reason: [*outcomes.values()].count(reason) for reason in (UNFAMILIAR, UNCERTAIN)}
