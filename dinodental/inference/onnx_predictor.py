"""An exported ONNX file: its metadata, and running it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from torch import Tensor

from dinodental.config import override
from dinodental.defaults import default_config
from dinodental.errors import UserError
from dinodental.inference.familiarity import Familiarity
from dinodental.inference.onnx_graphs import member_of, require
from dinodental.inference.predictor import NetworkPredictor, Outputs
from dinodental.run import RunInfo

FORMAT_VERSION = 2  # version 1 has no plan and no familiarity
ENSEMBLE_VERSION = 3  # of a file with several members, which a reader of version 2 must refuse


def is_exported(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".onnx" and not Path(path).is_dir()


def metadata(cfg: CfgNode, info: RunInfo, familiarity: Familiarity | None) -> dict[str, Any]:
    """All that is needed to use the file. It names no training image."""
    preprocessing = {
        "input": "height x width x 3, RGB, uint8, upright; the model normalises it",
        "resize": "bilinear with antialiasing",
        "short_side": cfg.INPUT.MIN_SIZE_TEST,
        "long_side": cfg.INPUT.MAX_SIZE_TEST,
        "stretch": cfg.INPUT.STRETCH,
        "window": list(cfg.INPUT.CROP.SIZE) if cfg.INPUT.CROP.ENABLED else None,
    }
    return {
        "format_version": FORMAT_VERSION,
        "task": info.task,
        "classes": info.classes,
        "class_ids": info.class_ids,
        "thresholds": info.thresholds,
        "sensitivity": info.sensitivity,
        "most_findings": cfg.TEST.DETECTIONS_PER_IMAGE,
        "preprocessing": preprocessing,
        "plan": {key.lower(): value for key, value in cfg.INPUT.WINDOWS.items()},
        "flip": cfg.TEST.FLIP,
        "frame": list(cfg.TEST.FRAME.BOX) if cfg.TEST.FRAME.ENABLED else None,
        "familiarity": familiarity and familiarity.to_json(),
        "versions": info.versions,
    }


def ensemble_metadata(members: list[dict[str, Any]]) -> dict[str, Any]:
    """The first member's classes and thresholds are the ensemble's."""
    return {"format_version": ENSEMBLE_VERSION, "members": members}


class OnnxPredictor[P](NetworkPredictor[P]):
    """Whoever opens it sets ``fuse``, as the task that ``info`` names has it."""

    def __init__(self, session: Any, own: dict[str, Any], origin: str) -> None:
        self.session = session
        self.info = RunInfo(own["task"], own["classes"], own["class_ids"], 0, {}, [], "", thresholds=own["thresholds"])
        self.info.sensitivity = own["sensitivity"]
        self.familiarity = Familiarity.from_json(own["familiarity"]) if own.get("familiarity") else None
        sizes, self.cfg = own["preprocessing"], default_config()
        keys = {"MIN_SIZE_TEST": sizes["short_side"], "MAX_SIZE_TEST": sizes["long_side"], "STRETCH": sizes["stretch"]}
        keys |= {"CROP.ENABLED": True, "CROP.SIZE": sizes["window"]} if sizes["window"] else {}
        keys |= {f"WINDOWS.{key.upper()}": value for key, value in own.get("plan", {}).items()}
        test = {"DETECTIONS_PER_IMAGE": own["most_findings"], "FLIP": own.get("flip", False)}
        override(self.cfg, {"INPUT": keys, "TEST": test}, origin)
        if own.get("frame"):
            override(self.cfg, {"TEST.FRAME": {"ENABLED": True, "BOX": own["frame"]}}, origin)

    def run(self, image: Tensor) -> Outputs:
        values = self.session.run(
            None, {self.session.get_inputs()[0].name: image.permute(1, 2, 0).contiguous().numpy()}
        )
        names = (output.name.rpartition("/")[2] for output in self.session.get_outputs())
        return dict(zip(names, map(torch.from_numpy, values), strict=True))


def open_exported(path: Path, device: str = "auto") -> list[OnnxPredictor]:
    """The file's network, or each of an ensemble's."""
    runtime = require("onnxruntime")
    runtime.disable_telemetry_events()
    has_cuda = "CUDAExecutionProvider" in runtime.get_available_providers()
    if device not in ("auto", "cpu") and not (device == "cuda" and has_cuda):
        raise UserError(f"--device {device}: an ONNX file runs on cpu, or on cuda with onnxruntime-gpu.")
    providers = ["CUDAExecutionProvider" if has_cuda and device != "cpu" else "CPUExecutionProvider"]
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()

    def start(content: Callable[[], bytes]) -> Any:
        try:  # from bytes, so that the file cannot point to others
            return runtime.InferenceSession(content(), options, providers)
        except Exception:  # onnxruntime's errors have no common class
            raise UserError(f"{path}: is missing, damaged or not an ONNX file. Export it again.") from None

    session = start(path.read_bytes)
    try:
        own = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
        if own["format_version"] > ENSEMBLE_VERSION:
            raise UserError(f"{path}: was written by a newer dinodental. Upgrade to open it.")
        if not own.get("members"):
            return [OnnxPredictor(session, own, str(path))]
        del session
        joined = require("onnx").load_from_string(path.read_bytes())
        return [
            OnnxPredictor(start(member_of(joined, index).SerializeToString), member, str(path))
            for index, member in enumerate(own["members"])
        ]
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{path}: lacks the metadata that `dinodental export` writes. Export it with that.") from None
