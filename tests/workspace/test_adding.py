"""``add``, and a workspace that starts with no model."""

import httpx
import numpy as np
import pytest
from helpers import REPOSITORY, noise, read, refused, write
from pycocotools import mask as coco_mask
from serving import BEARER, CLASSES, listening, png, scripted

from dinodental.structures.outlines import union
from dinodental.workspace.storage import Workspace

MOUTHS = REPOSITORY / "tests/released/mouths"
SIGNED = {"by": "Ada", "at": "2026-01-02T03:04:05Z"}


@pytest.fixture
def own(tmp_path):
    return tmp_path / "own"


@pytest.fixture
def add(command, own):
    def run(data, *options):
        status, out, error = command("add", data, "--workspace", own, *options)
        assert status == 0, error
        return out

    return run


@pytest.fixture
def client(own):
    with listening(None, own) as port, connected(port) as client:
        yield client


def connected(port):
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=BEARER, trust_env=False, verify=False, timeout=60)


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def entries(folder):
    with Workspace.opened(folder) as workspace:
        return {entry["name"]: entry for entry in workspace.entries()}


def coco(folder, boxes, names=("Caries",), **more):
    """``boxes`` has the left edge of one box for each image."""
    images = [{"id": n, "file_name": write(folder / f"{n}.png", noise(seed=n)).name} for n in range(len(boxes))]
    objects = [{"id": n, "image_id": n, "category_id": 1, "bbox": [x, 5, 10, 10], **more} for n, x in enumerate(boxes)]
    classes = [{"id": n, "name": name} for n, name in enumerate(names, 1)]
    write(folder / "labels.json", {"images": images, "annotations": objects, "categories": classes})
    return folder


def left_edges(folder, **options):
    return {record.name: record.annotations[0].box[0] for record in read(folder, **options).records}


def sign(client, seed, *names):
    path = f"/images/{client.post('/images', files={'image': (f'{seed}.png', png(seed))}).json()['id']}"
    findings = [{"class": name, "box": [1, 1, 9, 9], "state": "accepted", "origin": "drawn"} for name in names]
    return client.put(path, json=client.get(path).json() | {"findings": findings, "reviewed": SIGNED})


def drop(client, folder, missing=0):
    files = files_of(folder)
    for path, content in files.items():
        client.post("/drops/1", files={"image": (str(path.relative_to(folder.parent)), content)}).raise_for_status()
    return client.post("/drops/1/add", params={"reader": "Ada", "count": len(files) + missing})


def test_a_set_comes_back_as_it_went_in_and_a_second_add_changes_nothing(add, own):
    add(MOUTHS, "--reader", "Ana")
    source, kept = read(MOUTHS), read(own, reader="ana")
    assert (kept.classes, kept.tasks[0]) == (source.classes, "instance")
    outlines = [
        {r.name: [(a.label, a.box, a.outline[0].tolist()) for a in r.annotations] for r in d.records}
        for d in (source, kept)
    ]
    assert outlines[0] == outlines[1]
    before = files_of(own)
    assert "Added 0 images" in add(MOUTHS, "--reader", "ana") and files_of(own) == before


def test_a_mask_keeps_its_pixels(add, own, tmp_path):
    mask = np.zeros((50, 100), np.uint8)
    mask[5:40, 5:60], mask[15:25, 20:30], mask[30:45, 55:70] = 255, 0, 255
    mask[8:12, 8:50] = 255 * (np.random.default_rng(0).random((4, 42)) > 0.2)
    write(tmp_path / "set/images/a.png", noise())
    write(tmp_path / "set/images/bare.png", noise(seed=1))
    write(tmp_path / "set/masks/a.png", mask)
    add(tmp_path / "set")
    (record,) = read(own).records
    assert np.array_equal(coco_mask.decode(union(record.annotations, (100, 50))), mask > 0)
    assert {name: entry["reviewed"] for name, entry in entries(own).items()} == {
        "images/a.png": True,
        "images/bare.png": False,
    }


def test_folders_are_classes_only_when_asked_and_a_bad_file_holds_up_no_other(add, command, own, tmp_path):
    for seed, name in enumerate(["sound/p1_a.png", "decayed/p2_a.png"]):
        write(tmp_path / "archive" / name, noise(seed=seed))
    bad = write(tmp_path / "archive/bad.png", "text")
    status, _, error = command("add", tmp_path / "archive", "--workspace", own, "--patient", r"(p\d)_")
    assert status == 2 and "bad.png" in error
    assert sorted((entry["patient"], entry["reviewed"]) for entry in entries(own).values()) == [
        ("p1", False),
        ("p2", False),
    ]
    bad.unlink()
    add(tmp_path / "archive", "--task", "classify")
    dataset = read(own)
    assert {r.patient: dataset.names[r.tags[0]] for r in dataset.records} == {"p1": "sound", "p2": "decayed"}
    status, _, error = command("add", coco(tmp_path / "boxes", [1]), "--workspace", own)
    assert status == 2 and "not for classify" in error


def test_a_second_reader_overwrites_nobody(add, own, tmp_path):
    add(coco(tmp_path / "ana", [1, 2]), "--reader", "Ana")
    add(coco(tmp_path / "ben", [3], ["caries", "Crack"]), "--reader", "Ben")
    assert left_edges(own) == left_edges(own, reader="Ana") == {"0.png": 1, "1.png": 2}
    assert left_edges(own, reader="Ben") == {"0.png": 3}
    assert [record.unknown for name in ("Ana", "Ben") for record in read(own, reader=name).records] == [{1}, {1}, set()]
    add(coco(tmp_path / "later", [7]), "--reader", "Ana")
    add(tmp_path / "ana", "--reader", "Ana")
    assert left_edges(own) == {"0.png": 7, "1.png": 2}


def test_what_the_labels_do_not_vouch_for_is_not_signed(add, own, tmp_path):
    write(tmp_path / "yolo/data.yaml", "train: images\nnames: [Caries]")
    for number in range(12):
        write(tmp_path / f"yolo/images/{number}.png", noise(seed=10 + number))
        if number:
            write(tmp_path / f"yolo/labels/{number}.txt", "0 0.5 0.5 0.2 0.2" if number > 1 else "")
    add(tmp_path / "yolo")
    folder = coco(tmp_path / "crowd", [1])
    crowd = ', "annotations": [{"id": 9, "image_id": 0, "category_id": 1, "bbox": [50, 5, 9, 9], "iscrowd": 1}, '
    write(folder / "labels.json", (folder / "labels.json").read_text().replace(', "annotations": [', crowd))
    add(folder)
    assert {name for name, entry in entries(own).items() if not entry["reviewed"]} == {"images/0.png", "0.png"}


def test_classes_are_named_added_renamed_and_merged_with_no_model(client, own):
    assert sign(client, 0).status_code == 422 and client.get("/").status_code == 200
    assert client.post("/predict", files={"image": png()}).status_code == 409
    for names in ([], [" "], ["background"]):
        assert client.post("/classes", json={"task": "detect", "names": names}).status_code == 422
    client.post("/classes", json={"task": "detect", "names": ["Karies", "karies ", "Decay"]}).raise_for_status()
    sign(client, 0, "Karies", "Decay").raise_for_status()
    assert client.post("/classes", json={"task": "classify", "names": ["Other"]}).status_code == 422
    assert client.post("/classes/rename", json={"old": "Decay", "new": "karies"}).status_code == 422
    client.post("/classes/rename", json={"old": "Decay", "new": "karies", "merge": True})
    client.post("/classes/rename", json={"old": "Karies", "new": "Caries"})
    client.post("/classes", json={"task": "detect", "names": ["Decay"]})  # another class, by a name that is free again
    sign(client, 1, "Decay").raise_for_status()
    dataset = read(own)
    assert dataset.names == ["Caries", "Decay"] and client.get("/health").json()["model"] == ""
    assert {r.name: ([a.label for a in r.annotations], r.unknown) for r in dataset.records} == {
        "0.png": ([0, 0], {1}),
        "1.png": ([1], set()),
    }
    assert [entry["unknown"] for entry in client.get("/images").json()["changed"]] == [["Decay"], []]


def test_a_run_takes_over_bare_images_and_keeps_its_classes(add, own, tmp_path, monkeypatch):
    add(write(tmp_path / "a.png", noise()))
    examiner = scripted(monkeypatch)
    for _ in range(2):
        with listening(examiner, own) as port, connected(port) as client:
            client.post("/classes", json={"task": "detect", "names": ["Crack"]}).raise_for_status()
            assert client.post("/classes/rename", json={"old": "Caries", "new": "Decay"}).status_code == 422
            assert '"Crack"' in client.get("/").text and sign(client, 5, "Crack").status_code == 200
    assert read(own).names == [*CLASSES, "Crack"]
    with Workspace.opened(own) as workspace:
        workspace.rename_class("Caries", "Decay")
    with refused("Choose another --workspace"), Workspace.opened(own, examiner.description):
        pass


def test_dropped_labels_are_the_readers_and_a_broken_drop_adds_nothing(client, own, tmp_path):
    folder = coco(tmp_path / "set", [1, 2])
    assert drop(client, folder, missing=1).status_code == 422
    write(tmp_path / "cut/labels.json", (folder / "labels.json").read_text()[:-9])
    answer = drop(client, write(tmp_path / "cut/0.png", noise()).parent)
    assert answer.status_code == 422 and answer.json()["detail"].startswith("cut/labels.json")
    write(tmp_path / "far/data.yaml", f"path: {MOUTHS}\ntrain: train/images\nnames: [Tooth, Caries]")
    assert drop(client, tmp_path / "far").status_code == 422
    assert not client.get("/images").json()["changed"]
    assert [image["is_new"] for image in drop(client, folder).json()["images"]] == [True, True]
    assert left_edges(own, reader="Ada") == {"0.png": 1, "1.png": 2}
