"""YOLO's rows: a class, then a box or a polygon in fractions of the image, and perhaps keypoints or a track id."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from dinodental.data.formats.source import Source
from dinodental.errors import UserError
from dinodental.files import read_text
from dinodental.structures.outlines import check_point_count, checked_annotation
from dinodental.structures.records import Annotation, Box, Polygons, Size

LARGEST_FRACTION = 1.5  # a coordinate beyond this is no fraction of the image that overshot
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
KEYPOINTS_UNREAD = "describes keypoints, which are not read. Only the boxes are."
KEYPOINT_REACH = 0.6  # of a box's size, from its centre: keypoints may lie a little outside

type Rows = dict[int, np.ndarray]  # each row's numbers, by its line


def row_numbers(line: str) -> list[float]:
    """Commas separate values in a row that has decimal points, and are decimal commas in a row that has none."""
    line = line.partition("#")[0].replace(";", " ")
    fields = (line.replace(",", " ") if "." in line else line).split()
    check_point_count((len(fields) - 1) // 2)
    for text in fields:
        if not NUMBER.fullmatch(text):
            raise ValueError(f"{text[:30]!r} is not a number")
    return [float(text.replace(",", ".")) for text in fields]


def parse_row(numbers: Sequence[float], size: Size) -> tuple[int, Box | None, Polygons | None]:
    """A whole number after the coordinates is a track id, as CVAT writes it, and is passed over."""
    label, *values = map(float, numbers)
    if not label.is_integer() or label < 0:
        raise ValueError(f"it should start with a class number, and starts with {label:g}")
    if len(values) > 4 and len(values) % 2 and values[-1].is_integer():
        values.pop()
    if len(values) < 4 or len(values) % 2:
        hint = ". A last value that is a confidence marks a prediction, not a label" if len(values) > 4 else ""
        raise ValueError(
            f"it has {len(values)} values after the class; a box has 4, and a polygon 3 or more x y pairs{hint}"
        )
    if (largest := max(map(abs, values))) > LARGEST_FRACTION:
        raise ValueError(f"{largest:g} looks like pixels, but YOLO takes fractions of the image, from 0 to 1")
    points = np.reshape(values, (-1, 2)) * size
    if len(points) > 2:
        return int(label), None, [points]
    centre, extent = points
    return int(label), (*(centre - extent / 2), *(centre + extent / 2)), None


def _share_in_box(rows: np.ndarray, points: np.ndarray) -> float:
    """The share of the N rows whose box holds their (N, K, 2) points. Those at 0, 0 were not labelled."""
    is_inside = (np.abs(points - rows[:, None, 1:3]) <= KEYPOINT_REACH * rows[:, None, 3:5]).all(2)
    return float((is_inside | ~points.any(2)).all(1).mean())


def have_keypoints(rows: Sequence[np.ndarray]) -> bool:
    """Whether the rows that are longer than a box are boxes with keypoints, which would be misread as polygons.

    Such rows have one length. Each keypoint has a visibility of 0, 1 or 2; or else the keypoints lie in the box, while
    its width and height, taken for a polygon's second point, lie far from them.
    """
    rows = [row for row in rows if len(row) > 6]
    if len({len(row) for row in rows}) != 1:
        return False
    table, extra = np.array(rows), len(rows[0]) - 5
    triples = table[:, 5 : 5 + extra // 3 * 3].reshape(len(rows), extra // 3, 3)
    if triples.size and np.isin(triples[..., 2], (0, 1, 2)).all() and _share_in_box(table, triples[..., :2]) >= 0.5:
        return True
    pairs = table[:, 5 : 5 + extra // 2 * 2].reshape(len(rows), -1, 2)
    return _share_in_box(table, pairs) >= 0.9 and _share_in_box(table, table[:, None, 3:5]) <= 0.5


def _report(source: Source, path: Path, row: int, error: ValueError) -> None:
    source.error(path, f"row {row}: {error}. Correct or remove the row.")


def read_rows(source: Source, path: Path) -> Rows:
    try:
        lines = read_text(path).splitlines()
    except UserError as error:
        source.fail(path, error)
        return {}
    rows = {}
    for row, line in enumerate(lines, 1):
        try:
            if numbers := row_numbers(line):
                rows[row] = np.array(numbers)
        except ValueError as error:
            _report(source, path, row, error)
    return rows


def objects_of_rows(
    source: Source, path: Path, rows: Rows, size: Size, names: dict[int, str]
) -> tuple[Annotation, ...]:
    def warn(row: int, message: str) -> None:
        source.warn(path, f"row {row}: {message}.")

    annotations = []
    for row, numbers in rows.items():
        try:
            label, box, outline = parse_row(numbers.tolist(), size)
            if names and label not in names:
                warn(row, f"class {label} is not declared, so the object was left out")
            else:
                annotations.append(checked_annotation(label, box, outline, size, partial(warn, row)))
        except ValueError as error:
            _report(source, path, row, error)
    return tuple(filter(None, annotations))
