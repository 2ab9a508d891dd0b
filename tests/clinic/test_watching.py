"""The watched folder, with a clock that the tests move."""

import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import noise, write
from partners import radiograph
from serving import png

from dinodental.errors import UserError
from dinodental.images.reading import read_pixels
from dinodental.server.background import Problems
from dinodental.server.clinic import watching


class Watched:
    def __init__(self, root, monkeypatch):
        self.folder, self.ledger, self.now, self.fault = root / "share", root / "state/ledger", 0, None
        self.folder.mkdir()
        monkeypatch.setattr(watching, "time", SimpleNamespace(monotonic=lambda: self.now))
        self.restart()

    def restart(self):
        self.examined, self.problems = [], Problems()
        self.watcher = watching.Watcher(self.folder, self.ledger, self.examine, self.problems)

    def examine(self, path, name):
        if self.fault:
            raise self.fault
        self.examined.append((name, read_pixels(path)))

    def wait(self, seconds=10):
        """Returns the names that have been examined so far."""
        for _ in range(seconds):
            self.now += 1
            self.watcher.step()
        return [name for name, _ in self.examined]


@pytest.fixture
def watched(tmp_path, monkeypatch):
    return Watched(tmp_path, monkeypatch)


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("pause", [1, 12])
@pytest.mark.parametrize("name, has_full_size", [("a.dcm", False), ("IM001", False), ("a.dcm", True), ("a.jpg", False)])
def test_a_slow_copy_is_examined_once_and_whole(watched, tmp_path, name, has_full_size, pause):
    source = write(tmp_path / name, noise(384, 288)) if name == "a.jpg" else radiograph(tmp_path / name)
    content = source.read_bytes()
    with (watched.folder / name).open("wb", buffering=0) as copy:
        if has_full_size:
            copy.truncate(len(content))
        for number, piece in enumerate(np.array_split(np.frombuffer(content, np.uint8), 5)):
            assert not watched.wait(pause)
            copy.write(piece.tobytes())
            os.utime(copy.name, (number, number))  # the tests' seconds pass within one tick of the disk's clock
    assert watched.wait(100) == [name] and not watched.problems.messages()
    assert (watched.examined[0][1] == read_pixels(source)).all()


def test_each_file_is_examined_once_across_restarts_and_none_is_touched(watched):
    for number, name in enumerate(["old.png", "2026/çürük 1.PNG"]):
        os.utime(write(watched.folder / name, png(number)), (number, number))
    for name in ("notes.txt", "._old.png", ".hidden/a.png", "a.png.part"):
        write(watched.folder / name, png())
    radiograph(watched.folder / "ours.dcm", Manufacturer="dinodental")
    before = contents(watched.folder)
    assert watched.wait() == ["2026/çürük 1.PNG", "old.png"] and contents(watched.folder) == before

    radiograph(watched.folder / "2026/while away/black.dcm", pixels=np.zeros((100, 100), np.uint16))
    watched.restart()
    assert watched.wait(100) == ["2026/while away/black.dcm"]
    write(watched.folder / "old.png", png(7))
    assert watched.wait(100)[1:] == ["old.png"] and not watched.problems.messages()
    assert "old" not in watched.ledger.read_text()


def test_a_share_that_goes_away_is_reported_and_nothing_is_examined_again(watched, tmp_path):
    write(watched.folder / "day/a.png", png())
    watched.wait()
    watched.folder.rename(tmp_path / "away")
    watched.wait()
    assert "cannot be read" in watched.problems.messages()[0]
    write(tmp_path / "away/day/b.png", png(1))
    (tmp_path / "away").rename(watched.folder)
    assert watched.wait() == ["day/a.png", "day/b.png"] and not watched.problems.messages()


def test_a_file_that_fails_is_named_and_tried_again(watched):
    write(watched.folder / "broken.png", png()[:500])
    write(watched.folder / "a.png", png())
    watched.fault = UserError("The disk is full.")
    assert not watched.wait() and "The disk is full." in watched.problems.messages()
    watched.fault = None
    assert watched.wait(60) == ["a.png"]
    (message,) = watched.problems.messages()
    assert message.startswith("broken.png: cannot be read as an image")
    (watched.folder / "broken.png").unlink()
    assert watched.wait() == ["a.png"] and not watched.problems.messages()


def test_an_idle_look_costs_the_same_in_a_larger_folder_and_still_finds_what_is_new(watched, monkeypatch):
    looked_at, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda path, **options: looked_at.append(path) or stat(path, **options))
    costs = []
    for first in (0, 1000):
        for number in range(first, first + 1000):
            (watched.folder / f"{number}.txt").touch()
        watched.wait(5)
        looked_at.clear()
        watched.wait(1)
        costs.append(len(looked_at))
    assert costs[1] <= costs[0] + 5 < 500
    shutil.copy(write(watched.folder.parent / "a.png", png()), watched.folder)
    os.utime(watched.folder, (1, 1))
    assert watched.wait(4) == ["a.png"]
