"""A trained model, as ``load`` returns it. Validation, ``evaluate``, ``compare`` and ``predict`` all call it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, cast, overload

from PIL import Image

from dinodental.arguments import checked
from dinodental.console import warn
from dinodental.errors import UserError
from dinodental.images.reading import ImageSource, read_image
from dinodental.inference.task import Localising, PredictionTask, Thresholded
from dinodental.reporting.canvas import LONGEST, Picture
from dinodental.reporting.overlays import draw_odontogram
from dinodental.run import RunInfo
from dinodental.runtime.placement import largest_size
from dinodental.runtime.predictor import Backend, Predictor, flipped_order
from dinodental.runtime.resizing import input_size
from dinodental.runtime.second_look import CropBackends
from dinodental.runtime.spec import DEFAULT_THRESHOLD, ModelSpec
from dinodental.runtime.upright import upright_findings
from dinodental.structures.images import DentalImage
from dinodental.structures.orientation import UNCHANGED, Orientation
from dinodental.structures.predictions import Findings, Prediction
from dinodental.structures.records import Size
from dinodental.teeth.numbers import fdi_numbers
from dinodental.teeth.odontogram import Odontogram, find_teeth, tooth_labels, with_decoded_teeth
from dinodental.teeth.sides import orientation_in_header
from dinodental.threads import ahead

type AnyImage = ImageSource | DentalImage


@dataclass(frozen=True)
class Model[P: Prediction]:
    """docs/api.md lists the members that are public."""

    definition: PredictionTask[P, Any]  # of its task
    info: RunInfo  # its spec, and whatever is known of its training
    backends: Sequence[Backend]  # one for each member
    crop_backends: CropBackends = field(default_factory=dict)
    _warned: set[str] = field(default_factory=set, init=False, repr=False)  # so that a loop over images warns once

    @property
    def spec(self) -> ModelSpec:
        return self.info.spec

    @property
    def task(self) -> str:
        return self.spec.task

    @property
    def classes(self) -> list[str]:
        return list(self.spec.classes)

    @property
    def finds_teeth(self) -> bool:
        return self.definition.prediction_type is Findings and bool(tooth_labels(self.classes))

    @property
    def numbers_teeth(self) -> bool:
        return self.finds_teeth and bool(fdi_numbers(self.classes))

    @property
    def is_one_pass(self) -> bool:
        """Whether it is made for speed, and looks at an image once."""
        return all(member.plan.one_pass for member in self.spec.members) and not self.spec.tiles

    @cached_property
    def predictor(self) -> Predictor[P]:
        members = tuple(map(self.definition.usable_views, self.spec.members))
        spec = self.spec.model_copy(update={"members": members})
        return Predictor(spec, self.backends, self.definition.fuse, self.crop_backends)

    @checked
    def thresholds(self, given: float | None = None) -> dict[str, float]:
        if given is not None and not 0 <= given <= 1:
            raise UserError(f"threshold={given}: must be from 0 to 1.")
        own = self.spec.thresholds
        return {name: own.get(name, DEFAULT_THRESHOLD) if given is None else given for name in self.classes}

    def with_spec(self, spec: ModelSpec) -> Self:
        return replace(self, info=replace(self.info, spec=spec))

    def with_views(self, tiles: bool = False, flip: bool | None = None, uses_thresholds: bool = True) -> Self:
        """The model with other views than its own, and with the thresholds that were chosen for those.

        Where none were, a run that promises a sensitivity is refused, and any other keeps its own with a warning.
        ``uses_thresholds`` is False for a caller that brings thresholds, or chooses new ones.
        """
        spec = self.spec
        tiles, flip = tiles or spec.tiles, spec.flip if flip is None else flip
        if (tiles, flip) == (spec.tiles, spec.flip):
            return self
        if tiles and not isinstance(self.definition, Localising):
            raise UserError(f"--tiles: a {self.task} run judges whole images. Leave --tiles out.")
        if flip:
            flipped_order(self.classes)
        if uses_thresholds and spec.thresholds and not spec.calibration_for(flip, tiles):
            options = ["--tiles"] * tiles + ["--flip" if flip else "--no-flip"] * (flip != spec.flip)
            self._lacks_thresholds(" ".join(options))
        return self.with_spec(spec.with_views(flip, tiles))

    def _lacks_thresholds(self, options: str) -> None:
        lack = f"{options}: the model has no thresholds for these views"
        cure = f"`dinodental evaluate RUN DATA {options} --save-thresholds --out DIR` chooses them."
        if aim := self.spec.sensitivity:
            raise UserError(f"{lack}, and its own may not reach their sensitivity of {aim:.0%} with them.\n{cure}")
        if options not in self._warned:
            self._warned.add(options)
            warn(f"{lack}, and keeps those of its own views. {cure}")

    @overload
    def predict(
        self, image: AnyImage, *, threshold: float | None = None, tiles: bool = False, flip: bool | None = None
    ) -> P: ...

    @overload
    def predict(
        self,
        image: list[AnyImage] | tuple[AnyImage, ...],
        *,
        threshold: float | None = None,
        tiles: bool = False,
        flip: bool | None = None,
    ) -> list[P]: ...

    @checked
    def predict(
        self,
        image: AnyImage | Sequence[AnyImage],
        *,
        threshold: float | None = None,
        tiles: bool = False,
        flip: bool | None = None,
    ) -> P | list[P]:
        """Predicts for a path, a Pillow image or an RGB array, in that image's pixels. A list of those gives a list.

        Without ``threshold``, a detector keeps all that it finds, and other models go by the run's thresholds.
        """
        keeps_all = self.definition.prediction_type is Findings
        model = self.with_views(tiles, flip, uses_thresholds=threshold is None and not keeps_all)

        def predicted(own: DentalImage) -> P:
            min_score = 0 if self.numbers_teeth else threshold or 0  # decoding the numbers takes weak teeth too
            return model.finished(model.examine(own, min_score=min_score), threshold)

        if isinstance(image, list | tuple):
            return list(map(predicted, ahead(model.read, image)))
        return predicted(model.read(cast(AnyImage, image)))

    def needed_size(self, size: Size) -> Size:
        """The size at which an image's file must be decoded. A model of one pass is so fast that decoding a large
        photo would take most of its time, so it asks only for what its view and a picture of the findings show."""
        if not self.is_one_pass:
            return size
        side = max(LONGEST, *(max(largest_size(member, size)) for member in self.spec.members))
        return input_size(size, side, side, stretch=False)

    def read(self, image: AnyImage) -> DentalImage:
        return read_image(image, needed=self.needed_size)

    def examine(self, image: DentalImage, orientation: Orientation | None = None, min_score: float = 0) -> P:
        """The fused prediction, before any threshold, in the image's own coordinates.

        The model sees the image upright. Unless ``orientation`` says how to turn it, that follows from its header, and
        a model that numbers teeth also recognises an image that is turned.
        """
        pixels, size, told = image.pixels, image.facts.size, orientation_in_header(image.facts.patient_orientation)
        prediction = self.predictor(pixels, orientation or told or UNCHANGED, size, min_score)
        if self.numbers_teeth and not orientation:
            prediction = cast(P, upright_findings(cast(Predictor, self.predictor), image, cast(Findings, prediction)))
        return replace(prediction, sides_known=prediction.orientation == told, spacing=image.facts.spacing)

    def finished(self, prediction: P, threshold: float | None = None) -> P:
        """Applies ``threshold``, or else the run's thresholds to all but a detector's findings."""
        if threshold is None and isinstance(prediction, Findings):
            return prediction
        prediction = self.above(prediction, self.thresholds(threshold))
        return cast(P, prediction.above(threshold)) if threshold and isinstance(prediction, Findings) else prediction

    def above(self, prediction: P, thresholds: Mapping[str, float]) -> P:
        """What reaches the thresholds. For tooth numbers that is the decoded teeth, with each number once."""
        if self.numbers_teeth:
            return cast(P, with_decoded_teeth(cast(Findings, prediction), thresholds))
        task = self.definition
        return task.above(prediction, thresholds) if isinstance(task, Thresholded) else prediction

    @checked
    def draw(self, image: AnyImage, prediction: Any, *, threshold: float | None = None) -> Image.Image:
        """The picture that the ``predict`` command would make of ``prediction``."""
        picture, thresholds = Picture.of(read_image(image).pixels), self.thresholds(threshold)
        if not isinstance(prediction, self.definition.prediction_type):
            raise UserError("draw(): prediction should be what this model's predict() gave for that image.")
        if self.finds_teeth and isinstance(prediction, Findings):
            odontogram = Odontogram.of(prediction, *find_teeth(prediction, thresholds), picture.size)
            return draw_odontogram(picture, odontogram.above(thresholds))[0]
        return self.definition.draw(picture, self.above(cast(P, prediction), thresholds))[0]
