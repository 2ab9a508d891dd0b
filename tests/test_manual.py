"""The manual's commands are ones that the program takes, and its links lead somewhere."""

import re
import shlex

import pytest
from helpers import REPOSITORY
from typer.main import get_command

from dinodental.cli import app

PAGES = [
    path.relative_to(REPOSITORY)
    for pattern in ("README.md", "CHANGELOG.md", "docs/*.md", "datasets/*.md", "dinodental/pretrained/*/*.md")
    for path in sorted(REPOSITORY.glob(pattern))
]


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_commands_parse_and_links_exist(page):
    path, commands = REPOSITORY / page, get_command(app).commands
    text = path.read_text(encoding="utf-8")
    for block in re.findall(r"```sh\n(.*?)```", text.replace("\\\n", ""), re.DOTALL):
        for line in re.findall(r"^dinodental (.*)", block, re.MULTILINE):
            name, *arguments = shlex.split(re.sub(r"\[.*?\]", "", line), comments=True)
            commands[name].make_context(name, arguments)  # which raises if it does not parse
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], target
