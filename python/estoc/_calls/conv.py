from collections.abc import Callable, Mapping, Sequence
from inspect import getdoc
from types import FunctionType
from typing import Any, TypeVar, cast

from estoc._calls.arguments import Math
from estoc._calls.call import Call
from estoc._calls.dispatch import dispatch
from estoc._calls.fusion import ActivationLike, fusion_if_any
from estoc._calls.geometry import LayoutName, Padding, PerAxis, convolution_of
from estoc._config import Config

_Function = TypeVar("_Function", bound=Callable[..., Any])


def conv(
    x: Any,
    w: Any,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    layout: LayoutName = "nchw",
    c: Any = None,
    alpha: float = 1.0,
    beta: float | None = None,
    bias: Any = None,
    activation: ActivationLike | None = None,
    scale_a: Any = None,
    scale_b: Any = None,
    scale_d: Any = None,
    epilogue: Callable[..., Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    out: Any = None,
    out_dtype: Any = None,
    math: Math | None = None,
    batch_invariant: bool = False,
    config: Config | None = None,
    device: str | None = None,
    stream: Any = None,
    _rank: int | None = None,
) -> Any:
    """scale_d * activation(alpha * scale_a * scale_b * convolution + beta * c + bias), as PyTorch convolves.

    x, w: (N, C, ...) and (K, C / groups, ...), with one to three spatial axes and any strides.
    stride, padding, dilation: one number, or one for each axis. The padding is added on both sides, unless an axis has
        a pair (before, after). It may also be "valid" for none, or "same" to keep the size at stride 1.
    layout: the order of every array's dimensions, whatever its strides. With "nhwc" the channels come last, and w is
        (K, ..., C / groups).
    c, inputs: broadcast against the result.
    bias: one value for each channel of the result.
    scale_a, scale_b, scale_d: a number or an array of one element. scale_b may instead be like bias.
    out: where to write. Default: a new (N, K, ...) array of x's kind, which is channels-last in memory if x is.
    batch_invariant: an image's bits do not depend on the other images or on their count.

    The other keywords are those of `matmul`.
    """
    convolution = convolution_of("fprop", w, None, stride, padding, dilation, groups, layout, _rank)
    fusion = fusion_if_any(bias, activation, scale_a, scale_b, scale_d, epilogue, inputs)
    return dispatch(
        Call(x, w, c, out, alpha, beta, fusion, out_dtype, math, batch_invariant, config, device, stream, convolution)
    )


def conv_dgrad(
    x_shape: Sequence[int],
    w: Any,
    dy: Any,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    layout: LayoutName = "nchw",
    c: Any = None,
    alpha: float = 1.0,
    beta: float | None = None,
    bias: Any = None,
    activation: ActivationLike | None = None,
    scale_a: Any = None,
    scale_b: Any = None,
    scale_d: Any = None,
    epilogue: Callable[..., Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    out: Any = None,
    out_dtype: Any = None,
    math: Math | None = None,
    batch_invariant: bool = False,
    config: Config | None = None,
    device: str | None = None,
    stream: Any = None,
    _rank: int | None = None,
) -> Any:
    """The gradient of `conv` with respect to x, given the gradient dy of its result. It has the same keywords.

    A new result is of dy's kind, and channels-last in memory if dy is.
    """
    convolution = convolution_of("dgrad", w, x_shape, stride, padding, dilation, groups, layout, _rank)
    fusion = fusion_if_any(bias, activation, scale_a, scale_b, scale_d, epilogue, inputs)
    return dispatch(
        Call(dy, w, c, out, alpha, beta, fusion, out_dtype, math, batch_invariant, config, device, stream, convolution)
    )


def conv_wgrad(
    x: Any,
    w_shape: Sequence[int],
    dy: Any,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    layout: LayoutName = "nchw",
    c: Any = None,
    alpha: float = 1.0,
    beta: float | None = None,
    bias: Any = None,
    activation: ActivationLike | None = None,
    scale_a: Any = None,
    scale_b: Any = None,
    scale_d: Any = None,
    epilogue: Callable[..., Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    out: Any = None,
    out_dtype: Any = None,
    math: Math | None = None,
    config: Config | None = None,
    device: str | None = None,
    stream: Any = None,
    _rank: int | None = None,
) -> Any:
    """The gradient of `conv` with respect to w, given the gradient dy of its result. It has the same keywords.

    It sums over the batch, so it lacks `batch_invariant`. A new result is of dy's kind, and channels-last in memory if
    x is.
    """
    convolution = convolution_of("wgrad", x, w_shape, stride, padding, dilation, groups, layout, _rank)
    fusion = fusion_if_any(bias, activation, scale_a, scale_b, scale_d, epilogue, inputs)
    return dispatch(
        Call(dy, x, c, out, alpha, beta, fusion, out_dtype, math, False, config, device, stream, convolution)
    )


def conv_transpose(
    x: Any,
    w: Any,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    layout: LayoutName = "nchw",
    c: Any = None,
    alpha: float = 1.0,
    beta: float | None = None,
    bias: Any = None,
    activation: ActivationLike | None = None,
    scale_a: Any = None,
    scale_b: Any = None,
    scale_d: Any = None,
    epilogue: Callable[..., Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    out: Any = None,
    out_dtype: Any = None,
    math: Math | None = None,
    batch_invariant: bool = False,
    config: Config | None = None,
    device: str | None = None,
    stream: Any = None,
) -> Any:
    """The transposed convolution, as PyTorch defines it. It has the keywords of `conv`.

    x, w: (N, C, ...) and (C, K / groups, ...). With the layout "nhwc", w is (C, ..., K / groups).
    padding: is taken from the result.
    output_padding: is added at the end of each axis of the result. It must be below the stride or the dilation.
    """
    convolution = convolution_of("transpose", w, None, stride, padding, dilation, groups, layout, None, output_padding)
    fusion = fusion_if_any(bias, activation, scale_a, scale_b, scale_d, epilogue, inputs)
    return dispatch(
        Call(x, w, c, out, alpha, beta, fusion, out_dtype, math, batch_invariant, config, device, stream, convolution)
    )


def _of_two_axes(function: _Function) -> _Function:
    """The same code with 2 as its `_rank`, since a wrapper would add to the host cost of each call."""
    name = function.__name__.replace("conv", "conv2d")
    fixed: Any = FunctionType(function.__code__.replace(co_name=name), globals())
    fixed.__qualname__, fixed.__annotations__ = name, function.__annotations__
    fixed.__kwdefaults__ = (function.__kwdefaults__ or {}) | {"_rank": 2}
    fixed.__doc__ = f"`{function.__name__}` for exactly two spatial axes.\n\n{getdoc(function)}"
    return cast(_Function, fixed)


conv2d, conv2d_dgrad, conv2d_wgrad = _of_two_axes(conv), _of_two_axes(conv_dgrad), _of_two_axes(conv_wgrad)
