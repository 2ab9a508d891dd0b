"""Downloads, from a hub of the tests' own on the loopback address."""

import hashlib
import io
import socket
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import urlsplit

import pytest
import timm
import torch
from helpers import TINY_VIT, config, refused, train_tiny
from huggingface_hub import constants
from safetensors.torch import save

import dinodental
from dinodental.defaults import default_config
from dinodental.modeling import downloads
from dinodental.modeling.encoder import build_encoder
from dinodental.modeling.names import weights_for
from dinodental.modeling.weight_files import locate

METAS, TIMMS = "facebook/dinov3-vits16-pretrain-lvd1689m", "timm/vit_small_patch16_dinov3_qkvb.lvd1689m"
GATED = (403, "GatedRepo")


class Hub(BaseHTTPRequestHandler):
    """The server's ``answers`` are by the start of a path: a file's bytes, or a status and the hub's error code."""

    def do_HEAD(self):
        self.server.asked.append(self.path)
        answers = (answer for start, answer in self.server.answers.items() if self.path.startswith(f"/{start}"))
        answer = next(answers, (401, "RepoNotFound"))
        status, code = (200, "") if isinstance(answer, bytes) else answer
        content = answer if isinstance(answer, bytes) else b""
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def do_GET(self):
        self.do_HEAD()

    def log_message(self, *_):
        pass


def point_at(monkeypatch, cache, port):
    """Returns the address. Looking up any other fails the test, before anything is sent."""
    address, look_up = f"http://127.0.0.1:{port}", socket.getaddrinfo

    def only_ours(*arguments, **options):
        if arguments[:2] != ("127.0.0.1", port):
            pytest.fail(f"the client asked for {arguments[:2]}")
        return look_up(*arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_ours)
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)  # between the client's retries
    monkeypatch.setenv("TORCH_HOME", str(cache))
    return address


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.answers, server.asked = {}, []
        server.address = point_at(monkeypatch, tmp_path / "cache", server.server_port)
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def tiny_weights():
    torch.manual_seed(0)
    return save(timm.create_model("vit_small_patch16_dinov3_qkvb", **TINY_VIT).state_dict())


@pytest.mark.parametrize(
    ("repository", "answer", "message"),
    [
        (METAS, GATED, f"is gated.*hf auth login.*\n.*--backbone {TIMMS}.*DINOv3 License"),
        (METAS, (401, "GatedRepo"), "is gated"),
        ("some/model", GATED, r"is gated.*login`\.$"),
        ("some/model", (401, "RepoNotFound"), "does not exist, or is private"),
        ("some/model", (404, "EntryNotFound"), "has no model.safetensors or pytorch_model.bin"),
        (METAS, (403, ""), r"was refused \(HTTP 403\)"),
        (METAS, (429, ""), "too many requests"),
        (METAS, (500, ""), r"has a fault \(HTTP 500\)"),
        (METAS, (503, ""), r"has a fault \(HTTP 503\)"),
    ],
)
def test_each_failure_has_its_own_advice_and_nothing_else_is_fetched(hub, repository, answer, message):
    hub.answers[repository] = answer
    with refused(f"^{repository}: .*{message}") as raised:
        locate(repository)
    assert ("gated" in str(raised.value)) == (answer[1] == "GatedRepo")
    assert all(path.startswith(f"/{repository}/") for path in hub.asked)


def test_no_network_is_not_called_gated(monkeypatch, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = point_at(monkeypatch, tmp_path, closed.getsockname()[1])
        with refused(f"^{METAS}: the server cannot be reached"):
            locate(METAS)
        with refused("w.pth: the server cannot be reached"):
            downloads.from_address(f"{address}/w.pth")


def test_dinov3_comes_from_timm_with_its_licence_named_unless_metas_copy_is_here(hub, capsys):
    hub.answers = {METAS: b"Meta's", TIMMS: b"timm's"}
    assert locate(weights_for("dinov3-s")).read_bytes() == b"timm's"
    assert f"Downloading {TIMMS}. By using these weights you accept Meta's DINOv3 License" in capsys.readouterr().out
    locate(weights_for("dinov3-s"))
    assert not capsys.readouterr().out
    locate(METAS)
    assert locate(weights_for("dinov3-s")).read_bytes() == b"Meta's"


def test_a_run_on_metas_copy_opens_without_access_once_timms_is_asked_for(hub, mouths, tmp_path, monkeypatch):
    hub.answers = {METAS: tiny_weights(), TIMMS: tiny_weights()}
    run = train_tiny(
        mouths(), tmp_path / "run", {"MODEL.ENCODER.WEIGHTS": METAS}, task="multilabel", backbone="dinov3-s"
    )
    image = next(mouths().rglob("*.jpg"))
    expected = dinodental.load(run).predict(image).probabilities
    hub.answers[METAS] = GATED
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "another machine"))
    with refused(f"--backbone {TIMMS}"):
        dinodental.load(run)
    assert dinodental.load(run, backbone=TIMMS).predict(image).probabilities == pytest.approx(expected)


def test_a_published_file_is_checked_and_fetched_once(hub):
    name = f"w-{hashlib.sha256(b'whole').hexdigest()[:8]}.pth"
    for answer, message in (((429, ""), "too many requests"), (b"cut", "arrived damaged")):
        hub.answers[name] = answer
        with refused(message):
            downloads.from_address(f"{hub.address}/{name}")
    hub.answers[name] = b"whole"
    assert [downloads.from_address(f"{hub.address}/{name}").read_bytes() for _ in range(2)] == [b"whole"] * 2
    assert len(hub.asked) == 3


@pytest.mark.parametrize(
    ("name", "prefix", "red"), [("mocov3", "module.base_encoder.", 0.485), ("biomedclip", "visual.trunk.", 0.481)]
)
def test_moco_and_biomedclip_come_from_their_authors(hub, monkeypatch, name, prefix, red):
    sizes, file = {"embed_dim": 64, "depth": 2, "num_heads": 1}, io.BytesIO()
    vit = timm.create_model("vit_base_patch16_224", **sizes)
    torch.save({prefix + key: value for key, value in vit.state_dict().items()}, file)
    hub.answers = dict.fromkeys(["moco-v3/", f"{downloads.BIOMEDCLIP}/resolve/main/open_clip_"], file.getvalue())
    download = torch.hub.download_url_to_file
    monkeypatch.setattr(
        torch.hub, "download_url_to_file", lambda url, *rest: download(hub.address + urlsplit(url).path, *rest)
    )
    cfg = default_config()
    cfg.MODEL.ENCODER.NAME, cfg.MODEL.ENCODER.TUNING = name, "frozen"
    cfg.MODEL.ENCODER.ARGS.update(sizes)
    encoder = build_encoder(cfg)
    assert torch.equal(encoder.model.blocks[1].mlp.fc2.weight, vit.blocks[1].mlp.fc2.weight)
    assert encoder.mean[0].item() == pytest.approx(red, abs=1e-3)


def test_a_config_cannot_name_an_address_of_its_own(hub):
    with refused("no such weight file"):
        locate(config({"MODEL.ENCODER.WEIGHTS": f"{hub.address}/w.pth"}).MODEL.ENCODER.WEIGHTS)
    assert not hub.asked


def test_timm_knows_every_ungated_repository():
    for repository in downloads.UNGATED.values():
        published = timm.get_pretrained_cfg(repository.removeprefix("timm/"))
        assert published.hf_hub_id == repository and "dinov3" in published.license
