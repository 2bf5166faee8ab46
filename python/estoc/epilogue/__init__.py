"""Functions for an `epilogue` of `matmul`. The activations also serve as the `activation` of a call or a plan.

At each call an epilogue is traced: it gets a `Value` for the linear result and one for each input. What it does to
them is recorded, and becomes part of the kernel.
"""

from estoc.epilogue._columns import column, from_halves, from_pairs, geglu, geglu_tanh, halves, pairs, row, swiglu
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
from estoc.epilogue._reductions import logsumexp, max, min, quantize_rows, sum
from estoc.epilogue._tracing import trace_once
from estoc.epilogue._value import Value

__all__ = [
    "Value",
    "abs",
    "ceil",
    "clip",
    "column",
    "cos",
    "erf",
    "exp",
    "floor",
    "from_halves",
    "from_pairs",
    "geglu",
    "geglu_tanh",
    "gelu",
    "gelu_tanh",
    "halves",
    "hardswish",
    "identity",
    "leaky_relu",
    "log",
    "logsumexp",
    "max",
    "maximum",
    "min",
    "minimum",
    "pairs",
    "quantize_rows",
    "relu",
    "round",
    "row",
    "rsqrt",
    "sigmoid",
    "silu",
    "sin",
    "sqrt",
    "sum",
    "swiglu",
    "tanh",
    "trace_once",
    "where",
]
