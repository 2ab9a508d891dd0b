import pytest
from helpers import coco_set, noise, refused, write, yolo_set

import dinodental

BOX, TRIANGLE = "0.5 0.5 0.2 0.2", "0.1 0.1 0.4 0.1 0.4 0.9"


@pytest.fixture
def data(tmp_path):
    """Its images are named 007, a.b and 2."""
    root = yolo_set(tmp_path / "set", [f"0 {BOX}", f"1 {BOX}", ""])
    for old, new in (("0", "007"), ("1", "a.b")):
        for path in list(root.glob(f"*/train/{old}.*")):
            path.rename(path.with_stem(new))
    return root


def found(first, **more):
    box = {"bbox": [40, 20, 20, 10], "score": 0.9, **more}
    return [{"image_id": 7, "category_id": first, **box}, {"image_id": "a.b", "category_id": first + 1, **box}]


@pytest.mark.parametrize("first", [0, 1])
def test_predictions_json_with_classes_from_0_or_from_1(tmp_path, data, first, capsys):
    write(tmp_path / "val/predictions.json", found(first))
    assert dinodental.evaluate(tmp_path / "val", data)["bbox"]["AP"] == pytest.approx(100)
    printed, warned = capsys.readouterr()
    assert f"{first} is Caries" in printed and "count from" not in warned


def test_a_numbering_that_does_not_show_is_warned_of_and_strays_are_refused(tmp_path, data, capsys):
    for more, is_warned in (({}, True), ({"file_name": "007.png"}, False)):
        scores = dinodental.evaluate(write(tmp_path / "p.json", found(1, **more)[:1]), data)
        assert scores["bbox"]["AP-Caries"] > 99 and ("count from" in capsys.readouterr().err) == is_warned
    with refused("no images' names"):
        dinodental.evaluate(write(tmp_path / "p.json", [{**found(1)[0], "image_id": "other"}]), data)


def test_against_coco_labels_the_classes_go_by_their_order(tmp_path):
    data = coco_set(tmp_path / "set", [{"bbox": [40, 20, 20, 10], "category_id": 17}], [(3, "a"), (17, "b")])
    path = write(tmp_path / "p.json", [{**found(2)[0], "image_id": "annotations0"}])
    assert dinodental.evaluate(path, data)["bbox"]["AP-b"] == pytest.approx(100)


def test_label_files_with_confidences_beside_ultralytics_pictures(tmp_path, data):
    write(tmp_path / "predict/007.jpg", noise())
    write(tmp_path / "predict/labels/007.txt", f"0 {BOX} 0.9\n0 {BOX} 0.9\n0 0.1 0.1 0.1 0.1 1e-03\n")
    write(tmp_path / "predict/labels/a.b.txt", f"1 {BOX} 0.25\r\n")
    for path in ("predict", "predict/labels"):
        scores = dinodental.evaluate(tmp_path / path, data)
        assert (scores["bbox"]["AP"], scores["lesions"]["false_per_image"]) == pytest.approx(
            (100, 0)
        ) and "segm" not in scores
    for row, message in ((f"1 {BOX}", "save_conf"), (f"2 {BOX} 0.5", "class 2"), ("1 50 25 20 10 0.5", "pixels")):
        write(tmp_path / "predict/labels/a.b.txt", row)
        with refused(f"a.b.txt: row 1: .*{message}"):
            dinodental.evaluate(tmp_path / "predict", data)


def test_polygons_with_confidences_score_as_masks(tmp_path):
    write(tmp_path / "labels/0.txt", f"0 {TRIANGLE} 0.8\n1 0.3\n")
    scores = dinodental.evaluate(tmp_path / "labels", yolo_set(tmp_path / "set", [f"0 {TRIANGLE}"]))
    assert scores["segm"]["AP"] == pytest.approx(100)
