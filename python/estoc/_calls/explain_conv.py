from collections.abc import Callable, Sequence
from typing import Any

from estoc._calls.call import call_of_keywords
from estoc._calls.conv import conv, conv2d, conv2d_dgrad, conv2d_wgrad, conv_dgrad, conv_transpose, conv_wgrad
from estoc._calls.explain import Explanation, explain_call
from estoc._calls.geometry import Kind
from estoc._errors import DTypeError


def explain_conv(x: Any, w: Any, **keywords: Any) -> Explanation:
    """Which kernels `conv` would run for these arguments, and why. It compiles, launches and allocates nothing."""
    return _explain(conv, "fprop", x, w, None, keywords)


def explain_conv_dgrad(x_shape: Sequence[int], w: Any, dy: Any, **keywords: Any) -> Explanation:
    """`explain_conv` for `conv_dgrad`."""
    return _explain(conv_dgrad, "dgrad", dy, w, x_shape, keywords)


def explain_conv_wgrad(x: Any, w_shape: Sequence[int], dy: Any, **keywords: Any) -> Explanation:
    """`explain_conv` for `conv_wgrad`."""
    return _explain(conv_wgrad, "wgrad", dy, x, w_shape, keywords)


def explain_conv_transpose(x: Any, w: Any, **keywords: Any) -> Explanation:
    """`explain_conv` for `conv_transpose`."""
    return _explain(conv_transpose, "transpose", x, w, None, keywords)


def explain_conv2d(x: Any, w: Any, **keywords: Any) -> Explanation:
    """`explain_conv` for `conv2d`."""
    return _explain(conv2d, "fprop", x, w, None, keywords)


def explain_conv2d_dgrad(x_shape: Sequence[int], w: Any, dy: Any, **keywords: Any) -> Explanation:
    """`explain_conv` for `conv2d_dgrad`."""
    return _explain(conv2d_dgrad, "dgrad", dy, w, x_shape, keywords)


def explain_conv2d_wgrad(x: Any, w_shape: Sequence[int], dy: Any, **keywords: Any) -> Explanation:
    """`explain_conv` for `conv2d_wgrad`."""
    return _explain(conv2d_wgrad, "wgrad", dy, x, w_shape, keywords)


def _explain(
    function: Callable[..., Any], kind: Kind, a: Any, b: Any, result_shape: Any, keywords: dict[str, Any]
) -> Explanation:
    defaults = function.__kwdefaults__ or {}
    known = [name for name in defaults if not name.startswith("_")]
    if unknown := [name for name in keywords if name not in known]:
        raise DTypeError(f"this convolution has no keyword {unknown[0]!r}; its keywords are {', '.join(known)}")
    return explain_call(call_of_keywords(a, b, defaults | keywords, kind, result_shape))
