"""Self-training: a model labels the unlabelled images once, with all its views, and learns from harsh views of them.

Labelling them once costs a fraction of a teacher at every step, and so can afford the windows that small lesions need.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from detectron2.config import CfgNode
from detectron2.utils import comm
from torch import nn

from dinodental.console import say, track
from dinodental.data.loading.batches import Batches
from dinodental.data.loading.symmetry import flips_every_class
from dinodental.data.splits.duplicates import require_unchanged
from dinodental.data.unlabelled import Pool, left_out_text
from dinodental.images.reading import read_image
from dinodental.inference.model import Model
from dinodental.run import RunInfo
from dinodental.runtime.familiarity import MAX_IMAGES
from dinodental.structures.names import name_key
from dinodental.structures.orientation import UNCHANGED
from dinodental.structures.record_json import Plain, label_fields, plain_labels
from dinodental.structures.records import Record
from dinodental.teeth.sides import orientation_in_header
from dinodental.threads import ahead
from dinodental.training.building import as_model, with_second_look
from dinodental.training.methods import Method
from dinodental.training.second_look import Lesson
from dinodental.training.summarising import summarise_images
from dinodental.training.task import get_task

FEWEST_IMAGES = 6  # that can tell another kind of image from theirs, though not yet a single odd one
# A model that has hardly been trained finds little to label. So the first stage takes so many steps at least, or of a
# short training this share.
FIRST_STEPS, FIRST_SHARE = 400, 0.75
DECODED_FROM = 0.1  # the score from which a tooth takes part in decoding the numbers


@dataclass
class SelfTraining(Method):
    cfg: CfgNode
    network: nn.Module
    info: RunInfo  # in which it counts the images
    pool: Pool
    labels: dict[str, Plain] | None = field(default=None, init=False)  # by each image's digest, once they are made

    def second_stage(self, steps: int) -> int:
        share = self.cfg.UNLABELLED.START
        fewest = min(FIRST_STEPS, int(FIRST_SHARE * steps)) if share else 0
        return min(max(round(share * steps), fewest), steps - 1)

    def prepare(self, step: int, steps: int, batches: Batches) -> bool:
        if step < self.second_stage(steps) or batches.pool or self.labels == {} or not self.pool.records:
            return False
        marks = self.pool.fingerprints
        if self.labels is None:
            self.network.eval()
            self.labels = {marks[own.path].digest: plain_labels(own) for own in self._label(batches, step)}
            self.network.train()
        known = ((record, self.labels.get(marks[record.path].digest)) for record in self.pool.records)
        if records := [replace(record, **label_fields(labels)) for record, labels in known if labels]:
            batches.mix_in(records, lambda path: require_unchanged(path, marks[path]))
        return bool(records)

    def teacher(self, batches: Batches, steps: int) -> Model:
        """The network as it is after so many steps. It looks at the mirror image too, if it was trained on those, and
        gets a second look where the recipe has one. Each device trains its own, where it would otherwise wait."""
        flip = flips_every_class(self.cfg, self.info.classes)
        model = as_model(self.network, self.cfg, replace(self.info, spec=self.info.spec.with_views(flip, tiles=False)))
        if not (lesson := Lesson.of(self.cfg, batches.records, self.info.classes, steps)):
            return model
        return with_second_look(model, lesson.specs, lesson.taught(model, self.info, batches), self.cfg)

    def _label(self, batches: Batches, steps: int) -> list[Record]:
        """Each device predicts its share of the pool, and all of them get all the labels."""
        model, labelled = self.teacher(batches, steps), batches.records
        labeller = get_task(self.info.task).labeller(self.cfg)
        if len(labelled) >= FEWEST_IMAGES:
            summary = summarise_images(model, labelled, min(len(labelled), MAX_IMAGES), self.cfg)
            model = model.with_spec(model.spec.with_familiarity(summary))
        own_classes = list(map(name_key, self.info.classes))
        ours = {label: own_classes.index(name_key(name)) for label, name in enumerate(model.classes)}
        share, kept = list(enumerate(self.pool.records))[comm.get_rank() :: comm.get_world_size()], []
        images = ahead(read_image, (record.path for _, record in share))
        for (index, record), image in zip(track(share, "Labelling the unlabelled images"), images, strict=True):
            prediction = model.examine(image, orientation_in_header(record.patient_orientation) or UNCHANGED)
            if model.numbers_teeth:
                prediction = model.above(prediction, model.thresholds(DECODED_FROM))
            if not prediction.unfamiliar:
                kept.append((index, labeller.keep(record, prediction)))
        familiar = [own for _, own in sorted(pair for part in comm.all_gather(kept) for pair in part)]
        theirs = [record.relabel({new: old for old, new in ours.items()}) for record in labelled]
        records = [record.relabel(ours) for record in labeller.label(familiar, theirs)] if familiar else []
        left_out = {"unfamiliar": len(self.pool.records) - len(familiar), "uncertain": len(familiar) - len(records)}
        self.info.unlabelled = len(records)
        self.info.unlabelled_left_out = {key: count for key, count in (self.pool.left_out | left_out).items() if count}
        say(f"The model has labelled {len(records)} images, to learn from.{left_out_text(left_out)}")
        return records

    def state(self) -> dict[str, Any]:
        return {"labels": self.labels}

    def restore(self, state: dict[str, Any]) -> None:
        self.labels = state.get("labels")
