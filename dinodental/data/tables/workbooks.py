"""The cells of an Excel workbook, as the text that its CSV would hold."""

import io
import re
import warnings
import zipfile
from datetime import datetime, time
from pathlib import Path
from typing import Any

from dinodental.errors import UserError
from dinodental.files import TEXT_MEGABYTES, read_bytes

MAX_CELLS = 5_000_000
MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return "" if value is None else str(value)


def _too_large(path: Path) -> UserError:
    limits = f"{TEXT_MEGABYTES} MB unpacked or {MAX_CELLS:,} cells"
    return UserError(f"{path}: is above the limit of {limits}. Save the sheet as CSV.")


def _load(path: Path, content: bytes, data_only: bool) -> Any:
    from openpyxl import load_workbook  # which takes a third of a second
    from openpyxl.worksheet.cell_range import CellRange

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > TEXT_MEGABYTES << 20:
                raise _too_large(path)
            merged = [span for name in archive.namelist() for span in MERGED_RANGE.findall(archive.read(name))]
        sizes = [CellRange(span.decode()).size for span in merged]
        if sum(size["rows"] * size["columns"] for size in sizes) > MAX_CELLS:
            raise _too_large(path)
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that hold no data
            return load_workbook(io.BytesIO(content), data_only=data_only, keep_links=False)
    except UserError:
        raise
    except Exception:  # openpyxl lets through whatever zipfile, zlib and its XML parser raise
        raise UserError(f"{path}: is damaged, has a password or is no workbook. Save it again as .xlsx.") from None


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet. A formula gives its saved result, and merged cells each give their one value."""
    content = read_bytes(path, TEXT_MEGABYTES)
    results = None
    sheets = {}
    for sheet in _load(path, content, data_only=False).worksheets:
        if sheet.sheet_state != "visible":
            continue
        if sheet.max_row * sheet.max_column > MAX_CELLS:
            raise _too_large(path)
        rows = [[_text(value) for value in row] for row in sheet.iter_rows(values_only=True)]
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
            results = results or _load(path, content, data_only=True)
            result = results[sheet.title][cell.coordinate]
            if result.value is None and result.data_type != "str":  # which is a result of ""
                raise UserError(f"{path}: the formula in {cell.coordinate} has no result yet. Save the file in Excel.")
            rows[cell.row - 1][cell.column - 1] = _text(result.value)
        for span in sheet.merged_cells.ranges:
            if span.min_col == span.max_col:  # one that runs across is a title
                for row in rows[span.min_row : span.max_row]:
                    row[span.min_col - 1] = rows[span.min_row - 1][span.min_col - 1]
        sheets[sheet.title] = rows
    return sheets
