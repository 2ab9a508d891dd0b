"""Training, storing and exporting the second look. Its geometry in prediction is in tests/runtime."""

import re
import shutil
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pytest
import torch
from helpers import config, model_of, noise, refused, train_tiny, write
from torchvision.ops import roi_align

import dinodental
from dinodental.api.exporting import export
from dinodental.data.drawn import write_mouths
from dinodental.data.loading.batches import Batches
from dinodental.data.loading.lesion_crops import mask_targets, patches_of, random_crop
from dinodental.modeling.lesion_network import BINS, REACH, SCORE_LOSS_WEIGHT, Crops, LesionNetwork, pooled
from dinodental.modeling.saved import second_weights
from dinodental.run import Run
from dinodental.runtime.second_look import CROP, SecondLook
from dinodental.structures.outlines import ellipse
from dinodental.structures.record_json import plain_record
from dinodental.structures.records import IGNORED, Annotation, Record
from dinodental.training import finishing, fitting, second_look, self_training
from dinodental.training.look_patches import candidates_in, gather
from dinodental.training.second_look import Lesson
from dinodental.training.task import get_task

TWICE = {"SECOND_LOOK.LENGTH": 1.5, "SOLVER.AMP.ENABLED": False, "INPUT.WINDOWS.CLASSES": ["Caries"]}
ASKED = {"SECOND_LOOK.LENGTH": 1, "MODEL.ENCODER.WEIGHTS": "random"}


def short():
    return mock.patch.multiple(second_look, FEWEST_STEPS=1, FEWEST_LESIONS=1, FEWEST_LARGER=1, MIN_OBJECTS=1, BATCH=4)


@pytest.fixture(scope="module")
def run(mouths, tmp_path_factory):
    folder = tmp_path_factory.mktemp("twice") / "run"
    with short():
        train_tiny(mouths(), folder, TWICE | {"TEST.KEEP_BEST": False}, task="semantic")
    return folder


def scores_of(model, mouths):
    prediction = dinodental.load(model).predict(mouths() / "val/images/mouth000.jpg")
    return np.stack([layer for _, layer in sorted(prediction.scores.layers.items())]).astype(int)


def records_with(count, label=0, path=Path("a.png"), side=10):
    return [Record(path, "a", (200, 100), (Annotation(label, (50, 40, 50 + side, 40 + side)),) * count)]


@pytest.mark.parametrize("seed", range(12))
def test_a_crops_boxes_and_masks_follow_its_pixels(seed):
    rng, image = np.random.default_rng(seed), np.zeros((300, 400, 3), np.uint8)
    points = ellipse(rng.uniform(40, 260, 2), rng.uniform(8, 35, 2), rng.uniform(0, 180))
    cv2.fillPoly(image, [np.rint((points - 0.5) * 16).astype(np.int32)], (255, 255, 255 * (seed % 2)), shift=4)
    lesion = Annotation(1, (*points.min(0), *points.max(0)), [points])
    (patch,) = patches_of(Record(Path(), "", (400, 300), (lesion,)), image, [1], [lesion], 0.05)
    sample = random_crop(patch, rng)
    bright = sample.image[..., 0] > 110
    x, y, width, height = cv2.boundingRect(bright.view(np.uint8))
    np.testing.assert_allclose(sample.lesions.clip(0, CROP), [[x, y, x + width, y + height]], atol=2)
    np.testing.assert_allclose(sample.boxes[0], sample.lesions[0])
    marked = mask_targets(sample, [1], CROP)[0][0] > 0.5
    assert (marked & bright).sum() > 0.85 * (marked | bright).sum()


def test_ignored_regions_and_unlabelled_classes_are_not_learnt_as_sound():
    finding, ignored = Annotation(0, (90, 40, 110, 60)), Annotation(IGNORED, (80, 30, 120, 70))
    record = Record(Path(), "", (200, 100), ignored=(ignored,), unknown=frozenset({1}))
    (patch,) = patches_of(record, noise(200, 100), [0, 1], [finding], 0.2)
    known = mask_targets(random_crop(patch, np.random.default_rng(0)), [0, 1], 48)[1]
    assert (known[0, 24, 24], known[0, 0, 0], known[1].max()) == (0, 1, 0)


def test_a_cavity_keeps_the_pixels_of_a_caries_that_lies_on_it():
    cavity, caries = Annotation(1, (80, 30, 120, 70)), Annotation(0, (95, 45, 105, 55))
    (patch,) = patches_of(Record(Path(), "", (200, 100), (cavity, caries)), noise(200, 100), [1], [cavity], 0.1)
    assert np.unique(patch.classes[70:90, 70:90]).tolist() == [2]


def test_a_boxes_features_are_those_of_roi_align():
    maps, boxes = torch.randn(2, 3, 24, 24), torch.tensor([[[30, 41, 45, 50.5]], [[10.2, 60, 22, 77]]])
    middles, halves = (boxes[..., :2] + boxes[..., 2:]) / 2, (boxes[..., 2:] - boxes[..., :2]) * REACH / 2
    expected = roi_align(maps, list(torch.cat([middles - halves, middles + halves], 2)), BINS, 1 / 4, 1, aligned=True)
    torch.testing.assert_close(pooled(maps, boxes, 24)[:, 0], expected.transpose(1, 2).flatten(1, 2), atol=1e-4, rtol=0)


def test_it_needs_steps_and_many_small_lesions_without_a_side():
    records = records_with(50) + records_with(50, 1, side=19) + records_with(50, 2, side=21) + records_with(49, 3)
    lesson = Lesson.of(config(ASKED), records, ["Caries", "Stain", "Cavity", "Crack"], 200)
    assert [(own.steps, own.spec.classes) for own in lesson.subjects] == [(200, ("Caries", "Stain"))]
    assert lesson.specs[0].lesion_size == pytest.approx(10 / 20000**0.5)
    assert Lesson.of(config(ASKED), records_with(50), ["Caries"], 199) is None
    assert Lesson.of(config(ASKED), records_with(49), ["Caries"], 200) is None
    assert Lesson.of(config(ASKED), records_with(50), ["11", "21"], 200) is None
    assert Lesson.of(config(ASKED), records_with(50), ["Upper caries"], 200) is None
    assert Lesson.of(config(ASKED | {"INPUT.RANDOM_FLIP": "none"}), records_with(50), ["Caries"], 200) is None
    assert Lesson.of(config({}), records_with(50), ["Caries"], 10_000) is None


def test_a_detectors_larger_lesions_get_their_own_networks_if_they_are_many_enough():
    names = ["Cavity", "Caries", "Crack", "Tooth"]
    records = records_with(150, side=25) + records_with(151, 1) + records_with(149, 2, side=30)
    records += records_with(900, 3, side=50)

    def subjects(steps=1500, **settings):
        lesson = Lesson.of(config(ASKED | {"INPUT.WINDOWS.CLASSES": names[:3]} | settings), records, names, steps)
        return [(*own.spec.classes, own.labels, own.steps) for own in lesson.subjects]

    assert subjects(TASK="detect") == [("Caries", [1], 1500), ("Cavity", [0], 333)]
    assert subjects(890) == [("Caries", [1], 890)]  # of which the cavities would have 198
    assert subjects(TASK="semantic") == subjects(**{"INPUT.WINDOWS.CLASSES": []}) == [("Caries", [1], 1500)]


def test_soft_labels_count_for_a_larger_lesions_network_by_their_certainty():
    cfg = config(ASKED | {"TASK": "instance", "INPUT.WINDOWS.CLASSES": ["Caries", "Cavity"]})
    records = records_with(100) + records_with(50, 1, side=25)

    def subjects(count, certainty):
        pool = [replace(records[1], annotations=(replace(records[1].annotations[0], certainty=certainty),) * count)]
        lesson = Lesson.of(cfg, records, ["Caries", "Cavity"], 1080, pool)
        return [(*own.spec.classes, own.steps) for own in lesson.subjects]

    assert subjects(200, 0.5) == [("Caries", 1080), ("Cavity", 240)]
    assert subjects(199, 0.5) == subjects(200, 1) == [("Caries", 1080)]


def test_few_labelled_lesions_limit_its_steps():
    assert Lesson.of(config(ASKED), records_with(50), ["Caries"], 5000).subjects[0].steps == 600


def test_a_score_is_for_the_overlaps_from_one_half():
    network = LesionNetwork(1, "random").eval()
    torch.nn.init.zeros_(network.overlaps.weight)
    network.overlaps.bias.data = torch.logit(torch.tensor([0.9, 0.8, 0.5, 0.4, 0.2, 0.1]))
    scores = network(torch.from_numpy(noise(CROP, CROP))[None], torch.tensor([[30.0, 30, 60, 60]]))[0]
    assert scores.item() == pytest.approx(0.3)


def test_a_network_that_starts_from_one_with_more_classes_answers_as_its_first_does():
    first, copy = LesionNetwork(2, "random").eval(), LesionNetwork(1, "random").eval()
    copy.start_from(first)
    inputs = torch.from_numpy(noise(CROP, CROP))[None], torch.tensor([[30.0, 30, 60, 60]])
    scores, boxes, masks = first(*inputs)
    torch.testing.assert_close(copy(*inputs), (scores[:, :1], boxes, masks[:, :1]))


def test_a_larger_lesions_network_starts_from_the_small_ones_and_is_stored_and_exported(mouths, tmp_path, monkeypatch):
    run, train, starts = tmp_path / "run", Lesson.train, []
    monkeypatch.setattr(
        Lesson, "train", lambda self, own, *rest: starts.append(deepcopy(own)) or train(self, own, *rest)
    )
    settings = TWICE | {"INPUT.WINDOWS.CLASSES": ["Caries", "Tooth"], "TEST.KEEP_BEST": False}
    with short(), mock.patch.object(finishing, "report"):
        train_tiny(mouths(), run, settings, task="detect")
    stored = second_weights(Run(run).best_weights)
    assert torch.equal(starts[1].shifts.weight, stored["0.shifts.weight"])
    assert not torch.equal(starts[1].shifts.weight, stored["1.shifts.weight"])
    export(run, file := tmp_path / "model.onnx")
    model, exported = dinodental.load(run), dinodental.load(file)
    assert [own.classes for own in exported.spec.members[0].second_look] == [("Caries",), ("Tooth",)]
    inputs = noise(CROP, CROP)[None], np.array([[30, 40, 60, 55]], np.float32)
    small, large = (backend(*inputs)["boxes"] for backend in model.crop_backends[0])
    assert np.abs(small - large).max() > 1e-2
    np.testing.assert_allclose([own(*inputs)["boxes"] for own in exported.crop_backends[0]], [small, large], atol=1e-3)


def test_missing_first_weights_are_told_before_the_training(mouths, tmp_path):
    with short(), refused(r"(?s)absent\.safetensors: there is no such weight file.*SECOND_LOOK.LENGTH=0"):
        train_tiny(mouths(), tmp_path / "run", TWICE | {"SECOND_LOOK.WEIGHTS": str(tmp_path / "absent.safetensors")})
    assert not (tmp_path / "run").exists()


def test_it_gathers_the_lesions_and_the_first_networks_findings(tmp_path):
    cfg = config(ASKED | {"INPUT": {"MIN_SIZE_TEST": 100, "MAX_SIZE_TEST": 200, "WINDOWS.CLASSES": ["Caries"]}})
    boxes = [[50.0, 40, 60, 51], [120, 20, 140, 30], [150, 60, 160, 80], [10, 10, 20, 20], [90, 10, 99, 20]]
    outputs = {"boxes": boxes, "scores": [0.9, 0.35, 0.1, 0.04, 0.9], "labels": [0, 0, 0, 0, 1]}
    model = model_of(lambda _: outputs, "detect", cfg, ["Caries", "Tooth"])
    records = records_with(1, path=write(tmp_path / "a.png", noise(200, 100)))
    patches, chances = gather(records, candidates_in(records, model), [0], 0.07)
    unlabelled = [replace(records[0], annotations=(), unknown=frozenset({0})), *records]
    assert len(gather(unlabelled, candidates_in(unlabelled, model), [0], 0.07).patches) == 4
    assert len(gather(records * 2, candidates_in(records, model), [0], 0.07).patches) == 5  # one is not searched
    assert chances.tolist() == pytest.approx(np.divide([0.15, 0.9, 0.35, 0.1], 1.5))
    assert [np.divide(*np.ptp(patch.outline, axis=0)) for patch in patches] == pytest.approx([1, 10 / 11, 2, 0.5])


def test_soft_labels_take_the_pools_share_of_the_crops_and_hard_ones_none(tmp_path, monkeypatch):
    cfg, path = config(ASKED | {"UNLABELLED.SHARE": 0.6}), write(tmp_path / "a.png", noise(200, 100))
    records, (lesion,) = records_with(1, path=path), records_with(1)[0].annotations
    monkeypatch.setattr(second_look, "candidates_in", lambda *_: [])
    monkeypatch.setattr(Lesson, "train", lambda self, network, subject, patches: patches.chances.tolist())

    def chances(*certainties):
        batches = Batches(cfg, records, ["Caries"], get_task("detect").targets)
        batches.mix_in(
            [replace(records[0], annotations=(replace(lesion, certainty=c),)) for c in certainties], Path.stat
        )
        with short():
            return Lesson.of(cfg, records, ["Caries"], 10).taught(None, mock.Mock(window_count=0), batches)[0]

    assert chances(1, 0.25) == pytest.approx([0.4, 0.4, 0.2])
    assert chances(0.25) == pytest.approx([0.5, 0.5])  # a small pool takes no more than its share of the images
    assert chances(1, 1) == [1]


@pytest.mark.parametrize("certainty", [1.0, 0.25])
def test_a_soft_label_teaches_its_certainty_as_the_score_and_no_mask(certainty):
    network, box, plane = LesionNetwork(1, "random"), torch.tensor([[[30.0, 30, 60, 60]]]), torch.ones(1, 1, 48, 48)
    torch.nn.init.zeros_(network.overlaps.weight)  # so that every logit is its bias, -2
    image, labels = torch.from_numpy(noise(CROP, CROP))[None], torch.zeros(1, 1, dtype=int)
    losses = network.losses(Crops(image, box, box, labels, torch.full((1, 1), certainty), plane, plane))
    each = np.log1p(np.exp(-2)) + 2 * certainty  # of the box as it is given, and as it is corrected
    assert losses["loss_score"].item() == pytest.approx(SCORE_LOSS_WEIGHT * each)
    assert (losses["loss_mask"] > 0) == (losses["loss_dice"] > 0) == (certainty == 1)


def test_a_corrected_box_learns_the_score_of_its_new_place():
    network, lesion = LesionNetwork(1, "random"), torch.tensor([[[30.0, 30, 60, 60]]])
    box = lesion + torch.tensor([9.0, 0, 9, 0])  # an IoU of 21 / 39 passes three of six
    plane = torch.ones(1, 1, 48, 48)
    for layer in (network.overlaps, network.shifts):
        torch.nn.init.zeros_(layer.weight)
    network.shifts.bias.data = torch.atanh(torch.tensor([-9, 0, -9, 0]) / (0.45 * 30))  # back onto the lesion
    image, labels = torch.from_numpy(noise(CROP, CROP))[None], torch.zeros(1, 1, dtype=int)
    losses = network.losses(Crops(image, box, lesion, labels, torch.ones(1, 1), plane, plane))
    assert losses["loss_score"].item() == pytest.approx(SCORE_LOSS_WEIGHT * (np.log1p(np.exp(-2)) + (2 * 0.5 + 2) / 2))
    assert losses["loss_box"].item() == pytest.approx(0, abs=1e-4)


def test_a_finish_that_was_cut_short_still_has_the_pools_labels(mouths, tmp_path, monkeypatch):
    monkeypatch.setattr(self_training, "FEWEST_IMAGES", 100)  # to random weights, no image is familiar
    write_mouths(tmp_path / "bare", {"train": 2}, seed=5)
    settings, run = TWICE | {"SOLVER.MAX_ITER": 3, "TEST.EVAL_PERIOD": 3}, tmp_path / "run"
    with short(), mock.patch.object(fitting, "finish") as finish:
        train_tiny(mouths(), run, settings, task="detect", unlabelled=tmp_path / "bare/train/images")
        with mock.patch.object(Lesson, "of", wraps=Lesson.of) as planned:
            dinodental.train(mouths(), run, resume=True)
    first, resumed = ([plain_record(own) for own in call.args[-1].pool.records] for call in finish.call_args_list)
    assert first and first == resumed == list(map(plain_record, planned.call_args.args[-1]))


def test_a_network_that_the_soft_labels_earn_is_announced(mouths, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(self_training, "FEWEST_IMAGES", 100)
    monkeypatch.setattr(second_look, "soft_certainties", lambda pool, labels: np.full(len(pool), 1000))
    write_mouths(tmp_path / "bare", {"train": 2}, seed=5)
    settings = TWICE | {"SOLVER.MAX_ITER": 3, "TEST.EVAL_PERIOD": 3, "INPUT.WINDOWS.CLASSES": ["Caries", "Tooth"]}
    with short(), mock.patch.object(second_look, "FEWEST_LARGER", 1000), mock.patch.object(fitting, "finish"):
        train_tiny(mouths(), tmp_path / "run", settings, task="detect", unlabelled=tmp_path / "bare/train/images")
    told = re.findall("each finding of (.*) is trained last", "".join(capsys.readouterr()))
    assert told == ["Caries", "Caries, Tooth"]


def test_the_three_files_of_a_run_carry_it(run, mouths, tmp_path):
    for name in ("run.json", "config.yaml", "model.safetensors"):
        shutil.copy(run / name, tmp_path)
    assert Run(run).info().spec.members[0].second_look[0].classes == ("Caries",)
    assert "second network" in Run(run).report.read_text()
    np.testing.assert_array_equal(scores_of(tmp_path, mouths), with_it := scores_of(run, mouths))
    write(file := tmp_path / "config.yaml", file.read_text().replace("LENGTH: 1.5", "LENGTH: 0"))
    assert np.abs(scores_of(tmp_path, mouths) - with_it).max() > 3


def test_an_exported_ensemble_takes_it_too(run, runs, mouths, tmp_path):
    shutil.copytree(runs("semantic"), tmp_path / "both/a")
    shutil.copytree(run, tmp_path / "both/b")
    export(tmp_path / "both", file := tmp_path / "model.onnx")
    assert list(dinodental.load(file).crop_backends) == [1]
    assert np.abs(scores_of(file, mouths) - scores_of(tmp_path / "both", mouths)).mean() < 0.5


def test_the_teacher_of_unlabelled_images_takes_one_that_learnt_from_the_labelled_alone(mouths, tmp_path, monkeypatch):
    write_mouths(tmp_path / "bare", {"train": 2}, seed=5)
    lessons, looks, taught, look = [], [], Lesson.taught, SecondLook.at_regions
    monkeypatch.setattr(Lesson, "taught", lambda self, *args: lessons.append(self) or taught(self, *args))
    monkeypatch.setattr(SecondLook, "at_regions", lambda self, *given: looks.append(self) or look(self, *given))
    settings = TWICE | {"SOLVER.MAX_ITER": 3, "TEST.EVAL_PERIOD": 3}
    with short(), mock.patch.object(fitting, "finish"):
        train_tiny(mouths(), tmp_path / "run", settings, task="semantic", unlabelled=tmp_path / "bare/train/images")
    (lesson,) = lessons
    assert lesson.subjects[0].steps == 3 and all(record.path.is_relative_to(mouths()) for record in lesson.records)
    assert len(looks) == 1  # so short a training takes one unlabelled image
    assert not Run(tmp_path / "run").info().spec.members[0].second_look  # it served the teacher alone


def test_a_finish_that_was_cut_short_gives_the_same_weights_on_resuming(run, mouths, tmp_path):
    again = Run(shutil.copytree(run, tmp_path / "again"))
    again.report.unlink()
    with short(), mock.patch.object(finishing, "report"):
        dinodental.train(mouths(), again.folder, resume=True)
    torch.testing.assert_close(second_weights(again.best_weights), second_weights(Run(run).best_weights))


@pytest.mark.parametrize("score", [39.0, 41.0])
def test_it_is_kept_only_if_val_scores_no_worse(run, mouths, tmp_path, monkeypatch, capsys, score):
    scores = iter([40.0, score])
    monkeypatch.setattr(finishing, "point_scores", lambda *_: {"bbox": {"AP": next(scores)}})
    with short(), mock.patch.object(finishing, "report"):
        train_tiny(mouths(), tmp_path / "run", TWICE, task="detect", init=run, config="default")
    is_kept, own = score > 40, Run(tmp_path / "run")
    assert bool(own.info().spec.members[0].second_look) == bool(second_weights(own.best_weights)) == is_kept
    assert (f"lowers the score on val, to bbox AP {score}," in "".join(capsys.readouterr())) != is_kept
