"""The activations and their derivatives in PyTorch's own functions, for when they are not fused."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from estoc._calls.fusion import parse_activation
from estoc._errors import ArgumentError

aten = torch.ops.aten


_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "hardswish": functional.hardswish,
}
_OF_GATES = {"swiglu": "silu", "geglu": "gelu", "geglu_tanh": "gelu_tanh"}


def halved(columns: int) -> int:
    if columns % 2 != 0:
        raise ArgumentError(
            f"the product has {columns} columns, but a gate needs an even number; "
            "put the gate's first, and as many values' after them"
        )
    return columns // 2


def activate(x: Tensor, activation: str, slope: float) -> Tensor:
    name, _ = parse_activation(activation)
    if name in _OF_GATES:
        gate, value = x.unflatten(-1, (2, halved(x.shape[-1]))).unbind(-2)
        return _FUNCTIONS[_OF_GATES[name]](gate) * value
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


def times_derivative_at(factor: Tensor, z: Tensor, activation: str) -> Tensor:
    """From the activation's input, for those whose result does not give it."""
    if activation in _OF_GATES:
        (gate, value), name = z.unflatten(-1, (2, z.shape[-1] // 2)).unbind(-2), _OF_GATES[activation]
        return torch.cat((times_derivative_at(factor * value, gate, name), factor * _FUNCTIONS[name](gate)), -1)
    if activation == "silu" and torch.is_grad_enabled():  # silu_backward has no derivative itself
        return factor * (logistic := z.sigmoid()) * (1 + z * (1 - logistic))
    if activation in ("silu", "hardswish"):
        return (aten.silu_backward if activation == "silu" else aten.hardswish_backward)(factor, z)
    return aten.gelu_backward(factor, z, approximate="none" if activation == "gelu" else "tanh")
