#!/usr/bin/env python
"""Tries the clinic's links at full size: ``tools/clinic/trial.py [outages|folder]``. It needs Linux, DCMTK and Orthanc.

``outages`` sends 200 images, of which 20 are damaged, over four connections. Meanwhile it kills the server, and stops
the archive for a minute. ``folder`` measures an idle server that watches 50,000 files.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from partners import App, Orthanc, damaged, fetch, free_port, radiograph, store, until
from PIL import Image

from dinodental.images.reading import read_pixels

IMAGES, EACH_DAMAGED, CONNECTIONS, AWAY_SECONDS = 200, 10, 4, 60
FILES, FOLDERS, IDLE_SECONDS, MOST_LOAD = 50_000, 5_000, 60, 0.02
PATIENCE = 1800


def outages(folder: Path, stack: ExitStack) -> None:
    makers = {n: radiograph if n % EACH_DAMAGED else damaged for n in range(1, IMAGES + 1)}
    numbers = {make(folder / f"images/{n}.dcm", n): n for n, make in makers.items()}
    archive, port, began = Orthanc(folder / "archive"), free_port(), time.monotonic()
    options = (folder / "workspace", "--dicom-port", port, "--send", archive.address)
    archive.start()
    stack.callback(archive.stop)
    app = App(*options)
    stack.callback(lambda: app.kill())
    answers: dict[Path, bool] = {}

    def send(files: list[Path]) -> None:
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            for own in pool.map(lambda first: store(port, files[first::CONNECTIONS]), range(CONNECTIONS)):
                answers.update(own)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(send, list(numbers))
        until(lambda: len(list(app.workspace.glob(".clinic/inbox/*.dcm"))) + len(app.images()) >= IMAGES // 2)
        app.kill()
    print(f"Killed after {sum(answers.values())} successes and {len(answers) - sum(answers.values())} refusals.")
    assert len(answers) < IMAGES, "the kill came too late"
    app = App(*options)
    print(f"The archive stops while it has {until(archive.count)} objects.")
    archive.stop()
    back = time.monotonic() + AWAY_SECONDS
    send([file for file in numbers if file not in answers])  # as a device would; none that was acknowledged
    time.sleep(max(0, back - time.monotonic()))
    print("The page says:", *fetch(app.port, "clinic")["delays"])
    archive.start()
    until(app.is_idle, PATIENCE)

    taken = [file for file in numbers if answers[file]]
    assert taken == [file for file, n in numbers.items() if makers[n] is radiograph]
    kept = [read_pixels(app.workspace / "images" / image["file"]).tobytes() for image in app.images()]
    assert sorted(kept) == sorted(read_pixels(file).tobytes() for file in taken)
    assert archive.studies() == {(f"MRN-{n}", f"2.25.{n}1"): ["OT", "PR", "SR"] for n in map(numbers.get, taken)}
    print(
        f"{len(taken)} were acknowledged and {IMAGES - len(taken)} refused. The workspace has each of those once, and"
    )
    print(f"the archive has three objects in each of their studies. It took {time.monotonic() - began:.0f} s.")


def _cpu_seconds(app: App) -> float:
    fields = Path(f"/proc/{app.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _watch(folder: Path, folders: int, stack: ExitStack) -> None:
    """The files are copies of one small picture, so that the model has to run only once."""
    watched, ledger = folder / "watched", folder / "workspace/.clinic/watched.txt"
    folder.mkdir()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64), np.uint8)).save(folder / "a.png")
    content = (folder / "a.png").read_bytes()
    for number in range(FILES):
        (watched / str(number % folders)).mkdir(parents=True, exist_ok=True)
        (watched / f"{number % folders}/{number}.png").write_bytes(content)
    app = App(folder / "workspace", "--watch", watched, "--dicom-port", 0)
    stack.callback(app.kill)
    line = until(lambda: ledger.exists() and ledger.read_text().split(), PATIENCE)[0]  # type: ignore[index]
    until(lambda: ledger.stat().st_size == FILES * (len(line) + 1), PATIENCE)
    before = _cpu_seconds(app)
    time.sleep(IDLE_SECONDS)
    load, arrived = (_cpu_seconds(app) - before) / IDLE_SECONDS, time.monotonic()
    radiograph(watched / "0/new.dcm")
    until(lambda: len(app.images()) == 2)
    seconds = time.monotonic() - arrived
    print(f"{FILES:,} files in {folders:,} folders: {load:.2%} of a core when idle; a new file took {seconds:.0f} s.")
    assert load < MOST_LOAD


def large_folder(folder: Path, stack: ExitStack) -> None:
    for folders in (1, FOLDERS):
        _watch(folder / str(folders), folders, stack)
        stack.close()


if __name__ == "__main__":
    trials = {"outages": outages, "folder": large_folder}
    for name in sys.argv[1:] or trials:
        with tempfile.TemporaryDirectory() as temporary, ExitStack() as processes:
            trials[name](Path(temporary), processes)
