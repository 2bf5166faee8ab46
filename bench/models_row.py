"""The process of one row of models.py. It warms up, says so, and waits until it may use the GPU alone."""

import copy
import json
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

import estoc.torch
from models_workloads import Row, Step, input_of, model_of, step_of

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROUND_SECONDS = 0.03


class Variant(NamedTuple):
    step: Step
    region: Callable[[], AbstractContextManager[Any]] = nullcontext


def converted(model: nn.Module) -> nn.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", estoc.torch.ConversionWarning)
        return estoc.torch.convert(copy.deepcopy(model))


def variants_for(row: Row, model: nn.Module, x: Tensor, ways: list[str]) -> dict[str, Variant]:
    """Under `enable` the very same model runs, and the same compiled graph."""
    step = step_of(row, model, x)
    variants = {"plain": Variant(step)}
    if "enable" in ways:
        variants["enable"] = Variant(step, lambda: estoc.torch.enable(DEVICE))
    if "convert" in ways:
        variants["convert"] = Variant(step_of(row, converted(model), x))
    if "backend" in ways and row.mode == "compiled":
        variants["backend"] = Variant(step_of(row, model, x, "estoc"))
    return variants


def seconds_of(variant: Variant, count: int) -> float:
    with variant.region():
        torch.get_device_module(DEVICE).synchronize()
        start = time.perf_counter()
        for _ in range(count):
            variant.step()
        torch.get_device_module(DEVICE).synchronize()
        return (time.perf_counter() - start) / count


def speedups(variants: dict[str, Variant], rounds: int) -> dict[str, float]:
    count = max(1, round(ROUND_SECONDS / seconds_of(variants["plain"], 2)))
    times: dict[str, list[float]] = {name: [] for name in variants}
    for index in range(rounds):
        for name in times if index % 2 else reversed(times):
            times[name].append(seconds_of(variants[name], count))
    plain = statistics.median(times.pop("plain"))
    return {"plain_ms": plain * 1e3} | {way: plain / statistics.median(each) for way, each in times.items()}


@contextmanager
def without_tf32() -> Iterator[None]:
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
    torch.set_float32_matmul_precision(before)


def exact_outcome(row: Row, model: nn.Module, x: Tensor) -> list[Tensor]:
    """In exact float32, or in float64 on the CPU, where PyTorch's own run has no TF32."""
    dtype = torch.float64 if DEVICE == "cpu" else torch.float32
    exact = replace(row, precision="default", mode="eager")
    with without_tf32():
        return step_of(exact, copy.deepcopy(model).to(dtype), x.to(dtype) if x.is_floating_point() else x)()


def errors(actual: list[Tensor], expected: list[Tensor]) -> list[float]:
    """Relative, in norm: of the output, and of all gradients together."""
    misses = torch.stack([(ours - exact).norm() for ours, exact in zip(actual, expected, strict=True)])
    sizes = torch.stack([exact.norm() for exact in expected])
    return [float(misses[0] / sizes[0]), float(misses[1:].norm() / sizes[1:].norm()) if len(expected) > 1 else 0.0]


def measure(row: Row, model: nn.Module, x: Tensor, variants: dict[str, Variant], rounds: int) -> dict[str, float]:
    figures, expected = {}, exact_outcome(row, model, x)
    for name, variant in variants.items():
        with variant.region():
            figures[f"{name}_output_error"], figures[f"{name}_gradient_error"] = errors(variant.step(), expected)
    return {"share": estoc.torch.report().share} | speedups(variants, rounds) | figures


def main() -> None:
    row, rounds, ways = Row(**json.loads(sys.argv[1])), int(sys.argv[2]), sys.argv[3:]
    answers, sys.stdout = sys.stdout, sys.stderr
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high" if row.precision == "high" else "highest")
    model, x = model_of(row, DEVICE), input_of(row, DEVICE)
    variants = variants_for(row, model, x, ways)
    for variant in variants.values():
        with variant.region():
            estoc.torch.precompile(variant.step)
        torch.cuda.empty_cache()  # all rows share the GPU's memory
    print(torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU", file=answers, flush=True)
    if sys.stdin.readline():
        print(json.dumps(measure(row, model, x, variants, rounds)), file=answers, flush=True)


if __name__ == "__main__":
    main()
