from collections.abc import Callable, Mapping, Sequence
from typing import Any

from estoc._calls.arguments import Math
from estoc._calls.call import Call
from estoc._calls.dispatch import dispatch
from estoc._calls.fusion import ActivationLike, fusion_if_any
from estoc._calls.geometry import Layout, Padding, Pair, convolution_of
from estoc._config import Config


def conv2d(
    x: Any,
    w: Any,
    *,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
    layout: Layout = "nchw",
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
    """scale_d * activation(alpha * scale_a * scale_b * convolution + beta * c + bias), as PyTorch convolves.

    x, w: (N, C, H, W) and (K, C / groups, R, S), with any strides. Channels-last memory is the fastest.
    stride, padding, dilation: one number, or (height, width). The padding is added on both sides. It may also be
        "valid" for none, or "same" to keep the size at stride 1.
    layout: the order of every array's dimensions, whatever its strides. With "nhwc", w is (K, R, S, C / groups).
    c, inputs: broadcast against the result.
    bias: one value for each channel of the result.
    scale_a, scale_b, scale_d: a number or an array of one element. scale_b may instead be like bias.
    out: where to write. Default: a new (N, K, P, Q) array of x's kind, which is channels-last in memory if x is.
    batch_invariant: an image's bits do not depend on the other images or on their count.

    The other keywords are those of `matmul`.
    """
    convolution = convolution_of("fprop", w, None, stride, padding, dilation, groups, layout)
    fusion = fusion_if_any(bias, activation, scale_a, scale_b, scale_d, epilogue, inputs)
    return dispatch(
        Call(x, w, c, out, alpha, beta, fusion, out_dtype, math, batch_invariant, config, device, stream, convolution)
    )


def conv2d_dgrad(
    x_shape: Sequence[int],
    w: Any,
    dy: Any,
    *,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
    layout: Layout = "nchw",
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
    """The gradient of `conv2d` with respect to x, given the gradient dy of its result. It has the same keywords.

    This is also the transposed convolution. A new result is of dy's kind, and channels-last in memory if dy is.
    """
    convolution = convolution_of("dgrad", w, x_shape, stride, padding, dilation, groups, layout)
    fusion = fusion_if_any(bias, activation, scale_a, scale_b, scale_d, epilogue, inputs)
    return dispatch(
        Call(dy, w, c, out, alpha, beta, fusion, out_dtype, math, batch_invariant, config, device, stream, convolution)
    )


def conv2d_wgrad(
    x: Any,
    w_shape: Sequence[int],
    dy: Any,
    *,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
    layout: Layout = "nchw",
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
) -> Any:
    """The gradient of `conv2d` with respect to w, given the gradient dy of its result. It has the same keywords.

    It sums over the batch, so it lacks `batch_invariant`. A new result is of dy's kind, and channels-last in memory if
    x is.
    """
    convolution = convolution_of("wgrad", x, w_shape, stride, padding, dilation, groups, layout)
    fusion = fusion_if_any(bias, activation, scale_a, scale_b, scale_d, epilogue, inputs)
    return dispatch(
        Call(dy, x, c, out, alpha, beta, fusion, out_dtype, math, False, config, device, stream, convolution)
    )
