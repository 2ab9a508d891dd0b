"""``predictions.csv``: writing it, and reading it or any other tool's table of the same form."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from dinodental.data.tables.columns import column_key
from dinodental.data.tables.table import read_table, write_table
from dinodental.errors import UserError
from dinodental.evaluation.classification import PRESENT_FROM
from dinodental.outputs.images_file import UNFAMILIAR, with_status
from dinodental.outputs.matching import match_names, require_all
from dinodental.structures.predictions import Classification
from dinodental.structures.records import Category, Dataset, Record, Size
from dinodental.structures.task_names import CLASSIFY, FOR_ONE_CLASS, MULTILABEL

LIST_SEPARATOR = "|"


class ProbabilitiesWriter:
    def __init__(self, folder: Path, classes: Sequence[Category]) -> None:
        self.path, self.classes = folder / "predictions.csv", classes

    def entry(self, name: str, stem: str, size: Size, result: Classification) -> list[str | float]:
        """An unfamiliar image's prediction starts with that word, so that it cannot read as sound or as empty."""
        given = [result.status, *result.names] if result.unfamiliar else result.names
        return [name, LIST_SEPARATOR.join(given), *result.probabilities.tolist()]

    def write(self, entries: Iterable[list[str | float]]) -> None:
        write_table(self.path, [["file", "prediction", *(category.name for category in self.classes)], *entries])


class ProbabilitiesFile:
    """Scores come from the probabilities; the column ``prediction`` is for people."""

    def __init__(self, path: Path) -> None:
        table = read_table(path)
        keys = list(map(column_key, table.header))
        fixed = {table.file_column, keys.index("prediction") if "prediction" in keys else None}
        columns = [index for index, name in enumerate(table.header) if name and index not in fixed]
        if not columns:
            raise UserError(f"{path}: has no column of probabilities. Each class needs one, headed by its name.")
        self.path = path
        self.classes: list[Category] | None = [Category(table.header[index], index) for index in columns]
        self.rows: dict[str, dict[int, float]] = {}
        for line, cells in table.rows:
            if cells[table.file_column] in self.rows:
                raise UserError(f"{path}: row {line}: {cells[table.file_column]} is listed twice. Keep one row.")
            self.rows[cells[table.file_column]] = {index: self._probability(cells[index], line) for index in columns}
        self.exclusive = len(columns) > 1 and all(abs(sum(row.values()) - 1) < 0.02 for row in self.rows.values())
        tasks = FOR_ONE_CLASS if self.exclusive else (MULTILABEL, CLASSIFY)
        self.tasks: tuple[str, ...] = tasks if len(columns) > 1 else (MULTILABEL,)

    def _probability(self, cell: str, line: int) -> float:
        try:
            value = float(cell.replace(",", "."))
        except ValueError:
            value = np.nan
        if not 0 <= value <= 1:
            raise UserError(f"{self.path}: row {line}: {cell!r} is not a probability from 0 to 1.")
        return value

    def read(
        self, records: Sequence[Record], dataset: Dataset, labels: dict[int, int | None]
    ) -> Iterator[Classification]:
        """Merged classes add up where the classes exclude each other, and take the highest where they do not."""
        names = match_names(self.rows, records, dataset.records, self.path)
        messages = with_status(self.path.parent, UNFAMILIAR, records, dataset.records)
        require_all(names, records, self.path)
        for record in records:
            merged = np.zeros(len(dataset.classes))
            for column, value in self.rows[names[record.path]].items():
                if (label := labels[column]) is not None:
                    merged[label] = merged[label] + value if self.exclusive else max(merged[label], value)
            threshold = None if self.exclusive else PRESENT_FROM
            yield Classification(dataset.names, merged, threshold, message=messages.get(record.path, ""))
