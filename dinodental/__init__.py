"""Train, score and run models on dental photographs and radiographs.

The names in ``__all__`` are the public API. They load on first use, so importing the package does not import torch.
"""

import logging
import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dinodental.errors import UserError, require_detectron2

if TYPE_CHECKING:
    from dinodental.api import compare, evaluate, inspect, load, register_dataset, train

__all__ = ["UserError", "compare", "evaluate", "inspect", "load", "register_dataset", "train"]

# Detectron2 uses what torch and setuptools have deprecated, also as it is imported and in the processes that we start.
warnings.filterwarnings("ignore", message="torch.meshgrid|pkg_resources|TypedStorage|`torch.jit.(script|interface)`")
# Detectron2's main makes torch log this, and no user can act on it. A level would not last: torch resets those.
logging.getLogger("torch.fx._symbolic_trace").addFilter(lambda record: "is_fx_tracing" not in record.getMessage())


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'dinodental' has no attribute {name!r}")
    require_detectron2()
    return getattr(import_module("dinodental.api"), name)


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]
