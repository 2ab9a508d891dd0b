"""``predict``: a folder of findings, pictures and a page, for any images."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from dinodental.api.model import SHOWN_FROM, categories, open_model, saved_weights, thresholds
from dinodental.console import say, track, warn
from dinodental.data.images import read_image, size_of
from dinodental.data.layout import PREDICTION_FILES, is_prediction_folder, list_files
from dinodental.errors import UserError
from dinodental.files import replacing
from dinodental.inference.inputs import find_images, model_input
from dinodental.modeling.precision import autocast
from dinodental.reporting.pages import Card, write_index
from dinodental.tasks import get_task


def predict_folder(
    run: str | Path,
    inputs: Sequence[str | Path],
    out: Path,
    threshold: float | None = None,
    device: str = "auto",
    backbone: str | None = None,
    structure: bool = False,
) -> list[str]:
    """Writes the folder, and returns a message for each image that could not be read."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise UserError(f"--threshold {threshold:g}: must be from 0 to 1.")
    folder, weights = saved_weights(run)
    images = find_images(inputs)
    if not is_prediction_folder(out):  # an earlier predict's files may be replaced; a user's own masks may not
        for path in (out / name for name in sorted(PREDICTION_FILES) if (out / name).exists()):
            raise UserError(f"{path}: is not from an earlier predict, and could be overwritten. Choose another --out.")
    cfg = folder.config()
    if threshold is not None:
        for heads in (cfg.MODEL.ROI_HEADS, cfg.MODEL.RETINANET):
            heads.SCORE_THRESH_TEST = min(threshold, heads.SCORE_THRESH_TEST)
    model = open_model(folder, weights, cfg, device, backbone)
    task = get_task(model.task)
    draw_structure: Any = getattr(model.network, "structure_drawer", None)
    if structure and not draw_structure:
        raise UserError(
            f"--structure: {folder.folder} has no structure map. That takes a Caries-DETR run with TSQI on."
        )
    if threshold is not None and not task.has_threshold:
        warn(f"--threshold has no effect on a {task.name} run, which takes the likeliest class.")
    note = task.shown_note.format(threshold=f"{100 * (SHOWN_FROM if threshold is None else threshold):g}%")
    cards: list[Card] = []
    failures: list[str] = []
    write_index(out, cards, failures, "Prediction has not finished.")
    (out / "overlays").mkdir(exist_ok=True)
    _remove_earlier_results(out, {image.path for image in images})
    writer = task.writer(out, categories(model.info))
    for image in track(images, "Predicting"):
        try:
            pixels = read_image(image.path)
        except UserError as error:
            failures.append(str(error).replace(str(image.path), image.name))
            continue
        prediction = model.predict(pixels, threshold=threshold)
        writer.add(image.name, image.stem, size_of(pixels), prediction)
        picture, summary = task.draw(pixels, prediction, thresholds(model.info, threshold))
        cards.append(Card(image.name, f"overlays/{image.stem}.jpg", summary))
        _save(picture, out / cards[-1].picture)
        if structure:
            with torch.no_grad(), autocast(cfg, next(model.network.parameters()).device):
                _save(draw_structure(pixels, model_input(pixels, cfg)), out / "structure" / f"{image.stem}.jpg")
    writer.close()
    write_index(out, cards, failures, note)
    say(f"Predicted {len(cards)} of {len(images)} images. To see the pictures, open {out / 'index.html'}")
    return failures


def _save(picture: Image.Image, path: Path) -> None:
    with replacing(path) as temporary:
        picture.save(temporary, "JPEG", quality=90, subsampling=0)


def _remove_earlier_results(out: Path, inputs: set[Path]) -> None:
    """Or two models' results would lie mixed. The pictures tell which files an earlier call wrote."""
    stems = [path.relative_to(out / "overlays").with_suffix("") for path in (out / "overlays").rglob("*.jpg")]
    names = [
        pattern.format(stem) for stem in stems for pattern in ("masks/{}.png", "structure/{}.jpg", "overlays/{}.jpg")
    ]
    for name in ("predictions.json", "predictions.csv", "classes.json", *names):
        if (out / name).absolute() not in inputs:
            (out / name).unlink(missing_ok=True)
    if (out / "masks").is_dir() and not list_files(out / "masks"):
        shutil.rmtree(out / "masks")
