"""How Inductor calls the operators: without the dispatcher, and with channels-last images.

By itself, Inductor chooses that format only around aten's own convolutions.
"""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch.fx import Node

_CHANNELS_LAST_ARGUMENT = 8  # of a convolution's two gradients


def _keeps_images(node: Node) -> bool:
    value = node.meta.get("val")
    first = value[0] if isinstance(value, tuple | list) and value else value
    reorders = getattr(node.target, "is_view", False) and node.target is not torch.ops.aten.slice.Tensor
    return isinstance(first, torch.Tensor) and first.dim() == 4 and not reorders


def keep_images_channels_last(convolution: Node) -> None:
    """Adds the 4-D nodes that are connected to a convolution to those that Inductor keeps channels-last.

    Otherwise the activations that are saved for the backward pass would be copied back to their traced strides.
    """
    from torch._inductor.virtualized import V

    known, waiting = V.graph.nodes_prefer_channels_last, [convolution]
    while waiting:
        node = waiting.pop()
        if node not in known and _keeps_images(node):
            known.add(node)
            waiting += [*node.all_input_nodes, *node.users]


def require_channels_last(node: Node, *arguments: Any, **named: Any) -> Any:
    from torch._inductor.ir import ExternKernel
    from torch._inductor.lowering import constrain_to_fx_strides

    if node.meta["val"].dim() != 4:  # Inductor keeps only 4-D tensors channels-last
        return constrain_to_fx_strides(node, *arguments, **named)
    keep_images_channels_last(node)
    constrained = [*map(ExternKernel.require_channels_last, arguments[:2]), *arguments[2:]]
    if node.target in (torch.ops.estoc._conv_dgrad.default, torch.ops.estoc._conv_wgrad.default):
        constrained[_CHANNELS_LAST_ARGUMENT] = True
    return constrained, named


def _lower(operator: Any, lower: Any, *arguments: Any, **named: Any) -> Any:
    from torch._inductor.virtualized import V

    result = lower(*arguments, **named)
    call = next(call for call in reversed(V.graph.operations) if getattr(call, "op_overload", None) is operator)
    if not V.graph.cpp_wrapper:  # which looks the operator up by this name
        if hasattr(operator, "compute"):
            call.python_kernel_name = f"torch.ops.{operator}.compute"
    elif torch.__version__ < "2.14" and not V.graph.aot_mode and isinstance(result, list | tuple):
        call.outputs = [*call.outputs, None]  # or the wrapper takes a list of one tensor for the tensor, and crashes
    return result


@cache
def _register(operator: Any, constrain_layouts: Callable[..., Any] | None) -> None:
    from torch._inductor.lowering import constrain_to_fake_tensors, lowerings, make_fallback

    make_fallback(operator, constrain_layouts or constrain_to_fake_tensors, warn=False)
    lowerings[operator] = partial(_lower, operator, lowerings[operator])


def register_lowering(operator: Any, constrain_layouts: Callable[..., Any] | None) -> None:
    """For a fake kernel to call. Importing Inductor takes seconds, and it traces the graph anew once it is imported."""
    if "torch._inductor.compile_fx" in sys.modules:
        _register(operator, constrain_layouts)
