"""Several readers, the yardstick, what to label next, and outlining."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from fastapi.testclient import TestClient
from helpers import downloaded, noise, read, train_tiny, write, write_dicom
from serving import BEARER, TOKEN, png, scripted

import dinodental
from dinodental.api.agreeing import agreement
from dinodental.data.drawn import draw_mouth
from dinodental.data.formats.opening import DataOptions, open_dataset
from dinodental.data.splits.grouping import Grouping
from dinodental.data.splits.patients import patients_of
from dinodental.data.unlabelled import choose_pool
from dinodental.modeling import outlining
from dinodental.server.loop.ordering import most_varied, suggested
from dinodental.server.routes import make_app
from dinodental.structures.outlines import rasterise
from dinodental.workspace.storage import Workspace


@pytest.fixture
def app(tmp_path):
    """``app(examiner)`` is a client of a server on one workspace, which has boxes of Caries if there is no model."""
    opened = []

    def start(examiner=None):
        for earlier in opened:
            earlier.__exit__(None, None, None)
        opened[:] = [Workspace.opened(tmp_path / "study", examiner and examiner.description)]
        client = TestClient(make_app(examiner, opened[0].__enter__(), TOKEN), "http://localhost", headers=BEARER)
        if not examiner:
            client.post("/classes", json={"task": "detect", "names": ["Caries"]}).raise_for_status()
        return client

    yield start
    opened[0].__exit__(None, None, None)


def add(client, seed):
    return client.post("/images", files={"image": (f"{seed}.png", png(seed))}).json()


def sign(client, key, reader, *corners, blind=False, **changes):
    """Adds boxes of 20 pixels at these corners to what the reader is shown, and signs."""
    path = f"/images/{key}?reader={reader}&blind={blind}"
    review = client.get(path).json()
    boxes = [
        {"class": "Caries", "box": [x, x, x + 20, x + 20], "state": "accepted", "origin": "drawn"} for x in corners
    ]
    review |= {"findings": review["findings"] + [box | {"id": f"{reader}{box['box'][0]}"} for box in boxes]}
    review |= {"reviewed": {"by": reader, "at": "2026-01-02T03:04:05Z"}} | changes
    client.put(path, json=review).raise_for_status()


def corners(folder, **options):
    return sorted(own.box[0] for record in read(folder, **options).records for own in record.annotations)


def test_blind_readings_stay_apart_until_one_person_settles_them(app, tmp_path):
    client, study = app(), tmp_path / "study"
    key = add(client, 0)["id"]
    sign(client, key, "Ana", 10, 100)
    shown = client.get(f"/images/{key}?reader=Ben&blind=true").json()
    assert (shown["findings"], shown["reviewed"]) == ([], None)
    sign(client, key, "Ben", 12, 200, blind=True)
    assert (corners(study), corners(study, reader="ben")) == ([10, 100], [12, 200])
    (entry,) = client.get("/images").json()["changed"]
    assert entry["to_settle"] and entry["signed_by"] == ["Ana", "Ben"]

    draft = client.post(f"/images/{key}/settle?revision={entry['revision']}").json()
    marks = [(mark["box"][0], mark["state"], mark["by"]) for mark in draft["findings"]]
    assert marks == [(10, "accepted", "Ana, Ben"), (100, "proposed", "Ana"), (200, "proposed", "Ben")]
    states = zip(draft["findings"], ("accepted", "rejected", "accepted"), strict=True)
    sign(client, key, "Ana", findings=[mark | {"state": state} for mark, state in states])
    assert (corners(study), corners(study, reader="ana")) == ([10, 200], [10, 100])
    assert not client.get("/images").json()["changed"][0]["to_settle"]
    assert len(client.get(f"/images/{key}/readings").json()["history"]) == 3
    readers = agreement([f"{study}:ana", f"{study}:ben"], out=tmp_path / "agreement")["readers"]
    assert [reader["F1"] for reader in readers] == [50, 50]


def test_a_blind_reader_sees_no_proposals_and_cannot_turn_what_others_have_read(app, monkeypatch):
    client = app(scripted(monkeypatch))
    key = add(client, 0)["id"]
    blind = client.get(f"/images/{key}?reader=Ben&blind=true").json()
    assert client.get(f"/images/{key}").json()["teeth"] and not blind["teeth"] + blind["findings"]
    sign(client, key, "Ana")
    turned = blind | {"turn": 1, "revision": 1}
    assert "others have read it" in client.post(f"/images/{key}/turn?reader=Ben&blind=true", json=turned).text
    assert client.get(f"/images/{key}?blind=true").status_code == 422


def test_every_fifth_patient_is_set_aside_whole_and_is_never_trained_on(app, tmp_path):
    client, study = app(), tmp_path / "study"
    for number in range(40):
        file = write_dicom(tmp_path / "a.dcm", noise(seed=number)[..., 0].copy(), PatientID=f"P{number % 20}")
        client.post("/images", files={"image": (f"{number}.dcm", file.read_bytes())}).raise_for_status()
    entries = client.get("/images").json()["changed"]
    aside = {entry["header_code"] for entry in entries if entry["yardstick"]}
    assert len(aside) in (3, 4) and all(entry["yardstick"] == (entry["header_code"] in aside) for entry in entries)
    for entry in entries[:20]:
        sign(client, entry["id"], "Ana", 10)
    dataset = read(study)
    assert {record.header_patient for record in dataset.splits["val"]} == aside
    assert len(dataset.unlabelled) == 20 - len(aside)
    assert not aside & {record.header_patient for record in (*dataset.splits["train"], *dataset.unlabelled)}

    # Nor do its images come back through the folder that they were added from.
    write(tmp_path / "archive/x.png", png(next(seed for seed in range(10) if add(client, seed)["yardstick"])))
    dataset = replace(read(study), unlabelled=())
    pool = choose_pool([tmp_path / "archive"], dataset, Grouping.of(dataset.records, None), 9, 0)
    assert pool.left_out == {"held_out": 1}

    # The same patient's file outside the workspace is known for theirs.
    for name, patient in (("a", "P3"), ("b", "someone"), ("c", "else")):
        write_dicom(tmp_path / f"other/images/{name}.dcm", noise(seed=ord(name))[..., 0].copy(), PatientID=patient)
        (tmp_path / "other/labels").mkdir(exist_ok=True)
        (tmp_path / f"other/labels/{name}.txt").write_text("0 0.5 0.5 0.2 0.2")
    (tmp_path / "other/classes.txt").write_text("Caries")
    records = open_dataset([study, tmp_path / "other"], DataOptions()).records
    patients = dict(zip((record.name for record in records), patients_of(records, None), strict=True))
    assert patients["study/3.dcm"] == patients["other/images/a.dcm"] != patients["other/images/b.dcm"]


def test_a_served_workspace_hides_nothing_until_it_trains_and_then_only_until_the_signing(app, monkeypatch):
    client = app(scripted(monkeypatch))
    entries = [add(client, seed) for seed in range(12)]
    assert all(entry["findings"] and not entry["yardstick"] for entry in entries)
    for entry in entries[:4]:
        sign(client, entry["id"], "Ana")
    client.post("/yardstick").raise_for_status()
    aside = [entry for entry in client.get("/images").json()["changed"] if entry["yardstick"]]
    assert len(aside) in (2, 3) and not any(entry["reviewed"] or entry["findings"] or entry["teeth"] for entry in aside)
    key = aside[0]["id"]
    assert not client.get(f"/images/{key}").json()["findings"]
    assert not client.get(f"/images/{key}/readings").json()["proposals"]
    turned = client.post(f"/images/{key}/turn", json=client.get(f"/images/{key}").json() | {"turn": 2}).json()
    assert not turned["findings"] + turned["teeth"]
    sign(client, key, "Ana", 10)
    assert len(client.get(f"/images/{key}/readings").json()["proposals"]["marks"]) == 4


def test_a_model_proposes_on_the_untouched_images_that_were_there_but_not_under_a_readers_eyes(app, monkeypatch):
    client = app()
    client.post("/classes", json={"task": "detect", "names": scripted(monkeypatch).model.classes})
    first, second, third = (add(client, seed)["id"] for seed in range(3))
    sign(client, first, "Ana", 10)
    for name, expected in (("run", ["", "run", "run"]), ("newer", ["", "newer", "run"])):
        examiner = scripted(monkeypatch)
        examiner.credit = name
        client = app(examiner)
        client.get(f"/images?shown={third}")
        client.app.state.loop.catch_up()
        assert [
            entry["model"] for entry in sorted(client.get("/images").json()["changed"], key=lambda e: e["name"])
        ] == expected
    assert (
        client.get(f"/images/{second}").json()["teeth"] and len(client.get(f"/images/{first}").json()["findings"]) == 1
    )


def test_edits_of_a_workspace_do_not_block_resuming(app, tmp_path, capsys):
    client, study = app(), tmp_path / "study"
    entries = [add(client, seed) for seed in range(10)]
    signed = [entry for entry in entries if entry["yardstick"] or entry in entries[:5]]
    for entry in signed:
        sign(client, entry["id"], "Ana", 10)
    run = train_tiny(study, tmp_path / "run", {"SOLVER.MAX_ITER": 9}, task="multilabel")
    before = json.loads((run / "run.json").read_text())
    assert len(before["inherited"]) == min(3, 10 - len(signed))  # the unreviewed images were its pool
    sign(client, entries[1]["id"], "Ben", 50)
    client.post("/classes/rename", json={"old": "Caries", "new": "Decay"}).raise_for_status()
    client.delete(f"/images/{entries[0]['id']}?revision=1").raise_for_status()
    dinodental.train(study, run, resume=True, overrides={"SOLVER.MAX_ITER": 10})
    after = json.loads((run / "run.json").read_text())
    assert (after["steps"], after["classes"]) == (10, ["Caries"]) and "1 images that" in capsys.readouterr().err


def test_the_most_varied_images_cover_each_kind_and_pass_over_an_odd_one():
    rng, kinds = np.random.default_rng(0), np.repeat([0, 1, 2, 3], [10, 10, 10, 1])
    features = np.eye(8)[kinds] + rng.normal(0, 0.02, (31, 8))
    assert sorted(kinds[most_varied(features, np.zeros(31, bool), 3)]) == [0, 1, 2]
    assert sorted(kinds[most_varied(features, np.arange(31) == 0, 2)]) == [1, 2]


def test_the_least_sure_come_first_each_patient_in_turn_and_the_yardstick_by_no_models_choice():
    rows = [
        ("a", "p", 0.9),
        ("b", "p", 0.8),
        ("c", "q", 0.1),
        ("d", "", 0.5),
        ("e", "", 0.6),
        ("y", "", 0),
        ("z", "", 1),
    ]
    facts = {"model": "run", "reviewed": False}
    entries = [{"id": k, "patient": p, "doubt": doubt, "yardstick": k in "yz"} | facts for k, p, doubt in rows]
    assert "".join(suggested(entries, {}, "run")) == "aedcybz"


def test_with_no_download_outlining_says_so(app, monkeypatch):
    def offline(*_):
        raise OSError("no connection")

    monkeypatch.setattr(transformers.Sam2Config, "from_pretrained", offline)
    client = app()
    path = f"/images/{add(client, 0)['id']}/outline"
    answer = client.post(path, json={"box": [10, 10, 50, 50]})
    assert answer.status_code == 503 and "could not be downloaded" in answer.text and "by hand" in answer.text
    assert client.post(path, json={"box": [10, 10, 5000, 50]}).status_code == 422


def test_a_box_becomes_a_drawn_tooths_outline():
    downloaded(outlining.REPOSITORY)
    image, objects = draw_mouth(np.random.default_rng(0), decayed=False)
    outliner, size, tooth = outlining.Outliner(outlining.load_sam(), "cpu"), (384, 288), objects[1][1]
    box, truth = (*tooth.min(0), *tooth.max(0)), rasterise([tooth], size, size)
    for clicks in ([], [(*tooth.mean(0), True)]):
        mask = rasterise(outliner(image, box, clicks), size, size)
        assert (mask & truth).sum() / (mask | truth).sum() > 0.92  # the ellipse has 0.87
    outliner.network.mask_decoder.register_forward_hook(lambda _, __, out: (torch.full_like(out[0], -9), *out[1:]))
    (ellipse,) = outliner(image, box)
    np.testing.assert_allclose((*ellipse.min(0), *ellipse.max(0)), box, atol=0.01)
