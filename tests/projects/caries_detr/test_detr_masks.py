"""Our mask head, and the labels that a window cuts."""

from math import log

import numpy as np
import pytest
import torch
from dinodental.projects.caries_detr import boxes, losses, masks
from dinodental.projects.caries_detr.losses import Match, Output, Target
from helpers import DETR, noise, read, train_tiny
from safetensors.torch import load_file
from torchvision import ops
from training.steps import MODELS, take_step, tiny_trainer

import dinodental
from dinodental.api.exporting import export


def test_overlaps_equal_torchvisions():
    torch.manual_seed(0)
    a, b = torch.rand(40, 4), torch.rand(30, 4) / 2
    iou, giou = boxes.overlaps(a[:, None], b)
    torch.testing.assert_close(iou, ops.box_iou(boxes.corners(a), boxes.corners(b)))
    torch.testing.assert_close(giou, ops.generalized_box_iou(boxes.corners(a), boxes.corners(b)))


def test_crops_equal_roi_align_with_one_sample_a_bin():
    torch.manual_seed(0)
    maps, places = torch.randn(3, 11, 17), (1 + torch.rand(20, 2, 2) * torch.tensor([15, 9])).sort(1)[0].flatten(1)
    expected = ops.roi_align(maps[None], [places], 5, sampling_ratio=1, aligned=True)
    torch.testing.assert_close(masks.crop(maps, places, 5), expected, atol=1e-4, rtol=0)


def test_the_mask_loss_by_hand():
    wanted = torch.tensor([[[1.0, 0], [0, 0]]])
    assert masks.mask_loss(torch.zeros(1, 2, 2), wanted).item() == pytest.approx(log(2) + 1 - (1 + 1) / (3 + 1))


def test_a_query_mostly_on_a_cut_label_is_not_background_for_its_class():
    # The cut label of class 1 spans x from 0 to 0.4. The queries have all, 60%, 40% and none of their box on it.
    queries = torch.tensor([[x, 0.5, 0.1, 0.1] for x in (0.2, 0.39, 0.41, 0.8)]).expand(2, 4, 4)
    output = Output(torch.zeros(2, 4, 2, requires_grad=True), queries, torch.ones(2, 4, dtype=torch.bool))
    plain = Target(torch.tensor([1]), queries[0, 3:])
    cut = plain._replace(cut_labels=torch.tensor([1]), cut_boxes=torch.tensor([[0.2, 0.5, 0.4, 1.0]]))
    matches = [Match(torch.tensor([3]), torch.tensor([0]))] * 2
    losses.SetLoss((1, 5, 2))(output, [cut, plain], matches, 1).sum().backward()
    assert output.logits.grad.sign().tolist() == [[[1, 0], [1, 0], [1, 1], [1, -1]], [[1, 1], [1, 1], [1, 1], [1, -1]]]


def test_a_samples_ignore_boxes_reach_the_proposals_and_every_query(mouths):
    def class_losses(classes):
        trainer = tiny_trainer([r.relabel({}) for r in read(mouths()).splits["train"]], *MODELS["caries-detr"])
        for sample in trainer.first:
            height, width = sample["image"].shape[1:]
            sample["ignore"] = torch.tensor([[-width, -height, 2.0 * width, 2.0 * height]]).expand(len(classes), 4)
            sample["ignore_classes"] = torch.tensor(classes, dtype=torch.long)
        found = take_step(trainer)[0]
        return np.array([found["loss_class"], found["loss_class_proposal"]])

    assert not class_losses([0, 1]).any() and class_losses([0]).all()
    np.testing.assert_allclose(class_losses([0]) + class_losses([1]), class_losses([]), rtol=1e-4)


def test_it_learns_masks_in_windows_that_cut_teeth(mouths):
    task, config, settings = MODELS["caries-detr"]
    windows = {"INPUT.WINDOWS": {"ZOOM": 3, "SIZE": 96, "SHARE": 1}, "INPUT.MAX_SIZE_TEST": 64}
    trainer = tiny_trainer(read(mouths()).splits["train"], task, config, settings | windows)
    assert any(len(sample["ignore"]) and len(sample["instances"]) for sample in trainer.first)
    found, gradient = take_step(trainer)
    assert found["loss_mask"] > 0 and gradient.isfinite().all()


def test_masks_start_from_a_detect_run_and_export(tmp_path, mouths):
    options = {"config": "caries-detr-quick", "size": 96}
    first = train_tiny(mouths(), tmp_path / "boxes", DETR | {"SOLVER.AMP.ENABLED": False}, **options)
    assert dinodental.load(first).task == "detect"
    changes = {"SOLVER.MAX_ITER": 1, "SOLVER.BASE_LR": 0}
    run = dinodental.train(mouths(), tmp_path / "masks", init=first, task="instance", overrides=changes)
    given, taken = (load_file(folder / "model.safetensors") for folder in (first, run))
    assert all(torch.equal(value, taken[key]) for key, value in given.items())
    assert {key.split(".")[0] for key in taken.keys() - given.keys()} == {"mask_head"}

    export(run, tmp_path / "model.onnx")
    ours, theirs = (dinodental.load(path).backends[0](noise(90, 70)) for path in (run, tmp_path / "model.onnx"))
    assert ours["masks"].shape[1:] == (28, 28) and len(ours["masks"]) > 0
    torch.testing.assert_close(ours["masks"][:5], theirs["masks"][:5], atol=1e-3, rtol=0)


def test_an_exported_model_that_finds_nothing_gives_no_masks(tmp_path, mouths):
    changes = DETR | {"MODEL.ROI_HEADS.SCORE_THRESH_TEST": 0.99}
    run = train_tiny(mouths(), tmp_path / "run", changes, config="caries-detr-quick", task="instance")
    export(run, tmp_path / "model.onnx")
    assert len(dinodental.load(tmp_path / "model.onnx").predict(noise())) == 0
