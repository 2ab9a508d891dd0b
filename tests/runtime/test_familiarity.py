import json

import numpy as np
import pytest
from helpers import config, model_of, noise, read, refused, train_tiny, write, yolo_set

import dinodental
from dinodental.api.exporting import export
from dinodental.data.drawn import draw_mouth, write_mouths
from dinodental.images.reading import read_pixels
from dinodental.runtime.familiarity import Familiarity, is_blank
from dinodental.runtime.predictor import features_of
from dinodental.runtime.views import FEATURES
from dinodental.training.summarising import summarise_images


def test_a_summary_allows_new_mixes_of_what_varied_and_nothing_else():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(5, 96))

    def drawn(count, spread):
        return spread * rng.normal(size=(count, 5)) @ factors + rng.normal(size=(count, 96))

    summary = Familiarity.of(drawn(100, 3))
    assert (summary.out_of_distribution(drawn(500, 4)) <= 1).mean() > 0.98
    assert (summary.out_of_distribution(drawn(100, 3) + 3 * rng.normal(size=96)) > 1).all()


def test_noise_and_a_marker_leave_an_image_blank_and_a_small_mouth_does_not():
    rng = np.random.default_rng(0)
    plate = rng.normal(30, 3, (1200, 1600, 1)).astype(np.uint8).repeat(3, 2)
    plate[20:60, 20:50] = 255
    assert is_blank(plate) and is_blank(np.full((3, 2, 3), (200, 90, 90), np.uint8))
    plate[500:788, 900:1284] = draw_mouth(rng, True)[0]
    assert not is_blank(plate)


def test_a_run_and_its_onnx_file_know_noise_from_a_mouth(tmp_path):
    write_mouths(tmp_path / "set", {"train": 24, "val": 3})
    settings = {"SOLVER.MAX_ITER": 12, "TEST.EVAL_PERIOD": 12}
    run = train_tiny(tmp_path / "set", tmp_path / "run", settings, task="multilabel", batch=12)
    export(run, tmp_path / "model.onnx")
    images = [*sorted(tmp_path.glob("set/val/images/*")), noise(64, 64), np.zeros((50, 50, 3), np.uint8)]
    for model in map(dinodental.load, (run, tmp_path / "model.onnx")):
        found = model.predict(images, flip=True)
        assert [one.status for one in found] == ["ok"] * 3 + ["unfamiliar"] * 2
        assert "unlike" in found[3].message and "blank" in found[4].message
    write(run / "run.json", json.loads((run / "run.json").read_text()) | {"familiarity": {"mean": [1]}})
    with refused("run.json: is damaged"):
        dinodental.load(run)


def test_the_summary_of_a_training_that_degrades_its_images_knows_a_brighter_one(tmp_path):
    def by_brightness(image):
        return {"probabilities": [1.0], FEATURES: [image.float().mean()]}

    records, scores = read(yolo_set(tmp_path / "set", ["0 0.5 0.5 0.2 0.2"] * 24)).splits["train"], []
    brighter = np.minimum(1.15 * read_pixels(records[0].path), 255).astype(np.uint8)
    for degrade in (False, True):
        cfg = config({"INPUT": {"DEGRADE": degrade, "INTENSITY": 0.4, "MIN_SIZE_TEST": 64, "MAX_SIZE_TEST": 64}})
        model = model_of(by_brightness, "multilabel", cfg, ["Caries"])
        features = features_of(model.predictor.glance(brighter)[0])
        scores.append(summarise_images(model, records, len(records), cfg).out_of_distribution(features))
    assert scores[1] < 1 < scores[0]
    cfg.TEST.FAMILIAR_MARGIN = 2.0
    assert summarise_images(model, records, 24, cfg).out_of_distribution(features) == pytest.approx(scores[1] / 2)


@pytest.mark.parametrize("grey_images", [0, 4])
def test_a_grey_image_is_unfamiliar_to_a_colour_blind_model_only_if_its_images_had_colour(tmp_path, grey_images):
    data, cfg = yolo_set(tmp_path / "set", ["0 0.5 0.5 0.2 0.2"] * 16), config({})
    for number in range(grey_images):
        write(data / f"images/train/{number}.png", noise(seed=number)[..., 0])
    model = model_of(lambda image: {"probabilities": [1.0], FEATURES: [0.0]}, "multilabel", cfg, ["Caries"])
    model = model.with_spec(model.spec.with_familiarity(summarise_images(model, read(data).splits["train"], 16, cfg)))
    marked = np.dstack([noise()[..., 0]] * 3)
    marked[:5, :5] = (255, 0, 0)
    assert model.predict(marked).unfamiliar == (not grey_images) and not model.predict(noise()).unfamiliar


@pytest.mark.parametrize("task", ["instance", "semantic"])
def test_without_a_summary_only_a_blank_image_is_unfamiliar_and_a_blank_tile_is_not(runs, task):
    model, image = dinodental.load(runs(task)), np.zeros((200, 200, 3), np.uint8)
    assert model.predict(image, threshold=0.5).unfamiliar
    image[:60, :60] = noise(60, 60)
    assert not model.predict(image, tiles=True).unfamiliar
