"""Every model on the pretend GPU of ``device.py``. ``scenarios.py`` does the work, in a process of its own."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import REPOSITORY
from training.steps import MODELS

HERE = Path(__file__).parent
TORCH = "2.10"  # whose private interfaces the pretend GPU is written against


def cuda_stubs():
    """The compiled library, which is kept in build/ for the next time."""
    source, package, prefix = HERE / "cuda_stubs.cpp", Path(torch.__file__).parent, Path(sys.base_prefix)
    digest = hashlib.sha256(source.read_bytes() + f"{package} {torch.__version__}".encode()).hexdigest()
    library = REPOSITORY / "build" / f"cuda_stubs-{digest[:12]}.so"
    if library.exists():
        return library
    if not shutil.which("c++"):
        pytest.skip("the pretend GPU needs a C++ compiler")
    library.parent.mkdir(exist_ok=True)
    partial = library.with_suffix(f".{os.getpid()}")
    command = ["c++", "-std=c++17", "-shared", "-fPIC", source, "-o", partial]
    for root in (package, prefix):  # a wheel has its headers and libraries in the package, and conda in the prefix
        command += [f"-I{root}/include", f"-L{root}/lib", f"-Wl,-rpath,{root}/lib"]
    done = subprocess.run([*command, "-lc10", "-ltorch_cpu"], capture_output=True, text=True)
    if done.returncode:
        pytest.skip(f"the pretend GPU cannot be compiled here: {done.stderr[:300]}")
    return partial.replace(library)


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    """``outcome(name)`` is what that scenario returned."""
    if sys.platform != "linux" or torch.backends.cuda.is_built() or not torch.__version__.startswith(f"{TORCH}."):
        pytest.skip(f"the pretend GPU needs Linux and a CPU build of PyTorch {TORCH}, and this is {torch.__version__}")
    folder = tmp_path_factory.mktemp("pretend_gpu")
    script = f"import ctypes; ctypes.CDLL({str(cuda_stubs())!r}); import pretend_gpu.scenarios"
    paths = os.pathsep.join(filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-c", script, folder], env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    results = json.loads((folder / "results.json").read_text())

    def of(name):
        assert "error" not in results[name], results[name]["error"]
        return results[name]

    return of


def test_it_refuses_what_a_gpu_refuses_and_counts_waits(outcome):
    assert outcome("faults") == {"refused": ["RuntimeError", "TypeError", "RuntimeError"], "waits": 5}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_trains_validates_resumes_and_predicts_as_on_a_cpu(outcome, name):
    first, on_t4 = outcome(name)["steps"]
    assert first["device"] == on_t4["device"] == "cuda" and first["grad_norm"] > 0 and on_t4["grad_norm"] > 0
    if name in ("cascade-rcnn", "retinanet"):  # whose configs turn mixed precision off
        assert set(first["types"] + on_t4["types"]) <= {"torch.float32"} and on_t4["scale"] == 1
    else:
        assert "torch.bfloat16" in first["types"] and first["scale"] == 1
        assert "torch.float16" in on_t4["types"] and on_t4["scale"] > 1


def test_the_fast_recipe_learns_from_a_teacher(outcome):
    assert outcome("distilled")["device"] == "cuda" and outcome("distilled")["grad_norm"] > 0


def test_the_second_look_trains_and_predicts_as_on_a_cpu(outcome):
    assert outcome("looked twice")["device"] == "cuda"


def test_caries_detr_waits_fewer_than_30_times_a_step(outcome):
    for step in (outcome("waits"), outcome("caries-detr")["steps"][0]):
        assert 0 < sum(step["waits"].values()) < 30, step["waits"]


def test_gradients_that_overflow_fp16_get_a_smaller_scale_and_lose_no_step(outcome):
    t4, cpu = outcome("large gradients").values()
    assert 1 < t4["scale"] < 2**16 and t4["warnings"] == ""
    assert t4["grad_norm"] == pytest.approx(cpu["grad_norm"], rel=0.01)


@pytest.mark.parametrize("name", ["large classifier", "large detector"])
def test_an_encoder_that_overflows_fp16_goes_on_in_fp32_and_says_so(outcome, name):
    t4, cpu = outcome(name).values()
    assert t4["warnings"].count("goes on in fp32") == 1 and t4["scale"] == 1
    assert (t4["total_loss"], t4["grad_norm"]) == pytest.approx((cpu["total_loss"], cpu["grad_norm"]), rel=1e-3)
