"""A table of files and labels: one label a row, a list in one cell, or a 0/1 column a class."""

import re
from dataclasses import replace
from pathlib import Path

from dinodental.data.formats.annotators import READER_KEYS
from dinodental.data.formats.classes import join_classes, numbered
from dinodental.data.formats.shapes import tag_tasks
from dinodental.data.formats.source import Source, split_of_file
from dinodental.data.tables.columns import FLAGS, LABEL_COLUMNS, OTHER_COLUMNS, UNKNOWN
from dinodental.data.tables.table import Table, read_table, whole
from dinodental.errors import UserError
from dinodental.structures.names import clean_name, name_key
from dinodental.structures.records import Category, Dataset
from dinodental.structures.task_names import CLASSIFY, MULTILABEL

LIST_ITEM = re.compile(r"(?:\([^()]*\)|[^,;|\n])+")  # a comma within brackets is part of a name: m-M3(L+, R-)
BETWEEN_BARS = re.compile(r"(?:\([^()]*\)|[^;|\n])+")
QUOTED_ITEM = re.compile(rf"""'[^']*'|"[^"]*"|(?=[^\s'"]){LIST_ITEM.pattern}""")
LIST_COLUMNS = ("labels", "classes", "findings", "tags", "choices")
READERS_COLUMN = re.compile(r"(reader|rater|annotator|observer|examiner|dentist|expert)(\d+|[a-z])")


def _row_a_reader(table: Table) -> Table:
    """A table with a column of labels for each reader, as one that has a row for each."""
    columns = [index for index, key in enumerate(table.keys) if READERS_COLUMN.fullmatch(key)]
    if len(columns) < 2 or table.column(LABEL_COLUMNS) is not None:
        return table
    header = ["" if index in columns else name for index, name in enumerate(table.header)]
    rows = [(line, [*cells, table.header[i], cells[i]]) for line, cells in table.rows for i in columns if cells[i]]
    return replace(table, header=[*header, "reader", "label"], rows=rows)


def _items(cell: str, pattern: re.Pattern[str] = LIST_ITEM) -> list[str]:
    if cell.startswith("[") and cell.endswith("]"):  # as Python and JSON write a list
        cell, pattern = cell[1:-1], QUOTED_ITEM
    return [name for item in pattern.findall(cell) if (name := whole(clean_name(item).strip(" '\"")))]


def _report_commas(source: Source, table: Table, column: int) -> None:
    """A comma may as well be part of a name, as in ``Caries, deep``.

    It is taken to separate classes where the name after it begins another label too, or where that name is
    capitalised and the column's own name, such as ``findings``, announces a list.
    """
    parts = {line: _items(cells[column], BETWEEN_BARS) for line, cells in table.rows if cells[column][:1] != "["}
    split = {part: _items(part) for own in parts.values() for part in own}
    sure = {name_key(own[0]) for own in split.values() if own}
    is_plural = table.keys[column] in LIST_COLUMNS
    for part, names in split.items():
        if not all(name_key(name) in sure or (is_plural and not name[0].islower()) for name in names[1:]):
            line = next(line for line, own in parts.items() if part in own)
            source.error(
                table.path,
                f"row {line}: {part!r} could be one class or several. For one, write `{names[0]} "
                f"({', '.join(names[1:])})`; for several, `{'|'.join(names)}`.",
            )


def _from_lists(source: Source, table: Table, column: int) -> tuple[list[str], list[list[str]]]:
    for line, cells in table.rows:
        if name_key(cell := cells[column]) in UNKNOWN:
            source.error(table.path, f"row {line}: the label {cell!r} says that it is unknown. Remove the row.")
    _report_commas(source, table, column)
    rows = [_items(cells[column]) for _, cells in table.rows]
    names = sorted({name for labels in rows for name in labels}, key=lambda n: n.zfill(12) if n.isdecimal() else n)
    for name in names:
        if " " in name and set(name.split()) <= set(names):
            source.error(table.path, f"{name!r} could be one class or several. Put | between the classes of a list.")
    return names, rows


def _from_flags(source: Source, table: Table, columns: list[int]) -> tuple[list[str], list[list[str]]]:
    rows: list[list[str]] = [[] for _ in table.rows]
    for column in columns:
        for (line, cells), labels in zip(table.rows, rows, strict=True):
            flag = FLAGS.get(whole(name_key(cells[column])))
            if flag is None:
                source.error(table.path, f"row {line}: {table.header[column]} is {cells[column]!r}. Write 0 or 1.")
            elif flag:
                labels.append(table.header[column])
    return [table.header[column] for column in columns], rows


def _read_labels(source: Source, table: Table) -> tuple[list[str], list[list[str]], bool]:
    """The names of the classes, each row's classes, and whether they came from 0/1 columns."""
    keys = table.keys
    columns = [index for index, key in enumerate(keys) if key not in (*OTHER_COLUMNS, *READER_KEYS)]
    if len({name_key(table.header[index]) for index in columns}) < len(columns):
        raise UserError(f"{table.path}: has two columns of one name. Rename or remove one.")
    values = {index: [whole(name_key(cells[index])) for _, cells in table.rows] for index in columns}
    named = [index for index in columns if keys[index] in LABEL_COLUMNS]
    flags = [index for index in columns if 2 * sum(value in FLAGS for value in values[index]) >= len(table.rows)]
    if not named and len(columns) == 1 and any(value not in (*FLAGS, "") for value in values[columns[0]]):
        named = columns
        source.warn(
            table.path, f"the column {table.header[columns[0]]} was read as the labels. Name it label if that is right."
        )
    if len(named) > 1 or not (named or flags):
        raise UserError(f"{table.path}: should have one column named label, or a 0/1 column for each class.")
    for column in sorted(set(columns) - set(named or flags)):
        source.warn(table.path, f"the column {table.header[column]} was not read as labels.")
    if named:
        return *_from_lists(source, table, named[0]), False
    return *_from_flags(source, table, flags), True


def read(source: Source) -> Dataset:
    classes: list[Category] = []
    readings: dict[Path, dict[str, set[int]]] = {}  # by image and reader
    splits: dict[Path, str | None] = {}
    patients: dict[Path, str | None] = {}
    flagged = False
    for path in source.labels:
        table = _row_a_reader(read_table(path))
        names, rows, flagged = _read_labels(source, table)
        classes, places = join_classes(classes, numbered(names))
        labels = {name: places[index] for index, name in enumerate(names)}
        for (line, cells), own in zip(table.rows, rows, strict=True):
            try:
                split = table.split(cells) or split_of_file(path, source.root)
                image = source.index.find(cells[table.file_column], path, split)
                split, found = split or source.split_of(image), {labels[name] for name in own}
                tags = readings.setdefault(image, {}).setdefault(whole(table.cell(cells, READER_KEYS)), found)
                if splits.setdefault(image, split) != split or (flagged and tags != found):
                    raise LookupError(f"{image.name} is listed before, with another split or other labels. Keep one")
                tags.update(found)
                patients[image] = name_key(table.patient(cells) or "") or patients.get(image)
            except LookupError as error:
                source.error(path, f"row {line}: {error}.")
    source.warn_of([image for image in source.images if image not in readings], "images have no row, and were left out")
    records = []
    for image, by_reader in readings.items():
        chosen = source.annotators.choose(image, by_reader)
        if chosen is not None and (record := source.record(image)):
            records.append(replace(record, tags=tuple(sorted(chosen)), patient=patients.get(image)))
    if not flagged:
        tasks = tag_tasks(records, source)
    else:
        tasks = (MULTILABEL, CLASSIFY) if all(len(record.tags) == 1 for record in records) else (MULTILABEL,)
    return source.dataset("csv", classes, [(splits[record.path], record) for record in records], tasks)
