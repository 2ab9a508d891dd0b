"""A workspace with no model."""

import json

from helpers import read
from playwright.sync_api import expect
from serving import png


def test_from_nothing_to_labels(serve, window):
    server = serve(None)
    app = window(on=server)
    app["dialog textarea"].fill("Karies\nCrack\n")
    with app.page.expect_event("load"):
        app.answer("Start")
    app.upload({"a.png": png(1)})
    expect(app["#findings"]).to_have_text("Not labelled yet")
    expect(app["#review"]).to_be_enabled()
    app.draw_box(30, 20, 90, 80)
    app.stored()
    app.sign()
    expect(app["#reopen"]).to_be_visible()

    app["#change-classes"].click()
    app["dialog[open] select"].select_option("Karies")
    app["dialog input"].fill("Caries")
    app.answer("Save")
    expect(app.listed).to_have_text(["Caries"])

    objects = [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [5, 5, 10, 10]}]
    labels = {
        "images": [{"id": 1, "file_name": "b.png"}],
        "annotations": objects,
        "categories": [{"id": 1, "name": "Chip"}],
    }
    app.upload({"b.png": png(2), "labels.json": json.dumps(labels).encode()})
    expect(app["#drawn option"]).to_have_text(["Caries", "Crack", "Chip"])
    expect(app["#uploads-added"]).to_contain_text("b.png")
    found = read(server.folder, reader="Ada")
    assert {r.name: found.names[r.annotations[0].label] for r in found.records} == {"a.png": "Caries", "b.png": "Chip"}
