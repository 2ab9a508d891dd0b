"""Train, score and run models on dental photographs and radiographs.

The names in ``__all__`` are the public API. They load on first use, so importing the package does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dinodental.errors import UserError, require_detectron2

if TYPE_CHECKING:
    from dinodental.api import evaluate, load, register_dataset, train

__all__ = ["UserError", "evaluate", "load", "register_dataset", "train"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'dinodental' has no attribute {name!r}")
    require_detectron2()
    return getattr(import_module("dinodental.api"), name)
