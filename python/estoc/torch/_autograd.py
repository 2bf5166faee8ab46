"""Derivatives of activation(product(a, b) + bias), for any product that is linear in a and in b."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from estoc.torch._activations import times_derivative


class Metadata(NamedTuple):
    """What the backward pass needs of a tensor that it does not save."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype


def metadata_of(tensor: Tensor) -> Metadata:
    return Metadata(tensor.shape, tensor.stride(), tensor.dtype)


def dense(gradient: Tensor) -> Tensor:
    """An embedding or a gather may give a sparse gradient."""
    return gradient if gradient.layout is torch.strided else gradient.to_dense()


def is_in_forward_mode() -> bool:
    return bool(forward_ad._current_level >= 0)


class EstocProduct(torch.autograd.Function):  # type: ignore[misc]
    """Its inputs are the `Operator`, the function that computes the result, and the operator's arguments."""

    generate_vmap_rule = True

    @staticmethod
    def forward(operator: Any, compute: Callable[..., Tensor], *arguments: Any) -> Tensor:
        return compute(*arguments)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        operator, _, *arguments, context.activation, context.slope, context.math = inputs
        a, b, *offsets, bias = arguments[: operator.tensor_count]
        context.operator, context.geometry = operator, arguments[operator.tensor_count :]
        context.operands = metadata_of(a), metadata_of(b), None if bias is None else metadata_of(bias)
        result = None if context.activation == "identity" else output
        if is_in_forward_mode():
            context.save_for_forward(a, b, result, *offsets)
            context.save_for_backward(a, b, result, *offsets)
        else:  # a frozen layer does not hold on to its input
            wants_a, wants_b = context.needs_input_grad[2:4]
            context.save_for_backward(a if wants_b else None, b if wants_a else None, result, *offsets)

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        operator, (a_meta, b_meta, bias_meta), wanted = context.operator, context.operands, context.needs_input_grad
        a, b, result, *offsets = context.saved_tensors
        dy = times_derivative(dense(dy), result, context.activation, context.slope)
        gradients: list[Tensor | None] = [None] * len(wanted)
        if wanted[2] and wanted[3]:
            gradients[2:4] = operator.gradients(dy, a, b, context.operands, context.math, *offsets, *context.geometry)
        elif wanted[2]:
            gradients[2] = operator.gradient_of_a(dy, b, a_meta, context.math, *offsets, *context.geometry)
        elif wanted[3]:
            gradients[3] = operator.gradient_of_b(dy, a, b_meta, context.math, *offsets, *context.geometry)
        if wanted[4 + len(offsets)]:
            gradients[4 + len(offsets)] = operator.gradient_of_bias(dy, bias_meta, b_meta, *offsets)
        return tuple(gradients)

    @staticmethod
    def jvp(context: Any, *tangents: Tensor | None) -> Tensor:
        a, b, result, *offsets = context.saved_tensors
        (da, db), dbias = tangents[2:4], tangents[4 + len(offsets)]
        apply, options = context.operator.apply, (*context.geometry, "identity", 0.0, context.math)
        total = apply(da, b, *offsets, dbias, *options) + apply(a, db, *offsets, None, *options)
        return times_derivative(total, result, context.activation, context.slope)


record_under_transforms = EstocProduct.apply
# Without the Python part of `apply`, which inspects the signature of `forward` at each call.
record = super(torch.autograd.Function, EstocProduct).apply
