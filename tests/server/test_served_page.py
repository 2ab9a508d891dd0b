"""The served page, driven in Chromium. Each edit is checked in the workspace's files."""

import json
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from helpers import REPOSITORY, noise, objects_of, read, write
from playwright.sync_api import expect
from serving import MARKUP, chromium, examiner_of, listening, png, scripted

import dinodental
from dinodental.runtime.spec import Calibration


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


class App:
    """A server that can be stopped and started again, and a page on it."""

    def __init__(self, browser, examiner, folder):
        self.examiner, self.folder, self.port, self.faults = examiner, folder, 0, []
        self.context = browser.new_context(viewport={"width": 1300, "height": 900}, has_touch=True)
        self.start()
        self.page = self.tab()
        self.listed = self.page.locator("#findings .what")

    def start(self):
        self.server = ExitStack()
        self.port = self.server.enter_context(listening(self.examiner, self.folder, self.port))

    def tab(self):
        page = self.context.new_page()
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("request", lambda r: r.url.startswith(f"http://127.0.0.1:{self.port}/") or self.faults.append(r.url))
        page.goto(f"http://127.0.0.1:{self.port}/")
        return page

    def upload(self, files):
        files = [{"name": name, "mimeType": "image/png", "buffer": content} for name, content in files.items()]
        self.page.set_input_files("#files", files)
        expect(self.page.locator("#uploading")).to_be_hidden()
        expect(self.page.locator("#review")).to_be_enabled()

    def stored(self, name="a.png"):
        """The review on disk, at the moment when the page says that it is saved."""
        expect(self.page.locator("#saved")).to_have_text("Saved", timeout=20000)
        images = [json.loads(path.read_text()) for path in self.folder.glob("reviews/*.json")]
        return next(image["review"] for image in images if image["name"] == name)

    def at(self, x, y):
        """Where a pixel of the image is on the screen, going by the picture and not by the page's own sums."""
        box = self.page.locator("#photo").bounding_box()
        return box["x"] + x * box["width"] / 384, box["y"] + y * box["height"] / 288

    def drag(self, first, *others):
        self.page.mouse.move(*self.at(*first))
        self.page.mouse.down()
        for point in others:
            self.page.mouse.move(*self.at(*point))
        self.page.mouse.up()

    def touch(self, *moments):
        """Each moment has the screen points of the fingers that are down."""
        session = self.context.new_cdp_session(self.page)
        for kind, points in zip(
            ["touchStart", *["touchMove"] * (len(moments) - 1), "touchEnd"], [*moments, []], strict=True
        ):
            fingers = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(points)]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)


@pytest.fixture
def open_app(browser, tmp_path):
    apps = []
    yield lambda examiner: apps.append(App(browser, examiner, tmp_path / "workspace")) or apps[-1]
    for app in apps:
        app.context.close()
        app.server.close()
        assert not app.faults


@pytest.fixture
def app(open_app, monkeypatch):
    app = open_app(scripted(monkeypatch))
    app.upload({"a.png": png()})
    app.page.fill("#reviewer", "Dr <i>Ada")
    app.press("Enter")
    return app


def near(*values):
    return pytest.approx(values, abs=1)


def test_corrections_by_mouse_become_the_sets_labels(app):
    page = app.page
    expect(app.listed).to_have_text(["Caries 90% on 36", f"{MARKUP} 60% on 37"])
    page.locator("#findings .accept").first.click()
    page.locator("#findings .reject").last.click()
    assert [(f["state"], f["by"]) for f in app.stored()["findings"]] == [
        ("accepted", "Dr <i>Ada"),
        ("rejected", "Dr <i>Ada"),
        ("proposed", ""),
    ]
    page.mouse.click(*app.at(50, 120))
    page.select_option("#class", MARKUP)
    page.select_option("#tooth", "35")
    expect(app.listed.first).to_have_text(f"{MARKUP} on 35")
    app.drag((50, 120), (100, 140), (200, 170))
    app.drag((212, 182), (222, 192))  # by the handle just outside its corner
    moved = app.stored()["findings"][0]
    assert (moved["box"], moved["tooth"], moved["origin"]) == (near(190, 160, 220, 190), "37", "corrected")
    page.click("#undo")
    assert app.stored()["findings"][0]["box"] == near(190, 160, 210, 180)

    page.click("#box")
    app.drag((90, 190), (70, 160))
    page.click("#outline")
    for corner in ((300, 20), (340, 20), (320, 60), (300, 20)):
        page.mouse.click(*app.at(*corner))
    app.drag((320, 30), (330, 50))
    *_, box, outline = app.stored()["findings"]
    assert (box["box"], box["tooth"], box["origin"]) == (near(70, 160, 90, 190), "36", "drawn")
    assert np.ravel(outline["outline"]).tolist() == near(310, 40, 350, 40, 330, 80) and outline["tooth"] is None

    page.mouse.click(*app.at(30, 190))
    page.select_option("#tooth", "37")  # which the other tooth has
    assert [tooth["tooth"] for tooth in app.stored()["teeth"]] == ["37", "36"]
    assert [finding["tooth"] for finding in app.stored()["findings"]] == ["36", "36", "36", "37", None]
    page.select_option("#drawn", label="Tooth")
    page.click("#box")
    app.drag((240, 100), (300, 200))
    page.get_by_role("checkbox", name="Caries").uncheck()
    page.click("#review")
    expect(page.locator("#notice")).to_contain_text("Some findings were hidden")
    assert app.stored()["reviewed"] is None
    page.click("#review")
    assert app.stored()["reviewed"]["by"] == "Dr <i>Ada"
    (labels,) = objects_of(read(app.folder)).values()
    assert [(name, list(box)) for name, box in labels] == [
        ("37", near(20, 100, 120, 200)),
        ("36", near(130, 100, 230, 200)),
        ("35", near(240, 100, 300, 200)),
        (MARKUP, near(190, 160, 210, 180)),
        ("Caries", near(70, 160, 90, 190)),
        ("Caries", near(310, 40, 350, 80)),
    ]
    assert page.locator("b, i:not([style])").count() == 0


def test_corrections_by_keyboard_and_touch(app):
    page = app.page
    app.press("j", "a", "j", "x", "k", "c", "ArrowDown", "Enter", "t", "ArrowUp", "Enter")
    first, second, _ = app.stored()["findings"]
    assert (first["class"], first["tooth"], first["state"], second["state"]) == (MARKUP, "35", "accepted", "rejected")
    app.press("Shift+ArrowRight", "Control+Shift+ArrowDown")
    x0, y0, x1, y1 = app.stored()["findings"][0]["box"]
    assert x0 > 40 and (y0, x1 - x0) == pytest.approx((110, 20), abs=0.02) and y1 > 130
    app.press("Control+z", "Control+z", "b", "Enter")
    first, *_, drawn = app.stored()["findings"]
    assert first["box"] == [40, 110, 60, 130] and np.reshape(drawn["box"], (2, 2)).mean(0).tolist() == near(192, 144)

    page.touchscreen.tap(*app.at(50, 120))
    app.touch([app.at(50, 120)], [app.at(60, 140)], [app.at(80, 160)])
    assert app.stored()["findings"][0]["box"] == near(70, 150, 90, 170)
    page.tap("#outline")
    expect(page.locator("#hint")).to_be_visible()
    app.touch(*([app.at(*point)] for point in ((300, 20), (340, 20), (340, 60), (300, 60))))
    expect(app.listed).to_have_count(4)
    assert app.stored()["findings"][-1]["box"] == near(300, 20, 340, 60)
    (x, y), width, revision = app.at(100, 220), page.locator("#photo").bounding_box()["width"], app.stored()["revision"]
    app.touch([(x - 30, y), (x + 30, y)], [(x - 45, y), (x + 45, y)], [(x - 60, y), (x + 60, y)])
    assert page.locator("#photo").bounding_box()["width"] == pytest.approx(2 * width, rel=0.02)
    assert app.at(100, 220) == near(x, y) and app.stored()["revision"] == revision

    app.press("1", "i")
    page.fill("#contrast", "2")
    assert page.locator("#photo").bounding_box()["width"] == pytest.approx(384)
    expect(page.locator("#photo")).to_have_css("filter", "invert(1) brightness(1) contrast(2)")


def test_edits_outlast_a_restart_and_a_stale_tab_overwrites_nothing(app):
    page, stale = app.page, app.tab()
    expect(stale.locator("#findings .what")).to_have_count(2)
    app.server.close()
    page.locator("#findings .reject").first.click()
    page.locator("#findings .accept").last.click()
    expect(page.locator("#saved")).to_contain_text("Not saved")
    app.start()
    saved = app.stored()
    assert [finding["state"] for finding in saved["findings"]] == ["rejected", "accepted", "proposed"]
    stale.locator("#findings .accept").first.click()
    expect(stale.locator("#notice")).to_contain_text("was changed in another window")
    expect(stale.locator("#saved")).to_have_text("Not saved")
    page.reload()
    for tab in (stale, page):
        expect(tab.locator("#findings li")).to_have_class(["rejected", "accepted"])
    assert json.loads(next(app.folder.glob("reviews/*.json")).read_text())["review"] == saved


def test_the_least_sure_come_first_and_a_patients_sheet_prints(open_app, monkeypatch):
    examiner = scripted(monkeypatch)
    predict = examiner.model.predict

    def by_corner(pixels, **options):
        """The first pixel tells the first lesion's score; at 0 the image is unfamiliar, with nothing found."""
        found, score = predict(pixels, **options).take(np.arange(3)), pixels[0, 0, 0] / 100
        found = replace(found, scores=np.array([0.95, 0.95, score]))
        return found if score else replace(found, message="It is a photo of a cat.")

    monkeypatch.setattr(examiner.model, "predict", by_corner)
    app = open_app(examiner)
    page = app.page
    expect(page.locator("#empty")).to_contain_text("100 MB")
    scores = {"sure.png": 99, "cat.png": 0, "<img src=x>.png": 55, "sound.png": 10}
    files = {"notes.png": b"text"}
    for name, score in scores.items():
        pixels = noise(384, 288)
        pixels[0, 0] = score
        files[name] = png(pixels=pixels)
    app.upload(files)
    expect(page.locator("#failures")).to_contain_text("notes.png: ")
    expect(page.locator("#images small")).to_have_text(["cat.png", "<img src=x>.png", "sound.png", "sure.png"])
    expect(page.locator("#images span")).to_have_text(["Unfamiliar image", "1: Caries", "No findings", "1: Caries"])
    page.locator("#images button").first.click()
    expect(page.locator("#unfamiliar")).to_contain_text("It is a photo of a cat.")
    expect(page.locator("#findings")).to_have_text("Not assessed")
    page.fill("#patient", "p7")
    app.press("Enter", "ArrowRight")
    page.fill("#patient", "p7")
    app.press("Enter", "r")
    expect(page.locator("#reviewer")).to_be_focused()
    page.keyboard.type("Ada\nr")
    expect(page.locator("#name")).to_have_text("cat.png")
    expect(page.locator("#tally")).to_have_text("1 of 4 reviewed")
    assert app.stored("<img src=x>.png")["patient"] == "p7"

    page.click("#sheet-open")
    cat, decayed = page.locator("#sheet article").first, page.locator("#sheet article").last
    expect(decayed.locator("td")).to_have_text(["36", "Caries", "55%", "Confirmed by Ada"])
    expect(decayed.locator(".chart .marked")).to_have_text(["36"])
    expect(decayed.locator("dd")).to_contain_text(["p7", "<img src=x>.png", "by Ada", "run"])
    expect(decayed).to_contain_text("not a diagnosis")
    expect(cat).to_contain_text("It is a photo of a cat.")
    expect(cat).not_to_contain_text("No findings")
    printed = page.pdf(format="A4")
    assert printed.count(b"/Type /Page\n") == 2 and b"/Subtype /Image" in printed
    page.click("#sheet-close")
    assert page.pdf(format="Letter").count(b"/Type /Page\n") == 1  # the browser's own command

    page.once("dialog", lambda dialog: dialog.accept())
    page.click("#remove")
    expect(page.locator("#tally")).to_have_text("1 of 3 reviewed")
    assert len(list(app.folder.glob("images/*"))) == 3


def test_a_dropped_folder_keeps_its_names(open_app, monkeypatch, tmp_path):
    for seed, name in enumerate(("p1/a.png", "p1/deep/a.png", "p1/.hidden.png", "alone.png")):
        write(tmp_path / name, png(seed))
    app = open_app(scripted(monkeypatch))
    session = app.context.new_cdp_session(app.page)
    data = {"items": [], "files": [str(tmp_path / "p1"), str(tmp_path / "alone.png")], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 400, "data": data})
    expect(app.page.locator("#tally")).to_have_text("0 of 3 reviewed", timeout=20000)
    assert sorted(app.page.locator("#images small").all_text_contents()) == ["alone.png", "p1/a.png", "p1/deep/a.png"]


def test_whole_images_get_their_classes(open_app):
    model = dinodental.load(REPOSITORY / "tests/released/multilabel")
    first, second, *_ = model.classes
    model = model.with_spec(model.spec.with_calibration(Calibration(thresholds={first: 0.0, second: 1.0})))
    app = open_app(examiner_of(model))
    app.upload({"a.png": png()})
    app.page.locator("#findings .reject").click()
    app.page.select_option("#missed", second)
    app.page.fill("#reviewer", "Ada")
    app.page.click("#review")
    assert app.stored()["reviewed"]
    dataset = read(app.folder)
    assert dataset.tasks == ("multilabel",) and [dataset.names[tag] for tag in dataset.records[0].tags] == [second]
