"""A model as one ONNX file, which is written only if it gives PyTorch's results."""

import io
import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dinodental.console import say
from dinodental.data.drawn import draw_mouth
from dinodental.errors import UserError
from dinodental.files import replacing
from dinodental.images.reading import resize
from dinodental.inference.model import Model
from dinodental.inference.onnx_graphs import Graph, quantised, require, side_by_side
from dinodental.inference.onnx_predictor import ensemble_metadata, metadata, open_exported
from dinodental.inference.predictor import FEATURES, Outputs
from dinodental.inference.torch_predictor import TorchPredictor
from dinodental.modeling.tracing import OPSET, traceable

PIXELS, SCORE = 1.0, 0.01  # by which the two may differ
MAX_BYTES = 2**31 - 2**24  # of the graphs in one file, which is protobuf's limit less room for the metadata
SUREST, AGREEING = 20, 0.9  # findings that are checked, and the share that must agree: near-ties fall either way


class Flat(nn.Module):
    """One (H, W, 3) uint8 RGB image in, and plain tensors out."""

    def __init__(self, predictor: TorchPredictor) -> None:
        super().__init__()
        self.network, self.outputs = predictor.network, predictor.outputs

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.outputs(image.permute(2, 0, 1).float()).values())


def _probes(model: Model) -> list[Tensor]:
    """Drawn mouths at three shapes, and a blank. Only the first is traced."""
    side, rng = min(model.cfg.INPUT.MIN_SIZE_TEST, 512), np.random.default_rng(0)
    sizes = [(side + 46, side + 7), (side * 3 // 2, side), (side - 11, side + 70)]
    images = [*(resize(draw_mouth(rng, True)[0], size) for size in sizes), np.zeros((side, side, 3), np.uint8)]
    return [torch.tensor(image).permute(2, 0, 1) for image in images]


def agree(ours: dict[str, Tensor], theirs: dict[str, Tensor]) -> bool:
    if not torch.allclose(ours[FEATURES], theirs[FEATURES], atol=SCORE):
        return False
    if "boxes" not in ours:
        return all(
            a.shape == b.shape and (a - b).abs().max() <= SCORE
            for a, b in zip(ours.values(), theirs.values(), strict=True)
        )
    for a, b in ((ours, theirs), (theirs, ours)):
        surest = a["scores"].argsort(descending=True, stable=True)[:SUREST]
        same = a["labels"][surest, None] == b["labels"]
        for key in a.keys() - {"labels", FEATURES}:
            gap = (a[key][surest, None] - b[key]).abs()[..., None].flatten(2).amax(2)
            same &= gap <= (PIXELS if key == "boxes" else SCORE)
        if same.any(1).sum() < AGREEING * len(surest):
            return False
    return True


def _trace(model: Model, image: Tensor, names: list[str]) -> bytes:
    plane = {1: "height", 2: "width"} if model.task == "semantic" else {}
    axes: dict[str, Any] = {
        name: plane if name == "probabilities" else {0: "findings"} for name in names if name != FEATURES
    }
    assert isinstance(model.base, TorchPredictor)
    buffer, example = io.BytesIO(), image.permute(1, 2, 0).contiguous()
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), traceable(flat := Flat(model.base).eval()):
        torch.onnx.export(
            flat,
            (example,),
            buffer,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=names,
            dynamic_axes={"image": {0: "height", 1: "width"}, **axes},
            opset_version=OPSET,
            dynamo=False,  # which cannot follow Detectron2's R-CNN
        )
    return buffer.getvalue()


def _subject(model: Model) -> str:
    return f"{model.info.recipe['model']} on {model.info.recipe['encoder']}"


def _graph(model: Model, run: Path, names: list[str]) -> Graph:
    try:
        graph = require("onnx").load_from_string(_trace(model, _probes(model)[0], names))
    except (RuntimeError, TypeError, AssertionError) as error:
        raise UserError(f"{run}: {_subject(model)} cannot be exported ({str(error).splitlines()[0][:150]}).") from error
    for node in graph.graph.node:
        node.doc_string = ""  # which holds this machine's paths
    return graph


def _content(members: Sequence[Model], graphs: Sequence[Graph], run: Path) -> bytes:
    if sum(graph.ByteSize() for graph in graphs) > MAX_BYTES:
        raise UserError(f"{run}: its runs are above the 2 GB of one ONNX file. Export each of them, or fewer.")
    own = [metadata(member.cfg, member.info, member.familiarity) for member in members]
    graph, described = (side_by_side(graphs), ensemble_metadata(own)) if len(own) > 1 else (graphs[0], own[0])
    require("onnx").helper.set_model_props(graph, {key: json.dumps(value) for key, value in described.items()})
    return graph.SerializeToString()


def _check(file: Path, members: Sequence[Model], expected: Sequence[list[Outputs]], run: Path, exact: bool) -> None:
    """That each member runs on its probes, and if ``exact`` that it gives the expected outputs."""
    for member, exported, outputs in zip(members, open_exported(file, "cpu"), expected, strict=True):
        for image, wanted in zip(_probes(member), outputs, strict=True):
            size = f"{image.shape[2]} x {image.shape[1]}"
            failure = f"{run}: as ONNX, {_subject(member)} does not give PyTorch's result at {size}"
            try:
                found = exported.run(image)
            except Exception as error:  # onnxruntime's errors have no common class
                raise UserError(f"{failure}, but an error. Nothing was written.") from error
            if exact and not agree(wanted, found):
                raise UserError(f"{failure}. Nothing was written.")


def write_onnx(members: Sequence[Model], run: Path, out: Path, int8: bool) -> None:
    """Of one model, or of an ensemble's members, the first of which has the ensemble's thresholds."""
    require("onnx"), require("onnxruntime")
    for member in members:
        member.cfg.SOLVER.AMP.ENABLED = False
    expected = [list(map(member.base.run, _probes(member))) for member in members]
    graphs = [_graph(member, run, list(outputs[0])) for member, outputs in zip(members, expected, strict=True)]
    with replacing(out) as temporary:
        temporary.write_bytes(_content(members, graphs, run))
        _check(temporary, members, expected, run, exact=True)
        if int8:
            if None in (graphs := list(map(quantised, graphs))):
                raise UserError(f"--int8: is for transformers, and {run} has another encoder. Leave it out.")
            temporary.write_bytes(_content(members, graphs, run))
            _check(temporary, members, expected, run, exact=False)
    rounded = "Its int8 layers move the scores a little: `evaluate` tells what that costs on your images."
    exact = f"It gives PyTorch's fp32 results at {len(expected[0])} sizes."
    say(f"Wrote {out} ({out.stat().st_size / 1e6:.0f} MB). {rounded if int8 else exact}")
