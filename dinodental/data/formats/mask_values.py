"""What the values in a set's mask files mean. One class may be stored as another value in each file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dinodental.data.formats.label_maps import PER_IMAGE, VOID, LabelMap, names_by_line
from dinodental.errors import UserError, some
from dinodental.images.mask_files import COLOUR, colour_value, palette_of, shares_of, values_in
from dinodental.structures.names import is_background, is_class, name_key, natural

MAX_CLASSES = 64  # more values than this are a smoothed edge or a photograph, not classes
VOID_COLOUR = colour_value(224, 224, 192)  # of the index 255 in VOC's palette
DEEP_WHITE = 65535


@dataclass(frozen=True)
class StoredMask:
    """What is kept of a mask file while the set is read."""

    path: Path
    palette: dict[int, int]  # the colour of each index that it uses, if it has a palette
    palette_hash: int  # of the whole palette
    area: dict[int, float]  # the share of the picture that has each of its values
    edge: dict[int, float]  # and the share of its edge

    @classmethod
    def of(cls, path: Path, pixels: np.ndarray) -> "StoredMask":
        values = values_in(pixels)
        if len(values) > MAX_CLASSES + 1:
            raise UserError(f"{path}: has {len(values)} values, too many to be classes. Export it with no smoothing.")
        edge = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
        whole = palette_of(path)
        is_plain = not whole or all(whole[value] == value for value in values)  # a palette of greys says nothing
        palette = {} if is_plain else {value: whole[value] for value in values}
        return cls(path, palette, hash(whole), shares_of(pixels[::4, ::4].copy(), values), shares_of(edge, values))

    @property
    def colours(self) -> dict[int, int]:
        """The colour or grey that each of its values shows as."""
        return self.palette or {value: value for value in self.area}

    @property
    def is_reordered(self) -> bool:
        """Whether its black background lost the index 0 to a colour, as programs that shrink PNG files let happen."""
        return self.palette.get(0, 0) != 0 and self.palette[max(self.area, key=self.area.__getitem__)] == 0

    def is_negative(self, marked: Sequence[int]) -> bool:
        """Whether those values cover most of the picture and nearly all of its edge, unlike in a usual mask."""
        return sum(self.edge[value] for value in marked) > 0.75 and sum(self.area[value] for value in marked) > 0.5


@dataclass(frozen=True)
class Meanings:
    tables: list[dict[int, int]]  # for each file, the set's value for each of its own
    names: dict[int, str]  # of those of the set's values that have one


def _follows_colours(masks: Sequence[StoredMask], are_named: bool) -> bool:
    """Palettes are read by index, unless the indices do not mean the same throughout the set.

    Where a label map names the indices (``are_named``), an index may have another colour in each file.
    """
    pairs = {(index, colour) for mask in masks for index, colour in mask.palette.items() if index}
    indices, colours = {index for index, _ in pairs}, {colour for _, colour in pairs}
    differ = len({mask.palette_hash for mask in masks if mask.palette}) > 1
    disagree = differ and (len(pairs) > len(colours) or (len(pairs) > len(indices) and not are_named))
    plain = {value for mask in masks if not mask.palette for value in mask.area if value}
    is_mixed = any(value >= COLOUR or value in colours - indices for value in plain)
    return bool(pairs) and (disagree or is_mixed or any(mask.is_reordered for mask in masks))


def _by_colour(masks: Sequence[StoredMask], names: dict[int, str]) -> Meanings:
    """If nothing is black or named as the background, the colour that every palette has first is that."""
    tables = [mask.colours for mask in masks]
    first = {mask.palette[0] for mask in masks if 0 in mask.palette}
    if len(first) == 1 and not any(map(is_background, names.values())) and not any(0 in t.values() for t in tables):
        names = {first.pop(): "background"} | names
    return Meanings(tables, names)


def _names_of_colours(masks: Sequence[StoredMask], by_index: dict[int, str]) -> dict[int, str]:
    """The names of the palettes' indices go to their colours, if each index has just one."""
    pairs = {(index, colour) for mask in masks for index, colour in mask.palette.items() if index in by_index}
    is_one_to_one = len(pairs) == len({index for index, _ in pairs}) == len({colour for _, colour in pairs})
    return {colour: by_index[index] for index, colour in pairs} if is_one_to_one else {}


def _by_own_names(masks: Sequence[StoredMask]) -> Meanings:
    """Each mask has a list of names beside it, so the set's values are the places of the names in one sorted list."""
    named = []
    for mask in masks:
        listed = {VOID: "__ignore__"} | names_by_line(mask.path.with_name(PER_IMAGE))
        if unnamed := mask.area.keys() - {0, *listed}:
            raise UserError(f"{mask.path}: has values that {PER_IMAGE} does not name: {some(sorted(unnamed))}.")
        named.append({value: listed[value] for value in mask.area if value})
    spellings = {name_key(name): name for own in reversed(named) for name in own.values()}
    ranked = sorted(spellings, key=lambda key: (not is_class(key), natural(key)))
    values = {key: value for value, key in enumerate(ranked, 1)}
    tables = [{value: values[name_key(name)] for value, name in own.items()} for own in named]
    return Meanings(tables, {value: spellings[key] for key, value in values.items()})


def as_published(masks: Sequence[StoredMask], names: dict[int, str], title: str | None) -> Meanings:
    """A public set says which values it has, be they palette indices or greys."""
    tables, expected = [], {0, *names}
    for mask in masks:
        table = {value: value for value in mask.area} if mask.area.keys() <= expected else mask.colours
        if not set(table.values()) <= expected:
            raise UserError(
                f"{mask.path}: has the values {some(mask.area, 8)}, but {title} has {some(sorted(expected), 8)}."
            )
        tables.append(table)
    return Meanings(tables, names)


def meanings_of(masks: Sequence[StoredMask], listed: LabelMap) -> Meanings:
    if any(mask.path.with_name(PER_IMAGE).is_file() for mask in masks):
        return _by_own_names(masks)
    shown = {colour for mask in masks for colour in mask.colours.values()}
    if not shown.isdisjoint(listed.colours.keys() - {0}):
        return _by_colour(masks, {VOID_COLOUR: "ignore"} | listed.colours)
    if _follows_colours(masks, bool(listed.values)):
        return _by_colour(masks, listed.values | _names_of_colours(masks, listed.values))
    white = 255 if 255 in shown else DEEP_WHITE  # a black and white mask may have 8 bits or 16
    tables = [{value: white if value == DEEP_WHITE else value for value in mask.area} for mask in masks]
    lines = list(listed.colours.values())  # a list with no background counts from 1
    names = dict(enumerate(lines, 0 if any(map(is_background, lines)) else 1)) | listed.values
    has_void = (listed.colours or listed.is_labelmes) and any(mask.area.keys() - {0, VOID} for mask in masks)
    return Meanings(tables, {VOID: "ignore"} | names if has_void else names)
