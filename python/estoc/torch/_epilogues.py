"""A traced epilogue in PyTorch's own functions, whose derivatives PyTorch knows."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import Any, NamedTuple

import torch
from torch import Tensor

from estoc.epilogue._program import HALVES, UNSPLIT, WHOLE, Program, Result, split_of
from estoc.torch._activations import activate

_ACTIVATIONS = ("tanh", "sigmoid", "relu", "gelu", "gelu_tanh", "silu", "hardswish")
_SAME_NAMES = ("abs", "floor", "ceil", "round", "sqrt", "rsqrt", "exp", "exp2", "log", "sin", "cos", "erf")
_UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    "negate": torch.neg,
    **{name: getattr(torch, name) for name in _SAME_NAMES},
    **{name: partial(activate, activation=name, slope=0.0) for name in _ACTIVATIONS},
}
_COMPARISONS = ("less", "less_equal", "not_equal")
_BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    **{
        name: getattr(torch, name)
        for name in ("add", "subtract", "multiply", "divide", "minimum", "maximum", *_COMPARISONS)
    },
    "power": torch.pow,
    "equal": torch.eq,
    "leaky_relu": lambda x, slope: torch.where(x > 0, x, x * slope),
}


_REDUCTIONS: dict[str, tuple[Callable[..., Tensor], float]] = {
    "sum": (torch.sum, 0),
    "max": (torch.amax, -inf),
    "min": (torch.amin, inf),
    "logsumexp": (torch.logsumexp, -inf),
}


class Axes(NamedTuple):
    """Of a call's result, counted from the end. A vector operand leaves it with no rows or no columns."""

    row: int | None = -2
    column: int | None = -1
    split: int = -1  # the channels of a convolution

    def reduced(self, result: Result, rank: int) -> list[int]:
        if result.axis is None or result.axis == "channels":
            return [axis for axis in range(rank) if result.axis is None or axis != rank + self.split]
        return [axis % rank for axis in result.axis if -rank <= axis < rank]  # the library refuses the others


def _part_of(value: Tensor, part: int, axis: int) -> Tensor:
    if part == WHOLE or value.dim() < -axis or value.shape[axis] == 1:
        return value
    if split_of(part) == HALVES:
        return value.unflatten(axis, (2, value.shape[axis] // 2)).select(axis - 1, 1 - part % 2)
    return value.unflatten(axis, (value.shape[axis] // 2, 2)).select(axis, 1 - part % 2)


def _joined(first: Tensor, second: Tensor, split: int, axis: int) -> Tensor:
    if split == UNSPLIT:
        return first
    return torch.stack((first, second), axis - (split == HALVES)).flatten(axis - 1, axis)


def _indices(narrow: Tensor, axis: int | None, part: int = WHOLE) -> Tensor:
    if axis is None:
        return narrow.new_zeros((), dtype=torch.float64)
    indices = torch.arange(narrow.shape[axis] * (1 if part == WHOLE else 2), dtype=torch.float64, device=narrow.device)
    return _part_of(indices.reshape(-1, *[1] * (-1 - axis)), part, axis)


def _values(program: Program, x: Tensor, narrow: Tensor, arrays: Sequence[Tensor], axes: Axes) -> list[Tensor]:
    """Numbers, indices and wide integers become f64, which holds them exactly, as the kernel's own steps do."""
    values: list[Tensor] = []
    for operation, first, second, third in program.steps:
        if operation == "sum":
            value = _part_of(x, second, axes.split)
        elif operation == "number":
            number: Any = program.numbers[first]
            value = x.new_full((), number, dtype=torch.float64)
        elif operation == "source":
            dtype = torch.float64 if arrays[first].dtype in (torch.int32, torch.int64) else x.dtype
            value = _part_of(arrays[first].to(dtype), second, axes.split)
        elif operation == "row":
            value = _indices(narrow, axes.row)
        elif operation == "column":
            value = _indices(narrow, axes.column, second if axes.column == axes.split else WHOLE)
        elif operation == "where":
            value = torch.where(values[first] != 0, values[second], values[third])
        elif operation in _UNARY:
            value = _UNARY[operation](values[first])
        else:
            value = _BINARY[operation](values[first], values[second])
        values.append(value.to(x.dtype) if value.dtype is torch.bool else value)
    return values


def evaluate(program: Program, x: Tensor, arrays: Sequence[Tensor], axes: Axes, counted: Tensor | None) -> list[Tensor]:
    """The results that have a derivative, which quantized ones lack. Reductions take only the rows in `counted`."""
    narrow = _part_of(x, 2 * program.split, axes.split)
    values, results = _values(program, x, narrow, arrays, axes), []
    for result in program.results or [Result(None, "store", UNSPLIT, -1, -1)]:
        first, second = (values[step].to(x.dtype).expand_as(narrow) for step in (result.first, result.second))
        value = _joined(first, second, result.split, axes.split)
        if result.is_reduction and (reduced := axes.reduced(result, x.dim())):
            reduce, identity = _REDUCTIONS[result.kind]
            value = value if counted is None or 0 not in reduced else torch.where(counted, value, identity)
            value = (reduce if value.numel() else torch.sum)(value, reduced)
        results += [value] * result.has_derivative
    return results
