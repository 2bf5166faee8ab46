"""The operator estoc::conv2d, and its two gradients, each of which has the other two passes as its own gradients."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _is_any_autocast_enabled
from torch._prims_common import make_contiguous_strides_for
from torch.utils.flop_counter import conv_flop_count

from estoc._calls.frameworks import channels_last_strides
from estoc._calls.torch_tensors import is_watched
from estoc._errors import ArgumentError
from estoc.torch._autograd import Form
from estoc.torch._library import CALLS, activation_code, check_types
from estoc.torch._math import math_code
from estoc.torch._operator import Operator, Shape
from estoc.torch._precompile import compute_with_pytorch
from estoc.torch._sharding import Labels

Pair = Sequence[int]
_FPROP, _DGRAD, _WGRAD = range(3)  # the library's codes
_NCHW = 0
_GRADIENT_GEOMETRY = "int[2] stride, int[2] padding, int[2] dilation, int groups, SymInt[2] size, bool channels_last"


def is_channels_last(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """PyTorch's rule for `suggest_memory_format`."""
    (_, channels, height, width), (image_step, channel_step, row_step, pixel_step) = shape, strides
    return bool(
        channel_step != 0
        and pixel_step >= channel_step * channels
        and row_step >= pixel_step * width
        and image_step >= row_step * height
        and row_step * height != channel_step
    )


def new_images(like: Tensor, shape: tuple[int, ...], channels_last: bool, dtype: torch.dtype | None = None) -> Tensor:
    if channels_last:
        return like.new_empty_strided(shape, channels_last_strides(shape), dtype=dtype)
    return like.new_empty(*shape, dtype=dtype)


@lru_cache(1024)
def _strides_of_gradient(like: Form) -> Sequence[int]:
    is_last = is_channels_last(like.shape, like.strides)
    return channels_last_strides(like.shape) if is_last else make_contiguous_strides_for(like.shape)


def _gradient(
    operator: "_Pass", dy: Tensor, other: Tensor, like: Form, math: str | None, window: Sequence[Any]
) -> Tensor:
    """It is stored as its tensor is, so that neither autograd nor the layer before has to copy it."""
    if not (is_grad_enabled() or is_watched() or _is_any_autocast_enabled()):  # a training step is often host-bound
        geometry, strides = operator.geometry(*window[:4]), _strides_of_gradient(like)
        result = CALLS.usual_gradient(dy, other, geometry, like.shape, strides, math_code(math, dy, "conv"))
        if result is not None:
            return result
    channels_last = is_channels_last(like.shape, like.strides)
    return operator.apply(dy, other, None, *window[:4], tuple(like.shape[2:]), channels_last, "identity", 0.0, math)


def _convolved(x: Tensor, weight: Tensor, math: str | None, window: Sequence[Any]) -> Tensor:
    return CONV2D.apply(x, weight, None, *window[:4], "identity", 0.0, math)


class _Pass(Operator):
    """A window is the stride, the padding, the dilation and the groups."""

    is_convolution = True
    code: int
    axes: tuple[str, str, str]  # the first two of a, b and the result: images, channels and filters

    def geometry(self, stride: Pair, padding: Pair, dilation: Pair, groups: int) -> tuple[int, ...]:
        return self.code, *stride, *padding, *dilation, groups, _NCHW

    def compute(self, a: Tensor, b: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
        geometry, (activation, slope, math) = self.geometry(*options[:4]), options[-3:]
        epilogue = bias, activation_code(activation), slope, math_code(math, a, "conv")
        result = CALLS.usual_convolution(a, b, geometry, *epilogue) if self.code == _FPROP else None
        if result is None:
            result = self.new_result(a, b, bias, *options)
            if not CALLS.convolve(a, b, geometry, result, *epilogue):
                product = partial(self._pytorchs_product, result.shape, options[:4])
                addend = None if bias is None else bias[:, None, None]
                compute_with_pytorch(product, a, b, addend, activation, slope, epilogue[-1], result)
        return result

    def _pytorchs_product(self, shape: Shape, window: Sequence[Any], a: Tensor, b: Tensor) -> Tensor:
        if self.code == _FPROP:
            return torch.conv2d(a, b, None, *window)
        if self.code == _DGRAD:
            return torch.nn.grad.conv2d_input(shape, b, a, *window)
        return torch.nn.grad.conv2d_weight(b, shape, a, *window)

    def gradient_of_bias(self, dy: Tensor, bias: Form, b: Form, *offsets: Tensor) -> Tensor:
        return dy.sum((0, 2, 3), dtype=bias.dtype)

    def check_swiglu(self, b: Tensor) -> None:
        raise ArgumentError("activation is swiglu, which is not for convolutions; apply it to the result afterwards")

    def labels(self, a: Any, b: Any, bias: Any, *options: Any) -> Labels:
        shardable = "nck" if options[3] == 1 else "n"
        a_axes, b_axes, result = ([axis if axis in shardable else None for axis in axes] for axes in self.axes)
        return Labels(a_axes, b_axes, result[1:], result, options[-3])


class Conv2d(_Pass):
    name = "conv2d"
    parameters = (
        "Tensor x, Tensor weight, Tensor? bias=None, int[2] stride=1, int[2] padding=0, int[2] dilation=1, int groups=1"
    )
    code, axes, summed_axis_of_b = _FPROP, ("nc", "kc", "nk"), -3

    def new_result(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        stride: Pair,
        padding: Pair,
        dilation: Pair,
        groups: int,
        activation: str,
        *_: Any,
    ) -> Tensor:
        check_types("x", x, "weight", weight)
        shape = self.shape_of(x.shape, weight.shape, stride, padding, dilation, groups)
        if activation == "swiglu":
            self.check_swiglu(weight)
        channels_last = is_channels_last(x.shape, x.stride()) or is_channels_last(weight.shape, weight.stride())
        return new_images(x, shape, channels_last)

    @staticmethod
    def shape_of(
        x_shape: Shape, w_shape: Shape, stride: Pair, padding: Pair, dilation: Pair, groups: int
    ) -> tuple[int, ...]:
        if len(x_shape) != 4 or len(w_shape) != 4:
            raise ArgumentError(
                f"x is {tuple(x_shape)} and weight is {tuple(w_shape)}, "
                f"but they must be (N, C, H, W) and (K, C / groups, R, S), where groups is {groups}"
            )
        if x_shape[1] != w_shape[1] * groups:
            raise ArgumentError(
                f"x {tuple(x_shape)} has {x_shape[1]} channels but w {tuple(w_shape)} has {w_shape[1] * groups}, "
                f"where groups is {groups}; they must be (N, C, H, W) and (K, C / groups, R, S)"
            )
        if min(stride) < 1:
            raise ArgumentError(f"stride is {tuple(stride)}, but each must be at least 1")
        height = (x_shape[2] + 2 * padding[0] - dilation[0] * (w_shape[2] - 1) - 1) // stride[0] + 1
        width = (x_shape[3] + 2 * padding[1] - dilation[1] * (w_shape[3] - 1) - 1) // stride[1] + 1
        if height < 1 or width < 1:
            raise ArgumentError(
                f"weight {tuple(w_shape)} with dilation {tuple(dilation)} does not fit in x {tuple(x_shape)} with "
                f"padding {tuple(padding)}; pad more or dilate less"
            )
        return x_shape[0], w_shape[0], height, width

    def flops(self, x: Shape, weight: Shape, y: Shape) -> int:
        return int(conv_flop_count(x, weight, y, False))

    def gradient_of_a(self, dy: Tensor, weight: Tensor, x: Form, math: str | None, *window: Any) -> Tensor:
        return _gradient(DGRAD, dy, weight, x, math, window)

    def gradient_of_b(self, dy: Tensor, x: Tensor, weight: Form, math: str | None, *window: Any) -> Tensor:
        return _gradient(WGRAD, dy, x, weight, math, window)


class Dgrad(_Pass):
    name = "_conv2d_dgrad"
    parameters = f"Tensor dy, Tensor weight, Tensor? bias, {_GRADIENT_GEOMETRY}"
    code, axes = _DGRAD, ("nk", "kc", "nc")

    def new_result(self, dy: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
        groups, size, channels_last = options[3:6]
        return new_images(dy, (dy.shape[0], weight.shape[1] * groups, *size), channels_last)

    def flops(self, dy: Shape, weight: Shape, dx: Shape) -> int:
        return int(conv_flop_count(dx, weight, dy, False))

    def gradient_of_a(self, ddx: Tensor, weight: Tensor, dy: Form, math: str | None, *window: Any) -> Tensor:
        return _convolved(ddx, weight, math, window)

    def gradient_of_b(self, ddx: Tensor, dy: Tensor, weight: Form, math: str | None, *window: Any) -> Tensor:
        return _gradient(WGRAD, dy, ddx, weight, math, window)


class Wgrad(_Pass):
    name = "_conv2d_wgrad"
    parameters = f"Tensor dy, Tensor x, Tensor? bias, {_GRADIENT_GEOMETRY}"
    code, axes = _WGRAD, ("nk", "nc", "kc")

    def new_result(self, dy: Tensor, x: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
        groups, size, channels_last = options[3:6]
        return new_images(dy, (dy.shape[1], x.shape[1] // groups, *size), channels_last)

    def flops(self, dy: Shape, x: Shape, dw: Shape) -> int:
        """PyTorch counts this pass as if it had no groups."""
        return int(conv_flop_count(x, (dw[0], x[1], *dw[2:]), dy, False))

    def gradient_of_a(self, ddw: Tensor, x: Tensor, dy: Form, math: str | None, *window: Any) -> Tensor:
        return _convolved(x, ddw, math, window)

    def gradient_of_b(self, ddw: Tensor, dy: Tensor, x: Form, math: str | None, *window: Any) -> Tensor:
        return _gradient(DGRAD, dy, ddw, x, math, window)


CONV2D, DGRAD, WGRAD = Conv2d(), Dgrad(), Wgrad()
