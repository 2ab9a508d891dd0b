"""Correcting by mouse, keyboard and touch. Each edit is checked in the workspace's files."""

import io
import re

import numpy as np
import pytest
from browsing import near
from helpers import REPOSITORY, Scripted, noise, read, write_dicom
from PIL import Image
from playwright.sync_api import expect
from pycocotools import mask as coco_mask
from serving import MARKUP, examiner_of, png

import dinodental

SIGNED = {"by": "Ada", "at": "2026-01-02T03:04:05Z"}


def names_of(marks):
    return [mark["tooth"] for mark in marks if mark["state"] != "rejected"]


def test_corrections_by_mouse(app):
    expect(app.listed).to_have_text(["Caries 90% on 36", f"{MARKUP} 60% on 37"])
    app["#findings .accept"].first.click()
    app["#findings .reject"].last.click()
    verdicts = [(finding["state"], finding["by"]) for finding in app.stored()["findings"]]
    assert verdicts == [("accepted", "Ada"), ("rejected", "Ada"), ("proposed", "")]
    app.click((50, 120))
    app["#class"].select_option(MARKUP)
    app["#tooth"].select_option("35")
    expect(app.listed.first).to_have_text(f"{MARKUP} on 35")
    app.move_chosen(150, 50)
    app.drag_on_screen(*app.handle_path(app["#view .handle"].nth(2), (10, 10)))
    moved = app.stored()["findings"][0]
    assert (moved["box"], moved["tooth"], moved["origin"]) == (near(190, 160, 220, 190), "37", "corrected")

    app.draw_box(90, 190, 70, 160)
    app["#outline"].click()
    app.click((300, 20), (340, 20), (320, 60), (300, 20))
    app.move_chosen(10, 20)
    *_, box, outline = app.stored()["findings"]
    assert (box["box"], box["tooth"], box["origin"]) == (near(70, 160, 90, 190), "36", "drawn")
    assert np.ravel(outline["outline"]).tolist() == near(310, 40, 350, 40, 330, 80) and outline["tooth"] is None

    app.click((30, 190))
    app["#tooth"].select_option("37")  # which the other tooth has
    assert names_of(app.stored()["teeth"]) == ["37", "36"]
    assert [finding["tooth"] for finding in app.stored()["findings"]] == ["36", "36", "36", "37", None]
    assert app["b, i:not([style])"].count() == 0


def test_corrections_by_keyboard_and_touch(app):
    app.press("j", "a", "j", "x", "k", "c", "ArrowDown", "Enter", "t", "ArrowUp", "Enter")
    first, second, _ = app.stored()["findings"]
    assert (first["class"], first["tooth"], first["state"], second["state"]) == (MARKUP, "35", "accepted", "rejected")
    app.press("Shift+ArrowRight", "Control+Shift+ArrowDown")
    x0, y0, x1, y1 = app.stored()["findings"][0]["box"]
    assert x0 > 40 and (y0, x1 - x0) == pytest.approx((110, 20), abs=0.02) and y1 > 130
    app.press("Control+z", "Control+z", "b", "Enter")
    first, *_, drawn = app.stored()["findings"]
    assert first["box"] == [40, 110, 60, 130] and np.reshape(drawn["box"], (2, 2)).mean(0).tolist() == near(192, 144)

    app.page.touchscreen.tap(*app.at(50, 120))
    app.touch(*([point] for point in app.handle_path(app["#view .move"], (30, 40))))
    assert app.stored()["findings"][0]["box"] == near(70, 150, 90, 170)
    app["#outline"].tap()
    expect(app["#hint"]).to_be_visible()
    app.touch(*([app.at(*point)] for point in ((300, 40), (340, 40), (340, 80), (300, 80))))
    expect(app.listed).to_have_count(4)
    assert app.stored()["findings"][-1]["box"] == near(300, 40, 340, 80)
    (x, y), width, revision = app.at(100, 220), app["#photo"].bounding_box()["width"], app.stored()["revision"]
    app.touch([(x - 30, y), (x + 30, y)], [(x - 45, y), (x + 45, y)], [(x - 60, y), (x + 60, y)])
    assert app["#photo"].bounding_box()["width"] == pytest.approx(2 * width, rel=0.02)
    assert app.at(100, 220) == near(x, y) and app.stored()["revision"] == revision

    app.press("1", "i")
    app["#contrast"].fill("2")
    assert app["#photo"].bounding_box()["width"] == pytest.approx(384)
    expect(app["#frame"]).to_have_css("filter", "invert(1) brightness(1) contrast(2)")


def test_a_drag_on_a_chosen_mark_pans(app):
    for choose, within in ((app["#chart"].get_by_text("36"), (90, 170)), (app.listed.first, (42, 112))):
        choose.click()
        x, y = app.at(*within)
        app.drag_on_screen((x, y), (x + 15, y + 10), (x + 30, y + 20))
        assert app.at(*within) == near(x + 30, y + 20)
    assert app.stored()["revision"] == 0


def test_points_are_dragged_added_and_deleted(app):
    def points():
        return np.ravel(app.stored()["teeth"][1]["outline"]).tolist()

    app.press("e")
    app.click((200, 180))
    app.drag((230, 200), (240, 210), (250, 230))
    assert points() == near(130, 100, 230, 100, 250, 230, 130, 200)
    app.click((130, 160))
    app.drag((190, 100), (190, 90), (190, 70))
    assert points() == near(130, 100, 190, 70, 230, 100, 250, 230, 130, 200, 130, 160)
    app.press("Delete", "Delete")
    app.click((130, 200))
    app["#hint button"].click()
    assert points() == near(130, 100, 230, 100, 250, 230, 130, 160)
    tooth = app.stored()["teeth"][1]
    assert (tooth["box"], tooth["state"], tooth["origin"]) == (near(130, 100, 250, 230), "accepted", "corrected")


def test_a_point_of_a_dense_outline_moves_only_its_surroundings(server, window):
    angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    ring = np.round(np.column_stack([200 + 60 * np.cos(angles), 150 + 60 * np.sin(angles)]), 2).tolist()
    server.add("a.png", findings=[{"class": "Caries", "box": [140, 90, 260, 210], "outline": [ring]}])
    app = window()
    app.press("j", "e")
    assert 20 < app["#view .handle"].count() < 60
    app.drag((260, 150), (270, 150), (290, 150))
    (after,) = app.stored()["findings"][0]["outline"]
    assert [point for point in after if point not in ring] == [near(290, 150)]
    assert all(point in after for point in ring if point[0] < 255)


def test_the_brush_adds_and_erases_what_it_covers(app, server):
    app.click((200, 180))
    app.press("f")
    radius = float(app["#hint input"].input_value()) / 2 / (app.at(1, 0)[0] - app.at(0, 0)[0])
    app.drag((220, 150), (260, 150), (300, 150))
    app.press("g")
    app.click((160, 170))  # a hole
    app.drag((270, 120), (270, 150), (270, 180))  # which cuts the end off
    tooth = app.stored()["teeth"][1]
    assert len(tooth["outline"]) == 3 and tooth["box"] == near(130, 100, 300 + radius, 200)

    server.change(app.open_id, reviewed=SIGNED)
    (annotation,) = read(server.folder).records[0].annotations
    y, x = np.mgrid[:288, :384] + 0.5
    expected = (abs(x - 180) < 50) & (abs(y - 150) < 50) | (np.hypot(x - x.clip(220, 300), y - 150) < radius)
    expected &= (np.hypot(x - 160, y - 170) > radius) & (abs(x - 270) > radius)
    assert (coco_mask.decode(annotation.outline) != expected).sum() < 0.01 * expected.sum()


def test_a_turned_image_is_examined_again_and_keeps_what_was_drawn(server, window):
    (key,) = server.add("a.png")
    app = window()
    first = np.asarray(Image.open(server.folder / f"images/{key}.png"))
    app.draw_box(300, 20, 340, 50)
    box = np.round(app.stored()["findings"][-1]["box"]).astype(int)
    painted = np.zeros((288, 384), bool)
    painted[box[1] : box[3], box[0] : box[2]] = True
    expected = np.dstack([first, painted])
    for button, turn in (("mirror", np.fliplr), ("turn-right", lambda a: np.rot90(a, -1)), ("mirror", np.fliplr)):
        expected, revision = turn(expected), app.stored()["revision"]
        app[f"#{button}"].click()
        app.answer("Turn it")
        expect(app["#notice"]).to_be_hidden()
        expect(app["#mirror"]).to_be_enabled()
        expect(app["#photo"]).to_have_js_property("naturalWidth", expected.shape[1])
        shown = Image.open(io.BytesIO(server.client.get(f"images/{key}/picture").content))
        assert np.array_equal(shown, expected[..., :3]) and app.stored()["revision"] == revision + 1
        drawn, *proposed = app.stored()["findings"]
        rows, columns = np.nonzero(expected[..., 3])
        assert drawn["box"] == near(columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
        assert proposed and {finding["state"] for finding in proposed} == {"proposed"}
    assert len(list(server.folder.glob("images/*"))) == 2  # as it came, and as it is now


def test_the_sides_are_marked_and_a_headers_turn_with_the_picture(server, window, tmp_path):
    def marked():
        expect(app["#marks .side"]).to_have_count(2)
        right, left = (side.bounding_box()["x"] for side in app["#marks .side"].all())
        return app["#marks .side"].first.text_content(), "left" if right < left else "right"

    server.add("a.png")
    file = write_dicom(tmp_path / "b.dcm", noise(384, 288)[..., 0].copy(), PatientOrientation=["R", "F"])
    server.client.post("images", files={"image": ("b.dcm", file.read_bytes())})
    app = window()
    app.open("a.png")
    assert marked() == ("Rassumed", "left")
    app.open("b.dcm")
    assert marked() == ("R", "right")
    app["#mirror"].click()
    expect(app["#photo"]).to_have_attribute("src", re.compile("turn=4"))
    assert marked() == ("R", "left")


def test_a_tooth_that_is_drawn_again_in_a_photo_keeps_its_row_and_findings(serve, window, monkeypatch):
    teeth = [([20 + 80 * place, top, 95 + 80 * place, top + 90], 1, 0.9) for place in range(3) for top in (40, 140)]
    model = Scripted(monkeypatch, "run", ["Caries", "Tooth"], [*teeth, ([120, 60, 140, 80], 0, 0.9)]).model
    server = serve(examiner_of(model))
    server.add("a.png")
    app = window(on=server)
    app["#drawn"].select_option(label="Tooth")
    app.click((160, 110))
    app.press("x")
    expect(app.listed).to_have_text(["Caries 90%", "Tooth T2"])
    app.draw_box(102, 42, 173, 128)
    app.draw_box(262, 42, 335, 128)
    expect(app["#chart > div"]).to_have_text(["T1T2T3T7", "T4T5T6"])
    expect(app.listed.first).to_have_text("Caries 90% on T2")


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_drawn_tooth_is_numbered_by_where_it_is(serve, window, monkeypatch, mirrored):
    def box(place, top):
        left = 384 - 60 * place - 70 if mirrored else 60 * place + 20
        return [left, top, left + 50, top + 90]

    numbers = [str(10 * quadrant + place) for quadrant in (1, 2, 3, 4) for place in range(1, 9)]
    server = serve(examiner_of(Scripted(monkeypatch, "run", numbers, [(box(0, 40), 0, 0.9)]).model))
    present = {"24": box(0, 40), "28": box(4, 40), "34": box(0, 140), "36": box(2, 140), "37": box(3, 140)}
    server.add("a.png", teeth=[{"class": "Tooth", "tooth": name, "box": own} for name, own in present.items()])
    app = window(on=server)
    for place, top in ((5, 40), (2, 40), (4, 140)):
        app.draw_box(*box(place, top))
    assert names_of(app.stored()["teeth"])[5:] == ["29", "26", "38"]
    expect(app["#chart > div"].first).to_contain_text("272829")


def test_an_accepted_tooth_differs_from_a_proposed_one_on_any_background(server, window):
    pixels = np.zeros((288, 384, 3), np.uint8)
    pixels[150:] = 255
    entry = server.client.post("images", files={"image": ("a.png", png(pixels=pixels))}).json()
    server.change(entry["id"], findings=[])  # whose names would cover the edge
    app = window()
    expect(app["#review"]).to_be_enabled()

    def edges():
        """The tooth's upper edge, which is on black, and its lower, which is on white."""
        clips = [{"x": x, "y": y - 4, "width": 40, "height": 8} for x, y in (app.at(195, 100), app.at(195, 200))]
        return [
            np.asarray(Image.open(io.BytesIO(app.page.screenshot(clip=clip))).convert("RGB"), int) for clip in clips
        ]

    proposed = edges()
    app.press("k", "a", "Escape")
    for background, before, after in zip((0, 255), proposed, edges(), strict=True):
        assert min(abs(edge - background).max((0, 2)).mean() for edge in (before, after)) > 70
        assert abs(before - after).max((0, 2)).min() > 40  # all along it


def test_j_goes_on_a_click_narrows_and_arrows_stay_in_a_list(app):
    app.press("j", "j", "j", "x", "j")
    expect(app["#tooth"]).to_have_value("37")
    app.press("Escape")
    app.click((200, 180))
    expect(app["#heading"]).to_contain_text("Findings on 37")
    expect(app.listed).to_have_text([f"{MARKUP} 60% on 37"])
    app["#drawn"].focus()
    app.press("ArrowDown", "ArrowDown", "Enter")
    expect(app["#drawn option:checked"]).to_have_text("Tooth")
    expect(app.name).to_have_text("a.png")


def test_whole_images_get_their_classes(serve, window):
    model = dinodental.load(REPOSITORY / "tests/released/multilabel")
    first, second, *_ = model.classes
    server = serve(examiner_of(model))
    server.add("a.png", findings=[{"class": first, "score": 0.9}, {"class": second, "score": 0.1, "passes": False}])
    app = window(on=server)
    app["#findings .reject"].click()
    app["#missed"].select_option(second)
    app.sign()
    expect(app["#tally"]).to_have_text("1 of 1 reviewed")
    dataset = read(server.folder)
    assert dataset.tasks == ("multilabel",) and [dataset.names[tag] for tag in dataset.records[0].tags] == [second]
