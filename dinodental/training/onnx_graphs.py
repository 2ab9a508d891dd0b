"""Changes to exported graphs: an ensemble's members side by side in one, and an encoder in 8 bits."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dinodental.runtime.onnx_backend import GRAPH_PARTS, Graph, member_prefix, require


def side_by_side(members: Sequence[Graph]) -> Graph:
    """One graph, in which each member has an input and outputs of its own, such as ``member1/image``."""
    joined, *others = (require("onnx").compose.add_prefix(own, member_prefix(i)) for i, own in enumerate(members))
    for other in others:
        for part in GRAPH_PARTS:
            getattr(joined.graph, part).extend(getattr(other.graph, part))
    return joined


@dataclass
class _Feed:
    """ONNX Runtime's ``CalibrationDataReader``."""

    images: Iterator[np.ndarray]

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({"image": np.ascontiguousarray(image)} for image in self.images), None)


def linear_layers(graph: Graph) -> list[str]:
    """Those of a transformer encoder's blocks."""
    weights = {tensor.name for tensor in graph.graph.initializer}
    products = (node for node in graph.graph.node if node.op_type == "MatMul" and node.input[1] in weights)
    return [node.name for node in products if "/blocks." in node.name]


def _convolutions(graph: Graph) -> list[str]:
    """Those of the encoder and the neck, and the steps between them. The heads' scores and boxes stay exact."""
    nodes = [node for node in graph.graph.node if node.name.startswith("/backbone/")] or list(graph.graph.node)
    convolutions = [place for place, node in enumerate(nodes) if node.op_type == "Conv"]
    between = nodes[convolutions[0] :] if convolutions else []
    return [node.name for node in between if node.op_type in ("Conv", "Relu", "Add", "Resize")]


def quantised(graph: Graph, inputs: Iterator[np.ndarray]) -> Graph:
    """Rounds a transformer's linear layers to int8, whose inputs are then scaled to 8 bits as they come. Of any other
    encoder it rounds the convolutions, with fixed scales that it takes from these inputs of the network."""
    tools, onnx = require("onnxruntime.quantization"), require("onnx")
    # With 7 bits for a weight, the sums cannot overflow on CPUs that lack VNNI.
    options: dict[str, object] = {"per_channel": True, "reduce_range": True}
    logging.disable(logging.WARNING)  # its advice to preprocess
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            if layers := linear_layers(graph):
                tools.quantize_dynamic(graph, path, ["MatMul"], nodes_to_quantize=layers, **options)
            else:
                onnx.save(graph, source := Path(folder, "fp32.onnx"))
                options |= {"activation_type": tools.QuantType.QUInt8, "nodes_to_quantize": _convolutions(graph)}
                tools.quantize_static(source, path, _Feed(inputs), **options)
            return onnx.load(path)
    finally:
        logging.disable(logging.NOTSET)
