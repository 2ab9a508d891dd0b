"""Building a network from a config, and a model from a run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.modeling import META_ARCH_REGISTRY
from torch import nn

from dinodental.config import spec_of
from dinodental.console import warn
from dinodental.errors import UserError
from dinodental.inference.model import Model
from dinodental.modeling.backend import TorchBackend
from dinodental.modeling.encoder import Encoder
from dinodental.modeling.lesion_network import LesionNetwork, TorchCropBackend
from dinodental.modeling.names import weights_for
from dinodental.modeling.precision import choose_device
from dinodental.modeling.saved import find_encoder, first_weights, load_weights, second_weights
from dinodental.modeling.tuning import for_prediction
from dinodental.modeling.weight_files import Weights
from dinodental.run import Run, RunInfo
from dinodental.runtime.spec import LookSpec, ModelSpec
from dinodental.training.task import get_task

# Our subclasses of Detectron2's parts. They differ only in not learning ignored regions as background.
IGNORING = {"RPN": "IgnoringRPN", "RetinaNet": "IgnoringRetinaNet"}

type SharedBases = dict[str | None, Weights]  # the base weights of an ensemble's members so far, by their digest


def build_network(cfg: CfgNode) -> nn.Module:
    """The network of a resolved config, on its device, with pretrained weights in the encoder alone."""
    device = choose_device(cfg.MODEL.DEVICE, cfg.MODEL.META_ARCHITECTURE)
    if cfg.MODEL.META_ARCHITECTURE not in META_ARCH_REGISTRY:
        raise UserError(f"MODEL.META_ARCHITECTURE: no model is registered as {cfg.MODEL.META_ARCHITECTURE}.")
    cfg = cfg.clone()
    cfg.MODEL.META_ARCHITECTURE = IGNORING.get(cfg.MODEL.META_ARCHITECTURE, cfg.MODEL.META_ARCHITECTURE)
    cfg.MODEL.PROPOSAL_GENERATOR.NAME = IGNORING.get(
        cfg.MODEL.PROPOSAL_GENERATOR.NAME, cfg.MODEL.PROPOSAL_GENERATOR.NAME
    )
    return META_ARCH_REGISTRY.get(cfg.MODEL.META_ARCHITECTURE)(cfg).to(device)


def as_model(network: nn.Module, cfg: CfgNode, info: RunInfo) -> Model:
    return Model(get_task(info.task), info, [TorchBackend(network, cfg)])


def with_second_look(model: Model, specs: tuple[LookSpec, ...], networks: Sequence[nn.Module], cfg: CfgNode) -> Model:
    """After this, the ``networks`` can only predict."""
    backends = [TorchCropBackend(for_prediction(network), cfg) for network in networks]
    return replace(model.with_spec(model.spec.with_second_look(specs)), crop_backends={0: backends})


def require_same_base(network: nn.Module, cfg: CfgNode, run: Run, info: RunInfo) -> None:
    """Refuses other base weights than the run was trained on. A fine-tuned run holds its whole encoder."""
    if (
        run.config().MODEL.ENCODER.TUNING != "finetune"
        and find_encoder(network)[1].base_digest != info.base_weights["digest"]
    ):
        raise UserError(
            f"{cfg.MODEL.ENCODER.WEIGHTS}: these are not the base weights that {run.folder} was trained on (the digest "
            f"differs). Give the original {info.base_weights['name']} with --backbone."
        )


def _on_its_base(run: Run, info: RunInfo, cfg: CfgNode, backbones: Sequence[str | Path]) -> nn.Module:
    """Builds the run's network on the first of ``backbones`` that has its digest, or else on the weights that it names.

    One command may open several models, and a given file may be meant for another of them.
    """
    encoder, errors = cfg.MODEL.ENCODER, []
    needs_none = encoder.TUNING == "finetune" or encoder.WEIGHTS == "random"
    for weights in ["random"] if needs_none else [*map(weights_for, map(str, backbones)), encoder.WEIGHTS]:
        encoder.WEIGHTS = weights
        try:
            require_same_base(network := build_network(cfg), cfg, run, info)
            return network
        except UserError as error:
            errors.append(error)
    raise errors[0]


def _as_configured(run: Run, stored: ModelSpec, cfg: CfgNode) -> ModelSpec:
    """The stored spec, with the views of ``cfg`` if someone has changed those."""
    views = spec_of(cfg, stored.categories).with_familiarity(stored.members[0].familiarity)
    views = views.with_second_look(stored.members[0].second_look if cfg.SECOND_LOOK.LENGTH else None)
    update = {name: getattr(views, name) for name in ("members", "flip", "most_findings")}
    if (spec := stored.model_copy(update=update)) != stored and stored.thresholds:
        warn(
            f"{run.folder}: its thresholds were chosen with other sizes or views than its config now has. "
            "Choose them again with `evaluate --save-thresholds`."
        )
    return spec


def open_model(
    run: Run,
    weights: Path,
    cfg: CfgNode,
    device: str,
    backbones: Sequence[str | Path] = (),
    bases: SharedBases | None = None,
) -> Model:
    """With ``bases``, the model shares its base weights with others, and so keeps its adapters unmerged."""
    info = run.info_for(weights)
    cfg.MODEL.DEVICE = device
    network = _on_its_base(run, info, cfg, backbones)
    load_weights(network, first_weights(weights), weights)
    if bases is None:
        for_prediction(network)
    else:
        _share_base(find_encoder(network)[1], bases)
    spec, is_best = _as_configured(run, info.spec, cfg), (info.best or {}).get("step") == info.steps
    if not (weights == run.best_weights or is_best or cfg.MODEL.ENCODER.TUNING == "frozen"):
        spec = spec.with_familiarity(None)  # which summarises the features of the best weights
    model = as_model(network.eval(), cfg, replace(info, spec=spec))
    if not (looks := spec.members[0].second_look):
        return model
    second = nn.ModuleList(LesionNetwork(len(look.classes), "random") for look in looks)
    load_weights(second.to(next(network.parameters()).device), second_weights(run.best_weights), run.best_weights)
    return with_second_look(model, looks, list(second), cfg)


def _share_base(encoder: Encoder, bases: SharedBases) -> None:
    shared = bases.setdefault(encoder.base_digest, {})
    for key, tensor in encoder.named_parameters():
        if key in encoder.base_keys:
            tensor.data = shared.setdefault(key.replace(".base_layer", ""), tensor.data)
