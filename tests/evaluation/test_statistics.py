"""Intervals, comparisons, operating points and their reports."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import TASKS, coco_set, train_tiny, write, yolo_set
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn import metrics

import dinodental
from dinodental.evaluation import bootstrap
from dinodental.evaluation.classification import ClassificationEvaluator
from dinodental.evaluation.comparison import differences
from dinodental.evaluation.detection import DetectionEvaluator
from dinodental.evaluation.evaluator import choose_threshold
from dinodental.evaluation.masks import MaskMatch
from dinodental.evaluation.segmentation import SemSegEvaluator
from dinodental.structures.predictions import Classification, Findings, Segmentation
from dinodental.structures.records import Annotation, Record

HALF = np.full(2, 0.5)


def record(boxes=(), labels=None, tags=()):
    labels = [0] * len(boxes) if labels is None else labels
    return Record(
        Path(),
        "",
        (100, 100),
        tuple(Annotation(int(c), tuple(b)) for b, c in zip(boxes, labels, strict=True)),
        tags=tags,
    )


def found(boxes, scores, labels=None):
    return Findings(
        "ab",
        np.reshape(boxes, (-1, 4)).astype(float),
        np.array(scores, float),
        np.array([0] * len(scores) if labels is None else labels, int),
    )


def patients_findings(rng, skills, photos=2, objects=3):
    """Each patient's objects are all easy or all hard."""
    pairs = []
    for skill in np.repeat(skills, photos):
        boxes, labels = (
            np.array([[30 * n, 10, 30 * n + 20, 30] for n in range(objects)], float),
            rng.integers(2, size=objects),
        )
        shifted = boxes + rng.normal(0, 1 + 3 * (1 - skill), boxes.shape)
        scores = np.append(rng.random(objects) * 0.5 + 0.5 * skill, rng.random() * 0.8)
        pairs.append((record(boxes, labels), found([*shifted, [0, 60, 20, 80]], scores, [*labels, rng.integers(2)])))
    return pairs


@pytest.mark.parametrize("seed", range(3))
def test_reweighting_equals_pycocotools_on_a_real_resample(seed):
    rng = np.random.default_rng(seed)
    pairs = patients_findings(rng, rng.random(8))
    weights = rng.multinomial(16, np.full(16, 1 / 16))
    ours = DetectionEvaluator(pairs, "ab", masks=False).values(weights[None].astype(float), HALF)["bbox"]
    drawn = [pairs[index] for index in np.repeat(range(16), weights)]

    def entry(image, box, label):
        return {"image_id": image, "category_id": int(label), "bbox": [*box[:2], box[2] - box[0], box[3] - box[1]]}

    truth, objects = COCO(), [entry(n, a.box, a.label) for n, (r, _) in enumerate(drawn) for a in r.annotations]
    truth.dataset = {
        "images": [{"id": n} for n in range(16)],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": [{**own, "id": n, "area": 400, "iscrowd": 0} for n, own in enumerate(objects, 1)],
    }
    truth.createIndex()
    results = [
        {**entry(n, *row[:2]), "score": row[2]}
        for n, (_, f) in enumerate(drawn)
        for row in zip(f.boxes, f.labels, f.scores, strict=True)
    ]
    reference = COCOeval(truth, truth.loadRes(results), "bbox")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    assert [ours[key][0] for key in ("AP", "AP50", "AP75")] == pytest.approx(100 * reference.stats[:3], abs=1e-9)


def class_tally(truth, probabilities, multilabel=False):
    pairs = [
        (record(tags=(int(t),)), Classification("ab", np.array([1 - p, p])))
        for t, p in zip(truth, probabilities, strict=True)
    ]
    return ClassificationEvaluator(pairs, "ab", multilabel)


def test_weighted_auc_and_ap_equal_scikit_learns_and_calibration_a_case_by_hand():
    rng = np.random.default_rng(0)
    truth, weights = rng.integers(2, size=50), rng.integers(4, size=50).astype(float)
    probabilities = (0.3 * truth + 0.7 * rng.random(50)).round(1)
    ours = class_tally(truth, probabilities, multilabel=True).values(weights[None], HALF)["classification"]
    for key, function in (("AUC-b", metrics.roc_auc_score), ("AP-b", metrics.average_precision_score)):
        assert ours[key][0] == pytest.approx(100 * function(truth, probabilities, sample_weight=weights))
    # Two answers at 95%, both right, and two at 65%, one right.
    scores = bootstrap.point_scores(class_tally([1, 0, 1, 0], [0.95, 0.05, 0.65, 0.65]), HALF)
    assert scores["classification"]["ECE"] == pytest.approx((5 + 15) / 2)
    assert (scores["images"]["sensitivity-b"], scores["images"]["specificity-b"]) == (100, 50)


def answers(rng, skills, photos=4):
    """Right with each patient's own chance."""
    truth = rng.integers(2, size=len(skills) * photos)
    return class_tally(truth, np.where(rng.random(len(truth)) < np.repeat(skills, photos), truth, 1 - truth))


def test_intervals_cover_the_truth_and_equal_models_are_seldom_called_different(monkeypatch):
    monkeypatch.setattr(bootstrap, "CHUNKS", (400, 400))
    rng, units, covered, alarms = np.random.default_rng(0), np.repeat(range(22), 4), [], []
    for _ in range(400):
        shared = rng.beta(1.5, 0.5, 22)
        a, b = (answers(rng, (shared + rng.beta(1.5, 0.5, 22)) / 2) for _ in range(2))
        draws = [bootstrap.resample(side, HALF, units, 400)["classification"]["accuracy"] for side in (a, b)]
        low, high = bootstrap.interval(draws[0], 22)
        covered.append(low <= 75 <= high)
        alarms.append(bootstrap.p_value(draws[1] - draws[0], 22) < 0.05)
    assert 0.90 <= np.mean(covered) <= 0.98 and np.mean(alarms) <= 0.08


def test_intervals_of_ap_cover_the_truth():
    rng, units = np.random.default_rng(0), np.repeat(range(25), 2)
    truth = bootstrap.point_scores(DetectionEvaluator(patients_findings(rng, rng.random(1500)), "ab", False), HALF)[
        "bbox"
    ]["AP"]
    evaluators = (DetectionEvaluator(patients_findings(rng, rng.random(25)), "ab", False) for _ in range(150))
    spans = [
        bootstrap.interval(bootstrap.resample(evaluator, HALF, units, 200)["bbox"]["AP"], 25)
        for evaluator in evaluators
    ]
    assert 0.90 <= np.mean([low <= truth <= high for low, high in spans]) <= 0.98


def test_copying_each_patients_photos_does_not_narrow_an_interval():
    rng = np.random.default_rng(0)
    pairs, units = patients_findings(rng, rng.random(10)), np.repeat(range(10), 2)
    once, thrice = (
        bootstrap.intervals(DetectionEvaluator(pairs * n, "ab", False), HALF, np.tile(units, n)) for n in (1, 3)
    )
    assert thrice["bbox"]["AP"] == pytest.approx(once["bbox"]["AP"]) and np.ptp(once["bbox"]["AP"]) > 5


def test_a_better_model_is_found_and_classes_are_corrected_by_holm():
    rng, units = np.random.default_rng(0), np.repeat(range(30), 4)
    weak, strong = answers(rng, np.full(30, 0.55)), answers(rng, np.full(30, 0.95))
    result = differences([weak, strong], [HALF] * 2, units)["classification"]
    entry = result["accuracy"]
    assert entry["difference"] == entry["b"] - entry["a"] and entry["interval"][0] > 0 and entry["p"] < 0.01
    assert result["recall-a"]["p"] > result["recall-a"]["p_uncorrected"]
    assert differences([weak, weak], [HALF] * 2, units)["classification"]["accuracy"]["p"] == 1
    assert bootstrap.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_thresholds_by_hand():
    scores, hits = np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.4]), np.array([1, 1, 0, 0, 0, 1], bool)
    chosen = [choose_threshold(scores, hits, 4, sensitivity) for sensitivity in (0, 0.25, 0.75, 1)]
    assert chosen == pytest.approx([0.75, 0.85, 0.2, 0.2]) and choose_threshold(scores, hits & False, 4, 0) == 0.5


def test_the_operating_point_of_a_detector_by_hand():
    one, two, far = [0, 0, 10, 10], [20, 20, 30, 30], [60, 60, 70, 70]
    pairs = [(record([one, two]), found([one, far, two], [0.9, 0.8, 0.3])), (record([one]), found([one], [0.7], [1]))]
    evaluator = DetectionEvaluator(
        [*pairs, (record(), found([far], [0.6])), (record(), found([], []))], "ab", masks=False
    )
    scores = bootstrap.point_scores(evaluator, HALF)
    lesions = [scores["lesions"][f"{key}-a"] for key in ("sensitivity", "precision", "false_per_image", "FROC")]
    assert lesions == pytest.approx([100 / 3, 100 / 3, 0.5, 100 * (2 * 1 / 3 + 5 * 2 / 3) / 7])
    assert [scores["images"][key] for key in ("sensitivity-a", "specificity-a", "sensitivity-b")] == [50, 50, None]
    assert [list(row.values()) for row in evaluator.confusion(HALF).values()] == [[1, 1, 1], [0, 0, 0], [2, 0, 0]]


def test_a_looser_match_finds_a_misplaced_box_and_leaves_ap_alone():
    strict = DetectionEvaluator([(record([[0, 0, 10, 10]]), found([[6, 0, 16, 10]], [0.3]))], "ab", masks=False)
    low = np.full(2, 0.1)  # the boxes have an IoU of 40 / 160
    scores = [bootstrap.point_scores(one, low) for one in (strict, strict.matched_at(0.25), strict.matched_at(0.26))]
    assert [(own["lesions"]["sensitivity"], own["bbox"]["AP50"]) for own in scores] == [(0, 0), (100, 0), (0, 0)]
    assert strict.matched_at(0.1).choose_thresholds(0.9)[0] == 0.15 and strict.choose_thresholds(0.9)[0] == 0.5
    assert strict.matched_at(0.1).confusion(low)["a"]["a"] == 1


def test_lesions_in_a_mask_by_hand():
    mask = np.zeros((100, 100), np.uint8)
    mask[:10, :5] = mask[20, 20] = mask[60:70, 60:70] = 1  # half of one lesion, a pixel of another, and a false one
    evaluator = SemSegEvaluator(
        [MaskMatch.of(record([[0, 0, 10, 10], [20, 20, 30, 30]]), Segmentation("a", mask), "a")], "a"
    )
    lesions = bootstrap.point_scores(evaluator, HALF[:1])["lesions"]
    assert [lesions[key] for key in ("sensitivity", "precision", "false_per_image")] == pytest.approx([50, 200 / 3, 1])


def test_an_object_that_another_cuts_in_two_counts_once():
    mask = np.zeros((100, 100), np.uint8)
    mask[:10, :40] = 1  # the larger piece alone
    counts = MaskMatch.of(record([[0, 0, 50, 10], [40, 0, 48, 20]], [0, 1]), Segmentation("ab", mask), "ab").counts(
        HALF, None
    )
    assert counts.regions.tolist() == [[1, 1, 1, 1], [1, 0, 0, 0]]


@pytest.mark.parametrize("task", TASKS)
def test_every_score_has_an_interval_and_a_line_in_the_csv(runs, task):
    scores = json.loads((runs(task) / "val/scores.json").read_text())
    rows = list(csv.DictReader((runs(task) / "val/scores.csv").read_text().splitlines()))
    values = [
        (value, scores["intervals"][group][key])
        for group in scores["intervals"]
        for key, value in scores[group].items()
    ]
    assert len(rows) == len(values) > 10 and all((value is None) == (span is None) for value, span in values)
    assert (
        scores["about"]["unit"] == "image" and scores["about"]["few"] and {row["optimistic"] for row in rows} == {"1"}
    )
    page = (runs(task) / "val/report.html").read_text()
    assert (
        all(words in page for words in ("Optimistic", "Confusion matrix", "<h2>Training", "with seed 0"))
        and "http" not in page.split("base64")[0]
    )
    assert json.loads((runs(task) / "run.json").read_text())["thresholds"] == scores["thresholds"]


def test_thresholds_for_a_sensitivity_are_saved_and_used(tmp_path, mouths):
    run = train_tiny(mouths(), tmp_path / "run", task="multilabel", sensitivity=1.0)
    assert dinodental.evaluate(run, mouths())["images"]["sensitivity"] == 100
    before = dinodental.load(run).thresholds()
    halved = dinodental.evaluate(run, mouths(), sensitivity=0.3)
    assert halved["images"]["sensitivity"] < 100 and dinodental.load(run).thresholds() == before
    dinodental.evaluate(run, mouths(), sensitivity=0.3, save_thresholds=True)
    model = dinodental.load(run)
    assert model.thresholds() == halved["thresholds"]
    assert sum("Tooth" in model.predict(path).names for path in mouths().glob("val/images/*")) == 1


def test_compare_on_anyones_predictions_keeps_names_as_text(tmp_path, command):
    square = {"bbox": [10, 10, 20, 20]}
    truth = [{**square, "image_id": n, "category_id": 1 + n % 2} for n in range(20)]
    data = coco_set(tmp_path / "set", truth, [(1, "<b>x</b> $\\frac$"), (2, "=1+1")], images=20)
    a, b = (
        write(tmp_path / f"{count}.json", [{**entry, "score": 0.9} for entry in truth[:count]]) for count in (6, 20)
    )
    status, printed, _ = command("compare", a, b, data, "--out", tmp_path / "out")
    entry = json.loads((tmp_path / "out/comparison.json").read_text())["bbox"]["AP"]
    assert (
        status == 0
        and "B is better than A on box AP" in printed
        and entry["b"] == pytest.approx(100)
        and entry["p"] < 0.01
    )
    assert "cannot tell A and B apart" in command("compare", a, a, data, "--out", tmp_path / "same")[1]
    dinodental.evaluate(a, data, tmp_path / "scores")
    for folder in (tmp_path / "out", tmp_path / "scores"):
        page = (folder / "report.html").read_text()
        assert "<b>x" not in page and "&lt;b&gt;x" in page and "data:image/jpeg" in page
        assert not [
            cell
            for path in folder.glob("*.csv")
            for row in csv.reader(path.read_text().splitlines())
            for cell in row
            if cell.startswith("=")
        ]


def test_compare_takes_runs_of_related_tasks_and_refuses_others(tmp_path, runs, mouths, command):
    assert command("compare", runs("instance"), runs("detect"), mouths(), "--out", tmp_path)[0] == 0
    assert "segm" not in json.loads((tmp_path / "comparison.json").read_text())
    status, _, error = command(
        "compare", runs("semantic"), runs("detect"), yolo_set(tmp_path / "set", [""]), "--out", tmp_path
    )
    assert status == 2 and "different tasks" in error


def test_p_rests_on_the_patients_who_have_the_class_and_has_no_floor():
    box, units = [0, 0, 10, 10], np.arange(30)
    truths = [record([box], [int(n == 0)]) for n in units]
    a, b = (
        [(r, found([box] * hit(n), [0.9] * hit(n), [int(n == 0)] * hit(n))) for n, r in enumerate(truths)]
        for hit in (lambda n: n % 5 == 1, lambda n: 1)
    )
    result = differences([DetectionEvaluator(pairs, "ab", False) for pairs in (a, b)], [HALF] * 2, units)["bbox"]
    assert (result["AP-b"]["difference"], result["AP-b"]["p"]) == (pytest.approx(100), None) and result["AP-a"][
        "p"
    ] < 1e-6


def test_a_model_that_saw_the_images_gets_no_verdict_and_no_file_of_the_users_is_lost(tmp_path, runs, mouths, command):
    pair = runs("detect"), runs("instance"), mouths()
    assert "is unfair" in command("compare", *pair, "--split", "train", "--out", tmp_path / "a")[1]
    mine = write(tmp_path / "b/report.html", "mine")
    refusals = [command("compare", *pair, "--out", mine.parent), command("evaluate", *pair[1:], "--out", mine.parent)]
    refusals.append(command("evaluate", *pair[1:], "--split", "train", "--out", pair[1] / "val"))
    assert [status for status, *_ in refusals] == [2] * 3 and mine.read_text() == "mine"


def test_thresholds_from_another_set_spare_absent_classes_and_mark_that_set(tmp_path, runs):
    run, data = shutil.copytree(runs("multilabel"), tmp_path / "run"), yolo_set(tmp_path / "set", ["0 .5 .5 .2 .2", ""])
    before = dinodental.load(run).thresholds()
    dinodental.evaluate(run, data, save_thresholds=True)
    scores = dinodental.evaluate(run, data)
    assert scores["thresholds"]["Tooth"] == before["Tooth"] and scores["thresholds"]["Caries"] != before["Caries"]
    assert (
        scores["about"]["optimistic"] == ["the thresholds"]
        and scores["images"]["specificity"] == scores["images"]["specificity-Caries"]
    )
