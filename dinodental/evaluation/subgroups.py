"""``--by``: the images of each subgroup, and how far its scores lie from those of the largest."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from dinodental.console import say, warn
from dinodental.data.formats.metadata import metadata_column
from dinodental.data.tables.table import column_key
from dinodental.errors import UserError, some
from dinodental.evaluation.evaluator import FALSE_PER_IMAGE, INTERVALS, Scores, is_count
from dinodental.evaluation.exact import LEVEL, combined_interval
from dinodental.evaluation.support import SupportFinder, weakest
from dinodental.structures.names import natural
from dinodental.structures.records import Record

MAX_NUMBERS = 6  # a column of more distinct numbers, such as age, is cut into thirds
MAX_SUBGROUPS = 20
CODES = ("id", "code", "site", "centre", "center", "clinic", "device", "reader")  # columns whose numbers are names


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _thirds(cells: dict[int, str]) -> dict[int, str]:
    """Each number as the range of its third, like ``18 to 34``."""
    numbers = np.array([_number(cell) for cell in cells.values()])
    third = np.searchsorted(np.quantile(numbers, [1 / 3, 2 / 3], method="lower"), numbers)
    names = {own: f"{numbers[third == own].min():g} to {numbers[third == own].max():g}" for own in set(third)}
    return {image: names[own] for image, own in zip(cells, third, strict=True)}


def subgroups(records: Sequence[Record], asked: str) -> tuple[str, dict[str, list[int]]]:
    """The column as the table spells it, and the images of each of its values. Those without one are in none."""
    column = metadata_column(records, asked, "--by")
    cells = {index: record.metadata[column] for index, record in enumerate(records) if column in record.metadata}
    if missing := [record.name for index, record in enumerate(records) if index not in cells]:
        warn(f"--by {asked}: {len(missing)} images have no {column}, and are in no subgroup: {some(missing)}.")
    values = set(cells.values())
    is_code = column_key(column).endswith(CODES)
    if len(values) > MAX_NUMBERS and not is_code and all(math.isfinite(_number(value)) for value in values):
        say(f"--by {asked}: its {len(values)} numbers are taken for measurements, and cut into thirds.")
        cells = _thirds(cells)
    elif len(values) > MAX_SUBGROUPS:
        raise UserError(
            f"--by {asked}: has {len(values)} values, above the limit of {MAX_SUBGROUPS}. Group them in a column."
        )
    groups: dict[str, list[int]] = {value: [] for value in sorted(set(cells.values()), key=natural)}
    for index, value in cells.items():
        groups[value].append(index)
    return column, groups


def differences_from(reference: Scores, other: Scores, supports: Sequence[SupportFinder], count: int) -> Scores:
    """Other minus reference, for each score that both have. The two count as independent samples.

    The intervals are widened (Bonferroni) so that all the ``count`` differences from one reference hold together.
    Where either side has too few cases there is no interval.
    """
    result: Scores = {}
    widening = ndtri((1 - LEVEL) / 2 / count) / ndtri((1 - LEVEL) / 2)
    for group, spans in other[INTERVALS].items():
        for key, span in spans.items():
            if is_count(key) or key not in reference.get(group, {}):
                continue
            values, both = [other[group][key], reference[group][key]], [span, reference[INTERVALS][group][key]]
            support, interval = weakest(own(group, key) for own in supports), None
            if all(both) and None not in values and not support.too_few:
                limit = math.inf if key.startswith(FALSE_PER_IMAGE) else 100
                interval = np.clip(combined_interval(values, both, [1, -1], widening), -limit, limit).tolist()
            result.setdefault(group, {})[key] = {
                "difference": None if None in values else values[0] - values[1],
                "interval": interval,
                **support.facts,
            }
    return result
