"""Reading blind, settling, a box that becomes an outline, and the models."""

import numpy as np
from browsing import near
from playwright.sync_api import expect

from dinodental.modeling import outlining
from dinodental.server.loop.ledger import CurvePoint, Judgement, KnownModel, Ledger, Row


def test_a_blind_reading_is_settled_with_a_colleagues(server, window):
    server.add("a.png")
    ana = window("Ana")
    ana.sign()
    expect(ana["#reopen"]).to_be_visible()
    ben = window("Ben")
    for is_blind in (True, False):
        with ben.page.expect_event("load"):
            ben["#blind"].click()
        ben.settle()
        if is_blind:
            expect(ben["#findings"]).to_have_text("Not labelled yet")
            expect(ben["#marks g"]).to_have_count(ben["#marks g.side"].count())
            expect(ben.rows).to_contain_text("You have not read it")
            ben.draw_box(41, 111, 61, 131)
            expect(ben.saved).to_have_text("Saved")
            ben.sign()
            expect(ben.rows).to_contain_text("You have read it")
    assert server.on_disk()["a.png"]["reviewed"]["by"] == "Ana"
    ben["#readings"].click()
    expect(ben["dialog.question[open] label"]).to_contain_text(["run: ", "Ana: ", "Ben: 1 Caries"])
    ben.answer("Settle")
    expect(ben.listed).to_contain_text(["Caries on 36", "on 37, only by Ana"])
    assert [mark["state"] for mark in ben.stored()["findings"]] == ["accepted", "proposed"]


def test_a_box_becomes_an_outline_and_a_click_refines_it(serve, window, monkeypatch):
    def outline(image, box, clicks):
        prompts.append(clicks)
        return [np.array([box[:2], (box[2], box[1]), box[2:]])]

    prompts = []
    monkeypatch.setattr(outlining, "load_sam", lambda: None)
    monkeypatch.setattr(outlining, "Outliner", lambda *_: outline)
    server = serve(None)
    server.client.post("classes", json={"task": "instance", "names": ["Caries"]})
    server.add("a.png")
    app = window(on=server)
    app.press("s")
    app.drag((100, 100), (200, 200))
    expect(app.listed).to_have_count(1)
    app.click((180, 120), (120, 180))
    app.sign()  # which waits for both
    expect(app["#reopen"]).to_be_visible()
    (mark,) = app.stored()["findings"]
    assert mark["box"] == near(100, 100, 200, 200) and len(mark["outline"][0]) == 3
    assert [[is_on for *_, is_on in clicks] for clicks in prompts] == [[], [False], [False, True]]


def test_the_models_are_shown_with_their_scores_and_a_training_can_be_stopped(serve, window):
    server = serve(None)
    server.client.post("classes", json={"task": "detect", "names": ["Caries"]})
    server.add(*(f"{number}.png" for number in range(8)), reviewed={"by": "Ana", "at": "2026-01-02T03:04:05Z"})
    server.stop()
    curve = [CurvePoint(model="model-1", labelled=20, score=10), CurvePoint(model="model-2", labelled=40, score=14)]
    rows = [Row(name="All classes", before=10, after=14, interval=(-1, 9))]
    facts = {"against": "", "verdict": "undecided", "text": "<b>Why</b>", "images": 2, "measure": "box AP"}
    judgement = Judgement(**facts, rows=rows, curve=curve)
    model = KnownModel(name="model-2", task="detect", classes=["Caries"], judgement=judgement)
    Ledger(models=[model]).write(server.folder)
    server.start()
    app = window(on=server)
    expect(app["#open-models"]).to_have_text("Models: one is offered")
    app["#open-models"].click()
    expect(app["#model-scores"]).to_contain_text("<b>Why</b>")
    expect(app["#model-scores"]).to_contain_text("From 20 to 40 labelled images, it changed by +4.0.")
    for label in (
        "Train",
        "Stop",
        "Go on",
        "Stop",
        "Discard it",
    ):  # no process starts, as this server has no background
        app["#training-controls"].get_by_role("button", name=label).click()
    expect(app["#training-controls"]).to_have_text("Train")
    assert not Ledger.read(server.folder).training
