"""PyTorch's pointwise operators, as steps of an epilogue. Like Inductor, it rounds only what it stores."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

from estoc import epilogue
from estoc.epilogue._value import Value
from estoc.torch._backend.nodes import is_sized_tensor, name_of, value_of


def _scaled(value: Any, alpha: float) -> Any:
    return value if alpha == 1 else value * alpha


def _same(value: Value, dtype: Any = None, memory_format: Any = None) -> Value:
    return value


_SAME_NAMES = "abs floor ceil round sqrt rsqrt exp log sin cos erf tanh sigmoid relu minimum maximum where"
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(epilogue, name) for name in _SAME_NAMES.split()},
    "add": lambda x, y, alpha=1: x + _scaled(y, alpha),
    "sub": lambda x, y, alpha=1: x - _scaled(y, alpha),
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "pow": operator.pow,
    "fma": epilogue.multiply_add,
    "reciprocal": lambda x: 1 / x,
    "clamp": epilogue.clip,
    "clamp_min": epilogue.maximum,
    "clamp_max": epilogue.minimum,
    "convert_element_type": _same,
    "clone": _same,
}
_CONDITIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    **dict.fromkeys(("logical_and", "bitwise_and"), lambda x, y: (x != 0) & (y != 0)),
    **dict.fromkeys(("logical_or", "bitwise_or"), lambda x, y: (x != 0) | (y != 0)),
    **dict.fromkeys(("logical_not", "bitwise_not"), lambda x: x == 0),
}


def function_of(node: Node, types: set[torch.dtype]) -> Callable[..., Any] | None:
    """It takes the node's arguments, with a value for each tensor. Those must have one of `types`, as must the node."""
    if not all(is_sized_tensor(each) and value_of(each).dtype in types for each in (node, *node.all_input_nodes)):
        return None
    if not all(isinstance(each, Node | int | float | torch.dtype | None) for each in node.args):
        return None
    name = name_of(node)
    if not {*node.kwargs} <= {"alpha", "memory_format"} or isinstance(node.kwargs.get("alpha"), Node):
        return None
    # Gradients compare a recomputed value with a saved one, whose last bits would differ.
    if name in ("eq", "ne") and len(node.all_input_nodes) > 1:
        return None
    return (_CONDITIONS if value_of(node).dtype is torch.bool else _ARITHMETIC).get(name)


def constant_of(node: Node) -> float | None:
    number = {"full": node.args[1:2], "scalar_tensor": node.args[:1]}.get(name_of(node))
    return float(number[0]) if number and isinstance(number[0], int | float) else None
