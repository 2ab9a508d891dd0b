"""An exported ONNX file: reading the spec in its metadata, and running its networks with ONNX Runtime."""

import json
import os
from base64 import b64decode
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from dinodental.errors import UserError
from dinodental.runtime.second_look import CROP_OUTPUTS, CropBackends
from dinodental.runtime.spec import ModelSpec
from dinodental.runtime.views import Outputs

FORMAT_VERSION = 4
GRAPH_PARTS = ("node", "input", "output", "initializer", "value_info")
# The metadata's key for the second looks' graphs. In the main graph, a program that feeds it `image` alone would fail.
LOOK_GRAPHS = "second_look_graphs"

type Graph = Any  # onnx's ModelProto


def require(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise UserError(f"ONNX files need {module}. Get it with `pip install onnx onnxruntime`.") from None


def is_exported(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".onnx" and not Path(path).is_dir()


def member_prefix(index: int) -> str:
    """What the names of a member's inputs, outputs and nodes start with, in an ensemble's graph."""
    return f"member{index + 1}/"


@dataclass(frozen=True)
class OnnxBackend:
    session: Any

    def __call__(self, image: np.ndarray) -> Outputs:
        values = self.session.run(None, {self.session.get_inputs()[0].name: np.ascontiguousarray(image)})
        names = (output.name.rpartition("/")[2] for output in self.session.get_outputs())
        return dict(zip(names, values, strict=True))

    def concurrently(self, most: int) -> AbstractContextManager[int]:
        return nullcontext(min(most, self.session.get_session_options().intra_op_num_threads or os.cpu_count() or 1))


@dataclass(frozen=True)
class OnnxCropBackend:
    session: Any

    def __call__(self, crops: np.ndarray, boxes: np.ndarray) -> Outputs:
        return dict(zip(CROP_OUTPUTS, self.session.run(CROP_OUTPUTS, {"crops": crops, "found": boxes}), strict=True))


class Exported(NamedTuple):
    spec: ModelSpec
    backends: list[OnnxBackend]  # one for each member
    crop_backends: CropBackends


def _spec_in(metadata: dict[str, Any], path: Path) -> ModelSpec:
    """Versions 1 and 2 lack only keys that have defaults. Version 3 is an ensemble that its first member describes."""
    if metadata["format_version"] > FORMAT_VERSION:
        raise UserError(f"{path}: was written by a newer dinodental. Upgrade to open it.")
    if metadata["format_version"] == 3:
        members = metadata["members"]
        metadata = members[0] | {"flip": all(member["flip"] for member in members), "members": members}
    return ModelSpec.from_json(metadata)


def _member_graph(joined: Graph, index: int) -> Graph:
    member = type(joined)(ir_version=joined.ir_version, opset_import=joined.opset_import)
    for part in GRAPH_PARTS:
        items = getattr(joined.graph, part)
        getattr(member.graph, part).extend(item for item in items if item.name.startswith(member_prefix(index)))
    return member


def _session_starter(path: Path, device: str) -> Callable[[Callable[[], bytes]], Any]:
    runtime = require("onnxruntime")
    runtime.disable_telemetry_events()
    has_cuda = "CUDAExecutionProvider" in runtime.get_available_providers()
    if device not in ("auto", "cpu") and not (device == "cuda" and has_cuda):
        raise UserError(f"--device {device}: an ONNX file runs on cpu, or on cuda with onnxruntime-gpu.")
    providers = ["CUDAExecutionProvider" if has_cuda and device != "cpu" else "CPUExecutionProvider"]
    options, threads = runtime.SessionOptions(), os.environ.get("OMP_NUM_THREADS", "")
    options.log_severity_level = 4
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0  # 0 is one for each core
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # which would starve our other threads

    def start(content: Callable[[], bytes]) -> Any:
        try:  # from bytes, so that the file cannot point to others
            session = runtime.InferenceSession(content(), options, providers)
        except Exception:  # onnxruntime's errors have no common class
            raise UserError(f"{path}: is missing, damaged or not an ONNX file. Export it again.") from None
        session.disable_fallback()  # to another provider, for which alone it would keep a second copy of the file
        session._model_bytes = None
        return session

    return start


def open_exported(path: Path, device: str = "auto") -> Exported:
    start = _session_starter(path, device)
    session = start(path.read_bytes)
    try:
        texts = session.get_modelmeta().custom_metadata_map
        metadata = {key: json.loads(text) for key, text in texts.items()}
        spec = _spec_in(metadata, path)
        counts = {i: len(member.second_look) for i, member in enumerate(spec.members) if member.second_look}
        graphs = {i: [metadata[LOOK_GRAPHS][i][network] for network in range(count)] for i, count in counts.items()}
    except (LookupError, TypeError, ValueError):
        raise UserError(f"{path}: lacks the metadata that `dinodental export` writes. Export it with that.") from None
    crop_backends = {i: [OnnxCropBackend(start(partial(b64decode, text))) for text in own] for i, own in graphs.items()}
    if len(spec.members) == 1:
        return Exported(spec, [OnnxBackend(session)], crop_backends)
    del session  # one session would run every member on every view
    joined = require("onnx").load_from_string(path.read_bytes())
    backends = [OnnxBackend(start(_member_graph(joined, i).SerializeToString)) for i in range(len(spec.members))]
    return Exported(spec, backends, crop_backends)
