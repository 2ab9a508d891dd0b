#!/usr/bin/env python
"""Times ``predict`` on a large folder beside the model alone: ``tools/speed/folder.py RUN IMAGES [COUNT]``.

The folder is made of COUNT copies of those in IMAGES, in turn. It reads the memory as Linux tells it.
"""

import re
import shutil
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import dinodental
from dinodental.api.predicting import predict_folder
from dinodental.images.inputs import find_images

FEW = 100


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def own_seconds(run: str, paths: list[Path]) -> float:
    """The model's time for an image that has been decoded, with all the cores."""
    model = dinodental.load(run, device="cpu")
    model.predict(paths[0])
    seconds = 0.0
    for image in map(model.read, paths):
        began = time.perf_counter()
        model.predict(image)
        seconds += time.perf_counter() - began
    return seconds / len(paths)


def folder_cost(run: str, paths: list[Path], count: int) -> tuple[float, float]:
    """The seconds an image, with the model's loading and every output, and the cores that were busy."""
    with tempfile.TemporaryDirectory() as folder:
        (images := Path(folder, "images")).mkdir()
        for number, path in enumerate(islice(cycle(paths), count)):
            shutil.copy(path, images / f"{number}{path.suffix}")
        began, used = time.perf_counter(), time.process_time()
        predict_folder(run, [images], Path(folder, "out"), device="cpu")
        seconds = time.perf_counter() - began
        return seconds / count, (time.process_time() - used) / seconds


def main(run: str, source: str, count: str = "2000") -> None:
    paths = [image.path for image in find_images([source])]
    before = own_seconds(run, paths[:FEW])
    folder_cost(run, paths, FEW)
    memory = peak_megabytes()
    seconds, cores = folder_cost(run, paths, int(count))
    print(f"The peak is {memory:.0f} MB after {FEW} images, and {peak_megabytes():.0f} MB after {count}.")
    own = (before + own_seconds(run, paths[:FEW])) / 2
    print(f"An image takes {seconds:.3f} s on {cores:.1f} cores: {seconds / own:.2f} times the model's {own:.3f} s.")


if __name__ == "__main__":
    main(*sys.argv[1:])
