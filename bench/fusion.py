"""Times what lies between large products, on a GPU. docs/performance.md has the method and the figures.

The layer of experts without gradients is a table for `estoc bench`: workloads/experts.csv.
"""

import argparse
import copy
import runpy
import statistics
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import estoc
import estoc.torch
from estoc._cli.benchmark.experts import compiled_layer, layer_operands
from estoc._cli.benchmark.harness import median_times
from estoc._cli.benchmark.torch_harness import TorchHarness
from estoc._cli.workloads.cases import Case
from models_row import ROUND_SECONDS, errors
from models_workloads import Row, input_of, model_of, step_of

RMS_NORM = runpy.run_path(str(Path(__file__).parents[1] / "examples/rms_norm.py"))
SIZE = 4096
Forms = Mapping[str, Callable[..., Any]]
Times = Mapping[str, float]


def randn(*shape: int, scale: float = 1.0) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16).mul_(scale)


def in_graphs(forms: Forms, sets: Sequence[Any]) -> Times:
    """As `estoc bench` times a case."""
    harness = TorchHarness("cuda:0")
    return median_times({name: harness.timer(form, sets) for name, form in forms.items()})


def by_the_clock(steps: Mapping[str, Callable[[], Any]]) -> Times:
    """As models.py times a step, so the host counts."""

    def microseconds(step: Callable[[], Any], count: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            step()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / count * 1e6

    for step in steps.values():
        microseconds(step, 2)
    count = max(1, round(ROUND_SECONDS * 1e6 / microseconds(next(iter(steps.values())), 2)))
    return median_times({name: partial(microseconds, step, count) for name, step in steps.items()})


def with_gradients(function: Callable[..., Tensor], arguments: Mapping[str, Tensor], dy: Tensor | None) -> list[Tensor]:
    result = function(**arguments)
    return [
        result.detach(),
        *torch.autograd.grad(result, [each for each in arguments.values() if each.requires_grad], dy),
    ]


def trained(arguments: Mapping[str, Tensor], dtype: torch.dtype | None = None) -> dict[str, Tensor]:
    return {
        name: each.detach().to(dtype or each.dtype).requires_grad_() if each.is_floating_point() else each
        for name, each in arguments.items()
    }


def beside_compiled(ours: Any, compiled: Any, arguments: Mapping[str, Tensor], dy: Tensor) -> Times:
    steps = {
        name: partial(with_gradients, each, trained(arguments), dy)
        for name, each in (("torch.compile", compiled), ("estoc", ours))
    }
    assert max(errors(*([each.float() for each in step()] for step in steps.values()))) < 0.02
    return by_the_clock(steps)


def primitives() -> Times:
    """Each is timed beside the plain product alone, since a longer run would reach the power limit half way."""

    def product(operands: Any, **keywords: Any) -> Any:
        return estoc.matmul(operands[0], operands[1].T, **keywords)

    def storing(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return partial(product, epilogue=lambda x: {"x": x, "reduced": function(x)})

    order, epilogue = torch.randperm(SIZE, device="cuda"), estoc.epilogue
    forms: Forms = {
        "with row sums of squares": storing(lambda x: epilogue.sum(x * x, axis=-1)),
        "with row maxima": storing(lambda x: epilogue.max(x, axis=-1)),
        "with row logsumexp": storing(lambda x: epilogue.logsumexp(x, axis=-1)),
        "with column sums": storing(lambda x: epilogue.sum(x, axis=-2)),
        "quantized to FP8": partial(
            product, epilogue=lambda x: dict(zip("qs", epilogue.quantize_rows(x), strict=True))
        ),
        "gathered rows": partial(product, rows=order),
        "scattered rows": lambda operands: product(operands, out_rows=order, out=operands[2]),
    }
    sets = [randn(3, SIZE, SIZE) for _ in range(8)]
    pairs = {name: in_graphs({"plain": product, name: form}, sets) for name, form in forms.items()}
    plain = statistics.median(times["plain"] for times in pairs.values())
    return {"plain product": plain} | {name: plain * times[name] / times["plain"] for name, times in pairs.items()}


def quantize_rows() -> Times:
    forms: Forms = {
        "PyTorch's cast, with no scales": lambda x: x.to(torch.float8_e4m3fn),
        "a scale for each row": estoc.quantize_rows,
        "for each 128 columns": partial(estoc.quantize_rows, block=128),
    }
    return in_graphs(forms, [randn(4 * SIZE, 2 * SIZE) for _ in range(2)] * 4)


def rms_norm() -> Times:
    compiled = torch.compile(RMS_NORM["plain"])
    forms: Forms = {
        "torch.compile": lambda given: compiled(*given),
        "estoc": lambda given: RMS_NORM["fused"](*given),
        "with the gain in the weight": lambda given: RMS_NORM["fused"](*given[:3], None, given[4]),
    }
    return in_graphs(forms, [RMS_NORM["arguments"](SIZE, SIZE, "cuda") for _ in range(4)] * 2)


def mlp() -> Times:
    def plain(x: Tensor, w_in: Tensor, w_out: Tensor) -> Tensor:
        return functional.gelu(x @ w_in) @ w_out

    arguments = {
        "x": randn(4 * SIZE, 1024),
        "w_in": randn(SIZE, 1024, scale=1 / 32).T,
        "w_out": randn(1024, SIZE, scale=1 / 64).T,
    }
    return beside_compiled(estoc.torch.mlp, torch.compile(plain), arguments, randn(4 * SIZE, 1024))


def experts() -> Times:
    case = Case(m=SIZE, n=768, k=2048, groups=128, top=8, epilogue="experts")
    return beside_compiled(estoc.torch.moe, compiled_layer(), layer_operands(case, "cuda"), randn(case.m, case.k))


def loss() -> Times:
    def plain(x: Tensor, weight: Tensor, target: Tensor) -> Tensor:
        return functional.cross_entropy((x @ weight.T).to(torch.promote_types(x.dtype, torch.float32)), target)

    classes = 128256
    arguments = {
        "x": randn(SIZE, SIZE),
        "weight": randn(classes, SIZE, scale=0.02),
        "target": torch.randint(classes, (SIZE,), device="cuda"),
    }
    exact = with_gradients(plain, trained(arguments, torch.float64), None)
    forms: Forms = {"torch.compile": torch.compile(plain), "estoc": estoc.torch.linear_cross_entropy}
    steps = {name: partial(with_gradients, form, trained(arguments), None) for name, form in forms.items()}
    for name, step in steps.items():
        misses = ", ".join(
            f"{(ours - each).norm() / each.norm():.2e}" for ours, each in zip(step(), exact, strict=True)
        )
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        step()
        peak = torch.cuda.max_memory_allocated() - before
        print(f"  {name}: {peak / 1e9:.3f} GB; errors of the loss, dx and dweight {misses}")
    return by_the_clock(steps)


def qwen3_moe(step: str) -> Times:
    row = Row("", "qwen3_moe", "2x2048", step, "bf16", "contiguous", "eager")
    model, tokens = model_of(row, "cuda"), input_of(row, "cuda")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", estoc.torch.ConversionWarning)
        converted = estoc.torch.convert(copy.deepcopy(model))
    steps = {"transformers": step_of(row, model, tokens), "convert": step_of(row, converted, tokens)}
    differences = errors(*([each.float() for each in run()] for run in steps.values()))
    print(f"  transformers {version('transformers')}, with {model.config._experts_implementation}")
    print("  the logits differ by {:.1e}, and the gradients by {:.1e}".format(*differences))
    return by_the_clock(steps)


PARTS: dict[str, Callable[[], Times]] = {
    **{part.__name__: part for part in (primitives, quantize_rows, rms_norm, mlp, experts, loss)},
    "prefill": partial(qwen3_moe, "infer"),
    "training": partial(qwen3_moe, "train"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    names = parser.parse_args().parts or PARTS
    print(TorchHarness("cuda:0").title)
    for name in names:
        print(name)
        torch.manual_seed(0)
        times = PARTS[name]()
        for form, microseconds in times.items():
            print(f"  {form:32} {microseconds:9.1f} us {next(iter(times.values())) / microseconds:6.3f}x", flush=True)
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
