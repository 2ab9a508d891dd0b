"""VIA, Create ML, Ultralytics' NDJSON, and the shapes that other tools store in ways of their own."""

import base64
import json
import math

import numpy as np
import pytest
from helpers import counts, noise, objects_of, read, refused, supervisely_file, write

from dinodental.images.class_maps import class_map


def with_images(root, name, content):
    for number, stem in enumerate("ab"):
        write(root / f"{stem}.png", noise(seed=number))
    write(root / name, content)
    return root


def via(*regions, **file_attributes):
    """``regions`` are (shape_attributes, region_attributes) pairs, all on a.png."""
    regions = [{"shape_attributes": shape, "region_attributes": attributes} for shape, attributes in regions]
    return {
        "a.png123": {"filename": "a.png", "size": 123, "regions": regions, "file_attributes": file_attributes},
        "b.png456": {"filename": "b.png", "size": 456, "regions": [], "file_attributes": {}},
    }


RECT = {"name": "rect", "x": 10, "y": 5, "width": 20, "height": 30}


@pytest.mark.parametrize("form", ["export", "project", "version 1"])
def test_vias_shapes(tmp_path, form):
    content = via(
        (RECT, {"kind": "Tooth"}),
        (
            {"name": "polygon", "all_points_x": [40, 50, 50], "all_points_y": [1, 1, 9]},
            {"kind": {"Caries": True, "Crack": False}},
        ),
        ({"name": "ellipse", "cx": 70, "cy": 25, "rx": 20, "ry": 5, "theta": math.pi / 2}, {"kind": "Tooth"}),
        ({"name": "circle", "cx": 90, "cy": 10, "r": 4}, {"kind": "Caries"}),
        ({"name": "point", "cx": 1, "cy": 1}, {"kind": "Caries"}),
    )
    if form == "version 1":
        content["a.png123"]["regions"] = dict(enumerate(content["a.png123"]["regions"]))
    content = {"_via_settings": {}, "_via_img_metadata": content} if form == "project" else content
    expected = [
        ("Tooth", (10, 5, 30, 35)),
        ("Caries", (40, 1, 50, 9)),
        ("Tooth", (65, 5, 75, 45)),
        ("Caries", (86, 6, 94, 14)),
    ]
    assert objects_of(read(with_images(tmp_path, "via.json", content))) == {"a": expected, "b": []}


def test_vias_class_attribute_is_never_guessed(tmp_path):
    with refused("could have its classes in the attributes kind, depth"):
        read(with_images(tmp_path, "via.json", via((RECT, {"kind": "Caries", "depth": "deep"}))))
    assert read(with_images(tmp_path, "via.json", via((RECT, {"Label": "Caries", "depth": "deep"})))).names == [
        "Caries"
    ]
    with refused("image 1: object 2: it has no class name"):
        read(with_images(tmp_path, "via.json", via((RECT, {"kind": "Caries"}), (RECT, {}))))
    assert read(with_images(tmp_path, "via.json", via(diagnosis="Caries"))).tasks == ("multilabel",)


def test_createml_gives_centres_in_one_file_or_in_one_an_image(tmp_path):
    box = {"label": "Tooth", "coordinates": {"x": 20, "y": 20, "width": 20, "height": 30}}
    entries = [{"image": "a.png", "annotations": [box]}, {"image": "b.png", "annotations": []}]
    with_images(tmp_path / "apart", "a.json", entries[:1]), write(tmp_path / "apart/b.json", entries[1:])
    for root in (with_images(tmp_path / "whole", "_annotations.createml.json", entries), tmp_path / "apart"):
        assert objects_of(read(root)) == {"a": [("Tooth", (10, 5, 30, 35))], "b": []}


def ndjson(root, task, first, second):
    lines = [
        {"type": "dataset", "task": task, "class_names": {"0": "Caries", "3": "Tooth"}},
        {"type": "image", "file": "a.png", "width": 100, "height": 50, "split": "train", "annotations": first},
        {"type": "image", "file": "b.png", "width": 100, "height": 50, "split": "val", "annotations": second},
    ]
    return with_images(root, "set.ndjson", "\n".join(map(json.dumps, lines)))


@pytest.mark.parametrize(
    ("task", "annotations", "default"),
    [
        ("detect", {"boxes": [[3, 0.2, 0.4, 0.2, 0.6]]}, "detect"),
        ("pose", {"pose": [[3, 0.2, 0.4, 0.2, 0.6, 0.2, 0.4, 2]]}, "detect"),
        ("segment", {"boxes": [[3, 0.2, 0.4, 0.2, 0.6]], "segments": [[3, 0.1, 0.1, 0.3, 0.1, 0.3, 0.7]]}, "instance"),
    ],
)
def test_ndjson(tmp_path, task, annotations, default):
    dataset = read(ndjson(tmp_path, task, annotations, {}))
    assert objects_of(dataset) == {"a": [("Tooth", (10, 5, 30, 35))], "b": []} and dataset.tasks[0] == default
    assert counts(dataset) == {"train": 1, "val": 1} and [category.id for category in dataset.classes] == [0, 3]


def test_ndjson_of_whole_images_and_what_it_cannot_tell(tmp_path):
    dataset = read(ndjson(tmp_path, "classify", {"classification": [3]}, {"classification": [0]}))
    assert [record.tags for record in dataset.records] == [(1,), (0,)] and dataset.tasks[0] == "classify"
    with refused("1 of 2 images have no `annotations`"):
        read(ndjson(tmp_path, "detect", {"boxes": [[0, 0.2, 0.4, 0.2, 0.6]]}, None))
    with refused("row 2: its `depth` annotations are not read"):
        read(ndjson(tmp_path, "depth", {"depth": []}, {}))


def test_a_supervisely_rectangle_includes_both_corners(tmp_path):
    content = supervisely_file([("Tooth", "rectangle", [[10, 10], [14, 14]]), ("Caries", "rectangle", [[99, 49]] * 2)])
    dataset = read(with_images(tmp_path, "a.png.json", content))
    assert objects_of(dataset) == {"a": [("Tooth", (10, 10, 15, 15)), ("Caries", (99, 49, 100, 50))]}


def test_label_studios_bitmask(tmp_path):
    picture = np.zeros((50, 100, 4), np.uint8)
    picture[10:20, 30:50, 3] = 255
    url = "data:image/png;base64," + base64.b64encode(write(tmp_path / "drawn.png", picture).read_bytes()).decode()
    result = {"type": "bitmasklabels", "value": {"imageDataURL": url, "bitmasklabels": ["Tooth"]}}
    tasks = [{"data": {"image": "a.png"}, "annotations": [{"result": [result]}]}]
    record = read(with_images(tmp_path / "set", "project.json", tasks)).records[0]
    np.testing.assert_array_equal(class_map(record), picture[..., 3] > 0)
