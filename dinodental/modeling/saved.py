"""A model's weights in a run folder: everything but the pretrained tensors that training left alone."""

from collections.abc import Collection, Sequence
from pathlib import Path

from safetensors.torch import save
from torch import nn

from dinodental.files import replacing
from dinodental.modeling.encoder import Encoder
from dinodental.modeling.weight_files import Weights, read_weights
from dinodental.modeling.weight_layouts import require_fit

SECOND_LOOK = "second_look."  # what its networks' keys start with, in the file of the best weights


def find_encoder(model: nn.Module) -> tuple[str, Encoder]:
    """The model's encoder, and the prefix of its keys."""
    return next((f"{name}.", module) for name, module in model.named_modules() if isinstance(module, Encoder))


def own_weights(model: nn.Module) -> Weights:
    prefix, encoder = find_encoder(model)
    base = {prefix + key for key in encoder.base_keys}
    return {key: value for key, value in model.state_dict().items() if key not in base}


def _write(weights: Weights, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(save({key: value.cpu().contiguous() for key, value in weights.items()}))


def save_weights(model: nn.Module, path: Path) -> None:
    _write(own_weights(model), path)


def first_weights(path: Path) -> Weights:
    """Those of a run's weight file that are not the second look's."""
    return {key: value for key, value in read_weights(path).items() if not key.startswith(SECOND_LOOK)}


def second_weights(path: Path) -> Weights:
    weights = read_weights(path).items()
    return {key.removeprefix(SECOND_LOOK): value for key, value in weights if key.startswith(SECOND_LOOK)}


def save_second_look(networks: Sequence[nn.Module], path: Path) -> None:
    """Puts their weights beside the first network's, so that a run's one file still holds all that it learnt."""
    _write(first_weights(path) | nn.ModuleList(networks).state_dict(prefix=SECOND_LOOK), path)


def load_weights(model: nn.Module, weights: Weights, source: Path, keep: Collection[str] = ()) -> None:
    """A missing or unused tensor is an error, except under the prefixes in ``keep``, which stay as they are."""
    weights, expected = (
        {key: value for key, value in tensors.items() if not key.startswith(tuple(keep))}
        for tensors in (weights, own_weights(model))
    )
    require_fit(weights, expected, source)
    model.load_state_dict(weights, strict=False)
