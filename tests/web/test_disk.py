"""The page of ``predict``, driven in Chromium from disk."""

import pytest
from helpers import Scripted, config, model_of, noise, write
from playwright.sync_api import expect
from serving import CLASSES, LESIONS, MARKUP, TEETH

from dinodental.api.predicting import predict_folder


@pytest.fixture
def page(tabs, tmp_path, monkeypatch):
    for name in ("a.png", 'b"<img src=x>#.png'):
        write(tmp_path / "in" / name, noise(384, 288))
    write(tmp_path / "in/white.png", noise(384, 288) | 255)
    Scripted(monkeypatch, "run", CLASSES, TEETH + LESIONS)
    predict_folder("run", [tmp_path / "in"], tmp_path / "out")
    page = tabs.take()
    page.context.set_offline(True)
    page.goto((tmp_path / "out/index.html").as_uri())
    yield page
    page.context.set_offline(False)


def overlap(a, b):
    """By more than the dark edge round the letters."""
    sides = (("x", "width"), ("y", "height"))
    return all(min(a[at] + a[side], b[at] + b[side]) - max(a[at], b[at]) > 6 for at, side in sides)


def test_the_controls_change_what_is_shown(page):
    drawn, listed = page.locator("#marks .finding"), page.locator("#findings li")
    page.get_by_title("a.png").first.click()
    expect(listed).to_have_text(["Caries 90% on 36", f"{MARKUP} 60% on 37"])
    expect(page.locator(".side")).to_have_text(["Rassumed", "Lassumed"])
    expect(page.locator("header")).to_contain_text("not a diagnosis")
    for level, count in (("0.1", 3), ("0.7", 1), ("0.1", 3)):
        page.fill("#threshold", level)
        expect(drawn).to_have_count(count)
    first, second = (name.bounding_box() for name in drawn.locator("text").all()[1:])
    assert not overlap(first, second)  # the names of two neighbours
    numbers = [text.bounding_box() for text in page.locator("#marks .tooth text").all()]
    assert not any(overlap(number, name.bounding_box()) for number in numbers for name in drawn.locator("text").all())
    page.get_by_role("checkbox", name="Caries").uncheck()
    expect(drawn).to_have_text([f"{MARKUP} 60%"])
    page.get_by_role("checkbox", name="Caries").check()

    whole = page.get_attribute("#view", "viewBox")
    page.locator("#chart").get_by_text("37").click()
    expect(listed).to_have_text([f"{MARKUP} 60% on 37", "Caries 20% on 37"])
    expect(page.locator("#marks .chosen")).to_have_text("37")
    assert page.get_attribute("#view", "viewBox") != whole
    tooth = page.locator("#marks .chosen path").first
    before = tooth.bounding_box()
    x, y = round(before["x"] + before["width"] / 2), round(before["y"] + before["height"] / 2)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 40, y)
    page.mouse.up()
    assert tooth.bounding_box() == pytest.approx({**before, "x": before["x"] + 40}, abs=1)
    page.keyboard.press("0")
    box = page.locator("#marks .tooth").first.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] - 10)
    expect(page.locator("#chart .chosen")).to_have_text("36")
    page.get_by_label("Universal numbers").check()
    expect(listed).to_have_text(["Caries 90% on 19"])

    page.keyboard.press("o")
    expect(page.locator("#marks g")).to_have_count(0)
    page.get_by_title("a.png").first.click()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#name")).to_have_text('b"<img src=x>#.png')
    assert page.locator("b, img[src=x]").count() == 0

    page.locator("#images .unfamiliar").click()
    page.fill("#threshold", "1")
    expect(page.locator("#unfamiliar")).to_contain_text("blank")
    expect(page.locator("#findings")).to_have_text("2 proposals hidden by the threshold")
    expect(page.locator("#images [aria-current=true] .caption")).to_contain_text("Unfamiliar")
    page.click("#sheet-open")
    expect(page.locator("#sheet")).to_contain_text("blank")


def test_the_slider_shows_what_is_in_force_and_no_image_is_skipped(tabs, tmp_path, monkeypatch):
    images = [write(tmp_path / f"in/{number}.png", noise(384, 288, number)) for number in range(4)]
    own = Scripted(monkeypatch, "run", ["Caries"], [(box, 0, 0.9) for box, *_ in LESIONS])
    scores = iter([(0.9, 0.1, 0.1), (0.6, 0.6, 0.6), (0.8, 0.7, 0.1), (0.1, 0.1, 0.1)])  # which sort otherwise at 85%
    own.model = model_of(lambda image: own.outputs | {"scores": next(scores)}, "detect", config({}), ["Caries"])
    predict_folder("run", images, tmp_path / "out")
    page = tabs.take()
    page.goto((tmp_path / "out/index.html").as_uri())
    for number, name in enumerate(["1.png", "2.png", "0.png", "3.png"], 1):
        expect(page.locator("#title")).to_have_text(f"{name}{number} of 4")
        page.fill("#threshold", "0.85")
        page.locator("#next").click(force=True)
    expect(page.locator("#findings")).to_have_text("No findings")
    page.click("#reset")
    expect(page.locator("#threshold")).to_have_value("0.5")
    expect(page.locator("#level")).to_contain_text("50%")


def test_the_chart_of_counted_teeth_has_a_row_an_arch(tabs, tmp_path, monkeypatch):
    teeth = [([20 + 80 * place, top, 95 + 80 * place, top + 90], 0, 0.9) for place in range(3) for top in (40, 140)]
    Scripted(monkeypatch, "run", ["Tooth"], teeth)
    predict_folder("run", [write(tmp_path / "a.png", noise(384, 288))], tmp_path / "out")
    page = tabs.take()
    page.goto((tmp_path / "out/index.html").as_uri())
    expect(page.locator("#chart > div")).to_have_text(["T1T2T3", "T4T5T6"])
    expect(page.locator("#findings")).to_have_text("This model looks for teeth only")
