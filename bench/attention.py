"""Checks examples/attention.cu against float64, and times it beside cuDNN as `estoc bench` times a case.

It needs a Hopper GPU, PyTorch and nvcc.
"""

import argparse
import ctypes
import itertools
import math
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from estoc._cli.benchmark.harness import ROTATION_BYTES, median_times
from estoc._cli.benchmark.torch_harness import TorchHarness

HERE = Path(__file__).parent
SHAPES = ["32x4096", "256x512", "128x1024", "8x2048", "40x2048", "12x3001", "16x8192", "8x16384"]


def built_example() -> ctypes.CDLL:
    flags = ["-std=c++20", "-O2", "-gencode=arch=compute_90a,code=sm_90a", "-shared", "-Xcompiler=-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/attention.so"
        subprocess.run(["nvcc", *flags, f"-I{HERE.parent}/include", HERE / "attention.cu", "-o", library], check=True)
        return ctypes.CDLL(library)


def example(library: ctypes.CDLL, causal: bool, arrays: Sequence[Tensor]) -> Tensor:
    _, heads, length, size = arrays[0].shape
    addresses = [ctypes.c_void_p(array.data_ptr()) for array in arrays]
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    library.run_attention(*addresses, heads, length, size, causal, stream)
    return arrays[3]


def cudnn(causal: bool, arrays: Sequence[Tensor]) -> Tensor:
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return scaled_dot_product_attention(arrays[0], arrays[1], arrays[2], is_causal=causal)


def exact_last_head(causal: bool, arrays: Sequence[Tensor]) -> Tensor:
    q, k, v = (array[-1, -1].double() for array in arrays[:3])
    scores = q @ k.T / math.sqrt(q.shape[1])
    if causal:
        scores.masked_fill_(torch.ones_like(scores, dtype=torch.bool).triu_(1), -math.inf)
    return scores.softmax(-1) @ v


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES, help="HEADSxLENGTH")
    parser.add_argument("--library", type=ctypes.CDLL, help="attention.cu, if it is already built")
    options = parser.parse_args()
    library, harness = options.library or built_example(), TorchHarness("cuda:0")
    print(f"{harness.title}, cuDNN {torch.backends.cudnn.version()}")
    print("   shape  size  causal  TFLOP/s  cuDNN  ratio    error  cuDNN's")
    ratios = []
    for shape, size in itertools.product(options.shapes, (64, 128)):
        heads, length = map(int, shape.split("x"))
        count = min(max(math.ceil(ROTATION_BYTES / (6 * heads * length * size)), 2), 64)
        sets = list(torch.randn(count, 4, 1, heads, length, size, device="cuda", dtype=torch.half))
        sets *= math.ceil(8 / count)
        for causal in (False, True):
            forms = {"estoc": partial(example, library, causal), "cuDNN": partial(cudnn, causal)}
            sets[0][3].fill_(math.nan)
            ours, theirs = (form(sets[0]) for form in forms.values())
            torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=2e-3)
            exact = exact_last_head(causal, sets[0])
            errors = [float((each[-1, -1] - exact).norm() / exact.norm()) for each in (ours, theirs)]
            times = median_times({name: harness.timer(form, sets) for name, form in forms.items()})
            rates = [4e-6 * heads * length**2 * size / (1 + causal) / us for us in times.values()]
            ratios.append(rates[0] / rates[1])
            print(
                f"{shape:>8} {size:5} {causal!s:>7} {rates[0]:8.0f} {rates[1]:6.0f} {ratios[-1]:6.3f}",
                *(f"{error:8.1e}" for error in errors),
                flush=True,
            )
    print(f"geometric mean {statistics.geometric_mean(ratios):.3f}, worst {min(ratios):.3f}")


if __name__ == "__main__":
    main()
