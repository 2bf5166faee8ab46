"""A traced epilogue in PyTorch's own functions, whose derivatives PyTorch knows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from estoc.epilogue._program import Program
from estoc.torch._activations import activate

_ACTIVATIONS = ("tanh", "sigmoid", "relu", "gelu", "gelu_tanh", "silu", "hardswish")
_SAME_NAMES = ("abs", "floor", "ceil", "round", "sqrt", "rsqrt", "exp", "log", "sin", "cos", "erf")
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


def evaluate(program: Program, x: Tensor, arrays: Sequence[Tensor]) -> Tensor:
    """Numbers and int32 arrays become f64, which holds them exactly, as the kernel's own steps do."""
    values: list[Tensor] = []
    for operation, first, second, third in program.steps:
        if operation == "sum":
            value = x
        elif operation == "number":
            number: Any = program.numbers[first]
            value = x.new_full((), number, dtype=torch.float64)
        elif operation == "source":
            value = arrays[first].to(torch.float64 if arrays[first].dtype is torch.int32 else x.dtype)
        elif operation == "where":
            value = torch.where(values[first] != 0, values[second], values[third])
        elif operation in _UNARY:
            value = _UNARY[operation](values[first])
        else:
            value = _BINARY[operation](values[first], values[second])
        values.append(value.to(x.dtype) if value.dtype is torch.bool else value)
    return values[-1].to(x.dtype).expand_as(x)
