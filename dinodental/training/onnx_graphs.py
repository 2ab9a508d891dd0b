"""Changes to exported graphs: an ensemble's members side by side in one, and an encoder in 8 bits."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

from dinodental.runtime.onnx_backend import GRAPH_PARTS, Graph, member_prefix, require


def side_by_side(members: Sequence[Graph]) -> Graph:
    """One graph, in which each member has an input and outputs of its own, such as ``member1/image``."""
    joined, *others = (require("onnx").compose.add_prefix(own, member_prefix(i)) for i, own in enumerate(members))
    for other in others:
        for part in GRAPH_PARTS:
            getattr(joined.graph, part).extend(getattr(other.graph, part))
    return joined


def quantised(graph: Graph) -> Graph | None:
    """Rounds the linear layers of the encoder's blocks to int8, or gives None if it has no such layers.

    Their inputs are scaled to 8 bits as they come.
    """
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
