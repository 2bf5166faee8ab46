"""The operators estoc::matmul, estoc::linear and estoc::grouped_matmul."""

from collections.abc import Hashable, Sequence
from math import prod
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _any_requires_grad, _is_any_autocast_enabled
from torch._C._functorch import is_legacy_batchedtensor

from estoc._calls.fusion import ACTIVATION_CODES
from estoc._calls.matmul import grouped_matmul
from estoc._calls.torch_tensors import TORCH, is_watched
from estoc._errors import ArgumentError
from estoc.torch._activations import halved
from estoc.torch._autograd import Form, is_in_forward_mode
from estoc.torch._library import CALLS, activation_code, check_types, sum_type
from estoc.torch._math import math_code
from estoc.torch._operator import Operator, Shape
from estoc.torch._precompile import compute_with_pytorch
from estoc.torch._sharding import DISTRIBUTED_TYPES, Labels

_multiply, _usual_product = CALLS.multiply, CALLS.usual_product


def _product(a: Tensor, b: Tensor, math: str | None) -> Tensor:
    return MATMUL.apply(a, b, None, "identity", 0.0, math)


def _grouped(a: Tensor, b: Tensor, offsets: Tensor, math: str | None) -> Tensor:
    return GROUPED_MATMUL.apply(a, b, offsets, None, "identity", 0.0, math)


def sums_of_groups(rows: Tensor, offsets: Tensor) -> Tensor:
    """(G, 1, N), in the accumulator's type. Unlike index_add, a product adds in a fixed order."""
    if not (isinstance(rows, DISTRIBUTED_TYPES) or is_in_forward_mode() or is_legacy_batchedtensor(rows)):
        return grouped_matmul(rows.new_ones(rows.shape[0], 1).mT, rows, offsets, out_dtype=sum_type(rows))
    rows = rows.to(sum_type(rows))  # only this operator has rules for those, and its result has the type of its inputs
    with torch._C._DisableAutocast():
        return _grouped(rows.new_ones(rows.shape[0], 1).mT, rows, offsets, "exact")


def _rows(x: Tensor) -> Tensor:
    """The batch as one matrix."""
    return x if x.dim() == 2 else x.reshape(prod(x.shape[:-1]), x.shape[-1])


def _is_by_columns(matrices: Form) -> bool:
    return matrices.strides[-2] == 1 and matrices.strides[-1] != 1


def _check_depths(a_name: str, a: Sequence[int], b_name: str, b: Sequence[int], b_depth: int) -> None:
    if a[-1] != b_depth:
        raise ArgumentError(
            f"{a_name} {tuple(a)} has {a[-1]} columns but {b_name} {tuple(b)} takes {b_depth}; "
            "they must be equal, so check whether one needs transposing"
        )


def shape_of_product(a: Shape, b: Shape) -> tuple[int, ...]:
    if not a or not b:
        raise ArgumentError(f"{'b' if a else 'a'} is a scalar, but a product needs at least one dimension")
    depth, *columns = b[-2:]
    _check_depths("a", a, "b", b, depth)
    try:
        batch = a[:-2] if len(b) <= 2 or a[:-2] == b[:-2] else torch.broadcast_shapes(a[:-2], b[:-2])
    except RuntimeError:
        raise ArgumentError(
            f"the batch dimensions of a {tuple(a)} and b {tuple(b)} do not broadcast; each pair must be equal or 1"
        ) from None
    return *batch, *a[-2:-1], *columns


def _check_bias(bias: Tensor, *shapes: tuple[int, ...]) -> None:
    if not any(bias.shape == shape for shape in shapes):
        raise ArgumentError(
            f"bias has shape {tuple(bias.shape)}, but needs one value for each column of the product: "
            + " or ".join(map(str, shapes))
        )


def _column_label(activation: str) -> str | None:
    return None if activation == "swiglu" else "n"  # a shard would part the gates from their values


class _Product(Operator):
    transposes_b: bool

    def usual(
        self, a: Tensor, b: Tensor, bias: Tensor | None, activation: str, slope: float, math: str | None
    ) -> Tensor | None:
        """The result of a plain call that needs no gradient, or None. Decoding is bound by the host."""
        if is_watched() or _is_any_autocast_enabled() or (is_grad_enabled() and _any_requires_grad(a, b, bias)):
            return None
        code = math_code(math, a, "matmul")
        return _usual_product(a, b, self.transposes_b, bias, ACTIVATION_CODES[activation], slope, code, None)

    def apply(
        self, a: Tensor, b: Tensor, bias: Tensor | None, activation: str, slope: float, math: str | None
    ) -> Tensor:
        result = self.usual(a, b, bias, activation, slope, math)
        return super().apply(a, b, bias, activation, slope, math) if result is None else result

    def flops(self, a: Shape, b: Shape, result: Shape) -> int:
        return 2 * prod(result) * a[-1]

    def compute(
        self, a: Tensor, b: Tensor, bias: Tensor | None, activation: str, slope: float, math: str | None
    ) -> Tensor:
        epilogue = bias, activation_code(activation), slope, math_code(math, a, "matmul")
        result = _usual_product(a, b, self.transposes_b, *epilogue, None)
        if result is None:
            result = self.new_result(a, b, bias, activation)
            if not CALLS.are_plain((a, b)):  # names the fault, before PyTorch fails to make a view
                TORCH.view("a", a, None)
                TORCH.view("b", b, None)
            if a.dim() > 2 and b.dim() == 2:
                a = _rows(a).view(a.shape)  # a copy if the rows are not evenly spaced, or each matrix would read b anew
            b = b.T if self.transposes_b else b
            if not _multiply(a, b, None, result, *epilogue):
                compute_with_pytorch(torch.matmul, a, b, bias, activation, slope, epilogue[-1], result)
        return result


class Matmul(_Product):
    name = "matmul"
    parameters = "Tensor a, Tensor b, Tensor? bias=None"
    transposes_b, summed_axis_of_b = False, -2

    def new_result(self, a: Tensor, b: Tensor, bias: Tensor | None, activation: str, *_: Any) -> Tensor:
        check_types("a", a, "b", b)
        shape = shape_of_product(a.shape, b.shape)
        if bias is not None:
            _check_bias(bias, shape[-1:] if b.dim() > 1 else (1,))
        if activation == "swiglu":
            self.check_swiglu(b)
            shape = *shape[:-1], halved(shape[-1])
        return a.new_empty(shape)

    def gradient_of_a(self, dy: Tensor, b: Tensor, a: Form, math: str | None) -> Tensor:
        if b.dim() == 1:
            dy, b = dy.unsqueeze(-1), b.unsqueeze(-1)
        if len(a.shape) == 1:
            dy = dy.unsqueeze(-2)
        return _product(dy, b.mT, math).sum_to_size(a.shape)

    def gradient_of_b(self, dy: Tensor, a: Tensor, b: Form, math: str | None) -> Tensor:
        if len(b.shape) == 1:
            return _product(dy.reshape(dy.numel()), _rows(a), math)
        if len(b.shape) == 2:
            a, dy = _rows(a), _rows(dy)
        elif a.dim() == 1:
            a, dy = a.unsqueeze(0), dy.unsqueeze(-2)
        # A gradient that is stored as its weight is needs no copy to be accumulated.
        gradient = _product(dy.mT, a, math).mT if _is_by_columns(b) else _product(a.mT, dy, math)
        return gradient.sum_to_size(b.shape)

    def labels(self, a: Any, b: Any, bias: Any, activation: str, *_: Any) -> Labels:
        def batch_of(shape: Sequence[int]) -> list[Hashable | None]:
            return [None if extent == 1 else axis for axis, extent in enumerate(shape[:-2], -len(shape))]

        rows, columns = ["m"] if a.ndim > 1 else [], [_column_label(activation)] if b.ndim > 1 else []
        batch = range(-max(a.ndim, b.ndim), -2)
        a_axes, b_axes = [*batch_of(a.shape), *rows, "k"], [*batch_of(b.shape), "k", *columns]
        return Labels(a_axes, b_axes, columns, [*batch, *rows, *columns], activation)


class Linear(_Product):
    name = "linear"
    parameters = "Tensor x, Tensor weight, Tensor? bias=None"
    transposes_b, summed_axis_of_b = True, -1

    def new_result(self, x: Tensor, weight: Tensor, bias: Tensor | None, activation: str, *_: Any) -> Tensor:
        check_types("x", x, "weight", weight)
        if x.dim() == 0 or weight.dim() != 2:
            raise ArgumentError(
                f"x is {tuple(x.shape)} and weight is {tuple(weight.shape)}, but they must be (..., K) and (N, K)"
            )
        columns, depth = weight.shape
        _check_depths("x", x.shape, "weight", weight.shape, depth)
        if bias is not None:
            _check_bias(bias, (columns,))
        return x.new_empty(*x.shape[:-1], halved(columns) if activation == "swiglu" else columns)

    def gradient_of_a(self, dy: Tensor, weight: Tensor, x: Form, math: str | None) -> Tensor:
        return _product(dy, weight, math)

    def gradient_of_b(self, dy: Tensor, x: Tensor, weight: Form, math: str | None) -> Tensor:
        return _product(_rows(dy).mT, _rows(x), math)

    def labels(self, x: Any, weight: Any, bias: Any, activation: str, *_: Any) -> Labels:
        rows, column = range(x.ndim - 1), _column_label(activation)
        return Labels([*rows, "k"], [column, "k"], [column], [*rows, column], activation)


class GroupedMatmul(Operator):
    """The groups share out the rows if b has three dimensions, and K if it has two."""

    name = "grouped_matmul"
    parameters = "Tensor a, Tensor b, Tensor offsets, Tensor? bias=None"
    tensor_count = 4

    def new_result(
        self, a: Tensor, b: Tensor, offsets: Tensor, bias: Tensor | None, activation: str, *_: Any
    ) -> Tensor:
        check_types("a", a, "b", b)
        if a.dim() != 2 or b.dim() not in (2, 3) or offsets.dim() != 1:
            raise ArgumentError(
                f"a, b and offsets are {tuple(a.shape)}, {tuple(b.shape)} and {tuple(offsets.shape)}, but must be "
                "(M, K); (G, K, N) to split the rows or (K, N) to split K; and (G,)"
            )
        rows, (depth, columns), groups = a.shape[0], b.shape[-2:], offsets.shape[0]
        _check_depths("a", a.shape, "b", b.shape, depth)
        if bias is not None:
            _check_bias(bias, (columns,), (groups, columns))
        if activation == "swiglu":
            columns = halved(columns)
        return a.new_empty(rows, columns) if b.dim() == 3 else a.new_empty(groups, rows, columns)

    def compute(
        self,
        a: Tensor,
        b: Tensor,
        offsets: Tensor,
        bias: Tensor | None,
        activation: str,
        slope: float,
        math: str | None,
    ) -> Tensor:
        result = self.new_result(a, b, offsets, bias, activation)
        _multiply(a, b, offsets, result, bias, activation_code(activation), slope, math_code(math, a, "matmul"))
        return result

    def gradient_of_a(self, dy: Tensor, b: Tensor, a: Form, math: str | None, offsets: Tensor) -> Tensor:
        return _grouped(dy, b.mT, offsets, math) if b.dim() == 3 else _grouped(b, dy.mT, offsets, math).mT

    def gradient_of_b(self, dy: Tensor, a: Tensor, b: Form, math: str | None, offsets: Tensor) -> Tensor:
        if len(b.shape) == 3 and _is_by_columns(b):
            return _grouped(dy.mT, a, offsets, math).mT
        return _grouped(a.mT, dy, offsets, math)

    def gradient_of_bias(self, dy: Tensor, bias: Form, b: Form, *offsets: Tensor) -> Tensor:
        if len(b.shape) == 3:
            dy = sums_of_groups(dy, offsets[0])
        return dy.sum(1 if len(bias.shape) == 2 else (0, 1), dtype=bias.dtype)

    def flops(self, a: Shape, b: Shape, result: Shape) -> int:
        return 2 * a[0] * a[1] * result[-1]

    def labels(self, a: Any, b: Any, offsets: Any, bias: Any, activation: str, *_: Any) -> Labels:
        column = _column_label(activation)
        bias_axes = [None, column] if bias is not None and bias.ndim == 2 else [column]
        if b.ndim == 3:
            return Labels([None, "k"], [None, "k", column], bias_axes, [None, column], activation)
        return Labels(["m", None], [None, column], bias_axes, [None, "m", column], activation)


MATMUL, LINEAR, GROUPED_MATMUL = Matmul(), Linear(), GroupedMatmul()
