import pytest
from helpers import train_tiny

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
