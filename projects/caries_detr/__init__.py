"""Caries-DETR: the DINO detector with tooth structure-aware queries (TSQI) and lesion-aware loss weights (LDLR).

Importing this package registers its models and its pre-training task. Equation numbers are the paper's.
"""

from . import model, pretraining
from .config import add_config

__all__ = ["add_config", "model", "pretraining"]
