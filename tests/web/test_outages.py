"""Work is kept through outages, reloads and other windows' changes."""

import os
import random

import pytest
from browsing import near
from playwright.sync_api import expect
from serving import png


def test_edits_made_while_the_server_is_away_are_merged(app, server, window):
    other = window("Ben")
    app.cut_off()
    for left in (250, 280, 310, 340):
        app.draw_box(left, 220, left + 20, 260)
    app.click((50, 120))
    app.move_chosen(20, 30)
    expect(app.saved).to_have_text("Not saved: trying again")
    other["#findings .reject"].first.click()
    other["#findings .accept"].last.click()
    other.stored()
    app.page.reload()
    app.cut_off(False)
    expect(app["#conflict div"]).to_contain_text(["accepted by Ada", "rejected by Ben"])
    expect(app["#conflict svg"]).to_have_count(2)
    expect(other.listed).to_have_count(6)
    app.sign()
    expect(app["#notice"]).to_contain_text("Choose between")
    app["#conflict"].get_by_text("Keep mine").click()
    moved, accepted, _, *drawn = app.stored()["findings"]
    assert (moved["box"], moved["state"], accepted["by"]) == (near(60, 140, 80, 160), "accepted", "Ben")
    assert [finding["box"][0] for finding in drawn] == near(250, 280, 310, 340)


def test_two_teeth_with_one_number_conflict_and_a_turn_takes_waiting_edits_along(app, window):
    other = window("Ben")
    app.cut_off()
    for own, top in ((app, 100), (other, 110)):
        own["#drawn"].select_option(label="Tooth")
        own.draw_box(0, top, 18, 200)
    other.stored()
    app.cut_off(False)
    app["#conflict"].get_by_text("Keep theirs").click()
    assert [(tooth["tooth"], tooth["by"]) for tooth in app.stored()["teeth"][2:]] == [("35", "Ben")]

    app.cut_off()
    app["#drawn"].select_option("Caries")
    app.draw_box(300, 220, 340, 260)
    other["#mirror"].click()
    other.answer("Turn it")
    expect(other["#marks .tooth"]).to_have_count(2)
    app.cut_off(False)
    assert app.stored()["findings"][-1]["box"] == near(44, 220, 84, 260)


def test_an_answer_that_is_lost_loses_no_undo(app, server):
    app.page.route("**/images/*", lambda route: route.fetch() and route.abort())
    app["#findings .reject"].first.click()
    expect(app.saved).to_have_text("Not saved: trying again")
    app.press("Control+z")
    server.change(app.open_id, patient="p1")
    app.page.unroute_all(behavior="ignoreErrors")
    assert (app.stored()["findings"][0]["state"], app.stored()["patient"]) == ("proposed", "p1")


def test_the_page_says_that_the_server_is_away_and_loads_when_it_is_back(app, server):
    server.stop()
    try:
        app["#findings .reject"].first.click()
        app.press("ArrowRight")
        expect(app["#trouble"]).to_contain_text("The server is away")
        expect(app["#problem"]).to_contain_text("when the server is back")
        with app.page.expect_event("requestfailed", lambda request: request.method == "POST"):
            app.upload({"new.png": png(9)})
        app["#search"].focus()
    finally:
        server.start()
    expect(app.listed).to_have_count(2)
    expect(app["#photo"]).to_have_js_property("naturalWidth", 384)
    expect(app["#uploads summary:visible"]).to_have_text(["1 added"])
    expect(app["#trouble"]).to_be_hidden()
    assert app.stored()["findings"][0]["state"] == "rejected"


def test_a_damaged_review_is_listed_and_restored(app, server):
    app["#findings .reject"].first.click()
    good = app.stored()
    (path,) = (path for path in server.folder.glob("reviews/*") if "a.png" in path.read_text())
    path.write_text(path.read_text()[:100])
    app.page.reload()
    expect(app.rows.filter(has_text="a.png")).to_contain_text("Damaged")
    expect(app["#damage"]).to_contain_text("Invalid JSON")
    app["#damage button"].click()
    expect(app["#findings li"]).to_have_class(["rejected", "proposed"])
    assert app.stored() == good


# The outlines on the picture, with the state of each. With `press`, R is pressed at that very moment.
SHOWN = """(press) => {
  const marks = [...document.querySelectorAll("#marks :is(.tooth, .finding):not(.rejected)")];
  const shown = marks.map((mark) => [mark.firstChild.getAttribute("d"), mark.classList.contains("accepted")]);
  if (press) document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "r", bubbles: true }));
  return shown;
}"""


def boxes_shown(window, press=False):
    """The marks of these tests are all boxes."""
    corners = [
        ([float(value) for value in path[1:-1].split()], state) for path, state in window.page.evaluate(SHOWN, press)
    ]
    return sorted(((*own[:2], *own[4:6]), is_accepted) for own, is_accepted in corners)


def boxes_standing(review):
    def stands(mark):
        return mark["state"] == "accepted" or (
            mark["state"] == "proposed" and mark["passes"] and not review["reviewed"]
        )

    marks = filter(stands, review["teeth"] + review["findings"])
    return sorted((tuple(mark["box"]), mark["state"] == "accepted") for mark in marks)


@pytest.mark.parametrize("seed", range(int(os.environ.get("PAGE_SEEDS", 1))))
def test_any_sequence_ends_with_the_disk_equal_to_the_pages(server, window, seed):
    server.add("a.png")
    rng, windows, seen = random.Random(seed), {name: window(name) for name in ("Ada", "Ben")}, []

    def sign(own, name):
        expect(own["#review"]).to_be_enabled()
        seen.append((name, [box for box, _ in boxes_shown(own, press=True)]))
        expect(own["#review"]).to_be_enabled()

    def is_signed():
        """A signature on disk must be of marks that were on its reader's screen at a press of R."""
        review = server.on_disk()["a.png"]
        signature = review["reviewed"]
        assert not signature or (signature["by"], [box for box, _ in boxes_standing(review)]) in seen
        return signature

    def draw(own, name):
        x, y = rng.randrange(20, 340), rng.randrange(210, 250)
        own.draw_box(x, y, x + 20, y + 20)

    def reload(own, name):
        own.page.reload()
        own.cut_off(False)
        own.settle()

    def settle_conflicts(own, name):
        own.page.evaluate("(side) => document.querySelectorAll('#conflict button')[side]?.click()", rng.randrange(2))

    def keys(*last):
        return lambda own, name: own.press(*"j" * rng.randrange(1, 3), *last)

    edits = [draw, keys("a"), keys("x"), keys("Shift+ArrowDown"), keys("Control+z"), keys("Control+z", "Control+y")]
    others = [sign, sign, reload, settle_conflicts, *[lambda own, name: own.cut_off(not own.is_cut_off)] * 2]
    for _ in range(45):
        name = rng.choice(list(windows))
        rng.choice(edits + others)(windows[name], name)
        is_signed()

    for own in windows.values():
        own.cut_off(False)
        while own["#saved:text-is('Saved'), #conflict:not([hidden])"].first.wait_for() or own["#conflict"].is_visible():
            settle_conflicts(own, None)
    server.change(server.client.get("images").json()["changed"][0]["id"], patient="last")
    for own in windows.values():
        expect(own["#patient"]).to_have_value("last")
        assert boxes_shown(own) == boxes_standing(own.stored())
    for _ in range(2):  # the first may only show what the other window changed
        sign(windows["Ada"], "Ada")
    assert is_signed() and server.on_disk()["a.png"]["revision"] > 5
