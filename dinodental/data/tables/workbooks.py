"""The cells of an Excel workbook, as the text that its CSV would hold."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable
from datetime import datetime, time
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from dinodental.errors import UserError
from dinodental.files import TEXT_MEGABYTES, read_bytes

MAX_CELLS = 5_000_000
MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
PADDED_MEGABYTES = 400  # unpacked, and with its empty rows
EMPTY_ROWS = re.compile(rb'(?:<row r="[^>]*+(?:(?<=/)>|>(?:<c [^>]*+(?:(?<=/)>|></c>))*+</row>))++')
ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")  # as Excel stores a carriage return

type Sheet = dict[int, list[str]]  # the cells of each row that has any, by its number


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return "" if value is None else ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), str(value))


def _too_large(path: Path) -> UserError:
    limits = f"{TEXT_MEGABYTES} MB unpacked or {MAX_CELLS:,} cells"
    return UserError(f"{path}: is above the limit of {limits}. Save the sheet as CSV.")


def _without_empty_rows(path: Path, content: bytes) -> bytes:
    """Formatting a whole column can leave a million empty rows in the file, and openpyxl would build every cell."""
    from openpyxl.worksheet.cell_range import CellRange  # openpyxl takes a third of a second to import

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > PADDED_MEGABYTES << 20:
            raise _too_large(path)
        parts = {name: EMPTY_ROWS.sub(b"", archive.read(name)) for name in archive.namelist()}
    if sum(map(len, parts.values())) > TEXT_MEGABYTES << 20:
        raise _too_large(path)
    sizes = [CellRange(span.decode()).size for part in parts.values() for span in MERGED_RANGE.findall(part)]
    if sum(size["rows"] * size["columns"] for size in sizes) > MAX_CELLS:
        raise _too_large(path)
    result = io.BytesIO()
    with zipfile.ZipFile(result, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return result.getvalue()


def _load(content: bytes, data_only: bool) -> Any:
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"):  # of styles and extensions that hold no data
        return load_workbook(io.BytesIO(content), data_only=data_only, keep_links=False)


def _rows(path: Path, sheet: Any, results: Callable[[], Any]) -> Sheet:
    """``results`` gives the workbook with the formulas' saved results."""
    texts = {}
    for place, cell in sheet._cells.items():  # iter_rows would make every empty cell in between
        if cell.data_type == "f":
            cell = results()[sheet.title][cell.coordinate]
            if cell.value is None and cell.data_type != "str":  # which is a result of ""
                raise UserError(f"{path}: the formula in {cell.coordinate} has no result yet. Save the file in Excel.")
        if text := _text(cell.value):
            texts[place] = text
    for span in sheet.merged_cells.ranges:
        if span.min_col == span.max_col and (span.min_row, span.min_col) in texts:  # one that runs across is a title
            texts |= dict.fromkeys(span.cells, texts[span.min_row, span.min_col])
    lines, width = sorted({row for row, _ in texts}), max((column for _, column in texts), default=0)
    if len(lines) * width > MAX_CELLS:
        raise _too_large(path)
    return {row: [texts.get((row, column), "") for column in range(1, width + 1)] for row in lines}


@lru_cache(maxsize=2)  # finding out what a workbook holds reads it several times
def _sheets(path: Path, content: bytes) -> dict[str, Sheet]:
    try:
        content = _without_empty_rows(path, content)
        results = cache(partial(_load, content, data_only=True))
        sheets = _load(content, data_only=False).worksheets
        return {sheet.title: _rows(path, sheet, results) for sheet in sheets if sheet.sheet_state == "visible"}
    except UserError:
        raise
    except Exception:  # openpyxl lets through whatever zipfile, zlib and its XML parser raise
        raise UserError(f"{path}: is damaged, has a password or is no workbook. Save it again as .xlsx.") from None


def read_sheets(path: Path) -> dict[str, Sheet]:
    """Each visible sheet. A formula gives its saved result, and cells merged down a column each give their value."""
    return _sheets(path, read_bytes(path, TEXT_MEGABYTES))
