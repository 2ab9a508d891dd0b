"""A trained model, as ``load`` returns it. Validation, ``evaluate``, ``compare`` and ``predict`` all call it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast, overload

import numpy as np
from detectron2.config import CfgNode
from PIL import Image

from dinodental.arguments.checking import checked
from dinodental.data.loading.transforms import prediction_size, zoomed_size
from dinodental.errors import UserError
from dinodental.evaluation.evaluator import DEFAULT_THRESHOLD
from dinodental.images.reading import ImageSource, read_pixels
from dinodental.inference.augmentation import Flips, Tiles, flipped_order
from dinodental.inference.ensemble import Ensemble, Reordered
from dinodental.inference.familiarity import Familiarity, Screened
from dinodental.inference.framing import MAX_ZOOM, Reframed
from dinodental.inference.predictor import NetworkPredictor, Predictor
from dinodental.inference.task import Localising, PredictionTask, Thresholded
from dinodental.inference.windows import Resized, Windows, Zoomed
from dinodental.reporting.canvas import Picture
from dinodental.reporting.overlays import draw_odontogram
from dinodental.run import RunInfo
from dinodental.structures.names import name_key
from dinodental.structures.predictions import Findings
from dinodental.structures.records import Size
from dinodental.teeth.odontogram import Odontogram, find_teeth, tooth_labels
from dinodental.threads import ahead


@dataclass
class Model[P]:
    """docs/api.md lists the members that are public."""

    definition: PredictionTask  # of its task
    cfg: CfgNode
    base: NetworkPredictor[P]
    info: RunInfo
    familiarity: Familiarity | None = None
    others: Sequence["Model[P]"] = ()  # the other members, where this is an ensemble's first

    @property
    def task(self) -> str:
        return self.info.task

    @property
    def classes(self) -> list[str]:
        return self.info.classes

    @property
    def finds_teeth(self) -> bool:
        return self.task in ("detect", "instance") and bool(tooth_labels(self.classes))

    @checked
    def thresholds(self, given: float | None = None) -> dict[str, float]:
        if given is not None and not 0 <= given <= 1:
            raise UserError(f"threshold={given}: must be from 0 to 1.")
        own = self.info.thresholds
        return {name: own.get(name, DEFAULT_THRESHOLD) if given is None else given for name in self.classes}

    @property
    def _has_windows(self) -> bool:
        return bool(self.cfg.INPUT.WINDOWS.ZOOM) and isinstance(self.definition, Localising)

    @property
    def _reframes(self) -> bool:
        return self.cfg.TEST.FRAME.ENABLED and self.task in ("detect", "instance")

    def used_size(self, size: Size) -> Size:
        """The largest at which any view shows an image of that size; for enlarged views, its own at most."""
        width, height = prediction_size(size, self.cfg)
        if self._has_windows:
            return min(size, zoomed_size(size, self.cfg))
        if self._reframes:
            return min(size[0], MAX_ZOOM * width), min(size[1], MAX_ZOOM * height)
        return width, height

    def whole_view(self) -> Predictor[P]:
        predictor: Predictor[P] = self.base
        if self.cfg.INPUT.CROP.ENABLED and isinstance(self.definition, Localising):
            height, width = self.cfg.INPUT.CROP.SIZE
            predictor = Windows(predictor, (width, height))
        return Resized(Screened(predictor, self.familiarity), partial(prediction_size, cfg=self.cfg))

    def _planned(self, classes: list[str], mirrored: bool) -> Predictor[P]:
        predictor = self.whole_view()
        if self._has_windows:
            predictor = Resized(Zoomed(self.base, predictor, self.cfg, mirrored), self.used_size)
        elif self._reframes:
            predictor = Resized(Reframed(self.base, predictor, self.cfg), self.used_size)
        if self.classes != classes:
            predictor = Reordered(
                predictor, [list(map(name_key, classes)).index(name_key(name)) for name in self.classes]
            )
        return predictor

    def predictor(self, tiles: bool = False, flip: bool = False) -> Predictor[P]:
        """The network, or each member's, inside the wrappers that its config and these options ask for."""
        if tiles and not isinstance(self.definition, Localising):
            raise UserError(f"--tiles: a {self.task} run judges whole images. Leave --tiles out.")
        members = self, *self.others
        predictor: Predictor[P] = Ensemble([model._planned(self.classes, mirrored=False) for model in members])
        if flip or all(model.cfg.TEST.FLIP for model in members):
            flipped_order(self.classes)
            predictor = Flips(predictor, Ensemble([model._planned(self.classes, mirrored=True) for model in members]))
        return Tiles(predictor) if tiles else predictor

    @overload
    def predict(
        self, image: ImageSource, *, threshold: float | None = None, tiles: bool = False, flip: bool = False
    ) -> P: ...

    @overload
    def predict(
        self,
        image: list[ImageSource] | tuple[ImageSource, ...],
        *,
        threshold: float | None = None,
        tiles: bool = False,
        flip: bool = False,
    ) -> list[P]: ...

    @checked
    def predict(
        self,
        image: ImageSource | Sequence[ImageSource],
        *,
        threshold: float | None = None,
        tiles: bool = False,
        flip: bool = False,
    ) -> P | list[P]:
        """The task's prediction for a path, a Pillow image or an RGB array, in that image's pixels; for a list of
        those, a list. Without ``threshold``, a detector keeps all that it finds, and others go by the run's thresholds.
        """
        predictor = self.predictor(tiles, flip)
        if isinstance(image, list | tuple):
            return [self._finished(predictor(pixels), threshold) for pixels in ahead(read_pixels, image)]
        return self._finished(predictor(read_pixels(cast(ImageSource, image))), threshold)

    def predict_reduced(self, image: np.ndarray, size: Size) -> P:
        """What ``predict`` gives for an image of ``size``, from its copy at ``used_size``."""
        predictor = self.predictor()
        views = [replace(view, region=(0, 0, *size)) for view in predictor.views(image)]
        return self._finished(predictor.from_views(views, size), None)

    def _finished(self, prediction: P, threshold: float | None) -> P:
        if threshold is None and isinstance(prediction, Findings):
            return prediction
        return self.above(prediction, self.thresholds(threshold))

    def above(self, prediction: P, thresholds: Mapping[str, float]) -> P:
        task = self.definition
        return task.above(prediction, thresholds) if isinstance(task, Thresholded) else prediction

    @checked
    def draw(self, image: ImageSource, prediction: P, *, threshold: float | None = None) -> Image.Image:
        """The picture that the ``predict`` command would make of ``prediction``."""
        picture, thresholds = Picture.of(read_pixels(image)), self.thresholds(threshold)
        if not isinstance(prediction, self.definition.prediction_type):
            raise UserError("draw(): prediction should be what this model's predict() gave for that image.")
        if self.finds_teeth and isinstance(prediction, Findings):
            odontogram = Odontogram.of(prediction, *find_teeth(prediction, thresholds), picture.size)
            return draw_odontogram(picture, odontogram.above(thresholds))[0]
        return self.definition.draw(picture, self.above(prediction, thresholds))[0]
