"""The model spec: all that is needed to predict with a model, apart from its weights.

``run.json`` and an ONNX file's metadata hold the same JSON. docs/deploying.md describes it for other languages.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

from dinodental.runtime.familiarity import Familiarity
from dinodental.runtime.memory import Memory
from dinodental.runtime.resizing import input_size
from dinodental.structures.names import name_key
from dinodental.structures.records import Category, Size

DEFAULT_THRESHOLD = 0.5
MAX_SIDE, MAX_ZOOM = 8192, 16  # of a network's input, and of windows

Fraction = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=32, le=MAX_SIDE)]
Region = tuple[Fraction, Fraction, Fraction, Fraction]  # x0, y0, x1, y1, as fractions of the image


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Preprocessing(Frozen):
    """How the whole image is shown to a network. The two texts are for whoever reads the JSON."""

    input: str = "height x width x 3, RGB, uint8, upright; the model normalises it"
    resize: str = "bilinear with antialiasing"
    short_side: Side
    long_side: Side
    stretch: bool = False
    window: tuple[Side, Side] | None = None  # the height and width of overlapping crops, if it trained on crops


class WindowPlan(Frozen):
    """Enlarged windows beside the whole image, for small lesions. The fields are those of ``INPUT.WINDOWS``."""

    zoom: float = Field(default=0.0, ge=0, le=MAX_ZOOM)  # how many times larger than the whole view; 0: no windows
    size: Side = 448
    region: Region = (0.0, 0.0, 1.0, 1.0)  # the part of the image that they cover
    classes: tuple[str, ...] = ()  # the lesions that they are for
    hosts: tuple[str, ...] = ()  # the lesions' parent classes; with any, windows follow the whole view's findings
    min_area: int = Field(default=0, ge=0)  # in a window's pixels; a smaller component of a mask scores under one half
    share: Fraction = 0.5  # of the training steps
    one_pass: bool = False  # the whole view is shown at the zoom, and there are windows only in training

    @property
    def whole_zoom(self) -> float:
        """How many times the whole view is enlarged."""
        return self.zoom if self.one_pass and self.zoom else 1.0

    @property
    def adds_windows(self) -> bool:
        """Whether a prediction has windows beside the whole view."""
        return bool(self.zoom) and not self.one_pass


class LookSpec(Frozen):
    """One of the small networks that take a second look at each lesion."""

    classes: tuple[str, ...] = Field(min_length=1)  # the lesions, in the order of its outputs
    lesion_size: float = Field(gt=0, le=1)  # the smallest class's median, as a share of the root of the image's area


class MemberSpec(Frozen):
    """One network, and the views that it is shown. A run has one member, and an ensemble has several."""

    classes: tuple[str, ...]  # in the order of this network's outputs
    preprocessing: Preprocessing
    plan: WindowPlan = WindowPlan()
    frame: Region | None = None  # where objects lay in its training images, if a detector looks again at that framing
    familiarity: Familiarity | None = None
    second_look: tuple[LookSpec, ...] | None = None

    def whole_size(self, size: Size) -> Size:
        """The size at which the network sees a whole image of ``size``."""
        return self._enlarged(size, self.plan.whole_zoom)

    def zoomed_size(self, size: Size, factor: float = 1.0) -> Size:
        """The size of the enlarged image that windows are cut from."""
        return self._enlarged(size, self.plan.zoom * factor)

    def _enlarged(self, size: Size, zoom: float) -> Size:
        sizes = self.preprocessing
        fitted = input_size(size, sizes.short_side, sizes.long_side, sizes.stretch)
        return max(1, round(fitted[0] * zoom)), max(1, round(fitted[1] * zoom))


class Calibration(Frozen):
    """Thresholds by class, with the views that they were chosen for."""

    flip: bool = False
    tiles: bool = False
    thresholds: Mapping[str, float] = {}  # none for a segmenter that takes each pixel's likeliest class
    sensitivity: Fraction = 0.0  # that they were chosen to reach; 0 for the best F1 or Dice
    chosen_on: Mapping[str, Any] | None = None  # a description and salted digests of their images, if not val


class ModelSpec(Calibration):
    """A model with its default views and their thresholds."""

    task: str
    classes: tuple[str, ...]
    class_ids: tuple[int, ...]  # the user's own numbers for the classes, which outputs carry
    most_findings: PositiveInt = 100
    other_views: tuple[Calibration, ...] = ()  # the thresholds for other choices of ``flip`` and ``tiles``
    members: tuple[MemberSpec, ...] = Field(min_length=1)
    seen: tuple[Memory, ...] = Field(default=(), repr=False)  # the images that each member met in training

    @model_validator(mode="after")
    def _classes_agree(self) -> Self:
        keys = sorted(map(name_key, self.classes))
        if len(self.class_ids) != len(keys) or any(sorted(map(name_key, m.classes)) != keys for m in self.members):
            raise ValueError("the classes, their ids and the members' classes differ")
        return self

    @property
    def categories(self) -> list[Category]:
        return [Category(name, number) for name, number in zip(self.classes, self.class_ids, strict=True)]

    def labels_of(self, names: Iterable[str]) -> list[int]:
        """The places of those classes among its own, in its order."""
        keys = set(map(name_key, names))
        return [label for label, name in enumerate(self.classes) if name_key(name) in keys]

    @property
    def calibration(self) -> Calibration:
        return Calibration(**{name: getattr(self, name) for name in Calibration.model_fields})

    @property
    def calibrations(self) -> tuple[Calibration, ...]:
        return self.calibration, *self.other_views

    def calibration_for(self, flip: bool, tiles: bool) -> Calibration | None:
        return next((own for own in self.calibrations if (own.flip, own.tiles) == (flip, tiles)), None)

    def with_views(self, flip: bool, tiles: bool) -> Self:
        """The spec for predicting with those views. It takes their thresholds, if any were chosen for them."""
        chosen = self.calibration_for(flip, tiles) or self.calibration.model_copy(update={"flip": flip, "tiles": tiles})
        return self.model_copy(update={**dict(chosen), "other_views": ()})

    def with_calibration(self, chosen: Calibration) -> Self:
        """The spec with those thresholds for their views.

        New thresholds for the default views remove any others that were chosen for another sensitivity.
        """
        others = tuple(own for own in self.other_views if (own.flip, own.tiles) != (chosen.flip, chosen.tiles))
        if (chosen.flip, chosen.tiles) != (self.flip, self.tiles):
            return self.model_copy(update={"other_views": (*others, chosen)})
        others = tuple(own for own in others if own.sensitivity == chosen.sensitivity)
        return self.model_copy(update={**dict(chosen), "other_views": others})

    def with_familiarity(self, familiarity: Familiarity | None) -> Self:
        return self._with_member(familiarity=familiarity)

    def with_second_look(self, second_look: tuple[LookSpec, ...] | None) -> Self:
        return self._with_member(second_look=second_look)

    def _with_member(self, **update: Any) -> Self:
        (member,) = self.members
        return self.model_copy(update={"members": (member.model_copy(update=update),)})

    def shareable(self) -> Self:
        """The spec as ONNX and predictions files carry it, with nothing that could be traced to a patient's id."""
        return self.model_copy(update={"seen": tuple(memory.without_patients() for memory in self.seen)})

    @classmethod
    def ensemble(cls, specs: Sequence["ModelSpec"]) -> "ModelSpec":
        """One model whose members are those of ``specs``, as yet without thresholds."""
        return cls(
            task=specs[0].task,
            classes=specs[0].classes,
            class_ids=specs[0].class_ids,
            flip=all(spec.flip for spec in specs),
            most_findings=max(spec.most_findings for spec in specs),
            members=tuple(member for spec in specs for member in spec.members),
            seen=tuple(memory for spec in specs for memory in spec.seen),
        )

    def to_json(self) -> dict[str, Any]:
        """A single member's keys stand at the top level, and an ensemble's under ``members``."""
        content = self.model_dump(mode="json")
        if len(self.members) == 1:
            content.update(content.pop("members")[0])
        return content

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        """Reads the spec's keys, and leaves any others. Raises ValueError, TypeError or KeyError if it is damaged."""
        members = [_known(MemberSpec, member) for member in content.get("members") or [content]]
        return cls.model_validate(_known(cls, content) | {"members": members})


JSON_KEYS = frozenset({*ModelSpec.model_fields, *MemberSpec.model_fields})


def _known(kind: type[BaseModel], content: Mapping[str, Any]) -> dict[str, Any]:
    return {name: content[name] for name in kind.model_fields if name in content}
