"""The operators estoc::matmul, estoc::linear and estoc::grouped_matmul."""

from collections.abc import Hashable, Sequence
from math import prod
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _any_requires_grad, _is_any_autocast_enabled

from estoc._calls.frameworks.torch_tensors import TORCH, is_traced
from estoc._calls.fusion import LIBRARY_ACTIVATIONS
from estoc._errors import ArgumentError
from estoc.epilogue._columns import GATES
from estoc.torch._activations import halved
from estoc.torch._autograd import Metadata
from estoc.torch._library import CALLS, accumulator_type, check_types, library_activation
from estoc.torch._math import math_for
from estoc.torch._operator import Operator, Shape
from estoc.torch._precompile import compute_with_pytorch
from estoc.torch._sharding import Labels

_multiply, _fast_product = CALLS.multiply, CALLS.fast_product


def _product(a: Tensor, b: Tensor, math: str | None) -> Tensor:
    return MATMUL.apply(a, b, None, "identity", 0.0, math)


def _grouped(a: Tensor, b: Tensor, offsets: Tensor, math: str | None) -> Tensor:
    return GROUPED_MATMUL.apply(a, b, offsets, None, "identity", 0.0, math)


def sums_of_groups(rows: Tensor, offsets: Tensor) -> Tensor:
    """The sum of each group's rows as (G, 1, N), in the accumulator type.

    Unlike index_add, a product adds in a fixed order.
    """
    with torch._C._DisableAutocast():
        return _WIDE_GROUPED_MATMUL.apply(
            rows.new_ones(rows.shape[0], 1).mT, rows, offsets, None, "identity", 0.0, "exact"
        )


def _rows(x: Tensor) -> Tensor:
    """The batch as one matrix."""
    return x if x.dim() == 2 else x.reshape(prod(x.shape[:-1]), x.shape[-1])


def _is_column_major(matrices: Metadata) -> bool:
    return matrices.strides[-2] == 1 and matrices.strides[-1] != 1


def _check_k(a_name: str, a: Sequence[int], b_name: str, b: Sequence[int], b_k: int) -> None:
    if a[-1] != b_k:
        raise ArgumentError(
            f"{a_name} {tuple(a)} has {a[-1]} columns but {b_name} {tuple(b)} takes {b_k}; "
            "they must be equal, so check whether one needs transposing"
        )


def shape_of_product(a: Shape, b: Shape) -> tuple[int, ...]:
    if not a or not b:
        raise ArgumentError(f"{'b' if a else 'a'} is a scalar, but a product needs at least one dimension")
    k, *columns = b[-2:]
    _check_k("a", a, "b", b, k)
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
    return None if activation in GATES else "n"  # a shard would separate the gates from their values


class _Product(Operator):
    def fast_path(
        self, a: Tensor, b: Tensor, bias: Tensor | None, activation: str, slope: float, math: str | None
    ) -> Tensor | None:
        """The result of a plain call that needs no gradient, or None. It serves decoding, which is host-bound."""
        if is_traced() or _is_any_autocast_enabled() or (is_grad_enabled() and _any_requires_grad(a, b, bias)):
            return None
        function, mode = LIBRARY_ACTIVATIONS[activation], math_for(math, a, "matmul")
        return _fast_product(a, b, self.transposes_b, bias, function, slope, mode, None, False)

    def apply(
        self, a: Tensor, b: Tensor, bias: Tensor | None, activation: str, slope: float, math: str | None
    ) -> Tensor:
        result = self.fast_path(a, b, bias, activation, slope, math)
        return super().apply(a, b, bias, activation, slope, math) if result is None else result

    def flops(self, a: Shape, b: Shape, result: Shape) -> int:
        return 2 * prod(result) * a[-1]

    def compute(
        self, a: Tensor, b: Tensor, bias: Tensor | None, activation: str, slope: float, math: str | None
    ) -> Tensor:
        epilogue = bias, library_activation(activation), slope, math_for(math, a, "matmul")
        result = _fast_product(a, b, self.transposes_b, *epilogue, None, False)
        if result is None:
            result = self.new_result(a, b, bias, activation)
            if not CALLS.are_plain((a, b)):  # raises an error that names the fault, before a view below would fail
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
    summed_axis_of_b = -2

    def new_result(self, a: Tensor, b: Tensor, bias: Tensor | None, activation: str, *_: Any) -> Tensor:
        check_types("a", a, "b", b)
        shape = shape_of_product(a.shape, b.shape)
        if bias is not None:
            _check_bias(bias, shape[-1:] if b.dim() > 1 else (1,))
        if activation in GATES:
            self.check_gate(b)
            shape = *shape[:-1], halved(shape[-1])
        return a.new_empty(shape)

    def gradient_of_a(self, dy: Tensor, b: Tensor, a: Metadata, math: str | None) -> Tensor:
        if b.dim() == 1:
            dy, b = dy.unsqueeze(-1), b.unsqueeze(-1)
        if len(a.shape) == 1:
            dy = dy.unsqueeze(-2)
        return _product(dy, b.mT, math).sum_to_size(a.shape)

    def gradient_of_b(self, dy: Tensor, a: Tensor, b: Metadata, math: str | None) -> Tensor:
        if len(b.shape) == 1:
            return _product(dy.reshape(dy.numel()), _rows(a), math)
        if len(b.shape) == 2:
            a, dy = _rows(a), _rows(dy)
        elif a.dim() == 1:
            a, dy = a.unsqueeze(0), dy.unsqueeze(-2)
        # A gradient in its weight's layout can be accumulated without a copy.
        gradient = _product(dy.mT, a, math).mT if _is_column_major(b) else _product(a.mT, dy, math)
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
        columns, k = weight.shape
        _check_k("x", x.shape, "weight", weight.shape, k)
        if bias is not None:
            _check_bias(bias, (columns,))
        return x.new_empty(*x.shape[:-1], halved(columns) if activation in GATES else columns)

    def gradient_of_a(self, dy: Tensor, weight: Tensor, x: Metadata, math: str | None) -> Tensor:
        return _product(dy, weight, math)

    def gradient_of_b(self, dy: Tensor, x: Tensor, weight: Metadata, math: str | None) -> Tensor:
        return _product(_rows(dy).mT, _rows(x), math)

    def labels(self, x: Any, weight: Any, bias: Any, activation: str, *_: Any) -> Labels:
        rows, column = range(x.ndim - 1), _column_label(activation)
        return Labels([*rows, "k"], [column, "k"], [column], [*rows, column], activation)


class GroupedMatmul(Operator):
    """The groups split the rows if b has three dimensions, and K if it has two."""

    name = "grouped_matmul"
    parameters = "Tensor a, Tensor b, Tensor offsets, Tensor? bias=None"
    tensor_count = 4

    def result_type(self, a: Tensor) -> torch.dtype:
        return a.dtype

    def new_result(
        self, a: Tensor, b: Tensor, offsets: Tensor, bias: Tensor | None, activation: str, *_: Any
    ) -> Tensor:
        check_types("a", a, "b", b)
        if a.dim() != 2 or b.dim() not in (2, 3) or offsets.dim() != 1:
            raise ArgumentError(
                f"a, b and offsets are {tuple(a.shape)}, {tuple(b.shape)} and {tuple(offsets.shape)}, but must be "
                "(M, K); (G, K, N) to split the rows or (K, N) to split K; and (G,)"
            )
        rows, (k, columns), groups = a.shape[0], b.shape[-2:], offsets.shape[0]
        _check_k("a", a.shape, "b", b.shape, k)
        if bias is not None:
            _check_bias(bias, (columns,), (groups, columns))
        if activation in GATES:
            columns = halved(columns)
        shape = (rows, columns) if b.dim() == 3 else (groups, rows, columns)
        return a.new_empty(shape, dtype=self.result_type(a))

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
        _multiply(a, b, offsets, result, bias, library_activation(activation), slope, math_for(math, a, "matmul"))
        return result

    def gradient_of_a(self, dy: Tensor, b: Tensor, a: Metadata, math: str | None, offsets: Tensor) -> Tensor:
        return _grouped(dy, b.mT, offsets, math) if b.dim() == 3 else _grouped(b, dy.mT, offsets, math).mT

    def gradient_of_b(self, dy: Tensor, a: Tensor, b: Metadata, math: str | None, offsets: Tensor) -> Tensor:
        if len(b.shape) == 3 and _is_column_major(b):
            return _grouped(dy.mT, a, offsets, math).mT
        return _grouped(a.mT, dy, offsets, math)

    def gradient_of_bias(self, dy: Tensor, bias: Metadata, b: Metadata, *offsets: Tensor) -> Tensor:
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


class _WideGroupedMatmul(GroupedMatmul):
    """Its result stays in the accumulator type."""

    name = "_wide_grouped_matmul"

    def result_type(self, a: Tensor) -> torch.dtype:
        return accumulator_type(a)

    def gradient_of_a(self, dy: Tensor, b: Tensor, a: Metadata, math: str | None, offsets: Tensor) -> Tensor:
        return super().gradient_of_a(dy.to(b.dtype), b, a, math, offsets)

    def gradient_of_b(self, dy: Tensor, a: Tensor, b: Metadata, math: str | None, offsets: Tensor) -> Tensor:
        return super().gradient_of_b(dy.to(a.dtype), a, b, math, offsets)


MATMUL, LINEAR, GROUPED_MATMUL = Matmul(), Linear(), GroupedMatmul()
_WIDE_GROUPED_MATMUL = _WideGroupedMatmul()
