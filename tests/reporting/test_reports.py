"""What the pages show, and what a command may replace in its --out."""

import html
import json
import re
import shutil

import numpy as np
import pytest
from browsing import program
from helpers import coco_set, noise, refused, write, yolo_set
from playwright.sync_api import sync_playwright

import dinodental
from dinodental.evaluation import bootstrap
from dinodental.outputs.findings_file import FindingsWriter
from dinodental.structures.outlines import encode_patch
from dinodental.structures.predictions import Findings
from dinodental.structures.records import Category

A4 = {"width": 680, "height": 1000}  # CSS pixels within margins of 15 mm


def entry(image, box, category=1, **more):
    return {"image_id": image, "category_id": category, "bbox": box, **more}


@pytest.fixture(autouse=True)
def fewer_resamples(monkeypatch):
    monkeypatch.setattr(bootstrap, "COMPARISON_RESAMPLES", 100)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Predictions and labels whose class names differ, and one of whose objects is of no declared class."""
    root = tmp_path_factory.mktemp("pair")
    labels = [entry(0, [10, 10, 20, 20]), entry(1, [10, 10, 20, 20], 2), entry(1, [5, 5, 5, 5], 7)]
    content = json.loads((coco_set(root / "set", labels) / "annotations.json").read_text())
    content["categories"][1]["name"], content["annotations"] = "<teeth>", [labels[0] | {"score": 0.9}]
    return write(root / "found.json", content), root / "set"


@pytest.mark.parametrize(
    ("name", "result"), [("evaluate", "scores"), ("compare", "comparison"), ("agreement", "agreement"), ("audit", None)]
)
def test_every_warning_is_on_the_page_and_in_the_json(tmp_path, command, pair, name, result):
    status, _, error = command(name, *pair[: name == "compare"], *pair, "--out", tmp_path)
    warnings = re.findall(r"^Warning: (.*)", error, re.MULTILINE)
    assert status == 0 and any("<teeth>" in own for own in warnings) and any("not declared" in own for own in warnings)
    page = (tmp_path / "report.html").read_text()
    assert "<teeth>" not in page and all(warning in html.unescape(page) for warning in warnings)
    assert not result or json.loads((tmp_path / f"{result}.json").read_text())["about"]["warnings"] == warnings


def test_the_worst_misses_go_by_class_with_the_lesions_first(tmp_path):
    teeth = [entry(n, [x, 5, 20, 40], 1) for n in range(6) for x in (0, 25, 50)]
    data = coco_set(tmp_path / "set", [*teeth, entry(6, [10, 10, 5, 5], 2)], [(1, "Tooth"), (2, "Caries")], images=7)
    dinodental.evaluate(write(tmp_path / "none.json", []), data, tmp_path / "out")
    misses = (tmp_path / "out/report.html").read_text().partition("The worst misses")[2]
    assert re.findall(r"<h3>(\w+)|(annotations\d)", misses)[:3] == [("Caries", ""), ("", "annotations6"), ("Tooth", "")]


def test_inspect_leads_with_the_worst_problems_and_their_images(tmp_path):
    data = yolo_set(tmp_path / "set", ["0 .5 .5 .2 .2"] * 20)
    write(data / "data.yaml", "train: images/train\nval: images/val\nnames: [Caries]")
    write(data / "labels/train/17.txt", "0 .5 .5 0 .2"), write(data / "labels/val/leak.txt", "")
    write(data / "images/val/leak.png", noise(seed=3)), write(data / "images/train/x.gif", b"")
    shutil.copy(data / "images/train/5.png", data / "images/train/6.png")
    problems = dinodental.inspect(data, tmp_path / "out")["problems"]
    places = [
        next(n for n, own in enumerate(problems) if own["file"].endswith(end))
        for end in ("leak.png", "17.txt", "6.png", "x.gif")
    ]
    assert places[0] == 0 and places[1] < min(places[2:])
    gallery = (tmp_path / "out/index.html").read_text().partition('class="gallery"')[2]
    assert re.findall(r"<small>images/(\S+)</small>", gallery)[:3] == ["val/leak.png", "train/17.png", "train/6.png"]


def test_no_table_is_cut_off_on_a4(tmp_path):
    names = ["Caries", *(f"{quadrant}{n}" for quadrant in (1, 2) for n in range(1, 9))]
    labels = [entry(n, [3 * c, 5, 20, 20], c) for n in range(12) for c in range(1, len(names) + 1)]
    data = coco_set(tmp_path / "set", labels, list(enumerate(names, 1)), images=12)
    rows = "".join(f"annotations{n}.png,University Hospital {n // 2}\n" for n in range(12))
    found = write(tmp_path / "found.json", [own | {"score": 0.9} for own in labels[::2]])
    dinodental.evaluate(found, data, tmp_path, metadata=write(tmp_path / "t.csv", "file,site\n" + rows), by="site")
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        page = browser.new_page(viewport=A4)
        page.emulate_media(media="print")
        page.goto((tmp_path / "report.html").as_uri())
        assert page.locator("th", has_text="minus University Hospital 0").count()
        edges = page.eval_on_selector_all("table, img", "all => all.map(own => own.getBoundingClientRect().right)")
    assert max(edges) <= A4["width"]


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("evaluate", "scores.json"),
        ("compare", "comparison.json"),
        ("agreement", "disagreements.csv"),
        ("audit", "audit.csv"),
        ("inspect", "inspection.json"),
    ],
)
def test_a_command_replaces_its_own_unchanged_files_and_no_others(tmp_path, command, pair, name, file):
    arguments = name, *[pair[0]] * {"inspect": 0, "compare": 2}.get(name, 1), pair[1]
    mine = write(tmp_path / file, "mine")
    assert command(*arguments, "--out", tmp_path)[0] == 2 and mine.read_text() == "mine"
    mine.unlink()
    assert command(*arguments, "--out", tmp_path)[0] == command(*arguments, "--out", tmp_path)[0] == 0
    edited = write(mine, mine.read_text() + "my notes").read_text()
    assert command(*arguments, "--out", tmp_path)[0] == 2 and mine.read_text() == edited


def test_a_report_clears_away_its_own_outdated_files_only(tmp_path, pair):
    table = write(tmp_path / "t.csv", "file,site\nannotations0.png,a\nannotations1.png,b\n")
    out = tmp_path / "out"
    dinodental.evaluate(*pair, out, metadata=table, by="site")
    mine = write(out / "folds.csv", "mine")
    dinodental.evaluate(*pair, out)
    assert mine.exists() and not (out / "subgroups.csv").exists() and not (out / "figures/by-site.svg").exists()
    before = write(out / "subgroups.csv", "mine").with_name("scores.json").read_text()
    with refused("subgroups.csv: would be overwritten"):
        dinodental.evaluate(*pair, out, metadata=table, by="site")
    assert (out / "scores.json").read_text() == before


def test_the_area_of_a_finding_is_its_masks(tmp_path):
    mask = encode_patch(np.tri(10, dtype=bool), 5, 5, (100, 50))
    found = Findings(["Caries"], np.array([[5.0, 5, 15, 15]]), np.ones(1), np.zeros(1, int), [mask])
    writer = FindingsWriter(tmp_path, [Category("Caries", 1)], masks=True)
    writer.write([writer.entry("a.png", "a", (100, 50), found)])
    assert json.loads((tmp_path / "predictions.json").read_text())["annotations"][0]["area"] == 55
