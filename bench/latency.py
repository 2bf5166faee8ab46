"""What a call costs the host: compiling a kernel, loading one from the cache, an eager launch, and a cold start."""

import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial

import torch

import estoc
import estoc.torch

# Each of these needs a different kernel, so each first call compiles or loads one.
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


def eager_us(calls: Mapping[str, Callable[[], object]], rounds: int = 31) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(200):
                call()
            times[name].append((time.perf_counter() - start) / 200 * 1e6)
    return {name: round(statistics.median(values), 1) for name, values in times.items()}


def first_training_step() -> None:
    """Of ResNet-50, with the operators of `enable` already compiled."""
    model = importlib.import_module("torchvision.models").resnet50().to("cuda", memory_format=torch.channels_last)
    images = torch.randn(64, 3, 224, 224, device="cuda").contiguous(memory_format=torch.channels_last)

    def step() -> None:
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(images).float().square().mean()
        loss.backward()
        torch.cuda.synchronize()

    estoc.torch.enable()
    start = time.perf_counter()
    estoc.torch.precompile(step)
    prepared = time.perf_counter()
    step()
    print(f"{prepared - start:.1f} s in precompile, and {time.perf_counter() - prepared:.2f} s for the next step")


def tiny_layer_calls() -> dict[str, Callable[[], object]]:
    calls: dict[str, Callable[[], object]] = {}
    for name, layer, shape, memory_format in (
        ("linear", torch.nn.Linear(64, 64), (8, 64), torch.contiguous_format),
        ("convolution", torch.nn.Conv2d(64, 64, 3, padding=1), (1, 64, 8, 8), torch.contiguous_format),
        ("channels-last convolution", torch.nn.Conv2d(64, 64, 3, padding=1), (1, 64, 8, 8), torch.channels_last),
    ):
        layer.to("cuda", torch.bfloat16, memory_format=memory_format)
        x = torch.randn(shape, device="cuda", dtype=torch.bfloat16).contiguous(memory_format=memory_format)
        dy = torch.randn_like(layer(x.requires_grad_()))

        def infer(layer: torch.nn.Module = layer, x: torch.Tensor = x) -> None:
            with torch.no_grad():
                layer(x)

        def train(layer: torch.nn.Module = layer, x: torch.Tensor = x, dy: torch.Tensor = dy) -> None:
            torch.autograd.grad(layer(x), (x, layer.weight, layer.bias), dy)

        calls |= {f"{name}, inference": infer, f"{name}, training": train}
    return calls


def tiny_layers() -> None:
    calls = tiny_layer_calls()
    plain, enabled = [], []
    for _ in range(15):
        plain.append(eager_us(calls, rounds=1))
        with estoc.torch.enable():
            enabled.append(eager_us(calls, rounds=1))
    for name in calls:
        ours, theirs = (statistics.median(times[name] for times in side) for side in (enabled, plain))
        print(f"a tiny {name}: {ours:.1f} us under enable, {theirs:.1f} us in PyTorch")


def compiled_layers(count: int = 32) -> None:
    for bias in (False, True):
        layers = (torch.nn.Linear(256, 256, bias, "cuda", torch.bfloat16) for _ in range(count))
        model, x = torch.nn.Sequential(*layers), torch.zeros(128, 256, device="cuda", dtype=torch.bfloat16)
        calls = {name: partial(torch.compile(model, backend=name), x) for name in ("estoc", "inductor")}
        with torch.no_grad():
            times = {name: round(us / count, 1) for name, us in eager_us(calls, rounds=5).items()}
        print(f"each of {count} compiled linear layers, {'with' if bias else 'without'} a bias:", times)


def main() -> None:
    print(torch.cuda.get_device_name())
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty cache", "full cache"):
            print(f"first calls, {state}:", end=" ", flush=True)
            environment = os.environ | {"ESTOC_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
            subprocess.run([sys.executable, __file__, "--first-calls"], env=environment, check=True)
    with tempfile.TemporaryDirectory() as cache:
        print("ResNet-50's first training step, empty cache:", end=" ", flush=True)
        environment = os.environ | {"ESTOC_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        subprocess.run([sys.executable, __file__, "--first-step"], env=environment, check=True)
    tiny_layers()
    compiled_layers()
    a, b, d = (torch.zeros(64, 64, device="cuda", dtype=torch.bfloat16) for _ in range(3))
    calls: dict[str, Callable[[], object]] = {
        "estoc.matmul": lambda: estoc.matmul(a, b),
        "torch.matmul": lambda: torch.matmul(a, b),
        "estoc.matmul(out=)": lambda: estoc.matmul(a, b, out=d),
        "torch.matmul(out=)": lambda: torch.matmul(a, b, out=d),
    }
    print("eager call of 64 x 64 x 64, in microseconds:", eager_us(calls))


if __name__ == "__main__":
    {"--first-calls": first_calls, "--first-step": first_training_step}.get(sys.argv[-1], main)()
