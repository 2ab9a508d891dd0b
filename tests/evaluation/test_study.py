"""Counts by image, tooth and patient, intervals at the edge, subgroups, and what a report says first."""

import csv
import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from helpers import coco_set, config, model_of, refused, write, write_dicom
from scipy.stats import binomtest
from sklearn import metrics

import dinodental
from dinodental.evaluation import bootstrap
from dinodental.evaluation.cases import Tally
from dinodental.evaluation.evaluator import Evaluator
from dinodental.evaluation.exact import combined_interval, exact_interval
from dinodental.reporting.advice import likely_causes
from dinodental.run import Run
from dinodental.structures.predictions import Classification, Findings, Segmentation
from dinodental.studies import scoring

COUNTS = ("TP", "FP", "FN", "TN")
TEETH = [[0, 0, 20, 30], [30, 0, 20, 30], [60, 0, 20, 30]]
ON = [[5, 5, 8, 8], [35, 5, 8, 8], [60, 5, 18, 18], [85, 40, 8, 8]]  # a place on each tooth, and one on none
LABELLED = [[0, 1], [], [2, 3], [], [], [0]]  # by image, the places of the caries
PREDICTED = [[0], [1], [2], [3], [], []]
TABLE = "file,patient,site\n" + "".join(
    f"annotations{n}.png,{'aabbcd'[n]},{['=N', '=N', '=N', '=N', 'S', '-'][n].strip('-')}\n" for n in range(6)
)


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def entries(places, **more):
    return [
        {"image_id": n, "category_id": 1, "bbox": ON[place], **more} for n, own in enumerate(places) for place in own
    ]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    teeth = [{"image_id": n, "category_id": 2, "bbox": box} for n in range(6) for box in TEETH]
    data, found = coco_set(root / "set", entries(LABELLED) + teeth, images=6), entries(PREDICTED, score=0.9)
    options = {"metadata": write(root / "table.csv", TABLE), "by": ["Site"]}
    return dinodental.evaluate(write(root / "found.json", found), data, root / "out", **options), root


def test_counts_by_hand(study):
    scores, _ = study
    expected = {"images": [2, 2, 1, 1], "by_patient": [2, 0, 1, 1], "by_tooth": [2, 1, 2, 13]}
    assert {group: [scores[group][f"{count}-Caries"] for count in COUNTS] for group in expected} == expected
    shares = [scores["by_tooth"][f"{key}-Caries"] for key in ("sensitivity", "specificity", "PPV", "NPV")]
    assert shares == pytest.approx([50, 1300 / 14, 200 / 3, 1300 / 15]) and "TP-Tooth" not in scores["by_tooth"]
    assert scores["about"]["teeth"]["on_no_tooth"] == {"labelled": {"Caries": 1}, "predicted": {"Caries": 1}}
    assert [scores["by_size"][f"sensitivity_{size}-Caries"] for size in ("under_16", "16_to_32")] == [25, 100]


def test_the_cases_give_scikit_learn_the_same_counts(study):
    scores, root = study
    for group, file, keys in (
        ("images", "cases.csv", ["file"]),
        ("by_patient", "cases.csv", ["patient"]),
        ("by_tooth", "tooth_cases.csv", ["file", "tooth"]),
    ):
        cases = {}
        for row in (row for row in rows_of(root / "out" / file) if row["class"] == "Caries"):
            cases.setdefault(tuple(map(row.get, keys)), []).append((int(row["labelled"]), int(row["predicted"])))
        matrix = metrics.confusion_matrix(*np.transpose([np.max(own, 0) for own in cases.values()]))
        assert matrix.ravel().tolist() == [scores[group][f"{count}-Caries"] for count in ("TN", "FP", "FN", "TP")]
    first = rows_of(root / "out/cases.csv")[0]
    assert list(first.values()) == ["annotations0.png", "a", "Caries", "1", "1", "0.9", "ok", "'=N"]


def test_subgroups_have_the_form_of_the_whole_and_a_difference(study):
    scores, root = study
    parts = scores["subgroups"]["site"]
    assert list(parts) == ["=N", "S"] and parts["=N"].keys() == scores.keys() - {"subgroups", "differences"}
    assert [parts["=N"]["images"][f"{count}-Caries"] for count in COUNTS] == [2, 2, 0, 0]
    assert parts["S"]["thresholds"] == scores["thresholds"]
    difference = scores["differences"]["site"]["S"]["images"]["specificity-Caries"]
    assert difference == {"difference": 100, "interval": None, "units": 1, "cases": 1, "too_few": True}
    assert scores["about"]["by"] == {"site": {"reference": "=N", "without": ["annotations5.png"]}}
    for by, options, message in (("sight", {"metadata": root / "table.csv"}, "site"), ("site", {}, "--metadata")):
        with refused(message):
            dinodental.evaluate(root / "found.json", root / "set", by=by, **options)


def test_the_report_opens_in_plain_words_and_has_its_plots_as_svg(study):
    scores, root = study
    page = (root / "out/report.html").read_text()
    assert page.index("Caries: found 2 of the 5 labelled") < page.index("<table")
    assert "2 of the 4 teeth with it, and 1 of the 14 without" in page and "no better than chance on Tooth" in page
    figures = {path.name: ElementTree.parse(path).getroot().tag for path in (root / "out/figures").iterdir()}
    assert {"froc.svg", "by-site.svg", "sensitivity-by-size.svg"} <= figures.keys()
    assert set(figures.values()) == {"{http://www.w3.org/2000/svg}svg"}
    assert isinstance(scores, dict) and "Tooth by tooth" in scores._repr_html_()
    assert [list(row) for row in scores.rows()] == [list(row) for row in rows_of(root / "out/scores.csv")]


def test_ages_are_cut_into_thirds_and_12_of_12_is_not_certain(tmp_path):
    data = coco_set(tmp_path / "set", entries([[0]] * 12), [(1, "Caries")], images=12)
    table = write(tmp_path / "t.csv", "file,age\n" + "".join(f"annotations{n}.png,{8 + n}\n" for n in range(12)))
    found = write(tmp_path / "found.json", entries([[0]] * 12, score=0.9))
    scores = dinodental.evaluate(found, data, metadata=table, by="age")
    assert list(scores["subgroups"]["age"]) == ["8 to 11", "12 to 15", "16 to 19"]
    for group in ("lesions", "images", "by_patient"):
        for key in ("sensitivity", "sensitivity-Caries"):
            assert scores["intervals"][group][key] == pytest.approx(100 * np.array(binomtest(12, 12).proportion_ci()))
    assert not scores["about"]["learnt_nothing"]


def test_a_dicom_headers_patient_reaches_no_file(tmp_path):
    for n in range(4):
        pixels = np.random.default_rng(n).integers(255, size=(20, 20), dtype=np.uint8)
        write_dicom(tmp_path / f"set/{'ab'[n % 2]}/{n}.dcm", pixels, PatientID=f"SECRET{n // 2}")
    found = write(tmp_path / "found.csv", "file,a,b\n" + "".join(f"{n}.dcm,0.6,0.4\n" for n in range(4)))
    scores = dinodental.evaluate(found, tmp_path / "set", tmp_path / "out")
    assert {row["patient"] for row in rows_of(tmp_path / "out/cases.csv")} == {"DICOM patient 1", "DICOM patient 2"}
    assert not [path for path in (tmp_path / "out").rglob("*.*") if "SECRET" in path.read_text()]
    assert scores["about"]["learnt_nothing"] and "has learnt nothing" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(("successes", "size"), [(0, 7), (1, 1), (3, 20), (29, 30)])
def test_exact_intervals_equal_scipys_and_copies_do_not_narrow_them(successes, size):
    above, expected = (
        (np.arange(size) < successes).astype(float),
        100 * np.array(binomtest(successes, size).proportion_ci()),
    )
    assert exact_interval(above, np.ones(size)) == pytest.approx(expected)
    assert exact_interval(5 * above, np.full(size, 5.0)) == pytest.approx(expected)


def test_a_difference_by_newcombes_rule():
    assert combined_interval([80, 50], [[77, 92], [45, 54]], [1, -1]) == pytest.approx([30 - 5, 30 + 13])


class Teeth(Evaluator):
    """A patient a row, with so many diseased teeth and so many of them found."""

    def __init__(self, found, diseased):
        self.classes, self.counts = ["a"], diseased[:, None]
        self.tally = Tally(["a"], np.array([found, 0 * found, diseased - found, 0 * found], float)[..., None])

    def values(self, weights, thresholds):
        return {"by_tooth": {key: value for key, value in self.tally.values(weights).items() if "sens" in key}}

    def proportions(self, thresholds):
        return {"by_tooth": {"sensitivity-a": self.tally.proportions()["sensitivity-a"]}}


@pytest.mark.parametrize("sensitivity", [0.5, 0.97])
@pytest.mark.parametrize("correlation", [0.1, 0.5])
def test_intervals_hold_the_truth_with_20_patients_and_correlated_teeth(monkeypatch, sensitivity, correlation):
    monkeypatch.setattr(bootstrap, "CHUNKS", (bootstrap.RESAMPLES,) * 2)
    rng, spans, spread = np.random.default_rng(0), [], 1 / correlation - 1
    for _ in range(200):
        diseased = 1 + rng.poisson(4, 20)
        found = rng.binomial(diseased, rng.beta(sensitivity * spread, (1 - sensitivity) * spread, 20))
        spans.append(bootstrap.intervals(Teeth(found, diseased), np.ones(1), np.arange(20))["by_tooth"]["sensitivity"])
    low, high = np.transpose(spans)
    assert np.mean((low <= 100 * sensitivity) & (100 * sensitivity <= high)) >= 0.92
    assert np.median(high - low) < (42 if sensitivity == 0.5 else 20)


def test_teeth_come_from_a_model_where_the_labels_have_none(study, monkeypatch):
    labelled, root = study
    boxes = torch.tensor([[x, y, x + width, y + height] for x, y, width, height in TEETH], dtype=torch.float32)
    outputs = {"boxes": boxes, "scores": torch.full((3,), 0.9), "labels": torch.zeros(3, dtype=torch.int64)}
    cfg = config({"INPUT": {"MIN_SIZE_TEST": 50, "MAX_SIZE_TEST": 100}})
    monkeypatch.setattr(scoring, "load_model", lambda name, *_: model_of(lambda _: outputs, "detect", cfg, [name]))
    arguments, rules = (root / "found.json", root / "set"), write(root / "rules.yaml", "drop: [Tooth]")
    scores = dinodental.evaluate(*arguments, classes=rules, teeth="Tooth")
    assert scores["by_tooth"] == labelled["by_tooth"] and scores["about"]["teeth"]["found"] == 18
    assert dinodental.evaluate(*arguments, teeth="Tooth")["about"]["teeth"]["found"] == 0
    assert "by_tooth" not in dinodental.evaluate(*arguments, classes=rules)
    with refused("should be a detect"):
        dinodental.evaluate(*arguments, teeth="Implant")


def test_unfamiliar_images_are_named(tmp_path, study, capsys):
    shutil.copy(study[1] / "found.json", tmp_path / "predictions.json")
    write(tmp_path / "images.csv", "file,status,message\nannotations2.png,unfamiliar,It is not a mouth.\n")
    assert dinodental.evaluate(tmp_path, study[1] / "set")["about"]["unfamiliar"] == ["annotations2.png"]
    assert "1 of these images are unfamiliar" in capsys.readouterr().out


def test_a_run_that_learnt_nothing_says_why_in_its_report_and_card(runs):
    run = Run(runs("detect"))
    assert json.loads((run.validation / "scores.json").read_text())["about"]["learnt_nothing"]
    assert "random weights" in run.report.read_text() and "only 2 steps" in run.report.read_text()
    card = (run.folder / "model_card.md").read_text()
    assert "has learnt nothing" in card and "not a medical device" in card and "mouth0" not in card
    info = run.info()
    info.steps = 1000
    assert "did not fall" in " ".join(likely_causes(info, [1.0] * 50))
    assert "did not fall" not in " ".join(likely_causes(info, np.linspace(2, 1, 50).tolist()))


def test_predictions_turn_into_rows_and_show_names_as_text():
    found = Findings(["<b>"], np.array([[1.0, 2, 3, 4]]), np.array([0.5]), np.array([0]), message="<i>")
    assert found.rows() == [{"class": "<b>", "score": 0.5, "x0": 1, "y0": 2, "x1": 3, "y1": 4}]
    assert "<td>&lt;b&gt;</td>" in found._repr_html_() and "&lt;i&gt;" in found._repr_html_()
    assert "Not assessed" in found.above(0.9)._repr_html_()
    assert Segmentation("a", np.eye(2, dtype=np.uint8)).rows() == [{"class": "a", "pixels": 2, "share": 0.5}]
    assert [tuple(row.values()) for row in Classification("ab", np.array([0.25, 0.75])).rows()] == [
        ("b", 0.75, True),
        ("a", 0.25, False),
    ]
