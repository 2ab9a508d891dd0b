"""What the routes of docs/install.md rely on."""

import io
import multiprocessing
import runpy
import tarfile
import tomllib

import pytest
import torch
from helpers import REPOSITORY, config, read

from dinodental.data.loading.batches import Batches
from dinodental.training.task import get_task

INSTALLER = runpy.run_path(str(REPOSITORY / "tools/install_detectron2.py"))


def archive(path, names):
    with tarfile.open(path, "w:gz") as content:
        for name in names:
            content.addfile(tarfile.TarInfo(f"detectron2-02b5c4e2/{name}"), io.BytesIO())
    return path


def test_the_installer_takes_the_python_files_and_nothing_that_compiles(tmp_path):
    wanted = ["LICENSE", "detectron2/__init__.py", "detectron2/layers/nms.py"]
    others = ["setup.py", "detectron2/layers/csrc/vision.cpp", "tools/train_net.py"]
    project = INSTALLER["unpack"](archive(tmp_path / "main.tar.gz", wanted + others), tmp_path / "project")
    files = sorted(path.relative_to(project).as_posix() for path in project.rglob("*") if path.is_file())
    assert files == [*wanted, "pyproject.toml"]
    assert tomllib.loads((project / "pyproject.toml").read_text())["project"]["name"] == "detectron2"
    with pytest.raises(SystemExit, match="is not an archive of Detectron2's repository"):
        INSTALLER["unpack"](archive(tmp_path / "other.tar.gz", others), tmp_path / "other")


def test_the_lowest_versions_that_make_tests_are_the_declared_ones():
    declared = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    pins = (REPOSITORY / "Makefile").read_text().partition("LOWEST ?= ")[2].splitlines()[0].split()
    assert pins and all(pin.replace("==", ">=").removesuffix(".0") in declared for pin in pins)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_without_fork_loading_starts_no_process_that_would_run_a_script_again(mouths, monkeypatch, method):
    monkeypatch.setattr(multiprocessing, "get_start_method", lambda allow_none=False: method)
    monkeypatch.setattr(multiprocessing.process.BaseProcess, "start", lambda _: pytest.fail("a process was started"))
    cfg = config({"TASK": "multilabel", "INPUT": {"MIN_SIZE_TRAIN": [64], "MAX_SIZE_TRAIN": 64}})
    task = get_task("multilabel")
    task.configure(cfg, 2)
    batches = Batches(cfg, read(mouths()).splits["train"], ["Tooth", "Caries"], task.targets)
    for step, batch in zip(range(3), batches.load(range(3), workers=2), strict=True):
        assert torch.equal(batch[0]["image"], batches[step][0]["image"])
