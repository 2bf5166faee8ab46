"""Inputs for a case, and whether a result is right."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from estoc._bench.cases import Case


def integer_range(case: Case) -> tuple[int, int]:
    """Of random inputs, without the upper end. Narrow results get small ones, or nearly all would saturate."""
    if case.output in ("s32", "f32", "bf16"):
        return (-128, 128) if case.input == "s8" else (0, 256)
    return (-1, 2) if case.input == "s8" else (0, 2)


def poison(case: Case) -> float:
    """What a result holds before the call."""
    return {"s32": 0x5A5A5A5A, "s8": 0x5A, "u8": 0x5A}.get(case.output, math.nan)


def _summing_error(case: Case) -> float:
    """A bound for sums of K products of standard normal values.

    TF32's inputs cost about 4e-4 * sqrt(K) in a typical element, and five times that in the worst. The bound for f32
    lies below that. That for tf32x3 also grows with K, since tensor cores truncate their sums.
    """
    if case.is_integer:
        return 0.0
    if case.input in ("f32", "tf32x3"):
        return math.sqrt(case.k) * (1e-4 + (case.k * 1e-7 if case.math else 0.0))
    return math.sqrt(case.k) * {"f64": 1e-11, "tf32": 1e-2}.get(case.input, 2e-3)


def agrees(case: Case, result: Any, reference: Any) -> bool:
    """For float64 arrays of NumPy or PyTorch. NaN never agrees."""
    if case.is_integer:
        reference = (reference + 2.0**31) % 2.0**32 - 2.0**31
    if case.output_type.kind in "iu":
        limits = np.iinfo(case.output_type)
        return bool((result == reference.clip(limits.min, limits.max)).all())
    rounding = float(ml_dtypes.finfo(case.output_type).eps) + (2.0**-9 if case.input == "tf32" else 0.0)
    return bool((abs(result - reference) <= rounding * abs(reference) + _summing_error(case)).all())


def host_operands(case: Case) -> tuple[Any, Any, Any]:
    """Random A and B, and a poisoned D."""
    random = np.random.default_rng()

    def operand(rows: int, columns: int, layout: str) -> Any:
        stored = (case.batch, rows, columns) if layout == "r" else (case.batch, columns, rows)
        values: Any
        if case.is_integer:
            values = random.integers(*integer_range(case), stored, np.int16)
        elif case.input == "f64":
            values = random.standard_normal(stored)
        else:
            values = random.standard_normal(stored, np.float32)
        values = values.astype(case.input_type, copy=False)
        return values if layout == "r" else values.swapaxes(1, 2)

    d = np.full((case.batch, case.m, case.n), poison(case), case.output_type)
    return operand(case.m, case.k, case.layout[0]), operand(case.k, case.n, case.layout[1]), d


def agrees_on_host(case: Case, a: Any, b: Any, d: Any) -> bool:
    return agrees(case, d.astype(np.float64), a.astype(np.float64) @ b.astype(np.float64))
