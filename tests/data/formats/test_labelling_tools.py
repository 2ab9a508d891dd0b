"""CVAT, Label Studio and tables of boxes: each written here as its tool writes it, and read back."""

import csv
import io
import json
from itertools import groupby
from xml.sax.saxutils import quoteattr

import cv2
import numpy as np
import pytest
from helpers import coco_set, counts, noise, objects_of, read, refused, with_orientation, write
from openpyxl import Workbook
from pycocotools import mask as coco_mask

from dinodental.images.class_maps import class_map
from dinodental.images.reading import read_pixels
from dinodental.structures.outlines import to_rle

NAMES = ["Caries", "Diş, <çürük>", "Tooth"]


def random_set(root, seed, kinds):
    """Writes images, and returns each one's size and its (class, kind, geometry) by its name."""
    rng, images = np.random.default_rng(seed), {}
    for name in ("p1/front.png", "p2/front.png", "p2/upper left.png", "p3/healthy.png"):
        size = np.array(rng.integers(40, 90, 2))
        write(root / "images" / name, noise(*size))
        objects = []
        for label in [] if "healthy" in name else rng.permutation(NAMES).tolist():
            kind, corner = rng.choice(kinds), rng.integers(0, size // 2)
            if kind == "box":
                geometry = np.r_[corner + rng.random(2), corner + rng.uniform(3, size / 2)].round(2)
            elif kind == "polygon":
                geometry = (rng.random((rng.integers(3, 9), 2)) * size).round(2)
            else:
                geometry = np.zeros(size[::-1], bool)
                geometry[corner[1] : corner[1] + 9, corner[0] : corner[0] + 14] = rng.random((9, 14)) < 0.7
            objects.append((label, kind, geometry))
        images[name] = size, objects
    return images


def assert_comes_back(dataset, images):
    assert sorted(record.name for record in dataset.records) == [f"images/{name}" for name in sorted(images)]
    for record in dataset.records:
        _, objects = images[record.name.removeprefix("images/")]
        for annotation, (name, kind, geometry) in zip(record.annotations, objects, strict=True):
            assert dataset.names[annotation.label] == name
            if kind == "mask":
                np.testing.assert_array_equal(coco_mask.decode(annotation.outline), geometry)
            else:
                np.testing.assert_allclose(annotation.box if kind == "box" else annotation.outline[0], geometry)


def runs(values):
    return [(value, len(list(own))) for value, own in groupby(values)]


def cvat_shape(name, kind, geometry):
    if kind == "box":
        where = 'xtl="{}" ytl="{}" xbr="{}" ybr="{}"'.format(*geometry)
    elif kind == "polygon":
        where = f'points="{";".join(f"{x},{y}" for x, y in geometry)}"'
    else:
        left, top, width, height = cv2.boundingRect(geometry.view(np.uint8))
        patch = geometry[top : top + height, left : left + width].ravel()
        lengths = ([0] if patch[0] else []) + [length for _, length in runs(patch)]
        where = f'rle="{str(lengths)[1:-1]}" left="{left}" top="{top}" width="{width}" height="{height}"'
    return f'<{kind} label={quoteattr(name)} source="manual" occluded="0" {where} z_order="0">\n</{kind}>'


def cvat_file(images, meta=""):
    """``images`` are (attributes, content) pairs."""
    body = "".join(f'<image id="{n}" {own}>{content}</image>\n' for n, (own, content) in enumerate(images))
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version>{meta}{body}</annotations>'


@pytest.mark.parametrize("seed", range(5))
def test_cvats_shapes_come_back(tmp_path, seed):
    images = random_set(tmp_path, seed, ["box", "polygon", "mask"])
    entries = [
        (f'name="{name}" width="{size[0]}" height="{size[1]}"', "".join(cvat_shape(*own) for own in objects))
        for name, (size, objects) in images.items()
    ]
    path = write(tmp_path / "annotations.xml", cvat_file(entries))
    assert_comes_back(read(tmp_path), images)
    assert_comes_back(read(path), images)


def test_cvats_subsets_groups_ellipses_turned_boxes_and_order_of_classes(tmp_path):
    labels = "".join(
        f"<label><name>{name}</name><type>{kind}</type></label>"
        for name, kind in (("z", "any"), ("unused", "polygon"), ("blurred", "tag"), ("a", "any"))
    )
    shapes = (
        '<box label="a" xtl="10" ytl="18" xbr="40" ybr="22" rotation="90"/><tag label="blurred"/>'
        '<ellipse label="z" cx="50" cy="25" rx="20" ry="5" rotation="90"/><points label="a" points="1,1"/>'
        '<polygon label="a" points="0,0;9,0;0,9" group_id="1"/>'
        '<polygon label="a" points="60,0;69,0;60,9" group_id="1"/>'
    )
    for subset in ("Train", "Validation"):
        write(tmp_path / "images" / subset / "a.png", noise())
    entries = [('name="a.png" subset="Train"', shapes), ('name="a.png" subset="Validation"', "")]
    write(
        tmp_path / "annotations.xml", cvat_file(entries, f"<meta><project><labels>{labels}</labels></project></meta>")
    )
    dataset = read(tmp_path)
    assert dataset.names == ["z", "unused", "a"] and counts(dataset) == {"train": 1, "val": 1}
    assert objects_of(dataset, "train") == {"a": [("a", (23, 5, 27, 35)), ("z", (45, 5, 55, 45)), ("a", (0, 0, 69, 9))]}
    assert "a point has no area" in str(dataset.problems) and "have tags" in str(dataset.problems)


def test_cvats_tags_label_whole_images_also_from_a_folder_of_their_own(tmp_path):
    for name in "ab":
        write(tmp_path / f"photos/{name}.png", noise())
    entries = [('name="a.png"', '<tag label="Sound"/>'), ('name="b.png"', '<tag label="Caries"/>')]
    write(tmp_path / "export/job 7.xml", cvat_file(entries))
    dataset = read(tmp_path)
    assert (dataset.tasks[0], dataset.names) == ("classify", ["Caries", "Sound"])
    assert [record.tags for record in dataset.records] == [(1,), (0,)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (cvat_file([('name="a.png"', "")] * 2), "a.png is listed twice"),
        (cvat_file([('name="b.png"', "")]), "the image b.png is not under"),
        (cvat_file([('name="a.png" width="200" height="100"', "")]), "declared as 200 x 100"),
        (cvat_file([('name="a.png"', '<box label="a" xtl="1"/>')]), "object 1: it has no 'ytl'"),
        (cvat_file([('name="a.png"', '<mask label="a" rle="1,2" left="0" top="0" width="2" height="2"/>')]), "add up"),
        (cvat_file([('name="a.png"', "")])[:-9], "is not valid XML"),
        ('<annotations><track id="0" label="a"/></annotations>', "tracks of a video"),
    ],
)
def test_a_faulty_cvat_file_is_named(tmp_path, text, message):
    write(tmp_path / "p1/a.png", noise())
    write(tmp_path / "annotations.xml", text)
    with refused(f"annotations.xml: .*{message}"):
        read(tmp_path)


def brush(mask):
    """Short stretches go as they are, and long ones as runs, so that both kinds of packet occur."""
    values = (np.repeat(mask.ravel(), 4) * 153).tolist()
    bits = f"{len(values):032b}{7:05b}" + "".join(f"{width - 1:04b}" for width in (3, 4, 8, 16))
    for value, length in runs(values):
        bits += f"000{length - 1:03b}" + f"{value:08b}" * length if length <= 8 else f"111{length - 1:016b}{value:08b}"
    return [int(bits[start : start + 8].ljust(8, "0"), 2) for start in range(0, len(bits), 8)]


def result(name, kind, geometry, size=(100, 50)):
    size = np.array(size)
    if kind == "box":
        (x, y), (width, height) = (
            100 * np.array(geometry[:2]) / size,
            100 * np.subtract(geometry[2:], geometry[:2]) / size,
        )
        value = {"x": x, "y": y, "width": width, "height": height, "rotation": 0, "rectanglelabels": [name]}
    elif kind == "polygon":
        value = {"points": (100 * geometry / size).tolist(), "closed": True, "polygonlabels": [name]}
    else:
        value = {"format": "rle", "rle": brush(geometry), "brushlabels": [name]}
    sizes = {"original_width": int(size[0]), "original_height": int(size[1])}
    return {"type": list(value)[-1], "from_name": "label", "to_name": "image", "value": value, **sizes}


def task(image, *annotations):
    """An annotation is a list of results, or a dict."""
    annotations = [own if isinstance(own, dict) else {"result": own, "completed_by": 1} for own in annotations]
    return {"id": 1, "data": {"xray": image}, "annotations": annotations, "predictions": []}


def write_rows(path, rows):
    if path.suffix == ".xlsx":
        book = Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        csv.writer(text := io.StringIO(), delimiter="\t" if path.suffix == ".tsv" else ",").writerows(rows)
        write(path, text.getvalue())


def write_flat(path, tasks):
    rows = []
    for own in tasks:
        row = {"annotation_id": "", "annotator": "", "id": 1, "lead_time": 2.5, **own["data"]}
        rows += [] if own["annotations"] else [row]
        for annotation in own["annotations"]:
            cells = {}
            for one in annotation["result"]:
                sizes = {key: one[key] for key in one if key.startswith("original")}
                cells.setdefault(one["from_name"], []).append(one["value"] | sizes)
            for name, (first, *_) in cells.items():
                if "choices" in first:
                    cells[name] = first["choices"][0] if len(first["choices"]) == 1 else first
            rows.append(row | cells | {"annotation_id": 9, "annotator": annotation["completed_by"]})
    if path.suffix == ".json":
        write(path, rows)
        return
    header = sorted({key for row in rows for key in row})
    cells = [[row.get(key, "") for key in header] for row in rows]
    write_rows(path, [header, *([json.dumps(c) if isinstance(c, list | dict) else c for c in row] for row in cells)])


def export(root, form, tasks):
    (write if form == "full.json" else write_flat)(root / form, tasks)
    return root


FORMS = pytest.mark.parametrize("form", ["full.json", "min.json", "export.csv", "export.tsv"])


@FORMS
@pytest.mark.parametrize("seed", range(3))
def test_label_studios_regions_come_back(tmp_path, seed, form):
    images = random_set(tmp_path, seed, ["box", "polygon", "mask"])
    tasks = [
        task(f"/data/local-files/?d=clinic/{name.replace(' ', '%20')}", [result(*own, size) for own in objects])
        for name, (size, objects) in images.items()
    ]
    write(tmp_path / "images/p3/waiting.png", noise())
    dataset = read(export(tmp_path, form, [*tasks, task("s3://bucket/p3/waiting.png")]))
    assert_comes_back(dataset, images)
    assert "no finished annotation" in str(dataset.problems) and dataset.format == "label-studio"


def choice(control, *names):
    return {"type": "choices", "from_name": control, "value": {"choices": list(names)}}


@FORMS
def test_label_studios_choices_and_the_prefixes_of_its_uploads(tmp_path, form):
    for name in ("upper left.png", "0a1b2c3d-b.png", "9f8e7d6c__c.png"):
        write(tmp_path / "images" / name, noise())
    tasks = [
        task("/data/upload/3/12345678-upper_left.png", [choice("state", "Caries, deep")]),
        task("/data/upload/3/0a1b2c3d-b.png", [choice("state", "Sound")]),
        task("https://host/x/c.png?expires=1", [choice("state", "Caries, deep", "Crack")]),
    ]
    dataset = read(export(tmp_path, form, tasks))
    assert dataset.names == ["Caries, deep", "Crack", "Sound"]
    assert {record.path.stem[-1]: record.tags for record in dataset.records} == {"t": (0,), "b": (2,), "c": (0, 1)}


def test_a_turned_rectangle_an_ellipse_and_labels_from_a_control_of_their_own(tmp_path):
    write(tmp_path / "a.png", noise())
    turned = {"x": 50, "y": 20, "width": 30, "height": 8, "rotation": 90}
    values = [turned, turned | {"labels": ["a"]}, turned | {"choices": ["deep"]}]
    values += [{"x": 50, "y": 50, "radiusX": 10, "radiusY": 10, "ellipselabels": ["b"]}]
    skipped = {"result": [], "was_cancelled": True, "completed_by": 2}
    write(tmp_path / "project.json", [task("a.png", [{"value": value} for value in values], skipped)])
    assert objects_of(read(tmp_path)) == {"a": [("a", (46, 10, 50, 40)), ("b", (40, 20, 60, 30))]}


def two_readers(root, form):
    for name in "ab":
        write(root / f"{name}.png", noise())
    boxes = [("a.png", "ann", [1, 1, 9, 9]), ("a.png", "bob", [2, 2, 30, 30]), ("b.png", "ann", [3, 3, 9, 9])]
    if form == "boxes.csv":
        rows = ([name, reader, "Caries", *box] for name, reader, box in boxes)
        write_rows(root / form, [["image", "rad_id", "class", "x1", "y1", "x2", "y2"], *rows])
        return root
    tasks = [
        task(name, *({"completed_by": who, "result": [result("Caries", "box", box)]} for _, who, box in own))
        for name, own in groupby(boxes, lambda row: row[0])
    ]
    return export(root, form, tasks)


@pytest.mark.parametrize("form", ["full.json", "export.csv", "boxes.csv"])
def test_several_readers_are_not_merged(tmp_path, form):
    data = two_readers(tmp_path, form)
    with refused("1 images were labelled by several readers .*--reader ann"):
        read(data)
    with refused("--reader eve: the readers .* are ann, bob"):
        read(data, reader="eve")
    bobs = {"a": [("Caries", (2, 2, 30, 30))]}
    assert objects_of(read(data, reader="Bob")) == bobs
    assert objects_of(read(data, reader="bob,ann")) == bobs | {"b": [("Caries", (3, 3, 9, 9))]}


@pytest.mark.parametrize(
    "text", ["file,label,rater\na.png,1,Reader 1\na.png,0,Reader 2\n", "file,Reader 1,Reader 2\na.png,1,0\n"]
)
def test_several_readers_of_whole_images_are_not_merged(tmp_path, text):
    write(tmp_path / "a.png", noise()), write(tmp_path / "labels.csv", text)
    with refused("several readers"):
        read(tmp_path)
    dataset = read(tmp_path, reader="reader 2")
    assert [dataset.names[tag] for tag in dataset.records[0].tags] == ["0"]


def test_a_coco_file_with_two_readers_objects_says_so(tmp_path):
    data = coco_set(tmp_path, [{"bbox": [n, 1, 9, 9], "annotator": n} for n in (1, 2)], images=1)
    assert "objects by several readers (1, 2)" in str(read(data).problems)
    assert objects_of(read(data, reader="2")) == {"annotations0": [("Caries", (2, 1, 11, 10))]}


BOX_FORMS = {
    "filename,width,height,class,xmin,ymin,xmax,ymax": lambda x0, y0, x1, y1, w, h: [w, h, x0, y0, x1, y1],
    "Image,label,x0,y0,x1,y1": lambda x0, y0, x1, y1, w, h: [x0, y0, x1, y1],
    "path,label,x,y,width,height": lambda x0, y0, x1, y1, w, h: [x0, y0, x1 - x0, y1 - y0],
    "image_name,label_name,bbox_x,bbox_y,bbox_width,bbox_height": lambda x0, y0, x1, y1, w, h: [
        x0,
        y0,
        x1 - x0,
        y1 - y0,
    ],
    "ImageID,LabelName,XMin,XMax,YMin,YMax": lambda x0, y0, x1, y1, w, h: [x0 / w, x1 / w, y0 / h, y1 / h],
    "file,class,cx,cy,w,h": lambda x0, y0, x1, y1, w, h: [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0],
}


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(("seed", "header"), list(enumerate(BOX_FORMS)))
def test_a_tables_boxes_come_back(tmp_path, seed, header, suffix):
    images, rows = random_set(tmp_path, seed, ["box"]), [header.split(",")]
    for name, (size, objects) in images.items():
        rows += [] if objects else [[name]]
        for label, _, box in objects:
            cells = BOX_FORMS[header](*box.tolist(), *size.tolist())
            cells.insert(2 if "width,height,class" in header else 0, label)
            rows.append([name, *cells])
    write_rows(tmp_path / f"_annotations{suffix}", rows)
    dataset = read(tmp_path)
    assert_comes_back(dataset, images)
    assert dataset.tasks[0] == "detect" and not dataset.problems


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('file,class,bbox\na.png,x,"[1, 2, 3, 4]"', r"not read \(bbox\)"),
        ("file,class,x,y\na.png,x,12,20", r"not read \(x, y\)"),
        ("file,class,cx,cy,w,h,angle\na.png,x,9,9,4,4,30", r"not read \(angle\)"),
        ("file,class,x,y,w,h\na.png,x,0.5,0.5,0.1,0.1", "corner or its centre"),
        ("file;class;x1;y1;x2;y2\na.png;x;1;2;1.234;40", "row 2: 1.234 could be"),
        ("file,class,x1,y1,x2,y2\na.png,x,1,2,,40", "row 2: a coordinate is missing"),
        ("file,class,x1,y1,x2,y2\na.png,x,1,2,30,40\na.png,x,,,,", "row 3: has the class x but no box"),
        ("file,width,height,class,x1,y1,x2,y2\na.png,640,640,x,1,2,30,40", "row 2: a.png is declared as 640"),
    ],
)
def test_a_table_of_boxes_is_never_guessed_at(tmp_path, text, message):
    write(tmp_path / "a.png", noise()), write(tmp_path / "boxes.csv", text)
    with refused(f"boxes.csv: .*{message}"):
        read(tmp_path)


def test_cvats_brush_masks_in_a_coco_file_are_objects_and_cocos_crowds_stay(tmp_path):
    polygon = {"segmentation": [[1, 1, 9, 1, 9, 9]], "iscrowd": 0}
    painted = {"segmentation": to_rle([np.array([[20.0, 5], [40, 5], [40, 30]])], (100, 50)), "iscrowd": 1}
    for extra, crowds in (({}, 1), ({"attributes": {"occluded": False}}, 0)):
        record = read(coco_set(tmp_path, [polygon | extra, painted | extra])).records[0]
        assert (len(record.annotations), len(record.ignored)) == (2 - crowds, crowds)


@pytest.mark.parametrize("orientation", [6, 8])
@pytest.mark.parametrize("kind", ["polygon", "box"])
def test_label_studios_coco_export_of_a_portrait_photo(tmp_path, orientation, kind):
    stored = np.zeros((40, 60, 3), np.uint8)
    stored[10:20, 5:30] = 255
    bright = read_pixels(with_orientation(tmp_path / "images/a.png", stored, orientation))[..., 0] > 0
    x, y, width, height = cv2.boundingRect(bright.view(np.uint8))
    entry = {"image_id": 0, "category_id": 0, "segmentation": [], "bbox": [x, y, width, height]}
    if kind == "polygon":
        points = np.array([[x, y], [x + width, y], [x + width, y + height], [x, y + height]]) / (40, 60) * (60, 40)
        entry |= {"segmentation": [points.ravel().tolist()], "bbox": [*points[0], *(points[2] - points[0])]}
    content = {
        "images": [{"id": 0, "file_name": "images/a.png", "width": 60, "height": 40}],
        "categories": [{"id": 0, "name": "Caries"}],
        "annotations": [entry],
        "info": {"contributor": "Label Studio"},
    }
    record = read(write(tmp_path / "result.json", content)).records[0]
    np.testing.assert_array_equal(class_map(record) > 0, bright)
    assert record.annotations[0].box == pytest.approx((x, y, x + width, y + height))


def test_text_in_a_column_of_regions_is_not_a_healthy_image(tmp_path):
    path = two_readers(tmp_path, "export.csv") / "export.csv"
    write(path, path.read_text() + "9,ann,1,see notes,2.5,b.png\n")
    with refused("row 5: its label is not a list of regions"):
        read(tmp_path, reader="ann")
