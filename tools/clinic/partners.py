"""Made-up radiographs, and other makers' programs to exchange them with. The trial and the tests both use these."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pydicom
from pydicom import uid

LOOPBACK = "127.0.0.1"
TOKEN = secrets.token_urlsafe()  # of each app that is started here
TINY_MODEL = Path(__file__).parents[2] / "tests/released/instance.onnx"


def program(name: str) -> str | None:
    """Debian puts Orthanc in /usr/sbin, which is not on every account's path. Beside its qrscp, pynetdicom
    has a storescu and an echoscu that are not DCMTK's."""
    folders = [folder for folder in os.get_exec_path() if not shutil.which("qrscp", path=folder)]
    return shutil.which(name, path=os.pathsep.join([*folders, "/usr/sbin"]))


def until[T](condition: Callable[[], T], seconds: float = 90) -> T:
    """Waits for a true value, and returns it."""
    end = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > end:
            raise TimeoutError(f"{condition} did not come true in {seconds} s")
        time.sleep(0.05)
    return value


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


def fetch(port: int, path: str) -> Any:
    """An answer of the app or of Orthanc, which passes over the token."""
    request = Request(f"http://{LOOPBACK}:{port}/{path}", headers={"Authorization": f"Bearer {TOKEN}"})
    with build_opener(ProxyHandler({})).open(request, timeout=60) as answer:
        return json.load(answer)


def radiograph(path: Path, number: int = 1, pixels: np.ndarray | None = None, **tags: Any) -> Path:
    """By default 12-bit noise, with a patient and a study of its own. A tag that is None is left out."""
    if pixels is None:
        pixels = np.random.default_rng(number).integers(0, 4096, (288, 384), np.uint16)
    image = pydicom.Dataset()
    image.set_pixel_data(pixels, tags.pop("PhotometricInterpretation", "MONOCHROME2"), min(12, 8 * pixels.itemsize))
    own = {
        "SpecificCharacterSet": "ISO_IR 100",
        "SOPClassUID": uid.DigitalXRayImageStorageForPresentation,
        "SOPInstanceUID": f"2.25.{number}3",
        "SeriesInstanceUID": f"2.25.{number}2",
        "StudyInstanceUID": f"2.25.{number}1",
        "PatientName": "Secret^Zoë",
        "PatientID": f"MRN-{number}",
        "StudyDate": "20260102",
        "Modality": "DX",
        "ImagerPixelSpacing": [0.1, 0.1],
    }
    for keyword, value in (own | tags).items():
        if value is not None:
            setattr(image, keyword, value)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save_as(path, enforce_file_format=True)
    return path


def damaged(path: Path, number: int) -> Path:
    """Its pixels are cut short within a sound file, so that a sender can read it and will send it."""
    image = pydicom.dcmread(radiograph(path, number))
    image.PixelData = image.PixelData[:1000]
    image.save_as(path)
    return path


def store(port: int, files: Sequence[Path], *options: str) -> dict[Path, bool]:
    """Sends files over one connection with DCMTK. Gives, for each that got an answer, whether that was success."""
    storescu = program("storescu")
    assert storescu, "DCMTK's storescu is not installed"
    command = [storescu, "--verbose", "--no-halt", "--required", *options, LOOPBACK, str(port), *map(str, files)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TCP_NODELAY": "1"})
    parts = (part.partition("\n") for part in (done.stdout + done.stderr).split("Sending file: ")[1:])
    answers = {Path(name): re.search(r"Store Response \((\w+)", log) for name, _, log in parts}
    return {file: answer[1] == "Success" for file, answer in answers.items() if answer}


class Orthanc:
    """An archive with its own folder and ports, which turns away other computers."""

    def __init__(self, folder: Path) -> None:
        self.port, self.http_port, self.config = free_port(), free_port(), folder / "orthanc.json"
        self.address = f"ARCHIVE@{LOOPBACK}:{self.port}"
        settings = {
            **dict.fromkeys(("StorageDirectory", "IndexDirectory"), str(folder / "stored")),
            **{"DicomAet": "ARCHIVE", "DicomPort": self.port, "HttpPort": self.http_port, "DicomCheckCalledAet": True},
            **{"RemoteAccessAllowed": False, "DicomAlwaysAllowStore": False, "DicomAlwaysAllowEcho": False},
            **{"DicomCheckModalityHost": True, "DicomModalities": {"app": ["DINODENTAL", LOOPBACK, 1]}},
        }
        folder.mkdir(parents=True, exist_ok=True)
        self.config.write_text(json.dumps(settings))

    def start(self) -> None:
        command, quiet = [program("Orthanc") or "Orthanc", str(self.config)], subprocess.DEVNULL
        self.process = subprocess.Popen(command, stdout=quiet, stderr=quiet, env=os.environ | {"TCP_NODELAY": "1"})

        def answers() -> bool:
            with suppress(OSError):
                return bool(fetch(self.http_port, "system"))
            return False

        until(answers)

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def count(self) -> int:
        return fetch(self.http_port, "statistics")["CountInstances"]

    def studies(self) -> dict[tuple[str, str], list[str]]:
        """The modality of each object, by its patient's id and its study's UID. Nothing may be arriving meanwhile."""
        series = {own["ID"]: own for own in fetch(self.http_port, "series?expand")}
        return {
            (study["PatientMainDicomTags"]["PatientID"], study["MainDicomTags"]["StudyInstanceUID"]): sorted(
                series[key]["MainDicomTags"]["Modality"] for key in study["Series"] for _ in series[key]["Instances"]
            )
            for study in fetch(self.http_port, "studies?expand")
        }


class App:
    """``dinodental serve`` with the tiny model, in a process of its own. It is ready once this has been made."""

    def __init__(self, workspace: Path, *options: object) -> None:
        self.workspace, self.port = workspace, free_port()
        arguments = ["serve", TINY_MODEL, "--workspace", workspace, "--port", self.port, *options]
        command = [sys.executable, "-m", "dinodental", *map(str, arguments)]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=os.environ | {"DINODENTAL_TOKEN": TOKEN}
        )
        if not any(line.startswith("Open ") for line in self.process.stdout or ()):
            raise RuntimeError("dinodental serve did not start")

    def kill(self) -> None:
        """As ``kill -9`` does."""
        self.process.kill()
        self.process.communicate()

    def images(self) -> list[dict[str, Any]]:
        return fetch(self.port, "images")["changed"]

    def is_idle(self) -> bool:
        return not any((self.workspace / ".clinic").glob("*/*.dcm"))
