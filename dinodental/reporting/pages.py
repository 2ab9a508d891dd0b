"""Filling the templates. Every page is one file that needs no network, and users' text is escaped."""

import base64
import io
import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from dinodental.files import write_text
from dinodental.reporting.tables import column_runs, is_crowded

TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters["column_runs"] = column_runs
TEMPLATES.tests["crowded"] = is_crowded


def render(template: str, **content: Any) -> str:
    return TEMPLATES.get_template(template).render(content)


def write_page(path: Path, template: str, **content: Any) -> None:
    write_text(path, render(template, **content))


def markdown(text: str) -> str:
    """Users' text as text, on one line."""
    return re.sub(r"([\\`*_\[\]|<>&])", r"\\\1", " ".join(text.split()))


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def inline(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=82)
    return data_url(buffer.getvalue(), "jpeg")
