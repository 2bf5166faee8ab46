"""The operator estoc::conv2d, and its two gradients, each of which is differentiated by the other two passes."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _is_any_autocast_enabled
from torch._prims_common import make_contiguous_strides_for
from torch.utils.flop_counter import conv_flop_count

from estoc import _core
from estoc._calls.frameworks.base import channels_last_strides
from estoc._calls.frameworks.torch_tensors import is_traced
from estoc._calls.geometry import Convolution, Pass
from estoc._calls.lowering import library_convolution
from estoc._errors import ArgumentError
from estoc.torch._autograd import Metadata
from estoc.torch._library import CALLS, check_types, library_activation
from estoc.torch._math import math_for
from estoc.torch._operator import Operator, Shape
from estoc.torch._precompile import compute_with_pytorch
from estoc.torch._sharding import Labels

Pair = Sequence[int]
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
def _strides_of_gradient(like: Metadata) -> Sequence[int]:
    is_last = is_channels_last(like.shape, like.strides)
    return channels_last_strides(like.shape) if is_last else make_contiguous_strides_for(like.shape)


@lru_cache(1024)
def _convolution(kind: Pass, stride: Any, padding: Any, dilation: Any, groups: int) -> _core.Convolution:
    return library_convolution(Convolution(kind, stride, padding, dilation, groups, "nchw"))


def _gradient(
    operator: "_Pass", dy: Tensor, other: Tensor, like: Metadata, math: str | None, geometry: Sequence[Any]
) -> Tensor:
    """It gets its tensor's memory format, so that neither autograd nor the layer before has to copy it."""
    if not (is_grad_enabled() or is_traced() or _is_any_autocast_enabled()):  # a training step is often host-bound
        convolution, strides = operator.convolution(*geometry[:4]), _strides_of_gradient(like)
        result = CALLS.fast_gradient(dy, other, convolution, like.shape, strides, math_for(math, dy, "conv"))
        if result is not None:
            return result
    channels_last = is_channels_last(like.shape, like.strides)
    return operator.apply(dy, other, None, *geometry[:4], tuple(like.shape[2:]), channels_last, "identity", 0.0, math)


def _convolved(x: Tensor, weight: Tensor, math: str | None, geometry: Sequence[Any]) -> Tensor:
    return CONV2D.apply(x, weight, None, *geometry[:4], "identity", 0.0, math)


class _Pass(Operator):
    """Its geometry is the stride, the padding, the dilation and the groups."""

    is_convolution = True
    kind: Pass
    axes: tuple[str, str, str]  # labels of the first two axes of a, b and the result: n images, c channels, k filters

    def convolution(self, stride: Pair, padding: Pair, dilation: Pair, groups: int) -> _core.Convolution:
        return _convolution(self.kind, tuple(stride), tuple(padding), tuple(dilation), groups)

    def compute(self, a: Tensor, b: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
        convolution, (activation, slope, math) = self.convolution(*options[:4]), options[-3:]
        epilogue = bias, library_activation(activation), slope, math_for(math, a, "conv")
        result = CALLS.fast_convolution(a, b, convolution, *epilogue) if self.kind == "fprop" else None
        if result is None:
            result = self.new_result(a, b, bias, *options)
            if not CALLS.convolve(a, b, convolution, result, *epilogue):
                product = partial(self._pytorchs_product, result.shape, options[:4])
                addend = None if bias is None else bias[:, None, None]
                compute_with_pytorch(product, a, b, addend, activation, slope, epilogue[-1], result)
        return result

    def _pytorchs_product(self, shape: Shape, geometry: Sequence[Any], a: Tensor, b: Tensor) -> Tensor:
        if self.kind == "fprop":
            return torch.conv2d(a, b, None, *geometry)
        if self.kind == "dgrad":
            return torch.nn.grad.conv2d_input(shape, b, a, *geometry)
        return torch.nn.grad.conv2d_weight(b, shape, a, *geometry)

    def gradient_of_bias(self, dy: Tensor, bias: Metadata, b: Metadata, *offsets: Tensor) -> Tensor:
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
    kind, axes, summed_axis_of_b = "fprop", ("nc", "kc", "nk"), -3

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

    def gradient_of_a(self, dy: Tensor, weight: Tensor, x: Metadata, math: str | None, *geometry: Any) -> Tensor:
        return _gradient(DGRAD, dy, weight, x, math, geometry)

    def gradient_of_b(self, dy: Tensor, x: Tensor, weight: Metadata, math: str | None, *geometry: Any) -> Tensor:
        return _gradient(WGRAD, dy, x, weight, math, geometry)


class Dgrad(_Pass):
    name = "_conv2d_dgrad"
    parameters = f"Tensor dy, Tensor weight, Tensor? bias, {_GRADIENT_GEOMETRY}"
    kind, axes = "dgrad", ("nk", "kc", "nc")

    def new_result(self, dy: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
        groups, size, channels_last = options[3:6]
        return new_images(dy, (dy.shape[0], weight.shape[1] * groups, *size), channels_last)

    def flops(self, dy: Shape, weight: Shape, dx: Shape) -> int:
        return int(conv_flop_count(dx, weight, dy, False))

    def gradient_of_a(self, ddx: Tensor, weight: Tensor, dy: Metadata, math: str | None, *geometry: Any) -> Tensor:
        return _convolved(ddx, weight, math, geometry)

    def gradient_of_b(self, ddx: Tensor, dy: Tensor, weight: Metadata, math: str | None, *geometry: Any) -> Tensor:
        return _gradient(WGRAD, dy, ddx, weight, math, geometry)


class Wgrad(_Pass):
    name = "_conv2d_wgrad"
    parameters = f"Tensor dy, Tensor x, Tensor? bias, {_GRADIENT_GEOMETRY}"
    kind, axes = "wgrad", ("nk", "nc", "kc")

    def new_result(self, dy: Tensor, x: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
        groups, size, channels_last = options[3:6]
        return new_images(dy, (dy.shape[1], x.shape[1] // groups, *size), channels_last)

    def flops(self, dy: Shape, x: Shape, dw: Shape) -> int:
        """PyTorch counts this pass as if it had no groups."""
        return int(conv_flop_count(x, (dw[0], x[1], *dw[2:]), dy, False))

    def gradient_of_a(self, ddw: Tensor, x: Tensor, dy: Metadata, math: str | None, *geometry: Any) -> Tensor:
        return _convolved(x, ddw, math, geometry)

    def gradient_of_b(self, ddw: Tensor, dy: Tensor, x: Metadata, math: str | None, *geometry: Any) -> Tensor:
        return _gradient(DGRAD, dy, ddw, x, math, geometry)


CONV2D, DGRAD, WGRAD = Conv2d(), Dgrad(), Wgrad()
