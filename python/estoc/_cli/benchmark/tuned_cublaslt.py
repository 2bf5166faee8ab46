"""Every algorithm that cuBLASLt offers for a product. PyTorch runs only the first, which is not always the fastest."""

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_int, c_int64, c_size_t, c_uint64, c_void_p
from functools import cache, partial
from typing import Any

import torch

from estoc._cli.benchmark.harness import Product
from estoc._cli.benchmark.operands import Operands
from estoc._cli.workloads.cases import AnyCase, Case

_MOST_ALGORITHMS = 16
_WORKSPACE_BYTES = 128 << 20

# The values of cublasLt.h and library_types.h.
_TYPES = {torch.float32: 0, torch.float64: 1, torch.float16: 2, torch.bfloat16: 14, torch.float8_e4m3fn: 28}
_COMPUTE_TYPES = {"f16": 68, "bf16": 68, "e4m3": 68, "f32": 68, "f64": 70, "tf32": 77}
_TRANSPOSE_A, _TRANSPOSE_B, _SCALE_A, _SCALE_B = 3, 4, 17, 18
_BATCH_COUNT, _BATCH_STRIDE = 5, 6
_MAX_WORKSPACE_BYTES = 1


class _HeuristicResult(ctypes.Structure):
    _fields_ = (("algorithm", c_uint64 * 8), ("workspace_bytes", c_size_t), ("rest", c_int * 6))


@cache
def _library() -> ctypes.CDLL:
    """The one that PyTorch has loaded."""
    return ctypes.CDLL(f"libcublasLt.so.{str(torch.version.cuda).partition('.')[0]}")


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), f"cublasLt{name}")(*arguments):
        raise RuntimeError(f"cublasLt{name} returned {status}")


def _set(kind: str, descriptor: c_void_p, attribute: int, value: Any) -> None:
    _call(f"{kind}SetAttribute", descriptor, attribute, byref(value), c_size_t(ctypes.sizeof(value)))


def _pointer(tensor: Any) -> c_void_p:
    return c_void_p(tensor.data_ptr())


def has_tuned_cublaslt(case: AnyCase) -> bool:
    """With other scales than a tensor's, cuBLASLt offers one algorithm, which PyTorch runs."""
    return (
        isinstance(case, Case)
        and case.input in _COMPUTE_TYPES
        and case.epilogue in (("scale_tensor",) if case.is_fp8 else ("none", "accumulate", "gram"))
        and case.layout[2:] != "c"
        and case.output in ("f16", "bf16", "f32", "f64")
        and not (case.weights or case.groups or case.top)
    )


@contextmanager
def offered_algorithms(case: Case, operands: Operands) -> Iterator[dict[str, Product]]:
    """cuBLASLt is column-major, so it computes the transposed product, b first. Graphs must end with this context."""
    with ExitStack() as cleanup:

        def create(kind: str, *arguments: Any) -> c_void_p:
            descriptor = c_void_p()
            _call(f"{kind}Create", byref(descriptor), *arguments)
            cleanup.callback(_call, f"{kind}Destroy", descriptor)
            return descriptor

        def layout_of(matrix: Any, order: str) -> c_void_p:
            length, count = matrix.shape[-2:][:: -1 if order == "r" else 1]
            layout = create("MatrixLayout", _TYPES[matrix.dtype], c_uint64(length), c_uint64(count), c_int64(length))
            _set("MatrixLayout", layout, _BATCH_COUNT, c_int(case.batch))
            _set("MatrixLayout", layout, _BATCH_STRIDE, c_int64(length * count))
            return layout

        number, number_type = (
            (ctypes.c_double, torch.float64) if case.input == "f64" else (ctypes.c_float, torch.float32)
        )
        handle, preference = create(""), create("MatmulPreference")
        operation = create("MatmulDesc", _COMPUTE_TYPES[case.input], _TYPES[number_type])
        _set("MatmulPreference", preference, _MAX_WORKSPACE_BYTES, c_size_t(_WORKSPACE_BYTES))
        _set("MatmulDesc", operation, _TRANSPOSE_A, c_int(case.layout[1] == "c"))
        _set("MatmulDesc", operation, _TRANSPOSE_B, c_int(case.layout[0] == "c"))
        a, b, d = map(layout_of, (operands[name] for name in ("a", "b", "out")), case.layout[:2] + "r")
        workspace = torch.empty(_WORKSPACE_BYTES, dtype=torch.uint8, device=operands["a"].device)

        def set_scales(x: Operands) -> None:
            for attribute, name in ((_SCALE_A, "scale_b"), (_SCALE_B, "scale_a")) if case.is_fp8 else ():
                _set("MatmulDesc", operation, attribute, _pointer(x[name]))

        def multiply(offer: _HeuristicResult, x: Operands) -> Any:
            set_scales(x)
            c, beta = (x["out"], 1) if case.epilogue == "accumulate" else (x.get("c", x["out"]), case.beta)
            inputs = (byref(number(case.alpha)), _pointer(x["b"]), b, _pointer(x["a"]), a, byref(number(beta)))
            results = (_pointer(c), d, _pointer(x["out"]), d, byref(offer))
            stream = c_void_p(torch.cuda.current_stream().cuda_stream)
            _call(
                "Matmul", handle, operation, *inputs, *results, _pointer(workspace), c_size_t(_WORKSPACE_BYTES), stream
            )
            return x["out"]

        set_scales(operands)
        offers, count = (_HeuristicResult * _MOST_ALGORITHMS)(), c_int()
        # Its status is an error for a product that has no algorithm, which leaves the count at 0.
        _library().cublasLtMatmulAlgoGetHeuristic(
            handle, operation, b, a, d, d, preference, _MOST_ALGORITHMS, offers, byref(count)
        )
        yield {f"cuBLASLt algorithm {i}": partial(multiply, offers[i]) for i in range(count.value)}
