import shutil
from itertools import permutations

import numpy as np
import pytest
import torch
from helpers import TINY_VIT, config, ensemble_of, model_of, noise, refused, train_tiny
from safetensors.torch import save_file

import dinodental
from dinodental.modeling.encoder import build_encoder

CFG = config({"INPUT": {"MIN_SIZE_TEST": 50, "MAX_SIZE_TEST": 100}})


def test_members_vote_on_findings_whatever_the_order_of_their_classes():
    def member(classes, boxes, scores, labels, cells):
        outputs = {"boxes": boxes, "scores": scores, "labels": labels, "masks": np.ones((len(boxes), cells, cells))}
        return model_of(lambda _: {k: torch.tensor(v) for k, v in outputs.items()}, "instance", CFG, classes)

    first = member(["a", "b"], [[10.0, 10, 30, 30], [60, 10, 80, 30]], [0.9, 0.6], [0, 1], 28)
    found = ensemble_of(first, member(["B", "A"], [[14.0, 10, 34, 30]], [0.3], [1], 14)).predict(noise())
    assert found.names == ["a", "b"] and found.scores.tolist() == pytest.approx([0.6, 0.3])
    assert found.boxes[0].tolist() == [11, 10, 31, 30]


def test_each_segmenter_has_one_vote_whatever_its_size_its_windows_and_its_place():
    def member(probability, **sizes):
        def run(image):
            return {
                "probabilities": torch.tensor([1 - probability, probability]).view(2, 1, 1).expand(2, *image.shape[1:])
            }

        return model_of(run, "semantic", config({"INPUT": {"MIN_SIZE_TEST": 50, "MAX_SIZE_TEST": 100, **sizes}}), ["a"])

    members = [member(0.1), member(0.3), member(0.9, MIN_SIZE_TEST=40), member(0.5, WINDOWS={"ZOOM": 2, "SIZE": 64})]
    for order in permutations(members):
        model = ensemble_of(*order)
        assert (
            model.predict(noise(), threshold=0.43).mask.all() and not model.predict(noise(), threshold=0.47).mask.any()
        )


def test_a_folder_of_runs_gives_the_mean_and_holds_the_base_weights_once(tmp_path, mouths):
    encoder = build_encoder(config({"MODEL.ENCODER": {"WEIGHTS": "random", "ARGS": TINY_VIT, "TUNING": "frozen"}}))
    save_file(encoder.model.state_dict(), base := tmp_path / "base.safetensors")
    settings = {"MODEL.ENCODER.WEIGHTS": str(base), "SOLVER.BASE_LR": 0.05, "SOLVER.AMP.ENABLED": False}
    members = [train_tiny(mouths(), tmp_path / "all" / str(n), settings, task="multilabel", seed=n) for n in (1, 2)]
    model, alone = dinodental.load(tmp_path / "all"), [dinodental.load(member) for member in members]
    own = [one.predict(noise()).probabilities for one in alone]
    assert not np.allclose(*own) and model.predict(noise()).probabilities == pytest.approx(np.mean(own, 0), abs=1e-5)
    assert model.thresholds()["Caries"] == pytest.approx(np.mean([one.thresholds()["Caries"] for one in alone]))
    first, second = (dict(backend.network.named_parameters()) for backend in model.backends)
    shared = {key for key in first if first[key].data_ptr() == second[key].data_ptr()}
    assert shared == {key for key in first if key.startswith("encoder.") and "lora_" not in key}


def test_unfinished_folds_are_said_to_be(tmp_path, runs, capsys):
    shutil.copytree(runs("multilabel"), tmp_path / "fold1")
    (tmp_path / "folds.json").write_text('{"folds": 3}')
    dinodental.load(tmp_path)
    assert "not finished, and only 1 vote" in capsys.readouterr().err


def test_runs_of_different_tasks_are_no_ensemble(tmp_path, runs):
    for task in ("classify", "multilabel"):
        shutil.copytree(runs(task), tmp_path / task)
    with refused("classify is classify of Decayed, Sound, and multilabel is multilabel of"):
        dinodental.load(tmp_path)
