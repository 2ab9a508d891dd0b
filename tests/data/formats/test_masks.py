import numpy as np
import pytest
from helpers import mask_set, noise, read, refused, write, yolo_set
from PIL import Image

from dinodental.images.class_maps import class_map, with_objects


def bands(*values):
    """A 40-pixel-high mask: a band of 16 columns for 0, and one for each value."""
    return np.array([np.zeros_like(values[0]), *values], np.uint8).repeat(16, 0)[None].repeat(40, 0)


def paletted(indices):
    image = Image.fromarray(indices).convert("P")
    image.putpalette([9, 9, 9, 200, 0, 0, 9, 9, 9])  # two indices of one colour
    return image


@pytest.mark.parametrize(
    ("mask", "names"),
    [
        (bands(255), ["foreground"]),
        (bands(1), ["foreground"]),
        (Image.fromarray(bands(255)).convert("1"), ["foreground"]),
        (Image.fromarray(bands(255)).convert("RGB"), ["foreground"]),
        (np.dstack([0 * bands(1)] * 3 + [bands(255)]), ["foreground"]),
        (bands(3).astype(np.uint16) * 1000, ["foreground"]),
        (bands(102, 153, 255), ["value 102", "value 153", "value 255"]),
        (paletted(bands(1, 2)), ["value 1", "value 2"]),
        (bands((0, 0, 255), (255, 0, 0)), ["#0000ff", "#ff0000"]),
    ],
)
def test_every_kind_of_mask_gives_its_classes(tmp_path, capsys, mask, names):
    dataset = read(mask_set(tmp_path, [mask]))
    assert dataset.names == names and dataset.tasks[0] == "semantic"
    np.testing.assert_array_equal(class_map(dataset.records[0]), bands(*range(1, len(names) + 1)))
    assert names[-1] in capsys.readouterr().out


def test_the_user_can_name_merge_and_ignore_values(tmp_path):
    rules = "names: {51: Shallow, 102: Deep}\nmerge: {Caries: [Shallow, Deep]}\ndrop: [value 153]\nignore: [255]"
    dataset = read(mask_set(tmp_path / "set", [bands(51, 102, 153, 255)]), classes=rules)
    assert dataset.names == ["Caries"]
    np.testing.assert_array_equal(class_map(dataset.records[0]), bands(1, 1, 0, 255))


def test_a_binary_jpeg_mask_is_thresholded_with_a_warning(tmp_path, capsys):
    y, x = np.mgrid[:60, :70]
    disc = ((x - 33) ** 2 + (y - 27) ** 2 < 400).astype(np.uint8)
    np.testing.assert_array_equal(class_map(read(mask_set(tmp_path, [disc * 255], ".jpg")).records[0]), disc)
    assert "masks are JPEG" in capsys.readouterr().err


@pytest.mark.parametrize("mask", [bands(102, 255), bands(1, 2), bands((0, 255, 0), (255, 0, 0))])
def test_a_jpeg_mask_of_several_classes_is_refused(tmp_path, mask):
    with refused("0.jpg: is a JPEG mask"):
        read(mask_set(tmp_path, [mask], ".jpg"))


def test_empty_smoothed_and_misfit_masks_are_refused(tmp_path):
    with refused("no foreground"):
        read(mask_set(tmp_path, [bands(0)]))
    with refused("0.png: has 256 values"):
        read(mask_set(tmp_path, [noise()[..., 0]]))
    write(tmp_path / "masks/0.png", bands(255))
    with refused(r"masks.0\.png: is 32 x 40, but its image is 100 x 50"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{s}/images/{n}.jpg", "{s}/masks/{n}.png"),
        ("Img/{s}/{n}.png", "Mask/{s}/{n}.png"),
        ("{s}/{n}.jpg", "{s}/{n}_mask.png"),
    ],
)
def test_masks_are_paired_by_stem_within_a_folder(tmp_path, capsys, image, mask):
    for split, value in (("train", 7), ("valid", 9)):
        write(tmp_path / image.format(s=split, n=2), noise(32, 40))
        write(tmp_path / mask.format(s=split, n=2), bands(value))
    write(tmp_path / image.format(s="train", n=1), noise(32, 40))
    write(tmp_path / mask.format(s="train", n="1-output"), bands(9))
    assert {split: [r.labels for r in rs] for split, rs in read(tmp_path).splits.items()} == {
        "train": [{0}],
        "val": [{1}],
    }
    warnings = capsys.readouterr().err
    assert "1 images have no mask" in warnings and "1 masks have no image: 1-output" in warnings


@pytest.mark.parametrize("order", [1, -1])
def test_a_lesion_stays_on_top_of_its_tooth(tmp_path, order):
    rows = ["0 0.5 0.5 0.1 0.2", "1 0.2 0.2 0.8 0.2 0.8 0.8 0.2 0.8"][::order]
    expected = np.zeros((50, 100), np.uint8)
    expected[10:40, 20:80], expected[20:30, 45:55] = 2, 1
    np.testing.assert_array_equal(class_map(read(yolo_set(tmp_path, ["\n".join(rows)])).records[0]), expected)


def test_a_masks_regions_serve_as_objects(tmp_path):
    record = with_objects(read(mask_set(tmp_path, [bands(5, 9, 5)])).records[0])
    assert [(a.label, a.box) for a in record.annotations] == [
        (0, (16, 0, 32, 40)),
        (0, (48, 0, 64, 40)),
        (1, (32, 0, 48, 40)),
    ]
    np.testing.assert_array_equal(class_map(record), bands(1, 2, 1))


RED, GREEN, BROWN, BLACK = (255, 0, 0), (0, 255, 0), (128, 64, 0), (0, 0, 0)


def with_palette(indices, *colours):
    image = Image.fromarray(np.array(indices, np.uint8).repeat(16)[None].repeat(40, 0)).convert("P")
    image.putpalette(np.ravel(colours).tolist())
    return image


def named_bands(dataset):
    """The class of each band of each mask."""
    names = {0: "", 255: "ignored", **dict(enumerate(dataset.names, 1))}
    return [[names[value] for value in class_map(record)[0, ::16]] for record in dataset.records]


@pytest.mark.parametrize(
    ("masks", "expected"),
    [
        (
            [with_palette([0, 1, 2], BLACK, RED, GREEN), with_palette([0, 2, 1], BLACK, GREEN, RED)],
            ["#ff0000", "#00ff00"],
        ),
        (
            [with_palette([0, 1, 2], BROWN, RED, GREEN), with_palette([0, 2, 1], BROWN, GREEN, RED)],
            ["#ff0000", "#00ff00"],
        ),
        ([with_palette([0, 1, 2], BLACK, RED, GREEN), bands(RED, GREEN)], ["#ff0000", "#00ff00"]),
        ([with_palette([1, 0, 1], RED, BLACK)] * 2, ["foreground", ""]),
        ([with_palette([0, 1, 2], BLACK, RED, GREEN), bands(1, 2)], ["value 1", "value 2"]),
        ([with_palette([0, 1, 0], (255,) * 3, BLACK)] * 2, ["foreground", ""]),
        ([with_palette([0, 1], BLACK, (255,) * 3), bands(255)], ["foreground"]),
        ([with_palette([0, 1], BLACK, RED), with_palette([0, 2], BLACK, GREEN, RED)], ["foreground"]),
        ([bands(255).astype(np.uint16) * 257, bands(255)], ["foreground"]),
    ],
)
def test_one_class_may_be_stored_in_another_way_in_each_file(tmp_path, masks, expected):
    assert named_bands(read(mask_set(tmp_path, masks))) == [["", *expected]] * 2


COLOURED = with_palette([0, 2, 1], BROWN, BLACK, RED)
LABELMAP = "# label:color_rgb:parts:actions\nbackground:128,64,0::\nCaries:255,0,0::\nTooth:0,0,0::\n"


@pytest.mark.parametrize(
    ("name", "content", "mask", "expected"),
    [
        ("labelmap.txt", LABELMAP, COLOURED.convert("RGB"), ["Caries", "Tooth"]),
        ("labelmap.txt", LABELMAP, COLOURED, ["Caries", "Tooth"]),
        ("labelmap.txt", LABELMAP, bands(1, 2, 255), ["Caries", "Tooth", "ignored"]),
        ("labelmap.txt", "Caries:255,0,0::\nTooth:0,255,0::", bands(1, 2), ["Caries", "Tooth"]),
        ("label_colors.txt", "0 0 0 background\n255 0 0\tDeep caries\n", bands(RED), ["Deep caries"]),
        ("class_dict.csv", "name,r,g,b\nCaries,255,0,0\n", bands(RED), ["Caries"]),
        ("class_dict.csv", '"name";"r";"g";"b"\r"11";"255";"0";"0"\r', bands(RED), ["11"]),
        ("class_names.txt", "_background_\nCaries\n", bands(1, 255), ["Caries", "ignored"]),
        ("dataset.json", {"labels": {"background": 0, "11": 1, "48": 11}}, bands(1, 11), ["11", "48"]),
        ("dataset.json", {"labels": {"0": "background", "1": "11", "11": "48"}}, bands(1, 11), ["11", "48"]),
        ("dataset.json", {"labels": {"background": 0, "Tooth": 1, "ignore": 2}}, bands(1, 2), ["Tooth", "ignored"]),
    ],
)
def test_a_label_map_says_what_the_values_are(tmp_path, capsys, name, content, mask, expected):
    write(tmp_path / name, content)
    assert named_bands(read(mask_set(tmp_path, [mask]))) == [["", *expected]]
    assert "negative" not in capsys.readouterr().err


def test_labelmes_folders_number_the_classes_by_image(tmp_path, capsys):
    for folder, names in (("anna_json", ["Caries", "Filling"]), ("bob_json", ["Filling", "__ignore__"])):
        write(tmp_path / folder / "img.png", noise(48, 40))
        write(tmp_path / folder / "label_viz.png", noise(48, 40))
        write(tmp_path / folder / "label.png", with_palette([0, 1, 2], BLACK, RED, GREEN))
        write(tmp_path / folder / "label_names.txt", "\n".join(["_background_", *names]))
    assert named_bands(read(tmp_path)) == [["", "Caries", "Filling"], ["", "Filling", "ignored"]]
    assert "no mask" not in capsys.readouterr().err


def test_a_label_may_be_a_union_of_values(tmp_path):
    write(tmp_path / "dataset.json", {"labels": {"background": 0, "Tooth": [1, 2], "Caries": [2], "ignore": 3}})
    dataset = read(mask_set(tmp_path, [bands(1, 2, 3)]))
    assert named_bands(dataset) == [["", "Tooth", "Caries", "ignored"]]
    assert [each.box for each in with_objects(dataset.records[0]).annotations] == [(16, 0, 48, 40), (32, 0, 48, 40)]


def test_an_image_in_channel_files_is_refused(tmp_path):
    for channel in range(3):
        write(tmp_path / f"imagesTr/a_000{channel}.png", noise(32, 40)[..., channel])
    write(tmp_path / "labelsTr/a.png", bands(1))
    with refused("a_0000.png: is one channel of an image, and a_0001.png is another"):
        read(tmp_path)
