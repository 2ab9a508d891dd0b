"""A model as one ONNX file, which is written only if it gives PyTorch's results."""

import io
import json
import warnings
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dinodental.console import say, track
from dinodental.data.drawn import draw_mouth
from dinodental.errors import UserError
from dinodental.files import replacing
from dinodental.images.reading import resize
from dinodental.inference.model import Model
from dinodental.modeling.backend import TorchBackend
from dinodental.modeling.lesion_network import TorchCropBackend
from dinodental.modeling.tracing import OPSET, traceable
from dinodental.run import installed_versions
from dinodental.runtime.onnx_backend import FORMAT_VERSION, LOOK_GRAPHS, Graph, open_exported, require
from dinodental.runtime.second_look import CROP, CROP_OUTPUTS, CropBackend
from dinodental.runtime.spec import MemberSpec, ModelSpec
from dinodental.runtime.views import FEATURES, Outputs
from dinodental.training.onnx_graphs import quantised, side_by_side

PIXELS, SCORE = 1.0, 0.01  # by which the two may differ
MAX_BYTES = 2**31 - 2**24  # of the graphs in one file, which is protobuf's limit less room for the metadata
SUREST, AGREEING = 20, 0.9  # findings that are checked, and the share that must agree: near-ties fall either way


class Flat(nn.Module):
    """Takes one (H, W, 3) uint8 RGB image, and gives plain tensors."""

    def __init__(self, backend: TorchBackend) -> None:
        super().__init__()
        self.network, self.tensors = backend.network, backend.tensors

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.tensors(image.permute(2, 0, 1).float()).values())


def _probes(member: MemberSpec) -> list[np.ndarray]:
    """Drawn mouths at three shapes, and an image with nothing to find. Only the first is traced.

    The last has a grain: in a blank one, all places would tie, and each runtime would keep others.
    """
    side, rng = min(member.preprocessing.short_side, 512), np.random.default_rng(0)
    sizes = [(side + 46, side + 7), (side * 3 // 2, side), (side - 11, side + 70)]
    grain = np.random.default_rng(1).integers(0, 32, (side, side, 3), np.uint8)
    return [*(resize(draw_mouth(rng, True)[0], size) for size in sizes), grain]


def agree(ours: Outputs, theirs: Outputs) -> bool:
    if not np.allclose(ours[FEATURES], theirs[FEATURES], atol=SCORE):
        return False
    if "boxes" not in ours:
        return all(a.shape == theirs[key].shape and np.abs(a - theirs[key]).max() <= SCORE for key, a in ours.items())
    for a, b in ((ours, theirs), (theirs, ours)):
        surest = np.argsort(-a["scores"], kind="stable")[:SUREST]
        same = a["labels"][surest, None] == b["labels"]
        for key in a.keys() - {"labels", FEATURES}:
            gaps = np.abs(a[key][surest, None] - b[key])
            same &= gaps.max(tuple(range(2, gaps.ndim))) <= (PIXELS if key == "boxes" else SCORE)
        if same.any(1).sum() < AGREEING * len(surest):
            return False
    return True


def _trace(network: nn.Module, inputs: Outputs, outputs: Sequence[str], axes: dict[str, Any], subject: str) -> Graph:
    buffer = io.BytesIO()
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad(), traceable(network):
            torch.onnx.export(
                network,
                tuple(map(torch.tensor, inputs.values())),
                buffer,  # type: ignore[arg-type]
                input_names=list(inputs),
                output_names=outputs,
                dynamic_axes=axes,
                opset_version=OPSET,
                dynamo=False,  # which cannot follow Detectron2's R-CNN
            )
    except (RuntimeError, TypeError, AssertionError) as error:
        raise UserError(f"{subject} cannot be exported ({str(error).splitlines()[0][:150]}).") from error
    graph = require("onnx").load_from_string(buffer.getvalue())
    for node in graph.graph.node:
        node.doc_string = ""  # which holds this machine's paths
    return graph


def _graph(backend: TorchBackend, image: np.ndarray, outputs: Outputs, subject: str) -> Graph:
    """``outputs`` are the backend's for that image."""
    axes: dict[str, Any] = {name: {0: "findings"} for name in outputs.keys() - {FEATURES, "probabilities"}}
    if "probabilities" in outputs and outputs["probabilities"].ndim == 3:
        axes["probabilities"] = {1: "height", 2: "width"}
    axes["image"] = {0: "height", 1: "width"}
    return _trace(Flat(backend).eval(), {"image": image}, list(outputs), axes, subject)


def _crop_probe(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Drawn mouths as crops, and a box in each."""
    rng = np.random.default_rng(count)
    crops = np.stack([resize(draw_mouth(rng, True)[0], (CROP, CROP)) for _ in range(count)])
    return crops, (CROP / 2 + rng.uniform(4, CROP / 4, (count, 4)) * [-1, -1, 1, 1]).astype(np.float32)


def _look_graph(backend: CropBackend, subject: str) -> str:
    """One network of a second look, as the metadata holds it."""
    assert isinstance(backend, TorchCropBackend)
    inputs = dict(zip(("crops", "found"), _crop_probe(2), strict=True))
    axes = {name: {0: "lesions"} for name in (*inputs, *CROP_OUTPUTS)}
    return b64encode(_trace(backend.network, inputs, CROP_OUTPUTS, axes, subject).SerializeToString()).decode()


def _content(spec: ModelSpec, graphs: Sequence[Graph], looks: Sequence[list[str]], run: Path) -> bytes:
    if sum(graph.ByteSize() for graph in graphs) + sum(map(len, chain(*looks))) > MAX_BYTES:
        raise UserError(f"{run}: its runs are above the 2 GB of one ONNX file. Export each of them, or fewer.")
    graph = side_by_side(graphs) if len(graphs) > 1 else graphs[0]
    metadata = {"format_version": FORMAT_VERSION, **spec.to_json(), "versions": installed_versions()}
    if any(looks):
        metadata[LOOK_GRAPHS] = looks
    require("onnx").helper.set_model_props(graph, {key: json.dumps(value) for key, value in metadata.items()})
    return graph.SerializeToString()


def _check(file: Path, model: Model, expected: Sequence[list[Outputs]], subject: str, exact: bool) -> None:
    """Requires each member to run on its probes, and if ``exact`` to give the expected outputs."""
    spec, backends, crop_backends = open_exported(file, "cpu")
    for pair in chain(*(zip(model.crop_backends[i], own, strict=True) for i, own in crop_backends.items())):
        ours, theirs = (own(*_crop_probe(3)) for own in pair)
        if any(np.abs(ours[key] - theirs[key]).max() > (PIXELS if key == "boxes" else SCORE) for key in ours):
            raise UserError(f"{subject}: its second look as ONNX does not give PyTorch's result. Nothing was written.")
    for member, backend, outputs in zip(spec.members, backends, expected, strict=True):
        for image, wanted in zip(_probes(member), outputs, strict=True):
            failure = f"{subject} as ONNX does not give PyTorch's result at {image.shape[1]} x {image.shape[0]}"
            try:
                found = backend(image)
            except Exception as error:  # onnxruntime's errors have no common class
                raise UserError(f"{failure}, but an error. Nothing was written.") from error
            if exact and not agree(wanted, found):
                raise UserError(f"{failure}. Nothing was written.")


def _inputs_of(model: Model, member: int, images: Sequence[Path], run: Path) -> Iterator[np.ndarray]:
    """What that member's network is shown of the images."""
    if not images:
        raise UserError(f"--int8: needs images like those that {run} was trained on. Give their set with --data.")
    shown: list[np.ndarray] = []

    def recording(pixels: np.ndarray) -> Outputs:
        shown.append(pixels)
        return model.backends[member](pixels)

    spec = model.spec.model_copy(update={"members": model.spec.members[member : member + 1]}).with_second_look(None)
    alone = replace(model.with_spec(spec), backends=[recording])
    for path in track(images, "Calibrating"):
        alone.predict(path)
        yield from shown
        shown.clear()


def write_onnx(model: Model, run: Path, out: Path, int8: bool, images: Sequence[Path] = ()) -> None:
    """``images`` are training images, on which the int8 of a convolutional encoder is calibrated."""
    require("onnx"), require("onnxruntime")
    subject = f"{run}: {model.info.recipe['model']} on {model.info.recipe['encoder']}"
    graphs, expected = [], []
    for member, backend in zip(model.spec.members, model.backends, strict=True):
        assert isinstance(backend, TorchBackend)
        backend.cfg.SOLVER.AMP.ENABLED = False
        expected.append(list(map(backend, probes := _probes(member))))
        graphs.append(_graph(backend, probes[0], expected[-1][0], subject))
    looks = [[_look_graph(own, subject) for own in model.crop_backends.get(i, ())] for i in range(len(graphs))]
    with replacing(out) as temporary:
        temporary.write_bytes(_content(model.spec, graphs, looks, run))
        _check(temporary, model, expected, subject, exact=True)
        if int8:
            graphs = [quantised(own, _inputs_of(model, member, images, run)) for member, own in enumerate(graphs)]
            temporary.write_bytes(_content(model.spec, graphs, looks, run))
            _check(temporary, model, expected, subject, exact=False)
    rounded = "Its int8 layers move the scores a little."
    exact = f"It gives PyTorch's fp32 results at {len(expected[0])} sizes."
    say(f"Wrote {out} ({out.stat().st_size / 1e6:.0f} MB). {rounded if int8 else exact}")
