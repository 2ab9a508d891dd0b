"""The way from an image to a prediction: views are placed, a backend runs each, and their votes are fused once."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Protocol, runtime_checkable

import numpy as np

from dinodental.errors import UserError, some
from dinodental.images.colour import has_colour
from dinodental.images.reading import resize, size_of
from dinodental.runtime import placement
from dinodental.runtime.familiarity import GREY_SCORE, is_blank, warning_for
from dinodental.runtime.resizing import resize_part
from dinodental.runtime.second_look import CropBackends, SecondLook
from dinodental.runtime.spec import MemberSpec, ModelSpec
from dinodental.runtime.views import FEATURES, Outputs, View, Vote, Window
from dinodental.structures.names import name_key
from dinodental.structures.orientation import UNCHANGED, Orientation
from dinodental.structures.predictions import Prediction
from dinodental.structures.records import Size
from dinodental.teeth.laterality import flipped_classes

type Backend = Callable[[np.ndarray], Outputs]  # runs one network on an (H, W, 3) uint8 RGB image, as it is
type Fusion[P] = Callable[[Sequence[Vote], Size, ModelSpec, SecondLook | None], P]  # for an image of that size


@runtime_checkable
class Concurrent(Protocol):
    """A backend that several threads may call at once."""

    def concurrently(self, most: int) -> AbstractContextManager[int]:
        """Gives the number of threads that should, and shares its cores among them within the block."""


def flipped_order(classes: Sequence[str], option: str = "--flip") -> np.ndarray:
    """For each class, the class that it becomes in a mirror. If one has none, ``option`` is refused."""
    flipped = flipped_classes(classes)
    if lone := [name for label, name in enumerate(classes) if label not in flipped]:
        raise UserError(
            f"{option}: the mirror image of {some(lone)} is none of this model's classes. Leave {option} out."
        )
    return np.array([flipped[label] for label in range(len(classes))], int)


def _relabelled(outputs: Outputs, labels: np.ndarray) -> Outputs:
    """The outputs with each class ``i`` as ``labels[i]``."""
    if (labels == np.arange(len(labels))).all():
        return outputs
    if "labels" in outputs:
        return outputs | {"labels": labels[outputs["labels"]]}
    probabilities, order = outputs["probabilities"], labels.argsort()
    has_background = len(probabilities) > len(order)
    return outputs | {"probabilities": probabilities[np.append(0, order + 1) if has_background else order]}


@dataclass(frozen=True)
class Look:
    """One member's look at one region of an image, as it is or in a mirror."""

    member: MemberSpec
    backend: Backend
    pixels: np.ndarray  # of the region: oriented, and reduced to the largest size that a view needs
    region: Window
    orientation: Orientation

    def at_whole(self) -> tuple[list[Vote], float]:
        """The votes on the whole view, and its out-of-distribution score. Without a summary, that is 0 unless blank."""
        size = self.member.whole_size(size_of(self.pixels))
        pixels, whole = resize(self.pixels, size), View(self.region, size, (0, 0, *size), self.orientation)
        votes = []
        for view in placement.crop_views(whole, self.member):
            x0, y0, x1, y1 = view.crop
            votes.append(Vote(view, self.backend(pixels[y0:y1, x0:x1])))
        return votes, np.inf if is_blank(pixels) else self._out_of_distribution(votes)

    def in_full(self, is_mirror: bool) -> tuple[list[Vote], float]:
        """Adds the plan's windows to ``at_whole``, or tries another framing, in which the image may be familiar."""
        (whole, score), size = self.at_whole(), size_of(self.pixels)
        if self.member.plan.adds_windows:
            return whole + list(map(self._enlarged, placement.window_views(whole, self.member, size, is_mirror))), score
        if self.member.frame and score < np.inf and (view := placement.framed_view(whole, self.member, size)):
            votes = placement.surer_framing(whole, [self._enlarged(view)])
            return votes, min(score, self._out_of_distribution(votes))
        return whole, score

    def _out_of_distribution(self, votes: Sequence[Vote]) -> float:
        if not (summary := self.member.familiarity):
            return 0.0
        score = float(summary.out_of_distribution(features_of(votes)))
        return max(score, GREY_SCORE) if summary.in_colour and not has_colour(self.pixels) else score

    def _enlarged(self, view: View) -> Vote:
        (x0, y0, x1, y1), scale = view.crop, np.divide(view.scaled_size, size_of(self.pixels))
        return Vote(view, self.backend(resize_part(self.pixels, view.crop / np.tile(scale, 2), (x1 - x0, y1 - y0))))


def features_of(votes: Sequence[Vote]) -> np.ndarray:
    return np.mean([vote.outputs[FEATURES] for vote in votes], 0)


@dataclass(frozen=True)
class Predictor[P: Prediction]:
    """A spec, a backend for each of its members, and the fusion of their task. Images are (H, W, 3) uint8 RGB."""

    spec: ModelSpec
    backends: Sequence[Backend]
    fuse: Fusion[P]
    crop_backends: CropBackends = field(default_factory=dict)

    def __call__(
        self, image: np.ndarray, orientation: Orientation = UNCHANGED, size: Size | None = None, min_score: float = 0
    ) -> P:
        """Predicts in the image's own pixels, or in those of the original of ``size`` that it is a reduced copy of.

        ``orientation`` is the change that makes the image upright, which is how the networks see it. Findings
        below ``min_score`` may be left out, which saves making their masks.
        """
        size = size or size_of(image)
        votes, score = self.votes(image, orientation, size)
        looks = {index: member.second_look for index, member in enumerate(self.spec.members) if member.second_look}
        networks = [pair for i, specs in looks.items() for pair in zip(specs, self.crop_backends[i], strict=True)]
        if min_score and len(votes) == 1 and not networks and "scores" in votes[0].outputs:  # or a weak one may rise
            outputs = votes[0].outputs
            kept = {name: own[outputs["scores"] >= min_score] for name, own in outputs.items() if name != FEATURES}
            votes = [replace(votes[0], outputs=outputs | kept)]
        second_look = SecondLook(networks, self.spec.classes, image, size, orientation) if networks else None
        prediction = self.fuse(votes, size, self.spec, second_look)
        return replace(prediction, message=warning_for(score), out_of_distribution=score, orientation=orientation)

    def votes(self, image: np.ndarray, orientation: Orientation, size: Size) -> tuple[list[Vote], float]:
        """Every view's vote, and the median of the members' out-of-distribution scores."""
        votes, scores = [], []
        for tile, region in enumerate(placement.regions(size, self.spec.tiles)):
            for is_mirror in (False, True) if self.spec.flip else (False,):
                for member in range(len(self.backends)):
                    look = self.look(member, image, size, region, orientation.flipped() if is_mirror else orientation)
                    own, score = look.in_full(is_mirror)
                    if not (tile or is_mirror):
                        scores.append(score)
                    labels = self._labels(member, is_mirror)
                    votes += [Vote(vote.view, _relabelled(vote.outputs, labels), member) for vote in own]
        return votes, float(np.median(scores))

    def glance(self, image: np.ndarray) -> tuple[list[Vote], float]:
        """The first member's look at the whole image alone, which is what familiarity is learnt from."""
        return self.look(0, image, size_of(image), (0, 0, *size_of(image)), UNCHANGED).at_whole()

    def look(self, member: int, image: np.ndarray, size: Size, region: Window, orientation: Orientation) -> Look:
        x0, y0, x1, y1 = np.rint(region * np.tile(np.divide(size_of(image), size), 2)).astype(int)
        spec, pixels = self.spec.members[member], orientation.pixels(image[y0:y1, x0:x1])
        reduced = resize(pixels, placement.largest_size(spec, size_of(pixels)))
        return Look(spec, self.backends[member], reduced, region, orientation)

    def _labels(self, member: int, is_mirror: bool) -> np.ndarray:
        """For each of a member's classes, the model's class that it stands for."""
        keys = list(map(name_key, self.spec.classes))
        labels = np.array([keys.index(name_key(name)) for name in self.spec.members[member].classes], int)
        return flipped_order(self.spec.classes)[labels] if is_mirror else labels
