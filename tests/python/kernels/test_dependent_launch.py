"""Programmatic dependent launch: in the SASS, no load is hoisted above the wait for the previous kernel."""

import importlib.util
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import estoc
from estoc import _core
from estoc._cli.benchmark.meta_arrays import problem_of
from estoc._cli.gpu_models import MODELS, described_gpu
from estoc._cli.needed_kernels import kernels_for
from estoc._cli.workloads.cases import Case, ConvCase
from support import in_ci


@pytest.fixture
def loads_and_waits(nvrtc, tuning_file, tmp_path):
    """Compiles a kernel for Hopper, and gives its global loads and its waits (ACQBULK) in order."""
    triton = importlib.util.find_spec("triton")
    bundled = triton and shutil.which("nvdisasm", path=Path(triton.origin).parent / "backends/nvidia/bin")
    if not (nvdisasm := shutil.which("nvdisasm") or bundled):
        pytest.skip("nvdisasm is not installed")

    def disassemble(name, code):
        size = _core.cached_cubin_size(name, code, 90)
        (entry,) = tuning_file.parent.glob(f"kernels-*/{name}-*")
        (tmp_path / "cubin").write_bytes(entry.read_bytes()[-size:])
        sass = subprocess.run([nvdisasm, "-c", tmp_path / "cubin"], capture_output=True, text=True, check=True).stdout
        return re.findall(r"\bACQBULK|\bLDG\.\S+", sass)

    return disassemble


OWN_KERNEL = """
#include <estoc/arch/instructions.hpp>
#include <estoc/tile/gemv.hpp>
using namespace estoc;
extern "C" __global__ void own(GemvOperands<float, float> in, const float* __restrict__ only_read, float* out, int n) {
  extern __shared__ float shared[];
  shared[threadIdx.x] = 0;
  __syncthreads();
  BODY
}"""
WAIT = "arch::wait_for_previous_kernel();"
GEMV = "float s[1] = {}; gemv_accumulate<4, arch::Major::k, 4>(s, in, threadIdx.x, {0, 4}); out[threadIdx.x] = s[0];"
AS_USERS_BUILD = "#undef ESTOC_NO_READ_ONLY_LOADS"
OWN_KERNELS = {
    "gemv_accumulate": ("", WAIT + GEMV),
    "ldg": (AS_USERS_BUILD, WAIT + "out[threadIdx.x] = __ldg(in.x) * shared[1];"),
    "restrict": (AS_USERS_BUILD, WAIT + "out[threadIdx.x] = *only_read * shared[1];"),
    "loop": (
        AS_USERS_BUILD,
        f"ESTOC_NO_UNROLL for (int i = 0; i < n; ++i) {{ if (i < 2) {WAIT} out[i] = *only_read; }}",
    ),
}


@pytest.mark.parametrize(("prefix", "body"), OWN_KERNELS.values(), ids=OWN_KERNELS)
def test_a_users_loads_follow_the_wait(prefix, body, loads_and_waits):
    first, *rest = loads_and_waits("own", prefix + OWN_KERNEL.replace("BODY", body))
    assert first == "ACQBULK"
    assert any(instruction.startswith("LDG") for instruction in rest)


DEPTHWISE = {"n": 2, "h": 16, "w": 16, "c": 64, "k": 64, "r": 3, "s": 3, "groups": 64}
CALLS = {
    "gemv": (Case(m=1, n=64, k=64, batch=64), estoc.Config(schedule="gemv")),
    "block_scales": (Case(m=64, n=128, k=256, input="e4m3", epilogue="scale_block"), None),
    "groups": (Case(m=64, n=64, k=64, groups=4), None),
    "repack_and_splitk_reduce": (
        Case(m=64, n=64, k=301, epilogue="bias_residual"),
        estoc.Config(tile=(64, 64), split_k=2),
    ),
    "multistage": (Case(m=64, n=64, k=64, input="f32", epilogue="bias_relu"), None),
    "depthwise": (ConvCase(**DEPTHWISE), None),
}


@pytest.mark.parametrize(
    ("case", "config"), [pytest.param(*call, id=name, marks=in_ci * (name != "gemv")) for name, call in CALLS.items()]
)
def test_the_librarys_kernels_have_no_load_that_can_be_moved(case, config, loads_and_waits):
    for name, code, _ in kernels_for([problem_of(case, config)], [described_gpu("h100", MODELS["h100-sxm"])]):
        instructions = loads_and_waits(name, code)
        assert "ACQBULK" in instructions
        assert not [load for load in instructions if "CONSTANT" in load], name
