"""`linear_cross_entropy`, and the operators through which PyTorch sees it."""

from typing import Any, Literal

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from estoc._calls.arguments import real_number
from estoc._calls.frameworks.torch_tensors import is_traced
from estoc._errors import ArgumentError, DTypeError
from estoc.torch._autocast import autocast
from estoc.torch._cross_entropy_one_pass import OnePass, gains_from_one_pass
from estoc.torch._cross_entropy_passes import Loss, losses, recomputed_gradients
from estoc.torch._functions import check_tensors
from estoc.torch._library import CALLS, accumulator_type, check_types, define_operator
from estoc.torch._math import Math, check_math

_LOSS = "Tensor x, Tensor weight, Tensor target, int ignore_index, float? softcap, str? math"


def _operator(name: str, parameters: str, compute: Any, fake: Any, *autograd: Any) -> Any:
    """Its two functions take a `Loss`, and then the other parameters."""

    def kernel(function: Any) -> Any:
        return lambda *arguments: list(function(Loss(*arguments[:6]), *arguments[6:]))

    return define_operator(name, f"({_LOSS}{parameters}) -> Tensor[]", kernel(compute), kernel(fake), *autograd)


def _new_losses(loss: Loss) -> list[Tensor]:
    return [loss.x.new_empty(loss.target.shape, dtype=accumulator_type(loss.x)) for _ in range(2)]


def _new_gradients(loss: Loss, wanted: list[bool]) -> list[Tensor]:
    return [
        *([loss.x.new_empty(loss.x.shape)] if wanted[0] else []),
        *([torch.empty_like(loss.weight)] if wanted[1] else []),
    ]


def _with_gradients(loss: Loss, is_mean: bool, wanted: list[bool]) -> list[Tensor]:
    one_pass = OnePass(loss, is_mean, wanted)
    return [one_pass.value, *one_pass.gradients(None)]


def _for_each_input(ctx: Any, gradients: list[Tensor]) -> tuple[Tensor | None, ...]:
    given = iter(gradients)
    return tuple(next(given) if index < 2 and wanted else None for index, wanted in enumerate(ctx.needs_input_grad))


def _save_loss(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    ctx.options = inputs[3:6]
    ctx.save_for_backward(*inputs[:3], output[1])
    ctx.mark_non_differentiable(output[1])


def _recompute(ctx: Any, dys: list[Tensor]) -> tuple[Tensor | None, ...]:
    *tensors, logsumexp = ctx.saved_tensors
    return _for_each_input(ctx, _BACKWARD(*tensors, *ctx.options, logsumexp, dys[0], list(ctx.needs_input_grad[:2])))


def _save_gradients(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    ctx.save_for_backward(*output[1:])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _scale_gradients(ctx: Any, dys: list[Tensor]) -> tuple[Tensor | None, ...]:
    return _for_each_input(ctx, [gradient * dys[0] for gradient in ctx.saved_tensors])


_LOSSES = _operator("cross_entropy", "", losses, _new_losses, _recompute, _save_loss)
_BACKWARD = _operator(
    "cross_entropy_backward",
    ", Tensor logsumexp, Tensor dlosses, bool[] wanted",
    recomputed_gradients,
    lambda loss, _logsumexp, _dlosses, wanted: _new_gradients(loss, wanted),
)
_WITH_GRADIENTS = _operator(
    "cross_entropy_with_gradients",
    ", bool is_mean, bool[] wanted",
    _with_gradients,
    lambda loss, _is_mean, wanted: [
        loss.x.new_empty((), dtype=accumulator_type(loss.x)),
        *_new_gradients(loss, wanted),
    ],
    _scale_gradients,
    _save_gradients,
)


class EstocCrossEntropy(torch.autograd.Function):  # type: ignore[misc]
    """Leaves the last product to the backward pass, which then needs no pass over the gradient to scale it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, target: Tensor, is_mean: bool, *options: Any) -> Tensor:
        ctx.options, ctx.rest = options, (is_mean, list(ctx.needs_input_grad[:2]))
        ctx.one_pass = OnePass(Loss(x.detach(), weight.detach(), target, *options), *ctx.rest)
        ctx.save_for_backward(x, weight, target)
        return ctx.one_pass.value.clone()

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        loss, one_pass, ctx.one_pass = Loss(*ctx.saved_tensors, *ctx.options), ctx.one_pass, None
        if is_traced() or not CALLS.are_plain((dy, dy)):
            _, *gradients = _WITH_GRADIENTS(*loss, *ctx.rest)
            return _for_each_input(ctx, [gradient * dy for gradient in gradients])
        if one_pass is None:  # an earlier backward pass has used it up
            one_pass = OnePass(loss, *ctx.rest)
        return _for_each_input(ctx, one_pass.gradients(dy))


def _check(x: Tensor, weight: Tensor, target: Tensor, ignore_index: Any, reduction: Any, softcap: float | None) -> None:
    check_types("x", x, "weight", weight)
    if target.dtype not in (torch.int32, torch.int64) or not isinstance(ignore_index, int):
        raise DTypeError(
            f"target is {target.dtype} and ignore_index is {ignore_index!r}, "
            "but they must be int32 or int64, and an integer"
        )
    if x.dim() == 0 or weight.shape[1:] != x.shape[-1:] or weight.shape[0] == 0 or target.shape != x.shape[:-1]:
        raise ArgumentError(
            f"x, weight and target are {tuple(x.shape)}, {tuple(weight.shape)} and {tuple(target.shape)}, "
            "but must be (..., H), (V, H) with at least one class, and (...)"
        )
    if not x.device == weight.device == target.device:
        raise ArgumentError(
            f"x, weight and target are on {x.device}, {weight.device} and {target.device}; move them to one"
        )
    if reduction not in ("mean", "sum", "none"):
        raise ArgumentError(f"reduction is {reduction!r}, but must be 'mean', 'sum' or 'none'")
    if softcap is not None and not 0 < softcap < torch.inf:
        raise ArgumentError(f"softcap is {softcap}, but must be positive and finite, or None")


def linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    target: Tensor,
    *,
    ignore_index: int = -100,
    reduction: Literal["mean", "sum", "none"] = "mean",
    softcap: float | None = None,
    math: Math | None = None,
) -> Tensor:
    """cross_entropy(x @ weight.T, target), without ever holding all the logits. It is f32, or f64 for f64 inputs.

    x: (..., H). weight: (V, H), as in nn.Linear.
    target: (...), of int32 or int64. One that is no class is an error on the CPU, and gives NaN on a GPU.
    ignore_index, reduction: as in torch.nn.functional.cross_entropy.
    softcap: the logits become softcap * tanh(logits / softcap).
    math: as in `matmul`.
    """
    check_tensors(None, x=x, weight=weight, target=target)
    check_math(math)
    is_plain = not is_traced() and CALLS.are_plain((x, weight, target))
    x, weight = autocast(x, is_plain), autocast(weight, is_plain)
    options = ignore_index, None if softcap is None else real_number("softcap", softcap), math
    _check(x, weight, target, ignore_index, reduction, options[1])
    loss = Loss(x.reshape(target.numel(), x.shape[-1]), weight, target.reshape(-1), *options)
    if reduction == "none":
        return _LOSSES(*loss)[0].view(target.shape)
    is_mean, wanted = reduction == "mean", [torch.is_grad_enabled() and each.requires_grad for each in (x, weight)]
    if not any(wanted) or not gains_from_one_pass(loss.x):
        total = _LOSSES(*loss)[0].sum() / loss.divisor(is_mean).clamp(min=1)
    elif is_plain:
        total = EstocCrossEntropy.apply(*loss[:3], is_mean, *options)
    else:
        total = _WITH_GRADIENTS(*loss, is_mean, wanted)[0]
    return total + 0 / loss.divisor(is_mean)  # the mean of no tokens is NaN
