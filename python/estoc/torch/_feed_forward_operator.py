"""The operators estoc::feed_forward and estoc::feed_forward_backward, behind `mlp` and `moe`."""

from collections.abc import Sequence
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from estoc._calls.call import Call
from estoc._calls.frameworks.torch_tensors import is_traced
from estoc._calls.fusion import Fusion
from estoc._quantized.dequantize_operator import DEQUANTIZE
from estoc.epilogue._reductions import SCALE_BLOCK
from estoc.torch import _feed_forward_passes as passes
from estoc.torch._autograd import dense
from estoc.torch._direct import math_of_call
from estoc.torch._feed_forward_epilogues import Activation
from estoc.torch._feed_forward_passes import Inputs, Projection
from estoc.torch._library import CALLS, define_operator
from estoc.torch._recorded_call import record
from estoc.torch._routing import Routing

_TENSORS = "Tensor x, Tensor w_in, Tensor w_out, Tensor? bias_in, Tensor? bias_out, Tensor? weights"
_SCHEMA = f"""({_TENSORS}, Tensor? scale_in, Tensor? scale_out, Tensor? experts, int[] quantization_in,
    int[] quantization_out, str steps, float[] numbers, str? math, bool saves) -> (Tensor, Tensor, Tensor, Tensor)"""
_BACKWARD_SCHEMA = f"""({_TENSORS}, Tensor dy, Tensor[] saved, bool[] wanted, str steps, float[] numbers,
    str? math) -> Tensor[]"""


def _projections(arguments: Sequence[Any]) -> list[Projection]:
    return [Projection(*(arguments[first + side] for first in (1, 3, 6, 9))) for side in (0, 1)]


def _compute(*arguments: Any) -> tuple[Tensor, ...]:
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


def _differentiable_backward(*arguments: Any) -> list[Tensor]:
    """For a second derivative, through calls that autograd records."""
    given, (dy, (_, ends, indices), wanted, steps, numbers, math) = arguments[:6], arguments[6:]
    varied = [index for index in range(len(given)) if wanted[index]]

    def layer(*values: Tensor) -> Tensor:
        changed = dict(zip(varied, values, strict=True))
        x, w_in, w_out, bias_in, bias_out, weights = (changed.get(index, each) for index, each in enumerate(given))
        offsets, _, tokens, positions = (None,) * 4 if weights is None else Routing.of(ends, indices, weights.shape)
        first = Fusion(bias_in, epilogue=Activation(steps, numbers).program, offsets=offsets, rows=tokens)
        mode = math_of_call(math, x)
        y = record(
            Call(
                record(Call(x, w_in, fusion=first, math=mode)),
                w_out,
                fusion=Fusion(bias_out, offsets=offsets),
                math=mode,
            )
        )
        if positions is None:
            return y
        return (y[positions] * torch.where(positions >= 0, weights, 0).unsqueeze(-1)).sum(1).to(y.dtype)

    return list(torch.func.vjp(layer, *(given[index] for index in varied))[1](dy))


def _fake_backward(*arguments: Any) -> list[Tensor]:
    gradients = passes.new_gradients(Inputs(*arguments[:6]), Inputs(*arguments[8]))
    return [gradient for gradient in gradients if gradient is not None]


def _are_plain(tensors: tuple[Any, ...]) -> bool:
    return not is_traced() and CALLS.are_plain(tensors)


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
            _, *saved = _FEED_FORWARD(*arguments[:-1], True)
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
    dy = dense(dy)
    run = _compute_backward if _are_plain((dy, *saved, *plain)) else _BACKWARD
    run = _differentiable_backward if torch.is_grad_enabled() else run
    computed = iter(run(*plain, dy, saved, wanted, steps, numbers, math))
    gradients[:6] = [next(computed) if each else None for each in wanted]
    for index, pullback in pullbacks.items():
        gradients[index], gradients[index + 5] = pullback(gradients[index])
    return tuple(gradients)


_FEED_FORWARD = define_operator("feed_forward", _SCHEMA, _compute, _fake, _backward, _setup_context)
_BACKWARD = define_operator("feed_forward_backward", _BACKWARD_SCHEMA, _compute_backward, _fake_backward)


@register_flop_formula(_FEED_FORWARD.overloadpacket, get_raw=True)  # type: ignore[untyped-decorator]
def _flops(*arguments: Any, **_: Any) -> int:
    """As if no slot were skipped."""
    rows: int = arguments[0].shape[0] if arguments[5] is None else arguments[5].numel()
    return 2 * rows * sum(prod(each.shape[-2:]) for each in _projections(arguments))


@register_flop_formula(_BACKWARD.overloadpacket, get_raw=True)  # type: ignore[untyped-decorator]
def _backward_flops(*arguments: Any, **_: Any) -> int:
    z, wanted = arguments[7][0], Inputs(*arguments[8])
    w_in, w_out = (prod(weight.shape[-2:]) for weight in arguments[1:3])
    flops: int = 2 * z.shape[0] * (w_in * (wanted.x + wanted.w_in) + w_out * (1 + wanted.w_out))
    return flops


class EstocFeedForward(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, ...]:
        _setup_context(ctx, arguments, results := _compute(*arguments))
        return results

    backward = staticmethod(_backward)


def feed_forward(tensors: tuple[Any, ...], *options: Any) -> Tensor:
    """Takes the schema's arguments but the last. A plain call skips the dispatcher, which is slow."""
    saves = torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in tensors)
    run = _FEED_FORWARD if not _are_plain(tensors) else EstocFeedForward.apply if saves else _compute
    return run(*tensors, *options, saves)[0]
