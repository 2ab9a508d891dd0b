"""Reading users' text files with errors that name them, and writing files whole or not at all."""

import hashlib
import io
import json
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import yaml
from defusedxml import DefusedXmlException, ElementTree
from filelock import FileLock, Timeout

from dinodental.errors import UserError

JSON_MEGABYTES, TEXT_MEGABYTES, XML_MEGABYTES, YAML_MEGABYTES = 400, 64, 4, 1
MAX_NESTING = 64
NESTED = frozenset({dict, list, Element})

type Hook = Callable[[dict[str, Any]], Any]


def read_bytes(path: Path, megabytes: int) -> bytes:
    try:
        if path.stat().st_size > megabytes << 20:
            raise UserError(f"{path}: is above the limit of {megabytes} MB for such a file. Split it up.")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}).") from None


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_text(path: Path, megabytes: int = TEXT_MEGABYTES) -> str:
    try:
        return read_bytes(path, megabytes).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None


def read_start(path: Path, length: int = 1 << 16) -> str:
    """The start of a file as far as it is text, to tell its kind by. What cannot be read has none."""
    if not path.is_file():
        return ""
    try:
        with path.open("rb") as file:
            return file.read(length).replace(b"\0", b"").decode(errors="ignore")
    except OSError:
        return ""


def _too_deep(path: Path) -> UserError:
    return UserError(f"{path}: is nested deeper than the limit of {MAX_NESTING} levels. Export it again.")


def _shallow[T](content: T, path: Path) -> T:
    level: list[Any] = [[content]]
    for _ in range(MAX_NESTING + 1):
        children = chain.from_iterable([node.values() if type(node) is dict else node for node in level])
        if not (level := [child for child in children if type(child) in NESTED]):
            return content
    raise _too_deep(path)


def _parse_json(text: str, path: Path, place: str = "", hook: Hook | None = None) -> Any:
    try:
        return _shallow(json.loads(text, object_hook=hook), path)
    except RecursionError:
        raise _too_deep(path) from None
    except ValueError as error:
        raise UserError(f"{path}: {place}is not valid JSON ({error}).") from None


def read_json(path: Path, hook: Hook | None = None) -> Any:
    """``hook`` may put a smaller object in the place of each that is parsed."""
    return _parse_json(read_text(path, JSON_MEGABYTES), path, hook=hook)


def read_json_lines(path: Path) -> dict[int, Any]:
    """The value on each line that is not blank, by the line's number."""
    lines = enumerate(io.StringIO(read_text(path, JSON_MEGABYTES), newline=None), 1)
    return {row: _parse_json(line, path, f"row {row}: ") for row, line in lines if line.strip()}


def read_xml(path: Path, megabytes: int = XML_MEGABYTES) -> Element:
    """Its tags and the names of their attributes are in lower case, and have no namespace."""
    try:
        root = _shallow(ElementTree.fromstring(read_bytes(path, megabytes).lstrip()), path)
    except DefusedXmlException:
        raise UserError(f"{path}: declares XML entities, which are not allowed. Remove its DOCTYPE.") from None
    except (ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path}: is not valid XML ({error}). Mend it, and save it as UTF-8.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
        element.attrib = {name.rpartition("}")[2].lower(): value for name, value in element.attrib.items()}
    return root


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as text, so that a class named ``no`` or ``011`` keeps its name."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.lengths: dict[int, int] = {}  # of each node, with its aliases written out

    def fetch_flow_collection_start(self, token: Any) -> None:
        if self.flow_level > MAX_NESTING:  # the scanner slows down with each open bracket
            raise RecursionError
        super().fetch_flow_collection_start(token)

    def compose_node(self, parent: Any, index: Any) -> Any:
        node: Any = super().compose_node(parent, index)
        if "python/" in node.tag:
            raise yaml.YAMLError(f"line {node.start_mark.line + 1}: Python tags are not allowed")
        if id(node) not in self.lengths:
            children = [part for pair in node.value for part in pair] if node.id == "mapping" else node.value
            length = len(children) if node.id == "scalar" else sum(self.lengths.get(id(c), 0) for c in children)
            if length > YAML_MEGABYTES << 20:
                raise yaml.YAMLError(f"its aliases expand past the limit of {YAML_MEGABYTES} MB")
            self.lengths[id(node)] = length + 1
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1}: {key.value} is given twice")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """The file's top-level mapping, with every scalar as text."""
    try:
        content = _shallow(yaml.load(read_text(path, YAML_MEGABYTES), _TextLoader), path)
    except RecursionError:
        raise _too_deep(path) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise UserError(f"{path}: is not valid YAML (line {line}: {error.problem}).") from None
    except yaml.YAMLError as error:
        raise UserError(f"{path}: is not valid YAML ({str(error).splitlines()[0]}).") from None
    if not isinstance(content, dict):
        raise UserError(f"{path}: should hold `key: value` lines, and holds none.")
    return content


@contextmanager
def holding(lock_file: Path, seconds: float, busy: str) -> Iterator[None]:
    """Keeps other processes out of the file's folder, until this one ends at the latest. ``busy`` is the error for one
    that has waited so many seconds."""
    lock = FileLock(lock_file, timeout=seconds)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"{lock_file.parent}: {busy}") from None
    except OSError as error:
        raise UserError(f"{lock_file.parent}: cannot be written ({error.strerror}). Choose another folder.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def replacing(path: Path, private: bool = False) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of ``path`` once the block has written it. Only its owner can
    read a ``private`` file."""
    temporary = path.with_name(f".{zlib.crc32(os.fsencode(path.name)):08x}.partial")  # short, however long the name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            if private:
                temporary.touch(0o600)
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"{path}: cannot be written ({error.strerror or error}).") from None


def listed(paths: Sequence[str | Path] | str | Path | None) -> list[str | Path]:
    """For an argument that takes one path, several or none."""
    return [paths] if isinstance(paths, str | Path) else list(paths or ())


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: Path, content: Any, indent: int | None = 2) -> None:
    write_text(path, json.dumps(content, indent=indent, allow_nan=False) + "\n")
