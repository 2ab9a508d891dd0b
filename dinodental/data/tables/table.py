"""CSV files and workbooks with a column of image names, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dinodental.data.tables.columns import FILE_COLUMNS, PATIENT_COLUMNS, SPLIT_COLUMNS, UNKNOWN, column_key
from dinodental.data.tables.workbooks import read_sheets
from dinodental.errors import UserError, some
from dinodental.files import TEXT_MEGABYTES, read_text, write_text
from dinodental.images.layout import SPLITS
from dinodental.structures.names import name_key, visible

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)
OTHER_WORKBOOKS = (".xls", ".ods", ".numbers")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")

type Row = tuple[int, list[str]]  # the line in the file, and a cell for each column

csv.field_size_limit(TEXT_MEGABYTES << 20)  # Label Studio keeps all of an image's outlines in one cell


def whole(cell: str) -> str:
    """``1`` for a spreadsheet's ``1.0``, ``1,0`` or ``1.0E+00``."""
    return re.sub(r"^(\d+)(?:[.,]0+)?(?:[eE][+-]?0+)?$", r"\1", cell)


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[Row]
    file_column: int

    @cached_property
    def keys(self) -> list[str]:
        return [column_key(name) for name in self.header]

    def column(self, names: Iterable[str]) -> int | None:
        """The column with the first of these names that the table has."""
        keys = self.keys
        return next((keys.index(name) for name in names if name in keys), None)

    def cell(self, cells: list[str], names: Iterable[str]) -> str:
        column = self.column(names)
        return "" if column is None else cells[column]

    def require_distinct_columns(self) -> None:
        named = [key for key in self.keys if key]
        if len(set(named)) < len(named):
            raise UserError(f"{self.path}: has two columns of one name. Rename or remove one.")

    def split(self, cells: list[str]) -> str | None:
        """Raises LookupError for a cell that names no split."""
        if (column := self.column(SPLIT_COLUMNS)) is None:
            return None
        if name_key(cells[column]) not in SPLITS:
            raise LookupError(f"the split is {cells[column]!r}, and should be train, val or test")
        return SPLITS[name_key(cells[column])]

    def patient(self, cells: list[str]) -> str | None:
        cell = whole(" ".join(self.cell(cells, PATIENT_COLUMNS).split()))
        return None if name_key(cell) in ("", "unknown", *UNKNOWN) else cell


def _plain(cell: str) -> str:
    """Without invisible characters, and without the apostrophe by which a cell is kept from being a formula."""
    cell = visible(cell).strip()
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def _table(path: Path, lines: Iterable[Row], key_columns: Sequence[str]) -> Table | None:
    """The header is the first row that names a key column. Blank rows are skipped."""
    header: list[str] = []
    rows = []
    try:
        for line, written in lines:
            if not any(written):
                continue
            cells = [_plain(cell) for cell in written]
            if not header:
                if sum(map(bool, cells)) > 1 and set(map(column_key, cells)) & set(key_columns):
                    header = cells
            elif any(cells[len(header) :]):
                cure = "Put quotes around a cell that holds a list"
                raise UserError(f"{path}: row {line}: it has more cells than the header. {cure}.")
            elif any(cells) and cells != header:
                rows.append((line, (cells + [""] * len(header))[: len(header)]))
    except csv.Error as error:
        if header:
            raise UserError(f"{path}: {error}.") from None
    keys = [column_key(name) for name in header]
    return Table(path, header, rows, next(keys.index(key) for key in key_columns if key in keys)) if header else None


def _csv_lines(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=True
    )
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        raise csv.Error(f"row {reader.line_num}: {error}") from None


def _workbook_table(path: Path, key_columns: Sequence[str]) -> Table | None:
    """The one sheet that lists images; or the sheets ``train``, ``val`` and ``test`` as one, with a split column."""
    sheets = {name: _table(path, rows.items(), key_columns) for name, rows in read_sheets(path).items()}
    tables = {name: table for name, table in sheets.items() if table and table.rows}
    first = next(iter(tables.values()), None)
    if first is None or len(tables) == 1:
        return first
    if not all(name_key(name) in SPLITS and table.header == first.header for name, table in tables.items()):
        raise UserError(f"{path}: has several sheets that list images ({some(tables)}). Save one of them on its own.")
    rows = [(line, [*cells, name]) for name, table in tables.items() for line, cells in table.rows]
    return Table(path, [*first.header, "split"], rows, first.file_column)


def read_table(path: Path, key_columns: Sequence[str] = FILE_COLUMNS) -> Table:
    """A CSV's delimiter is the one that gives it a header."""
    if path.suffix.lower() in OTHER_WORKBOOKS:
        raise UserError(f"{path}: is a kind of workbook that is not read. Save it as .xlsx or CSV.")
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        table = _workbook_table(path, key_columns)
    else:
        text = read_text(path)
        tables = (_table(path, _csv_lines(text, delimiter), key_columns) for delimiter in ",;\t")
        table = next(filter(None, tables), None)
    if table is None:
        raise UserError(f"{path}: has no header row with a column named file, filename, image or path. Add one.")
    return table


def table_text(rows: Iterable[Iterable[str | float | None]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    text = io.StringIO()
    for row in rows:
        csv.writer(text).writerow(f"'{c}" if isinstance(c, str) and c.startswith(FORMULA_STARTS) else c for c in row)
    return text.getvalue()


def write_table(path: Path, rows: Iterable[Iterable[str | float | None]]) -> None:
    write_text(path, table_text(rows))
