"""Training from the page, with real processes."""

import json
import os
import signal
import time

import pytest
import yaml
from fastapi.testclient import TestClient
from helpers import TINY, write
from server.test_readers import add, sign
from serving import BEARER, TOKEN

from dinodental.arguments.serving import ServeArguments
from dinodental.server.loop import job
from dinodental.server.loop.ledger import Judgement, Ledger, Outcome
from dinodental.server.routes import make_app
from dinodental.workspace.storage import Workspace

SIZES = {"MIN_SIZE_TRAIN": [64], "MIN_SIZE_TEST": 64, "MAX_SIZE_TRAIN": 64, "MAX_SIZE_TEST": 64}


def until(condition):
    deadline = time.monotonic() + 200  # which only a test that fails uses up
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


@pytest.mark.skipif(os.name != "posix", reason="it kills a process")
def test_a_killed_training_goes_on_and_its_model_is_judged_used_and_had_back(tmp_path):
    recipe = {**TINY, "INPUT": SIZES, "SOLVER.IMS_PER_BATCH": 2, "SOLVER.CHECKPOINT_PERIOD": 1}
    arguments = ServeArguments(config=write(tmp_path / "tiny.yaml", yaml.safe_dump(recipe)), device="cpu")
    study = tmp_path / "study"

    def client_of(workspace):
        return TestClient(make_app(None, workspace, TOKEN, arguments=arguments), "http://localhost", headers=BEARER)

    with Workspace.opened(study) as workspace, (client := client_of(workspace)).app.state.loop.running():
        client.post("/classes", json={"task": "detect", "names": ["Caries"]})
        entries = [add(client, seed) for seed in range(10)]
        assert "Sign at least" in client.post("/training", json={}).text
        for entry in (entry for entry in entries if entry["yardstick"] or entry in entries[:4]):
            sign(client, entry["id"], "Ana", 100)
        client.post("/training", json={"steps": 24}).raise_for_status()
        until((study / "models/model-1/checkpoint.pth").exists)
        os.kill(client.app.state.loop.models._process.pid, signal.SIGKILL)
        sign(client, entries[0]["id"], "Ben", 30)  # labelling goes on
        state = until(lambda: not (own := client.get("/models").json())["training"] and own)
        assert "Resuming at step" in (study / "models/training.log").read_text()
        (model,) = state["models"]
        assert json.loads((study / "models/model-1/run.json").read_text())["steps"] == 24
        assert (
            model["judgement"]["images"] == state["counts"]["yardstick"]
            and model["labelled"] == state["counts"]["labelled"]
        )
        assert (state["in_use"] == "model-1") == (model["judgement"]["verdict"] == "b")
        client.post("/models/use", json={"name": "model-1"}).raise_for_status()
        assert client.get("/health").json()["model"] == "model-1"
        assert client.app.state.loop.serving.examiner.settings.thresholds["Caries"] >= 0.4
        until(lambda: all(e["touched"] or e["model"] == "model-1" for e in client.get("/images").json()["changed"]))

    with Workspace.opened(study) as workspace:  # from here on, the job is run in this process
        client = client_of(workspace)
        assert client.get("/health").json()["model"] == "model-1"
        client.post("/training", json={"steps": 1}).raise_for_status()
        begun, outcome = Ledger.read(study).training, job._outcome(study, {"device": "cpu", "backbone": None})
        judgement = outcome.model.judgement
        assert (judgement.against, judgement.verdict) == ("model-1", "undecided")  # two images tell nothing
        assert [point.model for point in judgement.curve] == ["model-1", "model-2"]
        assert [row.name for row in judgement.rows] == ["All classes", "Caries, box AP"]

        for verdict, expected in (("undecided", "model-1"), ("a", "model-1"), ("b", "model-2")):
            models = client.app.state.loop.models
            models.ledger = Ledger.read(study).model_copy(update={"models": models.ledger.models[:1]})
            models.ledger.training = begun
            model = outcome.model.model_copy(update={"judgement": Judgement(**dict(judgement) | {"verdict": verdict})})
            write(study / "models" / job.OUTCOME, Outcome(name="model-2", model=model).model_dump_json())
            models.watch()
            assert client.get("/health").json()["model"] == expected
        client.post("/models/use", json={"name": "model-1"}).raise_for_status()
        assert Ledger.read(study).in_use == "model-1"
        client.post("/classes/rename", json={"old": "Caries", "new": "Decay"}).raise_for_status()
        assert client.get("/health").json()["model"] == ""
        assert "renamed" in client.post("/models/use", json={"name": "model-2"}).text
