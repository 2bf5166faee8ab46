"""Derivatives of activation(product(a, b) + bias), for any product that is linear in a and in b."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from estoc.torch._activations import times_derivative

if TYPE_CHECKING:
    from estoc.torch._operator import Operator


class Form(NamedTuple):
    """What the gradient of a tensor must know of it."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype


def form_of(tensor: Tensor) -> Form:
    return Form(tensor.shape, tensor.stride(), tensor.dtype)


def dense(gradient: Tensor) -> Tensor:
    """An embedding or a gather may give a sparse one."""
    return gradient if gradient.layout is torch.strided else gradient.to_dense()


def is_in_forward_mode() -> bool:
    return bool(forward_ad._current_level >= 0)


class EstocProduct(torch.autograd.Function):  # type: ignore[misc]
    """Its inputs are the operator, the function that computes the result, and the operator's arguments."""

    generate_vmap_rule = True

    @staticmethod
    def forward(operator: "Operator", compute: Callable[..., Tensor], *arguments: Any) -> Tensor:
        return compute(*arguments)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        operator, _, *arguments, context.activation, context.slope, context.math = inputs
        a, b, *offsets, bias = arguments[: operator.tensor_count]
        context.operator, context.geometry = operator, arguments[operator.tensor_count :]
        context.forms = form_of(a), form_of(b), None if bias is None else form_of(bias)
        result = None if context.activation == "identity" else output
        if is_in_forward_mode():
            context.save_for_forward(a, b, result, *offsets)
            context.save_for_backward(a, b, result, *offsets)
        else:  # a frozen layer does not hold on to its input
            wants_a, wants_b = context.needs_input_grad[2:4]
            context.save_for_backward(a if wants_b else None, b if wants_a else None, result, *offsets)

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        operator, (a_form, b_form, bias_form), wanted = context.operator, context.forms, context.needs_input_grad
        a, b, result, *offsets = context.saved_tensors
        dy = times_derivative(dense(dy), result, context.activation, context.slope)
        gradients: list[Tensor | None] = [None] * len(wanted)
        if wanted[2]:
            gradients[2] = operator.gradient_of_a(dy, b, a_form, context.math, *offsets, *context.geometry)
        if wanted[3]:
            gradients[3] = operator.gradient_of_b(dy, a, b_form, context.math, *offsets, *context.geometry)
        if wanted[4 + len(offsets)]:
            gradients[4 + len(offsets)] = operator.gradient_of_bias(dy, bias_form, b_form, *offsets)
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
