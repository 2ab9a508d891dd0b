import runpy
import sys

import pytest
from helpers import REPOSITORY, train_tiny

from dinodental.cli import main
from dinodental.data.drawn import write_mouths


@pytest.fixture(scope="session")
def mouths(tmp_path_factory):
    """Drawn data for any task: ``mouths(task)`` is its folder."""
    root = tmp_path_factory.mktemp("mouths")
    for name in ("polygons", "folders"):
        write_mouths(root / name, {"train": 6, "val": 3}, class_folders=name == "folders")
    return lambda task="instance": root / ("folders" if task == "classify" else "polygons")


@pytest.fixture(scope="session")
def runs(tmp_path_factory, mouths):
    """``runs(task)`` is a tiny run on ``mouths(task)``, which tests must not change."""
    root = tmp_path_factory.mktemp("runs")
    return lambda task="instance": (
        root / task if (root / task).exists() else train_tiny(mouths(task), root / task, task=task)
    )


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs ``dinodental``, or with ``tool`` a script in tools/, and returns its status and its two outputs."""

    def run(*arguments, tool=None):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["dinodental", *map(str, arguments)])
        try:
            runpy.run_path(str(REPOSITORY / "tools" / tool), run_name="__main__") if tool else main()
            status = 0
        except SystemExit as end:
            status = end.code
        return status, *capsys.readouterr()

    return run
