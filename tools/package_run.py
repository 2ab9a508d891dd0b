#!/usr/bin/env python
"""Makes a run for teeth into one that the package ships: ``tools/package_run.py RUN dinodental/pretrained/NAME``.

The copy has the best weights in half precision, the config and ``run.json``.
The model that predicts under NAME is its student, which the card says how to make. That card is written from
``dinodental evaluate NAME DATA``.
"""

from dataclasses import replace
from pathlib import Path

import typer
from safetensors.torch import save

from dinodental.cli import short_errors
from dinodental.console import say
from dinodental.errors import UserError, some
from dinodental.files import replacing
from dinodental.modeling.weight_files import read_weights
from dinodental.run import Run, saved_weights
from dinodental.run_privacy import last_part
from dinodental.teeth.odontogram import tooth_labels

LIMIT = 6_000_000  # bytes of the weights


def _half_precision(path: Path) -> bytes:
    weights = {key: value.half() if value.is_floating_point() else value for key, value in read_weights(path).items()}
    if overflowed := [key for key, value in weights.items() if not value.isfinite().all()]:
        raise UserError(f"{path}: {some(overflowed)} will not fit in half precision. Train it again.")
    content = save(weights)
    if len(content) > LIMIT:
        raise UserError(f"{path}: takes {len(content) / 1e6:.1f} MB even so, and the limit is {LIMIT / 1e6:g}.")
    return content


def package_run(run: Path, out: Path) -> None:
    """Copy RUN to OUT, without what only training needs and without any path of this computer."""
    source, weights = saved_weights(run)
    info, cfg, target = source.info_for(weights), source.config(), Run(out)
    if others := [name for label, name in enumerate(info.classes) if label not in tooth_labels(info.classes)]:
        raise UserError(f"{run}: also finds {some(others)}, and only teeth are shipped. Drop them with --classes.")
    if Path(base := cfg.MODEL.ENCODER.WEIGHTS).exists():
        raise UserError(f"{run}: needs the file {base}, which others lack. Train on a named --backbone.")
    if out.resolve() == source.folder.resolve():
        raise UserError(f"{out}: is the run itself. Choose another folder.")
    content = _half_precision(weights)
    cfg.MODEL.DEVICE, cfg.RECIPE = "auto", last_part(cfg.RECIPE)
    with replacing(target.best_weights) as temporary:
        temporary.write_bytes(content)
    target.save_config(cfg)
    target.save_info(replace(info, spec=info.spec.shareable(), other_thresholds={}))
    target.private_file.unlink(missing_ok=True)
    say(f"Wrote {out}, with {len(content) / 1e6:.1f} MB of weights. Score it, and bring its model_card.md up to date.")


if __name__ == "__main__":
    with short_errors():
        typer.run(package_run)
