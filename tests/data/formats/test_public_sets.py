"""A miniature of each download, with the traps that its users report."""

import numpy as np
import pytest
from detectron2.data import DatasetCatalog, MetadataCatalog
from helpers import counts, labelme_file, noise, objects_of, read, refused, supervisely_file, voc_file, write
from PIL import Image

import dinodental
from dinodental.images.class_maps import class_map

BOX, XYWH = (10, 10, 30, 20), [10, 10, 20, 10]
SQUARE = [[10, 10], [30, 10], [30, 20], [10, 20]]
ROW = "{} 0.2 0.3 0.2 0.2\n"


def image(path):
    return write(path, noise(seed=len(str(path))))


def coco(files, annotations, **lists):
    images = [{"id": n, "file_name": name, "width": 100, "height": 50} for n, name in enumerate(files)]
    return {"images": images, "annotations": [{"image_id": 0, "bbox": XYWH, **a} for a in annotations], **lists}


def named(names, start=0):
    return [{"id": n, "name": name} for n, name in enumerate(names, start)]


def mask(*values):
    pixels = np.zeros((50, 100), np.uint8)
    for number, value in enumerate(values):
        pixels[10:20, 10 + 20 * number : 30 + 20 * number] = value
    return pixels


def told(dataset):
    return "\n".join(map(str, dataset.problems))


def oralxrays(root):
    names = ["Apical Periodontitis", "Decay", "Porcelain Crown", "Ceramic Bridge"]
    for split in ("train2017", "val2017"):
        image(root / split / "025285.jpg")
        entries = [{"category_id": 2, "segmentation": []}, {"category_id": 0}]
        write(root / f"annotations/instances_{split}.json", coco(["025285.jpg"], entries, categories=named(names, 1)))
    return root


def test_oralxrays(tmp_path):
    oralxrays(tmp_path / "data/coco")
    dataset = read(tmp_path)
    assert (dataset.title, dataset.tasks[0], counts(dataset)) == ("OralXrays-9", "detect", {"train": 1, "val": 1})
    assert objects_of(dataset, "val") == {"025285": [("Decay", BOX)]} and "class 0 is not declared" in told(dataset)
    assert dataset.splits["val"][0].path.parent.name == "val2017"


def dentex(root):
    lists = {"categories_1": named("1234"), "categories_2": named("12345678")}
    diseases = ["Impacted", "Caries", "Periapical Lesion", "Deep Caries"]
    tooth = {"category_id_1": 2, "category_id_2": 5, "segmentation": [np.ravel(SQUARE).tolist()]}
    folders = ("quadrant-enumeration-disease", "quadrant_enumeration", "quadrant", "unlabelled")
    for folder in folders:
        (
            image(root / f"training_data/{folder}/xrays/train_0.png"),
            image(root / f"training_data/{folder}/xrays/train_1.png"),
        )
    image(root / f"training_data/{folders[0]}/xrays/.ipynb_checkpoints/train_0-checkpoint.png")
    files, sick = ["train_0.png", "train_1.png"], [{**tooth, "category_id_3": n} for n in (1, 2)]
    contents = (
        coco(files, sick, **lists, categories_3=named(diseases)),
        coco(files, [tooth], **lists),
        coco(files, [{"category_id": 0}], categories=named("2134")),
    )
    for folder, content in zip(folders, contents, strict=False):
        write(root / f"training_data/{folder}/train_{folder.replace('-', '_')}.json", content)
    image(root / "validation_data/quadrant_enumeration_disease/xrays/val_0.png")
    write(root / "validation_triple.json", coco(["val_0.png"], sick[:1], **lists, categories_3=named(diseases[::-1])))
    image(root / "disease/input/test_0.png")
    write(root / "disease/label/test_0.json", labelme_file([("1-çürük-33", "polygon", SQUARE)]))
    return root


def test_dentex(tmp_path):
    dataset = read(dentex(tmp_path))
    assert (dataset.names, counts(dataset)) == (
        ["Impacted", "Caries", "Periapical Lesion", "Deep Caries"],
        {"train": 2, "val": 1},
    )
    expected = {
        "train_0": [("Caries", BOX), ("Periapical Lesion", BOX)],
        "train_1": [],
        "val_0": [("Periapical Lesion", BOX)],
    }
    assert objects_of(dataset) == expected and not dataset.problems
    for variant, name, folder in (("teeth", "36", "quadrant_enumeration"), ("quadrants", "2", "quadrant")):
        other = read(tmp_path, variant=variant)
        assert (
            objects_of(other) == {"train_0": [(name, BOX)], "train_1": []}
            and other.records[0].path.parents[1].name == folder
        )
    assert len(read(tmp_path, variant="teeth").classes) == 32
    assert objects_of(read(tmp_path / "validation_triple.json", variant=None)) == {"val_0": expected["val_0"]}
    assert read(tmp_path / "disease").names == ["1-çürük-33"]
    with refused("has diagnosis, teeth, quadrants"):
        read(tmp_path, variant="tooth")
    (tmp_path / "training_data/quadrant-enumeration-disease/xrays/train_1.png").unlink()
    with refused("train_1.png is not under"):  # a namesake in another subset is another image
        read(tmp_path)


def test_adcd(tmp_path):
    names = ["Implant", "Prosthetic restoration", "Obturation", *(f"Other {n}" for n in range(3, 14))]
    write(
        tmp_path / "legend.txt", "classes = [" + ",\r\n".join(f'("{names[n]}", {n})' for n in range(13, -1, -1)) + "]"
    )
    write(tmp_path / "test_alte_cabinete/labels (1).txt", "\n".join(names[::-1]))
    for folder, stem in (
        ("train", 56),
        ("train", 101),
        ("valid", 10),
        ("test", "v1"),
        ("test_alte_cabinete/Ext-validation", 101),
    ):
        image(tmp_path / folder / f"images/{stem}.jpg")
        write(tmp_path / folder / f"labels/{stem}.txt", ROW.format(1) + "4 0.5 0.5 0 0.1\n" * (stem == 56))
    write(tmp_path / "test/labels/v1.txt", "0 0.7 0.7 0.9 0.9\n" * 5)
    dataset, repaired = read(tmp_path), read(tmp_path, variant="repaired")
    assert (dataset.names, counts(dataset)) == (names, {"train": 2, "val": 1, "test": 1, "external": 1})
    assert objects_of(dataset, "train") == {"56": [(names[1], BOX)], "101": [(names[1], BOX)]}
    assert objects_of(repaired, "train") == {"56": [(names[1], BOX)], "101": [(names[2], BOX)]}
    assert objects_of(repaired, "external") == {"101": [(names[1], BOX)]}
    assert all(text in told(dataset) for text in ("101 to 199", "56.txt: row 2", "not two corners"))


@pytest.mark.parametrize(
    ("top", "images"), [("", "JPEGImages"), ("", "JEPGImages"), ("VOCdevkit/VOC2012", "JPEGImages")]
)
def test_cariesxrays(tmp_path, top, images):
    for stem, width in (("000420", 100), ("000421", 120), ("000422", 100)):
        image(tmp_path / top / images / f"{stem}.jpg")
        write(
            tmp_path / top / f"Annotations/{stem}.xml", voc_file([("Decay", BOX), ("Decay", (5, 5, 5, 9))], (width, 50))
        )
    for split, text in (
        {"train": "000420\r\n000421\r\n", "val": "000422\r\n", "test": "000422\r\n"}.items() if top else ()
    ):
        write(tmp_path / top / f"ImageSets/Main/{split}.txt", text)
    dataset = read(tmp_path)
    assert (dataset.title, counts(dataset)) == ("CariesXrays", {"train": 2, "val": 1} if top else {"train": 3})
    assert list(objects_of(dataset).values()) == [
        [("Decay", BOX)]
    ] * 3 and "wrong width or height, and were read as they are: 000421" in told(dataset)


def test_alphadent(tmp_path):
    root, names = tmp_path / "AlphaDent", ["Abrasion", "Filling", "Crown", *(f"Caries {n} class" for n in range(1, 7))]
    write(
        root / "yolo_seg_train.yaml",
        {"path": "./AlphaDent/", "train": "images/train", "val": "images/valid", "names": dict(enumerate(names))},
    )
    for name in ("train/p001_F_51_001", "train/p001_F_51_002", "valid/p015_M_53_004"):
        image(root / f"images/{name}.jpg")
        write(root / f"labels/{name}.txt", "7 0.1 0.2 0.3 0.2 0.3 0.4")
    image(root / "images/test/test_000.jpg")
    dataset, merged = read(tmp_path), read(root / "yolo_seg_train.yaml", variant="merged")
    assert (dataset.names, counts(dataset)) == (names, {"train": 2, "val": 1})
    assert [record.patient for record in dataset.records] == ["p001", "p001", "p015"]
    assert objects_of(dataset, "val") == {"p015_M_53_004": [("Caries 5 class", BOX)]}
    assert merged.names == [*names[:3], "Caries"] and merged.records[0].labels == {3}


@pytest.mark.parametrize("form", ["supervisely", "masks", "listed masks", "coco"])
def test_dentalai(tmp_path, form):
    root, names = tmp_path / "dentalai-2", ["Caries", "Cavity", "Crack", "Tooth"]
    for number, split in enumerate(("train", "valid", "test")):
        stem = f"251{number}_jpg.rf.{'c0ffee12' * 4}"
        image(root / split / ("img" if form == "supervisely" else "") / f"{stem}.jpg")
        shapes = [(name, np.add(SQUARE, (20 * n, 0)).tolist()) for n, name in enumerate(names)]
        if form == "supervisely":
            write(root / "meta.json", {"classes": [{"title": name, "shape": "polygon"} for name in names]})
            write(
                root / split / f"ann/{stem}.jpg.json", supervisely_file([(n.lower(), "polygon", p) for n, p in shapes])
            )
        elif form == "coco":
            categories = [
                {"id": 0, "name": "teeth", "supercategory": "none"},
                *({**c, "supercategory": "teeth"} for c in named(names, 1)),
            ]
            entries = [
                {"category_id": n + 1, "bbox": None, "segmentation": [np.ravel(p).tolist()]}
                for n, (_, p) in enumerate(shapes)
            ]
            write(root / split / "_annotations.coco.json", coco([f"{stem}.jpg"], entries, categories=categories))
        else:
            write(root / split / f"{stem}_mask.png", mask(1, 2, 3, 4))
        if form == "listed masks":
            write(
                root / split / "_classes.csv",
                "Pixel Value, Class\r\n" + "".join(f"{n}, {name}\r\n" for n, name in enumerate(["background", *names])),
            )
    dataset = read(tmp_path)
    assert (dataset.title, dataset.names, counts(dataset)) == ("DentalAI", names, {"train": 1, "val": 1, "test": 1})
    np.testing.assert_array_equal(class_map(dataset.records[1]), mask(1, 2, 3, 4))
    assert ("Check 2 and 3" in told(dataset)) == (form == "masks")


def test_the_multi_center_set(tmp_path):
    for disease in ("Dental caries", "Impacted teeth", "Periodontitis"):
        for folder in ("train/train", "test/test/test1", "test/test/test2"):
            for stem in (1, 2):
                image(tmp_path / f"segmentation/{disease}/{folder}/img/{stem}.png")
                write(tmp_path / f"segmentation/{disease}/{folder}/mask/{stem}.png", mask(*[255] * stem))
        write(tmp_path / f"segmentation/{disease}/train/train/mask/1-output.png", mask(0, 0, 255))
    image(tmp_path / "分类数据集/train/龋齿/1.png"), image(tmp_path / "分类数据集/train/牙周炎/1.png")
    with refused("several sets.*segmentation/Dental caries, segmentation/Impacted teeth, segmentation/Periodontitis"):
        read(tmp_path)
    for dataset in (read(tmp_path, variant="impacted"), read(tmp_path / "segmentation/Impacted teeth")):
        assert (dataset.names, counts(dataset)) == (["Impacted tooth"], {"train": 2, "test": 4})
        assert [class_map(record).sum() for record in dataset.splits["train"]] == [200, 400] and "1-output.png" in told(
            dataset
        )


def test_dc1000(tmp_path):
    root, severity = tmp_path / "DC1000_dataset", mask(102, 153, 255)
    palette = Image.fromarray(mask(1, 2, 3), "P")
    palette.putpalette([level for grey in (0, 102, 153, 255) for level in [grey] * 3])
    for name in (
        "org_train_dataset/images/1",
        "org_train_dataset/images/2",
        "org_test_dataset/images/306",
        "train/images/1",
    ):
        image(root / f"{name}.png")
    for name in ("org_train_dataset/labels_clean/1", "org_test_dataset/labels/306", "train/labels/1"):
        write(root / f"{name}.png", mask(255, 255, 255))
    (
        write(root / "org_train_dataset/colors_clean/1.png", palette),
        write(root / "org_test_dataset/colors/306.png", severity),
    )
    write(root / "org_train_dataset/colors_bydoctors/1.png", mask(51, 204))
    binary, graded = read(tmp_path), read(tmp_path, variant="severity")
    assert (binary.names, counts(binary)) == (
        ["Caries"],
        {"train": 1, "test": 1},
    ) and "no mask, and were left out: 2.png" in told(binary)
    assert graded.names == ["Shallow caries", "Medium caries", "Deep caries"]
    for record in graded.records:
        np.testing.assert_array_equal(class_map(record), mask(1, 2, 3))
    write(root / "org_test_dataset/colors/306.png", mask(51))
    with refused("306.png: has the values 0, 51, but DC1000 has"):
        read(tmp_path, variant="severity")


def test_mtmd(tmp_path):
    names = ["m-M3(L+, R+)", "m-M3(L+, R-)", "m-M3(L-, R+)", "m-M3(L-, R-)"]
    for number, name in enumerate(names):
        image(tmp_path / f"m-TM dataset/all/{name}/cate8-0036{number}.jpg")
    dataset = read(tmp_path)
    assert (dataset.title, dataset.names, dataset.tasks[0]) == ("MTMD", names, "classify")
    assert [record.tags for record in dataset.splits["train"]] == [(0,), (1,), (2,), (3,)]
    with refused("not a public set that has variants"):
        read(tmp_path, variant="teeth")


def test_the_sets_are_in_the_catalog_and_are_read_only_when_asked_for(tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    with refused("DENTEX is not under"):
        DatasetCatalog.get("dentex_train")
    dentex(tmp_path / "any name"), oralxrays(tmp_path / "other")
    assert [len(DatasetCatalog.get(name)) for name in ("dentex_train", "dentex_val", "oralxrays9_val")] == [2, 1, 1]
    assert MetadataCatalog.get("dentex_train").thing_classes[1] == "Caries"
    assert objects_of(read("dentex_teeth_train"))["train_0"] == [("36", BOX)] and counts(read("dentex")) == {
        "train": 2,
        "val": 1,
    }
    assert dinodental.register_dataset("mtmd", tmp_path / "other") == ["mtmd_train", "mtmd_val"]
    assert read("mtmd_val").names[1] == "Decay"
