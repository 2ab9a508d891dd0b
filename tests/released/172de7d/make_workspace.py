"""Makes ``workspace`` beside it, through the app. Run it with release 172de7d, from this folder."""

import io
import subprocess
import sys
from pathlib import Path

import httpx
from PIL import Image

MOUTHS = sorted(Path("mouths/train/images").iterdir())
DRAWN = {"box": [10, 10, 30, 20], "outline": [[[10, 10], [30, 10], [20, 20]]], "state": "accepted", "origin": "drawn"}


def add(client, path, suffix, reader=None, is_signed=False):
    content = io.BytesIO()
    Image.open(path).save(content, "PNG")
    file = path.with_suffix(suffix).name, content.getvalue() if suffix == ".png" else path.read_bytes()
    address = f"/images/{client.post('/images', files={'image': file}).json()['id']}"
    review = client.get(address).json()
    first, second = review["findings"][:2]
    review["findings"] = [first, second]  # of a random model's many
    if reader:
        first.update(state="accepted", by=reader)
        second.update(state="rejected", by=reader)
        review["findings"].append(DRAWN | {"class": "Caries", "by": reader})
        review["patient"] = f"of {reader}"
    if is_signed:
        review["reviewed"] = {"by": reader, "at": "2026-01-02T03:04:05Z"}
    client.put(address, json=review).raise_for_status()


if __name__ == "__main__":
    command = [sys.executable, "-m", "dinodental", "serve", "semantic.onnx", "--workspace", "workspace", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(line.split()[1] for line in server.stdout if line.startswith("Open "))
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                add(client, MOUTHS[0], ".jpg", "Ana", is_signed=True)
                add(client, MOUTHS[1], ".png", "Ben", is_signed=True)
                add(client, MOUTHS[2], ".jpg", "Cy")
                add(client, MOUTHS[3], ".jpg")
        finally:
            server.terminate()
    Path("workspace/.lock").unlink(missing_ok=True)
