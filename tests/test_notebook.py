"""docs/tutorial.ipynb runs from top to bottom, on a few drawn images and a tiny model."""

import ast
import json

from helpers import REPOSITORY, TINY
from PIL import Image

from dinodental.data import drawn


def run_cell(source, names):
    """Returns the value of a last line that is an expression, which a notebook would show."""
    *statements, last = ast.parse(source).body
    is_shown = isinstance(last, ast.Expr)
    exec(compile(ast.Module(statements if is_shown else [*statements, last], []), "cell", "exec"), names)
    return eval(compile(ast.Expression(last.value), "cell", "eval"), names) if is_shown else None


def test_the_notebook_runs_and_shows_its_results(tmp_path, monkeypatch):
    write_mouths = drawn.write_mouths
    monkeypatch.setattr(drawn, "write_mouths", lambda folder, counts: write_mouths(folder, dict.fromkeys(counts, 3)))
    monkeypatch.chdir(tmp_path)
    cells = json.loads((REPOSITORY / "docs/tutorial.ipynb").read_text())["cells"]
    settings, *others = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    names = {}
    run_cell(settings, names)
    names["OPTIONS"] |= {"overrides": TINY, "device": "cpu"}
    scores, findings, picture, rows, comparison = (
        shown for source in others if (shown := run_cell(source, names)) is not None
    )
    assert "box AP" in scores._repr_html_() and "box AP" in comparison._repr_html_()
    assert findings.classes == list(drawn.CLASSES)
    assert findings._repr_html_().count("<tr>") == (min(len(findings), 20) + 1 if len(findings) else 0)
    assert isinstance(picture, Image.Image) and len(names["predictions"]) == 3
    assert len(names["rows"]) == sum(map(len, names["predictions"])) and rows == names["rows"][:3]
    assert not any(cell.get("outputs") for cell in cells)
