"""Tries the light wheel on a tiny model. `make test-runtime` runs it, in an environment that has nothing else."""

import json
import runpy
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import pydicom
from PIL import Image

import dinodental

HERE = Path(__file__).absolute().parent
RELEASE = HERE / "172de7d"
COMMAND = Path(sys.executable).with_name("dinodental")
PHOTO = HERE / "mouths/val/images/mouth000.jpg"


def run(*arguments):
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True)


def write_radiograph(path):
    content = pydicom.Dataset()
    content.SOPClassUID = pydicom.uid.DigitalXRayImageStorageForPresentation
    content.StudyInstanceUID, content.SeriesInstanceUID = "2.25.1", "2.25.2"
    content.set_pixel_data(np.array(Image.open(PHOTO).convert("L"), np.uint16) * 16, "MONOCHROME2", 12)
    content.compress(pydicom.uid.RLELossless)
    content.save_as(path, enforce_file_format=True)
    return path


def try_load():
    summary, expected = (
        runpy.run_path(RELEASE / "make.py")["summary"],
        json.loads((RELEASE / "expected.json").read_text()),
    )
    assert dinodental.load("panoramic").predict(PHOTO).unfamiliar
    for name in ("semantic", "ensemble"):
        np.testing.assert_allclose(summary(dinodental.load(RELEASE / f"{name}.onnx")), expected[name], atol=2e-3)


def try_predict(folder):
    inputs, teeth = (PHOTO, write_radiograph(folder / "a.dcm")), ("--teeth", HERE / "instance.onnx")
    done = run(
        "predict",
        RELEASE / "semantic.onnx",
        *inputs,
        *teeth,
        "--save-labels",
        "yolo",
        "--dicom",
        "--out",
        folder / "found",
    )
    assert done.returncode == 0 and "Predicted 2 of 2" in done.stdout, done.stderr
    assert all((folder / "found" / name).stat().st_size for name in ("index.html", "teeth.csv", "classes.json"))
    studies = [pydicom.dcmread(path).StudyInstanceUID for path in folder.glob("found/dicom/**/*.dcm")]
    assert studies == ["2.25.1"] * 3


def try_serve(folder):
    arguments = ["serve", "photo", "--port", "0", "--workspace", folder / "workspace"]
    arguments += ["--dicom-port", "0"]
    with subprocess.Popen([COMMAND, *arguments], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(line.split()[1] for line in server.stdout if line.startswith("Open "))
            head = b'--x\r\nContent-Disposition: form-data; name="image"; filename="a.jpg"\r\n\r\n'
            body, kind = head + PHOTO.read_bytes() + b"\r\n--x--\r\n", "multipart/form-data; boundary=x"
            request = Request(f"{address.partition('?')[0]}predict?threshold=0", body, {"Content-Type": kind})
            assert json.load(urlopen(request, timeout=60))["findings"]
        finally:
            server.terminate()


def try_other_commands(folder):
    for arguments in (["train", HERE / "mouths"], ["predict", HERE / "instance", PHOTO], ["export", HERE / "instance"]):
        done = run(*arguments, "--out", folder / "other")
        assert done.returncode == 2 and len(done.stderr.splitlines()) == 1 and "Install" in done.stderr, done.stderr


assert not any(map(find_spec, ("torch", "detectron2", "scipy")))
try_load()
for attempt in (try_predict, try_serve, try_other_commands):
    with tempfile.TemporaryDirectory() as temporary:
        attempt(Path(temporary))
print("The light wheel loads, predicts and serves.")
