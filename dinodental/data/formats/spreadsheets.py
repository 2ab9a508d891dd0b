"""Which CSV files and workbooks hold labels, and of which kind: boxes, Label Studio's, or those of whole images."""

from collections.abc import Callable
from pathlib import Path

from dinodental.data.formats import box_csv, label_csv, label_studio
from dinodental.data.formats.annotators import READER_KEYS
from dinodental.data.formats.metadata import KEY_COLUMNS, is_named_as_metadata
from dinodental.data.formats.source import Source, group_label_files
from dinodental.data.tables.columns import LABEL_COLUMNS, METADATA_COLUMNS, OTHER_COLUMNS
from dinodental.data.tables.table import TABLE_SUFFIXES, WORKBOOK_SUFFIXES, Table, read_table
from dinodental.errors import UserError
from dinodental.files import read_start
from dinodental.images.reading import IMAGE_SUFFIXES
from dinodental.structures.records import Dataset


def has_labels(table: Table) -> bool:
    if is_named_as_metadata(table.path) and table.path.suffix.lower() in WORKBOOK_SUFFIXES:
        return table.column(LABEL_COLUMNS) is not None or box_csv.has_geometry(table)
    return any(key not in (*OTHER_COLUMNS, *METADATA_COLUMNS, *READER_KEYS) for key in table.keys)


def names_labels(path: Path) -> bool:
    """Whether a table that was given as ``--metadata`` has the labels as well."""
    table = read_table(path, KEY_COLUMNS)
    return (
        "label" in path.stem.lower()
        or table.column(("label", "labels", "class")) is not None
        or box_csv.has_geometry(table)
    )


def is_vague_workbook(source: Source) -> bool:
    """Whether its labels would be a workbook's columns of which none is called so, as a study's covariates may be."""
    if source.read is not read or source.labels[0].suffix.lower() not in WORKBOOK_SUFFIXES:
        return False
    return not names_labels(source.labels[0]) and read_table(source.labels[0]).column(LABEL_COLUMNS) is None


def _holds(path: Path) -> bool:
    try:
        return has_labels(read_table(path))
    except UserError:  # a damaged list of images is for `read` to report
        start = "" if path.suffix.lower() in WORKBOOK_SUFFIXES else read_start(path).lower()
        return any(suffix in start for suffix in IMAGE_SUFFIXES)


def find(top: Path, files: list[Path]) -> list[Source]:
    """A workbook beside a CSV is most often what that was saved from."""
    tables = [path for path in files if path.suffix.lower() in TABLE_SUFFIXES and path.is_file() and _holds(path)]
    texts = {path.parent for path in tables if path.suffix.lower() not in WORKBOOK_SUFFIXES}
    tables = [path for path in tables if path.suffix.lower() not in WORKBOOK_SUFFIXES or path.parent not in texts]
    return group_label_files(read, tables, top)


def _reader_of(table: Table) -> Callable[[Source], Dataset]:
    if label_studio.is_flat_export(table) and table.column(box_csv.COORDINATES) is None:
        return label_studio.read
    return box_csv.read if box_csv.has_geometry(table) else label_csv.read


def read(source: Source) -> Dataset:
    """By the first file, which is the training split's."""
    return _reader_of(read_table(source.labels[0]))(source)
