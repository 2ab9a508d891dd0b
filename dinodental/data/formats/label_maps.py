"""The files that name the values or the colours of a set's masks."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dinodental.errors import UserError
from dinodental.files import read_json, read_text
from dinodental.images.mask_files import colour_value
from dinodental.structures.names import is_background, is_ignore

PER_IMAGE = "label_names.txt"  # LabelMe writes one into each image's folder
NAME_ROW = re.compile(r'^[ "]*(\d+)[ "]*[,;\t][ "]*(\w[^"\r\n]*?)[ ",;\t]*\r?$', re.MULTILINE)
COLOUR_FILES = ("labelmap.txt", "label_colors.txt", "class_dict.csv")
RGB = r"[ \t,;]+".join(rf"(?P<{part}>\d{{1,3}})" for part in "rgb")
COLOUR_ROWS = (
    re.compile(rf"(?P<name>[^:]+?) *[:,;\t] *{RGB}(?:[:,;\t].*)?"),
    re.compile(rf"{RGB}[ \t,;]+(?P<name>.+)"),
)
VOID = 255  # in the masks of VOC and LabelMe, whose lists do not name it


@dataclass
class LabelMap:
    values: dict[int, str] = field(default_factory=dict)  # the names of grey levels or of palette indices
    colours: dict[int, str] = field(default_factory=dict)  # the names of colours, in the order of their file
    regions: dict[str, list[int]] = field(default_factory=dict)  # nnU-Net's labels, if some are unions of values
    is_labelmes: bool = False


def names_by_line(path: Path) -> dict[int, str]:
    """LabelMe's list, which counts from its background. Any other list does not show its values, and names none."""
    names = [line.strip() for line in read_text(path).strip().splitlines()]
    names = names[1:] if names[1:] and is_ignore(names[0]) else names
    return {value: name for value, name in enumerate(names) if name and is_background(names[0])}


def _colours(path: Path) -> dict[int, str]:
    """A row has a name, and before or after it red, green and blue. Headings are passed over."""
    colours: dict[int, str] = {}
    for row, written in enumerate(read_text(path).splitlines(), 1):
        if (line := written.replace('"', "").strip()).startswith("#"):
            continue
        if match := COLOUR_ROWS[0].fullmatch(line) or COLOUR_ROWS[1].fullmatch(line):
            colour, name = colour_value(*(int(match[part]) for part in "rgb")), match["name"].strip()
            if (other := colours.setdefault(colour, name)) != name:
                raise UserError(f"{path}: gives {other} and {name} one colour. Export them with two.")
        elif len(re.findall(r"\d+", line)) >= 3:
            raise UserError(f"{path}: row {row}: is not a name with three whole numbers for its colour. Correct it.")
    return colours


def _nnunet_labels(path: Path, labels: dict[str, Any]) -> dict[str, list[int]]:
    """Each name's values. Version 2 maps names to values, and version 1 maps values, as text, to names."""
    if all(key.isdecimal() and isinstance(name, str) for key, name in labels.items()):
        return {name: [int(key) for key in labels if labels[key] == name] for name in labels.values()}
    lists = {name: own if isinstance(own, list) else [own] for name, own in labels.items()}
    if not all(own and all(str(value).isdecimal() for value in own) for own in lists.values()):
        raise UserError(f"{path}: its `labels` should give each name a whole number, or a list of them.")
    return {name: [int(value) for value in own] for name, own in lists.items()}


def read_label_map(root: Path) -> LabelMap:
    """From CVAT's, CamVid's, LabelMe's, nnU-Net's and Roboflow's files in the set's folder."""
    found = LabelMap()
    for path in filter(Path.is_file, (root / name for name in COLOUR_FILES)):
        found.colours |= _colours(path)
    if (path := root / "class_names.txt").is_file():
        found.values = names_by_line(path)
        found.is_labelmes = bool(found.values)
    content = read_json(path) if (path := root / "dataset.json").is_file() else None
    if isinstance(content, dict) and isinstance(content.get("labels"), dict):
        labels = _nnunet_labels(path, content["labels"])
        found.values |= {own[0]: name for name, own in labels.items() if len(own) == 1}
        if any(len(own) > 1 for own in labels.values()):
            found.regions = labels
    for path in sorted([*root.glob("_classes.csv"), *root.glob("*/_classes.csv")]):
        for value, name in NAME_ROW.findall(read_text(path)):
            if (other := found.values.setdefault(int(value), name)) != name:
                raise UserError(f"{path}: names the value {value} {name}, which is {other} elsewhere.")
    return found
