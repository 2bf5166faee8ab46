"""The operators estoc::feed_forward and estoc::feed_forward_backward, behind `mlp` and `moe`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from estoc._quantized.dequantize_operator import DEQUANTIZE
from estoc.epilogue._reductions import SCALE_BLOCK
from estoc.torch import _feed_forward_passes as passes
from estoc.torch._autograd import dense
from estoc.torch._feed_forward_epilogues import Activation
from estoc.torch._feed_forward_passes import Inputs, Projection
from estoc.torch._routing import Routing

_TENSORS = "Tensor x, Tensor w_in, Tensor w_out, Tensor? bias_in, Tensor? bias_out, Tensor? weights"
_SCHEMA = f"""({_TENSORS}, Tensor? scale_in, Tensor? scale_out, Tensor? experts, int[] quantization_in,
    int[] quantization_out, str steps, float[] numbers, str? math, bool saves) -> (Tensor, Tensor, Tensor, Tensor)"""
_BACKWARD_SCHEMA = f"""({_TENSORS}, Tensor dy, Tensor[] saved, bool[] wanted, str steps, float[] numbers,
    str? math) -> Tensor[]"""


def _projections(arguments: Sequence[Any]) -> list[Projection]:
    return [Projection(*(arguments[first + side] for first in (1, 3, 6, 9))) for side in (0, 1)]


def compute(*arguments: Any) -> tuple[Tensor, ...]:
    x, weights, experts, (steps, numbers, math, saves) = arguments[0], arguments[5], arguments[8], arguments[11:]
    first, second = _projections(arguments)
    return tuple(passes.forward(x, first, second, experts, weights, Activation(steps, tuple(numbers)), math, saves))


def _fake(*arguments: Any) -> tuple[Tensor, ...]:
    x, experts, saves, (first, second) = arguments[0], arguments[8], arguments[-1], _projections(arguments)
    return x.new_empty(x.shape[0], second.shape[-1]), *passes.new_saved(x, first, experts, saves)


def _compute_backward(*arguments: Any) -> list[Tensor]:
    inputs, (dy, (z, offsets, indices), wanted, steps, numbers, math) = Inputs(*arguments[:6]), arguments[6:]
    routing = None if inputs.weights is None else Routing.of(offsets, indices, inputs.weights.shape)
    gradients = passes.backward(dy, inputs, Inputs(*wanted), z, routing, Activation(steps, tuple(numbers)), math)
    return [gradient for gradient in gradients if gradient is not None]


def _fake_backward(*arguments: Any) -> list[Tensor]:
    gradients = passes.new_gradients(Inputs(*arguments[:6]), Inputs(*arguments[8]))
    return [gradient for gradient in gradients if gradient is not None]


FEED_FORWARD = torch.library.custom_op("estoc::feed_forward", compute, mutates_args=(), schema=_SCHEMA)
_BACKWARD = torch.library.custom_op(
    "estoc::feed_forward_backward", _compute_backward, mutates_args=(), schema=_BACKWARD_SCHEMA
)


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.options = inputs[9:]
    ctx.save_for_backward(*inputs[:9], *output[1:])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _scaled(weight: Tensor, scale: Tensor, dtype: torch.dtype) -> Tensor:
    for axis in (-2, -1) if scale.dim() >= 2 else ():
        if scale.shape[axis] not in (1, weight.shape[axis]):
            scale = scale.repeat_interleave(SCALE_BLOCK, axis).narrow(axis, 0, weight.shape[axis])
    return (weight.float() * scale.float()).to(dtype)


def _backward(ctx: Any, dy: Tensor | None, *_unused: None) -> tuple[Tensor | None, ...]:
    gradients: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
    if dy is None:
        return tuple(gradients)
    tensors, (steps, numbers, math, saves) = ctx.saved_tensors, ctx.options[2:]
    arguments, saved = (*tensors[:9], *ctx.options), list(tensors[9:])
    if not saves:  # a graph that was traced for inference
        with torch.no_grad():
            _, *saved = FEED_FORWARD(*arguments[:-1], True)
    plain, wanted, dtype = list(tensors[:6]), list(ctx.needs_input_grad[:6]), dy.dtype
    pullbacks = {}
    for index, (weight, _, scale, quantization) in enumerate(_projections(arguments), 1):
        wanted[index] |= scale is not None and ctx.needs_input_grad[index + 5]
        if quantization:
            plain[index] = DEQUANTIZE(weight, quantization, dtype)
        elif scale is None:
            plain[index] = weight.to(dtype)
        elif wanted[index]:
            plain[index], pullbacks[index] = torch.func.vjp(lambda *given: _scaled(*given, dtype), weight, scale)  # type: ignore[call-arg]
        else:
            plain[index] = _scaled(weight, scale, dtype)
    computed = iter(_BACKWARD(*plain, dense(dy), saved, wanted, steps, numbers, math))
    gradients[:6] = [next(computed) if each else None for each in wanted]
    for index, pullback in pullbacks.items():
        gradients[index], gradients[index + 5] = pullback(gradients[index])
    return tuple(gradients)


FEED_FORWARD.register_fake(_fake)
FEED_FORWARD.register_autograd(_backward, setup_context=_setup_context)
_BACKWARD.register_fake(_fake_backward)
