"""`cutlass.backend.test.utils`: registers unittest methods that sweep a plan over awkward sizes."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from estoc._types import NUMPY_TYPES, DataType
from estoc.op import Gemm
from estoc.op._enums import EpilogueScheduleType, KernelScheduleType, LayoutType, OpcodeClass
from estoc.op._operands import array_type
from estoc.swizzle import SwizzlingFunctor

_T, _N = LayoutType.RowMajor, LayoutType.ColumnMajor


class LayoutCombination:
    """Layouts of A, B, and C and D. T is row-major and N is column-major."""

    NNN, NNT, NTN, NTT, TNN, TNT, TTN, TTT = itertools.product((_N, _T), repeat=3)


def _sizes(alignment: int, tile_k: int, stages: int) -> Iterator[tuple[int, int, int, int]]:
    """Batch, M, N and K."""
    ks = (alignment, tile_k * stages - alignment, 3 * tile_k * stages - alignment)
    for m, n, k, batch in itertools.product(
        (alignment, 512 - 3 * alignment), (alignment, 512 - 2 * alignment), ks, (1, 2, 3, 5, 7)
    ):
        if k // batch >= 2 * tile_k:
            yield batch, m, n, k


def _numpy_type(element: Any) -> np.dtype[Any]:
    return NUMPY_TYPES[array_type("element", element)]


def _rounded(exact: Any, dtype: np.dtype[Any]) -> Any:
    if dtype.kind in "iu":
        exact = exact.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    elif dtype.itemsize == 1:
        exact = exact.clip(float(ml_dtypes.finfo(dtype).min), float(ml_dtypes.finfo(dtype).max))
    return exact.astype(dtype).astype(np.float64)


def _check(a: Any, b: Any, c: Any, d: Any, beta: float) -> None:
    expected = _rounded(a.astype(np.float64) @ b.astype(np.float64) + beta * c.astype(np.float64), d.dtype)
    np.testing.assert_array_equal(d.astype(np.float64), expected, f"{a.shape} times {b.shape}")


def _integers(random: np.random.Generator, shape: tuple[int, int, int], element: Any, layout: LayoutType) -> Any:
    dtype = _numpy_type(element)
    largest = 1 if dtype.itemsize == 1 else 4
    values = random.integers(0 if dtype.kind == "u" else -largest, largest + 1, shape).astype(dtype)
    return values if layout is _T else np.ascontiguousarray(values.swapaxes(1, 2)).swapaxes(1, 2)


def add_test_gemm(
    cls: Any = None,
    cc: int | None = None,
    element: Any = None,
    layouts: Sequence[LayoutType] = LayoutCombination.TNT,
    alignments: Sequence[int] | None = None,
    element_output: Any = None,
    element_accumulator: Any = None,
    cluster_shape: Sequence[int] | None = None,
    threadblock_shape: Sequence[int] | None = None,
    warp_count: Sequence[int] | None = None,
    stages: int | None = None,
    opclass: OpcodeClass | None = None,
    swizzle: SwizzlingFunctor | None = None,
    kernel_schedule: KernelScheduleType | None = None,
    epilogue_schedule: EpilogueScheduleType | None = None,
    compilation_modes: Sequence[str] = ("nvcc", "nvrtc"),
    element_A: Any = None,
    element_B: Any = None,
    element_C: Any = None,
    *,
    check: Callable[[Any, Any, Any, Any, float], None] = _check,
) -> None:
    """Attaches one test to `cls` for each compilation mode, under a name that no other has.

    A mode changes only the test's name.     check(a, b, c, d, beta) raises if a product's result is wrong.
    """
    d_type = element_output or element
    types = (element_A or element, element_B or element, element_C or d_type)
    has_c = types[2] is not DataType.void
    array_types = (*types[:2], types[2] if has_c else d_type)
    choices = {
        "threadblock_shape": threadblock_shape,
        "cluster_shape": cluster_shape,
        "warp_count": warp_count,
        "stages": stages,
        "kernel_schedule": kernel_schedule,
        "epilogue_schedule": epilogue_schedule,
    }

    def test(_self: Any) -> None:
        plan = Gemm(
            element_A=types[0],
            element_B=types[1],
            element_C=types[2],
            element_D=d_type,
            element_accumulator=element_accumulator,
            layout_A=layouts[0],
            layout_B=layouts[1],
            layout_C=layouts[2],
            kernel_cc=cc,
        )
        plan.opclass = opclass or plan.opclass
        plan.swizzling_functor = swizzle or plan.swizzling_functor
        plan.tile_description = {name: value for name, value in choices.items() if value is not None}
        description = plan.construct(None, *(alignments or ())).tile_description
        assert description is not None
        alignment = 1 if plan.opclass is OpcodeClass.Simt else 16 // _numpy_type(types[0]).itemsize
        random = np.random.default_rng(2080)
        for batch, m, n, k in _sizes(alignment, description.threadblock_shape[2], stages or 7):
            shapes = ((batch, m, k), (batch, k, n), (batch, m, n))
            a, b, c = (_integers(random, *operand) for operand in zip(shapes, array_types, layouts, strict=True))
            d = _integers(random, shapes[2], d_type, layouts[2])
            d[...] = np.iinfo(d.dtype).max if d.dtype.kind in "iu" else np.nan
            plan.run(a, b, c if has_c else None, d, alpha=1, beta=2 * has_c)
            check(a, b, c, d, 2 * has_c)

    for mode in compilation_modes:
        parts = (
            cc,
            *types,
            element_accumulator,
            d_type,
            *layouts,
            opclass,
            alignments,
            swizzle,
            *choices.values(),
            mode,
        )
        words = (str(getattr(part, "name", getattr(part, "__name__", part))) for part in parts if part is not None)
        first = name = "_".join(re.findall(r"[^\W_]+", " ".join(("test_gemm", *words))))
        repeats = itertools.count(2)
        while hasattr(cls, name):
            name = f"{first}_{next(repeats)}"
        setattr(cls, name, test)
