"""Opening a model from any source. An ONNX file needs neither PyTorch nor Detectron2."""

from collections.abc import Sequence
from pathlib import Path

import dinodental.tasks  # noqa: F401  (which registers them)
from dinodental.errors import UserError, require_detectron2
from dinodental.files import listed
from dinodental.inference.model import Model
from dinodental.run import RunInfo, find_model, shipped_run
from dinodental.runtime.onnx_backend import is_exported, open_exported
from dinodental.studies.ensembles import joint_info
from dinodental.studies.sources import open_source
from dinodental.training.task import get_task

type Backbones = Sequence[str | Path] | str | Path | None


def load_model(
    name: str | Path,
    device: str = "auto",
    backbone: Backbones = None,
    min_score: float | None = None,
    share_weights: bool = True,
) -> Model:
    """Opens a run, a weight file in one, a folder of runs or an ONNX file.

    ``min_score`` lowers the score below which a detector drops its findings. ``share_weights`` saves memory in an
    ensemble, and costs its members a little speed.
    """
    if not is_exported(find_model(name)):
        require_detectron2(f"{name}: is not an ONNX file, and only those predict without PyTorch")
    source = open_source(name)
    if source.kind == "onnx":
        if shipped_run(name) and device != "cpu":  # it needs no GPU, and may serve beside a run that has one
            device = "auto"
        exported = open_exported(source.path, device)
        return Model(get_task(exported.spec.task), RunInfo(exported.spec), exported.backends, exported.crop_backends)
    if not source.is_model:
        raise UserError(f"{name}: is not a run folder (it has no run.json). Give the --out folder of a training.")
    from dinodental.training.building import SharedBases, open_model

    backbones = listed(backbone)
    bases: SharedBases | None = {} if share_weights and len(source.runs) > 1 else None
    models = []
    for run, weights in zip(source.runs, source.weights, strict=True):
        cfg = run.config()
        if min_score is not None:
            for heads in (cfg.MODEL.ROI_HEADS, cfg.MODEL.RETINANET):
                heads.SCORE_THRESH_TEST = min(min_score, heads.SCORE_THRESH_TEST)
        models.append(open_model(run, weights, cfg, device, backbones, bases))
    if source.run:
        return models[0]
    info = joint_info(source, [model.info for model in models])
    crop_backends = {member: model.crop_backends[0] for member, model in enumerate(models) if model.crop_backends}
    return Model(models[0].definition, info, [model.backends[0] for model in models], crop_backends)
