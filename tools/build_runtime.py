#!/usr/bin/env python
"""Builds the light wheel into a folder, by default ``dist``: ``tools/build_runtime.py [FOLDER]``.

It is the same package under the name ``dinodental-runtime``. It leaves out the requirements that only training and
scoring have, and the shipped runs' weights, which only training reads.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = ("dinodental", "configs", "projects", "setup.py", "README.md", "LICENSE")


def runtime_project(text: str) -> str:
    """Rewrites the text of ``pyproject.toml`` for the light wheel."""
    content = tomllib.loads(text)
    project, heavy = content["project"], content["tool"]["dinodental"]["not-in-runtime"]
    light = [line for line in project["dependencies"] if re.split(r"[^\w-]", line)[0] not in heavy]
    requirements = json.dumps(light + project["optional-dependencies"]["onnx"])
    text = re.sub(r"(?ms)^dependencies = \[.*?^\]", f"dependencies = {requirements}", text)
    text = re.sub(r"(?ms)^\[project\.optional-dependencies\].*?(?=^\[)", "", text)
    return text.replace('name = "dinodental"', 'name = "dinodental-runtime"', 1)


def build(out: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in SOURCES:
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copyfile)(ROOT / name, Path(folder, name))
        for weights in Path(folder).glob("dinodental/pretrained/*/*.safetensors"):
            weights.unlink()
        project = runtime_project((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
        Path(folder, "pyproject.toml").write_text(project, encoding="utf-8")
        subprocess.run([sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", out, folder], check=True)


if __name__ == "__main__":
    build(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "dist")
