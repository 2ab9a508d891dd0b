"""Thresholds belong to the views that they were chosen with."""

import pytest
from helpers import config, model_of, noise, refused, train_tiny

import dinodental
from dinodental.runtime.spec import Calibration


def test_a_run_that_flips_can_be_told_not_to_and_has_thresholds_for_both(tmp_path, mouths, command):
    flips, plain = (
        train_tiny(mouths(), tmp_path / str(flip), {"TEST.FLIP": flip}, task="multilabel") for flip in (True, False)
    )
    assert dinodental.load(flips).thresholds() != dinodental.load(plain).thresholds()
    for number, (run, option, other) in enumerate(((flips, "--no-flip", plain), (plain, "--flip", flips))):
        outs = tmp_path / f"asked{number}", tmp_path / f"own{number}"
        assert command("predict", run, mouths() / "val", "--out", outs[0], option)[0::2] == (0, "")
        assert command("predict", other, mouths() / "val", "--out", outs[1])[0] == 0
        assert (outs[0] / "predictions.csv").read_text() == (outs[1] / "predictions.csv").read_text()
        model = dinodental.load(run).with_views(flip=option == "--flip")
        assert model.thresholds() == pytest.approx(dinodental.load(other).thresholds())


def test_views_without_thresholds_never_pass_for_the_promised_sensitivity(capsys):
    def half(image):
        return {"probabilities": image[:2].float() * 0 + 0.5}

    model = model_of(half, "semantic", config({"INPUT.MIN_SIZE_TEST": 50}), ["Caries"], {"Caries": 0.3})
    assert model.predict(noise(), tiles=True).mask.all() and "no thresholds for these views" in capsys.readouterr().err
    model = model.with_spec(model.spec.with_calibration(Calibration(thresholds={"Caries": 0.3}, sensitivity=0.9)))
    with refused("--tiles: .* sensitivity of 90%.*\n.*--tiles --save-thresholds"):
        model.predict(noise(), tiles=True)
    assert model.predict(noise(), tiles=True, threshold=0.4).mask.all()
    chosen = Calibration(tiles=True, thresholds={"Caries": 0.7}, sensitivity=0.9)
    model = model.with_spec(model.spec.with_calibration(chosen))
    assert model.predict(noise()).mask.all() and not model.predict(noise(), tiles=True).mask.any()
