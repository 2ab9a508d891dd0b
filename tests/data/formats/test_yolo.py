import numpy as np
import pytest
from helpers import noise, read, refused, write, yolo_set

from dinodental.structures.outlines import turned_points

SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
CLEAN = "0 0.5 0.5 0.2 0.4\n1 0.1 0.2 0.4 0.2 0.4 0.8\n"


def objects(dataset):
    return [(a.label, [round(value, 4) for value in a.box]) for r in dataset.records for a in r.annotations]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace(" ", "\t"),
        "\n" + CLEAN.replace("\n", " \n\n"),
        CLEAN.replace(".", ","),
        CLEAN.replace(" ", ","),
        CLEAN.replace("0.5", "5e-1").replace("1 0.1", "1.0 .1"),
    ],
)
def test_ordinary_spellings_give_the_clean_result(tmp_path, text):
    dataset = read(yolo_set(tmp_path, [text]))
    assert objects(dataset) == [(0, [40, 15, 60, 35]), (1, [10, 10, 40, 40])]
    box, polygon = dataset.records[0].annotations
    assert box.outline is None
    np.testing.assert_allclose(polygon.outline[0], [[10, 10], [40, 10], [40, 40]])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 50 25 20 20", "pixels"),
        ("0 0.5 0.5 0.2", "3 values"),
        ("0 0.5 0.5 0.2 0.2 0.9", "5 values"),
        ("Caries 0.5 0.5 0.2 0.2", "not a number"),
        ("0 nan 0.5 0.2 0.2", "not a number"),
        ("0.5 0.5 0.5 0.2 0.2", "class number"),
        ("0,0,5,0,5,0,2,0,2", "not a number"),
    ],
)
def test_a_broken_row_is_named(tmp_path, row, cause):
    with refused(rf"0\.txt: row 3: .*{cause}"):
        read(yolo_set(tmp_path, [CLEAN + row]))


def test_bad_geometry_is_mended_and_reported_by_row(tmp_path, capsys):
    dataset = read(
        yolo_set(tmp_path, ["0 0.5 0.5 0 0.2\n0 0.9 0.5 0.4 0.2\n7 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.2 0.1 0.3 0.1"])
    )
    assert objects(dataset) == [(0, [70, 20, 100, 30])]
    warnings = capsys.readouterr().err
    for expected in (
        "row 1: the object has no area",
        "row 2: the object runs past",
        "row 3: class 7",
        "row 4: the object",
    ):
        assert f"0.txt: {expected}" in warnings


@pytest.mark.parametrize(
    ("description", "images"),
    [
        ("path: /home/someone/else\ntrain: images/train\nval: images/valid", "images/{}"),
        ("path: ./AlphaDent/\ntrain: images/train\nval: images/val", "images/{}"),
        ("train: ../train/images\nval: ../valid/images\ntest: ../test/images", "{}/images"),
        ("train: C:\\Users\\me\\set\\train\\images\nvalidation: C:\\Users\\me\\set\\valid\\images", "{}/images"),
        ("Train: [train]\nValid: valid", "{}/images"),
    ],
)
@pytest.mark.parametrize("names", ["[no, '011']", "{1: '011', 0: no}"])
def test_splits_are_found_from_the_yaml_files_own_folder(tmp_path, description, images, names):
    for split in ("train", "valid"):
        write(tmp_path / images.format(split) / f"{split}.jpg", noise())
        write(tmp_path / images.format(split).replace("images", "labels") / f"{split}.txt", CLEAN)
    dataset = read(write(tmp_path / "data.yaml", f"{description}\nnames: {names}").parent)
    assert {split: [r.path.stem for r in rs] for split, rs in dataset.splits.items()} == {
        "train": ["train"],
        "val": ["valid"],
    }
    assert dataset.names == ["no", "011"] and len(objects(dataset)) == 4


def test_a_missing_val_folder_is_an_error_not_a_new_split(tmp_path):
    write(yolo_set(tmp_path, [CLEAN]) / "data.yaml", "train: images/train\nval: images/val\nnames: [a, b]")
    with refused("data.yaml: its val images"):
        read(tmp_path)


def test_files_are_paired_by_stem_and_leftovers_reported(tmp_path, capsys):
    yolo_set(tmp_path, ["0 0.5 0.5 0.2 0.4", ""])
    write(tmp_path / "images/train/00.png", noise())
    write(tmp_path / "labels/train/stray.txt", CLEAN)
    assert {r.path.name: len(r.annotations) for r in read(tmp_path).records} == {"0.png": 1, "00.png": 0, "1.png": 0}
    warnings = capsys.readouterr().err
    assert "1 images have no label file" in warnings and "no image: stray.txt" in warnings


def test_a_set_with_no_yaml_and_one_in_two_places(tmp_path):
    write(tmp_path / "set/images/a.jpg", noise())
    write(tmp_path / "set/labels/a.txt", CLEAN)
    assert read(tmp_path / "set").names == ["class 0", "class 1"]
    assert read(tmp_path / "set", classes="names: [Caries, Tooth]").names == ["Caries", "Tooth"]
    write(tmp_path / "photos/a.jpg", noise())
    write(tmp_path / "set/labels/classes.txt", "Caries\r\nTooth\r\n")
    apart = read(None, images=tmp_path / "photos", labels=tmp_path / "set/labels")
    assert apart.names == ["Caries", "Tooth"] and objects(apart) == objects(read(tmp_path / "set"))


def test_a_folder_of_several_sets_gets_a_list(tmp_path):
    yolo_set(tmp_path / "one", [CLEAN])
    for name in ("two/train/a/1.png", "two/train/b/1.png", "three/images/1.png", "three/masks/1.png"):
        write(tmp_path / name, noise())
    with refused("several sets.*one, three, two"):
        read(tmp_path)


def test_random_polygons_come_back(tmp_path):
    rng = np.random.default_rng(0)
    polygons = [rng.random((rng.integers(3, 12), 2)) for _ in range(40)]
    dataset = read(yolo_set(tmp_path, ["\n".join("1 " + " ".join(map(str, p.ravel())) for p in polygons)]))
    assert dataset.tasks[0] == "instance"
    for annotation, polygon in zip(dataset.records[0].annotations, polygons, strict=True):
        points = polygon * (100, 50)
        np.testing.assert_allclose(annotation.outline[0], points)
        np.testing.assert_allclose(annotation.box, [*points.min(0), *points.max(0)])


def test_a_split_that_lies_outside_on_purpose_is_taken_from_there(tmp_path):
    for place in ("a/train", "a/valid", "b/valid"):
        write(tmp_path / place / "images/1.jpg", noise())
        write(tmp_path / place / "labels/1.txt", CLEAN)
    write(tmp_path / "a/data.yaml", "train: train/images\nval: ../b/valid/images\nnames: [x, y]")
    assert read(tmp_path / "a").splits["val"][0].name == "../b/valid/images/1.jpg"


def test_name_files_that_disagree_are_refused(tmp_path):
    for split, names in (("train", "Caries\nTooth"), ("test", "Tooth\nCaries")):
        write(tmp_path / split / "1.jpg", noise())
        write(tmp_path / split / "1.txt", CLEAN)
        write(tmp_path / split / "classes.txt", names)
    with refused("numbers the classes otherwise"):
        read(tmp_path)


def test_images_and_labels_options_keep_the_yaml_files_names(tmp_path):
    clean = read(yolo_set(tmp_path, [CLEAN]))
    for path, labels in ((tmp_path / "data.yaml", None), (tmp_path, tmp_path / "labels")):
        other = read(path, images=tmp_path / "images", labels=labels)
        assert other.names == clean.names and objects(other) == objects(clean)


@pytest.mark.parametrize("track", [0, 1, 7])
def test_a_track_id_is_passed_over(tmp_path, track):
    tracked = read(yolo_set(tmp_path / "a", [CLEAN.replace("\n", f" {track}\n")]))
    assert objects(tracked) == objects(read(yolo_set(tmp_path / "b", [CLEAN])))


@pytest.mark.parametrize(
    "keypoints", ["0.7 0.7 0.8 0.8", "0.7 0.7", "0.7 0.7 2", "0.7 0.7 1 0 0 0", "0.7 0.7 2 0.8 0.8 2 7"]
)
def test_keypoints_are_not_taken_for_a_polygon(tmp_path, keypoints):
    yolo_set(tmp_path, [f"0 0.75 0.75 0.3 0.2 {keypoints}"])
    with refused("boxes followed by keypoints"):
        read(tmp_path)
    for line in ("task: pose", "kpt_shape: [2, 2]"):
        write(tmp_path / "data.yaml", f"train: images/train\nnames: [Tooth]\n{line}")
        assert objects(read(tmp_path)) == [(0, [60, 32.5, 90, 42.5])]


def test_turned_boxes_are_not_taken_for_keypoints(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(20):
        corners = rng.uniform(0.3, 0.7, 2) + turned_points(rng.uniform(0.01, 0.2, 2) * SQUARE, rng.uniform(0, 360))
        row = "0 " + " ".join(map(str, corners.ravel()))
        assert read(yolo_set(tmp_path / str(number), [row])).tasks[0] == "instance"


def with_bare_images(root, names, setting=""):
    yolo_set(root, [CLEAN] * 4)
    for name in names:
        write(root / f"images/train/{name}.png", noise())
    return write(root / "data.yaml", f"train: images/train\nnames: [a, b]\n{setting}").parent


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["x", "y", "z"], "3 of 7 images have no label file"), (["new/x"], "new: none of these images")],
)
def test_many_missing_label_files_need_a_word_on_why(tmp_path, names, cause):
    with refused(f"{cause}.*missing_labels: healthy.*missing_labels: unlabelled"):
        read(with_bare_images(tmp_path, names))
    assert len(read(with_bare_images(tmp_path, names, "missing_labels: healthy")).records) == 4 + len(names)
    assert len(read(with_bare_images(tmp_path, names, "missing_labels: unlabelled")).records) == 4


def test_each_folder_may_have_its_own_word_and_a_third_needs_none(tmp_path):
    setting = "missing_labels: {train/sound: healthy, new: unlabelled}"
    dataset = read(with_bare_images(tmp_path, ["x", "sound/y", "new/2025/z"], setting))
    assert {record.path.stem for record in dataset.records if not record.labels} == {"x", "y"}
    assert len(read(with_bare_images(tmp_path / "other", ["x", "y"])).records) == 6
    with refused("`missing_labels` should be healthy or unlabelled"):
        read(with_bare_images(tmp_path / "other", [], "missing_labels: sound"))


@pytest.mark.parametrize(
    ("points", "cause"), [("0.1 0.2 " * 100_001, "100,000"), ("0 0 1 1 " * 10_000, "2,000,000 pixels")], ids=range(2)
)
def test_an_outline_past_the_limits_is_refused(tmp_path, points, cause):
    with refused(f"row 1: its outline .* the limit of {cause}"):
        read(yolo_set(tmp_path, [f"0 {points}"]))


def test_a_yaml_file_that_only_says_why_labels_are_missing_keeps_the_names_and_lists(tmp_path):
    for name in "abc":
        write(tmp_path / f"images/{name}.png", noise())
    for name, text in {
        "labels/a.txt": CLEAN,
        "classes.txt": "Caries\nTooth",
        "train.txt": "a.png\nb.png",
        "val.txt": "c.png",
    }.items():
        write(tmp_path / name, text)
    dataset = read(write(tmp_path / "data.yaml", "missing_labels: healthy").parent)
    assert dataset.names == ["Caries", "Tooth"] and [len(own) for own in dataset.splits.values()] == [2, 1]
