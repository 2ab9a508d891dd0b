"""The folders of cells. A trained cell is found again by its stored config, so a new release does not repeat it."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dinodental.run import Run

DIGITS = 10


def _digest(*identity: Any) -> str:
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:DIGITS]


def _readable(words: list[str]) -> str:
    return re.sub(r"[^\w+-]", "_", "-".join(Path(word).name for word in words))


def folder_name(words: list[str], *identity: Any) -> str:
    """A few words for people, and a hash of the cell's inputs."""
    return f"{_readable(words)}-{_digest(*identity)}"


def run_folder(
    cells: Path, words: list[str], inputs: Any, config: str, has_config: Callable[[Run], bool], words_suffice: bool
) -> Path:
    """The folder of a run that has these inputs and passes ``has_config``, or else the name for a new one.

    Earlier releases hashed the inputs and the config together. Their folders are taken if ``words_suffice`` to tell
    the inputs from those of the other cells.
    """
    name = folder_name(words, inputs)
    patterns = [f"{name}-*", *([f"{_readable(words)}-{'[0-9a-f]' * DIGITS}"] if words_suffice else [])]
    runs = (Run(folder) for pattern in patterns for folder in sorted(cells.glob(pattern)))
    return next((run.folder for run in runs if run.exists() and has_config(run)), cells / f"{name}-{_digest(config)}")
