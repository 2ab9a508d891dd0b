"""Summarising a model's features of its training images, by which it later tells an unfamiliar one."""

from collections.abc import Sequence

import numpy as np
from detectron2.config import CfgNode

from dinodental.console import track
from dinodental.data.loading.appearance import random_appearance
from dinodental.images.colour import has_colour
from dinodental.images.reading import read_pixels, resize, size_of
from dinodental.inference.model import Model
from dinodental.runtime.familiarity import Familiarity
from dinodental.runtime.predictor import features_of
from dinodental.structures.records import Record
from dinodental.threads import ahead

IN_COLOUR = 0.95  # the share of images with colour from which a grey one is of another kind


def summarise_images(model: Model, records: Sequence[Record], count: int, cfg: CfgNode) -> Familiarity:
    """Summarises so many images from all over the set. If the training degrades them, so does the summary: the model
    has learnt to judge such images, and a fine-tuned CNN's features would mark any from another machine."""
    chosen = [records[index].path for index in np.linspace(0, len(records) - 1, count).astype(int)]
    rng, features, coloured = np.random.default_rng(cfg.SEED), [], 0
    for image in ahead(read_pixels, track(chosen, "Summarising the training images")):
        coloured += has_colour(image)
        if cfg.INPUT.DEGRADE:
            image = random_appearance(resize(image, model.spec.members[0].whole_size(size_of(image))), cfg.INPUT, rng)
        features.append(features_of(model.predictor.glance(image)[0]))
    summary = Familiarity.of(np.array(features))
    limit = summary.limit * cfg.TEST.FAMILIAR_MARGIN
    return summary.model_copy(update={"limit": limit, "in_colour": coloured >= IN_COLOUR * count})
