"""The operators of convolutions, and the two gradients, each of which is differentiated by the other two passes."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _is_any_autocast_enabled
from torch._prims_common import make_contiguous_strides_for
from torch.nn import functional
from torch.utils.flop_counter import conv_flop_count

from estoc import _core
from estoc._calls.frameworks.base import channels_last_strides
from estoc._calls.frameworks.torch_tensors import is_traced
from estoc._calls.geometry import Convolution, Kind, joined_padding, padding_sides
from estoc._calls.lowering import library_convolution
from estoc._errors import ArgumentError
from estoc.epilogue._columns import GATES
from estoc.torch._autograd import Metadata
from estoc.torch._convolution_shapes import convolved_shape, transposed_shape
from estoc.torch._library import CALLS, check_types, library_activation
from estoc.torch._math import math_for
from estoc.torch._memory_formats import is_channels_last, new_images
from estoc.torch._operator import Operator, Shape
from estoc.torch._precompile import compute_with_pytorch
from estoc.torch._sharding import Labels

Numbers = Sequence[int]
_GEOMETRY = "int[] stride, int[] padding, int[] dilation, int groups"
_GRADIENT_GEOMETRY = f"{_GEOMETRY}, SymInt[] size, bool channels_last"


@lru_cache(1024)
def _strides_of_gradient(like: Metadata) -> Sequence[int]:
    is_last = is_channels_last(like.shape, like.strides)
    return channels_last_strides(like.shape) if is_last else make_contiguous_strides_for(like.shape)


@lru_cache(1024)
def _convolution(
    kind: Kind, stride: Any, padding: Any, dilation: Any, groups: int, output_padding: Any = None
) -> _core.Convolution:
    return library_convolution(Convolution(kind, stride, padding, dilation, groups, "nchw", None, output_padding))


_Gradient = tuple["_Pass", Tensor, Tensor, Metadata]  # the pass, its inputs, and the tensor whose gradient it is


def _gradients(wanted: Sequence[_Gradient], math: str | None, geometry: Sequence[Any]) -> list[Tensor]:
    """dgrad and wgrad give their tensor's memory format, so that autograd and the layer before need no copy."""
    if not (is_grad_enabled() or is_traced() or _is_any_autocast_enabled()):  # a training step is often host-bound
        calls: list[Any] = [
            (a, b, operator.convolution(*geometry), like.shape, _strides_of_gradient(like))
            for operator, a, b, like in wanted
        ]
        results = CALLS.fast_gradients(calls, math_for(math, wanted[0][1], "conv"))
        if results is not None:
            return results
    return [operator.as_gradient(a, b, like, math, geometry) for operator, a, b, like in wanted]


def _convolved(x: Tensor, weight: Tensor, math: str | None, geometry: Sequence[Any]) -> Tensor:
    return CONV.apply(x, weight, None, *geometry[:4], "identity", 0.0, math)


def _geometry_of_passes(
    stride: Numbers, padding: Numbers, dilation: Numbers, groups: int, output_padding: Numbers, *_: Any
) -> tuple[Numbers, Numbers, Numbers, int]:
    """Of the convolution whose dgrad is this transposed one. Each stride of output padding would add a window."""
    before, after = padding_sides(padding, len(stride))
    less = [side - extra // step * step for side, extra, step in zip(after, output_padding, stride, strict=True)]
    return stride, joined_padding(before, less), dilation, groups


def _pytorchs_pass(kind: Kind, shape: Shape, geometry: Sequence[Any], a: Tensor, b: Tensor) -> Tensor:
    """PyTorch pads both sides alike, so x is padded apart, and its gradient cropped."""
    stride, padding, dilation, groups = geometry[:4]
    rank = len(stride)
    before, after = padding_sides(padding, rank)
    sides = [side for axis in reversed(range(rank)) for side in (before[axis], after[axis])]
    options = stride, [0] * rank, dilation, False, [0] * rank, groups
    if kind == "fprop":
        return torch.convolution(functional.pad(a, sides), b, None, *options)
    unknown = a.new_empty(shape)
    x, weight = (b, unknown) if kind == "wgrad" else (unknown, b)
    wanted = kind == "dgrad", kind == "wgrad", False
    dx, dw, _ = torch.ops.aten.convolution_backward(a, functional.pad(x, sides), weight, None, *options, wanted)
    return dw if kind == "wgrad" else functional.pad(dx, [-side for side in sides])


class _Pass(Operator):
    """Its geometry starts with the stride, the padding as `Convolution` holds it, the dilation and the groups."""

    is_convolution = True
    is_forward = False
    kind: Kind
    axes: tuple[str, str, str]  # labels of the first two axes of a, b and the result: n images, c channels, k filters

    def convolution(
        self, stride: Numbers, padding: Numbers, dilation: Numbers, groups: int, *_: Any
    ) -> _core.Convolution:
        return _convolution(self.kind, tuple(stride), tuple(padding), tuple(dilation), groups)

    def compute(self, a: Tensor, b: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
        convolution, (activation, slope, math) = self.convolution(*options), options[-3:]
        epilogue = bias, library_activation(activation), slope, math_for(math, a, "conv")
        result = CALLS.fast_convolution(a, b, convolution, *epilogue) if self.is_forward else None
        if result is None:
            result = self.new_result(a, b, bias, *options)
            if not CALLS.convolve(a, b, convolution, result, *epilogue):
                product = partial(self.pytorchs_product, result.shape, options)
                addend = None if bias is None else bias.reshape(-1, *[1] * (a.dim() - 2))
                compute_with_pytorch(product, a, b, addend, activation, slope, epilogue[-1], result)
        return result

    def pytorchs_product(self, shape: Shape, geometry: Sequence[Any], a: Tensor, b: Tensor) -> Tensor:
        return _pytorchs_pass(self.kind, shape, geometry, a, b)

    def as_gradient(self, a: Tensor, b: Tensor, like: Metadata, math: str | None, geometry: Sequence[Any]) -> Tensor:
        result = () if self.is_forward else (tuple(like.shape[2:]), is_channels_last(like.shape, like.strides))
        return self.apply(a, b, None, *geometry[:4], *result, "identity", 0.0, math)

    def gradient_of_bias(self, dy: Tensor, bias: Metadata, b: Metadata, *offsets: Tensor) -> Tensor:
        return dy.sum((0, *range(2, dy.dim())), dtype=bias.dtype)

    def check_gate(self, b: Tensor) -> None:
        raise ArgumentError(
            "activation is a gate, which is not for convolutions; give estoc.conv an epilogue that takes halves"
        )

    def labels(self, a: Any, b: Any, bias: Any, *options: Any) -> Labels:
        shardable = "nck" if options[3] == 1 else "n"
        a_axes, b_axes, result = ([axis if axis in shardable else None for axis in axes] for axes in self.axes)
        return Labels(a_axes, b_axes, result[1:], result, options[-3])


class _Forward(_Pass):
    """The result's shape and memory format follow from the inputs."""

    is_forward = True

    @abstractmethod
    def shape_of(self, x: Shape, weight: Shape, *geometry: Any) -> tuple[int, ...]: ...

    def new_result(self, x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
        check_types("x", x, "weight", weight)
        shape = self.shape_of(x.shape, weight.shape, *options[:-3])
        if options[-3] in GATES:
            self.check_gate(weight)
        follows_x = x.dim() > 3 and is_channels_last(x.shape, x.stride())  # with one axis, PyTorch copies x first
        return new_images(x, shape, follows_x or is_channels_last(weight.shape, weight.stride()))


class Conv(_Forward):
    name = "conv"
    parameters = f"Tensor x, Tensor weight, Tensor? bias, {_GEOMETRY}"
    kind, axes, summed_axis_of_b = "fprop", ("nc", "kc", "nk"), 1

    def shape_of(self, x: Shape, weight: Shape, *geometry: Any) -> tuple[int, ...]:
        return convolved_shape(x, weight, *geometry)

    def flops(self, x: Shape, weight: Shape, y: Shape) -> int:
        return int(conv_flop_count(x, weight, y, False))

    def gradient_of_a(self, dy: Tensor, weight: Tensor, x: Metadata, math: str | None, *geometry: Any) -> Tensor:
        return _gradients([(DGRAD, dy, weight, x)], math, geometry)[0]

    def gradient_of_b(self, dy: Tensor, x: Tensor, weight: Metadata, math: str | None, *geometry: Any) -> Tensor:
        return _gradients([(WGRAD, dy, x, weight)], math, geometry)[0]

    def gradients(
        self, dy: Tensor, x: Tensor, weight: Tensor, like: Sequence[Metadata], math: str | None, *geometry: Any
    ) -> Sequence[Tensor]:
        return _gradients([(DGRAD, dy, weight, like[0]), (WGRAD, dy, x, like[1])], math, geometry)


class Conv2d(Conv):
    name = "conv2d"
    parameters = (
        "Tensor x, Tensor weight, Tensor? bias=None, int[2] stride=1, int[2] padding=0, int[2] dilation=1, int groups=1"
    )


class ConvTranspose(_Forward):
    name = "conv_transpose"
    parameters = f"Tensor x, Tensor weight, Tensor? bias, {_GEOMETRY}, int[] output_padding"
    kind, axes, summed_axis_of_b = "transpose", ("nc", "ck", "nk"), 0

    def convolution(
        self, stride: Numbers, padding: Numbers, dilation: Numbers, groups: int, *rest: Any
    ) -> _core.Convolution:
        return _convolution(self.kind, tuple(stride), tuple(padding), tuple(dilation), groups, tuple(rest[0]))

    def shape_of(self, x: Shape, weight: Shape, *geometry: Any) -> tuple[int, ...]:
        return transposed_shape(x, weight, *geometry)

    def pytorchs_product(self, shape: Shape, geometry: Sequence[Any], a: Tensor, b: Tensor) -> Tensor:
        return _pytorchs_pass("dgrad", shape, _geometry_of_passes(*geometry), a, b)

    def flops(self, x: Shape, weight: Shape, y: Shape) -> int:
        return int(conv_flop_count(x, weight, y, True))

    def gradient_of_a(self, dy: Tensor, weight: Tensor, x: Metadata, math: str | None, *geometry: Any) -> Tensor:
        return _gradients([(CONV, dy, weight, x)], math, _geometry_of_passes(*geometry))[0]

    def gradient_of_b(self, dy: Tensor, x: Tensor, weight: Metadata, math: str | None, *geometry: Any) -> Tensor:
        return _gradients([(WGRAD, x, dy, weight)], math, _geometry_of_passes(*geometry))[0]

    def gradients(
        self, dy: Tensor, x: Tensor, weight: Tensor, like: Sequence[Metadata], math: str | None, *geometry: Any
    ) -> Sequence[Tensor]:
        return _gradients([(CONV, dy, weight, like[0]), (WGRAD, x, dy, like[1])], math, _geometry_of_passes(*geometry))


class Dgrad(_Pass):
    name = "_conv_dgrad"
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
        return _gradients([(WGRAD, dy, ddx, weight)], math, geometry)[0]


class Wgrad(_Pass):
    name = "_conv_wgrad"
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
        return _gradients([(DGRAD, dy, ddw, x)], math, geometry)[0]


CONV, CONV2D, CONV_TRANSPOSE, DGRAD, WGRAD = Conv(), Conv2d(), ConvTranspose(), Dgrad(), Wgrad()
