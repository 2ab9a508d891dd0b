"""VOC, LabelMe and Supervisely, and what holds across all formats."""

import base64
import io
import json
import zlib

import numpy as np
import pytest
from helpers import (
    coco_set,
    counts,
    labelme_file,
    noise,
    objects_of,
    read,
    refused,
    supervisely_file,
    voc_file,
    with_orientation,
    write,
)
from PIL import Image
from pycocotools import mask as coco_mask

from dinodental.images.class_maps import class_map
from dinodental.images.reading import read_pixels
from dinodental.structures.outlines import to_rle

NAMES = ["Caries", "Diş çürüğü", "Tooth"]
BOX = [10, 10, 30, 20]
SQUARE = [[10, 10], [30, 10], [30, 20], [10, 20]]


def bounds(points):
    return [*np.min(points, 0).tolist(), *np.max(points, 0).tolist()]


def write_set(root, format, images):
    """``images`` maps split/stem to (size, [(class index, polygon)])."""
    for number, (name, (size, objects)) in enumerate(images.items()):
        (split, stem), named = name.split("/"), [(NAMES[label], points) for label, points in objects]
        folder = {"yolo": "images", "supervisely": "img", "masks": "images"}.get(format, "")
        write(root / split / folder / f"{stem}.png", noise(*size, seed=number))
        if format == "yolo":
            rows = (f"{label} {' '.join(map(str, np.divide(points, size).ravel()))}\n" for label, points in objects)
            write(root / split / "labels" / f"{stem}.txt", "".join(rows))
            write(root / "data.yaml", {"names": NAMES})
        elif format == "voc":
            write(root / split / f"{stem}.xml", voc_file([(n, bounds(points)) for n, points in named], size))
        elif format == "labelme":
            write(root / split / f"{stem}.json", labelme_file([(n, "polygon", points) for n, points in named], size))
        elif format == "supervisely":
            write(
                root / split / "ann" / f"{stem}.png.json", supervisely_file([(n, "polygon", p) for n, p in named], size)
            )
        elif format == "masks":
            painted = sum(
                ((label + 1) * coco_mask.decode(to_rle([np.array(p, float)], size)) for label, p in objects),
                np.zeros(size[::-1], np.uint8),
            )
            write(root / split / "masks" / f"{stem}.png", painted)
    if format == "csv":
        rows = (
            f"{name}.png,{'|'.join(NAMES[label] for label, _ in objects)}\n" for name, (_, objects) in images.items()
        )
        write(root / "labels.csv", "file,labels\n" + "".join(rows))
    if format == "coco":
        entries = [
            {"image_id": n, "category_id": label, "segmentation": [np.ravel(points).tolist()]}
            for n, (_, objects) in enumerate(images.values())
            for label, points in objects
        ]
        listed = [{"id": n, "file_name": f"{name}.png"} for n, name in enumerate(images)]
        write(
            root / "all.json",
            {
                "images": listed,
                "annotations": entries,
                "categories": [{"id": i, "name": n} for i, n in enumerate(NAMES)],
            },
        )
    return root


@pytest.mark.parametrize("seed", range(4))
def test_one_set_of_labels_reads_alike_in_every_format(tmp_path, seed):
    rng, images = np.random.default_rng(seed), {}
    for name in ("train/a", "train/b.c", "train/ç 1", "val/a", "val/empty"):
        labels = (
            [] if "empty" in name else rng.permutation(3)[: 3 if name == "train/a" else rng.integers(1, 3)].tolist()
        )
        triangles = [
            (rng.uniform(0, 6, (3, 2)) + np.add([[0, 0], [20, 0], [10, 25]], [30 * n, 2])).round(2) for n in range(3)
        ]
        images[name] = (
            tuple(rng.integers((90, 40), 130).tolist()),
            [(label, t.tolist()) for label, t in zip(labels, triangles, strict=False)],
        )
    expected = read(write_set(tmp_path / "coco", "coco", images))
    assert objects_of(expected, "val")["a"] == [(NAMES[label], tuple(bounds(p))) for label, p in images["val/a"][1]]
    for format in ("yolo", "voc", "labelme", "supervisely", "masks", "csv"):
        names = json.dumps({"names": dict(enumerate(NAMES, 1))}) if format == "masks" else None
        dataset = read(write_set(tmp_path / format, format, images), names)
        assert (dataset.format, dataset.names, counts(dataset)) == (format, NAMES, {"train": 3, "val": 2})
        assert not dataset.problems
        for split in ("train", "val"):
            if format not in ("masks", "csv"):
                assert objects_of(dataset, split) == objects_of(expected, split)
            for ours, theirs in zip(
                *(sorted(d.splits[split], key=lambda r: r.path.name) for d in (dataset, expected)), strict=True
            ):
                assert (ours.size, ours.labels) == (theirs.size, theirs.labels)
                if format not in ("voc", "csv"):
                    assert (class_map(ours) != class_map(theirs)).sum() <= 2


@pytest.mark.parametrize("format", ["coco", "rle", "voc", "labelme", "supervisely", "masks"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_in_the_stored_frame_are_turned_with_the_image(tmp_path, format, orientation):
    stored = np.zeros((40, 60, 3), np.uint8)
    stored[10:20, 10:30] = 255
    root = write_set(tmp_path / "set", format.replace("rle", "coco"), {"train/a": ((60, 40), [(0, SQUARE)])})
    if format in ("coco", "rle"):
        content = json.loads((root / "all.json").read_text())
        content["images"][0] |= {"width": 60, "height": 40}
        content["annotations"][0] |= (
            {"segmentation": to_rle([np.array(SQUARE, float)], (60, 40))} if format == "rle" else {}
        )
        write(root / "all.json", content)
    image = with_orientation(next(p for p in root.rglob("a.png") if p.parent.name != "masks"), stored, orientation)
    dataset = read(root)
    np.testing.assert_array_equal(class_map(dataset.records[0]) > 0, read_pixels(image)[..., 0] > 0)
    assert "labels were turned" in str(dataset.problems[0])


@pytest.mark.parametrize(("orientation", "size"), [(6, (40, 60)), (3, (60, 40))])
def test_labels_in_the_upright_frame_stay(tmp_path, orientation, size):
    with_orientation(tmp_path / "a.jpg", noise(60, 40), orientation)
    write(tmp_path / "a.xml", voc_file([("Caries", BOX)], size))
    assert objects_of(dataset := read(tmp_path)) == {"a": [("Caries", tuple(BOX))]} and not dataset.problems


def png(mask):
    Image.fromarray(mask).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def test_labelmes_shapes(tmp_path):
    write(tmp_path / "a.png", noise())
    shapes = [
        ("box", "rectangle", [[30, 20], [10, 10]]),
        ("disc", "circle", [[50, 25], [50, 35]]),
        ("split", "polygon", SQUARE, {"group_id": 1}),
        ("split", "polygon", np.add(SQUARE, 30).tolist(), {"group_id": 1}),
        (
            "painted",
            "mask",
            [[70, 5], [73, 7]],
            {"mask": base64.b64encode(png(np.full((3, 4), 255, np.uint8))).decode()},
        ),
        ("dot", "point", [[1, 1]]),
    ]
    write(tmp_path / "a.json", labelme_file(shapes))
    dataset = read(tmp_path)
    boxes = {"box": tuple(BOX), "disc": (40, 15, 60, 35), "split": (10, 10, 60, 50), "painted": (70, 5, 74, 8)}
    assert dict(objects_of(dataset)["a"]) == boxes
    assert "a.json: object 5: a point has no area" in str(dataset.problems[0])


def test_labelmes_flags_label_whole_images(tmp_path):
    for stem, sick in (("a", True), ("b", False)):
        write(tmp_path / f"{stem}.png", noise())
        write(tmp_path / f"{stem}.json", labelme_file([], flags={"sick": sick, "sound": not sick}))
    dataset = read(tmp_path)
    assert (dataset.tasks[0], [record.tags for record in dataset.records]) == ("classify", [(0,), (1,)])


def test_superviselys_bitmaps_holes_and_order_of_classes(tmp_path):
    data = base64.b64encode(zlib.compress(png(np.full((3, 4), 255, np.uint8)))).decode()
    ring = {"exterior": SQUARE, "interior": [[[12, 12], [16, 12], [16, 14], [12, 14]]]}
    objects = [
        {"classTitle": "b", "geometryType": "bitmap", "bitmap": {"origin": [98, 5], "data": data}},
        {"classTitle": "a", "points": ring},
    ]
    for folder in ("clinic", "school"):
        write(tmp_path / folder / "img/1.png", noise())
        write(tmp_path / folder / "ann/1.png.json", supervisely_file(objects))
    write(tmp_path / "meta.json", {"classes": [{"title": "b"}, {"title": "unused"}, {"title": "a"}]})
    dataset = read(tmp_path)
    assert (dataset.names, counts(dataset)) == (["b", "unused", "a"], {"train": 2})
    assert np.bincount(class_map(dataset.records[0]).ravel())[1:].tolist() == [2 * 3, 0, 200 - 8]


def test_sheets_in_other_folders_leftovers_and_a_folder_a_patient(tmp_path, capsys):
    for name in ("apart/photos/a", "apart/photos/unlabelled", "people/p1/front", "people/p2/front", "people/p2/side"):
        write(tmp_path / f"{name}.png", noise())
    for name in ("apart/drawn/a", "apart/drawn/lost", "people/p1/front", "people/p2/front", "people/p1/side"):
        write(tmp_path / f"{name}.json", labelme_file([("Caries", "polygon", SQUARE)]))
    for dataset in (
        read(tmp_path / "apart"),
        read(None, images=tmp_path / "apart/photos", labels=tmp_path / "apart/drawn"),
    ):
        assert list(objects_of(dataset)) == ["a"]
        assert [problem.files[0].name for problem in dataset.problems] == ["unlabelled.png", "lost.json"]
    assert [record.name for record in read(tmp_path / "people").records] == ["p1/front.png", "p2/front.png"]
    with refused("labels of one image"):
        read(tmp_path / "apart/drawn/a.json")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.xml", voc_file([("Caries", [1, "x", 9, 9])]), "b.xml: object 1: its bndbox/ymin is 'x'"),
        ("b.xml", voc_file([("", BOX)]), "b.xml: object 1: it has no class name"),
        ("b.xml", voc_file([("Caries", BOX)], (200, 100)), "b.xml: b.png is declared as 200 x 100"),
        ("b.xml", voc_file([("Caries", BOX)])[:-5], "b.xml: is not valid XML"),
        ("b.json", labelme_file([("Caries", "polygon", [1, 2, 3])]), "b.json: object 1: its points"),
        ("b.json", labelme_file([("Caries", "cuboid", SQUARE)]), "b.json: object 1: its shape_type"),
        ("b.json", '{"shapes": [', "b.json: is not valid JSON"),
    ],
)
def test_a_faulty_sheet_is_named(tmp_path, name, content, message):
    write(tmp_path / "a.png", noise()), write(tmp_path / "b.png", noise())
    write(tmp_path / f"a{name[1:]}", voc_file([]) if name.endswith("xml") else labelme_file([]))
    write(tmp_path / name, content)
    with refused(message):
        read(tmp_path)


def test_xml_as_people_save_it(tmp_path):
    write(tmp_path / "a.png", noise())
    clean = voc_file([("Çürük", ["10,0", " 10 ", 30.0, 20])])
    for content in (
        f"\ufeff{clean}".replace("><", ">\r\n<").encode(),
        f"\n<?xml version='1.0'?>{clean}".replace("bndbox", "BndBox").encode(),
        f"<?xml version='1.0' encoding='ISO-8859-1'?>{clean}".encode("latin-1"),
    ):
        write(tmp_path / "A.XML", content)
        assert objects_of(read(tmp_path)) == {"a": [("Çürük", tuple(BOX))]}


MASK, ROW = np.pad(np.full((10, 20), 255, np.uint8), ((10, 30), (10, 70))), "0 0.2 0.3 0.2 0.2"
TAGGED = {"size": {"width": 100, "height": 50}, "objects": []}


@pytest.mark.parametrize(
    ("files", "names", "splits"),
    [
        (
            {
                "JPEGImages/a.png": None,
                "SegmentationClass/a.png": MASK,
                "SegmentationObject/a.png": MASK,
                "labelmap.txt": "# label:color_rgb\nCaries:255,255,255::",
            },
            ["Caries"],
            {"train": 1},
        ),
        (
            {"train_images/a.png": None, "train_masks/a.png": MASK, "val_images/a.png": None, "val_masks/a.png": MASK},
            ["foreground"],
            {"train": 1, "val": 1},
        ),
        (
            {
                "obj/a.png": None,
                "obj/a.txt": ROW,
                "obj/b.png": None,
                "obj/b.txt": ROW,
                "obj.names": "Caries",
                "train.txt": "data/obj/a.png",
                "valid.txt": "data/obj/b.png",
            },
            ["Caries"],
            {"train": 1, "val": 1},
        ),
        ({"images/a.png": None, "annotations/a.txt": ROW, "_darknet.labels": "Caries"}, ["Caries"], {"train": 1}),
        (
            {"cold test positive/a.png": None, "cold_test_negative/b.png": None, "Val Jones/c.png": None},
            ["Val Jones", "cold test positive", "cold_test_negative"],
            {"train": 3},
        ),
        (
            {
                "img/a.png": None,
                "ann/a.png.json": {**TAGGED, "tags": [{"name": "val"}, {"name": "diagnosis", "value": "Caries"}]},
            },
            ["Caries"],
            {"val": 1},
        ),
        (
            {
                "a/images/1.png": None,
                "a/images/1.json": labelme_file([("Caries", "polygon", SQUARE)]),
                "b/images/1.png": None,
                "b/images/1.json": labelme_file([]),
            },
            ["Caries"],
            {"train": 2},
        ),
    ],
)
def test_other_tools_layouts(tmp_path, files, names, splits):
    for name, content in files.items():
        write(tmp_path / name, noise() if content is None else content)
    dataset = read(tmp_path)
    assert (dataset.names, counts(dataset), dataset.problems) == (names, splits, [])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.xml": voc_file([("a & b", BOX)])}, "a.xml: is not valid XML"),
        ({"a.json": '{"shapes": [{"label": "çürük"}]}'.encode("cp1254")}, "a.json: is not UTF-8"),
        ({"a.xml": voc_file([("a", [90, 10, 150, 20])], (200, 50))}, "a.xml: .* do not fit the image"),
        ({"a.xml": voc_file([("a", BOX)]), "b.txt": ROW}, "b.txt: is in another format"),
    ],
)
def test_labels_that_would_be_lost_or_misplaced_are_refused(tmp_path, files, message):
    for name, content in {"a.png": noise(), "b.png": noise(), **files}.items():
        write(tmp_path / name, content)
    with refused(message):
        read(tmp_path)


def test_a_box_that_cvat_has_turned(tmp_path):
    dataset = read(coco_set(tmp_path, [{"bbox": [10, 18, 30, 4], "attributes": {"rotation": 90}}], images=1))
    assert objects_of(dataset) == {"annotations0": [("Caries", (23, 5, 27, 35))]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [('{"objects": [],}', "is not valid JSON"), ({"objects": [], "size": {"width": 4, "height": "n/a"}}, "n/a")],
)
def test_a_set_whose_every_label_file_is_damaged_is_not_taken_for_class_folders(tmp_path, content, cause):
    for folder in ("first", "second"):
        write(tmp_path / folder / "img/a.jpg", noise()), write(tmp_path / folder / "ann/a.jpg.json", content)
    with refused(f"a.jpg.json.*{cause}"):
        read(tmp_path)
