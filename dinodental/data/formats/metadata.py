"""``--metadata``: a table's columns, joined to the images of a set of any format."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dinodental.data.tables.columns import FILE_COLUMNS, PATIENT_COLUMNS, SPLIT_COLUMNS, UNKNOWN, column_key
from dinodental.data.tables.table import Table, read_table, whole
from dinodental.errors import UserError, some, suggestion
from dinodental.images.layout import SPLITS, ImageIndex, common_folder, words
from dinodental.images.reading import IMAGE_SUFFIXES
from dinodental.structures.names import name_key, patient_in
from dinodental.structures.records import Dataset, Problem, Record

KEY_COLUMNS = (*FILE_COLUMNS, *PATIENT_COLUMNS)
METADATA_WORDS = frozenset({"patient", "patients", "subjects", "participants", "meta", "metadata", "demographics"})
ROBOFLOW_COPY = re.compile(r"(.+)_([a-z]{3,4})\.rf\.\w+", re.IGNORECASE)  # of a.jpg: a_jpg.rf.<hash>.jpg

type Rows = dict[Path, list[str]]  # each image's cells


class NoRowFits(UserError):
    """The table describes none of the images."""


def is_named_as_metadata(path: Path) -> bool:
    return bool(METADATA_WORDS & set(words(path.stem)))


def metadata_column(records: Sequence[Record], asked: str, option: str) -> str:
    """The column that an option names, as the table spells it."""
    columns = {column_key(name): name for record in records for name in record.metadata}
    if not columns:
        raise UserError(f"{option} {asked}: these images have no columns. Give their table with --metadata.")
    if not (column := columns.get(column_key(asked))):
        hint = suggestion(asked, columns.values()) or f" They have {some(columns.values(), 10)}."
        raise UserError(f"{option} {asked}: none of these images has a value in such a column.{hint}")
    return column


def _values(table: Table, cells: list[str]) -> dict[str, str]:
    """The row's cells that hold something, but for the one that names the image."""
    values = {}
    for column, (name, key, cell) in enumerate(zip(table.header, table.keys, cells, strict=True)):
        names_image = column == table.file_column and key in FILE_COLUMNS
        if name and not names_image and key not in PATIENT_COLUMNS and name_key(cell) not in ("", *UNKNOWN):
            values[name] = whole(" ".join(cell.split()))
    if patient := table.patient(cells):
        values["patient"] = patient
    return values


def _keep[K](rows: dict[K, list[str]], key: K, table: Table, line: int, cells: list[str]) -> None:
    if _values(table, rows.setdefault(key, cells)) != _values(table, cells):
        name = cells[table.file_column]
        raise UserError(f"{table.path}: row {line}: {name} is listed before, with other values. Keep one row.")


def original_path(record: Record) -> Path:
    """The image's path under the name that other files know it by. A workspace stores its copies under other names."""
    return record.path if Path(record.name).name == record.path.name else record.path.parent / record.name


def _aliases(record: Record) -> tuple[Path, ...]:
    """The paths by which a table may name the image. Roboflow's copies take the row of their original."""
    path = original_path(record)
    copy = ROBOFLOW_COPY.fullmatch(path.stem)
    return record.path, path, *([path.with_name(f"{copy[1]}.{copy[2]}")] if copy else [])


def _by_file(table: Table, records: Sequence[Record], uploaded: bool) -> tuple[Rows, list[str]]:
    """Also returns the names that fit no image."""
    paths = {path for record in records for path in _aliases(record)}
    index = ImageIndex(sorted(paths), common_folder({path.parent for path in paths}))
    rows: Rows = {}
    strays = []
    for line, cells in table.rows:
        name, split = cells[table.file_column], SPLITS.get(name_key(table.cell(cells, SPLIT_COLUMNS)))
        found = index.best(name, table.path, split, uploaded) or index.best(whole(name), table.path, split)
        if len(found) > 1:
            raise UserError(f"{table.path}: row {line}: {name} could be {some(found, 2)}. Write its folder too.")
        if found:
            _keep(rows, found[0], table, line, cells)
        else:
            strays.append(name or f"row {line}")
    return {r.path: rows[path] for r in records for path in reversed(_aliases(r)) if path in rows}, strays


def _by_patient(table: Table, records: Sequence[Record], pattern: str | None) -> tuple[Rows, list[str]]:
    """A row a patient. An image's patient is what the pattern or its labels say, or else its folder."""
    patients: dict[str, list[str]] = {}
    for line, cells in table.rows:
        if patient := table.patient(cells):
            _keep(patients, name_key(patient), table, line, cells)
    rows: Rows = {}
    for record in records:
        told = patient_in(record.name, pattern) if pattern else record.patient
        names = [told] if told else reversed(Path(record.name).parent.parts)
        if own := next((patients[name_key(name)] for name in names if name_key(name) in patients), None):
            rows[record.path] = own
    used = {table.patient(cells) for cells in rows.values()}
    return rows, [patient for cells in patients.values() if (patient := table.patient(cells)) and patient not in used]


def _lists_patients(table: Table) -> bool:
    """Whether each row is another patient's, and no column clearly names a file."""
    patients = [table.patient(cells) for _, cells in table.rows]
    names_files = any(Path(cells[table.file_column]).suffix.lower() in IMAGE_SUFFIXES for _, cells in table.rows)
    is_vague = table.keys[table.file_column] in (*PATIENT_COLUMNS, "id", "name")
    return is_vague and not names_files and len(set(patients)) == len(patients)


def with_metadata(dataset: Dataset, path: Path, pattern: str | None) -> tuple[Dataset, list[Problem]]:
    """The set with the table's values, and what did not fit. ``pattern`` is ``--patient``."""
    table = read_table(path, KEY_COLUMNS)
    table.require_distinct_columns()
    column = table.column(PATIENT_COLUMNS)

    def by_patient() -> tuple[Table, Rows, list[str]]:
        keyed = replace(table, file_column=column or 0)
        return keyed, *_by_patient(keyed, dataset.records, pattern)

    def by_file() -> tuple[Table, Rows, list[str]]:
        return table, *(
            _by_file(table, dataset.records, dataset.format == "label-studio") if dataset.records else ({}, [])
        )

    # Patient 1's row is not that of 1.png, where anything tells whose that image is.
    readings = (
        [by_file] if column is None else [by_patient, by_file] if _lists_patients(table) else [by_file, by_patient]
    )
    table, rows, strays = next((found for found in (read() for read in readings) if found[1]), (table, {}, []))
    if not rows and dataset.records:
        raise NoRowFits(
            f"{path}: no row fits an image such as {dataset.records[0].name}. Give it a column `file` with the "
            "images' names; or, for a row a patient, a column `patient` and --patient."
        )
    spellings: dict[tuple[str, str], str] = {}  # `Site A` and `site a` are one value, spelt as it is first

    def joined(record: Record) -> Record:
        if record.path not in rows:
            return record
        values = _values(table, rows[record.path])
        values = {name: spellings.setdefault((name, name_key(value)), value) for name, value in values.items()}
        return replace(record, metadata=values, patient=values.get("patient", record.patient))

    dataset = replace(dataset, splits={split: list(map(joined, own)) for split, own in dataset.splits.items()})
    problems = []
    if missing := tuple(record.path for record in dataset.records if record.path not in rows):
        problems.append(Problem(path, "warning", f"images have no row in {path.name}", missing))
    unnamed = tuple(record.path for record in dataset.records if record.path in rows and not record.patient)
    if unnamed and table.column(PATIENT_COLUMNS) is not None:
        problems.append(Problem(path, "warning", f"images have no patient in {path.name}", unnamed))
    if strays:
        problems.append(Problem(path, "warning", f"{len(strays)} rows fit no image of the set: {some(strays)}."))
    return dataset, problems
