"""Inductor chooses channels-last only around aten's convolutions, so this asks the same for estoc's."""

import sys
from functools import cache
from typing import Any

import torch
from torch.fx import Node

_CHANNELS_LAST_ARGUMENT = 8  # of the two gradients


def _passes() -> tuple[Any, ...]:
    return torch.ops.estoc.conv2d.default, torch.ops.estoc._conv2d_dgrad.default, torch.ops.estoc._conv2d_wgrad.default


def _keeps_images(node: Node) -> bool:
    value = node.meta.get("val")
    first = value[0] if isinstance(value, tuple | list) and value else value
    reorders = getattr(node.target, "is_view", False) and node.target is not torch.ops.aten.slice.Tensor
    return isinstance(first, torch.Tensor) and first.dim() == 4 and not reorders


def _images_around(convolution: Node, known: Any) -> None:
    """Otherwise the activations that are saved for the backward pass would be copied back to their traced strides."""
    waiting = [convolution]
    while waiting:
        node = waiting.pop()
        if node not in known and _keeps_images(node):
            known.add(node)
            waiting += [*node.all_input_nodes, *node.users]


def _require_channels_last(node: Node, *arguments: Any, **named: Any) -> tuple[list[Any], dict[str, Any]]:
    from torch._inductor.ir import ExternKernel
    from torch._inductor.virtualized import V

    _images_around(node, V.graph.nodes_prefer_channels_last)
    constrained = [*map(ExternKernel.require_channels_last, arguments[:2]), *arguments[2:]]
    if node.target is not _passes()[0]:
        constrained[_CHANNELS_LAST_ARGUMENT] = True
    return constrained, named


@cache
def _register() -> None:
    from torch._inductor.lowering import make_fallback

    for operator in _passes():
        make_fallback(operator, _require_channels_last, warn=False)


def prefer_channels_last() -> None:
    """For the fake kernels to call. Importing Inductor takes seconds, and it traces them anew once it is imported."""
    if "torch._inductor.compile_fx" in sys.modules:
        _register()
