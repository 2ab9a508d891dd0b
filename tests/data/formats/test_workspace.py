import json

import numpy as np
import pytest
from helpers import REPOSITORY, counts, noise, objects_of, read, refused, write
from pycocotools import mask as coco_mask
from workspaces import accepted, stored_workspace

import dinodental
from dinodental.images.exact import read_exact
from dinodental.reporting.review import review_of
from dinodental.structures.outlines import bounds, encode_patch, to_rle
from dinodental.structures.predictions import Findings
from dinodental.structures.reviews import Review
from dinodental.workspace.classes import Description
from dinodental.workspace.format import plain_name, read_description
from dinodental.workspace.proposals import Proposals
from dinodental.workspace.storage import Workspace

SIGNED = {"by": "Ada", "at": "2026-01-02T03:04:05Z"}


def mark(name, state="accepted", box=(10, 10, 30, 20), **more):
    return {"class": name, "state": state, "box": box, **more}


def workspace(folder, reviews, classes=("Caries", "Tooth"), task="detect"):
    """``reviews`` are pairs of an image's name and its review."""
    description = Description(task=task, classes=[{"name": name, "id": 3 + n} for n, name in enumerate(classes)])
    with Workspace.opened(folder, description) as own:
        for seed, (name, review) in enumerate(reviews):
            proposals = Proposals("run", "", 0, Review.model_validate(review))
            own.add(read_exact(noise(seed=seed), name), lambda image, proposals=proposals: proposals)
    return folder


def test_only_the_accepted_marks_of_reviewed_images_are_labels(tmp_path, capsys):
    findings = [mark("Caries"), mark("Caries", "rejected"), mark("Caries", "proposed")]
    teeth = [mark("Tooth", box=(0, 0, 40, 40), tooth="36"), mark("Tooth", "rejected", tooth="37")]
    reviews = [
        ("a.png", {"findings": findings, "teeth": teeth, "reviewed": SIGNED, "patient": "P1 "}),
        ("a.png", {"reviewed": SIGNED}),
        ("b.png", {"findings": findings}),
    ]
    dataset = read(workspace(tmp_path / "own", reviews))
    assert sorted(objects_of(dataset).values()) == [[], [("Tooth", (0, 0, 40, 40)), ("Caries", (10, 10, 30, 20))]]
    assert (dataset.format, dataset.tasks[0], [c.id for c in dataset.classes]) == ("workspace", "detect", [3, 4])
    assert len({record.name for record in dataset.records}) == 2 and {r.patient for r in dataset.records} == {
        "p1",
        None,
    }
    assert "1 of its images are not marked as reviewed" in capsys.readouterr().err
    others_teeth = read(workspace(tmp_path / "other", reviews[:1], ["Caries"]) / "workspace.json")
    assert list(objects_of(others_teeth).values()) == [[("Caries", (10, 10, 30, 20))]]
    with refused("has no reviewed image"):
        read(workspace(tmp_path / "new", reviews[2:]))


@pytest.mark.parametrize("seed", range(5))
def test_a_mask_with_parts_and_holes_comes_back(tmp_path, seed):
    rng, patch = np.random.default_rng(seed), np.zeros((40, 80), bool)
    patch[:, :50], patch[rng.integers(20) :, 60:] = True, True
    patch[10 : rng.integers(25, 30), 10 : rng.integers(30, 40)] = False
    mask = encode_patch(patch, *rng.integers(0, 10, 2).tolist(), (100, 50))
    found = Findings(["Caries"], np.array([bounds(mask)]), np.ones(1), np.zeros(1, int), [mask])
    findings = [finding.model_dump() | {"state": "accepted"} for finding in review_of(found, {}).findings]
    dataset = read(workspace(tmp_path, [("a.png", {"findings": findings, "reviewed": SIGNED})], task="instance"))
    (annotation,) = dataset.records[0].annotations
    assert coco_mask.iou([to_rle(annotation.outline, (100, 50))], [mask], [0]) > 0.99


def test_a_damaged_or_newer_workspace_is_named(tmp_path, capsys):
    workspace(tmp_path, [("a.png", {"findings": [mark("Caries")], "reviewed": SIGNED})])
    (path,) = tmp_path.glob("reviews/*.json")
    text = path.read_text()
    for damaged in (text[:50], text.replace("Caries", "Other"), text.replace('"file":"', '"file":"../')):
        write(path, damaged)
        with refused(path.name):
            read(tmp_path)
    workspace(tmp_path, [("a.png", {})])  # the app opens all the same, and does not overwrite it
    assert path.name in capsys.readouterr().err and path.read_text() == damaged
    write(tmp_path / "workspace.json", {"format_version": 99})
    with refused("newer dinodental"):
        read(tmp_path)


def test_a_workspace_of_version_1_opens_whole_and_gets_backups(tmp_path):
    stored_workspace(tmp_path, [{"findings": [accepted((10, 10, 30, 20))], "patient": "p1"}])
    (path,) = tmp_path.glob("reviews/*.json")
    content = json.loads(path.read_text())
    content["review"]["teeth"] = [
        mark("Tooth", box=(x, 0, x + 9, 9), tooth=name) for x, name in ((5, "21"), (50, "11"))
    ]
    before = read(write(path, content).parents[1]).records
    description = read_description(tmp_path)
    with Workspace.opened(tmp_path, description) as own:
        review = own.stored(path.stem).review
        assert own.entries()[0]["sides"] == {"right": "right", "left": "left", "assumed": True}
    assert (review.reviewed.by, review.patient, len(review.teeth)) == ("ana", "p1", 2)
    assert read_description(tmp_path).format_version == 2

    write(path, "{")
    with Workspace.opened(tmp_path, description) as own:
        (entry,) = own.entries()
        assert entry["name"] == "0.png" and path.name in entry["damage"]["cause"]
        own.restore(path.stem, None)
        assert own.stored(path.stem).review == review
    assert read(tmp_path).records == before and [p.read_text() for p in tmp_path.glob("damaged/*")] == ["{"]


def test_a_damaged_review_with_no_backup_is_examined_again(tmp_path):
    (path,) = stored_workspace(tmp_path, [{}]).glob("reviews/*.json")
    with Workspace.opened(write(path, "").parents[1], read_description(tmp_path)) as own:
        assert not own.entries()[0]["damage"]["restorable"]
        own.restore(path.stem, lambda image: Proposals("run", "", 0, Review(findings=[mark("Caries", "proposed")])))
        assert "damage" not in own.entries()[0] and own.stored(path.stem).size == (100, 50)


def test_the_list_follows_a_file_that_was_changed_while_the_app_was_closed(tmp_path):
    (path,) = stored_workspace(tmp_path, [{"patient": "p1"}]).glob("reviews/*.json")
    for code in ("p1", "p1", "p2"):
        if code not in path.read_text():
            path.write_text(path.read_text().replace("p1", code))
        with Workspace.opened(tmp_path, read_description(tmp_path)) as own:
            assert [entry["patient"] for entry in own.entries()] == [code]


def test_a_name_cannot_leave_a_folder():
    assert plain_name("p1/çürük 1.png") == "p1/çürük 1.png" and plain_name("..") == plain_name("") == "image"
    assert plain_name("/../a/.. /b\n.png") == "a/b_.png" and plain_name("C:\\x\udc80") == "C_/x_"


def test_train_takes_an_old_set_and_a_workspace(tmp_path):
    released = REPOSITORY / "tests/released"
    outlined = mark("Caries", outline=[[(10, 10), (30, 10), (20, 20)]])
    reviews = [("done.png", {"findings": [outlined], "reviewed": SIGNED}), ("open.png", {"findings": [outlined]})]
    own = workspace(tmp_path / "own", reviews, task="instance")
    assert counts(read(own)) == {"train": 1}
    run = dinodental.train(
        [released / "mouths", own], tmp_path / "run", init=released / "instance", overrides={"SOLVER.MAX_ITER": 1}
    )
    files = [name for own in json.loads((run / "private.json").read_text())["splits"].values() for name in own]
    assert [file for file in files if file.startswith("own/")] == ["own/done.png"] and len(files) == 6


def test_the_reader_is_who_signed_and_unchanged_proposals_are_known(tmp_path):
    findings = [mark("Caries", score=0.8), mark("Caries", origin="corrected"), mark("Caries", origin="drawn")]
    reviews = [("a.png", {"findings": findings, "reviewed": SIGNED}), ("b.png", {"reviewed": SIGNED | {"by": "Bo"}})]
    (record,) = read(workspace(tmp_path, reviews), reader="ada").records
    assert (record.name, len(record.annotations)) == ("a.png", 3)
    assert [(own.model, own.box, own.score) for own in record.proposals] == [("run", (10, 10, 30, 20), 0.8)]
    with refused("the readers in .* are Ada, Bo"):
        read(tmp_path, reader="nobody")
