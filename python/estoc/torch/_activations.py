"""The activations and their derivatives in PyTorch's own functions, for when they are not fused."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from estoc._calls.fusion import parse_activation
from estoc._errors import ArgumentError

aten = torch.ops.aten


def _swiglu(x: Tensor) -> Tensor:
    gate, value = x.chunk(2, -1) if halved(x.shape[-1]) != 0 else (x, x)
    return functional.silu(gate) * value


_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "hardswish": functional.hardswish,
    "swiglu": _swiglu,
}


def halved(columns: int) -> int:
    if columns % 2 != 0:
        raise ArgumentError(
            f"the product has {columns} columns, but swiglu needs an even number; "
            "put the gate's first, and as many values' after them"
        )
    return columns // 2


def activate(x: Tensor, activation: str, slope: float) -> Tensor:
    name, _ = parse_activation(activation)
    return functional.leaky_relu(x, slope) if name == "leaky_relu" else _FUNCTIONS[name](x)


def result_gives_derivative(activation: str, slope: float) -> bool:
    return activation in ("identity", "relu", "sigmoid", "tanh") or (activation == "leaky_relu" and slope >= 0)


def times_derivative(factor: Tensor, result: Tensor, activation: str, slope: float) -> Tensor:
    """Only where `result_gives_derivative`."""
    if activation == "identity":
        return factor
    if activation == "relu":
        return aten.threshold_backward(factor, result, 0)
    if activation == "leaky_relu":
        return aten.leaky_relu_backward(factor, result, slope, True)
    return (aten.sigmoid_backward if activation == "sigmoid" else aten.tanh_backward)(factor, result)
