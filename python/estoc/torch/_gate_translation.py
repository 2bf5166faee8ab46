"""Turns a PyTorch function of a product's columns into an epilogue."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from estoc import epilogue
from estoc._errors import ArgumentError
from estoc.epilogue import Value
from estoc.torch._feed_forward_epilogues import Activation, activation_of

_SAME_NAMES = (
    "abs",
    "erf",
    "exp",
    "hardswish",
    "leaky_relu",
    "log",
    "maximum",
    "minimum",
    "relu",
    "rsqrt",
    "sigmoid",
    "silu",
    "sqrt",
    "tanh",
)
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(epilogue, name) for name in _SAME_NAMES},
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "pow", "getitem")},
    **dict.fromkeys(("_to_copy", "alias", "clone"), lambda x, **_: x),
    "div": operator.truediv,
    "clamp": epilogue.clip,
    "clamp_min": epilogue.maximum,
    "clamp_max": epilogue.minimum,
    "gelu": lambda x, approximate="none": epilogue.gelu(x) if approximate == "none" else epilogue.gelu_tanh(x),
}


def _part(x: Value, columns: range, width: int) -> Value:
    parts = range(width), range(width // 2), range(width // 2, width), range(0, width, 2), range(1, width, 2)
    return (x, *epilogue.halves(x), *epilogue.pairs(x))[parts.index(columns)]


def _apply(node: torch.fx.Node, arguments: Any, named: Any) -> Any:
    name = getattr(node.target, "overloadpacket", node.target).__name__
    if name not in ("slice", "split", "split_with_sizes"):
        if not named.get("dtype", torch.float32).is_floating_point:
            raise TypeError("a conversion to integers")
        return _FUNCTIONS[name](*arguments, **named)
    x, shape = arguments[0], node.args[0].meta["val"].shape
    results = node.meta["val"] if name != "slice" else [node.meta["val"]]
    if any(result.shape[0] != shape[0] for result in results):
        raise TypeError("a part of the rows")
    if name == "slice":
        return (
            x if results[0].shape == shape else _part(x, range(shape[1])[slice(*(*arguments[2:], None)[:3])], shape[1])
        )
    ends = [sum(result.shape[1] for result in results[:count]) for count in range(len(results) + 1)]
    return [_part(x, range(*ends[index : index + 2]), shape[1]) for index in range(len(results))]


def translated(function: Callable[[Tensor], Tensor], columns: int) -> Activation | None:
    """None unless it is elementwise, apart from taking halves or pairs of these columns."""

    def traced(z: Value) -> Any:
        values: dict[torch.fx.Node, Any] = {}
        for node in graph.nodes:
            arguments, named = torch.fx.map_arg((node.args, node.kwargs), values.__getitem__)
            if node.op == "output":
                return arguments[0]
            values[node] = z if node.op == "placeholder" else _apply(node, arguments, named)

    try:
        with torch.inference_mode(False), torch.no_grad():
            graph = make_fx(lambda z: function(z).clone())(
                torch.zeros(2, columns, dtype=torch.float32, device="cpu")
            ).graph
        return activation_of(traced)
    except (ArgumentError, AttributeError, KeyError, RuntimeError, TypeError, ValueError):  # a step that has no match
        return None
