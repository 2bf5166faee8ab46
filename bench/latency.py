"""What a call costs the host: compiling a kernel, loading one from the disk cache, and an eager launch."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import torch

import estoc

# Without a C, each gets a kernel of its own.
SHAPES = [
    (1024, 1024, 1024),
    (4096, 4096, 4096),
    (512, 6144, 4096),
    (512, 28672, 4096),
    (512, 4096, 4096),
    (16, 4096, 4096),
]


def first_calls() -> None:
    torch.zeros(1, device="cuda")
    for with_c in (False, True):
        for m, n, k in SHAPES:
            a, b, d = (torch.zeros(shape, device="cuda", dtype=torch.bfloat16) for shape in ((m, k), (n, k), (m, n)))
            torch.cuda.synchronize()
            start = time.perf_counter()
            estoc.matmul(a, b.T, c=d if with_c else None, out=d)
            print(f"{(time.perf_counter() - start) * 1e3:.1f}", end=" ")
    print("ms; the first also loads NVRTC, and the second half have a C")


def eager_us(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(31):
        for name, call in calls.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(200):
                call()
            times[name].append((time.perf_counter() - start) / 200 * 1e6)
    return {name: round(statistics.median(values), 1) for name, values in times.items()}


def main() -> None:
    print(torch.cuda.get_device_name())
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty cache", "full cache"):
            print(f"first calls, {state}:", end=" ", flush=True)
            environment = os.environ | {"ESTOC_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
            subprocess.run([sys.executable, __file__, "--first-calls"], env=environment, check=True)
    a, b, d = (torch.zeros(64, 64, device="cuda", dtype=torch.bfloat16) for _ in range(3))
    calls: dict[str, Callable[[], object]] = {
        "estoc.matmul": lambda: estoc.matmul(a, b),
        "torch.matmul": lambda: torch.matmul(a, b),
        "estoc.matmul(out=)": lambda: estoc.matmul(a, b, out=d),
        "torch.matmul(out=)": lambda: torch.matmul(a, b, out=d),
    }
    print("eager call of 64 x 64 x 64, in microseconds:", eager_us(calls))


if __name__ == "__main__":
    first_calls() if "--first-calls" in sys.argv else main()
