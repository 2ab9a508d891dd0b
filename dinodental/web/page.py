"""Puts the page together. No build step is needed: the browser gets the modules as they are written."""

import base64
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

FOLDER = Path(__file__).parent
TEMPLATES = Environment(
    loader=FileSystemLoader(FOLDER), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
FOR_THE_APP = ("app", "vendor")  # the folders that the page of `predict` does without


@cache
def _import_map(served: bool) -> dict[str, str]:
    """Each module as a data URL, since a page on disk may not load one from a file.

    Such a URL cannot be the base of a relative path, so modules import each other as ``web/store.js``, and a library
    by its name.
    """
    imports = {}
    for path in sorted(FOLDER.rglob("*.js")):
        relative = path.relative_to(FOLDER)
        if served or relative.parts[0] not in FOR_THE_APP:
            name = path.stem if relative.parts[0] == "vendor" else f"web/{relative.as_posix()}"
            source = path.read_bytes() + f"\n//# sourceURL={name}".encode()
            imports[name] = f"data:text/javascript;base64,{base64.b64encode(source).decode()}"
    return imports


def render_page(model: dict[str, Any], served: bool, **content: Any) -> str:
    """``model`` is what ``model.js`` reads, and ``content`` has the other values of ``page.html``."""
    return TEMPLATES.get_template("page.html").render(content, model=model, served=served, imports=_import_map(served))
