import json
import shutil
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import TASKS, noise, read, refused, train_tiny, write, write_dicom
from PIL import Image
from training.test_training import assert_same_weights, fail_at, info_of, raising

import dinodental
from dinodental.config import find_config, load_config
from dinodental.data.drawn import write_mouths
from dinodental.data.formats.source import bare_record
from dinodental.data.loading.batches import Batches
from dinodental.data.splits.grouping import Grouping
from dinodental.data.unlabelled import choose_pool
from dinodental.images.class_maps import UNSCORED, class_map
from dinodental.structures.outlines import encode_patch
from dinodental.structures.pixel_scores import PixelScores
from dinodental.structures.predictions import Classification, Findings, Segmentation
from dinodental.structures.record_json import label_fields, plain_labels
from dinodental.structures.records import Annotation, Dataset, Record
from dinodental.training import finishing
from dinodental.training.pseudo_labels import ClassLabeller, MaskLabeller, ObjectLabeller, SoftObjectLabeller
from dinodental.training.self_training import SelfTraining
from dinodental.training.task import get_task

BLANK = Record(Path("a.png"), "a.png", (100, 100))
SIX_STEPS = {"SOLVER.MAX_ITER": 6, "SOLVER.IMS_PER_BATCH": 4, "TEST.EVAL_PERIOD": 5}


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    write_mouths(folder, {"train": 4}, seed=5)
    return folder / "train/images"


def pool_of(folder, dataset, count=100, **options):
    return choose_pool([folder], dataset, Grouping.of(dataset.records, options.get("pattern")), count, 0, **options)


def test_copies_of_val_labelled_and_unreadable_images_are_left_out_and_counted(tmp_path, mouths, bare):
    folder = shutil.copytree(bare, tmp_path / "pool")
    shutil.copy(mouths() / "train/images/mouth000.jpg", folder / "labelled.jpg")
    mirrored = Image.open(mouths() / "val/images/mouth001.jpg").transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    mirrored.save(folder / "copy.png")
    write(folder / "empty.jpg", b"")
    write(folder / "cut.jpg", (bare / "mouth000.jpg").read_bytes()[:3000])
    Image.fromarray(noise()).save(write(folder / "masks/a.png", b""))
    pool = pool_of(folder, read(mouths()))
    assert sorted(record.name for record in pool.records) == sorted(path.name for path in bare.iterdir())
    assert pool.left_out == {"labelled": 1, "held_out": 1, "unreadable": 2}


def test_a_val_patients_images_are_left_out_even_where_most_of_the_pool_is_theirs(tmp_path):
    def record(name, patient, seed):
        pixels = noise(seed=seed)[..., 0].copy()
        return bare_record(write_dicom(tmp_path / name, pixels, PatientID=patient), name)

    splits = {"train": [record("a.dcm", "ann", 0), record("b.dcm", "bob", 1)], "val": [record("c.dcm", "Cy", 2)]}
    for seed, patient in enumerate(["cy", "cy", "cy", "ann", "dan"], 3):
        record(f"pool/{patient}{seed}.dcm", patient, seed)
    pool = pool_of(tmp_path / "pool", Dataset("", "", [], splits, ()))
    assert sorted(own.name for own in pool.records) == ["ann6.dcm", "dan7.dcm"] and pool.left_out == {"held_out": 3}


def test_a_large_folder_is_sampled_in_little_memory(tmp_path, mouths):
    for number in range(5000):
        write(tmp_path / f"{number % 50}/{number}.jpg", b"")
    dataset = read(mouths())
    grouping = Grouping.of(dataset.records, None)
    tracemalloc.start()
    pool = choose_pool([tmp_path], dataset, grouping, 5, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert pool.offered == 5000 and pool.left_out["unreadable"] < 50 and peak < 1_500_000  # all their paths take 2.5 MB


def test_each_class_gets_thresholds_from_how_often_it_is_labelled():
    boxes = np.array([[x, 0, x + 9, 9] for x in (0, 10, 20, 30, 40, 41, 60)], float)
    found = Findings(
        ["Caries", "Tooth"], boxes, np.array([0.58, 0.55, 0.5, 0.04, 0.9, 0.8, 0.7]), np.repeat([0, 1], [4, 3])
    )
    labelled = [replace(BLANK, annotations=(Annotation(0, (0, 0, 5, 5)),))]  # a lesion an image, and no tooth
    labeller = ObjectLabeller()
    weak = replace(found, scores=found.scores / 4)
    first, second = labeller.label([labeller.keep(BLANK, found), labeller.keep(BLANK, weak)], labelled)
    assert [(own.label, own.box[0]) for own in first.annotations] == [(1, 40), (1, 60), (0, 0), (0, 10)]
    assert [own.box[0] for own in first.ignored] == [20]  # and the second guess at 41 is background
    assert not second.annotations


@pytest.mark.parametrize("labeller", [ObjectLabeller(), SoftObjectLabeller()])
@pytest.mark.parametrize(("cavity", "expected"), [((0, 0, 10, 8), [1, 0]), ((0, 0, 10, 5), [1])])
def test_a_cavity_with_its_tooths_box_is_kept_if_the_labels_have_such(labeller, cavity, expected):
    boxes = np.array([[0, 0, 20, 20], [0, 0, 20, 18], [0, 0, 18, 20]], float)
    found = Findings(["Cavity", "Tooth"], boxes, np.array([0.9, 0.8, 0.7]), np.array([1, 0, 0]))
    teeth = [replace(BLANK, annotations=(Annotation(1, (0, 0, 10, 10)),))] * 30  # nearly all have no cavity
    carious = replace(BLANK, annotations=(*teeth[0].annotations, Annotation(0, cavity)))
    (record,) = labeller.label([labeller.keep(BLANK, found)], [BLANK, *teeth, carious])
    assert [own.label for own in record.annotations] == expected


def test_an_unsure_finding_is_a_soft_label_that_survives_a_checkpoint():
    boxes = np.array([[x, 0, x + 10, 10] for x in (0, 4, 4, 0, 40, 60)], float)  # 0 and 4 have an IoU of 0.43
    found = Findings(["Caries", "Tooth"], boxes, np.array([0.9, 0.8, 0.7, 0.5, 0.2, 0.1]), np.array([0, 0, 1, 1, 0, 0]))
    labeller = SoftObjectLabeller()
    (record,) = labeller.label([labeller.keep(BLANK, found)], [BLANK])
    assert [(own.label, own.box[0]) for own in record.annotations] == [(0, 0), (1, 4), (0, 40)] and not record.ignored
    assert [own.certainty for own in record.annotations] == pytest.approx([1, 1, (0.2 / 0.6) ** 1.5])
    assert replace(BLANK, **label_fields(json.loads(json.dumps(plain_labels(record))))) == record


def test_a_findings_outline_is_stretched_a_little_towards_its_box_and_an_empty_mask_gives_none():
    pixels = np.zeros((10, 10), bool)
    pixels[:4, :4] = pixels[6:, 6:] = True
    masks = [encode_patch(own, 20, 30, BLANK.size) for own in (pixels, pixels & False)]
    boxes = np.array([[15.0, 29.75, 35, 40.25], [60, 60, 70, 70]])
    found, labeller = Findings(["Caries"], boxes, np.array([0.9, 0.8]), np.zeros(2, int), masks), ObjectLabeller()
    (record,) = labeller.label([labeller.keep(BLANK, found)], [BLANK])
    outlined, bare = record.annotations
    parts = sorted([*part.min(0), *part.max(0)] for part in outlined.outline)
    np.testing.assert_allclose(parts, [[19.4, 29.75, 23.88, 33.95], [26.12, 36.05, 30.6, 40.25]])
    assert bare.outline is None


@pytest.mark.parametrize(
    ("recipe", "zoom", "is_soft"),
    [("quick", 2, True), ("quick", 0, False), ("fast", 2, False), ("caries-detr-quick", 2, False)],
)
def test_labels_are_soft_only_for_small_lesions_and_a_head_that_can_learn_them(recipe, zoom, is_soft):
    cfg = load_config(find_config(recipe, "detect"))
    cfg.INPUT.WINDOWS.ZOOM, cfg.MODEL.META_ARCHITECTURE = zoom, cfg.MODEL.META_ARCHITECTURE or "RCNN"
    assert isinstance(get_task("detect").labeller(cfg), SoftObjectLabeller) == is_soft


def test_uncertain_pixels_are_neither_lesion_nor_background():
    lesion = np.zeros((100, 100), np.float32)
    lesion[10:40, 10:40], lesion[20:30, 20:30], lesion[60:70, 60:70] = 0.4, 0.9, 0.1
    mask = (lesion > 0.5).astype(np.uint8)
    prediction = Segmentation(["Caries"], mask, PixelScores.of(np.stack([1 - lesion, lesion]), mask))
    expected = np.select([lesion > 0.8, lesion > 0.3], [1, UNSCORED])
    assert (class_map(MaskLabeller().keep(BLANK, prediction)) == expected).all()


def test_background_within_a_region_stays_background():
    lesion = np.zeros((100, 100), np.float32)
    lesion[10:40, 10:40], lesion[20:30, 20:30], lesion[60:70, 60:70] = 0.9, 0, 0.9
    mask = (lesion > 0.5).astype(np.uint8)
    prediction = Segmentation(["Caries"], mask, PixelScores.of(np.stack([1 - lesion, lesion]), mask))
    assert (class_map(MaskLabeller().keep(BLANK, prediction)) == mask).all()


def test_a_rare_class_keeps_its_surest_images_and_uncertain_tags_are_unknown():
    def labelled(rows, threshold):
        kept = [(replace(BLANK, name=str(row)), Classification("ab", np.array(row), threshold)) for row in rows]
        return [(own.name, own.tags, set(own.unknown)) for own in ClassLabeller().label(kept, [])]

    rows = [[0.99, 0.01], [0.9, 0.1], [0.6, 0.4], [0.3, 0.7], [0.45, 0.55]]
    assert labelled(rows, None) == [(str(rows[i]), (label,), set()) for i, label in ((0, 0), (1, 0), (3, 1))]
    rows = [[0.9, 0.35], [0.1, 0.1], [0.4, 0.4], [0.1, 0.1]]
    assert labelled(rows, 0.5) == [("[0.9, 0.35]", (0,), {1}), *[("[0.1, 0.1]", (), set())] * 2]


@pytest.mark.parametrize("task", TASKS)
def test_every_task_learns_from_the_pool_in_its_second_stage_only(tmp_path, mouths, bare, monkeypatch, task):
    shown, getitem = {}, Batches.__getitem__
    monkeypatch.setattr(Batches, "__getitem__", lambda self, step: shown.setdefault(step, getitem(self, step)))
    folder = shutil.copytree(bare, tmp_path / "pool")
    Image.new("RGB", (384, 288), "grey").save(folder / "blank.png")
    settings = {"SOLVER.MAX_ITER": 3, "TEST.EVAL_PERIOD": 3}
    run = train_tiny(mouths(task), tmp_path / "run", settings, task=task, unlabelled=folder, batch=12)
    from_pool = {step: [s["file_name"] for s in own if str(folder) in s["file_name"]] for step, own in shown.items()}
    assert not from_pool[0] + from_pool[1] and from_pool[2] and "blank" not in str(from_pool)
    info = info_of(run)
    assert info["unlabelled"] + sum(info["unlabelled_left_out"].values()) == 5
    assert info["unlabelled_left_out"]["unfamiliar"] >= 1 and len(info["inherited"]) == 5
    assert str(folder) not in (run / "run.json").read_text() + (run / "config.yaml").read_text()


def test_a_resumed_self_training_equals_an_unbroken_one_and_labels_only_once(tmp_path, mouths, bare, monkeypatch):
    whole = train_tiny(mouths(), tmp_path / "whole", SIX_STEPS, unlabelled=bare)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        fail_at(patch, 5, raising(KeyboardInterrupt))
        train_tiny(mouths(), tmp_path / "broken", SIX_STEPS, unlabelled=bare)
    monkeypatch.setattr(SelfTraining, "_label", None)
    resumed = dinodental.train(mouths(), tmp_path / "broken", resume=True)
    assert_same_weights(whole / "last.safetensors", resumed / "last.safetensors")
    assert info_of(resumed)["unlabelled"] == info_of(whole)["unlabelled"] > 0


def test_the_labelled_stage_is_kept_where_it_scores_better(tmp_path, mouths, bare, monkeypatch, capsys):
    scores = iter([80.0, 10.0, 20.0])
    monkeypatch.setattr(finishing, "point_scores", lambda *_: {"bbox": {"AP": next(scores)}})
    run = train_tiny(mouths(), tmp_path / "run", SIX_STEPS, task="detect", unlabelled=bare)
    assert info_of(run)["best"] == {"step": 4, "score": 80} and "did not raise the score" in capsys.readouterr().err
    monkeypatch.undo()
    dinodental.evaluate(run, bare.parents[1], split="train")
    assert "training saw 4 of these images" in capsys.readouterr().out  # if only without their labels


def test_mistakes_with_the_folder(tmp_path, mouths, runs, bare):
    with refused("missing: is not a folder"):
        train_tiny(mouths(), tmp_path / "run", unlabelled=tmp_path / "missing")
    with refused("labels: holds no"):
        train_tiny(mouths(), tmp_path / "run", unlabelled=[bare, bare.with_name("labels")])
    with refused("began without any"):
        dinodental.train(mouths(), shutil.copytree(runs(), tmp_path / "copy"), resume=True, unlabelled=bare)
    assert not (tmp_path / "run").exists() and json.loads((runs() / "run.json").read_text())["unlabelled"] == 0
