"""``--init``: starting a training from another run's weights."""

from detectron2.config import CfgNode
from torch import nn

from dinodental.config import flatten
from dinodental.errors import UserError
from dinodental.modeling.abilities import HasOutputLayers
from dinodental.modeling.saved import find_encoder, first_weights, load_weights, own_weights
from dinodental.run import Run, RunInfo, saved_weights
from dinodental.structures.names import name_key
from dinodental.training.building import require_same_base
from dinodental.training.settings import Keys
from dinodental.training.task import get_task

ADAPTER_KEYS = ("MODEL.ENCODER.LORA_RANK", "MODEL.ENCODER.LORA_ALPHA", "MODEL.ENCODER.LORA_BLOCKS")
MASK_HEAD_KEYS = ("MODEL.ROI_MASK_HEAD.NAME", "MODEL.ROI_MASK_HEAD.NORM", "MODEL.ROI_MASK_HEAD.CONV_DIM")


def shapes_of(run: Run) -> Keys:
    """What its weights fit, where recipes and plans differ. A training that starts from them takes these keys."""
    cfg = run.config()
    keys: list[str] = []
    if cfg.MODEL.ENCODER.TUNING == "lora":
        keys += ADAPTER_KEYS
    if cfg.MODEL.MASK_ON:
        keys += MASK_HEAD_KEYS
    return {key: value for key, value in flatten(cfg) if key in keys}


def start_from_run(network: nn.Module, cfg: CfgNode, info: RunInfo) -> str:
    """Loads what still applies of the run in MODEL.WEIGHTS, and says what that was."""
    run, path = saved_weights(cfg.MODEL.WEIGHTS)
    saved, earlier, weights, task = run.config(), run.info(), first_weights(path), get_task(info.task)
    require_same_base(network, cfg, run, earlier)
    same_classes = list(map(name_key, earlier.classes)) == list(map(name_key, info.classes))
    if saved.MODEL.META_ARCHITECTURE != cfg.MODEL.META_ARCHITECTURE:
        weights, fresh = get_task(earlier.task).hand_over(weights, saved, network, cfg)
        news = ", in the parts that both models have"
    elif not same_classes or saved.MODEL.ROI_HEADS.MULTI_LABEL != cfg.MODEL.ROI_HEADS.MULTI_LABEL:
        fresh, news = (
            list((network if isinstance(network, HasOutputLayers) else task).output_layers),
            ", with new output layers",
        )
    else:
        fresh, news = [], ""
    prefix, encoder = find_encoder(network)
    if saved.MODEL.ENCODER.TUNING == "frozen" and encoder.base_digest:
        fresh.append(prefix)  # the base weights are loaded already
    elif (tuning := saved.MODEL.ENCODER.TUNING) != encoder.tuning and prefix not in fresh:
        raise UserError(f"{run.folder}: its encoder was trained with --tuning {tuning}, and goes on only that way.")
    for part in task.optional_layers:
        if not all(any(key.startswith(part) for key in tensors) for tensors in (weights, own_weights(network))):
            fresh.append(part)
    load_weights(network, weights, path, keep=fresh)
    return f"Starting from {path}{news}"
