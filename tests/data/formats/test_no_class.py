"""Background shapes, regions to ignore and the order of shapes, from each format to the targets and the scores."""

import numpy as np
import pytest
import torch
from detectron2.structures import Boxes, Instances
from detectron2.utils.events import EventStorage
from dinodental.projects.caries_detr.losses import Match, Output, Target, background
from helpers import (
    TINY,
    coco_set,
    config,
    labelme_file,
    mask_set,
    noise,
    read,
    refused,
    supervisely_file,
    voc_file,
    write,
    yolo_set,
)

from dinodental.data.loading.batches import Batches
from dinodental.evaluation import rankings
from dinodental.evaluation.bootstrap import point_scores
from dinodental.evaluation.detection import DetectionEvaluator
from dinodental.evaluation.masks import MaskMatch
from dinodental.evaluation.segmentation import SemSegEvaluator
from dinodental.images.class_maps import UNSCORED, class_map, with_objects
from dinodental.modeling.ignored import on_ignored
from dinodental.structures.outlines import area_of, to_rle
from dinodental.structures.predictions import Findings, Segmentation
from dinodental.training.building import build_network
from dinodental.training.task import get_task

TOOTH, HOLE, APART = (10, 10, 40, 40), (20, 20, 30, 30), (60, 10, 90, 40)


def corners(box):
    x0, y0, x1, y1 = box
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]


def as_labelme(root, shapes, **more):
    write(root / "a.json", labelme_file([(name, "polygon", corners(box), more) for name, box in shapes]))
    return write(root / "a.png", noise()).parent


def as_cvat(root, shapes, layers=(0, 0, 0), inner=""):
    polygons = "".join(
        f'<polygon label="{name}" z_order="{layer}" points="{";".join(f"{x},{y}" for x, y in corners(box))}">'
        f"{inner if box == APART else ''}</polygon>"
        for (name, box), layer in zip(shapes, layers, strict=False)
    )
    write(root / "annotations.xml", f'<annotations><image name="a.png">{polygons}</image></annotations>')
    return write(root / "a.png", noise()).parent


def as_coco(root, shapes, **more):
    ids = {name: number for number, name in enumerate(dict(shapes))}
    entries = [
        {"category_id": ids[name], "segmentation": [np.ravel(corners(box)).tolist()], **(more if box == APART else {})}
        for name, box in shapes
    ]
    return coco_set(root, entries, [(number, name) for name, number in ids.items()], images=1)


def as_yolo(root, shapes):
    rows = [f"{n} " + " ".join(f"{x / 100} {y / 50}" for x, y in corners(box)) for n, (_, box) in enumerate(shapes)]
    return yolo_set(root, ["\n".join(rows)], names=str([name for name, _ in shapes]))


def as_supervisely(root, shapes):
    write(root / "ann/a.png.json", supervisely_file([(name, "polygon", corners(box)) for name, box in shapes]))
    write(root / "img/a.png", noise())
    return root


def areas(dataset):
    names = {UNSCORED: "ignored", **dict(enumerate(dataset.names, 1))}
    values, counts = np.unique(class_map(dataset.records[0]), return_counts=True)
    return {names[value]: count for value, count in zip(values, counts, strict=True) if value}


@pytest.mark.parametrize("writer", [as_labelme, as_cvat, as_coco, as_yolo, as_supervisely])
def test_background_cuts_holes_and_ignore_is_no_class(tmp_path, writer):
    dataset = read(writer(tmp_path, [("Tooth", TOOTH), ("_background_", HOLE), ("__ignore__", APART)]))
    (tooth,) = dataset.records[0].annotations
    assert dataset.names == ["Tooth"] and areas(dataset) == {"Tooth": 800, "ignored": 900}
    assert (area_of(tooth, (100, 50)), tooth.box, dataset.classes[0].id) == (800, TOOTH, 0)


@pytest.mark.parametrize(
    ("writer", "shapes"),
    [
        (as_labelme, [("_background_", HOLE), ("Tooth", TOOTH)]),
        (as_coco, [("Tooth", TOOTH), ("background", (0, 0, 100, 50))]),
    ],
)
def test_background_below_an_object_cuts_nothing(tmp_path, writer, shapes):
    assert areas(read(writer(tmp_path, shapes))) == {"Tooth": 900}


def test_an_object_under_an_ignored_region_is_ignored_and_one_above_it_is_not(tmp_path):
    record = read(as_labelme(tmp_path, [("Caries", HOLE), ("__ignore__", (0, 0, 100, 50)), ("Tooth", APART)])).records[
        0
    ]
    assert [each.box for each in record.annotations] == [APART] and len(record.ignored) == 2


def test_shapes_cover_each_other_in_the_formats_order(tmp_path):
    gum, tooth = ("Gum", (10, 10, 30, 30)), ("Tooth", (15, 5, 55, 45))
    on_top, below = {"Tooth": 1600, "Gum": 100}, {"Tooth": 1300, "Gum": 400}
    assert areas(read(as_cvat(tmp_path / "a", [tooth, gum], (0, -1)))) == on_top
    assert areas(read(as_cvat(tmp_path / "b", [gum, tooth], (0, 0)))) == below
    assert areas(read(as_labelme(tmp_path / "c", [gum, tooth]))) == on_top
    assert areas(read(as_labelme(tmp_path / "d", [tooth, gum]))) == below
    lesion_first = [("Caries", (10, 20, 20, 30)), tooth]
    assert areas(read(as_labelme(tmp_path / "e", lesion_first))) == {"Tooth": 1550, "Caries": 100}


def difficult_in_voc(root, shapes):
    start, _, end = voc_file(shapes).rpartition("</object>")
    write(root / "a.xml", f"{start}<difficult>1</difficult></object>{end}")
    return write(root / "a.png", noise()).parent


def difficult_in_a_table(root, shapes):
    rows = [f"a.png,{name},{','.join(map(str, box))},{int(box == APART)}" for name, box in shapes]
    write(root / "boxes.csv", "\n".join(["file,class,xmin,ymin,xmax,ymax,difficult", *rows]))
    return write(root / "a.png", noise()).parent


@pytest.mark.parametrize(
    "writer",
    [
        difficult_in_voc,
        difficult_in_a_table,
        lambda root, shapes: as_coco(root, shapes, iscrowd=1),
        lambda root, shapes: as_coco(root, shapes, ignore=1),
        lambda root, shapes: as_cvat(root, shapes, inner='<attribute name="difficult">true</attribute>'),
    ],
)
def test_an_object_that_is_marked_is_ignored(tmp_path, capsys, writer):
    dataset = read(writer(tmp_path, [("Tooth", TOOTH), ("Tooth", APART)]))
    assert areas(dataset) == {"Tooth": 900, "ignored": 900} and len(dataset.records[0].annotations) == 1
    assert "1 shapes are neither learnt nor scored" in capsys.readouterr().err


def test_a_set_with_only_marked_objects_or_with_none_is_an_error(tmp_path, command):
    with refused("remove that mark"):
        read(as_labelme(tmp_path / "marked", [("Tooth", TOOTH)], difficult=True))
    write(tmp_path / "empty/a.png", noise())
    write(
        tmp_path / "empty/a_coco.json",
        {"images": [{"id": 0, "file_name": "a.png"}], "categories": [], "annotations": []},
    )
    assert "nothing is labelled in any of its 1 images" in command("inspect", tmp_path / "empty", "--json")[1]


def ignoring(root, form):
    """A tooth, and a region to ignore apart from it."""
    if form == "shapes":
        return read(as_labelme(root, [("Tooth", TOOTH), ("__ignore__", APART)])).records[0]
    mask = np.zeros((50, 100), np.uint8)
    mask[9:41, 9:41] = mask[10:40, 60:90] = 255  # with a rim around the tooth, as VOC's masks have
    mask[10:40, 10:40] = 1
    return read(mask_set(root / "set", [mask]), classes="ignore: [255]").records[0]


@pytest.mark.parametrize("form", ["shapes", "mask"])
def test_a_finding_on_an_ignored_region_is_not_scored(tmp_path, monkeypatch, form):
    monkeypatch.setattr(rankings, "MATCHED_AT_ONCE", 2)
    record, half = ignoring(tmp_path, form), np.array([0.5])

    def scores(*boxes):
        masks = [to_rle([np.array(corners(box), float)], (100, 50)) for box in boxes]
        found = Findings(["Tooth"], np.array(boxes, float), np.linspace(0.9, 0.8, len(boxes)), np.zeros(2, int), masks)
        evaluator = DetectionEvaluator([(with_objects(record), found)] * 3, ["Tooth"], True)
        assert all(outcome.found.all() for outcome in evaluator.outcomes(half))
        values, false = point_scores(evaluator, half), evaluator.confusion(half)["(nothing there)"]["Tooth"]
        return round(values["bbox"]["AP"]), round(values["segm"]["AP"]), values["lesions"]["precision"], false

    assert scores((70, 20, 76, 26), TOOTH) == (100, 100, 100, 0)
    assert scores((45, 20, 51, 26), TOOTH) == (50, 50, 50, 3)
    assert scores(TOOTH, TOOTH) == (100, 100, 50, 3)
    marked = np.zeros((50, 100), np.uint8)
    marked[10:40, 10:40] = marked[20:26, 70:76] = 1
    evaluator = SemSegEvaluator([MaskMatch.of(record, Segmentation(["Tooth"], marked), ["Tooth"])], ["Tooth"])
    assert point_scores(evaluator, half)["sem_seg"]["Dice-Tooth"] == 100


@pytest.mark.parametrize("windows", [{}, {"WINDOWS": {"ZOOM": 2, "SIZE": 96, "SHARE": 1}}])
def test_the_ignored_pixels_of_a_sample_follow_its_image(tmp_path, windows):
    record, picture = ignoring(tmp_path, "shapes"), np.zeros((50, 100), np.uint8)
    picture[10:40, 60:90] = 255
    write(record.path, picture)
    sizes = {"MIN_SIZE_TRAIN": [50], "MAX_SIZE_TRAIN": 100, "MIN_SIZE_TEST": 50, "MAX_SIZE_TEST": 100}
    batches = Batches(config({"INPUT": sizes | windows}), [record], ["Tooth"], get_task("instance").targets)
    samples = [sample for step in range(3) for sample in batches[step]]
    assert all(((each["image"][0] > 127) != each["ignore_mask"]).float().mean() < 0.02 for each in samples)
    assert any(each["ignore_mask"].any() for each in samples)


def test_boxes_lie_on_a_mask_by_their_share_of_its_pixels():
    rng = np.random.default_rng(0)
    mask, start = rng.random((30, 40)) < 0.25, rng.integers(0, 25, (200, 2))
    boxes = np.hstack([start, start + rng.integers(1, 20, (200, 2))])
    expected = [mask[y0:y1, x0:x1].mean() > 0.25 for x0, y0, x1, y1 in boxes]
    assert on_ignored(torch.tensor(boxes).float(), torch.tensor(mask)).tolist() == expected


@pytest.mark.parametrize(
    ("keys", "losses"),
    [
        (
            {"MODEL.META_ARCHITECTURE": "RCNN", "MODEL.PROPOSAL_GENERATOR.NAME": "IgnoringRPN"},
            ["loss_cls", "loss_rpn_cls"],
        ),
        (
            {
                "MODEL.META_ARCHITECTURE": "IgnoringRetinaNet",
                "MODEL.RETINANET.IN_FEATURES": ["p2", "p3", "p4", "p5", "p6"],
            },
            ["loss_cls"],
        ),
    ],
)
def test_a_detector_learns_nothing_from_an_image_that_is_all_ignored(keys, losses):
    network = build_network(config(TINY | keys | {"MODEL.DEVICE": "cpu", "MODEL.MASK_ON": False})).train()
    nothing = Instances((64, 64), gt_boxes=Boxes(torch.zeros(0, 4)), gt_classes=torch.zeros(0, dtype=torch.long))
    sample = {"image": torch.tensor(noise(64, 64)).permute(2, 0, 1), "instances": nothing}
    with EventStorage():
        ignored, plain = network([sample | {"ignore_mask": torch.ones(64, 64, dtype=torch.bool)}]), network([sample])
    assert all(ignored[name] == 0 < plain[name] for name in losses)


def test_a_query_on_an_ignored_region_is_not_background():
    mask, none = torch.zeros(50, 100, dtype=torch.bool), torch.zeros(0, dtype=torch.long)
    mask[10:40, 60:90] = True
    boxes = torch.tensor([[[0.75, 0.5, 0.1, 0.1], [0.25, 0.5, 0.1, 0.1]]])
    output = Output(torch.zeros(1, 2, 2), boxes, torch.ones(1, 2, dtype=torch.bool))
    absent = background(output, [Target(none, torch.zeros(0, 4), ignore_mask=mask)], [Match(none, none)])
    assert absent.tolist() == [[[False, False], [True, True]]]
