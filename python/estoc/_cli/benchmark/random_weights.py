"""Quantized and sparse weights whose values are roughly standard normal."""

from collections.abc import Callable
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from estoc import QuantizedWeight, _core, sparsify
from estoc._calls.frameworks import view_of
from estoc._quantized.quantization import FORMATS, SCALE_TYPES, Quantization
from estoc._types import NUMPY_TYPES, DataType

_E4M3 = NUMPY_TYPES[DataType.e4m3]
_COLUMN_STEP = 67
_LARGEST = 2.9  # about that of a group of standard normal values


def _codes_of_quantiles(format_: str) -> tuple[Any, int]:
    """256 equally likely codes, and the value of the largest."""
    values = np.array([NormalDist().inv_cdf((index + 0.5) / 256) for index in range(256)]) / _LARGEST
    if format_ == "fp8":
        return (448 * values).astype(_E4M3).view(np.uint8), 448
    if format_ == "nf4":
        return np.arange(256, dtype=np.uint8) // 16, 2
    if format_.endswith("fp4"):
        magnitudes = np.searchsorted([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5], 6 * abs(values))
        return (magnitudes + 8 * (values < 0)).astype(np.uint8), 6
    middle = 8 if format_ == "int4" else 128
    return np.rint(middle + (middle - 0.5) * values).astype(np.uint8), middle


def _windows(shape: tuple[int, ...], draw: Callable[[int], Any]) -> Any:
    """Each column is a window of one sequence, since drawing every value would take longer than the benchmark."""
    sequence = draw(sum(shape[:-1]) + shape[-1] * _COLUMN_STEP)
    strides = [step * sequence.itemsize for step in (*[1] * (len(shape) - 1), _COLUMN_STEP)]
    return np.ndarray(shape, sequence.dtype, sequence.view(np.uint8), strides=strides)


def random_sparse_weight(
    shape: tuple[int, ...], dtype: np.dtype[Any], integers: tuple[int, int] | None
) -> QuantizedWeight:
    """`integers` is their half-open range, if the values are those."""
    random = np.random.default_rng()
    draw = partial(random.integers, *integers) if integers else random.standard_normal
    return sparsify(_windows(shape, lambda count: draw(count).astype(dtype)), prune=True)


def random_weight(wanted: Quantization, groups: tuple[int, ...]) -> QuantizedWeight:
    """Unlike `quantize`, this gives any type of scale."""
    random, format_, k, n = np.random.default_rng(), FORMATS[wanted.format], wanted.k, wanted.n
    table, largest = _codes_of_quantiles(format_)
    size = wanted.group_size or k
    codes = _windows((*groups, k, n), lambda count: table[random.integers(0, 256, count, np.uint8)])
    scales: Any = random.uniform(0.8, 1.2, (-(-k // size), n)) * _LARGEST / largest
    if format_ == "mxfp4":
        scales = np.rint(np.log2(scales) + 127).astype(np.uint8)
    else:
        scales = scales.astype(_E4M3 if format_ == "nvfp4" else NUMPY_TYPES[DataType[SCALE_TYPES[wanted.scale_type]]])
    zero_points = random.integers(largest - 1, largest + 1, scales.shape, np.uint8) if wanted.has_zero_points else None
    parts = view_of("codes", codes), view_of("scales", scales), size
    zero_points_view = None if zero_points is None else view_of("zero_points", zero_points)
    _, data = _core.pack(_core.WeightFormat[format_], *parts, zero_points_view, None, None)
    return QuantizedWeight(data, wanted)
