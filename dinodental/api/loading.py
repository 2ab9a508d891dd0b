"""``load``: a trained model."""

from pathlib import Path

from dinodental.arguments import checked
from dinodental.inference.model import Model
from dinodental.studies.models import Backbones, load_model


@checked
def load(run: str | Path, *, device: str = "auto", backbone: Backbones = None) -> Model:
    """Opens a run folder with its best weights, a weight file in one, a folder of runs, or an exported file.

    ``backbone`` is the file, or a list of the files, that hold the base weights of frozen or LoRA runs.
    """
    return load_model(run, device, backbone)
