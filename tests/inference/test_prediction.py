import csv
import json
import shutil
import tracemalloc

import numpy as np
import pytest
import torch
from detectron2.layers import paste_masks_in_image
from helpers import TASKS, coco_set, config, model_of, noise, refused, train_tiny, write, yolo_set
from PIL import Image
from pycocotools import mask as coco_mask

import dinodental
from dinodental.api.predicting import predict_folder
from dinodental.images.layout import list_files
from dinodental.runtime.findings import paste_mask
from dinodental.runtime.masks import fuse_probabilities, likeliest_classes
from dinodental.structures.orientation import UNCHANGED
from dinodental.structures.outlines import decode_patch, encode_patch


def numbers(prediction):
    return [value for value in vars(prediction).values() if isinstance(value, np.ndarray)]


@pytest.mark.parametrize("task", TASKS)
def test_predict_evaluate_and_validation_agree(tmp_path, runs, mouths, task):
    predict_folder(runs(task), [mouths(task)], tmp_path)  # train and val, which have files of the same names
    from_run = dinodental.evaluate(runs(task), mouths(task))
    stored = json.loads((runs(task) / "val/scores.json").read_text())
    stored["about"]["warnings"] = []  # which are the training's
    assert from_run == stored
    from_file, group = dinodental.evaluate(tmp_path, mouths(task), task=task), next(iter(from_run))
    scored = () if task == "semantic" else ("intervals", "thresholds")  # a mask's file holds no scores
    for key in (group, "confusion", *scored):
        assert from_file[key] == from_run[key], key
    assert len(list(tmp_path.glob("overlays/**/*.jpg"))) == len(list(tmp_path.glob("review/*.js"))) == 9


@pytest.mark.parametrize("task", TASKS)
def test_a_path_a_pillow_image_and_an_array_give_one_prediction(tmp_path, runs, task):
    model, path = dinodental.load(runs(task)), write(tmp_path / "a.jpg", noise(700, 300))
    first, *others = (model.predict(source) for source in (path, Image.open(path), np.array(Image.open(path))))
    assert numbers(first)[0].size
    for other in others:
        np.testing.assert_equal(numbers(other), numbers(first))
    assert model.draw(path, first).width == 960


def test_the_encoder_sees_rgb_under_its_own_mean(runs):
    model, seen = dinodental.load(runs()), []
    model.backends[0].network.backbone.encoder.model.patch_embed.register_forward_pre_hook(
        lambda _, args: seen.append(args[0])
    )
    model.predict(np.full((64, 64, 3), (255, 0, 0), np.uint8))
    assert seen[0][0, :, 5, 5].tolist() == pytest.approx([0.515 / 0.229, -0.456 / 0.224, -0.406 / 0.225], abs=1e-4)


@pytest.mark.parametrize("task", ["instance", "semantic"])
def test_outputs_are_in_the_originals_pixels_and_never_collide(tmp_path, runs, task):
    sizes = {"a/1.jpg": (300, 200), "b/1.jpg": (90, 140), "b/1.png": (640, 480)}
    for name, size in sizes.items():
        write(tmp_path / "in" / name, noise(*size))
    out = tmp_path / "in/out"
    for _ in range(2):  # the second time, its own pictures lie among the inputs
        assert predict_folder(runs(task), [tmp_path / "in"], out) == []
    assert len(list(out.glob("overlays/*/*"))) == 3
    if task == "semantic":
        found = {path.relative_to(out / "masks").as_posix(): Image.open(path).size for path in out.glob("masks/*/*")}
        assert found == {"a/1.png": (300, 200), "b/1.jpg.png": (90, 140), "b/1.png.png": (640, 480)}
        return
    content = json.loads((out / "predictions.json").read_text())
    assert {image["file_name"]: (image["width"], image["height"]) for image in content["images"]} == sizes
    alone = dinodental.load(runs(task)).predict(tmp_path / "in/b/1.png")
    together = [entry for entry in content["annotations"] if entry["image_id"] == 3]
    assert [entry["score"] for entry in together] == alone.scores.tolist()
    assert alone.boxes.max() > 64 and (alone.boxes <= (640, 480, 640, 480)).all() and alone.mask(0).shape == (480, 640)


def test_outputs_carry_the_users_ids_and_obey_the_threshold(tmp_path):
    data = coco_set(
        tmp_path / "set", [{"bbox": [5, 5, 40, 30], "image_id": n} for n in range(3)], [(3, "a"), (17, "b")], 3
    )
    run = train_tiny(data, tmp_path / "run")

    def findings(threshold):
        predict_folder(run, [data], tmp_path / "out", threshold=threshold, overwrite=True)
        return json.loads((tmp_path / "out/predictions.json").read_text())["annotations"]

    everything = findings(None)
    assert {entry["category_id"] for entry in everything} == {3, 17} and "segmentation" not in everything[0]
    scores = sorted(entry["score"] for entry in everything)
    assert sorted(entry["score"] for entry in findings(scores[-4])) == scores[-4:]


def test_an_unreadable_image_does_not_stop_the_others(tmp_path, runs):
    write(tmp_path / "in/bad.jpg", b"")
    write(tmp_path / "in/good.jpg", noise())
    (failure,) = predict_folder(runs(), [tmp_path / "in"], tmp_path / "out")
    assert failure.startswith("bad.jpg") and "bad.jpg" in (tmp_path / "out/index.html").read_text()
    assert [path.name for path in tmp_path.glob("out/overlays/*")] == ["good.jpg"]


def test_a_users_masks_are_never_overwritten(tmp_path, runs):
    image, mask = write(tmp_path / "images/1.png", noise()), write(tmp_path / "masks/1.png", b"mine")
    with refused("masks: is not from an earlier predict"):
        predict_folder(runs("semantic"), [image], tmp_path)
    assert mask.read_bytes() == b"mine"


def test_users_text_stays_text_and_headers_stay_out(tmp_path):
    data = yolo_set(tmp_path / "set", ["0 0.5 0.5 0.2 0.2\n1 0.5 0.5 0.2 0.2"] * 3, "['<b>x</b>', '=1+1']")
    run, exif = train_tiny(data, tmp_path / "run", task="multilabel"), Image.Exif()
    exif[0x010E] = "Jane Patient"
    Image.fromarray(noise()).save(image := tmp_path / '=a"<i>#.jpg', exif=exif, comment="Jane Patient")
    predict_folder(run, [image, data], out := tmp_path / "out", threshold=0)
    page = (out / "index.html").read_text()
    assert "<b>" not in page and "<i>" not in page
    header, row, *_ = csv.reader((out / "predictions.csv").read_text().splitlines())
    assert header == ["file", "prediction", "<b>x</b>", "'=1+1"] and row[:2] == [f"'{image.name}", "<b>x</b>|=1+1"]
    assert not any(b"Jane" in path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert dinodental.evaluate(out, data, task="multilabel")["classification"]["AP-=1+1"] == 100


def test_evaluate_takes_the_runs_own_split_or_all_of_a_new_set(tmp_path, capsys):
    data = yolo_set(tmp_path / "set", ["0 0.5 0.5 0.2 0.2"] * 10)
    rules = write(tmp_path / "rules.yaml", "rename: {Caries: Decay}")
    run = train_tiny(data, tmp_path / "run", classes=rules)
    rules.unlink()
    assert "AP-Decay" in dinodental.evaluate(run, shutil.copytree(data, tmp_path / "copy"))["bbox"]
    assert "on 2 images" in capsys.readouterr().out.partition("Scoring")[2]
    assert dinodental.evaluate(run, data, split="all")["about"]["left_out"] == {"trained_on": 8}
    dinodental.evaluate(run, coco_set(tmp_path / "new", [{"bbox": [1, 1, 9, 9]}], images=3))
    assert "on 3 images" in capsys.readouterr().out
    with refused("no split named test"):
        dinodental.evaluate(run, data, split="test")


def test_pasting_equals_detectron2s():
    torch.manual_seed(0)
    masks, corners = torch.rand(30, 28, 28), torch.rand(30, 2) * 80
    boxes = torch.cat([corners, corners + 1 + torch.rand(30, 2) * 60], 1).minimum(torch.tensor([120, 90] * 2))
    for mask, box, expected in zip(masks, boxes, paste_masks_in_image(masks, boxes, (90, 120)), strict=True):
        assert (coco_mask.decode(paste_mask(mask.numpy(), box.tolist(), (120, 90))) != expected.numpy()).sum() <= 1


def test_a_hundred_masks_on_twenty_megapixels_stay_small():
    tracemalloc.start()
    masks = [
        paste_mask(np.ones((28, 28), np.float32), (40 * n, 900, 40 * n + 700, 1800), (5472, 3648)) for n in range(100)
    ]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5472 * 3648 and coco_mask.toBbox(masks[9]).tolist() == [360, 900, 700, 900]


def test_windows_cover_any_image_and_join_without_seams():
    rng = np.random.default_rng(0)

    def per_pixel(window):
        assert max(window.shape[1:]) <= 48
        return {"probabilities": (window / 50).softmax(0)}

    for _ in range(20):
        size = tuple(rng.integers(32, 180, 2).tolist())
        sizes = {"STRETCH": True, "MAX_SIZE_TEST": size[0], "MIN_SIZE_TEST": size[1]}
        cfg, image = config({"INPUT": {**sizes, "CROP": {"ENABLED": True, "SIZE": [32, 48]}}}), noise(*size)
        votes, _ = model_of(per_pixel, "semantic", cfg, ["a", "b"]).predictor.votes(image, UNCHANGED, size)
        probabilities, whole = fuse_probabilities(votes, size), (torch.tensor(image).permute(2, 0, 1) / 50).softmax(0)
        np.testing.assert_allclose(probabilities, whole, atol=1e-6)
        expected = torch.nn.functional.interpolate(whole[None], (70, 110), mode="bilinear")[0].argmax(0)
        assert (likeliest_classes(probabilities, (110, 70)) != expected.numpy()).sum() <= 1


def test_a_runs_names_for_ids_do_not_rename_another_sets_classes(tmp_path):
    data = yolo_set(tmp_path / "set", ["0 0.5 0.5 0.2 0.2\n1 0.2 0.2 0.2 0.2"] * 3)
    (data / "data.yaml").unlink()
    run = train_tiny(
        data, tmp_path / "run", task="multilabel", classes=write(tmp_path / "r.yaml", "names: [Caries, Tooth]")
    )
    assert dinodental.evaluate(run, data)["classification"]["AP-Tooth"] == 100
    other = dinodental.evaluate(run, coco_set(tmp_path / "new", [{"bbox": [1, 1, 9, 9]}]))["classification"]
    assert other["AP-Caries"] is not None and other["AP-Tooth"] is None


def test_an_overwriting_predict_leaves_nothing_of_the_first_and_hides_no_image(tmp_path, runs):
    first, second = write(tmp_path / "1.png", noise()), write(tmp_path / "2.png", noise())
    predict_folder(runs("semantic"), [tmp_path], tmp_path)
    predict_folder(runs("semantic"), [second], tmp_path, overwrite=True)
    pictures = sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/*.*g"))
    assert pictures[:2] == ["masks/2.png", "overlays/2.jpg"] and len(pictures) == 4
    assert list_files(tmp_path) == [first, second]


def test_files_that_a_user_adds_to_the_folder_outlive_the_next_predict(tmp_path, runs):
    image, out = write(tmp_path / "a.png", noise()), tmp_path / "out"
    predict_folder(runs("detect"), [image], out)
    mine = [write(out / name, b"mine") for name in ("masks/a.png", "predictions.csv", "overlays/mine.jpg")]
    predict_folder(runs("detect"), [image], out)
    for task in ("semantic", "multilabel"):
        with refused("is not from an earlier predict"):
            predict_folder(runs(task), [image], out, overwrite=True)
    assert [path.read_bytes() for path in mine] == [b"mine"] * 3 and (out / "predictions.json").exists()


def test_a_patch_is_the_part_of_pycocotools_mask_within_its_bounds():
    rng = np.random.default_rng(0)
    for density in (0, 1, *rng.random(60)):
        x, y, width, height = rng.integers((0, 0, 1, 1), 5).tolist()
        rle = encode_patch(rng.random((height, width)) < density, x, y, (x + width + x % 2, y + height + y % 2))
        (patch, x0, y0), whole = decode_patch(rle), coco_mask.decode(rle)
        assert patch.sum() == whole.sum()
        np.testing.assert_array_equal(patch, whole[y0 : y0 + patch.shape[0], x0 : x0 + patch.shape[1]])
