"""Finding an image, adding and removing images, and the layout on a phone."""

import json
from datetime import date

import pytest
from helpers import noise, write, write_dicom
from playwright.sync_api import expect
from serving import MARKUP, png, scripted

SIGNED = {"by": "Ada", "at": "2026-01-02T03:04:05Z"}


def test_an_image_is_found_among_many_and_the_order_holds(serve, window, monkeypatch):
    server = serve(scripted(monkeypatch))
    (key,) = server.add("a.png")
    server.stop()
    first = server.on_disk()["a.png"]
    stored = json.loads((server.folder / f"reviews/{key}.json").read_text())
    for number in range(1, 300):
        review = first | {"patient": f"P-{number % 100}", "reviewed": SIGNED if number > 290 else None}
        review["findings"] = review["findings"][: 2 if number % 50 == 0 else 1]
        facts = {"name": f"scan{number}.png", "added": f"{1700 + number}-05-06T12:00:00Z"}
        facts["message"] = "It is a cat." if number == 7 else ""
        write(
            server.folder / f"reviews/{number}.json", stored | facts | {"doubt": 0.9 + number / 3000, "review": review}
        )
    server.start()
    app = window(on=server)
    names = app.rows.locator(".name")
    expect(names.first).to_have_text("scan7.png")  # which is unfamiliar; the least sure is next
    expect(app["#position"]).to_have_text("1 of 300")
    expect(app.rows.nth(1)).to_contain_text("scan290.pngP-90 · May 6, 1990")
    assert names.count() < 30
    app.sign()
    expect(app["#position"]).to_have_text("2 of 300")
    expect(app.rows.first).to_contain_text("✓")

    app["#search"].fill("p-42 SCAN")
    expect(names).to_have_text(["scan242.png", "scan142.png", "scan42.png"])
    app["#sort"].select_option("Name")
    expect(names).to_have_text(["scan42.png", "scan142.png", "scan242.png"])
    app["#search"].fill("")
    app["#with-class"].select_option(MARKUP)
    app["#sort"].select_option("Newest")
    expect(names).to_have_text(["a.png", *(f"scan{number}.png" for number in (250, 200, 150, 100, 50))])
    expect(app.rows.first).to_contain_text(str(date.today().year))
    app["#with-class"].select_option("")
    app["#filter"].select_option("Reviewed")
    app.open("scan295.png")
    app.reload()
    expect(app.name).to_have_text("scan295.png")
    expect(app["#position"]).to_have_text("5 of 10")


def test_a_drop_accounts_for_every_file(app, server, tmp_path):
    known = png(list(b"b.png"))
    files = {
        "p1/new.png": png(1),
        "p1/deep/new.png": png(2),
        "p1/.hidden": b"",
        "p1/copy.png": known,
        "notes.png": b"x",
    }
    for name, content in files.items():
        write(tmp_path / name, content)
    session = app.context.new_cdp_session(app.page)
    data = {"items": [], "files": [str(tmp_path / "p1"), str(tmp_path / "notes.png")], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 400, "data": data})
    expect(app["#uploaded"]).to_have_text("5 files")
    expect(app["#uploads summary:visible"]).to_have_text(["1 unreadable", "1 already here", "2 added", "1 passed over"])
    expect(app["#uploads-failed li"]).to_contain_text("notes.png: cannot be read as an image")
    expect(app.name).to_have_text("p1/deep/new.png")
    expect(app.rows.locator(".name")).to_have_text(["a.png", "b.png", "p1/deep/new.png", "p1/new.png"])
    expect(app["#uploads-known li"]).to_have_text("p1/copy.png is b.png")
    app["#uploads-known button"].click()
    expect(app.name).to_have_text("b.png")
    app["#dismiss"].click()
    expect(app["#uploads"]).to_be_hidden()


def test_the_next_image_opens_when_one_is_removed(app, server):
    for left in ("b.png", ""):
        app.settle()
        app.listed.first.click()
        app["#remove"].click()
        app.answer("Remove")
        expect(app.name).to_have_text(left)
        expect(app["#inspector"]).to_be_hidden()
    expect(app["#empty"]).to_contain_text("100 MB")
    assert not list(server.folder.glob("*/*"))


def test_a_patients_sheet_has_all_their_images(server, window):
    server.add("a.png", patient="AB-100")
    many = [
        {"class": "Caries", "box": [10 * n, 10, 10 * n + 5, 15], "state": "accepted", "by": "Ben"} for n in range(30)
    ]
    server.add("b.png", patient=" ab-100", findings=many, reviewed=SIGNED)
    server.add("c.png")
    server.add("other.png", patient="AB-1000")
    app = window()
    app.open("c.png")
    app["#patient"].fill("ab-100")
    assert len(app["#patients option"].all_text_contents()) == 2
    app.press("Enter")
    assert app.stored("c.png")["patient"].strip() in ("AB-100", "ab-100")
    app.page.evaluate("window.print = () => { document.title = 'printed' }; 0")
    app.press("Control+p")
    expect(app.page).to_have_title("printed")
    pages = app["#sheet article"]
    expect(pages.locator("dl")).to_contain_text(["a.png", "b.png", "b.png", "c.png"])
    expect(pages.locator("footer")).to_contain_text([f"Page {number} of 4" for number in (1, 2, 3, 4)])
    expect(pages.first.locator("footer")).to_contain_text(str(date.today().year))
    expect(pages.first.locator(".chart .marked")).to_have_text(["36", "37"])
    expect(pages.first.locator(".side")).to_have_text(["Rassumed", "Lassumed"])
    expect(app["#sheet td"].get_by_text("Confirmed by Ben")).to_have_count(30)
    app["#sheet-close"].click()
    printed = app.page.pdf(format="Letter")  # as the browser's own menu does
    assert printed.count(b"/Type /Page\n") == 4 and printed.count(b"/Subtype /Image") >= 3


@pytest.mark.parametrize("width, height", [(390, 664), (750, 342)])
def test_on_a_phone_the_picture_has_the_screen(server, window, width, height):
    teeth = [{"class": "Tooth", "tooth": "36", "box": [20, 100, 26, 130]}]
    server.add("a.png", teeth=teeth)
    app = window(size={"width": width, "height": height})
    stage, photo = app["#stage"].bounding_box(), app["#photo"].bounding_box()
    assert stage["y"] < 60 and stage["width"] * stage["height"] > 0.6 * width * height
    assert max(photo["width"] / width, photo["height"] / height) > 0.99
    expect(app["#marks .tooth text"]).to_have_count(0)  # it is too narrow for its number
    app.page.touchscreen.tap(*app.at(50, 120))
    for button in ("show-list", "next", "box", "eraser", "undo", "review", "reject"):
        expect(app[f"#{button}"]).to_be_in_viewport(ratio=1)
    app["#reject"].tap()
    app["#show-panel"].tap()
    expect(app["#findings li"].first).to_have_class("rejected chosen")
    app["#show-list"].tap()
    app.rows.first.tap()
    expect(app["#photo"]).to_be_in_viewport(ratio=0.99)


def test_a_dicom_is_found_by_its_patients_id_and_an_edit_is_its_readers(app, server, tmp_path):
    file = write_dicom(tmp_path / "c.dcm", noise(384, 288)[..., 0].astype("uint16") * 9, PatientID="MRN 7")
    app.upload({"c.dcm": file.read_bytes()})
    expect(app.name).to_have_text("c.dcm")
    expect(app["#photo"]).to_have_js_property("naturalWidth", 384)
    app["#findings .reject"].first.click()
    app.stored("c.dcm")
    assert list(json.loads((server.folder / f"reviews/{app.open_id}.json").read_text())["readings"]) == ["Ada"]
    app["#search"].fill("mrn 7")
    expect(app.rows.locator(".name")).to_have_text(["c.dcm"])
    app["#search"].fill("mrn 8")
    expect(app.rows).to_have_count(0)
