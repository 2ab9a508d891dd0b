"""Whose labels count, where several readers have labelled one image. ``--reader`` chooses among them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dinodental.errors import UserError, some
from dinodental.structures.names import name_key, natural
from dinodental.structures.problems import Problem

# The columns and keys that name a reader, as `column_key` spells them.
READER_KEYS = (
    *("reader", "readerid", "annotator", "annotatorid", "rater", "raterid", "labeler", "labeller", "labelerlogin"),
    *("observer", "examiner", "dentist", "radid", "createdby", "userid"),
)


@dataclass
class Annotators:
    wanted: str | None = None  # --reader: names between commas, the most trusted first
    seen: set[str] = field(default_factory=set)
    disputed: list[Path] = field(default_factory=list)
    merged: list[Path] = field(default_factory=list)
    left_out: list[Path] = field(default_factory=list)

    @property
    def order(self) -> list[str]:
        return [name_key(name) for name in (self.wanted or "").split(",") if name.strip()]

    def choose[T](self, image: Path, readings: Mapping[str, T]) -> T | None:
        """One of the image's readings, which go by their readers' names; or None, if it is to be left out."""
        self.seen |= readings.keys() - {""}
        if self.wanted and any(readings):
            by_name = {name_key(name): reading for name, reading in readings.items()}
            chosen = next((by_name[name] for name in self.order if name in by_name), None)
            if chosen is None:
                self.left_out.append(image)
            return chosen
        first, *others = readings.values()
        if any(other != first for other in others):
            self.disputed.append(image)
        return first

    def choose_objects[T](self, image: Path, objects: list[tuple[str, T]]) -> list[T] | None:
        """Where each object names who drew it, several names may as well be one team's. They stay, with a warning."""
        readings: dict[str, list[T]] = {}
        for name, entry in objects:
            readings.setdefault(name, []).append(entry)
        if self.wanted and readings:
            return self.choose(image, readings)
        self.seen |= readings.keys() - {""}
        if len(readings.keys() - {""}) > 1:
            self.merged.append(image)
        return [entry for _, entry in objects]

    def problems(self, root: Path) -> list[Problem]:
        names = sorted(self.seen, key=natural)
        if self.wanted and not names:
            return [Problem(root, "warning", "its labels name no readers, so --reader does not apply.")]
        if unknown := [name for name in self.order if name not in map(name_key, names)]:
            raise UserError(f"--reader {unknown[0]}: the readers in {root} are {some(names, 20)}.")
        problems = []
        if self.disputed:
            message = (
                f"{len(self.disputed)} images were labelled by several readers who differ "
                f"({some(image.name for image in self.disputed)}). Choose one with --reader {names[0]}, or take each "
                f"image from the first who labelled it with --reader {','.join(names[:20])}."
            )
            problems.append(Problem(root, "error", message))
        if self.merged:
            message = f"images have objects by several readers ({some(names)}), all kept; --reader chooses one"
            problems.append(Problem(root, "warning", message, tuple(self.merged)))
        if self.left_out:
            message = f"images have no labels by {self.wanted}, and were left out"
            problems.append(Problem(root, "warning", message, tuple(self.left_out)))
        return problems
