"""A workspace beside outside files of the same images."""

import numpy as np
from helpers import counts, noise, objects_of, read, write, yolo_set
from workspaces import accepted, stored_workspace

import dinodental
from dinodental.data.formats.opening import DataOptions, open_dataset

ROW, BOX, FIXED = "0 .2 .5 .2 .4\n1 .5 .5 .8 .8", (10, 15, 30, 35), (40, 15, 60, 35)


def old_set(root):
    yolo_set(root, [ROW] * 3)
    write(root / "images/val/9.png", noise(seed=9)), write(root / "labels/val/9.txt", ROW)
    return write(root / "data.yaml", "train: images/train\nval: images/val\nnames: [Caries, Tooth]").parent


def test_the_later_sources_labels_replace_the_earlier_ones_in_one_image(tmp_path):
    spotted = noise(seed=2)
    spotted[20:24, 20:24] = 255
    images = [
        {"name": "saved again.jpg", "findings": [accepted(FIXED)]},
        {"name": "9.png", "pixels": noise(seed=9)},  # of val, and healthy after all
        {"name": "1.png", "pixels": np.fliplr(noise(seed=1))},
        {"name": "2.png", "pixels": spotted},
    ]
    old, clinic = old_set(tmp_path / "old"), stored_workspace(tmp_path / "clinic", images)
    dataset = open_dataset([old, clinic], DataOptions())
    tooth, objects = ("Tooth", (10, 5, 90, 45)), objects_of(dataset)  # the workspace has no such class, so it stays
    assert counts(dataset) == {"train": 5, "val": 1} and {path.parents[1] for path in dataset.unsplit} == {clinic}
    assert (objects["0"], objects["9"], objects["1"]) == ([tooth, ("Caries", FIXED)], [tooth], [("Caries", BOX), tooth])
    other_way = open_dataset([clinic, old], DataOptions())
    assert counts(other_way) == counts(dataset)
    assert not [own for own in objects_of(other_way).values() if ("Caries", FIXED) in own]


def test_evaluate_and_compare_take_several_sources(tmp_path, command):
    images = [{"name": f"{n}.png", "pixels": noise(seed=n), "findings": [accepted(FIXED)]} for n in (9, 20)]
    sources = old_set(tmp_path / "old"), stored_workspace(tmp_path / "clinic", images)
    for name in (9, 20):
        write(tmp_path / f"found/{name}.txt", "0 .5 .5 .2 .4 0.9")
    scores = dinodental.evaluate(tmp_path / "found", sources)
    assert (scores["about"]["images"], round(scores["bbox"]["AP-Caries"])) == (2, 100)
    status, printed, _ = command("compare", tmp_path / "found", tmp_path / "found", *sources, "--out", tmp_path / "out")
    assert status == 0 and "on 2 images" in printed


def test_metadata_finds_a_workspaces_images_by_their_original_names(tmp_path):
    clinic = stored_workspace(tmp_path / "clinic", [{"name": "a.png"}, {"name": "x/b.png"}, {"name": "y/b.png"}])
    table = write(tmp_path / "t.csv", "file,patient\na.png,p1\nx/b.png,p2\ny/b.png,p3\n")
    assert [record.patient for record in read(clinic, metadata=table).records] == ["p1", "p2", "p3"]
