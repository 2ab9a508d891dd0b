import csv
import json
import re
import shutil

import pytest
from helpers import TINY, coco_set, refused, write
from released.make import HERE as RELEASED
from released.make import TINY as RELEASED_KEYS

from dinodental.benchmark import cells
from dinodental.benchmark.running import cells_of, run_suite
from dinodental.benchmark.suite import read_suite, shipped_suites
from dinodental.config import flatten
from dinodental.training.trainer import Trainer

# A few of each table's figures, as the papers print them.
FIGURES = {
    "dinodental_table2": [
        ("DENTEX", "ResNet-50", "bbox.AP", 26.4),
        ("DENTEX", "DINOv3-L", "bbox.AP50", 54.7),
        ("ADCD", "UniPerceiver-B", "segm.AP50", 45.4),
    ],
    "dinodental_table3": [("DentalAI", "BEiT-B", "bbox.AP", 25.6), ("AlphaDent", "DINOv3-L", "segm.AP", 25.3)],
    "dinodental_table4": [
        ("Caries", "MSCAN-T", "sem_seg.mIoU", 76.63),
        ("Impacted", "HRNet-W48", "sem_seg.mIoU", 87.89),
        ("Impacted", "DINOv3-L", "sem_seg.mDice", 93.86),
    ],
    "dinodental_table5": [
        ("MTMD", "DINOv2-S", "classification.accuracy", 92.05),
        ("MTMD", "ViT-B", "classification.accuracy", 77.65),
    ],
    "dinodental_table6": [
        ("AlphaDent", "DINOv2-L", "classification.mAP", 72.15),
        ("DentalAI", "Swin-B", "classification.F1", 74.1),
    ],
    "dinodental_table7": [("DENTEX", "DINOv3-S/512", "segm.AP", 22.2), ("DENTEX", "DINOv3-L/1280", "bbox.AP", 30.3)],
    "dinodental_table8": [
        ("AlphaDent", "DINOv3-B/768", "bbox.AP", 22.2),
        ("DentalAI", "DINOv3-L/1280", "segm.AP50", 50.2),
    ],
    "dinodental_table9": [
        ("Impacted", "DINOv3-L/1024", "sem_seg.mIoU", 87.08),
        ("Periodontitis", "DINOv3-S/512", "sem_seg.mDice", 95.05),
    ],
    "dinodental_table10": [
        ("MTMD", "DINOv3-B/768", "classification.accuracy", 80.68),
        ("ADCD", "DINOv3-S/768", "classification.mAP", 64.38),
    ],
    "dinodental_table11": [
        ("DENTEX", "DINOv3-L/LoRA", "segm.AP", 36.4),
        ("DENTEX", "DINOv3-S/Frozen", "bbox.AP", 26.3),
    ],
    "dinodental_table12": [
        ("AlphaDent", "DINOv3-L/LoRA", "bbox.AP", 27.5),
        ("DentalAI", "DINOv3-B/Frozen", "segm.AP", 30.0),
    ],
    "dinodental_table13": [
        ("Impacted", "DINOv3-S/LoRA", "sem_seg.mIoU", 88.18),
        ("Impacted", "DINOv3-B/Frozen", "sem_seg.mDice", 92.24),
    ],
    "dinodental_table14": [
        ("MTMD", "DINOv3-L/Finetune", "classification.accuracy", 91.67),
        ("MTMD", "DINOv3-B/LoRA", "classification.accuracy", 90.15),
    ],
    "dinodental_table15": [
        ("AlphaDent", "DINOv3-L/Frozen", "classification.mAP", 53.24),
        ("DentalAI", "DINOv3-S/LoRA", "classification.F1", 79.16),
    ],
    "caries_detr_table1": [
        ("AlphaDent", "DINO", "bbox.AP", 27.2),
        ("AlphaDent", "DINO + LIPP + TSQI + LDLR", "bbox.AP-Caries 4 class", 20.9),
    ],
    "caries_detr_table2": [
        ("AlphaDent", "YOLOv12", "bbox.AP", 28.8),
        ("AlphaDent", "RetinaNet", "bbox.AP", 21.9),
        ("AlphaDent", "Cascade R-CNN", "bbox.AP-Abrasion", 62.9),
    ],
    "caries_detr_table3": [
        ("AlphaDent", "DINO", "bbox.AP", 30.0),
        ("AlphaDent", "Caries-DETR", "bbox.AP-Caries 6 class", 11.3),
    ],
    "caries_detr_table5": [("DentalAI", "DINO", "bbox.AP75", 39.6), ("DentalAI", "Caries-DETR", "bbox.AP", 39.2)],
    "smoke": [],
}


@pytest.mark.parametrize("name", shipped_suites())
def test_every_shipped_cell_resolves_and_has_the_papers_figures(tmp_path, command, name):
    status, printed, _ = command("benchmark", name, "--data-root", tmp_path, "--out", tmp_path / "out", "--dry-run")
    rows = {"/".join(row.names.values()): row for row in read_suite(name).rows}
    assert status == 0 and printed.count(": missing: ") == len(rows) and not (tmp_path / "out").exists()
    assert "weights/" not in printed
    assert all(row.paper for row in rows.values()) == (name != "smoke")
    for data, model, score, figure in FIGURES[name]:
        assert rows[f"{data}/{model}"].paper[score] == figure


@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [
        ("dinodental_table3", "dinodental_table12", 6),
        ("dinodental_table9", "dinodental_table13", 6),
        ("caries_detr_table1", "caries_detr_table2", 2),
    ],
)
def test_suites_share_identical_cells(tmp_path, first, second, shared):
    a, b = ([cell.folder for cell in cells_of(read_suite(name), tmp_path, tmp_path)] for name in (first, second))
    assert len(set(a)) == len(a) and len(set(a) & set(b)) == shared


def test_an_earlier_releases_cell_is_found_by_its_stored_config(tmp_path):
    stored = shutil.copytree(RELEASED / "multilabel", tmp_path / "cells/mouths-multilabel-dinov2-s-auto-0123456789")
    shared = {"config": "quick", "size": 96}
    keys = dict(flatten(RELEASED_KEYS))
    models = {"same": {**shared, "set": keys}, "longer": {**shared, "set": keys | {"SOLVER.MAX_ITER": 21}}}
    suite = read_suite(write(tmp_path / "mine.yaml", {"task": "multilabel", "data": ["mouths"], "models": models}))
    (stored / "config.yaml").write_text(re.sub("(SPLIT: .*SEED: )-1", r"\g<1>0", (stored / "config.yaml").read_text()))
    same, longer = (cell.folder for cell in cells_of(suite, tmp_path, tmp_path))
    assert same == stored != longer


def test_a_later_key_names_a_cell_once_it_is_set(tmp_path):
    models = {name: {"set": {"MODEL.PYRAMID.FPN": name}} for name in ("true", "false")} | {"unset": {}}
    suite = read_suite(write(tmp_path / "mine.yaml", {"task": "detect", "data": ["a"], "models": models}))
    moved, default, unset = (cell.folder for cell in cells_of(suite, tmp_path, tmp_path))
    assert moved != default == unset


def test_a_papers_weight_file_is_downloaded_only_where_the_data_root_lacks_it(tmp_path, monkeypatch):
    def stop(dataset, run, recipe, *rest, **options):
        raise LookupError(recipe.backbone)

    def backbone(cell):
        with pytest.raises(LookupError) as stopped:
            cell.run("cpu", 1)
        return stopped.value.args[0]

    monkeypatch.setattr(cells, "start_training", stop)
    coco_set(tmp_path / "set", [{"image_id": 0, "category_id": 1, "bbox": [10, 10, 30, 20]}])
    models = {name: {"weights": f"weights/{name}"} for name in ("mocov3.pth.tar", "mine.pth")}
    suite = read_suite(write(tmp_path / "mine.yaml", {"task": "detect", "data": ["set"], "models": models}))
    moco, mine = cells_of(suite, tmp_path, tmp_path)
    assert (moco.missing, backbone(moco)) == (None, "mocov3")
    assert mine.missing == "weights/mine.pth is not under the data root"
    file = write(tmp_path / "weights/mocov3.pth.tar", "")
    assert backbone(moco) == file


def test_a_row_of_predictions_is_scored_once_and_again_when_they_change(tmp_path):
    truth = [{"image_id": image, "category_id": 1, "bbox": [10, 10, 30, 20]} for image in (0, 1)]
    coco_set(tmp_path / "set/val", truth, categories=[(1, "Caries")])
    suite = {"task": "detect", "data": ["set"], "seeds": [0, 1], "models": {"Peer": {"predictions": "peer.json"}}}
    path = write(tmp_path / "mine.yaml", suite | {"scores": ["bbox.AP"]})

    def table():
        assert run_suite(str(path), tmp_path, tmp_path / "out") == 0
        (row,) = csv.DictReader((tmp_path / "out/mine.csv").read_text().splitlines())
        return row

    assert table()["status"] == "missing: peer.json is not under the data root"
    for found, precision in ((truth, 100), (truth[:1], 100 * 51 / 101)):  # COCO samples 101 recalls
        write(tmp_path / "peer.json", [{**finding, "score": 0.9} for finding in found])
        row = table()
        assert (float(row["ours"]), row["spread"], row["status"]) == (pytest.approx(precision, abs=0.01), "", "done")
    assert "which we only score: set / Peer" in (tmp_path / "out/mine.md").read_text()


def test_a_suite_goes_past_faults_and_carries_on_after_a_stop(tmp_path, mouths, monkeypatch, capsys):
    suite = {
        "task": "multilabel",
        "batch": 2,
        "set": {**TINY, "TEST.EVAL_PERIOD": 1},
        "data": {"=<b>a|b</b>": "polygons", "Unfit": {"data": "polygons", "task": "classify"}, "Absent": "dentex"},
        "sizes": [32, 64],
        "seeds": [0, 1],
        "scores": ["classification.ECE"],
        "plot": "true",
        "paper": {"=<b>a|b</b>": {"32": [12.5]}},
    }
    path, out, steps = write(tmp_path / "mine.yaml", suite), tmp_path / "out", []
    step = Trainer.run_step

    def counted(trainer):
        steps.append(trainer.iter)
        if len(steps) == 4:
            raise KeyboardInterrupt
        step(trainer)

    monkeypatch.setattr(Trainer, "run_step", counted)
    with pytest.raises(KeyboardInterrupt):
        run_suite(str(path), mouths().parent, out)
    assert "1 of 2 done; unfinished" in (out / "mine.md").read_text()
    assert run_suite(str(path), mouths().parent, out) == 4 and steps == [0, 1, 0, 1, 1, 0, 1, 0, 1]
    rows = list(csv.DictReader((out / "mine.csv").read_text().splitlines()))
    assert [row["status"].split(":")[0] for row in rows] == ["done"] * 2 + ["failed"] * 2 + ["missing"] * 2
    a, b = (cell.scores()["classification"]["ECE"] for cell in cells_of(read_suite(path), tmp_path, out)[:2])
    assert [float(rows[0][key]) for key in ("ours", "spread", "paper")] == pytest.approx(
        [(a + b) / 2, abs(a - b) / 2**0.5, 12.5]
    )
    assert rows[0]["data"].startswith("'=") and (out / "mine.png").exists()
    assert all("<b>a" not in (out / name).read_text() for name in ("mine.html", "mine.md"))


def test_folds_and_a_test_split(tmp_path, mouths):
    settings = {**TINY, "SPLIT.TEST_FRACTION": 0.34}
    suite = {"task": "multilabel", "size": 32, "set": settings, "data": ["polygons"], "folds": 2, "split": "test"}
    assert run_suite(str(write(tmp_path / "mine.yaml", suite)), mouths().parent, tmp_path) == 0
    about = [json.loads(path.read_text())["about"] for path in tmp_path.glob("cells/*/test/scores.json")]
    assert [(own["images"], own["optimistic"]) for own in about] == [(3, [])] * 2


def test_a_pre_training_is_shared_by_the_cells_that_start_from_it(tmp_path):
    own = cells_of(read_suite("caries_detr_table1"), tmp_path, tmp_path)
    assert len({cell.pretrained for cell in own if cell.pretrained}) == 2  # of the branch, and of the encoder
    assert sum(cells.PHOTOS in cell.missing for cell in own) == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("task: detect\ndata: [a]\nmodel: [resnet50]", "Did you mean models"),
        ("task: detect\ndata: [a]\nfolds: 2\npredictions: p.json", "scored on the set's own split"),
        ("data: [a]", "needs one `data`, one `task`"),
        ("task: detect\ndata: [a]\nmodels: [resnet5]", "a / resnet5: --backbone resnet5"),
    ],
)
def test_a_faulty_suite_is_named(tmp_path, content, message):
    with refused(f"mine.yaml: .*{message}"):
        run_suite(str(write(tmp_path / "mine.yaml", content)), tmp_path, tmp_path)


def test_a_users_file_of_the_tables_name_is_not_replaced(tmp_path):
    suite = write(tmp_path / "mine.yaml", {"task": "detect", "data": ["gone"], "models": {"plain": {}}})
    notes = write(tmp_path / "out/mine.md", "My notes")
    with refused("mine.md: would be overwritten"):
        run_suite(str(suite), tmp_path, tmp_path / "out")
    assert notes.read_text() == "My notes"
