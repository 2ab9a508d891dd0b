"""A signature covers exactly what its reader saw."""

from helpers import objects_of, read
from playwright.sync_api import expect
from serving import MARKUP, png

# Presses R again at the very moment when the next image has its picture and its findings.
SECOND_PRESS = """() => new Promise((resolve) => {
  const poll = () => {
    const [name, photo] = ["name", "photo"].map((id) => document.getElementById(id));
    if (name.textContent !== "b.png" || !photo.naturalWidth || !document.querySelector("#findings li")) {
      return requestAnimationFrame(poll);
    }
    requestAnimationFrame(() => resolve(document.body.dispatchEvent(new KeyboardEvent("keydown", R))));
  };
  const R = { key: "r", bubbles: true };
  for (const _ of [1, 2]) document.body.dispatchEvent(new KeyboardEvent("keydown", R));
  poll();
})"""


def signers(server):
    return {name: review["reviewed"]["by"] for name, review in server.on_disk().items() if review["reviewed"]}


def states(review):
    return [finding["state"] for finding in review["findings"]]


def test_nothing_is_signed_until_it_has_been_shown(server, window):
    *_, last = server.add("a.png", "b.png", "c.png")
    app, held = window(), []
    app.page.route(f"**/{last}/picture*", lambda route: held.append(route))
    expect(app["#review"]).to_be_enabled()
    app.page.evaluate(SECOND_PRESS)
    expect(app["#review"]).to_be_enabled()
    assert signers(server) == {"a.png": "Ada"}
    expect(app.name).to_have_text("b.png")

    app.open("c.png")
    for _ in range(2):  # which are a second apart, and so longer than a glance
        app.page.wait_for_event("request", lambda request: "since=" in request.url)
    app.press("r")
    expect(app["#review"]).to_be_disabled()
    held[0].continue_()
    expect(app["#review"]).to_be_enabled()
    assert signers(server) == {"a.png": "Ada"}


def test_proposals_that_the_slider_hides_are_counted_and_asked_about(app, server):
    app["#threshold"].fill("0.95")
    app.open("b.png")
    expect(app["#withheld"]).to_contain_text("2 proposals hidden")
    expect(app["#findings"]).to_have_text("2 proposals hidden by the threshold")
    expect(app.rows.locator(".caption")).to_have_text(["2 hidden", "2 hidden"])
    app.sign()
    expect(app["dialog.question[open]"]).to_contain_text("hides 2 proposals")
    app.press("r", "Enter")
    expect(app.listed).to_have_count(2)
    assert not signers(server)

    app["#threshold"].fill("0.7")
    app["#review"].click()
    app.answer("Sign without them")
    expect(app.name).to_have_text("a.png")
    assert states(app.stored("b.png")) == ["accepted", "proposed", "proposed"]
    app.open("b.png")
    app.press("p")
    expect(app["#sheet"]).to_contain_text("1 proposal left out at the signing")


def test_hidden_classes_are_shown_before_they_are_signed(app, server):
    app.page.get_by_role("checkbox", name="Caries").uncheck()
    app.sign()
    expect(app["#notice"]).to_contain_text("Some findings were hidden")
    assert not signers(server)
    app.sign()
    expect(app["#tally"]).to_have_text("1 of 2 reviewed")
    (labels,) = objects_of(read(server.folder)).values()
    assert [name for name, _ in labels] == ["36", "37", "Caries", MARKUP]


def test_a_patient_code_stays_with_its_image_while_a_file_is_added(app, server):
    held = []
    app.page.route("**/images", lambda route: held.append(route))
    with app.page.expect_request("**/images"):
        app.upload({"new.png": png(9)})
    app["#patient"].click()
    app.page.keyboard.type("ab")
    app.page.unroute_all(behavior="ignoreErrors")
    expect(app["#uploads"]).to_contain_text("1 added")
    app.page.keyboard.type("r-x1")
    expect(app["#patient"]).to_be_focused()
    app.reload()
    expect(app["#patient"]).to_have_value("abr-x1")
    assert app.stored()["patient"] == "abr-x1" and not app.stored("new.png")["patient"] and not signers(server)


def test_an_edit_needs_a_name_and_takes_the_signature_off(server, window):
    server.add("a.png", reviewed={"by": "Dr A", "at": "2026-01-02T03:04:05Z"})
    app = window(reader="")
    app["#patient"].fill("p1")
    app.press("Enter")
    expect(app["#review-note"]).to_contain_text("Reviewed by Dr A")
    app.draw_box(300, 20, 340, 60)
    app.answer("Cancel")
    assert app.stored()["reviewed"] and len(app.stored()["findings"]) == 3
    app.draw_box(300, 20, 340, 60)
    app.page.keyboard.type("Dr <i>B\n")
    expect(app["#notice"]).to_contain_text("signature of Dr A is off")
    assert app.stored()["reviewed"] is None and app.stored()["findings"][-1]["by"] == "Dr <i>B"
    expect(app["#tally"]).to_have_text("0 of 1 reviewed")
    app.press("Control+z")
    assert app.stored()["reviewed"] is None and len(app.stored()["findings"]) == 3


def test_an_unfinished_outline_is_finished_or_asked_about(app):
    app.press("d")
    app.click((300, 20), (340, 20))
    app.press("ArrowRight")
    app.answer("Go on drawing")
    app.click((340, 60), (300, 60))
    app["#review"].click()
    expect(app.name).to_have_text("b.png")
    review = app.stored()
    assert review["reviewed"] and len(review["findings"][-1]["outline"][0]) == 4


def test_undo_takes_a_corner_and_stops_at_the_images_start(app, server):
    app.sign()
    expect(app.name).to_have_text("b.png")
    app.settle()
    app.draw_box(250, 20, 280, 60)
    app.press("d")
    app.click((300, 20), (340, 20), (340, 60), (360, 90))
    app.press("Control+z", "Enter")
    *_, box, outline = app.stored("b.png")["findings"]
    assert box["origin"] == "drawn" and len(outline["outline"][0]) == 3
    app.page.keyboard.down("Control")
    for _ in range(8):
        app.page.keyboard.down("z")
    app.page.keyboard.up("Control")
    assert len(app.stored("b.png")["findings"]) == 3 and signers(server) == {"a.png": "Ada"}
    expect(app.name).to_have_text("b.png")
    app.press("Control+Shift+z", "Control+y")
    assert app.stored("b.png")["findings"][-2:] == [box, outline]

    app.open("a.png")
    app["#undo"].click()
    assert states(app.stored()) == ["proposed"] * 3 and not signers(server)


def test_a_stale_window_does_not_sign_and_windows_follow_each_other(app, server, window):
    other = window("Ben")
    app.page.route("**/images?*", lambda route: route.fulfill(status=500, json={}))  # so it hears of no change
    other["#findings .reject"].first.click()
    other.stored()
    app.sign()
    expect(app["#notice"]).to_contain_text("Not signed")
    expect(app["#findings li"]).to_have_class(["rejected", "proposed"])
    expect(app.name).to_have_text("a.png")
    expect(app["#tally"]).to_have_text("0 of 2 reviewed")
    app.page.unroute_all(behavior="ignoreErrors")

    other.draw_box(300, 20, 340, 60)
    expect(app.listed).to_have_count(3)
    app.sign()  # which may have been meant for what was there a moment ago
    expect(app["#notice"]).to_contain_text("Another window has changed")
    assert not signers(server)
    app.sign()
    expect(other["#review-note"]).to_contain_text("Reviewed by Ada")
    expect(other["#tally"]).to_have_text("1 of 2 reviewed")
