"""`mlp` and `moe`, which check their arguments and then call one operator."""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled

from estoc._calls.frameworks.torch_tensors import is_traced
from estoc._calls.fusion import ActivationLike
from estoc._errors import ArgumentError, DTypeError
from estoc._quantized.weight import QuantizedWeight
from estoc.epilogue._program import UNSPLIT
from estoc.torch._autocast import autocast
from estoc.torch._feed_forward_epilogues import Activation, activation_of
from estoc.torch._feed_forward_operator import feed_forward
from estoc.torch._feed_forward_passes import FP8_TYPES, Projection
from estoc.torch._functions import check_tensors
from estoc.torch._library import CALLS, check_types
from estoc.torch._math import Math, check_math

Weight: TypeAlias = Tensor | QuantizedWeight


def _projection(x: Tensor, side: str, weight: Weight, bias: Tensor | None, scale: Tensor | None) -> Projection:
    name = f"w_{side}"
    data, quantization = (
        (weight.data, list(weight.quantization)) if isinstance(weight, QuantizedWeight) else (weight, [])
    )
    given = {name: data} | {
        f"{kind}_{side}": each for kind, each in (("bias", bias), ("scale", scale)) if each is not None
    }
    check_tensors(None, **given)
    for each, tensor in given.items():
        if tensor.device != x.device:
            raise ArgumentError(f"x is on {x.device} but {each} is on {tensor.device}; move one")
    if scale is not None and data.dtype not in FP8_TYPES:
        raise ArgumentError(f"scale_{side} is given, but {name} is not FP8; leave it out")
    if isinstance(weight, QuantizedWeight) and x.dtype in (torch.float32, torch.float64):
        return Projection(weight.dequantize().to(x.dtype), bias, None, [])  # the kernels would round x to 16 bits
    is_plain = not quantization and data.dtype not in FP8_TYPES
    if is_plain and _is_any_autocast_enabled():
        data = autocast(data, may_cache=not is_traced() and CALLS.are_plain((x, data)))
    check_types("x", x, name, data if is_plain else x)
    return Projection(data, bias, scale, quantization)


def _check_shapes(x: Tensor, first: Projection, second: Projection, activation: Activation, rank: int) -> None:
    factor = 1 if activation.split == UNSPLIT else 2
    w_in, w_out = first.shape, second.shape
    if not (
        x.dim() >= 1 and len(w_in) == len(w_out) == rank and w_in == (*w_out[:-2], x.shape[-1], factor * w_out[-2])
    ):
        experts = "E, " if rank == 3 else ""
        raise ArgumentError(
            f"x, w_in and w_out are {tuple(x.shape)}, {w_in} and {w_out}, but with this activation they must be "
            f"(..., H), ({experts}H, {'2I' if factor == 2 else 'I'}) and ({experts}I, H); "
            "pass the weights of linear layers as .mT"
        )
    for name, bias, weight in (("bias_in", first.bias, w_in), ("bias_out", second.bias, w_out)):
        if bias is not None and bias.shape != (needed := (*weight[:-2], weight[-1])):
            raise ArgumentError(f"{name} has shape {tuple(bias.shape)}, but must be {needed}")


def _feed_forward(
    x: Tensor, sides: Any, experts: Tensor | None, weights: Tensor | None, activation: Any, math: Math | None
) -> Tensor:
    check_math(math)
    function, x = activation_of(activation), autocast(x, may_cache=False)
    first, second = _projection(x, "in", *sides[0]), _projection(x, "out", *sides[1])
    _check_shapes(x, first, second, function, 2 if experts is None else 3)
    rows = x if x.dim() == 2 else x.reshape(x.shape[:-1].numel(), x.shape[-1])
    tensors = rows, first.weight, second.weight, first.bias, second.bias, weights, first.scale, second.scale, experts
    y = feed_forward(tensors, first.quantization, second.quantization, function.steps, list(function.numbers), math)
    return y if x.dim() == 2 else y.view(*x.shape[:-1], y.shape[-1])


def mlp(
    x: Tensor,
    w_in: Weight,
    w_out: Weight,
    *,
    activation: ActivationLike | Callable[..., Any] | None = "gelu",
    bias_in: Tensor | None = None,
    bias_out: Tensor | None = None,
    scale_in: Tensor | None = None,
    scale_out: Tensor | None = None,
    math: Math | None = None,
) -> Tensor:
    """activation(x @ w_in + bias_in) @ w_out + bias_out. The activation and its gradient are fused into the products.

    x is (..., H), w_in is (H, I), or (H, 2I) for a gate, and w_out is (I, H). The keywords are those of `moe`.
    """
    check_tensors(None, x=x)
    return _feed_forward(x, ((w_in, bias_in, scale_in), (w_out, bias_out, scale_out)), None, None, activation, math)


def moe(
    x: Tensor,
    w_in: Weight,
    w_out: Weight,
    experts: Tensor,
    weights: Tensor,
    *,
    activation: ActivationLike | Callable[..., Any] | None = "swiglu",
    bias_in: Tensor | None = None,
    bias_out: Tensor | None = None,
    scale_in: Tensor | None = None,
    scale_out: Tensor | None = None,
    math: Math | None = None,
) -> Tensor:
    """A layer of experts: for each token, the weighted sum of the `mlp` of each expert that it has chosen.

    It repeats bit for bit, and never waits for the GPU.

    x: (..., H).
    w_in, w_out: (E, H, 2I) with the gates in the left half, or (E, H, I) without a gate; and (E, I, H). Each has x's
        type, is FP8, or is a QuantizedWeight. Beside FP8, the activations are quantized too.
    experts: (..., top), of int32 or int64. A slot whose index is negative, or E or more, is skipped.
    weights: (..., top), of any float type.
    activation: one of those of `estoc.matmul`, or a function that it could take as its epilogue.
    bias_in, bias_out: (E, columns).
    scale_in, scale_out: of FP8 weights, as the `scale_b` of `estoc.grouped_matmul`.
    math: as in `matmul`.
    """
    check_tensors(None, x=x, experts=experts, weights=weights)
    if experts.dtype not in (torch.int32, torch.int64) or not weights.is_floating_point() or weights.itemsize == 1:
        raise DTypeError(
            f"experts is {experts.dtype} and weights is {weights.dtype}, "
            "but they must be int32 or int64, and a float type"
        )
    if experts.dim() == 0 or experts.shape != weights.shape or experts.shape[:-1] != x.shape[:-1]:
        raise ArgumentError(
            f"x, experts and weights are {tuple(x.shape)}, {tuple(experts.shape)} and {tuple(weights.shape)}, "
            "but must be (..., H), (..., top) and (..., top)"
        )
    if not x.device == experts.device == weights.device:
        raise ArgumentError(
            f"x, experts and weights are on {x.device}, {experts.device} and {weights.device}; move them to one"
        )
    if experts.dim() != 2:
        experts, weights = [each.reshape(x.shape[:-1].numel(), each.shape[-1]) for each in (experts, weights)]
    return _feed_forward(
        x, ((w_in, bias_in, scale_in), (w_out, bias_out, scale_out)), experts, weights, activation, math
    )
