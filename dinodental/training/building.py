"""Building a network from a config, and a model from a run or an exported file."""

from dataclasses import replace
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.modeling import META_ARCH_REGISTRY
from torch import nn

from dinodental.errors import UserError
from dinodental.files import read_json
from dinodental.inference.familiarity import Familiarity
from dinodental.inference.model import Model
from dinodental.inference.onnx_predictor import OnnxPredictor, is_exported, open_exported
from dinodental.inference.torch_predictor import TorchPredictor
from dinodental.modeling.encoder import Encoder
from dinodental.modeling.names import weights_for
from dinodental.modeling.precision import choose_device
from dinodental.modeling.saved import find_encoder, load_weights
from dinodental.modeling.tuning import merge_adapters
from dinodental.modeling.weight_files import Weights, read_weights
from dinodental.run import Run, RunInfo, member_runs, saved_weights
from dinodental.training.ensembles import joint_info
from dinodental.training.task import get_task


def build_network(cfg: CfgNode) -> nn.Module:
    """The model of a resolved config, on its device, with pretrained weights in the encoder alone."""
    device = choose_device(cfg.MODEL.DEVICE, cfg.MODEL.META_ARCHITECTURE)
    if cfg.MODEL.META_ARCHITECTURE not in META_ARCH_REGISTRY:
        raise UserError(f"MODEL.META_ARCHITECTURE: no model is registered as {cfg.MODEL.META_ARCHITECTURE}.")
    return META_ARCH_REGISTRY.get(cfg.MODEL.META_ARCHITECTURE)(cfg).to(device)


def require_same_base(network: nn.Module, cfg: CfgNode, run: Run, info: RunInfo) -> None:
    """Unless the run holds its whole encoder, as a fine-tuned one does."""
    if (
        run.config().MODEL.ENCODER.TUNING != "finetune"
        and find_encoder(network)[1].base_digest != info.base_weights["digest"]
    ):
        raise UserError(
            f"{cfg.MODEL.ENCODER.WEIGHTS}: these are not the base weights that {run.folder} was trained on (the digest "
            f"differs). Give the original {info.base_weights['name']} with --backbone."
        )


def load_model(
    run: str | Path,
    device: str = "auto",
    backbone: str | Path | None = None,
    min_score: float | None = None,
    share_weights: bool = True,
) -> Model:
    """``min_score`` lowers the score below which a detector drops its findings. ``share_weights`` saves memory in an
    ensemble, and costs its members a little speed."""
    if is_exported(run):
        first, *others = map(_exported_model, open_exported(Path(run), device))
        return replace(first, others=others)
    members, models = member_runs(run), []
    info = joint_info(Path(run), members) if members else None
    bases: dict[str | None, Weights] | None = {} if share_weights and len(members) > 1 else None
    for folder, weights in map(saved_weights, [member.folder for member in members] or [Path(run)]):
        cfg = folder.config()
        if min_score is not None:
            for heads in (cfg.MODEL.ROI_HEADS, cfg.MODEL.RETINANET):
                heads.SCORE_THRESH_TEST = min(min_score, heads.SCORE_THRESH_TEST)
        models.append(open_model(folder, weights, cfg, device, backbone, bases))
    return replace(models[0], info=info, others=models[1:]) if info else models[0]


def _exported_model(exported: OnnxPredictor) -> Model:
    task = get_task(exported.info.task)
    exported.fuse = task.fusion(exported.cfg, exported.info.classes)
    return Model(task, exported.cfg, exported, exported.info, exported.familiarity)


def open_model(
    run: Run,
    weights: Path,
    cfg: CfgNode,
    device: str,
    backbone: str | Path | None = None,
    bases: dict[str | None, Weights] | None = None,
) -> Model:
    """``bases`` has the base weights of an ensemble's members so far, by their digest. To share them, a member keeps
    its adapters apart."""
    info, encoder = run.info_for(weights), cfg.MODEL.ENCODER
    cfg.MODEL.DEVICE = device
    if encoder.TUNING == "finetune" or encoder.WEIGHTS == "random":  # the run holds every tensor
        encoder.WEIGHTS = "random"
    elif backbone:
        encoder.WEIGHTS = weights_for(str(backbone))
    network = build_network(cfg)
    require_same_base(network, cfg, run, info)
    load_weights(network, read_weights(weights), weights)
    if bases is None:
        merge_adapters(network)
    else:
        _share_base(find_encoder(network)[1], bases)
    is_summarised = (
        weights == run.best_weights or encoder.TUNING == "frozen" or (info.best or {}).get("step") == info.steps
    )
    return replace(as_model(network.eval(), cfg, info), familiarity=_read_familiarity(run) if is_summarised else None)


def _share_base(encoder: Encoder, bases: dict[str | None, Weights]) -> None:
    shared = bases.setdefault(encoder.base_digest, {})
    for key, tensor in encoder.named_parameters():
        if key in encoder.base_keys:
            tensor.data = shared.setdefault(key.replace(".base_layer", ""), tensor.data)


def _read_familiarity(run: Run) -> Familiarity | None:
    try:
        return Familiarity.from_json(read_json(run.familiarity)) if run.familiarity.exists() else None
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{run.familiarity}: is damaged. Restore it, or remove it to go without that check.") from None


def as_model(network: nn.Module, cfg: CfgNode, info: RunInfo) -> Model:
    task = get_task(info.task)
    return Model(task, cfg, TorchPredictor(network, task, cfg, info.classes), info)
