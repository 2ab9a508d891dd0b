import csv
import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import numpy as np
import pytest
from helpers import REPOSITORY, noise, refused, with_orientation, write, write_dicom
from PIL import Image
from pycocotools import mask as coco_mask
from serving import BEARER, examiner_of, listening, png, scripted

import dinodental
from dinodental.api.predicting import predict_folder
from dinodental.arguments.serving import ServeArguments
from dinodental.server import guards
from dinodental.server.running import run_server
from dinodental.workspace.storage import Workspace

RELEASED = REPOSITORY / "tests/released"
SIGNED = {"by": "Ada", "at": "2026-01-02T03:04:05Z"}


@contextmanager
def client_of(examiner, folder, is_local=True, headers=BEARER):
    with listening(examiner, folder, is_local=is_local) as port, local(port) as client:
        client.headers.update(headers)
        yield client


def local(port):
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False, timeout=60)


@pytest.fixture
def client(tmp_path, monkeypatch):
    with client_of(scripted(monkeypatch), tmp_path / "workspace") as client:
        yield client


def post(client, path, content, name="a.png", **options):
    return client.post(path, files={"image": (name, content)}, **options)


def added(client, content=None, name="a.png"):
    """The address of a new image, and its review."""
    path = f"/images/{post(client, '/images', content or png(), name).json()['id']}"
    return path, client.get(path).json()


def test_predict_gives_each_finding_its_tooth_and_stores_nothing(client, tmp_path):
    answer = post(client, "/predict", png()).json()
    assert (answer["status"], answer["width"], answer["height"]) == ("ok", 384, 288)
    assert [(found["class"][:6], found["tooth"], found["box"]) for found in answer["findings"]] == [
        ("36", "36", [20, 100, 120, 200]),
        ("37", "37", [130, 100, 230, 200]),
        ("Caries", "36", [40, 110, 60, 130]),
        ("<b>x</", "37", [150, 110, 170, 130]),
    ]
    assert [tooth["tooth"] for tooth in answer["teeth"]] == ["36", "37"]
    assert len(post(client, "/predict?threshold=0.1", png()).json()["findings"]) == 5
    assert not list(tmp_path.glob("workspace/*/*"))
    described = client.get("/openapi.json").json()
    assert set(described["paths"]) == {"/health", "/predict"}
    assert {"class", "score", "box", "tooth"} <= described["components"]["schemas"]["Finding"]["properties"].keys()


@pytest.mark.parametrize("task", ["instance", "semantic", "multilabel"])
def test_predict_agrees_with_the_command(tmp_path, task):
    image = RELEASED / "mouths/val/images/mouth000.jpg"
    threshold = 0.001
    predict_folder(RELEASED / task, [image], tmp_path / "out", threshold=threshold)
    with client_of(examiner_of(dinodental.load(RELEASED / task)), tmp_path / "workspace") as client:
        findings = post(client, "/predict", image.read_bytes(), params={"threshold": threshold}).json()["findings"]
        assert added(client, image.read_bytes())[1]["revision"] == 0
    assert findings
    if task == "instance":
        written = json.loads((tmp_path / "out/predictions.json").read_text())["annotations"]
        assert [(f["score"], f["box"][:2], f["segmentation"]) for f in findings] == [
            (entry["score"], entry["bbox"][:2], entry["segmentation"]) for entry in written
        ]
    elif task == "multilabel":
        (row,) = csv.DictReader((tmp_path / "out/predictions.csv").read_text().splitlines())
        assert {f["class"]: pytest.approx(f["score"], abs=1e-4) for f in findings} == {
            name: float(row[name]) for name in row["prediction"].split("|")
        }
    else:
        painted = np.asarray(Image.open(tmp_path / "out/masks/mouth000.png"))
        assert sum(coco_mask.area(f["segmentation"]) for f in findings) == np.count_nonzero(painted)


def test_an_unfamiliar_image_says_so(tmp_path, monkeypatch):
    examiner = scripted(monkeypatch)
    monkeypatch.setattr("dinodental.runtime.predictor.warning_for", lambda scores: "It is odd.")
    with client_of(examiner, tmp_path) as client:
        answer = post(client, "/predict", png()).json()
        assert (answer["status"], answer["message"]) == ("unfamiliar", "It is odd.") and answer["findings"]
        assert post(client, "/images", png()).json()["message"] == "It is odd."


@pytest.mark.parametrize("content", [b"", b"not an image", png()[:2000]], ids=["empty", "text", "cut"])
def test_a_bad_file_is_named_and_the_next_is_answered(client, content):
    for path in ("/predict", "/images"):
        response = post(client, path, content, "çürük.png")
        assert (response.status_code, response.json()["status"]) == (422, "unreadable")
        assert response.json()["detail"].startswith("çürük.png: ") and "upload" not in response.text
    assert "image" in client.post("/predict", files={"other": png()}).json()["detail"]
    assert post(client, "/predict", png()).status_code == 200


def test_names_stay_text_and_headers_stay_out(client, tmp_path):
    sources = tmp_path / "sources"
    files = {
        "../../outside.jpg": with_orientation(sources / "a.jpg", noise(288, 384), 6),
        "C:\\scans\\IM0001": write_dicom(sources / "b.dcm", noise(384, 288)[..., 0].copy(), PatientID="Secret-7"),
        "/etc/</script>.png": write(sources / "c.png", noise(384, 288, 5)),
    }
    entries = [post(client, "/images", path.read_bytes(), name).json() for name, path in files.items()]
    assert [entry["name"].rpartition("/")[2] for entry in entries] == ["outside.jpg", "IM0001", "script>.png"]
    assert entries[0]["name"] == "outside.jpg" and {tuple(entry["size"]) for entry in entries} == {(384, 288)}
    assert {path.name for path in tmp_path.iterdir()} == {"sources", "workspace"}
    stored = [path for path in (tmp_path / "workspace").rglob("*") if path.is_file()]
    assert len(stored) >= 10 and not any(b"Secret" in path.read_bytes() for path in stored)
    assert client.get("/images/..%2Fworkspace/picture").status_code == client.get("/images/x").status_code == 404


def test_two_images_in_one_request_are_refused(client):
    for path in ("/predict", "/images"):
        response = client.post(path, files=[("image", (f"{seed}.png", png(seed))) for seed in (0, 1)])
        assert response.status_code == 422 and "2 parts named image" in response.json()["detail"]


def test_a_signature_cannot_stay_on_changed_marks(client):
    path, review = added(client)
    signed = {**review, "reviewed": SIGNED}
    client.put(path, json=signed)
    assert client.put(path, json=signed | {"revision": 1, "findings": []}).status_code == 422
    assert client.put(path, json=signed | {"revision": 1, "turn": 4}).status_code == 422
    assert client.put(path, json=signed | {"revision": 1, "patient": "p1"}).status_code == 200


def test_a_stale_edit_is_refused_and_a_repeated_one_is_not(client):
    path, review = added(client)
    first, second = {**review, "patient": "p1"}, {**review, "patient": "p2"}
    assert client.put(path, json=first).json() == client.put(path, json=first).json() == {"revision": 1}
    assert client.put(path, json=second).status_code == client.delete(path, params={"revision": 0}).status_code == 409
    again = post(client, "/images", png(), "again.png")
    assert (again.status_code, again.json()["patient"], client.get(path).json()["patient"]) == (200, "p1", "p1")
    assert client.delete(path, params={"revision": 1}).status_code == 204 and client.get(path).status_code == 404


@pytest.mark.parametrize(
    "kind, change",
    [
        ("findings", {"class": "Other"}),
        ("findings", {"box": [10, 10, 10, 20]}),
        ("findings", {"box": None}),
        ("findings", {"outline": [[[0, 0], [1e9, 0], [5, 5]]]}),
        ("teeth", {"tooth": "37"}),
    ],
)
def test_an_edit_that_could_not_be_labels_changes_nothing(client, kind, change):
    path, review = added(client)
    edited = {**review, kind: [review[kind][0] | change, *review[kind][1:]]}
    assert client.put(path, json=edited).status_code == 422 and client.get(path).json() == review


def test_other_sites_are_refused(client):
    own = str(client.base_url).rstrip("/")
    for headers in ({"Host": "evil.example"}, {"Host": "127.0.0.1.evil.example:80"}, {"Sec-Fetch-Site": "cross-site"}):
        assert client.get("/health", headers=headers).status_code == 403
    for origin in ("http://evil.example", "null", "http://127.0.0.1:1"):
        assert post(client, "/images", png(), headers={"Origin": origin}).status_code == 403
    assert post(client, "/images", png(), headers={"Origin": own}).status_code == 201
    linked = client.get("/", headers={"Host": "localhost:8000", "Sec-Fetch-Site": "cross-site"})
    assert linked.status_code == 200 and "frame-ancestors 'none'" in linked.headers["Content-Security-Policy"]


def test_on_this_computer_only_the_routes_for_programs_are_open(client):
    path, review = added(client)
    del client.headers["Authorization"]
    closed = [("GET", own) for own in ("/", "/?token=", "/images", "/clinic", path, f"{path}/picture")]
    for method, own in [
        *closed,
        ("POST", "/images"),
        ("POST", "/patients"),
        ("PUT", path),
        ("DELETE", f"{path}?revision=0"),
    ]:
        assert client.request(method, own, json=review).status_code == 401
    assert client.get("/health").status_code == post(client, "/predict", png()).status_code == 200
    assert client.get("/?token=s3cret").status_code == 303 and client.get(path).json() == review


def test_a_workspace_is_private_even_if_it_was_not(tmp_path, monkeypatch):
    for _ in ("new", "readable by all"):
        with client_of(scripted(monkeypatch), tmp_path / "own") as client:
            added(client)
        for folder in (tmp_path / "own", *(tmp_path / "own").glob("*/")):
            assert folder.stat().st_mode & 0o777 == 0o700
            folder.chmod(0o755)


def test_with_a_host_the_token_guards_every_route(tmp_path, monkeypatch):
    with client_of(scripted(monkeypatch), tmp_path, is_local=False, headers={}) as client:
        for path in ("/", "/health", "/openapi.json", "/images/x/picture", "/?token=wrong", "/?token=ü"):
            assert client.get(path).status_code == 401
        bearer = {"Authorization": "Bearer s3cret", "Host": "clinic-pc"}
        assert post(client, "/predict", png(), headers=bearer).status_code == 200
        assert post(client, "/predict", png(), headers=bearer | {"Origin": "http://evil.example"}).status_code == 403
        page = client.get("/?token=s3cret", follow_redirects=True)
        assert (page.status_code, page.url.query, client.get("/health").status_code) == (200, b"", 200)
        assert "s3cret" not in page.text


def test_a_large_upload_is_refused_with_or_without_its_length(client, monkeypatch):
    monkeypatch.setattr(guards, "MEGABYTES", 1)
    request = client.build_request("POST", "/predict", files={"image": bytes(2 << 20)})
    chunked = client.post(
        "/predict", content=iter([request.read()]), headers={"Content-Type": request.headers["Content-Type"]}
    )
    for response in (client.send(request), chunked):
        assert response.status_code == 413 and "1 MB" in response.json()["detail"]


def test_a_full_queue_answers_503_and_then_takes_work_again(tmp_path, monkeypatch):
    examiner, go_on = scripted(monkeypatch), threading.Event()
    answer = examiner.answer
    monkeypatch.setattr(guards, "QUEUE", 2)
    monkeypatch.setattr(examiner, "answer", lambda *arguments: go_on.wait(60) and answer(*arguments))
    with client_of(examiner, tmp_path) as client, ThreadPoolExecutor(3) as pool:

        def status(width):
            response = post(client, "/predict", png(pixels=noise(width, 288)))
            if response.status_code == 503 and client.get("/health").status_code == 200:
                go_on.set()
            return response.status_code if response.is_error else response.json()["width"] - width

        assert sorted(pool.map(status, (384, 385, 386))) == [0, 0, 503] and status(387) == 0


def test_a_workspace_is_one_servers_and_one_kind_of_models(tmp_path, monkeypatch):
    description = scripted(monkeypatch).description

    def refuses(folder, match, own=description):
        with refused(match), Workspace.opened(folder, own):
            pass

    with Workspace.opened(tmp_path / "ours", description):
        refuses(tmp_path / "ours", "another `serve` is using it")
    refuses(tmp_path / "ours", "Choose another --workspace", description.model_copy(update={"task": "semantic"}))
    refuses(write(tmp_path / "photos/a.png", noise()).parent, "is not a workspace")
    with Workspace.opened(
        tmp_path / "ours", description.model_copy(update={"classes": description.classes[::-1]})
    ) as own:
        assert own.description == description
    with listening(scripted(monkeypatch), tmp_path / "ours") as port, refused("Choose another --port"):
        run_server(ServeArguments("run", port=port))


def test_the_command_needs_its_token_and_loses_no_edit_when_it_is_killed(tmp_path):
    command = [sys.executable, "-m", "dinodental", "serve", RELEASED / "instance", "--port", "0", "--host", "127.0.0.1"]
    environment = {name: value for name, value in os.environ.items() if name != "DINODENTAL_TOKEN"}
    with ExitStack() as stack:
        process = stack.enter_context(
            subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True)
        )
        stack.callback(process.kill)
        port, token = re.search(
            r":(\d+)/\?token=(\S+)", next(line for line in process.stdout if "Open" in line)
        ).groups()
        client = stack.enter_context(local(port))
        assert client.get("/health").status_code == 401
        client.headers["Authorization"] = f"Bearer {token}"
        (path, review), acknowledged = added(client), 0
        with pytest.raises(httpx.TransportError):
            while True:
                edited = {**review, "revision": acknowledged, "patient": str(acknowledged + 1), "reviewed": SIGNED}
                acknowledged = client.put(path, json=edited).json()["revision"]
                if acknowledged == 5:
                    threading.Timer(0.02, process.kill).start()
    with client_of(examiner_of(dinodental.load(RELEASED / "instance")), tmp_path / "workspaces/instance") as client:
        review = client.get(path).json()
    assert int(review["patient"]) == review["revision"] >= acknowledged >= 5
