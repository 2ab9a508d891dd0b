"""A CSV or a workbook with a row for each box."""

import re
from dataclasses import dataclass
from pathlib import Path

from dinodental.console import track
from dinodental.data.formats.annotators import READER_KEYS
from dinodental.data.formats.no_class import IGNORE_FLAGS, is_flagged
from dinodental.data.formats.shapes import UNNAMED, Collector, ImageLabels, Shape
from dinodental.data.formats.source import Source, split_of_file
from dinodental.data.formats.yolo_rows import LARGEST_FRACTION, NUMBER
from dinodental.data.tables.columns import LABEL_COLUMNS, METADATA_COLUMNS, OTHER_COLUMNS, UNKNOWN
from dinodental.data.tables.table import Row, Table, read_table, whole
from dinodental.errors import UserError, some
from dinodental.structures.names import name_key
from dinodental.structures.records import Box, Dataset, Size

# Pairs of columns, as `column_key` spells them, and without a `bbox` or `box` before them.
FIRST_CORNERS = (
    ("xmin", "ymin"),
    ("minx", "miny"),
    ("x0", "y0"),
    ("x1", "y1"),
    ("xtl", "ytl"),
    ("xstart", "ystart"),
    ("startx", "starty"),
    ("left", "top"),
    ("x", "y"),
)
SECOND_CORNERS = (
    ("xmax", "ymax"),
    ("maxx", "maxy"),
    ("x2", "y2"),
    ("x1", "y1"),
    ("xbr", "ybr"),
    ("xend", "yend"),
    ("endx", "endy"),
    ("right", "bottom"),
)
CENTRES = (("cx", "cy"), ("xc", "yc"), ("xcenter", "ycenter"), ("centerx", "centery"), ("xcentre", "ycentre"))
EXTENTS = (("bboxwidth", "bboxheight"), ("boxwidth", "boxheight"), ("w", "h"), ("width", "height"))
IMAGE_SIZES = (("imagewidth", "imageheight"), ("imgwidth", "imgheight"), ("width", "height"))
COORDINATES = {name for pairs in (FIRST_CORNERS, SECOND_CORNERS, CENTRES) for pair in pairs for name in pair}
OTHER_GEOMETRY = (
    *("bbox", "bboxes", "box", "boxes", "points", "polygon", "coordinates", "segmentation", "rle", "encodedpixels"),
    "regionshapeattributes",
)
BEYOND_A_BOX = ("angle", "rotation", "x3", "y3")
CLASS_COLUMNS = ("classname", "labelname", "categoryname", *LABEL_COLUMNS, "classid", "categoryid")
NOT_CLASSES = ("score", "confidence", "area", "trackid", "occluded", "truncated")
THOUSANDS = re.compile(r"[1-9]\d?[.,]\d{3}")
WANTED = "Give each box the columns xmin, ymin, xmax and ymax."


def _keys(table: Table) -> list[str]:
    return [re.sub(r"^(bbox|box)(?=.)(?!es$|width|height)", "", key) for key in table.keys]


def has_geometry(table: Table) -> bool:
    """Whether it tells where things are, in a form that is read or not. Such a table never labels whole images."""
    keys = _keys(table)
    columns = [index for index, key in enumerate(keys) if key in COORDINATES or key in OTHER_GEOMETRY]
    cells = (cells[column] for _, cells in table.rows for column in columns)
    # A class may be called `left` or `x`, and then has only 0 and 1.
    has_numbers = any(re.search(r"\d", cell) and whole(cell) not in ("0", "1") for cell in cells)
    return has_numbers and (len(columns) > 1 or keys[columns[0]] in OTHER_GEOMETRY)


def _pair(keys: list[str], pairs: tuple[tuple[str, str], ...], taken: list[int]) -> list[int]:
    found = ([keys.index(x), keys.index(y)] for x, y in pairs if x in keys and y in keys)
    return next((columns for columns in found if not set(columns) & set(taken)), [])


@dataclass(frozen=True)
class Columns:
    box: list[int]
    form: str  # what the four mean: corners, extent (from the top left corner) or centre
    image_size: list[int]
    name: int | None
    are_fractions: bool
    flags: dict[int, str]  # the columns that may mark a box as ignored


def _columns(source: Source, table: Table) -> Columns:
    keys = _keys(table)
    table.require_distinct_columns()
    start, form = _pair(keys, FIRST_CORNERS, []), "corners"
    if not (start and (end := _pair(keys, SECOND_CORNERS, start))):
        start, form = (start, "extent") if start else (_pair(keys, CENTRES, []), "centre")
        end = _pair(keys, EXTENTS, [])
    unread = [table.header[index] for index, key in enumerate(keys) if key in BEYOND_A_BOX]
    if not (start and end) or unread:
        places = [name for name, key in zip(table.header, keys, strict=True) if key in (*COORDINATES, *OTHER_GEOMETRY)]
        raise UserError(
            f"{table.path}: gives places in a form that is not read ({some(unread or places, 6)}). {WANTED}"
        )
    cells = [(line, cells[column]) for line, cells in table.rows for column in start + end if cells[column]]
    separated = [(line, cell) for line, cell in cells if "." in cell or "," in cell]
    if separated and len(separated) < len(cells) and all(THOUSANDS.fullmatch(cell) for _, cell in separated):
        line, cell = separated[0]
        raise UserError(f"{table.path}: row {line}: {cell} could be a fraction or thousands. Write plain numbers.")
    are_fractions = all(abs(_number(cell)) <= LARGEST_FRACTION for _, cell in cells if NUMBER.fullmatch(cell))
    if are_fractions and form == "extent" and keys[start[0]] == "x":
        raise UserError(f"{table.path}: x and y could be a box's corner or its centre. Name them xmin, ymin or cx, cy.")
    image_size = _pair(keys, IMAGE_SIZES, start + end)
    name = _class_column(source, table, start + end + image_size)
    flags = {column: key for column, key in enumerate(keys) if key in IGNORE_FLAGS}
    return Columns(start + end, form, image_size, name, are_fractions, flags)


def _class_column(source: Source, table: Table, taken: list[int]) -> int | None:
    if (column := table.column(CLASS_COLUMNS)) is not None:
        return column
    known = {*OTHER_COLUMNS, *METADATA_COLUMNS, *READER_KEYS, *IGNORE_FLAGS, *NOT_CLASSES} - {"name"}
    others = [i for i, key in enumerate(table.keys) if key not in known and i not in (*taken, table.file_column)]
    if len(others) > 1:
        names = some(table.header[index] for index in others)
        raise UserError(f"{table.path}: could have its classes in {names}. Name that column class.")
    if others:
        source.warn(table.path, f"the column {table.header[others[0]]} was read as the classes. Name it class if so.")
        return others[0]
    source.warn(table.path, f"has no column named class, so every box is an `{UNNAMED}`. --classes can rename that.")
    return None


def _number(cell: str) -> float:
    if not NUMBER.fullmatch(cell):
        raise ValueError(f"{cell[:30]!r} is not a number" if cell else "a coordinate is missing")
    return float(cell.replace(",", "."))


def _shape(entry: tuple[Columns, list[str]], frame: Size) -> Shape:
    columns, cells = entry
    name = UNNAMED if columns.name is None else whole(cells[columns.name])
    if name_key(name) in UNKNOWN:
        raise ValueError(f"the class {name!r} says that it is unknown. Name it, or remove the row")
    is_ignored = is_flagged((key, cells[column]) for column, key in columns.flags.items())
    return Shape(name, _box(columns, cells, frame), is_ignored=is_ignored)


def _box(columns: Columns, cells: list[str], frame: Size) -> Box:
    scales = frame * 2 if columns.are_fractions else (1, 1, 1, 1)
    x, y, a, b = (_number(cells[column]) * scale for column, scale in zip(columns.box, scales, strict=True))
    if columns.form == "corners":
        return x, y, a, b
    if columns.form == "centre":
        return x - a / 2, y - b / 2, x + a / 2, y + b / 2
    if (a, b) == frame and (x or y):
        raise ValueError(f"its width and height are the image's, so x and y are a point. {WANTED[:-1]}")
    return x, y, x + a, y + b


def _only[T](values: set[T], what: str) -> T:
    if len(values) > 1:
        raise ValueError(f"the rows of this image differ in its {what}")
    return values.pop()


def _labels(table: Table, columns: Columns, rows: list[Row], split: str | None) -> ImageLabels:
    """A row with no coordinates says that its image was looked at, and has nothing."""
    boxes = [
        (line, cells) for line, cells in rows if any(name_key(cells[i]) not in ("", *UNKNOWN) for i in columns.box)
    ]
    sizes = {tuple(_number(cells[column] or "0") for column in columns.image_size) or (0, 0) for _, cells in rows}
    width, height = _only(sizes - {(0, 0)} or sizes, "size")
    patient = _only({name_key(table.patient(cells) or "") for _, cells in rows} - {""} or {""}, "patient")
    return ImageLabels(
        (width, height),
        [(columns, cells) for _, cells in boxes],
        rows=[line for line, _ in boxes],
        is_relative=columns.are_fractions,
        split=_only({table.split(cells) for _, cells in rows}, "split") or split,
        patient=patient or None,
    )


def _add_table(collector: Collector, table: Table) -> None:
    source, columns = collector.source, _columns(collector.source, table)
    split = split_of_file(table.path, source.root)
    by_image: dict[Path, dict[str, list[Row]]] = {}
    for line, cells in table.rows:
        try:
            image = source.index.find(cells[table.file_column], table.path, table.split(cells) or split)
            by_image.setdefault(image, {}).setdefault(whole(table.cell(cells, READER_KEYS)), []).append((line, cells))
        except LookupError as error:
            source.error(table.path, f"row {line}: {error}.")
    boxless: dict[str, list[int]] = {}
    for image in track(sorted(by_image), "Reading labels"):
        if rows := source.annotators.choose(image, by_image[image]):
            place = f"row {rows[0][0]}: "
            try:
                labels = _labels(table, columns, rows, split)
            except ValueError as error:
                source.error(table.path, f"{place}{error}.")
                continue
            collector.add(image, labels, table.path, place)
            for line, cells in rows:
                if line not in labels.rows and columns.name is not None:
                    boxless.setdefault(whole(cells[columns.name]), []).append(line)
    for name in boxless.keys() & collector.names.keys():
        for line in boxless[name]:
            source.error(table.path, f"row {line}: has the class {name} but no box. Add the box, or clear the class.")


def read(source: Source) -> Dataset:
    collector = Collector(source, _shape)
    for path in source.labels:
        _add_table(collector, read_table(path))
    collector.report_unlisted("row")
    return collector.dataset("box-csv")
