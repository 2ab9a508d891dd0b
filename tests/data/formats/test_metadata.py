from datetime import datetime

import pytest
from helpers import coco_set, noise, read, refused, write, yolo_set
from openpyxl import Workbook

import dinodental
from dinodental.data.formats.opening import DataOptions, open_dataset
from dinodental.data.splits.grouping import Grouping

ROW = "0 .5 .5 .2 .2"


def metadata_of(dataset):
    return {record.path.name: (record.patient, record.metadata) for record in dataset.records}


def test_columns_join_and_the_patient_keeps_images_together(tmp_path, capsys):
    data = yolo_set(tmp_path / "set", [ROW] * 4)
    text = "File;Patient ID;Site;Age\n0.png;P1;North;41,0\nimages/train/1.png;p1;north;NA\n2;;South;7\n9.png;P3;x;1\n"
    dataset = read(data, metadata=write(tmp_path / "table.csv", text))
    assert metadata_of(dataset) == {
        "0.png": ("P1", {"patient": "P1", "Site": "North", "Age": "41"}),
        "1.png": ("P1", {"patient": "P1", "Site": "North"}),
        "2.png": (None, {"Site": "South", "Age": "7"}),
        "3.png": (None, {}),
    }
    assert len(set(Grouping.of(dataset.records, None).groups.values())) == 3
    printed = capsys.readouterr().err
    assert "no row in table.csv: 3.png" in printed and "no patient in table.csv: 2.png" in printed
    assert "fit no image of the set: 9.png" in printed


def test_a_workbook_with_merged_cells_and_dates_joins_two_sets(tmp_path):
    sets = [yolo_set(tmp_path / "a", [ROW]), coco_set(tmp_path / "b", [{"bbox": [1, 1, 9, 9]}], images=1)]
    book = Workbook()
    for row in (["Our study"], ["image", "patient", "date"], ["0.png", 7.0, datetime(2024, 2, 1)], ["annotations0"]):
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    book.save(tmp_path / "table.xlsx")
    assert metadata_of(open_dataset(sets, DataOptions(metadata=tmp_path / "table.xlsx"))) == {
        "0.png": ("7", {"patient": "7", "date": "2024-02-01"}),
        "annotations0.png": ("7", {"patient": "7"}),
    }


def test_a_row_a_patient_and_roboflows_copies(tmp_path):
    for name in ("Caries/p1_a_jpg.rf.0a.jpg", "Caries/p1_a_jpg.rf.0b.jpg", "Sound/p2_a.jpg"):
        write(tmp_path / "set" / name, noise())
    table = write(tmp_path / "set/sites.csv", "patient,site\np1,x\np2,y")
    assert [r.metadata["site"] for r in read(table.parent, metadata=table, patient=r"(p\d)_").records] == list("xxy")
    write(table, "file,site\np1_a.jpg,x\np2_a.jpg,y")
    dataset = read(table.parent, metadata=table)
    assert [record.metadata["site"] for record in dataset.records] == list("xxy")
    assert dataset.names == ["Caries", "Sound"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,site\nother.png,x", "no row fits an image such as images/train/0.png"),
        ("file,site\n0.png,x\n0.png,y", "row 3: 0.png is listed before"),
        ("file,site,Site\n0.png,x,y", "has two columns of one name"),
        ("file,site\n1.png,x", "row 2: 1.png could be"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(tmp_path, text, message):
    data = yolo_set(tmp_path / "set", [ROW] * 2)
    write(data / "images/train/more/1.png", noise()), write(data / "labels/train/more/1.txt", "")
    with refused(f"table.csv: {message}"):
        read(data, metadata=write(tmp_path / "table.csv", text))


def test_a_table_of_patients_that_was_not_given_is_reported(tmp_path):
    table = write(yolo_set(tmp_path, [ROW] * 2) / "patients.csv", "file,patient\n0.png,a\n1.png,a")
    without, given = (dinodental.inspect(tmp_path, metadata=path) for path in (None, table))
    assert without["patients"] is None and "--metadata" in str(without["problems"])
    assert given["patients"] == 1 and "--metadata" not in str(given["problems"])
