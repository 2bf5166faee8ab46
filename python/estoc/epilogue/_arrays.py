"""The epilogue's functions on whole arrays, computed by the arrays' own framework.

CUTLASS's users call their epilogue on tensors to get a reference. No kernel of estoc runs here.
"""

import math
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from estoc._errors import ArgumentError
from estoc.epilogue._value import is_numpy_number


def is_array(operand: Any) -> bool:
    """The class is asked, since a traced value refuses unknown attributes."""
    return hasattr(type(operand), "shape") and not is_numpy_number(operand)


def _is_torch(array: Any) -> bool:
    return hasattr(type(array), "data_ptr")


def _erf(x: Any) -> Any:
    if isinstance(x, np.ndarray):
        return np.vectorize(math.erf, otypes=[np.result_type(x, 1.0)])(x)
    return import_module("cupyx.scipy.special").erf(x)


def _sigmoid(x: Any) -> Any:
    return np.exp(-np.logaddexp(0, -x))


# NumPy has the others under their own names, and passes CuPy's arrays on to CuPy.
NOT_IN_NUMPY: dict[str, Callable[..., Any]] = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": _erf,
    "sigmoid": _sigmoid,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x, slope: np.where(x > 0, x, slope * x),
    "gelu": lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "silu": lambda x: x * _sigmoid(x),
    "hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
}


def elementwise(name: str, operands: Sequence[Any]) -> Any:
    first = next(filter(is_array, operands))
    if not _is_torch(first):
        return (NOT_IN_NUMPY.get(name) or getattr(np, name))(*operands)
    torch = sys.modules["torch"]
    x, *others = (each if _is_torch(each) else torch.tensor(each, device=first.device) for each in operands)
    if name == "leaky_relu":
        return torch.where(x > 0, x, others[0] * x)
    if name == "gelu_tanh":
        return torch.nn.functional.gelu(x, approximate="tanh")
    return (getattr(torch, name, None) or getattr(torch.nn.functional, name))(x != 0 if name == "where" else x, *others)


def reduced(name: str, array: Any, axes: tuple[int, ...] | None) -> Any:
    axes = tuple(range(array.ndim)) if axes is None else axes
    if _is_torch(array):
        return getattr(array, {"max": "amax", "min": "amin"}.get(name, name))(axes)
    if name == "logsumexp":
        top = array.max(axes, keepdims=True)
        return np.log(np.exp(array - top).sum(axes)) + top.squeeze(axes)
    return getattr(array, name)(axes)


def permuted(array: Any, indices: Sequence[int]) -> Any:
    return array.permute(*indices) if _is_torch(array) else array.transpose(*indices)


def broadcast(array: Any, shape: tuple[int, ...]) -> Any:
    return array.expand(shape) if _is_torch(array) else np.broadcast_to(array, shape)


def reshaped(array: Any, shape: tuple[int, ...], output: str | None = None) -> Any:
    """An input may be copied. For an `output` of this name the result is always a view."""
    if tuple(array.shape) == shape:
        return array
    result = array.reshape(shape)
    if output is not None and 0 not in shape:
        is_view = result.data_ptr() == array.data_ptr() if _is_torch(array) else np.may_share_memory(result, array)
        if not is_view:
            raise ArgumentError(
                f"{output} cannot be viewed with the shape {shape}, in which it is written; "
                "pass a dense array, or permute and reshape it after the call"
            )
    return result
