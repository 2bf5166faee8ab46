from collections.abc import Sequence
from typing import Any

from estoc._calls.call import call_of_keywords
from estoc._calls.conv2d import conv2d, conv2d_wgrad
from estoc._calls.explain import Explanation, explain_call
from estoc._calls.geometry import Pass
from estoc._errors import DTypeError


def explain_conv2d(x: Any, w: Any, **keywords: Any) -> Explanation:
    """Which kernels `conv2d` would run for these arguments, and why. It compiles, launches and allocates nothing."""
    return _explain("fprop", x, w, None, keywords)


def explain_conv2d_dgrad(x_shape: Sequence[int], w: Any, dy: Any, **keywords: Any) -> Explanation:
    """`explain_conv2d` for `conv2d_dgrad`."""
    return _explain("dgrad", dy, w, x_shape, keywords)


def explain_conv2d_wgrad(x: Any, w_shape: Sequence[int], dy: Any, **keywords: Any) -> Explanation:
    """`explain_conv2d` for `conv2d_wgrad`."""
    return _explain("wgrad", dy, x, w_shape, keywords)


def _explain(kind: Pass, a: Any, b: Any, result_shape: Any, keywords: dict[str, Any]) -> Explanation:
    known = (conv2d_wgrad if kind == "wgrad" else conv2d).__kwdefaults__ or {}
    if unknown := [name for name in keywords if name not in known]:
        raise DTypeError(f"this convolution has no keyword {unknown[0]!r}; its keywords are {', '.join(known)}")
    return explain_call(call_of_keywords(a, b, known | keywords, kind, result_shape))
