import csv

import numpy as np
import pytest
from helpers import counts, noise, read, with_orientation, write, write_dicom
from PIL import Image, ImageDraw, ImageFont

from dinodental.data.drawn import write_mouths
from dinodental.images.burnt_in import seems_to_hold_text
from dinodental.images.class_maps import class_map
from dinodental.images.reading import read_pixels


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def radiograph(seed, text="", fill=255):
    picture = Image.fromarray(noise(12, 6, seed)[..., 0] // 2 + 60).resize((600, 300), Image.Resampling.BICUBIC)
    ImageDraw.Draw(picture).text((8, 278), text, fill, ImageFont.load_default(14))
    return np.asarray(picture)


def test_a_shared_set_has_the_same_pixels_labels_and_splits_and_names_nobody(tmp_path, command):
    data, out = tmp_path / "Secret clinic", tmp_path / "out"
    for n, split in {0: "train", 1: "train", 2: "val", 4: "val"}.items():
        pixels = radiograph(n, "DOE, JANE 1970" if n == 1 else "")
        tags = {"PatientID": f"Secret{n // 2}", "PixelSpacing": [0.1, 0.2]}
        write_dicom(data / f"images/{split}/Secret {n}.dcm", pixels, **tags)
        write(data / f"labels/{split}/Secret {n}.txt", f"1 .1 .1 .{n + 3} .1 .2 .6")
    with_orientation(data / "images/val/Secret 3.jpg", np.dstack([radiograph(3), radiograph(4), radiograph(5)]), 6)
    write(data / "labels/val/Secret 3.txt", "")
    write(data / "data.yaml", "train: images/train\nval: images/val\nnames: [Tooth, Caries]")
    table = write(tmp_path / "t.csv", "file,site,born\n" + "".join(f"Secret {n},north,Secret day\n" for n in range(5)))
    status, printed, _ = command("share", data, "--out", out, "--metadata", table, "--keep", "site")
    files = [path for path in out.rglob("*") if path.is_file()]
    assert status == 0 and not [path for path in files if b"Secret" in path.read_bytes() + bytes(path)]
    assert not any(Image.open(path).info for path in out.rglob("*.png"))

    key, before = rows_of(tmp_path / "out.key.csv"), {record.name: record for record in read(data).records}
    shared = read(out, metadata=out / "metadata.csv")
    assert (shared.format, shared.classes, counts(shared)) == ("coco", read(data).classes, {"train": 2, "val": 3})
    after = {row["original"]: next(r for r in shared.records if r.name == row["file"]) for row in key}
    for name, record in before.items():
        assert (read_pixels(after[name].path) == read_pixels(record.path)).all()
        assert (class_map(after[name]) == class_map(record)).all() and name.split("/")[1] in after[name].name
    first, second, third, photo, fifth = (after[name] for name in sorted(before))
    assert first.patient == second.patient and not photo.patient
    assert {first.patient, third.patient, fifth.patient} == {"1", "2", "3"}
    assert [first.metadata[column] for column in ("spacing_x_mm", "spacing_y_mm", "site")] == ["0.2", "0.1", "north"]
    assert [row["file"] for row in key if row["text_in_border"] == "1"] == [second.name]
    assert second.name in printed and first.name not in printed and "does not remove" in printed


def test_classes_of_whole_images_are_shared_and_nothing_is_overwritten(tmp_path, command):
    write_mouths(data := tmp_path / "set", {"train": 4, "val": 2}, class_folders=True)
    assert command("share", data, "--out", tmp_path / "out")[0] == 0
    shared, key = read(tmp_path / "out"), (tmp_path / "out.key.csv").read_text()
    classes = {record.name: shared.names[record.tags[0]] for record in shared.records}
    assert shared.tasks[0] == "classify" and counts(shared) == {"train": 4, "val": 2}
    assert all(classes[row["file"]] == row["original"].split("/")[1] for row in rows_of(tmp_path / "out.key.csv"))
    write(next(data.rglob("*.jpg")), next(data.rglob("*.jpg")).read_bytes()[:2000])
    for options, message in (
        (["--out", tmp_path / "out"], "not an empty folder"),
        (["--out", tmp_path / "new", "--key", tmp_path / "out.key.csv"], "would be overwritten"),
        (["--out", tmp_path / "new", "--key", tmp_path / "new/key.csv"], "would leave with it"),
        (["--out", tmp_path / "new"], "cannot be read"),
    ):
        status, _, error = command("share", data, *options)
        assert status == 2 and message in error
    assert {path.name for path in tmp_path.iterdir()} == {"set", "out", "out.key.csv"}
    assert (tmp_path / "out.key.csv").read_text() == key


@pytest.mark.parametrize("fill", [0, 255])
@pytest.mark.parametrize("turns", range(4))
def test_light_or_dark_text_is_seen_along_any_side(fill, turns):
    marked, plain = (np.dstack([np.rot90(radiograph(1, text, fill), turns)] * 3) for text in ("Jane Doe 1970", ""))
    assert seems_to_hold_text(marked) and not seems_to_hold_text(plain)
