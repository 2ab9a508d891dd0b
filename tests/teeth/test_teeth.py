import csv
import json

import numpy as np
import pytest
import torch
from helpers import Scripted, coco_set, noise, refused, write

import dinodental
from dinodental.api.predicting import predict_folder
from dinodental.data.drawn import draw_mouth
from dinodental.structures.outlines import to_rle
from dinodental.teeth.decoding import decode
from dinodental.teeth.numbers import ARCHES, UNIVERSAL, fdi_numbers
from dinodental.teeth.placing import place

NUMBERS = [number for arch in ARCHES for number in arch]


def decoded(votes):
    """``votes`` are (place along the arch, row, number, score). Gives each tooth's place, row and number."""
    boxes = np.reshape([[20 * x, 50 * y, 20 * x + 19, 50 * y + 45] for x, y, _, _ in votes], (-1, 4)).astype(float)
    labels, scores = np.array([NUMBERS.index(v[2]) for v in votes], int), np.array([v[3] for v in votes])
    kept, given, _ = decode(boxes, scores, labels, dict(enumerate(NUMBERS)))
    return sorted((*votes[index][:2], NUMBERS[label]) for index, label in zip(kept, given, strict=True))


def test_numbers():
    assert fdi_numbers(["Caries", "tooth 36", "T_55", "11"]) == {1: 36, 2: 55, 3: 11}
    assert not fdi_numbers([str(n) for n in range(1, 33)]) and not fdi_numbers(["class 11", "Caries 2 class"])
    assert [UNIVERSAL[n] for n in (18, 11, 28, 38, 36, 48, 55, 65, 75, 85)] == [
        "1",
        "8",
        "16",
        "17",
        "19",
        "32",
        "A",
        "J",
        "K",
        "T",
    ]


def test_decoding_mends_a_repeated_number_and_an_order_and_keeps_a_gap():
    twice = [(0, 0, 17, 0.9), (1, 0, 17, 0.6), (1, 0, 16, 0.3), (2, 0, 15, 0.9), (5, 0, 12, 0.8), (9, 0, 23, 0.1)]
    assert decoded(twice) == [(0, 0, 17), (1, 0, 16), (2, 0, 15), (5, 0, 12)]
    crossed = [(0, 1, 43, 0.9), (1, 1, 41, 0.5), (1, 1, 42, 0.3), (2, 1, 42, 0.5), (2, 1, 41, 0.3), (3, 1, 31, 0.9)]
    assert [number for *_, number in decoded(crossed)] == [43, 42, 41, 31]
    assert decoded([(0, 0, 21, 0.9), (1, 0, 11, 0.9), (2, 0, 12, 0.9)]) == [
        (0, 0, 21),
        (1, 0, 11),
        (2, 0, 12),
    ]  # in a mirror
    assert decoded([(0, 0, 15, 0.9), (0, 1, 55, 0.9)]) == [(0, 0, 15), (0, 1, 55)] and decoded([]) == []


def test_a_number_is_skipped_between_touching_teeth_only_on_a_clear_vote():
    def second(place, vote_for_27):
        return decoded([(0, 0, 26, 0.9), (place, 0, 28, 0.8), (place, 0, 27, vote_for_27)])[1][2]

    assert (second(1, 0.3), second(2, 0.3), second(1, 0.01)) == (27, 28, 28)


@pytest.mark.parametrize("seed", range(20))
def test_any_findings_decode_to_a_possible_mouth(seed):
    rng = np.random.default_rng(seed)
    teeth = decoded(
        [(int(rng.integers(16)), int(rng.integers(2)), int(rng.choice(NUMBERS)), rng.random()) for _ in range(100)]
    )
    assert len({tooth[:2] for tooth in teeth}) == len({tooth[2] for tooth in teeth}) == len(teeth) > 0
    for arch in ARCHES:
        steps = np.diff([arch.index(number) for *_, number in teeth if number in arch])
        columns = np.diff([x for x, _, number in teeth if number in arch])
        assert len(set(np.sign(steps[columns > 0]))) <= 1


def test_masks_decide_between_overlapping_boxes_and_a_far_finding_has_no_tooth():
    teeth = [np.array([[0.0, 0], [60, 0], [0, 50]]), np.array([[65.0, 0], [65, 50], [5, 50]])]
    lesions = np.array([[30.0, 10, 36, 16], [30, 34, 36, 40], [90, 10, 96, 16]])
    masks = [to_rle([box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)], (100, 50)) for box in lesions]
    boxes = np.array([[0.0, 0, 60, 50], [5, 0, 65, 50]])
    assert place(lesions, masks, boxes, [to_rle([tooth], (100, 50)) for tooth in teeth]).tolist() == [0, 1, -1]


def rows_of(folder):
    return list(csv.DictReader((folder / "teeth.csv").read_text().splitlines()))


@pytest.fixture
def mouth(tmp_path):
    """A drawn mouth: its file, its teeth's boxes with their FDI numbers, and its lesions' boxes."""
    image, objects = draw_mouth(np.random.default_rng(3), decayed=True)
    teeth, lesions = ([[*p.min(0), *p.max(0)] for label, p in objects if label == kind] for kind in (0, 1))
    upper = sum(box[1] < np.mean(teeth, 0)[1] for box in teeth)
    return (
        write(tmp_path / "in/=a.png", image),
        teeth,
        [*ARCHES[0][5 : 5 + upper], *ARCHES[1][5 : 5 + len(teeth) - upper]],
        lesions,
    )


def test_findings_go_to_the_teeth_of_a_second_run(tmp_path, mouth, monkeypatch):
    image, teeth, numbers, lesions = mouth
    Scripted(
        monkeypatch,
        "teeth",
        list(map(str, NUMBERS)),
        [(box, NUMBERS.index(n), 0.9) for box, n in zip(teeth, numbers, strict=True)],
    )
    Scripted(
        monkeypatch,
        "lesions",
        ["=Caries"],
        [*((box, 0, 0.8) for box in lesions), ([0, 0, 9, 9], 0, 0.7), (teeth[0], 0, 0.2)],
    )
    predict_folder("lesions", [image], tmp_path, teeth="teeth", universal=True)
    *rows, stray = rows_of(tmp_path)
    assert [int(row["tooth"]) for row in rows] == numbers and {row["file"] for row in rows} == {"'=a.png"}
    sick = {
        n
        for box, n in zip(teeth, numbers, strict=True)
        for own in lesions
        if box[0] < own[0] + 8 < box[2] and box[1] < own[1] + 8 < box[3]
    }
    assert {int(row["tooth"]) for row in rows if row["finding"] == "'=Caries"} == sick != set()
    assert [float(rows[0][key]) for key in "xy"] == pytest.approx(teeth[0][:2], abs=0.02) and rows[0][
        "universal"
    ] == "6"
    assert (stray["tooth"], stray["x"], stray["score"]) == ("", "", "0.7")
    with refused("should be a detect or instance run of FDI numbers"):
        predict_folder("lesions", [image], tmp_path, teeth="lesions")


def test_a_runs_own_teeth_are_counted_arch_by_arch(tmp_path, mouth, monkeypatch):
    image, teeth, _, lesions = mouth
    Scripted(
        monkeypatch,
        "both",
        ["Tooth", "Caries"],
        [*((box, 0, 0.9) for box in teeth), *((box, 1, 0.8) for box in lesions)],
    )
    predict_folder("both", [image], tmp_path)
    rows = rows_of(tmp_path)
    assert [row["tooth"] for row in rows] == [f"T{n + 1}" for n in range(len(teeth))]
    corners = np.array([[float(row["x"]), float(row["y"])] for row in rows])
    assert corners == pytest.approx(np.array(teeth)[:, :2], abs=0.02)  # which are drawn in that order
    assert sum(row["finding"] == "Caries" for row in rows) == len(lesions)


def test_evaluate_scores_the_numbers_with_and_without_decoding(tmp_path):
    truth = [{"bbox": [20 * n, 0, 19, 40], "category_id": number} for n, number in enumerate((17, 16, 15))]
    data = coco_set(tmp_path / "set", truth, [(n, str(n)) for n in (15, 16, 17)])
    found = [
        {**entry, "image_id": 0, "category_id": number, "score": 0.9}
        for entry, number in zip(truth, (17, 17, 15), strict=True)
    ]
    teeth = dinodental.evaluate(write(tmp_path / "found.json", found), data)["teeth"]
    assert (teeth["sensitivity"], teeth["precision"], teeth["sensitivity_undecoded"]) == pytest.approx(
        (100, 100, 200 / 3)
    )


@pytest.mark.parametrize("format", ["yolo", "labelme"])
@pytest.mark.parametrize("masks", [False, True])
def test_saved_labels_read_back_as_the_predictions(tmp_path, mouth, monkeypatch, format, masks):
    image, teeth, _, lesions = mouth
    write(tmp_path / "in/deep/=a.jpg", noise(384, 288))
    findings = [
        *((box, 0, 0.9) for box in teeth),
        *((box, 1, 0.8) for box in lesions),
        ([3, 3, 7, 6], 1, 0.6),
        ([0, 0, 50, 50], 1, 0.1),
    ]
    two_parts = torch.ones(28, 28).index_fill(1, torch.arange(12, 16), 0)
    Scripted(monkeypatch, "run", ["no: <b>", "Çürük"], findings, two_parts if masks else None)
    predict_folder("run", [image.parent], out := tmp_path / "out", save_labels=format)
    scores = dinodental.evaluate(out / "predictions.json", out / "dataset")
    assert scores["segm" if masks else "bbox"]["AP75"] > 95 and scores["bbox"]["AP50"] > 95
    assert scores["about"]["images"] == 2 and sum(row["Çürük"] for row in scores["confusion"].values()) == 2 * (
        len(lesions) + 1
    )
    with refused("may hold your corrections"):
        predict_folder("run", [image], out, save_labels=format, overwrite=True)
    assert json.loads((out / "predictions.json").read_text())["images"][1]["file_name"] == "deep/=a.jpg"
