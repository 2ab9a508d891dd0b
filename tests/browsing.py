"""The app in a browser: a server that can be stopped, and windows on it."""

import os
import re
import shutil
from contextlib import ExitStack
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from playwright.sync_api import expect
from serving import BEARER, TOKEN, listening, png

from dinodental.workspace.stored import StoredImage

PATIENCE_MS = 30_000  # which only a test that fails ever uses up
LAPTOP = {"width": 1100, "height": 760}


def program(*names):
    """The path of a browser. Without one the test is skipped, but not in CI."""
    for path in filter(None, map(shutil.which, names)):
        return path
    (pytest.fail if os.environ.get("REQUIRE_BROWSERS") else pytest.skip)(f"{names[0]} is not installed")


def near(*values):
    return pytest.approx(values, abs=1)


class Server:
    def __init__(self, examiner, folder):
        self.examiner, self.folder, self.port = examiner, folder, 0
        self.start()
        self.url = f"http://127.0.0.1:{self.port}/"
        keep_none = httpx.Limits(max_keepalive_connections=0)
        self.client = httpx.Client(base_url=self.url, trust_env=False, verify=False, timeout=60, limits=keep_none)
        self.client.headers.update(BEARER)
        self.printed = f"{self.url}?token={TOKEN}"

    def start(self):
        self.running = ExitStack()
        self.port = self.running.enter_context(listening(self.examiner, self.folder, self.port))

    def stop(self):
        self.running.close()

    def add(self, *names, **review):
        """Adds images, each with these changes to its review, and returns their ids."""
        ids = []
        for name in names:
            entry = self.client.post("images", files={"image": (name, png(list(name.encode())))}).json()
            ids.append(entry["id"])
            if review:
                self.change(entry["id"], **review)
        return ids

    def change(self, key, **changes):
        review = self.client.get(f"images/{key}").json()
        self.client.put(f"images/{key}", json=review | changes).raise_for_status()

    def clear(self):
        for entry in self.client.get("images").json()["changed"]:
            self.client.delete(f"images/{entry['id']}", params={"revision": entry["revision"]}).raise_for_status()

    def on_disk(self):
        """Each image's review, by its name."""
        images = [StoredImage.model_validate_json(path.read_text()) for path in self.folder.glob("reviews/*.json")]
        return {image.name: image.review.model_dump(mode="json") for image in images}


class Tabs:
    """Tabs that tests use in turn, since a new one costs more than most tests. Each has a storage of its own."""

    def __init__(self, browser):
        self.browser, self.free, self.taken, self.errors = browser, [], [], []

    def take(self):
        if not self.free:
            page = self.browser.new_page(viewport=LAPTOP, has_touch=True)
            page.set_default_timeout(PATIENCE_MS)
            page.on("pageerror", lambda error: self.errors.append(error))
            page.on("console", lambda line: "Content Security" in line.text and self.errors.append(line.text))
            page.on("dialog", lambda dialog: dialog.accept())  # that asks before a reload
            self.free.append(page)
        self.taken.append(self.free.pop())
        return self.taken[-1]

    def give_back(self):
        """Returns the errors of the pages that were in them."""
        while self.taken:
            page = self.taken.pop()
            page.unroute_all(behavior="ignoreErrors")
            page.goto("about:blank")
            page.set_viewport_size(LAPTOP)
            self.free.append(page)
        errors, self.errors = self.errors, []
        return errors


class Window:
    def __init__(self, page, server, reader):
        self.page, self.context, self.server, self.is_cut_off = page, page.context, server, False
        page.goto(f"{server.url}health")
        page.evaluate("name => { sessionStorage.clear(); localStorage.setItem('dinodental reviewer', name) }", reader)
        self.listed, self.name = page.locator("#findings .what"), page.locator("#name")
        self.rows, self.saved = page.locator("#rows button"), page.locator("#saved")
        page.goto(server.printed)
        self.settle()

    def __getitem__(self, selector):
        return self.page.locator(selector)

    @property
    def open_id(self):
        return parse_qs(urlsplit(self.page.url).fragment)["image"][0]

    def settle(self):
        """Waits until the page has its list, and the review of the open image."""
        self["body.empty:not(.starting), #sheet-open:enabled"].wait_for(state="attached")

    def open(self, name):
        self.rows.filter(has=self.page.get_by_text(name, exact=True)).click()
        expect(self.name).to_have_text(name)
        self.settle()

    def reload(self):
        self.page.reload()
        self.settle()

    def cut_off(self, is_cut_off=True):
        """The server is away for this window, which can still be reloaded."""
        if is_cut_off and not self.is_cut_off:
            self.page.route(re.compile("/images"), lambda route: route.abort())
        elif not is_cut_off:
            self.page.unroute_all(behavior="ignoreErrors")
        self.is_cut_off = is_cut_off
        self.follow()

    def follow(self):
        """Has the page ask for changes now, and not within a second."""
        self.page.evaluate("dispatchEvent(new Event('focus'))")

    def upload(self, files):
        files = [{"name": name, "mimeType": "image/png", "buffer": content} for name, content in files.items()]
        self.page.set_input_files("#files", files)

    def stored(self, name="a.png"):
        """The review on disk, at the moment when the page says that it is saved."""
        expect(self.saved).to_have_text("Saved")
        return self.server.on_disk()[name]

    def sign(self):
        expect(self["#review"]).to_be_enabled()
        self.press("r")

    def answer(self, text):
        self["dialog.question[open]"].get_by_role("button", name=text).click()

    def at(self, x, y):
        """Where a pixel of the image is on the screen, going by the picture and not by the page's own sums."""
        left, top, scale = self["#photo"].evaluate(
            "photo => { const { x, y, width } = photo.getBoundingClientRect(); return [x, y, width / photo.width] }"
        )
        return left + x * scale, top + y * scale

    def click(self, *points):
        for point in points:
            self.page.mouse.click(*self.at(*point))

    def drag(self, *points):
        self.drag_on_screen(*(self.at(*point) for point in points))

    def drag_on_screen(self, first, *others):
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for point in others:
            self.page.mouse.move(*point)
        self.page.mouse.up()

    def handle_path(self, handle, by):
        """The screen's points of a drag of a handle by so many pixels of the image."""
        box, (x0, y0), (x1, y1) = handle.bounding_box(), self.at(0, 0), self.at(*by)
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        return (x, y), (x + x1 - x0, y + y1 - y0)

    def move_chosen(self, *by):
        self.drag_on_screen(*self.handle_path(self["#view .move"], by))

    def draw_box(self, x0, y0, x1, y1):
        self.press("b")
        self.drag((x0, y0), (x1, y1))

    def touch(self, *moments):
        """Each moment has the screen points of the fingers that are down."""
        session = self.context.new_cdp_session(self.page)
        kinds = ["touchStart", *["touchMove"] * (len(moments) - 1), "touchEnd"]
        for kind, points in zip(kinds, [*moments, []], strict=True):
            fingers = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(points)]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
