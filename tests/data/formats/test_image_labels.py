import openpyxl
import pytest
from helpers import coco_set, noise, read, refused, train_tiny, write

from dinodental.data.tables.table import read_table

LISTED = {"a.png": {"Caries", "Deep crack"}, "b.png": {"Caries"}, "c.png": set()}


def labels(dataset):
    return {r.path.name: {dataset.names[label] for label in r.labels} for r in dataset.records}


def csv_set(root, text):
    for name in LISTED:
        write(root / "images" / name, noise())
    return write(root / "labels.csv", text).parent


@pytest.mark.parametrize(
    "text",
    [
        "file,labels\na.png,Caries|Deep crack\nb.png,Caries\nc.png,\n",
        'Image,Findings\nimages/a.png,"Caries, Deep crack"\nimages\\b.png,Caries\nC.PNG\n',
        "file,labels\na.png,\"['Caries', 'Deep crack']\"\nb.png,['Caries']\nc.png,[]\n",
        "id,label\na,Caries\na,Deep crack\nb,Caries\nc,\n",
        "filename, Caries, Deep crack\na.png, 1, 1\nb.png, 1, 0\nc.png, 0, 0\n",
        "\ufeffMy labels;;\r\n\r\nFile Name;Caries;Deep crack\r\na.png;TRUE;1,0\r\n;;\r\nb.png;yes;0\r\nc.png;0;No\r\n",
        "\tfile\tage\tCaries\tDeep crack\n0\ta.png\t40\t1.0\t1.00E+00\n1\tb.png\t1\t1\t0\n2\tc.png\t0\t0\t0\n",
    ],
)
def test_every_form_of_csv_gives_the_same_labels(tmp_path, text):
    dataset = read(csv_set(tmp_path, text))
    assert labels(dataset) == LISTED and dataset.tasks == ("multilabel",)


def test_one_label_a_row_with_splits_and_commas_in_names(tmp_path):
    text = 'file,class,split\na.png,"m(L+, R-)",train\nb.png,"m(L-, R+)",Train\nc.png,"m(L+, R-)",valid\n'
    dataset = read(csv_set(tmp_path, text))
    assert dataset.names == ["m(L+, R-)", "m(L-, R+)"] and dataset.tasks[0] == "classify"
    assert {split: [r.tags for r in rs] for split, rs in dataset.splits.items()} == {
        "train": [(0,), (1,)],
        "val": [(0,)],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\na.png,x\ngone.png,y", "row 3: the image gone.png"),
        ("file,x,y\na.png,1,0\nb.png,,1", "row 3: x is ''"),
        ("file,x\na.png,1\na.png,0", "row 3: a.png is listed before"),
        ("file,label\na.png,x,y", "row 2: it has more cells"),
        ("file,label\na.png,N/A", "row 2: .*unknown"),
        ("file,label\na.png,x y\nb.png,x\nc.png,y", "'x y' could be one class or several"),
        ("file,label,split\na.png,x,holdout", "row 2: the split is 'holdout'"),
        ("a.png,x\nb.png,y", "has no header"),
        ("file,label\na.png,çürük".encode("utf-16"), "is not UTF-8"),
    ],
)
def test_a_faulty_csv_is_named_with_its_cause(tmp_path, text, message):
    with refused(f"labels.csv: {message}"):
        read(csv_set(tmp_path, text))


@pytest.mark.parametrize(
    "layout", ["{s}/{c}/1.png", "{c}/{s}/1.png", "teeth_{s}/{c}/1.png", "download/set/{s}/{c}/patient 3/1.png"]
)
def test_class_folders(tmp_path, layout):
    for split, name in (("train", "sound"), ("train", "Decayed"), ("valid", "Sound")):
        write(tmp_path / layout.format(s=split, c=name), noise())
    dataset = read(tmp_path)
    found = {split: sorted(dataset.names[r.tags[0]].lower() for r in rs) for split, rs in dataset.splits.items()}
    assert found == {"train": ["decayed", "sound"], "val": ["sound"]} and len(dataset.classes) == 2


def test_one_class_is_nothing_to_classify(tmp_path):
    for number in range(3):
        write(tmp_path / f"set/Caries/{number}.png", noise(seed=number))
    with refused(r"set: has one class only \(Caries\)"):
        train_tiny(tmp_path / "set", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_another_patients_photo_does_not_stand_in_for_a_missing_one(tmp_path):
    write(tmp_path / "p1/front.png", noise())
    with refused("row 2: the image p2/front.png"):
        read(write(tmp_path / "labels.csv", "file,label\np2/front.png,Caries"))


def test_grades_are_classes_and_can_be_named_by_their_numbers(tmp_path):
    data = csv_set(tmp_path / "set", "file,grade\na.png,1\nb.png,1\nc.png,2")
    assert labels(read(data, classes="names: {1: Mild, 2: Deep}")) == {
        "a.png": {"Mild"},
        "b.png": {"Mild"},
        "c.png": {"Deep"},
    }
    with refused("names the id 0, but the data's ids are 1, 2"):
        read(data, classes="names: [Mild, Deep]")


@pytest.mark.parametrize("column", ["label", "findings"])
def test_a_comma_that_may_be_part_of_a_name_is_asked_about(tmp_path, column):
    with refused(r"row 2: 'Caries, deep' could be one class or several.*`Caries \(deep\)`.*`Caries\|deep`"):
        read(csv_set(tmp_path, f'file,{column}\na.png,"Caries, deep"\nb.png,Caries\nc.png,Sound\n'))
    listed = read(csv_set(tmp_path, f'file,{column}\na.png,"caries, crack"\nb.png,crack\nc.png,"[\'a, b\']"\n'))
    assert labels(listed) == {"a.png": {"caries", "crack"}, "b.png": {"crack"}, "c.png": {"a, b"}}


@pytest.mark.parametrize("column", ["MRN", "pid", "Patient\xa0ID", "patient #"])
def test_the_patients_column_has_many_names(tmp_path, column):
    dataset = read(csv_set(tmp_path, f"file,{column},label\na.png,1,Caries\nb.png,1,Sound\nc.png,0,Sound\n"))
    assert [record.patient for record in dataset.records] == ["1", "1", "0"]


@pytest.mark.parametrize(
    "odd", ["Deep\xa0caries\xa0", "\u200bDeep caries\x00", "Deep car\xadies\x1f", "\ufeffDeep caries\u200d"]
)
def test_invisible_characters_make_no_new_class(tmp_path, odd):
    table = csv_set(tmp_path / "table", f"file,label\na.png,{odd}\nb.png,Deep caries\nc.png,Sound\n")
    assert read(table).names == ["Deep caries", "Sound"]
    assert read(coco_set(tmp_path / "coco", [], [(1, odd), (2, "Deep caries")])).names == ["Deep caries"]


def test_a_workbooks_empty_rows_are_passed_over_and_keep_the_others_numbers(tmp_path):
    book = openpyxl.Workbook()
    for row in (["file", "label"], ["a.png", "Caries_x000D_"], ["b.png", "Caries"]):
        book.active.append(row)
    for row in range(4, 50):
        book.active.cell(row, 9).number_format = "0.0"
    book.active["A1048576"], book.active["B1048576"] = "c.png", "Sound"
    book.save(tmp_path / "labels.xlsx")
    assert [(line, cells[1]) for line, cells in read_table(tmp_path / "labels.xlsx").rows] == [
        (2, "Caries"),
        (3, "Caries"),
        (1048576, "Sound"),
    ]
