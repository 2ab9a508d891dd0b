import csv
import json

import numpy as np
import pytest
from helpers import coco_set, noise, write, yolo_set
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score
from workspaces import accepted, stored_workspace

from dinodental.evaluation.agreement import Reading, agreement_scores
from dinodental.evaluation.majority import Marks

LEFT, NEAR_LEFT, RIGHT = "0 .2 .5 .2 .4", "0 .3 .5 .2 .4", "0 .8 .5 .2 .4"  # the first two have an IoU of a third


def agreed(command, out, *arguments):
    status, _, error = command("agreement", *arguments, "--out", out)
    assert status == 0, error
    return json.loads((out / "agreement.json").read_text())


def test_three_readers_by_hand(tmp_path, command):
    texts = {
        "ana": [f"{LEFT}\n{RIGHT}", LEFT, "", ""],
        "ben": [NEAR_LEFT, LEFT, RIGHT, ""],
        "<c>": [f"{LEFT}\n{RIGHT}", "", RIGHT, "", LEFT],  # with an image that the others lack
    }
    readers = [yolo_set(tmp_path / name, rows, "[Caries]") for name, rows in texts.items()]
    strict, loose = (agreed(command, tmp_path / "out", *readers, "--match-iou", iou) for iou in (0.5, 0.3))
    assert [(pair["a"], pair["b"]) for pair in strict["pairs"]] == [("ana", "ben"), ("ana", "<c>"), ("ben", "<c>")]
    assert [pair["F1"] for pair in strict["pairs"]] == pytest.approx([100 / 3, 200 / 3, 100 / 3])
    assert [pair["F1"] for pair in loose["pairs"]] == pytest.approx([200 / 3] * 3)
    assert [pair["kappa"] for pair in loose["pairs"]] == pytest.approx([50, 0, 50])
    # Ben and C share the first image's left lesion and the third's. Ana has one of those; on her others they are tied.
    assert loose["majority"][0]["F1"] == pytest.approx(200 / 3)
    assert loose["majority"][0]["kappa"] == pytest.approx(100 * cohen_kappa_score([1, 0, 0], [1, 1, 0]))
    assert "<c>" not in (tmp_path / "out/report.html").read_text() and loose["about"]["images"] == 4


@pytest.mark.parametrize("exclusive", [False, True])
def test_kappa_equals_scikit_learns(exclusive):
    rng = np.random.default_rng(0)
    a, other = np.eye(3, dtype=bool)[rng.integers(3, size=(2, 60))] if exclusive else rng.random((2, 60, 3)) < 0.4
    b = np.where(rng.random((60, 1)) < 0.6, a, other)
    readers = {
        name: {n: Marks(np.flatnonzero(row), None) for n, row in enumerate(own)} for name, own in (("a", a), ("b", b))
    }
    (pair,) = agreement_scores(Reading(list("xyz"), readers, np.arange(60), "image"), 0.5)["pairs"]
    by_class = [100 * cohen_kappa_score(*own) for own in zip(a.T, b.T, strict=True)]
    assert [pair[f"kappa-{name}"] for name in "xyz"] == pytest.approx(by_class)
    overall = 100 * cohen_kappa_score(a.argmax(1), b.argmax(1)) if exclusive else np.mean(by_class)
    assert (
        pair["kappa"] == pytest.approx(overall)
        and pair["intervals"]["kappa"][0] < overall < pair["intervals"]["kappa"][1]
    )


def test_a_model_is_a_reader_at_its_threshold_and_full_agreement_is_not_certain(tmp_path, command):
    marks = [{"image_id": n, "category_id": 1, "bbox": [10, 10, 20, 20]} for n in range(6)]
    labels = coco_set(tmp_path / "ana", marks, [(1, "Caries")], images=12)
    content = json.loads((labels / "annotations.json").read_text())
    content["annotations"] = [{**own, "score": 0.8} for own in marks] + [{**marks[0], "image_id": 9, "score": 0.3}]
    model, other = write(tmp_path / "model.json", content), write(tmp_path / "other.json", content)
    (pair,) = agreed(command, tmp_path / "out", model, labels)["pairs"]
    both, alike = binomtest(6, 6).proportion_ci().low, binomtest(12, 12).proportion_ci().low
    assert (pair["F1"], pair["kappa"]) == (100, 100)
    assert pair["intervals"]["F1"] == pytest.approx([200 * both / (1 + both), 100])
    assert pair["intervals"]["kappa"] == pytest.approx([200 * alike - 100, 100])
    assert agreed(command, tmp_path / "out", model, labels, "--threshold", 0.2)["pairs"][0]["F1"] == pytest.approx(
        1200 / 13
    )
    assert agreed(command, tmp_path / "out", model, other)["pairs"][0]["F1"] == 100


def test_readers_that_cannot_be_compared_are_refused(tmp_path, command):
    ana, ben = yolo_set(tmp_path / "ana", [LEFT], "[Caries]"), yolo_set(tmp_path / "ben", [LEFT], "[Implant]")
    clinic = stored_workspace(tmp_path / "clinic", [{"by": "ana"}, {"by": "ben"}])
    for readers, message in (
        ([ana], "two or more"),
        ([ana, ben], "no other reader"),
        ([ana, tmp_path / "x"], "no such"),
        ([ana, f"{ana}:nobody"], "no reader nobody"),
        ([f"{clinic}:ana", f"{clinic}:nobody"], "are ana, ben"),
        ([f"{clinic}:ana", f"{clinic}:Ana"], "given twice"),
        ([f"{clinic}:ana", f"{clinic}:ben"], "has read no image that another"),
    ):
        status, _, error = command("agreement", *readers, "--out", tmp_path / "out")
        assert status == 2 and message in error


def test_the_reader_who_drops_lesions_stands_out_and_a_model_has_no_vote(tmp_path, command):
    full, out = [f"{LEFT}\n{RIGHT}"] * 4, tmp_path / "out"
    texts = {"ana": full, "ben": full, "cy": [LEFT, LEFT, *full[2:]]}
    readers = [yolo_set(tmp_path / name, rows, "[Caries]") for name, rows in texts.items()]
    images = [{"id": n, "file_name": f"{n}.png"} for n in range(4)]
    blind = {"images": images, "categories": [{"id": 1, "name": "Caries"}], "annotations": []}
    result = agreed(command, out, *readers, write(tmp_path / "model/predictions.json", blind).parent)
    dropped = 200 * 6 / 14
    means = {"ana": (100 + dropped) / 2, "ben": (100 + dropped) / 2, "cy": dropped, "model": 0}
    assert {own["name"]: own["F1"] for own in result["readers"]} == pytest.approx(means)
    assert [own["F1"] for own in result["majority"]] == pytest.approx([100, 100, dropped, 0])

    agreed(command, out, *readers)
    assert list(csv.reader((out / "disagreements.csv").read_text().splitlines())) == [
        ["file", "class", "unmatched", "marks_ana", "marks_ben", "marks_cy"],
        *([f"images/train/{n}.png", "Caries", "2", "2", "2", "1"] for n in range(2)),
    ]
    page = (out / "report.html").read_text()
    assert page.count('alt="ana: 1 only here, of 2"') == page.count('alt="cy: 0 only here, of 1"') == 2


def test_each_pair_is_compared_on_what_both_have_read_in_a_workspace_or_outside(tmp_path, command):
    old, left = yolo_set(tmp_path / "old", [LEFT] * 5, "[Caries]"), [accepted((10, 15, 30, 35))]
    images = [{"findings": left}, {"findings": left, "name": "renamed.jpg"}, {"by": "ben"}]
    images.append({"name": "3.png", "pixels": noise(seed=99)})  # another image of that name
    clinic = stored_workspace(tmp_path / "clinic", images)
    result = agreed(command, tmp_path / "out", f"{clinic}:ana", f"{clinic}:ben", old)
    assert [(own["a"], own["b"], own["images"], own["F1"]) for own in result["pairs"]] == [
        ("ana", "old", 2, 100),
        ("ben", "old", 1, 0),
    ]
    assert "3 images are left out" in (tmp_path / "out/report.html").read_text()
