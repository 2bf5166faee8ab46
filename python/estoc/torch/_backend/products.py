"""The products and convolutions in a graph that estoc can compute."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.fx import Node

from estoc._calls.geometry import Convolution, Kind
from estoc.torch._backend.nodes import are_equal, aten, is_dense, is_sized_tensor, value_of
from estoc.torch._fused_call import FusedCall
from estoc.torch._fused_operator import FUSED
from estoc.torch._library import FLOAT_TYPES

_FP8_TYPES = (torch.float8_e4m3fn, torch.float8_e5m2)


@dataclass(frozen=True)
class Product:
    """alpha * scales * (a @ b) + beta * addend, or the same for a convolution, whose addend is its bias."""

    node: Node
    a: Node
    b: Node
    addend: Node | None = None
    alpha: Any = 1
    beta: Any = 1
    scales: tuple[Node, ...] = ()
    math: str | None = None  # for FP8; PyTorch's switches decide for f32, at each call
    convolution: Convolution | None = None
    gradient_of: Node | None = None

    @property
    def call(self) -> Node:
        """A convolution's two gradients come from one node."""
        return self.node.args[0] if self.node.target is operator.getitem else self.node

    @property
    def order(self) -> tuple[int, ...] | None:
        """Of the result's axes in memory, if it is dense."""
        axes = tuple(range(value_of(self.node).dim()))
        orders = (axes, (0, *axes[2:], 1)) if self.convolution else (axes,)
        return next((order for order in orders if is_dense(self.node, order)), None)


def _plain(node: Node, a: Node, b: Node) -> list[Product]:
    return [Product(node, a, b)]


def _with_addend(node: Node, addend: Node, a: Node, b: Node, beta: Any = 1, alpha: Any = 1) -> list[Product]:
    if not isinstance(alpha, int | float) or not isinstance(beta, int | float) or alpha == 0:
        return []
    return [Product(node, a, b, addend if beta else None, alpha, beta)]


def _scaled(
    node: Node,
    a: Node,
    b: Node,
    scale_a: Node,
    scale_b: Node,
    bias: Node | None = None,
    scale_result: Node | None = None,
    out_dtype: Any = None,
    use_fast_accum: bool = False,
) -> list[Product]:
    """Only scales for the tensor, the rows or the columns. PyTorch lays out those of blocks in its own ways."""
    along_k = (*value_of(scale_a).shape[-1:], *value_of(scale_b).shape[:1])
    is_plain = value_of(scale_a).dtype is value_of(scale_b).dtype is torch.float32
    if not is_plain or not all(are_equal(size, 1) for size in along_k) or scale_result is not None:
        return []
    return [Product(node, a, b, bias, scales=(scale_a, scale_b), math="fp8_fast" if use_fast_accum else None)]


def _own_scaled(node: Node, *arguments: Any, **keywords: Any) -> list[Product]:
    """A call of estoc.matmul with scales and perhaps a bias, as an FP8 layer makes."""
    call = FusedCall(*arguments, **keywords)
    arrays = (call.c, call.scale_d, call.offsets, call.rows, call.columns, call.out_rows)
    options = (call.steps, call.convolution, call.config, call.device, call.quantization, call.batch_invariant)
    if any(arrays) or any(options) or call.activation != "identity" or [call.alpha, *call.scales] != [1] * 4:
        return []
    if call.scale_a is None or {value_of(call.a).dim(), value_of(call.b).dim()} != {2}:
        return []
    scales = tuple(filter(None, (call.scale_a, call.scale_b)))
    return [Product(node, call.a, call.b, call.bias, scales=scales, math=call.math)]


def _geometry(kind: Kind, w: Node, groups: Any, *per_axis: Sequence[Any]) -> Convolution | None:
    if not all(isinstance(number, int) for numbers in (*per_axis, [groups]) for number in numbers):
        return None
    rank = value_of(w).dim() - 2
    stride, padding, dilation, extra = (tuple(numbers) * (rank // len(numbers)) for numbers in per_axis)
    return Convolution(kind, stride, padding, dilation, groups, "nchw", None, extra if kind == "transpose" else None)


def _convolution(node: Node, x: Node, w: Node, bias: Node | None, *rest: Any) -> list[Product]:
    stride, padding, dilation, is_transposed, extra, groups = rest
    convolution = _geometry("transpose" if is_transposed else "fprop", w, groups, stride, padding, dilation, extra)
    return [Product(node, x, w, bias, convolution=convolution)] if convolution else []


def _convolution_backward(node: Node, dy: Node, x: Node, w: Node, _bias_shape: Any, *rest: Any) -> list[Product]:
    stride, padding, dilation, is_transposed, extra, groups, _ = rest
    forward = _geometry("transpose", w, groups, stride, padding, dilation, extra)
    if forward is None:
        return []
    plain = forward._replace(output_padding=None)
    fprop, dgrad, wgrad = plain._replace(kind="fprop"), plain._replace(kind="dgrad"), plain._replace(kind="wgrad")
    if not is_transposed:
        gradients = [
            Product(node, dy, w, convolution=dgrad, gradient_of=x),
            Product(node, dy, x, convolution=wgrad, gradient_of=w),
        ]
    elif all(map(operator.lt, forward.output_padding or (), forward.stride)):
        gradients = [Product(node, dy, w, convolution=fprop), Product(node, x, dy, convolution=wgrad, gradient_of=w)]
    else:  # convolving dy would give more pixels than x has
        return []
    users = [user for user in sorted(node.users) if user.target is operator.getitem and user.args[1] < 2]
    return [replace(gradients[user.args[1]], node=user) for user in users]


READERS: dict[Any, Callable[..., list[Product]]] = {
    aten.mm.default: _plain,
    aten.bmm.default: _plain,
    aten.addmm.default: _with_addend,
    aten.baddbmm.default: _with_addend,
    aten._scaled_mm.default: _scaled,
    aten.convolution.default: _convolution,
    aten.convolution_backward.default: _convolution_backward,
    FUSED: _own_scaled,
}


def _is_suitable(device: torch.device) -> bool:
    """estoc lacks the fastest instructions of compute capability 10.x."""
    if device.type != "cuda" or torch.version.hip:
        return bool(device.type == "cpu")
    major, _ = torch.cuda.get_device_capability(device)
    return bool(major >= 8 and major != 10)


def _is_supported(product: Product) -> bool:
    nodes = [product.node, product.a, product.b, *product.scales, *filter(None, [product.addend])]
    if not all(map(is_sized_tensor, nodes)) or len({value_of(node).device for node in nodes}) != 1:
        return False
    result, a, b = map(value_of, nodes[:3])
    inputs_fit = {a.dtype, b.dtype} <= {*_FP8_TYPES} if product.scales else a.dtype is b.dtype is result.dtype
    return inputs_fit and result.dtype in FLOAT_TYPES and product.order is not None and _is_suitable(a.device)


def products_of(node: Node) -> Iterator[Product]:
    """All of the node's, or none."""
    if node.op == "call_function" and node.target in READERS and node.users:
        products = READERS[node.target](node, *node.args, **node.kwargs)
        yield from products if all(map(_is_supported, products)) else ()
