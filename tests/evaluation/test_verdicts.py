"""What `compare` and `--by` may claim, and the thresholds and images on which predictions are scored."""

import csv
import json

import numpy as np
import pytest
from helpers import coco_set, refused, write
from workspaces import accepted, stored_workspace

import dinodental
from dinodental.evaluation import bootstrap
from dinodental.evaluation.verdict import Win, verdict_of

CARIES, TOOTH, ASTRAY = [10, 10, 20, 20], [40, 5, 40, 40], [82, 30, 12, 12]


@pytest.fixture(autouse=True)
def fewer_resamples(monkeypatch):
    monkeypatch.setattr(bootstrap, "COMPARISON_RESAMPLES", 500)


def entry(image, box, category=1, **more):
    return {"image_id": image, "category_id": category, "bbox": box, **more}


def named(path, count, findings, name="annotations{}.png", classes=("Caries",)):
    """A predictions file that lists its images."""
    images = [{"id": n, "file_name": name.format(n)} for n in range(count)]
    categories = [{"id": n, "name": own} for n, own in enumerate(classes, 1)]
    return write(path, {"images": images, "categories": categories, "annotations": findings})


def test_a_better_mean_with_fewer_caries_found_is_mixed(tmp_path):
    data = coco_set(tmp_path / "set", [entry(n, *own) for n in range(60) for own in ((CARIES,), (TOOTH, 2))], images=60)

    def model(name, found, shift):
        teeth = [entry(n, [TOOTH[0] + shift, *TOOTH[1:]], 2, score=0.9) for n in range(60)]
        return write(tmp_path / name, [entry(n, CARIES, score=0.9) for n in range(found)] + teeth)

    a, b, best = model("a.json", 56, 10), model("b.json", 41, 0), model("best.json", 56, 0)
    result = dinodental.compare(a, b, data, tmp_path / "out")
    assert result["bbox"]["AP"]["difference"] > 0 and result["bbox"]["AP"]["p"] < 0.05
    assert json.loads((tmp_path / "out/comparison.json").read_text())["verdict"] == "mixed"
    assert {(win["model"], win["key"].partition("-")[2]) for win in result["wins"]} == {
        ("a", "Caries"),
        ("b", "Tooth"),
        ("b", ""),
    }
    assert "A is better on Caries" in result["about"]["verdict"] and "93.3 against 68.3" in result["about"]["verdict"]
    assert (tmp_path / "out/report.html").read_text().count('<tr class="clear') == len(result["wins"])
    assert [dinodental.compare(*pair, data)["verdict"] for pair in ((best, b), (a, best), (a, a))] == [
        "a",
        "b",
        "undecided",
    ]


def test_finding_more_at_the_price_of_false_findings_wins_nothing_but_is_not_passed_over():
    traded, sound = Win("a", "lesions", "sensitivity-Caries", 0.001, True), Win("b", "bbox", "AP", 0.001, False)
    assert [verdict_of(wins) for wins in ([traded], [traded, sound], [sound])] == ["undecided", "mixed", "b"]


def test_one_lesion_in_a_size_band_gets_its_count_and_no_claim(tmp_path):
    labels = [entry(n, CARIES) for n in range(20)] + [entry(0, [60, 10, 5, 5])]
    a, b = (write(tmp_path / f"{n}.json", [own | {"score": 0.9} for own in labels[:n]]) for n in (21, 20))
    result = dinodental.compare(a, b, coco_set(tmp_path / "set", labels, [(1, "Caries")], 20), tmp_path / "out")
    for key in ("sensitivity_under_16", "sensitivity_under_16-Caries"):
        own = result["by_size"][key]
        assert (own["difference"], own["interval"], own["p"], own["cases"]) == (-100, None, None, 1)
    page = (tmp_path / "out/report.html").read_text()
    assert "too few to tell <small>(1 in 1 image)" in page and '<tr class="clear' not in page


def test_sites_of_two_patients_differ_in_nothing_and_larger_ones_can(tmp_path):
    data = coco_set(tmp_path / "set", [entry(n, CARIES) for n in range(24)], [(1, "Caries")], 24)
    shifts = np.random.default_rng(0).uniform(0, 2, 24) + np.repeat([0, 8], 12)
    found = write(tmp_path / "a.json", [entry(n, [10 + s, 10, 20, 20], score=0.9) for n, s in enumerate(shifts)])
    rows = "".join(f"annotations{n}.png,p{n},s{n // 2},h{n // 12},19{n + 50}-01-02\n" for n in range(24))
    options = {"metadata": write(tmp_path / "t.csv", "file,patient,site,half,born\n" + rows), "by": ["site", "half"]}
    scores = dinodental.evaluate(found, data, tmp_path / "out", **options)
    by_site = [
        own for site in scores["differences"]["site"].values() for group in site.values() for own in group.values()
    ]
    assert by_site and all(own["too_few"] and own["interval"] is None for own in by_site)
    assert scores["subgroups"]["site"]["s0"]["intervals"]["bbox"]["AP"] is None
    assert scores["differences"]["half"]["h1"]["bbox"]["AP"]["interval"][1] < 0
    assert next(csv.reader((tmp_path / "out/cases.csv").read_text().splitlines()))[-3:] == ["status", "site", "half"]
    assert not [path for path in (tmp_path / "out").rglob("*.*") if "-01-02" in path.read_text()]

    exact = write(tmp_path / "b.json", [entry(n, CARIES, score=0.9) for n in range(24)])
    parts = dinodental.compare(found, exact, data, **options)["subgroups"]
    assert {own["verdict"] for own in parts["site"].values()} == {"undecided"} and parts["half"]["h1"]["verdict"] == "b"
    assert parts["half"]["h1"]["bbox"]["AP"]["p"] == 2 * parts["half"]["h1"]["bbox"]["AP"]["p_uncorrected"]


def test_no_patient_is_scored_at_a_threshold_that_their_own_labels_chose(tmp_path):
    """Patient 0's lesion scores just above its false finding. Only its own label could put a threshold between them."""
    data = coco_set(tmp_path / "set", [entry(n, CARIES) for n in range(10)], [(1, "Caries")], 10)
    findings = [entry(n, CARIES, score=0.31 if n < 2 else 0.9) for n in range(10)]
    findings += [entry(n, ASTRAY, score=0.3) for n in range(10)]
    table = write(tmp_path / "t.csv", "file,patient\n" + "".join(f"annotations{n}.png,p{n // 2}\n" for n in range(10)))
    scores = dinodental.evaluate(write(tmp_path / "a.json", findings), data, metadata=table)
    assert scores["lesions"]["sensitivity"] == 80 and scores["thresholds"] == {"Caries": pytest.approx(0.305)}
    low, high = scores["intervals"]["lesions"]["sensitivity"]  # which reaches the 100% of the reported threshold
    assert low < 80 and high == 100
    assert scores["about"]["optimistic"] == [] and "on other patients" in scores["about"]["thresholds"]


def test_images_that_predict_could_not_read_are_listed_and_left_out(tmp_path):
    data = coco_set(tmp_path / "set", [entry(n, CARIES) for n in range(4)], [(1, "Caries")], 4)
    write(data / "annotations3.png", (data / "annotations3.png").read_bytes()[:3000])
    named(tmp_path / "found/predictions.json", 2, [entry(n, CARIES, score=0.9) for n in range(2)])
    rows = "".join(f"annotations{n}.png,{'ok' if n < 2 else 'unreadable'},\n" for n in range(4))
    write(tmp_path / "found/images.csv", "file,status,message\n" + rows)
    scores = dinodental.evaluate(tmp_path / "found", data, tmp_path / "out")
    assert (scores["bbox"]["AP"], scores["about"]["images"]) == (pytest.approx(100), 2)
    assert (scores["about"]["left_out"], scores["about"]["unfamiliar"]) == ({"unreadable": 2}, [])
    assert "annotations2.png, annotations3.png" in (tmp_path / "out/report.html").read_text()
    with refused("annotations3.png: cannot be read"):
        dinodental.evaluate(named(tmp_path / "other.json", 4, []), data)


@pytest.mark.parametrize("name", ["served", "renamed"])
def test_a_models_own_accepted_proposals_make_a_comparison_unfair(tmp_path, name):
    images = [{"findings": [accepted((82, 30, 94, 42), "model", 0.7)]} for _ in range(16)]
    clinic = stored_workspace(tmp_path / "clinic", images, model="served")
    moved = [83, 32, 12, 12] if name == "served" else ASTRAY  # known by its name, or else by repeating its boxes
    a = named(
        tmp_path / name / "predictions.json", 16, [entry(n, moved, score=0.7) for n in range(16)], "{}.png"
    ).parent
    b = named(tmp_path / "b.json", 16, [entry(n, CARIES, score=0.9) for n in range(16)], "{}.png")
    result = dinodental.compare(a, b, clinic)
    assert (result["verdict"], result["about"]["unfair"], result["wins"]) == ("unfair", ["A"], [])
    assert "without its proposals in view" in result["about"]["verdict"]
    about = dinodental.evaluate(a, clinic)["about"]
    assert about["own_proposals"] == {"Caries": 16} and "unfair" in about["warnings"][0]
    assert dinodental.evaluate(b, clinic)["about"]["own_proposals"] == {}
    drawn = stored_workspace(tmp_path / "drawn", [{"findings": [accepted((82, 30, 94, 42))]}] * 16, model="served")
    assert dinodental.compare(a, b, drawn)["verdict"] == "a"
