"""Functions for an `epilogue` of `matmul`. The activations also serve as the `activation` of a call or a plan.

At each call an epilogue is traced: it gets a `Value` for the linear result and one for each input. What it does to
them is recorded, and becomes part of the kernel.
"""

from estoc.epilogue._functions import (
    abs,
    ceil,
    clip,
    cos,
    erf,
    exp,
    floor,
    gelu,
    gelu_tanh,
    hardswish,
    identity,
    leaky_relu,
    log,
    maximum,
    minimum,
    relu,
    round,
    rsqrt,
    sigmoid,
    silu,
    sin,
    sqrt,
    tanh,
    where,
)
from estoc.epilogue._tracing import trace_once
from estoc.epilogue._value import Value

__all__ = [
    "Value",
    "abs",
    "ceil",
    "clip",
    "cos",
    "erf",
    "exp",
    "floor",
    "gelu",
    "gelu_tanh",
    "hardswish",
    "identity",
    "leaky_relu",
    "log",
    "maximum",
    "minimum",
    "relu",
    "round",
    "rsqrt",
    "sigmoid",
    "silu",
    "sin",
    "sqrt",
    "tanh",
    "trace_once",
    "where",
]
