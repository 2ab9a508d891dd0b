"""Changes to exported graphs: an ensemble's members side by side in one, and an encoder in 8 bits."""

import logging
import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from dinodental.errors import UserError

PARTS = ("node", "input", "output", "initializer", "value_info")

type Graph = Any  # onnx's ModelProto


def require(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise UserError(f"ONNX files need {module}. Get it with `pip install onnx onnxruntime`.") from None


def _prefix(index: int) -> str:
    return f"member{index + 1}/"


def side_by_side(members: Sequence[Graph]) -> Graph:
    """One graph, in which each member has an input and outputs of its own, such as ``member1/image``."""
    joined, *others = (require("onnx").compose.add_prefix(own, _prefix(index)) for index, own in enumerate(members))
    for other in others:
        for part in PARTS:
            getattr(joined.graph, part).extend(getattr(other.graph, part))
    return joined


def member_of(joined: Graph, index: int) -> Graph:
    member = type(joined)(ir_version=joined.ir_version, opset_import=joined.opset_import)
    for part in PARTS:
        items = getattr(joined.graph, part)
        getattr(member.graph, part).extend(item for item in items if item.name.startswith(_prefix(index)))
    return member


def quantised(graph: Graph) -> Graph | None:
    """With int8 weights in the linear layers of the encoder's blocks, whose inputs are scaled to 8 bits as they come.
    None if it has no such layers."""
    weights = {tensor.name for tensor in graph.graph.initializer}
    products = (node for node in graph.graph.node if node.op_type == "MatMul" and node.input[1] in weights)
    if not (layers := [node.name for node in products if "/blocks." in node.name]):
        return None
    logging.disable(logging.WARNING)  # its advice to preprocess, which is for static quantisation
    try:
        with tempfile.TemporaryDirectory() as folder:
            # With 7 bits for a weight, the sums cannot overflow on CPUs that lack VNNI.
            require("onnxruntime.quantization").quantize_dynamic(
                graph, path := Path(folder, "model.onnx"), ["MatMul"], True, True, nodes_to_quantize=layers
            )
            return require("onnx").load(path)
    finally:
        logging.disable(logging.NOTSET)
