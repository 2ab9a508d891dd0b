"""Millimetres, the ruler and the outbox on the page."""

from partners import radiograph
from playwright.sync_api import expect
from serving import png


def test_sizes_and_the_ruler_follow_an_unequal_spacing_through_a_turn(server, window, tmp_path):
    content = radiograph(tmp_path / "a.dcm", ImagerPixelSpacing=[0.1, 0.25]).read_bytes()
    answer = server.client.post("predict", files={"image": ("a.dcm", content)}).json()
    caries = next(finding for finding in answer["findings"] if finding["class"] == "Caries")
    assert (caries["size_mm"], caries["area_mm2"], answer["spacing_mm"]) == ([5, 2], 10, [0.25, 0.1])
    for name, file in (("a.dcm", content), ("b.png", png())):
        server.client.post("images", files={"image": (name, file)})
    app = window()
    app.open("a.dcm")
    expect(app.listed.first).to_have_text("Caries 90% on 36, 5.0 × 2.0 mm")
    app.press("m")
    expect(app["#ruler-help"]).to_contain_text("at the detector")
    app.drag((100, 60), (124, 140))  # 6 mm across and 8 down
    expect(app["#view text"]).to_have_text("10.0 mm")
    app["#turn-right"].click()
    expect(app["#photo"]).to_have_attribute("width", "288")
    expect(app["#view text"]).to_have_count(0)
    app.settle()
    app.drag((60, 100), (140, 124))
    expect(app["#view text"]).to_have_text("10.0 mm")
    app.open("b.png")
    expect(app.listed.first).to_have_text("Caries 90% on 36")
    expect(app["#ruler, #ruler-help, #size-note"].filter(visible=True)).to_have_count(0)


def test_the_page_says_what_waits_and_why(server, window):
    state = {"delays": ["Not yet sent: 1 report. PACS cannot be reached."], "problems": ["<b>a.png: is damaged."]}
    app = window()
    expect(app["#outbox"]).to_be_hidden()
    app.page.route("**/clinic", lambda route: route.fulfill(json=state))
    app.reload()
    expect(app["#outbox li"]).to_be_visible()
    expect(app[".clinic li"]).to_have_text([*state["delays"], *state["problems"]])
