"""The files beside a set that look like labels, masks or a table of patients, and that no reader took."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from dinodental.data.formats import createml, cvat, label_studio, ndjson, spreadsheets, via
from dinodental.data.formats.mask_layout import MASK_IN_STEM, ImageNames
from dinodental.data.formats.metadata import KEY_COLUMNS, is_named_as_metadata
from dinodental.data.tables.columns import FILE_COLUMNS, LABEL_COLUMNS, PATIENT_COLUMNS
from dinodental.data.tables.table import OTHER_WORKBOOKS, TABLE_SUFFIXES, WORKBOOK_SUFFIXES, Table, read_table
from dinodental.data.tables.workbooks import read_sheets
from dinodental.errors import UserError, some
from dinodental.files import JSON_MEGABYTES, read_json, read_start, read_xml
from dinodental.images.layout import LABEL_FOLDERS, words
from dinodental.images.mask_files import looks_like_mask
from dinodental.images.reading import IMAGE_SUFFIXES, is_image
from dinodental.structures.names import name_key
from dinodental.structures.problems import Problem

CLASS_FOLDERS = "folders"  # as the value of --labels
ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
TEXTS = (".json", ".jsonl", ".ndjson", ".geojson", ".xml", ".txt", ".yaml", ".yml", *TABLE_SUFFIXES)
BINARIES = (".npy", ".npz", ".nii", ".nrrd", ".mha", ".mhd", ".mat", ".roi", ".h5", ".pkl", ".parquet", ".tfrecord")
LABEL_WORDS = LABEL_FOLDERS | {"annotation", "gt", "groundtruth", "truth", "segmentation", "seg", "coco", "diagnoses"}
DOCUMENT_WORDS = frozenset({"readme", "license", "licence", "citation"})
PATIENT_FOLDER = re.compile(r"(patient|pat|pt|subject|sub|case|participant)[ _-]?\d+", re.IGNORECASE)
TEXT_SEARCHED = 4 << 20  # bytes
SAMPLED = 3  # pictures of each folder


def _table(path: Path) -> Table | None:
    try:
        return read_table(path, KEY_COLUMNS) if path.suffix.lower() in TABLE_SUFFIXES else None
    except UserError:
        return None


def unread_files(files: Sequence[Path], labels_too: bool) -> Iterator[Problem]:
    """Warnings for a set that was read: of tables of patients, and with ``labels_too`` of other label files."""
    for path in files:
        table = _table(path)
        is_table = path.suffix.lower() in (*TABLE_SUFFIXES, *OTHER_WORKBOOKS)
        if (is_table and is_named_as_metadata(path)) or (table and table.column(PATIENT_COLUMNS) is not None):
            message = "this table was not read. To keep its patients apart in splits and intervals, give --metadata."
            yield Problem(path, "warning", message)
        elif labels_too and table and table.column(FILE_COLUMNS[:-2]) is not None:
            yield Problem(path, "warning", "this table was not read. Give it with --labels or --metadata to use it.")
        elif labels_too and (any(own.holds(path) for own in (cvat, via, createml, ndjson)) or _is_label_studios(path)):
            yield Problem(path, "warning", "these labels were not read. To use them instead, give --labels.")


def _is_label_studios(path: Path) -> bool:
    """Its start is searched first, which spares parsing a set's every file again."""
    return path.suffix.lower() == ".json" and '"annotat' in read_start(path, 4096) and label_studio.holds(path)


def _terms(path: Path) -> set[str]:
    """The cells, values and parts of paths in a text file or a workbook."""
    try:
        is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
        sheets = list(read_sheets(path).values()) if is_workbook else [{1: [read_start(path, TEXT_SEARCHED)]}]
    except UserError:
        return set()
    text = "\n".join(cell for rows in sheets for row in rows.values() for cell in row)
    terms = {name_key(term) for term in re.split(r"""[\\/,;\t\r\n"'<>=]""", text)}
    return terms | {word for term in terms for word in term.split()}


def _has_labels_inside(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [Path(name) for name in archive.namelist()]
    except (OSError, zipfile.BadZipFile):
        return False
    return any(member.suffix.lower() in TEXTS and not DOCUMENT_WORDS & set(words(member.stem)) for member in members)


def _parse(path: Path) -> None:
    """Raises UserError for a file that is not what its suffix says."""
    if not path.stat().st_size:
        raise UserError(f"{path}: is empty. Export it again.")
    if path.suffix.lower() == ".json":
        read_json(path)
    elif path.suffix.lower() == ".xml":
        read_xml(path, JSON_MEGABYTES)
    elif path.suffix.lower() in WORKBOOK_SUFFIXES:
        read_sheets(path)


def _is_damaged(path: Path) -> bool:
    try:
        _parse(path)
    except UserError:
        return path.suffix.lower() != ".txt"
    return False


class _Suspects:
    """Tells which files could be the labels of these images, which lie in these folders."""

    def __init__(self, images: Sequence[Path], folders: Sequence[str]) -> None:
        self.names, self.stems = {name_key(image.name) for image in images}, {name_key(image.stem) for image in images}
        self.folders = set(map(name_key, folders))

    def _is_an_images(self, path: Path) -> bool:
        stem = re.sub(r"\.(nii|seg)$", "", name_key(path.stem))
        return stem in self.names or not self.stems.isdisjoint((stem, MASK_IN_STEM.sub("", stem).strip(" _.-")))

    def _lists_them(self, terms: set[str], is_table: bool) -> bool:
        """The images, by name or by stem; or their folders, if those are numbered as patients' are."""
        are_numbered = len({re.sub(r"\d+", "", name) for name in self.folders}) == 1
        return (
            sum(term.endswith(tuple(IMAGE_SUFFIXES)) or term in self.names for term in terms) >= min(2, len(self.names))
            or len(terms & self.stems) > max(2, len(self.stems) / 2)
            or (is_table and are_numbered and 2 * len(terms & self.folders) > len(self.folders))
        )

    def _is_a_plain_list(self, path: Path) -> bool:
        """Of images, with nothing beside their names."""
        lines = [line for line in read_start(path).splitlines()[:-1] if line.strip()]  # the last may be cut
        return bool(lines) and all(name_key(re.split(r"[/\\]", line)[-1]) in self.names for line in lines)

    def includes(self, path: Path) -> bool:
        suffix, own_words = path.suffix.lower(), set(words(path.stem))
        if suffix not in (*TEXTS, *BINARIES, *ARCHIVES, *OTHER_WORKBOOKS) or own_words & DOCUMENT_WORDS:
            return False
        if not path.is_file():  # a broken link
            return False
        if self._is_an_images(path):
            return True
        if table := _table(path):
            if self.folders & {name_key(table.patient(cells) or "") for _, cells in table.rows}:
                return True
            if not spreadsheets.has_labels(table):
                return False
        if suffix in OTHER_WORKBOOKS:
            return not is_named_as_metadata(path)
        is_named_so = bool({*own_words, path.parent.name.lower()} & LABEL_WORDS)
        if suffix not in TEXTS:
            return is_named_so or (suffix == ".zip" and _has_labels_inside(path))
        if _is_damaged(path):
            return True
        if suffix == ".txt" and self._is_a_plain_list(path):
            return False
        terms = _terms(path)
        if suffix in TABLE_SUFFIXES and terms & {*LABEL_COLUMNS, "xmin"}:
            is_named_so = True
        names_the_classes = bool(self.folders) and self.folders <= terms
        return self._lists_them(terms, suffix in TABLE_SUFFIXES) or (is_named_so and not names_the_classes)


def _masks(images: Sequence[Path]) -> Iterator[Path]:
    """Pictures of a few flat values, each named after another picture that is not so."""
    index = ImageNames(images)
    kinds: dict[tuple[Path, str], list[tuple[Path, Path]]] = {}
    for picture in images:
        stem = name_key(picture.stem)
        starts = [stem[: match.start()] for match in re.finditer(r"[ _.-]|$", stem)]
        for start in starts:
            partners = [other for other in index.exact.get(start, [])[:4] if other != picture]
            for partner in partners:
                kind = picture.parent, re.sub(r"\d+", "", stem.removeprefix(start))
                kinds.setdefault(kind, []).append((picture, partner))
    for pairs in list(kinds.values())[:40]:
        for picture, partner in pairs[:: max(1, len(pairs) // SAMPLED)][:SAMPLED]:
            if looks_like_mask(picture) and not looks_like_mask(partner):
                yield picture


def _mask_folder(images: Sequence[Path], top: Path) -> Iterator[Path]:
    """Those in a folder that is named for masks, whatever they are called themselves."""
    for folder, picture in {image.parent: image for image in images}.items():
        named = any(MASK_IN_STEM.search(name_key(part)) for part in folder.relative_to(top).parts)
        if named and looks_like_mask(picture):
            yield picture


def _cause(path: Path) -> str:
    """Why a file that looks like labels was not read, and what would mend that."""
    suffix = path.suffix.lower()
    try:
        _parse(path)
        if suffix in (*TABLE_SUFFIXES, *OTHER_WORKBOOKS):
            read_table(path)
            return "Give it a column `file` and a column `label`"
    except UserError as error:
        return f"It {str(error).removeprefix(f'{path}: ').rstrip('.')}"
    if suffix in ARCHIVES:
        return "Unzip it here"
    return "Name the labels with --labels and --images, or export them as COCO, YOLO, CVAT's XML, PNG masks or CSV"


def refuse_unread(top: Path, files: Sequence[Path], classes: Sequence[str]) -> None:
    """Folders are classes only where nothing else could be the labels. ``classes`` are those that they would give."""
    images = [path for path in files if is_image(path)]
    instead = f"\nIf the folders ({some(classes)}) are the classes, give --labels {CLASS_FOLDERS}." if classes else ""
    others = sorted(set(files) - set(images))
    if images and (found := list(filter(_Suspects(images, classes).includes, others))):
        more = f", as do {len(found) - 1} more files," if found[1:] else ""
        raise UserError(f"{found[0]}: looks like labels{more} but was not read. {_cause(found[0])}.{instead}")
    if mask := next(_masks(images), None) or next(_mask_folder(images, top), None):
        raise UserError(
            f"{mask}: looks like a mask, but was not read as one. Name each mask as its image is named, and give the "
            f"two folders with --images and --labels.{instead}"
        )


def patients_as_classes(root: Path, classes: Sequence[str]) -> list[Problem]:
    if not all(map(PATIENT_FOLDER.fullmatch, classes)):
        return []
    return [
        Problem(
            root, "warning", f"its class folders are named like patients ({some(classes)}). Are its labels missing?"
        )
    ]
