"""A convolution's three passes by their definition, one tap at a time. Arrays are NumPy's or PyTorch's."""

import itertools
import math
from typing import Any

import numpy as np

from estoc._cli.workloads.cases import ConvCase


def _by_group(pixels: Any, groups: int, batches: int = 1) -> Any:
    """(images, *size, channels) as (batches, groups, pixels, channels of a group)."""
    return pixels.reshape(batches, -1, groups, pixels.shape[-1] // groups).swapaxes(1, 2)


def _times_weights(pixels: Any, matrices: Any) -> Any:
    """Each group of each pixel's channels times that group's matrix."""
    groups, rows, columns = matrices.shape
    if rows == columns == 1:  # BLAS is slow on a large batch of 1x1 matrices
        return pixels * matrices.reshape(-1)
    return (_by_group(pixels, groups)[0] @ matrices).swapaxes(0, 1).reshape(*pixels.shape[:-1], -1)


def _correlated(dy: Any, x: Any, groups: int) -> Any:
    """The sum over pixels, as (filters, channels of a group)."""
    filters, planes = dy.shape[-1], math.prod(dy.shape[: max(dy.ndim - 3, 1)])
    if filters == x.shape[-1] == groups:
        return (dy * x).reshape(-1, groups).sum(0)[:, None]
    # One long, thin product would leave a GPU idle.
    batches = planes if math.prod(dy.shape[:-1]) > planes * filters else 1
    products = _by_group(dy, groups, batches).swapaxes(2, 3) @ _by_group(x, groups, batches)
    return products.sum(0).reshape(filters, -1)


def exact_convolution(case: ConvCase, a: Any, b: Any) -> Any:
    """In the type of a and b."""
    shape = case.extents[case.roles["out"]]
    if isinstance(a, np.ndarray):
        a, b, result = np.ascontiguousarray(a), np.ascontiguousarray(b), np.zeros(shape, a.dtype)
    else:
        a, b, result = a.contiguous(), b.contiguous(), a.new_zeros(shape)
    for slices in itertools.product(*(axis.tap_slices for axis in case.axes)):
        of_w, of_x, of_y = ((slice(None), *indices) for indices in zip(*slices, strict=True))
        if case.direct_pass == "wgrad":
            result[of_w] = _correlated(a[of_y], b[of_x], case.groups)
            continue
        weights = b[of_w].reshape(case.groups, -1, b.shape[-1])
        if case.direct_pass == "fprop":
            result[of_y] += _times_weights(a[of_x], weights.swapaxes(1, 2))
        else:
            result[of_x] += _times_weights(a[of_y], weights)
    return result
