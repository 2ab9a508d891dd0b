#!/usr/bin/env python
"""How the app's page copes with 5,000 images and a 20-megapixel photo: ``tools/speed/page.py``. It needs Chromium."""

import json
import secrets
import shutil
import socket
import tempfile
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import uvicorn
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from dinodental.arguments.serving import ServeArguments
from dinodental.files import write_json
from dinodental.server.routes import make_app
from dinodental.server.running import open_examiner
from dinodental.workspace.classes import Description
from dinodental.workspace.storage import Workspace

RUN = Path(__file__).parents[2] / "tests/released/instance.onnx"
TOKEN = secrets.token_urlsafe()
COUNT, SIZE, MOVES = 5000, (5472, 3648), 120

LISTED = """async () => {
  while (!document.querySelector("#rows button")) await new Promise(requestAnimationFrame);
  return performance.now();
}"""
SEARCH = """async (text) => {
  const began = performance.now();
  Object.assign(document.getElementById("search"), { value: text }).dispatchEvent(new Event("input"));
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - began;
}"""


def circle(name: str, x: float, y: float, radius: float, points: int) -> dict[str, object]:
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    ring = np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)]).round(1).tolist()
    return {"class": name, "score": 0.6, "box": [x - radius, y - radius, x + radius, y + radius], "outline": [ring]}


def fill(folder: Path, description: Description) -> None:
    """Each image has 20 outlines of 40 points. The first has one of 2,000 points too."""
    write_json(folder / "workspace.json", description.model_dump())
    for name in ("images", "reviews", ".thumbnails"):
        (folder / name).mkdir()
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (365, 547, 3), np.uint8))
    photo.resize(SIZE).save(folder / "images/photo.jpg")
    name = description.names[0]
    findings = [circle(name, 200 + 250 * place, 300, 80, 40) for place in range(20)]
    for number in range(COUNT):
        review = {
            "patient": f"P{number // 3}",
            "findings": [circle(name, 2700, 2000, 1000, 2000)] * (not number) + findings,
        }
        added = (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number)).isoformat()
        facts = {"name": f"scan{number}.jpg", "file": "photo.jpg", "size": SIZE, "added": added, "model": "run"}
        content = facts | {"copies": [], "message": "", "doubt": 1 - number / COUNT, "review": review}
        (folder / f"reviews/{number:020x}.json").write_text(json.dumps(content))


def move_ms(page: Page, x: float, y: float, is_down: bool) -> float:
    """The median time of a move of the mouse, for which Chromium waits until the next frame."""
    page.mouse.move(x, y)
    if is_down:
        page.mouse.down()
    times = []
    for step in range(MOVES):
        began = time.perf_counter()
        page.mouse.move(x + step, y + step / 2)
        times.append(time.perf_counter() - began)
    page.mouse.up()
    return 1000 * float(np.median(times))


def measure(page: Page, url: str) -> None:
    page.add_init_script("localStorage.setItem('dinodental reviewer', 'Ada')")
    page.goto(url, wait_until="commit")
    print(f"The list opens in {page.evaluate(LISTED):.0f} ms")
    page.wait_for_selector("#review:enabled")
    slowest = max(page.evaluate(SEARCH, text) for text in ("s", "scan4", "p123", "none", ""))
    print(f"The slowest of five searches takes {slowest:.0f} ms")
    for key in "je":
        page.keyboard.press(key)
    handle = page.locator("#view .handle").first.bounding_box()
    assert handle
    idle, dragging = (move_ms(page, handle["x"] + 4, handle["y"] + 4, is_down) for is_down in (False, True))
    page.wait_for_selector("#undo:enabled")
    print(f"A move takes {dragging:.1f} ms while it drags a point, {dragging / idle:.2f} times an idle one")


def main() -> None:
    examiner = open_examiner(ServeArguments(RUN))
    assert examiner
    with tempfile.TemporaryDirectory() as name, socket.create_server(("127.0.0.1", 0)) as listener:
        fill(Path(name), examiner.description)
        for start in ("first", "second"):
            began = time.process_time()
            workspace = Workspace(Path(name), examiner.description)
            print(f"The workspace opens in {time.process_time() - began:.1f} CPU seconds the {start} time")
        server = uvicorn.Server(uvicorn.Config(make_app(examiner, workspace, TOKEN), log_level="warning", ws="none"))
        threading.Thread(target=server.run, args=([listener],), daemon=True).start()
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            measure(page, f"http://127.0.0.1:{listener.getsockname()[1]}/?token={TOKEN}")


if __name__ == "__main__":
    main()
