"""Train, score and run models on dental photographs and radiographs.

The names in ``__all__`` are the public API. They load on first use, so importing the package does not import torch.
"""

import logging
import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dinodental.errors import UserError, require_detectron2

if TYPE_CHECKING:
    from dinodental.api.comparing import compare
    from dinodental.api.evaluating import evaluate
    from dinodental.api.inspecting import inspect
    from dinodental.api.loading import load
    from dinodental.api.registering import register_dataset
    from dinodental.api.training import train

__all__ = ["UserError", "compare", "evaluate", "inspect", "load", "register_dataset", "train"]

_MODULES = {
    "compare": "comparing",
    "evaluate": "evaluating",
    "inspect": "inspecting",
    "load": "loading",
    "register_dataset": "registering",
    "train": "training",
}

# Detectron2 uses what torch and setuptools have deprecated, also as it is imported and in the processes that we start.
warnings.filterwarnings("ignore", message="torch.meshgrid|pkg_resources|TypedStorage|`torch.jit.(script|interface)`")
# Detectron2's main makes torch log this, and no user can act on it. A level would not last: torch resets those.
logging.getLogger("torch.fx._symbolic_trace").addFilter(lambda record: "is_fx_tracing" not in record.getMessage())


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'dinodental' has no attribute {name!r}")
    if name != "load":
        require_detectron2()
    return getattr(import_module(f"dinodental.api.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]
