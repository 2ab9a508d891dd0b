"""``load``: a trained model."""

from pathlib import Path

from dinodental.arguments.checking import checked
from dinodental.inference.model import Model
from dinodental.training.building import load_model


@checked
def load(run: str | Path, *, device: str = "auto", backbone: str | Path | None = None) -> Model:
    """Opens a run folder with its best weights, a weight file in one, a folder of runs, or an exported file.

    ``backbone`` says where the base weights of a frozen or LoRA run are, if they have moved.
    """
    return load_model(run, device, backbone)
