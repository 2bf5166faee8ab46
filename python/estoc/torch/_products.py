"""The operators estoc::matmul, estoc::linear and estoc::grouped_matmul."""

from collections.abc import Hashable, Sequence
from math import prod
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _any_requires_grad, _is_any_autocast_enabled

from estoc._arguments import math_code
from estoc._errors import ArgumentError
from estoc._fusion import ACTIVATION_CODES
from estoc.torch._activations import halved
from estoc.torch._autograd import Form
from estoc.torch._library import CALLS, activation_code, check_types
from estoc.torch._operator import Operator, is_watched
from estoc.torch._sharding import Labels

_multiply, _usual_product = CALLS.multiply, CALLS.usual_product


def _product(a: Tensor, b: Tensor, math: str | None) -> Tensor:
    return MATMUL.apply(a, b, None, "identity", 0.0, math)


def _grouped(a: Tensor, b: Tensor, offsets: Tensor, math: str | None) -> Tensor:
    return GROUPED_MATMUL.apply(a, b, offsets, None, "identity", 0.0, math)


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

    def apply(
        self, a: Tensor, b: Tensor, bias: Tensor | None, activation: str, slope: float, math: str | None
    ) -> Tensor:
        # Decoding is bound by the host, where each Python frame counts.
        if not (is_watched() or _is_any_autocast_enabled() or (is_grad_enabled() and _any_requires_grad(a, b, bias))):
            code, mode = ACTIVATION_CODES[activation], math_code(math) if math else 0
            result = _usual_product(a, b, self.transposes_b, bias, code, slope, mode)
            if result is not None:
                return result
        return super().apply(a, b, bias, activation, slope, math)

    def compute(
        self, a: Tensor, b: Tensor, bias: Tensor | None, activation: str, slope: float, math: str | None
    ) -> Tensor:
        epilogue = bias, activation_code(activation), slope, math_code(math)
        result = _usual_product(a, b, self.transposes_b, *epilogue)
        if result is None:
            result = self.new_result(a, b, bias, activation)
            if a.dim() > 2 and b.dim() == 2:
                a = _rows(a).view(a.shape)  # a copy if the rows are not evenly spaced, or each matrix would read b anew
            _multiply(a, b.T if self.transposes_b else b, None, result, *epilogue)
        return result


class Matmul(_Product):
    name = "matmul"
    parameters = "Tensor a, Tensor b, Tensor? bias=None"
    transposes_b, summed_axis_of_b = False, -2

    def new_result(self, a: Tensor, b: Tensor, bias: Tensor | None, activation: str, *_: Any) -> Tensor:
        check_types("a", a, "b", b)
        a_shape, b_shape = a.shape, b.shape
        if not a_shape or not b_shape:
            raise ArgumentError(f"{'b' if a_shape else 'a'} is a scalar, but a product needs at least one dimension")
        depth, *columns = b_shape[-2:]
        _check_depths("a", a_shape, "b", b_shape, depth)
        if bias is not None:
            _check_bias(bias, tuple(columns) or (1,))
        if activation == "swiglu":
            self.check_swiglu(b)
            columns = [halved(columns[0])]
        batch = a_shape[:-2] if len(b_shape) <= 2 else self._broadcast(a_shape, b_shape)
        return a.new_empty((*batch, *a_shape[-2:-1], *columns))

    @staticmethod
    def _broadcast(a: Sequence[int], b: Sequence[int]) -> Sequence[int]:
        try:
            batch: Sequence[int] = a[:-2] if a[:-2] == b[:-2] else torch.broadcast_shapes(a[:-2], b[:-2])
        except RuntimeError:
            raise ArgumentError(
                f"the batch dimensions of a {tuple(a)} and b {tuple(b)} do not broadcast; each pair must be equal or 1"
            ) from None
        return batch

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
        # The kernel does not write the rows past the last offset, and only the GPU knows where that is.
        return a.new_zeros(rows, columns) if b.dim() == 3 else a.new_empty(groups, rows, columns)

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
        _multiply(a, b, offsets, result, bias, activation_code(activation), slope, math_code(math))
        return result

    def gradient_of_a(self, dy: Tensor, b: Tensor, a: Form, math: str | None, offsets: Tensor) -> Tensor:
        return _grouped(dy, b.mT, offsets, math) if b.dim() == 3 else _grouped(b, dy.mT, offsets, math).mT

    def gradient_of_b(self, dy: Tensor, a: Tensor, b: Form, math: str | None, offsets: Tensor) -> Tensor:
        if len(b.shape) == 3 and _is_by_columns(b):
            return _grouped(dy.mT, a, offsets, math).mT
        return _grouped(a.mT, dy, offsets, math)

    def gradient_of_bias(self, dy: Tensor, bias: Form, b: Form, *offsets: Tensor) -> Tensor:
        if len(b.shape) == 3:
            dy = _grouped(dy.new_ones(dy.shape[0], 1).mT, dy, offsets[0], None)
        return dy.sum(1 if len(bias.shape) == 2 else (0, 1), dtype=bias.dtype)

    def labels(self, a: Any, b: Any, offsets: Any, bias: Any, activation: str, *_: Any) -> Labels:
        column = _column_label(activation)
        bias_axes = [None, column] if bias is not None and bias.ndim == 2 else [column]
        if b.ndim == 3:
            return Labels([None, "k"], [None, "k", column], bias_axes, [None, column], activation)
        return Labels(["m", None], [None, column], bias_axes, [None, "m", column], activation)


MATMUL, LINEAR, GROUPED_MATMUL = Matmul(), Linear(), GroupedMatmul()
